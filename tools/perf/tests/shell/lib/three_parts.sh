#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# For the tests of what the readers make of the workload three_parts.

# shellcheck source=offcpu.sh
. "$(dirname "${BASH_SOURCE[0]}")/offcpu.sh"

# The cases of a script share their recordings.
recordings=$(mktemp -d /tmp/__perf_test.parts.XXXXX)
trap 'rm -rf "$recordings"' EXIT

# record_parts OPTIONS...: into $dir/data. $long is the milliseconds of the long wait.
record_parts() {
	local kept=$recordings/${long:=2000}${*// /}

	need_dwarf
	need_sample_per_sleep
	if [ ! -d "$kept" ]; then
		perf record --off-cpu --no-bpf-event -N -o "$dir/data" "$@" \
			-- perf test -w three_parts "$long" >"$dir/out" 2>"$dir/err" ||
			fail "perf record failed: $(cat "$dir/err")"
		mkdir "$kept"
		cp "$dir"/{data,out} "$kept"
	fi
	cp "$kept"/{data,out} "$dir"
}

# expect_part FUNCTION MS NOMINAL: what a reader shows is what the workload has measured
expect_part() {
	local measured=$(($(printed "$1") / 1000000))

	expect_at_least "$1, by its own clock" $measured $(($3 * 9 / 10))
	expect_near "$1" "$2" $measured
}

# beneath FUNCTION EVENT: the milliseconds in $dir/stacks, whose lines are "EVENT NS ;frame;...;"
beneath() {
	awk -v frame=";$1;" -v event="$2" '$1 ~ event && index($0, frame) { ns += $2 }
		END { printf "%.0f\n", ns / 1e6 }' "$dir/stacks"
}

# expect_waits EVENT
expect_waits() {
	expect_part one_long_wait "$(beneath one_long_wait "$1")" 2000
	expect_part many_short_waits "$(beneath many_short_waits "$1")" 200
}

# expect_parts OFF_CPU_EVENT CPU_EVENT
expect_parts() {
	expect_waits "$1"
	expect_part spin_on_cpu "$(beneath spin_on_cpu "$2")" 500
}
