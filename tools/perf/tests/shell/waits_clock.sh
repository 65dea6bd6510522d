#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf waits: the samples of running threads (exclusive)

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

# shellcheck disable=SC2034
target='' least=0 most=0

need_shared_clock() {
	! grep -qs '^[0-9]' /sys/devices/system/cpu/{nohz_full,isolated} \
		/sys/fs/cgroup/cpuset.cpus.isolated || skip "needs a machine without isolated CPUs"
}

# samples_in FUNCTION
samples_in() {
	awk -v RS= -v name="$1" '/cpu-clock/ && $0 ~ name { n++ } END { print n + 0 }' "$dir/stacks"
}

# The tids that have samples of the clock
sampled() {
	script -F tid,event | awk '/cpu-clock/ { print $1 }' | sort -u | xargs
}

# Each sample stands for a millisecond.
test_short_threads() {
	need_shared_clock
	waits_record -- perf test -w short_threads 200
	perf script -i "$dir/data" --no-inline -F event,ip,sym >"$dir/stacks"
	expect_between "samples in the first part" "$(samples_in short_first)" 120 205
	expect_between "in the second" "$(samples_in short_second)" 45 120
	expect_between "in the third" "$(samples_in short_third)" 100 185
}

# The bystander runs, forks and maps programs all the time.
test_nothing_of_other_tasks() {
	need_shared_clock
	cp "$(type -P sh)" "$dir/bystander"
	sh -c 'while :; do "$0" -c :; done' "$dir/bystander" &
	# shellcheck disable=SC2016
	waits_record --no-unwind --no-off-cpu-wakers -- bash -c \
		'echo job $$; for ((i = 0; i < 20000; i++)); do :; done'
	kill $!
	expect "sampled threads" "$(sampled)" "$(printed job)"
	! grep -qa bystander "$dir/data" || fail "the file has a name or a stack of the bystander"
}

test_one_thread_while_enabled() {
	local thread samples

	need_shared_clock
	need_sample_per_sleep
	perf test -w thloop 60 &
	target=$!
	wait_until grep -q 'Threads:.2' /proc/$target/status
	kill -STOP $target
	thread=$(find /proc/$target/task -mindepth 1 -maxdepth 1 ! -name $target -printf %f)
	attach --off-cpu-shared-clock --off-cpu-preempt -e cpu-clock -c 1000000 -t "$thread"
	kill -CONT $target
	sleep 0.1
	enable_for 0.1
	sleep 0.1
	kill -STOP $target
	detach
	kill -KILL $target
	expect "sampled threads" "$(sampled)" "$thread"
	samples=$(script -F event | grep -c cpu-clock)
	expect_between "its time" $((samples * 1000000 + $(total 1))) \
		$((least * 8 / 10)) $((most * 12 / 10))
}

test_no_inherit() {
	need_shared_clock
	# shellcheck disable=SC2016
	waits_record --no-inherit -- bash -c 'echo job $$
		spin() { for ((i = 0; i < 5000; i++)); do :; done; }; spin & spin; wait'
	expect "sampled threads" "$(sampled)" "$(printed job)"
}

# The number of the clock's samples, the sum of their periods in ms, and the last period in us.
clock_totals() {
	script -F period,event | awk '/cpu-clock/ { n++; sum += $1; last = $1 }
		END { printf "%d %d %d\n", n, sum / 1e6, last / 1e3 }'
}

# 500 samples take 0.5 s, the next 500 take 1 s and then 2 s. The last 1.5 s has 190.
test_slows_down() {
	local samples ms last

	need_shared_clock
	# An emulator that runs one CPU at a time may not let perf's have its turn.
	wrapper=(taskset -c 0)
	waits_record -- perf test -w noploop 5
	read -r samples ms last < <(clock_totals)
	expect_between "samples" "$samples" 1650 1950
	expect_between "their milliseconds" "$ms" 4900 5150
	expect "the last period" "$last" 8008
	fold_chains path
	expect_between "time in the loop" "$(blamed 'culprit ~ /;noploop;/')" 4900000000 5100000000

	waits_record -F 999 -- perf test -w noploop 1
	read -r samples ms last < <(clock_totals)
	expect "the last period with -F" "$last" 1001
}

test_whole_machine() {
	# shellcheck disable=SC2016
	waits_record -a -- bash -c 'echo job $$; echo perf $PPID
		for ((i = 0; i < 20000; i++)); do :; done; sleep 0.3'
	script -F pid,event | sort -u >"$dir/pids"
	expect "events of the job" \
		"$(grep -cE "^ *$(printed job) +(cpu-clock|offcpu-time)" "$dir/pids")" 2
	expect "samples of perf or of idle CPUs" \
		"$(grep -E "^ *(0|$(printed perf)) +(cpu-clock|offcpu-time)" "$dir/pids")" ""
}

test_own_event_is_left_alone() {
	waits_record -e cpu-clock -- true
	expect "events that sample whole CPUs" \
		"$(perf evlist -v -i "$dir/data" | grep -c 'exclude_idle: 1' || true)" 0
}

run_cases "$@"
