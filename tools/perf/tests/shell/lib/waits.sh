#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# For the tests of perf waits.

# shellcheck source=offcpu.sh
. "$(dirname "${BASH_SOURCE[0]}")/offcpu.sh"

# waits_record ARGS...
waits_record() {
	need_sample_per_sleep
	need_dwarf
	"${wrapper[@]}" perf waits record --no-bpf-event -N -o "$dir/data" "$@" \
		>"$dir/out" 2>"$dir/err" || fail "perf waits record failed: $(cat "$dir/err")"
}

# fold_chains report|path OPTION...
fold_chains() {
	perf waits "$@" --folded -i "$dir/data" >"$dir/chains" 2>"$dir/err" ||
		fail "perf waits $1 failed: $(cat "$dir/err")"
}

# blamed CONDITION: the time of the chains that meet an awk condition on chain, cause, waiter
# and culprit. The waiter is the first thread and the culprit the last, each as comm;frame;...;
blamed() {
	awk '{
		ns = $NF
		chain = $0
		sub(/ [0-9]+$/, "", chain)
		nr = split(chain, threads, /--;/)
		waiter = threads[1]
		culprit = cause = threads[nr]
		gsub(/.*\[|\]$/, "", cause)
	}
	'"$1"' { sum += ns }
	END { printf "%.0f\n", sum }' "$dir/chains"
}

# expect_percent WHAT PART WHOLE LEAST MOST
expect_percent() {
	expect_at_least "$1: the whole" "$3" 1
	expect_between "$1, in ns of $3" "$2" $(($3 * $4 / 100)) $(($3 * $5 / 100))
}

# answer report|path OPTION...: what a user reads, in $dir/answer
answer() {
	perf waits "$@" -i "$dir/data" 2>"$dir/err" | tee "$dir/answer" ||
		fail "perf waits $1 failed: $(cat "$dir/err")"
}

# named_first PATTERN: the first match in the answer
named_first() {
	grep -oE -- "$1" "$dir/answer" | sed -n 1p
}
