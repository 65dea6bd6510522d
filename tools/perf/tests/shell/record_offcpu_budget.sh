#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: sample budget and losses (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

test_default_budget() {
	need_sample_per_sleep
	record -- perf bench sched pipe -l "$(pipe_loops 2000)"
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	expect_within_budget 1000
}

test_exact_under_the_budget() {
	need_sample_per_sleep
	record -- perf test -w offcpu paths 300 700
	expect "samples of 600 sleeps" "$(count 'stack ~ /nanosleep/')" 600
}

# Both kinds of sleep are shorter than the threshold, and take turns.
test_split_survives_sampling() {
	need_sample_per_sleep
	need_dwarf
	record --off-cpu-rate 200 --call-graph dwarf,1024 -- \
		taskset -c 0 perf test -w offcpu paths 5000 500
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	expect_within_budget 200
	expect_near "time in offcpu_long" "$(total 'stack ~ /;offcpu_long;/')" \
		"$(printed offcpu_long)"
	expect_near "time in both" "$(total 'stack ~ /;offcpu_(long|short);/')" \
		$(($(printed offcpu_long) + $(printed offcpu_short)))
}

test_burst_fits_in_the_ring() {
	need_sample_per_sleep
	need_dwarf
	# On one CPU and at a higher priority, so that perf cannot read meanwhile.
	wrapper=(taskset -c 0)
	try_record --call-graph dwarf -- chrt -f 1 perf test -w offcpu burst 200
	expect_no_message "lost|shorter stack"
	expect_at_least "samples" "$(script -F event | grep -c offcpu-time)" 200
}

test_ring_too_small() {
	need_open_stacks
	need_dwarf
	# No sample fits in this ring, but all the records of the mappings do.
	[ "$(getconf PAGESIZE)" -le 16384 ] || skip "needs small pages"
	record --call-graph dwarf,32768 -m 32K -- perf test -w offcpu paths 10 50000
	expect_no_message "off-cpu: lost"
	expect "sleeps in offcpu_long" "$(count 'stack ~ /;offcpu_long;/')" 10
	expect_near "time in offcpu_long" "$(total 'stack ~ /;offcpu_long;/')" \
		"$(printed offcpu_long)"
}

run_cases "$@"
