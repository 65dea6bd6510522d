#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: kinds of wait, and flame graphs (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# shellcheck disable=SC2034
target='' least=0 most=0 cgroup=''

# time_in TID STATE [COLUMN]: the sum of the periods, or with 5 of the runnable times
time_in() {
	script -F tid,period,event,wait,runnable | awk -v tid="$1" -v state="$2" -v col="${3:-2}" '
		$1 == tid && $3 == "offcpu-time:" && $4 ~ "^(" state ")$" { sum += $col }
		END { printf "%.0f\n", sum }'
}

need_run_delay() {
	need_sample_per_sleep
	[ -e /proc/self/schedstat ] || skip "needs CONFIG_SCHED_INFO"
}

test_states() {
	local main

	need_sample_per_sleep
	record -- perf test -w offcpu_waits states 500
	main=$(printed main)
	expect_at_least "time asleep" "$(time_in "$main" sleep)" 990000000
	expect_between "time in vfork()" "$(time_in "$main" uninterruptible)" 495000000 950000000
	expect_between "time stopped" "$(time_in "$(printed stopped)" stopped)" 495000000 950000000
	expect "time in other states" "$(time_in "$main" 'stopped|preempted|throttled|unknown')" 0

	expect "the time that perf report has as stopped" \
		"$(perf report -i "$dir/data" --stdio --no-children -g none -s wait -F period,wait |
		   awk '$2 == "stopped" { print $1 }')" "$(time_in "$(printed stopped)" stopped)"
}

# Run the command from the admin guide, with periods in nanoseconds.
test_children_by_wait() {
	need_sample_per_sleep
	record -g -- perf test -w offcpu_waits states 100
	perf report -i "$dir/data" --stdio -q -s comm,wait -g folded,0,caller,period >"$dir/report"
	expect_at_least "rows" "$(grep -c % "$dir/report")" 3
	expect "rows whose Children are not their Self" "$(awk '/%/ && $1 != $2' "$dir/report")" ""
	expect "time in the call graphs" \
		"$(awk '/^[0-9]+ / { n += $1 } END { printf "%.0f\n", n }' "$dir/report")" \
		"$(total 1)"
}

test_stopped_throughout() {
	need_sample_per_sleep
	sleep 60 &
	target=$!
	kill -STOP $target
	wait_until grep -q ') T ' /proc/$target/stat
	attach -p $target
	enable_for 0.3
	detach
	kill -CONT $target
	expect_between "time stopped" "$(time_in $target stopped)" $least $most
}

test_frozen() {
	need_sample_per_sleep
	make_cgroup
	in_cgroup . sleep 60 &
	target=$!
	wait_until grep -q nanosleep /proc/$target/wchan
	echo 1 >"$cgroup/cgroup.freeze"
	wait_until grep -q 'frozen 1' "$cgroup/cgroup.events"
	attach -p $target
	enable_for 0.3
	detach
	expect_between "time frozen" "$(time_in $target stopped)" $least $most
}

test_sums_have_no_state() {
	record --off-cpu-thresh 500 -- sleep 0.1
	expect "states" "$(script -F event,wait,runnable | awk '{ print $2, $3 }' | sort -u)" \
		"unknown unknown"
}

# The sleep ends after 0.5 s, but a real-time task has the CPU for a while longer.
test_runnable_after_wakeup() {
	local tid period runnable

	need_run_delay
	record -- taskset -c 0 bash -c '
		chrt --reset-on-fork -f -p 1 $$
		sleep 0.5 & echo sleeper $!
		until grep -q nanosleep /proc/$!/wchan; do :; done
		end=$((${EPOCHREALTIME/[.,]} + 800000))
		while ((${EPOCHREALTIME/[.,]} < end)); do :; done
		wait'
	tid=$(printed sleeper)
	read -r period runnable < <(script -F tid,period,event,wait,runnable |
		awk -v tid="$tid" '$1 == tid { print $2, $5 }' | sort -n | tail -n 1)
	expect_at_least "time runnable" "$runnable" 100000000
	expect_near "the rest" $((period - runnable)) 500000000

	expect "the time that perf report has as runnable" \
		"$(perf report -i "$dir/data" --stdio --no-children -g none -s runnable,pid |
		   awk -v tid="$tid" '$3 + 0 == tid { print $2 }')" "$(time_in "$tid" '.*' 5)"
}

