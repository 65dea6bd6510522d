#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: objects, owners, command lines and outside wakers (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# shellcheck disable=SC2034
target='' least=0 most=0

# told KEY [COLUMN]: from what the workload has printed
told() {
	awk -v key="$1" -v column="${2:-2}" '$1 == key { print $column }' "$dir/roles"
}

processes() {
	echo "$target"
	cat /proc/"$target"/task/*/children
}

tid_of() {
	local pid

	for pid in $(processes); do
		grep -lx "$1" /proc/"$pid"/task/*/comm || true
	done | cut -d/ -f5
}

all_asleep() {
	local pid

	for pid in $(processes); do
		! grep -qv ') S ' /proc/"$pid"/task/*/stat || return 1
	done
}

# [scenario=NAME] start_objects [WRAPPER...]: as $target
start_objects() {
	need_open_stacks
	mkdir "$dir/o"
	mkfifo "$dir/input"
	"$@" perf test -w offcpu_objects "$dir/o" ${scenario:+"$scenario"} \
		<>"$dir/input" >"$dir/roles" &
	target=$!
	wait_until grep -qs ready "$dir/roles"
	[ $# = 0 ] || target=$(tr -d ' ' <"/proc/$target/task/$target/children")
	wait_until all_asleep
}

# if_join_has_tid THEN ELSE: up to glibc 2.42, pthread_join() waits on the thread's tid
if_join_has_tid() {
	if { getconf GNU_LIBC_VERSION; echo glibc 2.42; } | sort -CV; then
		echo "$1"
	else
		echo "$2"
	fi
}

# Each line has a thread, its object, and the extra text that an unfinished wait has.
expected_objects() {
	local holder joined locker v

	holder=$(tid_of holder)
	joined=$(tid_of joined_state)
	locker=$(tid_of locker)
	cat <<-EOF
	bss|mutex objects_pool+0x10000|, owner $holder
	data|mutex objects_data|, owner $holder
	timed|mutex objects_timed|, owner $holder
	recursive|mutex objects_recursive|, owner $holder
	robust|mutex objects_robust|, owner $holder
	pi|PI futex objects_pi|, owner $holder
	orphan|mutex objects_orphan|
	cond|condition variable objects_cond|
	sem|futex objects_sem|
	fake|futex objects_fake|
	library|futex getdate_err|
	uncached|futex $(told uncached)|
	join|exit of thread$(if_join_has_tid " $holder|" "| $holder"), owner $holder
	join_state|exit of thread| $joined, owner $joined
	child|child $locker|
	flock|file lock $dir/o/lock|, owner $locker
	flock_too|file lock $dir/o/lock|, owner $locker
	byte_0|file lock $dir/o/bytes|, owner $(tid_of locker_0)
	byte_1|file lock $dir/o/bytes|, owner $(tid_of locker_1)
	own|file lock $dir/o/own| of process $target
	stale|file lock $dir/o/stale|
	pipe|pipe $(told pipe)|
	fifo|pipe $dir/o/fifo|
	long|pipe ...is_too_long_for_the_sample_and_so_loses_its_beginning_0123456789|
	eventfd|file [eventfd]|
	pidfd|file $(told pidfd)|
	poll_two|unknown|
	semop|semaphore 2 of set $(told semop)|
	unix|unix $(told unix) -> $(told unix 3) socket|
	accept|tcp 127.0.0.2:$(told tcp4 3)|
	poll|udp 127.0.0.2:$(told udp4 3)|
	EOF
	for v in tcp udp; do
		echo "${v}4|$v 127.0.0.1:$(told ${v}4) -> 127.0.0.2:$(told ${v}4 3)|"
		[ -z "$(told ${v}6)" ] ||
			echo "${v}6|$v [::1]:$(told ${v}6) -> [::1]:$(told ${v}6 3)|"
	done
}

# objects FLAGS: "thread|object" for the first sample of each thread with just those flags
objects() {
	script -F comm,wait_flags,wait_object |
		sed -nE "s/^ *([^ ]+) +$1 +object: (.*[^ ]) *\$/\\1|\\2/p" | sed 's/@@GLIBC.*//' |
		awk -F '|' '!seen[$1]++'
}

# expect_lines WHAT FILE: each line of the input is in FILE
expect_lines() {
	! grep -vxFf "$2" || fail "those $1 are missing from: $(cat "$2")"
}

