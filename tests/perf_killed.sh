#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf is killed at any point of a recording, and leaves nothing in the kernel.

# shellcheck source=../tools/perf/tests/shell/lib/offcpu.sh
. "$(dirname "$0")/../tools/perf/tests/shell/lib/offcpu.sh"

dir='' target=''

# The numbers of programs, maps and links, by BPF_PROG_GET_NEXT_ID and its like.
bpf_objects() {
	perl -e 'for $command (11, 12, 31) {
		($attr, $count) = (pack("L3", 0, 0, 0), 0);
		($attr, $count) = (pack("L3", unpack("x4 L", $attr), 0, 0), $count + 1)
			while syscall(321, $command, $attr, 12) == 0;
		print "$count ";
	}'
}

bpf_objects_are() {
	[ "$(bpf_objects)" = "$1" ]
}

test_killed_while_recording() {
	local before round recorder

	RANDOM=${PERF_TEST_SEED:-1}
	hang edges 3
	perf test -w target churn >/dev/null &
	wait_until bpf_objects_are "0 0 0 "
	before=$(bpf_objects)

	for round in $(seq "${PERF_TEST_KILLS:-3}"); do
		rm -f "$dir/data"
		perf record -q -N -o "$dir/data" -m 4 -a -e task-clock -c 20000000 --off-cpu \
			--call-graph dwarf,defer &
		recorder=$!
		wait_until test -s "$dir/data"
		! bpf_objects_are "$before" || fail "the count does not see perf's objects"

		# Half of the time, it is reading the stacks of the open sleeps.
		sleep "0.$((RANDOM % 10))"
		[ $((round % 2)) = 1 ] || kill -TERM $recorder
		sleep "0.0$((RANDOM % 10))"
		kill -KILL $recorder 2>/dev/null || true
		wait $recorder 2>/dev/null || true
		wait_until bpf_objects_are "$before"
	done

	expect "threads that were disturbed" "$(grep -c disturbed "$dir/roles")" 0
	threads_asleep "$target" 3 || fail "the target is gone"
}

run_cases "$@"
