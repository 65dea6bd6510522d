#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: what ends each wait (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# Write $dir/wakes, one sleep a line: comm|its frames|cause|waker's name|waker's frames
record_wakes() {
	need_sample_per_sleep
	try_record --off-cpu-wakers "$@" || fail "perf record failed: $(cat "$dir/err")"
	perf script -i "$dir/data" --no-inline -F comm,event,waker,ip,sym |
		awk -v RS= -F '\n' -v OFS='|' '{
			frames = ";"
			for (i = 2; i <= NF; i++) {
				split($i, frame, " ")
				sub(/@.*/, "", frame[2])
				frames = frames frame[2] ";"
			}
			id = match($1, /stack [0-9]+/) ? substr($1, RSTART, RLENGTH) : ""
			if ($1 ~ /offcpu-waker:/) {
				stacks[id] = frames
				next
			}
			sub(/, behind .*/, "", $1)
			split($1, words, " ")
			split($1, quoted, "\"")
			match($1, / waker: [a-z]+/)
			cause = substr($1, RSTART + 8, RLENGTH - 8)
			print words[1], frames, cause, quoted[2], stacks[id]
		}' >"$dir/wakes"
}

# This takes an awk condition on comm, stack, cause, waker and wakers_stack.
wakes() {
	awk -F '|' '{ comm = $1; stack = $2; cause = $3; waker = $4; wakers_stack = $5 }'" $1" \
		"$dir/wakes" | wc -l
}

# Each timer interrupt lands on the task that spins.
test_timer_is_not_the_bystander() {
	record_wakes -- taskset -c 0 sh -c \
		'perf test -w noploop 1000 & perf test -w offcpu paths 20 5000; kill $!'
	expect "sleeps" "$(wakes 'stack ~ /nanosleep/')" 40
	expect "those ended by a timer" \
		"$(wakes 'stack ~ /nanosleep/ && cause == "timer" && waker == ""')" 40
}

expect_barrier_stacks() {
	need_dwarf
	record_wakes "$@" -- perf test -w offcpu burst 20 500000
	expect "threads that the main one has let through the barrier" "$(wakes '
		stack ~ /;pthread_barrier_wait;|;___pthread_barrier_wait;/ && cause == "task" &&
		wakers_stack ~ /;try_to_wake_up;.*;futex_wake;.*;burst;/')" 20
}

test_stack_dump() {
	expect_barrier_stacks --call-graph dwarf
}

test_deferred_stack() {
	expect_barrier_stacks --call-graph dwarf,defer
}

test_unwound_stack() {
	expect_barrier_stacks --call-graph dwarf,defer --unwind
}

test_exit_and_signal() {
	mkfifo "$dir/fifo"
	# shellcheck disable=SC2016
	record_wakes -- sh -c 'tail "$1" &
		until grep -qs fifo_open /proc/$!/stack; do :; done
		sleep 1; kill $!; wait' - "$dir/fifo"
	expect "waits that the child's exit has ended" "$(wakes 'comm == "sh" && cause == "task" &&
		waker == "sleep" && wakers_stack ~ /;do_exit;/')" 1
	expect "waits that the signal has ended" "$(wakes 'comm == "tail" && cause == "task" &&
		waker == "sh" && wakers_stack ~ /sys_kill;/')" 1
}

test_waker_outside() {
	mkfifo "$dir/fifo"
	(
		exec >"$dir/fifo"
		printf stranger >/proc/self/comm
		# shellcheck disable=SC2016
		wait_until sh -c 'grep -qs pipe_read /proc/$(pgrep -x head)/stack'
		echo
	) &
	record_wakes -- head -n 1 "$dir/fifo"
	expect "reads that a stranger has ended" \
		"$(wakes 'stack ~ /pipe_read;/ && cause == "outside" && waker == "stranger"')" 1
}

# A terminal's input is passed on by a kernel worker.
test_kernel_worker() {
	need python3
	record_wakes -- python3 -c '
import os, threading
master, terminal = os.openpty()
threading.Timer(1, os.write, (master, b"\n")).start()
os.read(terminal, 1)'
	script -F event,waker | grep -E 'outside [0-9/]+ "kworker[^"]*" flush_to_ldisc' ||
		fail "no worker was named with its function"
}

# The waker has to know beforehand which sleeps get a sample.
test_stacks_over_the_budget() {
	local all

	record_wakes --off-cpu-rate 400 -- taskset -c 0 perf bench sched pipe -l 20000
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	all=$(wakes 'stack ~ /pipe_read;/')
	expect_between "samples" "$all" 40 2000
	# The remainders have no waker of their own.
	expect_at_least "those with the waker's stack, of $all" \
		"$(wakes 'stack ~ /pipe_read;/ && wakers_stack ~ /pipe_write;/')" \
		$((all * 9 / 10 - 2))
}

test_refusals() {
	! perf record --off-cpu-wakers -o "$dir/data" true 2>"$dir/err" || fail "needs no --off-cpu"
	expect_message "off-cpu-wakers works only with --off-cpu"
	! try_record --off-cpu-wakers --overwrite true || fail "took --overwrite"
	expect_message "does not work with --overwrite"
}

run_cases "$@"
