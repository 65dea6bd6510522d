#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf waits: programs whose answer is known (exclusive)

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

test_mutex_chain() {
	local through='chain ~ /;chain_request;.*--;middle;.*;chain_middle;.*--;holder;/'
	local bystander='(chain ~ /--;(idle|spinner);/ || /^idle;/ && cause !~ /cpu|runnable/)'

	waits_record -- perf test -w waits chain 20
	answer report
	expect "named first" "$(named_first 'chain_compute|chain_sleep|bystander_[a-z]+')" \
		chain_compute

	fold_chains report
	expect_near "the holder's work" \
		"$(blamed "$through"' && culprit ~ /;chain_compute;/ && cause != "timer"')" \
		"$(printed chain_compute)"
	expect_near "the holder's sleep" \
		"$(blamed "$through"' && culprit ~ /;chain_sleep;/ && cause != "cpu"')" \
		"$(printed chain_sleep)"
	# With PREEMPT_RT, an exiting thread really waits for RCU as the kernel frees its events.
	expect_percent "the bystanders" \
		"$(blamed "$bystander"' && waiter !~ /;perf_event_exit_task;/')" \
		"$(blamed 'waiter ~ /;chain_(request|middle);/')" 0 1

	fold_chains report --all
	expect_at_least "the idle workers, with --all" "$(blamed 'waiter ~ /;bystander_idle;/')" \
		$((15 * $(printed chain_compute)))
}

test_loopback() {
	local served='waiter ~ /;client_request;/ && culprit ~ /^server;.*;server_slow;/'

	waits_record -- perf test -w waits loopback 20
	fold_chains report
	expect_near "the server's work" "$(blamed "$served")" "$(printed server)"
	expect "the network" "$(blamed 'waiter ~ /;client_request;/ && cause == "network"')" 0

	fold_chains report --under client_request
	expect_near "all beneath the request" "$(blamed 1)" "$(printed client_request)"
	expect_near "its own work" "$(blamed 'waiter ~ /;client_prepare;/')" \
		"$(printed client_prepare)"
	expect_near "the server's work for it" "$(blamed "$served")" "$(printed server)"
	expect "what is not beneath it" "$(blamed 'waiter !~ /;client_request;/')" 0
}

test_long_job() {
	waits_record -- perf test -w waits jobs
	fold_chains path
	expect_near "the long job" "$(blamed 'culprit ~ /^long;.*;job_long;/')" "$(printed long)"
	expect_near "the last step" "$(blamed 'culprit ~ /^last;.*;job_last;/')" "$(printed last)"
	expect "the short jobs" "$(blamed 'chain ~ /(^|;)short;/')" 0

	answer path
	expect "named first" "$(named_first 'job_[a-z]+')" job_long
	expect "the job's end" "$(named_first ' took | had not ended ')" " took "
}

# Each round has two sleeps and takes 150 us, which is over ten times the budget of a CPU.
test_ping_pong() {
	local own slack thread

	wrapper=(taskset -c 0)
	waits_record --summary=all -- perf test -w waits pingpong 10000
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"

	fold_chains path
	expect_percent "the path" "$(blamed 'culprit ~ /^p[io]ng;/')" "$(printed wall)" 95 105
	# The path is sampled about 2000 times, so each part has a standard error of 1.1% of the
	# total.
	slack=$(($(printed wall) * 55 / 1000))
	for thread in ping pong; do
		own=$(printed ${thread}_work)
		expect_between "$thread's work" \
			"$(blamed "culprit ~ /^$thread;.*;${thread}_work;/")" \
			$((own - slack)) $((own + slack))
	done
}