test_moved_while_asleep() {
	local main

	need_run_delay
	taskset -c 1 true 2>/dev/null || skip "needs CPU 1"
	record -- perf test -w offcpu_waits moved 200 12
	main=$(printed main)
	expect_at_least "time asleep" "$(time_in "$main" sleep)" 2300000000
	expect "sleeps that count as runnable throughout" "$(script -F tid,period,event,runnable |
		awk -v tid="$main" '$1 == tid && $4 >= 195000000 && $4 >= $2 * 0.95' | wc -l)" 0
}

# Reads the "busy" lines of the workload. A thread also waits before and after what it times.
expect_times_add_up() {
	local tid wall cpu start timed

	expect "threads" "$(grep -c busy "$dir/out")" "$1"
	while read -r _ tid wall cpu start; do
		timed="tid == $tid && time * 1e9 > $start && time * 1e9 <= $start + $wall"
		expect_between "on-CPU and off-CPU time" $((cpu + $(total "$timed"))) \
			$((wall * 95 / 100)) $((wall * 105 / 100))
	done < <(grep busy "$dir/out")
}

test_more_threads_than_cpus() {
	local tid

	need_sample_per_sleep
	record --off-cpu-preempt -k monotonic -- taskset -c 0 perf test -w offcpu_waits crowd 3000 6
	expect_times_add_up 6
	tid=$(printed busy | head -n 1)
	expect_at_least "time preempted" "$(time_in "$tid" preempted)" 100000000
	expect "the runnable part of that" "$(time_in "$tid" preempted 5)" \
		"$(time_in "$tid" preempted)"

	record -- taskset -c 0 perf test -w offcpu_waits crowd 300 6
	expect "preemptions without the option" "$(script -F event,wait | grep -c preempted)" 0
}

test_throttled() {
	need_sample_per_sleep
	make_cgroup
	[ -e "$cgroup/cpu.max" ] || skip "needs the cpu controller"
	perf test -w offcpu_waits crowd 1 1 >/dev/null
	record --off-cpu-preempt -k monotonic -- sh -c '
		echo $$ >$0/cgroup.procs; echo 25000 100000 >$0/cpu.max
		exec perf test -w offcpu_waits crowd 3000 1' "$cgroup"
	expect_times_add_up 1
	expect_between "time throttled" "$(time_in "$(printed busy)" throttled)" \
		1900000000 2500000000
}

takes_no_preemption_for_a_sleep() {
	record "$@" -- taskset -c 0 perf test -w offcpu_waits preempted 2000
	expect_between "sleeps of the poller" "$(count "tid == $(printed poll)")" 0 \
		$(($(printed poll 3) + 2))
	expect_between "its time" "$(total "tid == $(printed poll)")" 0 50000000
}

test_preempted_with_state_set() {
	takes_no_preemption_for_a_sleep
	takes_no_preemption_for_a_sleep --off-cpu-thresh 0
}

run_script() {
	local scripts=${PERF_EXEC_PATH:-$(dirname "$0")/../..}

	PERF_EXEC_PATH=$scripts perf script -i "$dir/data" \
		-s "$scripts/scripts/python/$1.py" -- "${@:2}"
}

# folded_sum PATTERN
folded_sum() {
	awk -v pattern="$1" '$0 ~ pattern { sum += $NF } END { printf "%.0f\n", sum }'
}

test_weighted_flame_graphs() {
	local path

	need_sample_per_sleep
	need_dwarf
	perf check feature -q libpython || skip "needs Python"
	record -e task-clock -c 1000000 --call-graph dwarf,16384 -- \
		perf test -w offcpu paths 10 10000

	run_script stackcollapse --event offcpu-time >"$dir/counted"
	run_script stackcollapse --event offcpu-time --period >"$dir/weighted"
	expect "samples" "$(folded_sum . <"$dir/counted")" "$(count 1)"
	for path in offcpu_long offcpu_short; do
		expect "time in $path" "$(folded_sum ";$path;" <"$dir/weighted")" \
			"$(total "stack ~ /;$path;/")"
	done

	run_script flamegraph --event offcpu-time --period -f json -o "$dir/json"
	expect "time in the flame graph" \
		"$(grep -Eo '"v": *[0-9]+' "$dir/json" | tr : ' ' | folded_sum .)" "$(total 1)"

	! run_script stackcollapse --event typo 2>"$dir/err" || fail "stackcollapse took any event"
	expect_message "No samples of 'typo'.*offcpu-time, task-clock"
}

run_cases "$@"
