#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: total of very short sleeps (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# What the context switch records give as the time asleep.
switched_out_ns() {
	script --ns -F tid,time,event --show-switch-events | awk '
		/SWITCH OUT/ && !/preempt/	{ out[$1] = $2 + 0 }
		/SWITCH IN/ && out[$1]		{ sum += $2 - out[$1]; out[$1] = 0 }
		END				{ printf "%.0f\n", sum * 1e9 }'
}

# Each sleep also spans the writing of its two switch records. In an emulator
# that takes a tenth of its time, unless the clock counts instructions.
test_total() {
	need_sample_per_sleep
	record --switch-events --off-cpu-rate 5000 -m 16M -- \
		perf bench sched pipe -l "$(pipe_loops 500)"
	grep ops/sec "$dir/out"
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	expect_within_budget 5000
	expect_near "time asleep" "$(total 1)" "$(switched_out_ns)"
}

run_cases "$@"
