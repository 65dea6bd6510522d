#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: sleeps that cross the start or the end (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# shellcheck disable=SC2034
target='' least=0 most=0

expect_deadlock() {
	local name futex

	futex=$(in_kernel futex)
	for name in ab:waits_lock_ab ba:waits_lock_ba main:waits_deadlock; do
		expect_between "time of $name" \
			"$(total "$(role ${name%:*}) && stack ~ /$futex.*;${name#*:};/")" "$1" "$2"
	done
}

test_deadlock() {
	local start=${EPOCHREALTIME/[.,]/}000

	need_open_stacks
	need_dwarf
	hang deadlock 3
	record --call-graph dwarf -p $target -- sleep 2
	expect "samples" "$(count 1)" 3
	expect_deadlock 2000000000 $((${EPOCHREALTIME/[.,]/}000 - start))
	expect "stacks that reach main" "$(count 'stack ~ /;main;/')" 1
}

test_deadlock_in_every_output() {
	local options

	need_open_stacks
	need_dwarf
	hang deadlock 3
	for options in "-p $target -z" "-p $target --threads" "-p $target --overwrite" \
		       "-p $target -e task-clock --aio" "-a --all-cgroups"; do
		rm -rf "$dir/data"
		# shellcheck disable=SC2086
		attach --call-graph dwarf $options
		enable_for 0.3
		detach
		expect_deadlock $least $most
	done

	try_record --call-graph dwarf -p $target -o - -- sleep 0.3
	input=- read_sleeps <"$dir/out"
	expect "locks in a pipe" "$(count 'stack ~ /;waits_lock_(ab|ba);/')" 2
}

test_frame_pointers() {
	need_open_stacks
	perf test -w offcpu_tree 1 50 600 &
	target=$!
	wait_until grep -q futex /proc/$target/wchan
	attach -p $target
	enable_for 0.3
	detach
	expect_whole_time "the sleep" \
		"stack ~ /$(in_kernel futex).*;syscall;.*;offcpu_tree;.*;main;/"
	expect "frames of the recursion" "$(grep -o offcpu_way0 "$dir/sleeps" | wc -l)" 50

	record --call-graph fp,20 -p $target -- true
	expect "frames" "$(sleeps '{ print gsub(/;/, "", stack) - 1 }')" 20
	expect_message " 1 stack reached the limit of 20 frames"

	record --call-graph dwarf,512 -p $target -- true
	expect_message " 1 unfinished sleep had more stack than was dumped"
}

test_edges() {
	local early late

	need_open_stacks
	need_dwarf
	hang edges 3
	attach --call-graph dwarf -p $target
	control enable
	sleep 1
	echo >"$dir/input"
	wait_until grep -q late "$dir/roles"
	wait_until threads_asleep $target 3
	sleep 1
	control disable
	detach

	expect_whole_time "the thread that slept throughout" \
		"$(role always) && stack ~ /epoll_wait.*;waits_in_epoll;/"
	early=$(total "$(role early) && stack ~ /read.*;waits_for_input;/")
	late=$(total "$(role late) && stack ~ /epoll_wait.*;waits_in_epoll;/")
	expect_between "time of the one that woke" "$early" 1000000000 $((most - late))
	expect_between "time of the one that fell asleep" "$late" 900000000 $((most - early))
	expect "threads that were disturbed" "$(grep -c disturbed "$dir/roles")" 0
}

test_killed_asleep() {
	need_open_stacks
	need_dwarf
	hang deadlock 3
	attach --call-graph dwarf -a
	control enable
	sleep 0.5
	kill -KILL $target
	wait $target 2>/dev/null || true
	sleep 0.5
	control disable
	detach
	expect_deadlock 500000000 $((most - 500000000))
}

test_lock_holder_spins() {
	need_open_stacks
	need_dwarf
	hang holder 2
	attach --call-graph dwarf -e task-clock -c 10000000 -p $target
	enable_for 1
	detach
	expect_whole_time "the first waiter" "$(role first) && stack ~ /;waits_for_holder;/"
	expect_whole_time "the second" "$(role second) && stack ~ /;waits_for_holder;/"
	expect_at_least "samples of the holder" \
		"$(script -F event,ip,sym | grep -c 'task-clock.* waits_holder')" 20
}

test_idle_shell() {
	need_sample_per_sleep
	mkfifo "$dir/input"
	sh <>"$dir/input" &
	target=$!
	wait_until threads_asleep $target 1
	attach -p $target
	control enable
	sleep 1
	echo 'sleep 3' >"$dir/input"
	sleep 4
	control disable
	detach

	# The shell also runs a little.
	expect_between "the shell's time" "$(total "tid == $target")" 4500000000 $most
	expect_between "the command's" "$(total 'comm == "sleep" && stack ~ /nanosleep/')" \
		2990000000 3500000000
}

test_outlives_the_command() {
	need_sample_per_sleep
	record -- sh -c 'sleep 20 & echo child $!; sleep 1.5'
	kill "$(printed child)"
	expect_between "the child's time" \
		"$(total "pid == $(printed child) && stack ~ /nanosleep/")" 1000000000 10000000000
}

test_disabled_periods() {
	need_open_stacks
	need_dwarf
	hang deadlock 3
	attach --call-graph dwarf -p $target
	sleep 0.5
	enable_for 0.3
	sleep 0.5
	control "enable offcpu-time"
	sleep 0.3
	control "disable offcpu-time"
	sleep 0.5
	detach
	expect "samples" "$(count 1)" 6
	expect_deadlock $least $most
}

test_delay() {
	need_open_stacks
	need_dwarf
	hang deadlock 3
	try_record --call-graph dwarf -p $target -D 500-1000,2000-2500
	read_sleeps
	expect "samples" "$(count 1)" 6
	expect_deadlock 900000000 1500000000
}

# Threads that wake all the time race with each start and end.
test_nothing_counted_twice() {
	local tid

	need_sample_per_sleep
	perf test -w offcpu threads 100000 5000 >"$dir/roles" &
	target=$!
	wait_until threads_asleep $target 3
	attach -p $target
	for _ in $(seq 40); do
		enable_for 0.02
	done
	detach

	expect_whole_time "the main thread" "tid == $target"
	for tid in $(cut -d ' ' -f 3 "$dir/roles"); do
		expect_between "a sleeper's" "$(total "tid == $tid")" $((least * 8 / 10)) $most
	done
	expect "samples that begin before the last has ended" "$(sleeps '
		{ overlaps += time - period / 1e9 < end[tid] - 0.002; end[tid] = time }
		END { print overlaps }')" 0
}

nr_files() {
	[ "$(find "$dir" -name 'data.2*' | wc -l)" -ge "$1" ]
}

# The threads are those of a child, which perf did not attach to.
test_switch_output() {
	local file name all=0

	need_open_stacks
	need_dwarf
	attach --call-graph dwarf --switch-output -- \
		sh -c 'echo perf $PPID
		       perf test -w offcpu_waits deadlock >$0 & echo child $!; wait' "$dir/roles"
	wait_until grep -qs ready "$dir/roles"
	wait_until grep -q child "$dir/out"
	wait_until threads_asleep "$(printed child)" 3
	control enable
	for file in 1 2; do
		sleep 0.5
		kill -USR2 "$(printed perf)"
		wait_until nr_files $file
	done
	sleep 0.5
	control disable
	control stop
	wait_until nr_files 3
	kill "$(printed child)"

	for file in "$dir"/data.2*; do
		input=$file read_sleeps
		name="$(role ab) && comm == \"perf\" && stack ~ /;waits_lock_ab;/"
		expect_between "time in a file" "$(total "$name")" 400000000 $((most - 800000000))
		all=$((all + $(total "$name")))
	done
	expect_between "time in all" $all $least $most
}

# The sample must use the same clock as the other events, or it would be sorted wrongly.
test_time_stamp() {
	local clock

	need_sample_per_sleep
	hang holder 2
	if unshare --time true 2>/dev/null; then
		wrapper=(unshare --time --fork --monotonic 1000)
	fi
	for clock in "" "-k monotonic"; do
		# shellcheck disable=SC2086
		record $clock -e task-clock -c 1000000 -p $target -- sleep 0.5
		expect_between "ms from the last on-CPU sample" "$(script -F time,event | awk '
			/task-clock/	{ on = $1 + 0 }
			/offcpu-time/	{ off = $1 + 0 }
			END		{ printf "%.0f\n", (off - on) * 1000 }')" -300 300
	done
}

test_cpu_list() {
	local other

	need_sample_per_sleep
	taskset -c 1 true 2>/dev/null || skip "needs CPU 1"
	taskset -c 0 sleep 60 &
	target=$!
	taskset -c 1 sleep 60 &
	other=$!
	wait_until grep -q nanosleep /proc/$target/wchan
	wait_until grep -q nanosleep /proc/$other/wchan
	attach -C 0
	enable_for 0.3
	detach
	expect_whole_time "the task on CPU 0" "pid == $target"
	expect "samples of the task on CPU 1" "$(count "pid == $other")" 0
}

test_pid_namespace() {
	need unshare
	need_sample_per_sleep
	wrapper=(unshare --pid --fork --mount-proc)
	record -- sh -c 'sleep 20 & echo child $!; sleep 1.5'
	expect_some "pid == $(printed child) && comm == \"sleep\" && period >= 1000000000"
}

run_cases "$@"
