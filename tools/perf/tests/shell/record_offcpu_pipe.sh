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
	local loops rate

	need_sample_per_sleep
	loops=$(pipe_loops 500)
	# However slow the machine, it is well over the budget.
	rate=$((loops / 2 < 5000 ? loops / 2 : 5000))
	record --switch-events --off-cpu-rate $rate -m 16M -- \
		perf bench sched pipe -l $((loops > 20000 ? loops : 20000))
	grep ops/sec "$dir/out"
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	expect_within_budget $rate
	expect_near "time asleep" "$(total 1)" "$(switched_out_ns)"
}

run_cases "$@"
