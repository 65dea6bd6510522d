#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: without root, by the kernel's off-cpu event (exclusive)

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

paranoid=/proc/sys/kernel/perf_event_paranoid

before_case() {
	[ -e /sys/bus/event_source/devices/software/events/off-cpu ] ||
		skip "needs the off-cpu event"
	need setpriv
	old_level=$(cat $paranoid)
	echo 2 >$paranoid
	ulimit -l 8192
}

after_case() {
	[ -z "${old_level:-}" ] || echo "$old_level" >$paranoid
}

# again SCRIPT CASE...: those cases of the BPF recorder have to pass with this one too
again() {
	PERF_TEST_WITHOUT_BPF=1 setpriv --bounding-set=-bpf,-perfmon,-sys_admin,-ipc_lock \
		"$(dirname "$0")/$1.sh" "${@:2}" |
		sed -E 's/ \[(Success|Skipped|Failed)\]$/: \1/' | tee "$dir/again"
	expect "cases that passed" "$(grep -c ': Success$' "$dir/again")" $(($# - 1))
}

# as_nobody COMMAND...: in $dir, with a perf that nobody can reach
as_nobody() {
	chmod 777 "$dir"
	[ -e "$dir/perf" ] || cp "$(command -v perf)" "$dir"
	env -C "$dir" "PATH=$dir:$PATH" "HOME=$dir" \
		setpriv --reuid 65534 --regid 65534 --clear-groups "$@" >"$dir/out" 2>"$dir/err" ||
		fail "$* failed: $(cat "$dir/err")"
}

# The milliseconds that perf stat has counted
counted() {
	awk -F , '$3 ~ /^off-cpu/ { print int($1) }' "$dir/err"
}

test_stat() {
	as_nobody perf stat -x , -e off-cpu -- sh -c 'sleep 0.3 & exec sleep 0.5'
	expect_between "the time of two sleeps" "$(counted)" 800 880

	# This one never runs, so the event's own times stay 0.
	setpriv --reuid 65534 --regid 65534 --clear-groups sleep 100 &
	wait_until grep -qs nanosleep /proc/$!/wchan
	as_nobody perf stat -x , -e off-cpu -p $! -- sleep 0.5
	expect_between "the time of a sleep that goes on" "$(counted)" 500 550
}

test_deferred_stacks() {
	local path

	need_dwarf
	as_nobody perf record -v -o data --off-cpu --call-graph dwarf,defer -- \
		perf test -w offcpu paths 50 10000
	expect_message "^off-cpu: recording with the kernel's off-cpu event"
	expect_message "^off-cpu: took [0-9]+ samples without kernel stacks"
	chown 0 "$dir/data"
	read_sleeps
	for path in offcpu_long offcpu_short; do
		expect "samples of $path" "$(count "stack ~ /;offcpu_wait;$path;.*;main;/")" 50
		expect_near "time in $path" "$(total "stack ~ /;$path;/")" "$(printed $path)"
	done
}

test_job() {
	need_dwarf
	as_nobody perf waits -- sh -c 'sleep 0.1; sleep 0.6 | cat; sleep 0.2'
	expect "the answer" "$(sed -n '2s/,.*//p' "$dir/out")" "sleep 0.6"
}

test_server() {
	need_dwarf
	as_nobody true
	setpriv --reuid 65534 --regid 65534 --clear-groups "$dir/perf" test -w waits chain 1000 &
	wait_until sh -c "grep -qsx holder /proc/$!/task/*/comm"
	as_nobody perf waits -p $! -- sleep 1
	expect "named first" \
		"$(grep -oE -m 1 'chain_[a-z]+|bystander_[a-z]+' "$dir/out" | sed -n 1p)" \
		chain_compute
	grep -E "^which holds up chain_(request|middle)" "$dir/out" || fail "$(cat "$dir/out")"
}

# Root feeds the pipe, and has to stay unnamed.
test_outside_waker() {
	need_dwarf
	cp "$(type -P sh)" "$dir/stranger"
	as_nobody perf waits -o data -- cat < <("$dir/stranger" -c 'sleep 2; echo')
	grep "in read on pipe .*waiting for a task that was not recorded" "$dir/out" ||
		fail "$(cat "$dir/out")"
	! grep -qa stranger "$dir/data" || fail "the file names the waker"
}

test_process_of_another_user() {
	as_nobody sh -c 'echo earlier >perf.data; ! perf waits -p 1 -- sleep 0.1'
	expect "the message" "$(cat "$dir/err")" "You may not trace task 1. Run perf as root."
	expect "the earlier file" "$(cat "$dir/perf.data")" earlier
}

# objects: "thread|object" for each unfinished wait
objects() {
	script -F comm,wait_flags,wait_object |
		sed -nE 's/^ *([^ ]+) +unfinished[a-z_,]* +object: (.*[^ ]) *$/\1|\2/p'
}

# tid_of NAME
tid_of() {
	grep -lsx "$1" /proc/[0-9]*/task/*/comm | cut -d / -f 5 || true
}

test_objects() {
	local line

	mkdir "$dir/o"
	mkfifo "$dir/input"
	perf test -w offcpu_objects "$dir/o" <>"$dir/input" >"$dir/roles" &
	wait_until grep -qs ready "$dir/roles"
	sleep 0.5
	wrapper=(setpriv "--bounding-set=-bpf,-perfmon,-sys_admin")
	record --off-cpu-wakers --descendants -p $! -- sleep 0.1
	objects >"$dir/objects"
	while read -r line; do
		grep -qxF "$line" "$dir/objects" || fail "no '$line' in: $(cat "$dir/objects")"
	done <<-EOF
	data|mutex objects_data, owner $(tid_of holder)
	pi|PI futex objects_pi, owner $(tid_of holder)
	orphan|mutex objects_orphan
	cond|condition variable objects_cond
	fake|futex objects_fake
	flock|file lock $dir/o/lock, owner $(tid_of locker)
	byte_0|file lock $dir/o/bytes, owner $(tid_of locker_0)
	byte_1|file lock $dir/o/bytes
	fifo|pipe $dir/o/fifo
	eventfd|file [eventfd]
	$(awk '$1 == "pipe" { print "pipe|pipe " $2 }
	       $1 == "unix" { print "unix|unix " $2 }
	       $1 == "tcp4" { print "tcp4|tcp 127.0.0.1:" $2 " -> 127.0.0.2:" $3 }' "$dir/roles")
	EOF
	echo >"$dir/input"
}

# By the time that perf looks, the descriptor has another pipe, or has the first one again.
test_descriptor_is_reused() {
	wrapper=(setpriv "--bounding-set=-bpf,-perfmon,-sys_admin")
	# shellcheck disable=SC2016
	record --off-cpu-wakers -- bash -c 'echo shell $$
		for ms in 2 3 80 2 3 2 80 3 2; do
			read -r pipe < <(sleep "${ms}e-3"; stat -L -c %i /proc/self/fd/1)
			echo "$pipe"
		done'
	script -F tid,wait_hints,wait_object |
		awk -v shell="$(printed shell)" '$1 == shell && /reading/ {
			named = match($0, /pipe [0-9]+/)
			print named ? substr($0, RSTART + 5, RLENGTH - 5) : "none"
		}' | uniq >"$dir/named"
	expect_at_least "the pipes that are named" "$(grep -c '[0-9]' "$dir/named")" 2
	expect "those pipes, in their order" "$(grep '[0-9]' "$dir/named" | xargs)" \
		"$(grep -xFf "$dir/named" "$dir/out" | xargs)"
}

# A wait for any child names it only if there is no other.
test_last_child() {
	wrapper=(setpriv "--bounding-set=-bpf,-perfmon,-sys_admin")
	# shellcheck disable=SC2016
	record --off-cpu-wakers -- bash -c 'sleep 0.2 & sleep 0.4 & echo last $!; wait'
	expect "the objects" "$(script -F wait_object | grep -oE 'child( [0-9]+)?' | xargs)" \
		"child child $(printed last)"
}

test_run_as() {
	need_dwarf
	cd "$dir" || exit
	chmod 777 .
	perf waits -N --run-as nobody --html page.html -- sh -c 'id -un >made; sleep 0.3' \
		>out 2>err || fail "perf waits failed: $(cat err)"
	expect "the command's user" "$(cat made)" nobody
	expect "the owners" "$(stat -c %U made perf.data page.html | xargs)" "nobody nobody nobody"
	grep "sleep 0.3" out || fail "no answer: $(cat out)"

	# The user could have made this link.
	touch precious
	ln -s precious link
	perf record -q -N --run-as nobody -o link -- true
	expect "the owner of an older file" "$(stat -c %U precious)" root

	! perf record --run-as no-such-user -o data -- touch ran 2>err || fail "perf recorded"
	expect_message "^--run-as: there is no user 'no-such-user'"
	[ ! -e ran ] || fail "the command ran"
}

test_waits_mutex_chain() {
	again waits mutex_chain
}

test_waits_loopback() {
	again waits loopback
}

test_waits_long_job() {
	again waits long_job
}

test_waits_ping_pong() {
	again waits ping_pong
}

test_waits_barrier() {
	again waits barrier
}

test_waits_deadlock() {
	again waits deadlock
}

test_waits_killed_deadlock() {
	again waits killed_deadlock
}

test_waits_thread_calls_exec() {
	again waits thread_calls_exec
}

test_waits_exact_graph() {
	again waits_exact graph
}

test_waits_exact_graph_on_one_cpu() {
	again waits_exact graph_on_one_cpu
}

test_waits_clock_short_threads() {
	again waits_clock short_threads
}

test_waits_clock_slows_down() {
	again waits_clock slows_down
}

test_sleep_dwarf_paths() {
	again record_offcpu_sleep dwarf_paths
}

test_sleep_threads_on_one_cpu() {
	again record_offcpu_sleep threads_on_one_cpu
}

test_sleep_frame_pointers() {
	again record_offcpu_sleep frame_pointers
}

test_sleep_sleep_then_exec() {
	again record_offcpu_sleep sleep_then_exec
}

test_open_deadlock() {
	again record_offcpu_open deadlock
}

test_open_frame_pointers() {
	again record_offcpu_open frame_pointers
}

test_open_edges() {
	again record_offcpu_open edges
}

test_open_outlives_the_command() {
	again record_offcpu_open outlives_the_command
}

test_open_disabled_periods() {
	again record_offcpu_open disabled_periods
}

test_open_delay() {
	again record_offcpu_open delay
}

test_open_nothing_counted_twice() {
	again record_offcpu_open nothing_counted_twice
}

test_open_switch_output() {
	again record_offcpu_open switch_output
}

test_tasks_workload() {
	again record_offcpu_tasks workload
}

test_tasks_workload_no_inherit() {
	again record_offcpu_tasks workload_no_inherit
}

test_tasks_process() {
	again record_offcpu_tasks process
}

test_tasks_thread() {
	again record_offcpu_tasks thread
}

test_tasks_per_thread() {
	again record_offcpu_tasks per_thread
}

test_scale_total_of_each_thread() {
	again record_offcpu_scale total_of_each_thread
}

test_scale_remainder_before_exec() {
	again record_offcpu_scale remainder_before_exec
}

test_scale_no_thread_exceeds_the_recording() {
	again record_offcpu_scale no_thread_exceeds_the_recording
}

test_budget_exact_under_the_budget() {
	again record_offcpu_budget exact_under_the_budget
}

test_budget_split_survives_sampling() {
	again record_offcpu_budget split_survives_sampling
}

test_states_states() {
	again record_offcpu_states states
}

test_states_stopped_throughout() {
	again record_offcpu_states stopped_throughout
}

test_states_throttled() {
	again record_offcpu_states throttled
}

test_objects_commands_in_each_file() {
	again record_offcpu_objects commands_in_each_file
}

run_cases "$@"
