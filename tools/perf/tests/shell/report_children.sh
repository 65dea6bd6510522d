#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf report: Children counts each sample once (exclusive)

# shellcheck source=lib/cases.sh
. "$(dirname "$0")/lib/cases.sh"

# Every sample has the same callers.
record_spinner() {
	need_dwarf
	perf test -w target spin >"$dir/target" &
	wait_until grep -q ready "$dir/target"
	perf record -q --no-bpf-event -N -o "$dir/data" -e task-clock:u -c 10000000 \
		--call-graph dwarf --code-page-size -p $! -- sleep 1
	kill $!
}

report() {
	perf report -i "$dir/data" --stdio -q --children --no-inline "$@"
}

test_keys_of_the_sample() {
	local key

	record_spinner
	for key in time code_page_size; do
		report -g none -s comm,$key | grep % >"$dir/out"
		expect "rows whose Children are not their Self, with $key" \
			"$(awk '$1 != $2' "$dir/out")" ""
	done

	report -g folded,0,caller,count -s comm,time >"$dir/out"
	expect "samples in the call graphs" \
		"$(awk '/^[0-9]+ / { n += $1 } END { print n }' "$dir/out")" \
		"$(stacks | wc -l)"
}

test_merged_entries() {
	record_spinner
	report -g none -s srcfile >"$dir/out"
	expect "most Children" "$(awk 'NR == 1 { print $1 }' "$dir/out")" 100.00%
}

run_cases "$@"