# Record the waits of $target once while they last, and once as they end.
check_objects() {
	expected_objects >"$dir/expected"
	cat >"$dir/more" <<-EOF
	shared|mutex $(told shared), owner $(tid_of holder)
	forked|mutex objects_data
	join_forked|exit of thread $(tid_of joined_forked), owner $(tid_of joined_forked)
	EOF
	attach --off-cpu-wakers -p "$(processes | xargs | tr ' ' ,)"
	enable_for 0.1
	control enable
	echo >"$dir/input"
	wait $recorder || fail "perf record failed: $(cat "$dir/err")"

	objects unfinished,began_before >"$dir/unfinished"
	sed -E 's/\|([^|]*)$/\1/' "$dir/expected" | cat - "$dir/more" |
		expect_lines "unfinished waits" "$dir/unfinished"

	objects began_before >"$dir/finished"
	cut -d '|' -f 1,2 "$dir/expected" | grep -v "^${1:-none}|" |
		expect_lines "waits" "$dir/finished"
}

test_objects() {
	start_objects
	check_objects
}

# The tids in the container's memory are those of its own pid namespace. The tid of a thread
# that has exited cannot be translated.
test_objects_in_container() {
	need unshare
	start_objects unshare --pid --fork --kill-child
	check_objects join
}

# hints FLAGS: like objects(), with "|hints" after each line. A socket has only its kind.
hints() {
	script -F comm,wait_flags,wait_object,wait_hints |
		sed -nE "s/^ *([^ ]+) +$1 +object: (.*) hints: ([^ ]+).*/\\1|\\2|\\3/p" |
		sed -E 's/\|(tcp|udp|unix) [^|]*/|\1/' | awk -F '|' '!seen[$1]++'
}

# The threads that nothing wakes, as hints() prints them while they wait.
stuck_threads() {
	local robust

	robust=$(tid_of robust)
	cat <<-EOF
	tcp_client|tcp|connected
	tcp_server|tcp|accepted
	tcp_listener|tcp|listening
	bound_client|tcp|connected
	backlog_0|tcp|accepted
	half_closed|tcp|accepted
	udp_client|udp|connected
	udp_server|udp|none
	unix_client|unix|connected
	unix_server|unix|accepted
	unix_listener|unix|listening
	last_client|unix|connected
	last_server|unix|accepted
	pair|unix|none
	select_one|pipe $(told idle)|none
	select_out|pipe $(told full)|writing
	poll_out|pipe $(told full)|writing
	write|pipe $(told full)|writing
	pause|unknown|none
	robust|mutex objects_robust, owner $(tid_of pi)|none
	pi|PI futex objects_pi, owner $(tid_of mutex)|none
	mutex|mutex objects_data, owner $robust|none
	timed|mutex objects_data, owner $robust|timed
	EOF
	if_join_has_tid "join|exit of thread $robust, owner $robust|none" "pause|unknown|none"
}

# record_hints COMMAND...: which ends $target. Leaves "unfinished", "finished" and "stuck".
record_hints() {
	stuck_threads >"$dir/stuck"
	attach --off-cpu-wakers -p "$target"
	enable_for 0.1
	control enable
	"$@"
	wait $recorder || fail "perf record failed: $(cat "$dir/err")"
	hints unfinished,began_before >"$dir/unfinished"
	hints began_before >"$dir/finished"
	sed 's/$/,killed/; s/|none,/|/' "$dir/stuck" | expect_lines "killed waits" "$dir/finished"
}

send_line() {
	echo >"$dir/input"
}

test_hints() {
	scenario=hints start_objects
	record_hints send_line

	cat "$dir/stuck" - <<-EOF | expect_lines "unfinished waits" "$dir/unfinished"
	epoll|file [eventpoll]|listening
	epoll_out|file [eventpoll]|writing
	poll|unknown|listening
	select|unknown|none
	EOF
	expect_lines "waits" "$dir/finished" <<-EOF
	epoll|tcp|accepted,ready
	epoll_out|pipe $(told drained)|ready,writing
	poll|unix|connected,ready
	poll_eof|tcp|connected,ready
	select|pipe $(told input)|ready
	EOF
}

# SIGABRT dumps core, so the kernel delivers it to the main thread before it kills the rest.
test_fatal_signals() {
	local signal

	ulimit -c 0
	for signal in TERM ABRT; do
		rm -rf "$dir"/{o,input,roles}
		scenario=hints start_objects
		record_hints kill -$signal "$target"
		expect "$signal: the main thread's hints" \
			"$(script --tid "$target" -F wait_flags,wait_hints |
				awk '$1 == "began_before" { print $3 }')" killed
	done
}

# Each reply takes 200 ms or more, of which the asker spends only half in its wait.
test_asked() {
	local kind

	need_open_stacks
	record --off-cpu-wakers -- perf test -w offcpu_objects "$dir" ask
	for kind in tcp unix; do
		expect_between "time since the request over $kind" \
			"$(script -F comm,wait_object,wait_hints |
				sed -nE "s/^ *asker +object: $kind .* asked: ([0-9]+) *\$/\\1/p" |
				tail -n 1)" 200000000 "$(printed $kind)"
	done
}

