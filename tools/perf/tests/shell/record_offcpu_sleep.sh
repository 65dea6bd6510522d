#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: one sample a sleep (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# Both paths, innermost frame first, and none of BPF's or the tracepoint's on top.
whole_stack() {
	echo "stack ~ /^$(in_kernel ";__schedule;").*nanosleep.*;offcpu_wait;$1;.*;main;/"
}

# The last sleep of a thread may be unfinished, and then has no frame of the scheduler.
expect_no_tracing_frames() {
	uses_bpf || return 0
	expect "samples with frames above __schedule" "$(count 'stack ~ /.;__schedule;/')" 0
	expect "finished sleeps without it" "$(sleeps '
		{ found += without[tid]; without[tid] = stack !~ /^;__schedule;/ }
		END { print found + 0 }')" 0
}

test_dwarf_paths() {
	local path

	need_sample_per_sleep
	need_dwarf
	record --call-graph dwarf,16384 -- perf test -w offcpu paths 50 10000
	for path in offcpu_long offcpu_short; do
		expect "samples of $path" "$(count "$(whole_stack $path)")" 50
		expect_near "time in $path" "$(total "$(whole_stack $path)")" "$(printed $path)"
	done
	expect_no_tracing_frames

	perf report -i "$dir/data" --stdio --no-inline >"$dir/report"
	grep -q -- '--.*offcpu_long' "$dir/report" || fail "perf report shows no call graph"
}

# If the stacks were taken in sched_switch, each thread would get that of the other.
test_threads_on_one_cpu() {
	local path own

	need_sample_per_sleep
	need_dwarf
	record --call-graph dwarf -- taskset -c 0 perf test -w offcpu threads 20
	for path in offcpu_long offcpu_short; do
		own="pid == $(printed $path 2) && tid == $(printed $path 3)"
		expect "samples of $path" "$(count "stack ~ /nanosleep.*;$path;/")" 20
		expect "those with its ids" "$(count "stack ~ /nanosleep.*;$path;/ && $own")" 20
	done
}

test_frame_pointers() {
	need_sample_per_sleep
	record -- perf test -w offcpu_tree 1 50
	expect "frames of the recursion" \
		"$(sleeps "stack ~ /^$(in_kernel ';__schedule;.*futex').*;offcpu_tree;.*;main;/" |
		   tail -n 1 | grep -o offcpu_way0 | wc -l)" 50

	perf report -i "$dir/data" --stdio --no-inline >"$dir/report"
	grep -qE '^[ |]+offcpu_way0$' "$dir/report" || fail "perf report shows no call graph"
}

# There is no LBR at a context switch, so the sleeps have their frames by frame pointer.
test_lbr() {
	need_sample_per_sleep
	record --call-graph lbr -- perf test -w offcpu_tree 10 4
	expect "sleeps" "$(count 'stack ~ /futex.*offcpu_way.*;main;/')" 10
	expect "off-CPU events that claim to have branches" \
		"$(perf evlist -v -i "$dir/data" | grep -c '^offcpu-time.*branch_sample_type')" 0
}

test_choice_of_frames() {
	need_sample_per_sleep
	record --user-callchains -- perf test -w offcpu_tree
	expect_some 'stack ~ /^;__schedule;syscall;.*;offcpu_tree;/'

	record --kernel-callchains -- perf test -w offcpu_tree
	expect_some 'stack ~ /futex/'
	expect "user stacks" "$(count 'stack ~ /offcpu_tree/')" 0
}

test_cut_stacks_are_counted() {
	local cut

	need_sample_per_sleep
	record --call-graph fp,40 -- perf test -w offcpu_tree 5 60
	expect "deeper stacks" "$(count 'gsub(/;/, "", stack) > 41')" 0
	cut=$(count 'gsub(/;/, "", stack) == 41')
	expect_at_least "cut stacks" "$cut" 5
	expect_message " $cut stacks reached the limit of 40 frames"
}

# With a second probe, the tracepoint has one frame more.
test_tracepoint_shared() {
	need_sample_per_sleep
	wrapper=(perf record --off-cpu -e dummy -N -q -o /dev/null --)
	record -- sleep 0.1
	expect "the sleep" "$(count 'stack ~ /^;__schedule;.*nanosleep/')" 1
	expect_no_tracing_frames
}

test_sleep_then_exec() {
	need_sample_per_sleep
	need_dwarf
	record --call-graph dwarf -- perf test -w offcpu exec 200000
	expect "the long sleep" \
		"$(sleeps 'period >= 190000000 && stack ~ /;offcpu_short;/ { print comm }')" perf
	expect "sleeps of sleep(1)" "$(count 'comm == "sleep" && stack ~ /nanosleep/')" 1
}

# A sample lies between the entry to its system call and the exit.
test_real_time() {
	need_sample_per_sleep
	[ -d /sys/kernel/tracing/events/syscalls ] || skip "needs syscall tracepoints"
	record -e syscalls:sys_enter_clock_nanosleep,syscalls:sys_exit_clock_nanosleep -- \
		perf test -w offcpu paths 5 10000
	expect "sleeps inside their calls" "$(script --ns -F time,period,event | awk '
		/sys_enter/	{ entry = $1 + 0; slept = 0 }
		/offcpu-time/	{ slept = entry && $1 - $2 / 1e9 >= entry - 0.0001 }
		/sys_exit/	{ good += slept; entry = 0 }
		END		{ print good }')" 10
}

test_beside_task_clock() {
	need_sample_per_sleep
	record -e task-clock:u -- sh -c 'perf test -w noploop 1; sleep 0.1'
	expect "the sleep" "$(count 'comm == "sleep" && stack ~ /nanosleep/')" 1
	expect_at_least "task-clock samples" "$(script -F event | grep -c task-clock)" 100
}

expect_the_sleep() {
	expect "sleeps with $1" "$(count "pid == $(cat "$dir/pid") && comm == \"sleep\" &&
		period >= 90000000 && stack ~ /nanosleep/")" 1
}

test_other_options() {
	local options workload=(sh -c "echo \$\$ >$dir/pid; exec sleep 0.1")

	need_sample_per_sleep
	for options in -a --threads "--call-graph fp,defer" "-d -W -I --all-cgroups"; do
		rm -rf "$dir/data"
		# shellcheck disable=SC2086
		record $options -- "${workload[@]}"
		expect_the_sleep "$options"
	done

	try_record -o - -- "${workload[@]}"
	input=- read_sleeps <"$dir/out"
	expect_the_sleep "a pipe"
}

test_many_call_paths() {
	need_sample_per_sleep
	record --off-cpu-rate 1000000 --user-callchains --call-graph fp,8 -- \
		perf test -w offcpu_tree 20000 5
	expect "call paths" \
		"$(grep -Eo '(offcpu_way.;){5}' "$dir/sleeps" | sort -u | wc -l)" 20000
	expect_no_message "lost|sampled"
}

run_cases "$@"
