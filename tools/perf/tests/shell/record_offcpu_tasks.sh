#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: which tasks are followed (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

summing=(--off-cpu-thresh 500)

in_both_modes() {
	"$@"
	! uses_bpf || "$@" "${summing[@]}"
}

follows_every_child() {
	record "$@" -- perf test -w offcpu children 6000 3000
	expect "processes" "$(sleeps 1 | cut -d ' ' -f 2 | sort -u | wc -l)" 6001
}

test_many_children() {
	follows_every_child --user-callchains
}

test_many_children_summed() {
	follows_every_child "${summing[@]}"
}

# Check which of the workload's tasks have samples, matching both pid and tid.
expect_family() {
	expect "tasks" "$(awk 'NR == FNR { role[$2, $3] = $1; next }
			       { print ($2, $3) in role ? role[$2, $3] : "stranger" }' \
			  "$dir/out" "$dir/sleeps" | sort -u | xargs)" "$1"
}

# run_family EXPECTED OPTIONS...
run_family() {
	record "${@:2}" -- perf test -w offcpu family </dev/null
	expect_family "$1"
}

# attach_family EXPECTED -p|-t OPTIONS...
attach_family() {
	local pid

	rm -f "$dir/go" "$dir/family"
	mkfifo "$dir/go"
	perf test -w offcpu family <>"$dir/go" >"$dir/family" &
	pid=$!
	until grep -qs sibling "$dir/family"; do
		kill -0 $pid
		sleep 0.1
	done

	# The command runs once perf has attached, and the recording ends with it.
	try_record "$2" $pid "${@:3}" -- sh -c "echo >$dir/go; exec sleep 60" || true
	wait $pid
	cp "$dir/family" "$dir/out"
	read_sleeps
	expect_family "$1"
}

test_workload() {
	in_both_modes run_family "child grandchild main sibling thread"
}

test_workload_no_inherit() {
	in_both_modes run_family "main" --no-inherit
}

test_process() {
	in_both_modes attach_family "child grandchild main sibling thread" -p
}

test_process_no_inherit() {
	in_both_modes attach_family "main sibling" -p --no-inherit
}

test_thread() {
	in_both_modes attach_family "main" -t
}

test_thread_inherit() {
	in_both_modes attach_family "child grandchild main thread" -t --inherit
}

test_ids_of_unsummed_sleeps() {
	run_family "child grandchild main sibling thread" --off-cpu-thresh 0
}

test_pid_namespace() {
	need unshare
	wrapper=(unshare --pid --fork --mount-proc)
	in_both_modes run_family "child grandchild main sibling thread"
}

# The child is forked during the delay, and sleeps after it.
follows_early_child() {
	record -D 200 "$@" -- sh -c '(read -r _ <"$0"; sleep 0.3; :) & echo child $!
				     sleep 2; echo >"$0"; wait' "$dir/go"
	expect_at_least "the child's time" "$(total "pid == $(printed child)")" 290000000
}

test_child_forked_during_delay() {
	mkfifo "$dir/go"
	in_both_modes follows_early_child
}

# Sleep as process $1, which has to be free.
sleep_with_pid() {
	for _ in $(seq 100); do
		echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid
		([ $BASHPID = "$1" ] && exec sleep 0.3) && return
	done
	fail "could not get pid $1"
}

ignores_stranger() {
	local pid

	try_record "$@" -- \
		sh -c 'sleep 0.01 & wait; echo $! >"$0"; read -r _ <"$0.back"' "$dir/pid" &
	read -r -t 60 pid <>"$dir/pid"
	sleep_with_pid "$pid"
	echo >"$dir/pid.back"
	wait $!
	read_sleeps

	expect_at_least "the child's time" "$(total "pid == $pid")" 5000000
	expect "the stranger's sleeps" "$(count "pid == $pid && period >= 290000000")" 0
}

test_reused_pid() {
	[ -w /proc/sys/kernel/ns_last_pid ] || skip "needs CONFIG_CHECKPOINT_RESTORE"
	mkfifo "$dir/pid" "$dir/pid.back"
	in_both_modes ignores_stranger
}

names_dead_child() {
	record "$@" -- sh -c 'perf test -w offcpu_tree 1 2; :'
	expect_some 'comm == "perf" && stack ~ /;offcpu_way0;offcpu_way0;offcpu_tree;/'
}

test_short_lived_child() {
	names_dead_child "${summing[@]}"
	need_sample_per_sleep
	names_dead_child
	perf report -i "$dir/data" --stdio --no-inline -g folded,0 -s comm >"$dir/report"
	grep -q 'offcpu_tree;offcpu_way0;offcpu_way0' "$dir/report" ||
		fail "perf report does not name the frames"
}

# Have perf believe that CPU 0 is offline.
test_first_cpu_offline() {
	need unshare
	taskset -c 1 true 2>/dev/null || skip "needs CPU 1"
	echo 1 >"$dir/online"
	wrapper=(taskset -c 1 unshare --mount sh -c
		 'mount --bind "$0" /sys/devices/system/cpu/online && exec "$@"' "$dir/online")
	in_both_modes run_family "child grandchild main sibling thread"
}

# The sleep begins on CPU 0, and is moved to CPU 1 before it ends.
follows_to_other_cpu() {
	record -C 0 "$@" -- sh -c 'taskset -c 0 sleep 3 & echo child $!
				   until grep -q nanosleep /proc/$!/wchan; do sleep 0.1; done
				   taskset -p -c 1 $!; wait'
	expect_some "pid == $(printed child) && period >= 2900000000"
}

test_wakes_on_other_cpu() {
	taskset -c 1 true 2>/dev/null || skip "needs CPU 1"
	in_both_modes follows_to_other_cpu
}

test_per_thread() {
	in_both_modes run_family "main" --per-thread
}

run_cases "$@"
