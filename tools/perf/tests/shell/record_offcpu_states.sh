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

# runnable_with PATTERN [COMM]: the runnable time of the waits whose line matches
runnable_with() {
	script -F comm,event,runnable,wait_flags,waker | awk -v pattern="$1" -v comm="${2:-perf}" '
		$1 == comm && $2 == "offcpu-time:" && $0 ~ pattern { sum += $3 }
		END { printf "%.0f\n", sum }'
}

# expect_share PATTERN LEAST MOST [COMM]: in percent of the runnable time
expect_share() {
	local whole

	whole=$(runnable_with . "${4:-}")
	expect_at_least "time runnable" "$whole" 100000000
	expect_between "percent with $1" $(($(runnable_with "$1" "${4:-}") * 100 / whole)) "$2" "$3"
}

# record_limited QUOTA ARGS...: run a workload on one CPU, below a cgroup with that limit
record_limited() {
	need_run_delay
	[ -n "$cgroup" ] || make_cgroup
	[ -e "$cgroup/cpu.max" ] || skip "needs the cpu controller"
	echo +cpu >"$cgroup/cgroup.subtree_control"
	mkdir -p "$cgroup/inner"
	echo "$1 100000" >"$cgroup/cpu.max"
	# shellcheck disable=SC2016
	record --off-cpu-preempt --off-cpu-wakers -- taskset -c 0 sh -c \
		'echo $$ >$0/inner/cgroup.procs; exec "$@"' "$cgroup" "${@:2}"
}

# One thread spins, and one naps. Either may be queued or asleep as the other uses up the quota.
test_mostly_throttled() {
	record_limited 10000 perf test -w offcpu_waits crowd 1500 2
	expect_share "mostly throttled" 80 100
	expect_share "throttled.*behind" 0 0

	# The limit is never reached.
	record_limited 150000 perf test -w offcpu_waits crowd 300 3
	expect_share "mostly throttled" 0 0
	expect_share 'behind [0-9/]+ "perf" prio 120 against 120 *$' 80 100
}

test_throttled_throughout() {
	need_run_delay
	make_cgroup
	[ -e "$cgroup/cpu.max" ] || skip "needs the cpu controller"
	in_cgroup . taskset -c 0 sh -c 'while :; do :; done' &
	target=$!
	wait_until grep -qx sh /proc/$target/comm
	echo 1000 1000000 >"$cgroup/cpu.max"
	attach --off-cpu-preempt --off-cpu-wakers -p $target
	enable_for 0.3
	detach
	echo max >"$cgroup/cpu.max"
	expect_at_least "the unfinished wait" "$(runnable_with "unfinished.*throttled" sh)" 1
	expect_share "mostly throttled" 90 100 sh
}

# hog NAME MS: spin under that name
hog() {
	local end

	echo -n "$1" >/proc/$BASHPID/comm
	end=$((${EPOCHREALTIME/[.,]} + $2 * 1000))
	while ((${EPOCHREALTIME/[.,]} < end)); do :; done
}

# take_cpu CPU: from now on, no ordinary task runs there while this shell does
take_cpu() {
	local self=$BASHPID

	taskset -p -c "$1" $self >/dev/null
	chrt --reset-on-fork -f -p 10 $self
}

# The rival is not recorded. Hundreds of short runs of other tasks come after its long one.
test_rival() {
	local rival

	need_run_delay
	taskset -c 1 true 2>/dev/null || skip "needs CPU 1"
	make_cgroup
	taskset -p -c 0 $BASHPID
	in_cgroup . taskset -c 1 sh -c 'while :; do :; done' &
	target=$!
	wait_until grep -qx sh /proc/$target/comm
	kill -STOP $target
	attach --off-cpu-preempt --off-cpu-wakers -p $target
	control enable
	kill -CONT $target
	(
		take_cpu 1
		hog long 400
		chrt -f 10 perf bench sched pipe -T -l 500 &
		hog long 1
		wait $!
	) &
	rival=$!
	wait $rival
	kill -STOP $target
	wait_until grep -q ') T ' /proc/$target/stat
	detach
	expect_share "behind $rival/$rival \"long\" prio 89 against 120 in cgroup [0-9]" 75 100 sh
}

# The sleeper is woken behind the rival, which still has the CPU when the recording ends.
test_rival_of_unfinished_wait() {
	local rival

	need_run_delay
	taskset -c 1 true 2>/dev/null || skip "needs CPU 1"
	taskset -p -c 0 $BASHPID
	taskset -c 1 sleep 60 &
	target=$!
	wait_until grep -q nanosleep /proc/$target/wchan
	attach --off-cpu-wakers -p $target
	control enable
	(take_cpu 1; hog endless 60000) &
	rival=$!
	wait_until grep -qx endless /proc/$rival/comm
	kill -STOP $target
	sleep 0.2
	control disable
	kill $rival
	kill -CONT $target
	detach
	expect_share "unfinished.*behind $rival/$rival \"endless\" prio 89 against 120 *$" \
		90 100 sleep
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
