#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# For the tests of deferred user data, on top of what the off-CPU tests use.

# shellcheck source=offcpu.sh
. "$(dirname "${BASH_SOURCE[0]}")/offcpu.sh"

# known_calls has two threads, with 10 reads each, of 8 page faults each.
# shellcheck disable=SC2034
faults=(-e page-faults:k -c 1 -- perf test -w known_calls)
# shellcheck disable=SC2034
nr_faults=160
# shellcheck disable=SC2034
deep_stack=(-- perf test -w deep_stack)

try_sample() {
	"${wrapper[@]}" perf record --no-bpf-event -N -o "${output:-$dir/data}" "$@" 2>"$dir/err"
}

sample() {
	try_sample "$@" >"$dir/out" || fail "perf record failed: $(cat "$dir/err")"
}

kernel_defers() {
	sample -e dummy --call-graph dwarf,defer true
	! grep -q "cannot defer" "$dir/err"
}

need_user_data() {
	need_dwarf
	kernel_defers || skip "needs a kernel with deferred user data"
}

# Print the sorted stacks of the faults in known_calls' reads, cut off at known_calls_thread. A
# fault can wait for the other thread's mmap(), so leave out any off-CPU samples.
fault_stacks() {
	stacks "$@" |
		sed -n '/;__schedule;/d; s/^\(.*sys_read;.*;known_calls_thread;\).*/\1/p' | sort
}

# expect_fault_stacks FILE [OPTION...]: the recording has the same ones
expect_fault_stacks() {
	expect "undeferred stacks" "$(wc -l <"$1")" $nr_faults
	fault_stacks "${@:2}" | diff "$1" - | head -n 5 || fail "the stacks differ"
}

# undeferred_faults MODE: write $dir/expected
undeferred_faults() {
	output=$dir/plain sample -m 8M --call-graph "$1" "${faults[@]}"
	input=$dir/plain fault_stacks >"$dir/expected"
}

# Write $dir/stacks: all from the first to the last that shows deep_stack at work.
read_deep_stacks() {
	stacks "$@" | awk '
		/;deep_stack_leaf;/ { print between $0; between = ""; begun = 1; next }
		begun { between = between $0 "\n" }' >"$dir/stacks"
}

# expect_whole FRAMES: at least 99% of $dir/stacks have that many frames, and main
expect_whole() {
	local all whole

	all=$(wc -l <"$dir/stacks")
	whole=$(grep -cE ";deep_stack_leaf(;deep_stack_frame){$1};deep_stack;.*;main;" \
		"$dir/stacks" || true)
	echo "$whole of $all stacks are whole"
	expect_at_least "samples" "$all" 10
	expect_at_least "whole stacks" $((100 * whole)) $((99 * all))
}

# records TYPE: how many the file has
records() {
	perf report -i "${input:-$dir/data}" --stats |
		awk -v type="$1" '$1 == type && !seen++ { n = $3 } END { print n + 0 }'
}