test_only_child() {
	need_open_stacks
	record --off-cpu-wakers -- sh -c 'sh -c "echo child \$\$; exec sleep 0.2"; exit'
	script -F comm,wait_object | grep "sh object: child $(printed child) $" ||
		fail "no wait for the child in: $(script -F comm,wait_object)"
}

# commands [FILE]: "pid time text"
commands() {
	perf report -D -i "${1:-$dir/data}" 2>/dev/null |
		sed -nE 's/^\.\.\. command of ([0-9]+) since ([0-9]+): /\1 \2 /p'
}

test_commands() {
	local long true

	need_sample_per_sleep
	true=$(type -P true)
	long="$true $(seq -s ' ' 2000) last.c"
	# shellcheck disable=SC2016
	record --off-cpu-wakers -- sh -c '
		for i in $(seq 30); do $0 job $i & done; wait
		$0 "$(printf "a\033b")"
		echo pid $$; exec $1' "$true" "$long"
	commands >"$dir/commands"

	expect "short jobs" "$(grep " $true job " "$dir/commands" | cut -d ' ' -f 5 | sort -n)" \
		"$(seq 30)"
	expect "lines with a control character" "$(grep -c " $true a?b\$" "$dir/commands")" 1
	grep "^$(printed pid) " "$dir/commands" | sort -n -k 2 | cut -d ' ' -f 3- >"$dir/own"
	expect "lines of the shell" "$(wc -l <"$dir/own")" 2
	expect "its first" "$(head -c 5 "$dir/own")" "sh -c"
	expect "its last" "$(tail -n 1 "$dir/own")" "${long:0:1024}[...]${long: -1023}"
}

switched() {
	compgen -G "$dir/data.*" >/dev/null
}

# A command line may hold secrets, so that of a bystander must stay out.
test_commands_in_each_file() {
	local file perf title titled

	need perl
	need_sample_per_sleep
	sleep 600 &
	target=$!
	sleep 601 &

	# This title is longer than the arguments that it replaces.
	title="title $(seq -s ' ' 40)"
	# shellcheck disable=SC2016
	TITLE=$title perl -e '$0 = $ENV{TITLE}; sleep 600' &
	titled=$!
	wait_until grep -q ^title /proc/$titled/cmdline
	wait_until grep -q 600 /proc/$target/cmdline
	attach --off-cpu-wakers --switch-output -p $target,$titled
	control enable
	perf=$(cat "/proc/$recorder/task/$recorder/children")
	# shellcheck disable=SC2086
	kill -USR2 $perf
	wait_until switched
	sleep 0.1 # the files' names are their times
	env true secret
	control stop
	wait $recorder || fail "perf record failed: $(cat "$dir/err")"

	expect "files" "$(compgen -G "$dir/data.*" | wc -l)" 2
	for file in "$dir"/data.*; do
		expect "command lines" "$(commands "$file" | cut -d ' ' -f 1,3- | sort -k 2)" \
			"$target sleep 600"$'\n'"$titled $title"
	done
}

test_nothing_without_the_option() {
	need_sample_per_sleep
	record -- sh -c 'sleep 0.1; exit'
	expect "command lines" "$(commands)" ""
	expect "objects" "$(script -F wait_object | sort -u | xargs)" "object: unknown"
}

# A shell outside the target ends two waits of the process that is recorded.
test_outside_waker() {
	local options waker

	need_open_stacks
	need_dwarf
	mkfifo "$dir"/{go,pipe}
	# shellcheck disable=SC2016
	bash -c 'printf outsider >/proc/$$/comm; while read -r; do echo; done' \
		<>"$dir/go" 1<>"$dir/pipe" &
	waker=$!
	cat <>"$dir/pipe" >"$dir/copied" &
	target=$!

	for options in "dwarf --synth-source=proc" "dwarf,defer --unwind"; do
		# shellcheck disable=SC2086
		attach --off-cpu-wakers --call-graph $options -p $target
		control enable
		for _ in 1 2; do
			wait_until threads_asleep $target 1
			: >"$dir/copied"
			echo >"$dir/go"
			wait_until test -s "$dir/copied"
		done
		detach

		expect "$options: the waker's samples, by its name" \
			"$(script -F comm,tid,event | grep -c "outsider *$waker .*offcpu-waker")" 2
		expect "$options: its whole stacks" \
			"$(stacks --tid $waker | grep -c 'pipe_write;.*;main;')" 2
		expect "$options: its descriptions" \
			"$(script --show-task-events -F tid | grep -c "COMM: outsider:")" 1
	done
}

run_cases "$@"
