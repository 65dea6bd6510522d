#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: sample budget and losses (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# expect_within_budget RATE: on each CPU, from its first sample to its last
expect_within_budget() {
	script -F cpu,time,event | awk -v rate="$1" '
		/offcpu-time/ { if (!n[$1]++) first[$1] = $2 + 0; last[$1] = $2 + 0 }
		END {
			for (cpu in n) {
				seconds = last[cpu] - first[cpu]
				print "CPU", cpu, n[cpu], "samples in", seconds, "s"
				if (n[cpu] > rate * (seconds + 0.4) + 19)
					exit 1
			}
		}' || fail "over the budget"
}

# What the context switch records give as the time asleep.
switched_out_ns() {
	script --ns -F tid,time,event --show-switch-events | awk '
		/SWITCH OUT/ && !/preempt/	{ out[$1] = $2 + 0 }
		/SWITCH IN/ && out[$1]		{ sum += $2 - out[$1]; out[$1] = 0 }
		END				{ printf "%.0f\n", sum * 1e9 }'
}

test_pipe() {
	need_sample_per_sleep
	record --switch-events -m 8M -- perf bench sched pipe -l "${PIPE_LOOPS:-20000}"
	grep ops/sec "$dir/out"
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	expect_within_budget 1000
	expect_near "time asleep" "$(total 1)" "$(switched_out_ns)"
}

test_exact_under_the_budget() {
	need_sample_per_sleep
	record -D 1000 -- sh -c 'sleep 2; perf test -w offcpu paths 300 700'
	expect "sleeps" "$(count 'comm == "perf" && stack ~ /nanosleep/')" 600
}

# Both kinds of sleep are shorter than the threshold, and take turns.
test_split_survives_sampling() {
	local path

	need_sample_per_sleep
	need_dwarf
	record --off-cpu-rate 100 --call-graph dwarf,1024 -- \
		taskset -c 0 perf test -w offcpu paths 2000 1000
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	expect_within_budget 100
	path=$(total 'stack ~ /;offcpu_long;/')
	expect_near "time in offcpu_long" "$path" "$(printed offcpu_long)"
}

test_burst_fits_in_the_ring() {
	need_sample_per_sleep
	need_dwarf
	# On one CPU and at a higher priority, so that perf cannot read meanwhile.
	wrapper=(taskset -c 0)
	try_record --call-graph dwarf -- chrt -f 1 perf test -w offcpu burst 200
	expect_no_message "lost"
	expect_at_least "samples" "$(script -F event | grep -c offcpu-time)" 200
}

test_loss_is_counted() {
	local lost_ms

	need_sample_per_sleep
	need_dwarf
	# No sample fits in this ring.
	[ "$(getconf PAGESIZE)" -le 16384 ] || skip "needs small pages"
	try_record --call-graph dwarf,32768 -m 1 -- \
		sh -c 'exec perf test -w offcpu paths 10 50000' "$(printf '%32768s' '')"
	expect_message "lost [0-9]+ samples, worth .* Raise --mmap-pages"
	lost_ms=$(sed -n 's/.*worth \([0-9]*\).*/\1/p' "$dir/err")
	[ "$lost_ms" -ge 1990 ] || fail "2000 ms of sleep were lost, not $lost_ms"
}

run_cases "$@"