# Few of the waits have a sample of their own.
test_outsider_over_the_budget() {
	local tid

	taskset -c 0 perf test -w waits pingpong 1000000 >/dev/null &
	target=$!
	wait_until sh -c "[ \$(cat /proc/$target/task/*/comm | grep -c '^p[io]ng') = 2 ]"
	tid=$(grep -l ping /proc/$target/task/*/comm | cut -d / -f 5)
	waits_record --off-cpu-rate 20 -t "$tid" -- sleep 0.5
	fold_chains report --all
	expect_percent "waits that name their waker" \
		"$(blamed 'cause == "outside" && culprit ~ /^pong;/')" \
		"$(blamed 'cause == "outside"')" 95 100
}

# expect_clock_offsets CLOCK MOST_NS
expect_clock_offsets() {
	local offset offsets

	waits_record -k "$1" -- true
	mapfile -t offsets < <(perf report -D -i "$dir/data" |
		awk '$2 == "clock" { print $9 - $7 }')
	expect_at_least "readings of the clocks" ${#offsets[@]} 2
	for offset in "${offsets[@]}"; do
		expect_between "the offset in ns" "$offset" -"$2" "$2"
	done
}

# The steps use the first clock too. The second differs from it only after a suspend, so any
# offset that perf measures is an error.
test_clocks_of_steps_and_samples() {
	expect_clock_offsets CLOCK_MONOTONIC 0
	expect_clock_offsets CLOCK_BOOTTIME 2000
}

test_barrier() {
	waits_record -- perf test -w waits slack 25
	fold_chains path
	expect_near "the late thread, on the path" "$(blamed 'culprit ~ /;barrier_late;/')" \
		"$(printed barrier_late)"
	expect "the early thread, on the path" "$(blamed 'culprit ~ /;barrier_early;/')" 0

	fold_chains report --all
	expect_near "the early thread, in the report" \
		"$(blamed 'waiter ~ /^main;/ && culprit ~ /;barrier_early;/')" \
		"$(printed barrier_early)"
}

test_deadlock() {
	local role tid

	need_open_stacks
	hang deadlock 3
	# shellcheck disable=SC2154
	# The clock of an emulator can jump while /proc is read.
	waits_record --proc-map-timeout 1000000 -p "$target" -- sleep 0.3
	answer report
	expect "deadlocks" "$(grep -c '^Deadlock' "$dir/answer")" 1

	sed -n '/^Deadlock/,/^$/p' "$dir/answer" >"$dir/cycle"
	for role in ab ba; do
		grep -qw "waits_lock_$role" "$dir/cycle" || fail "no stack of $role"
		tid=$(awk -v role=$role '$1 == role { print $2 }' "$dir/roles")
		grep -qw "$tid" "$dir/cycle" || fail "no tid of $role"
	done
	! grep -w waits_deadlock "$dir/cycle" || fail "the thread that joins is not in the cycle"
}

# The signal wakes both threads, but it is not what they were waiting for.
test_killed_deadlock() {
	waits_record -- sh -c 'timeout 2 perf test -w offcpu_waits deadlock; true'
	answer path
	expect "deadlocks" "$(grep -c '^Deadlock: 2 threads' "$dir/answer")" 1
	fold_chains report --all
	expect "waits for the signal's sender" \
		"$(blamed 'waiter ~ /;waits_lock_(ab|ba);/ && chain ~ /--;timeout;/')" 0
}

test_thread_calls_exec() {
	waits_record -- perf test -w waits exec
	fold_chains path
	expect_near "the new program" "$(blamed '/^sleep;/ && cause == "timer"')" 500000000
}

# Each of these would record a command that was not meant, and move perf.data aside.
test_misplaced_options() {
	cd "$dir" || exit
	echo precious >perf.data
	! perf waits -i perf.data 2>err || fail "perf waits took -i"
	expect_message "use perf waits report -i FILE"
	! perf waits --folded report 2>err || fail "perf waits ran report as a command"
	expect_message 'Put the options after "report"'
	expect "perf.data" "$(cat perf.data)" precious
}

test_answer_into_a_pipe() {
	need_sample_per_sleep
	cd "$dir" || exit
	perf waits --folded --no-bpf-event -N -- sleep 0.2 2>err | cat >chains ||
		fail "perf waits failed: $(cat err)"
	expect_at_least "the sleep" "$(blamed 'waiter ~ /^sleep;/ && cause == "timer"')" 190000000
	expect "messages" "$(cat err)" ""
}

test_time_before_the_recording() {
	waits_record -k realtime -- sleep 0.1
	! perf waits report --all --time 1,2 -i "$dir/data" 2>"$dir/err" || fail "it found waits"
	expect_message "Nothing in .* matches"
}

run_cases "$@"
