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

test_needed_stacks() {
	record_wakes --off-cpu-wakers=needed -- taskset -c 0 perf bench sched pipe -l 100
	expect_at_least "reads" "$(wakes 'stack ~ /pipe_read;/ && cause == "task"')" 50
	expect "writers' stacks" "$(wakes 'wakers_stack ~ /pipe_write;/')" 0
	expect_barrier_stacks --off-cpu-wakers=needed --call-graph dwarf
}

# A timer sends the corked byte after 200 ms, and lands on the task that spins. That task has sent
# the last packet before it. The time-out of a socket is on the timer wheel.
test_packet_of_a_timer() {
	need python3
	record_wakes -- taskset -c 0 python3 -c '
import os, socket, struct, time
server = socket.create_server(("127.0.0.1", 0))
writer = socket.create_connection(server.getsockname())
reader = server.accept()[0]
if not (spinner := os.fork()):
    sink = socket.socket(type=socket.SOCK_DGRAM)
    sink.bind(("127.0.0.1", 0))
    while True:
        sink.sendto(b"x", sink.getsockname())
        until = time.monotonic() + 0.03
        while time.monotonic() < until:
            pass
writer.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
for _ in range(3):
    writer.send(b"x")
    reader.recv(1)
reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 100000))
try:
    reader.recv(1)
except BlockingIOError:
    os.kill(spinner, 9)'
	expect "what ended the reads" \
		"$(awk -F '|' '$2 ~ /;sk_wait_data;/ { print $3 }' "$dir/wakes" | xargs)" \
		"$(printf 'network %.0s' 1 2 3)timer"
}

# The two kinds of sleep take a little over 0.6 and 1.8 ms, and have one call site.
test_every_sleep_is_counted() {
	record_wakes --off-cpu-rate 10 -- perf test -w offcpu paths 300 600
	perf report -D -i "$dir/data" 2>/dev/null | awk '
		$2 == "skipped" { n[$NF] += $13; rows[$NF] = rows[$NF] $7 " " $9 " " $13 "\n" }
		END { for (s in n) if (n[s] > 300) printf "%s", rows[s] }' >"$dir/buckets"
	script -F event,wait,wait_length 2>/dev/null |
		awk '$2 == "sleep" && $3 >= 600000 && $3 < 2097152 { print $3, $3, 1 }' \
		>"$dir/lengths"

	expect "short and long sleeps" "$(cat "$dir"/{buckets,lengths} |
		awk '{ n[$1 >= 1048576] += $3 } END { print n[0], n[1] }')" "300 300"
	expect "the first bucket" "$(head -n 1 "$dir/buckets" | cut -d ' ' -f 1,2)" "524288 1048575"
	expect_between "the longest" "$(tail -n 1 "$dir/buckets" | cut -d ' ' -f 2)" 1800000 2000000
}

test_refusals() {
	! perf record --off-cpu-wakers -o "$dir/data" true 2>"$dir/err" || fail "needs no --off-cpu"
	expect_message "off-cpu-wakers works only with --off-cpu"
	! try_record --off-cpu-wakers=some true || fail "took any value"
	expect_message 'no value but "all" or "needed"'
	! try_record --off-cpu-wakers --overwrite true || fail "took --overwrite"
	expect_message "does not work with --overwrite"
}

run_cases "$@"
