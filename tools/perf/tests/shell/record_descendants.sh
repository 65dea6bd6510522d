#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record: descendants that are already running (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# shellcheck disable=SC2034
target='' least=0 most=0

before_case() {
	need ps
	need setsid
}

after_case() {
	[ -z "$target" ] || kill -KILL -- "-$target" 2>/dev/null || true
}

need_off_cpu() {
	perf check feature -q bpf_skeletons || skip "needs BPF skeletons"
	need_sample_per_sleep
}

try_attach() {
	"${wrapper[@]}" perf record --no-bpf-event -N -o "$dir/data" "$@" >"$dir/out" 2>"$dir/err"
}

must_attach() {
	try_attach "$@" || fail "perf record failed: $(cat "$dir/err")"
}

expect_warnings() {
	expect "warnings" "$(grep -v '^\[ perf record\|^Events [a-z]*abled' "$dir/err")" "$1"
}

# start SCRIPT: as $target, in a session of its own. It has to print "ready".
start() {
	setsid bash -c "$1" "$dir" >"$dir/target" &
	target=$!
	disown
	wait_until grep -qs ready "$dir/target"
}

# The live threads of the target's session.
family() {
	ps -L -s "$target" -o tid=,stat= | awk '$2 !~ /Z/ { print $1 }' | sort -n | xargs
}

# A shell, and its child of 3 threads, which has 2 children.
start_family() {
	start "perf test -w target sleep 0 2 2 & wait"
	expect "threads of the family" "$(family | wc -w)" 6
}

# The tids that have a COMM record, except for perf's own workload.
named_threads() {
	perf script -i "$dir/data" --show-task-events |
		sed -n '/perf-exec/d; s,.*PERF_RECORD_COMM.*/,,p' | sort -nu | xargs
}

test_says_what_is_left_out() {
	start_family
	must_attach -e dummy -p "$target" true
	expect_message "^-p leaves out 3 running descendants of the target. Add --descendants"
	expect "threads" "$(named_threads)" "$target"

	must_attach -e dummy -p "$target,$(pgrep -P "$target")" true
	expect_message "leaves out 2 running"

	must_attach -e dummy -p "$(family | tr ' ' ,)" true
	expect_warnings ""
	must_attach -e dummy -p "$target" --no-inherit true
	expect_warnings ""
}

test_on_cpu() {
	local grandchild

	start 'bash -c "perf test -w target spin 0 2 & wait" & wait'
	grandchild=$(pgrep -s "$target" perf)
	sleep 600 &
	must_attach -e task-clock:u -F 200 --descendants -p "$target" sleep 0.5
	expect_warnings ""
	expect "threads" "$(named_threads)" "$(family)"
	expect "their number" "$(family | wc -w)" 5

	script -F pid,ip,sym >"$dir/samples"
	expect_at_least "samples" "$(wc -l <"$dir/samples")" 10
	expect "samples of others, or without a name" \
		"$(grep -vE "^ *$grandchild .* (rand_r|target_spin)" "$dir/samples")" ""
}

test_off_cpu() {
	local tid

	need_off_cpu
	start_family
	sleep 600 &
	attach --descendants -p "$target"
	enable_for 0.3
	detach
	expect_warnings ""
	expect "threads" "$(sleeps '{ print tid }' | sort -nu | xargs)" "$(family)"
	for tid in $(family); do
		expect_whole_time "thread $tid" "tid == $tid"
	done
}

test_descendant_starts_another() {
	need_off_cpu
	mkfifo "$dir/go" "$dir/done"
	# shellcheck disable=SC2016
	start '(echo ready; read -r <"$0/go"; sleep 0.2; echo >"$0/done"; read -r <"$0/go") & wait'
	# shellcheck disable=SC2016
	record --descendants -p "$target" -- sh -c 'echo >"$0/go"; cat "$0/done"' "$dir"
	expect "sleeps of the new one" "$(count 'comm == "sleep" && stack ~ /nanosleep/')" 1
}

test_main_thread_has_exited() {
	local child

	start 'perf test -w target orphan & wait'
	child=$(pgrep -P "$target")
	wait_until grep -q '^State:.Z' "/proc/$child/status"
	must_attach -e task-clock:u -F 200 --descendants -p "$target" sleep 0.5
	expect_at_least "its samples" "$(script -F pid | grep -cw "$child")" 10
}

# Neither a zombie nor perf itself counts as a descendant.
test_zombie_and_perf() {
	# The shell would reap a child that exits before the exec.
	# shellcheck disable=SC2016
	start 'until grep -qx sleep /proc/$$/comm; do :; done & echo ready; exec sleep 600'
	wait_until pgrep -s "$target" -r Z
	must_attach -e dummy -p "$target" true
	expect_warnings ""

	# shellcheck disable=SC2016
	bash -c 'perf record -N -o "$0/data" -e dummy --descendants -p $$ true; echo $$' "$dir" \
		>"$dir/shell" 2>"$dir/err"
	expect_warnings ""
	expect "threads" "$(named_threads)" "$(cat "$dir/shell")"
}

# At any moment some of the children are about to exit.
test_children_come_and_go() {
	local options

	need_off_cpu
	# shellcheck disable=SC2016
	start 'sleep 600 & echo ready $!
	       for _ in $(seq 8); do while :; do sleep 0.05; done & done; wait'
	for options in "" --off-cpu "" --per-thread; do
		must_attach -e task-clock:u ${options:+"$options"} --descendants -p "$target" true
		expect_no_message "WARNING|Fail|Couldn't"
		named_threads | grep -qw "$(cut -d ' ' -f 2 "$dir/target")" ||
			fail "the lasting child is missing"
	done
}

# perf opens its output after it has listed the descendants, and a lease holds it up there.
test_late_child_is_counted() {
	need python3
	mkfifo "$dir/go" "$dir/done"
	# shellcheck disable=SC2016
	start 'echo ready; read -r <"$0/go"; sleep 600 & echo >"$0/done"; wait'
	python3 - "$dir" >"$dir/lease" <<-EOF &
		import fcntl, os, signal, sys
		os.chdir(sys.argv[1])
		signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGIO})
		fcntl.fcntl(os.open("data", os.O_CREAT), fcntl.F_SETLEASE, fcntl.F_RDLCK)
		print("held", flush=True)
		signal.sigwait({signal.SIGIO})
		os.system("echo >go; cat done")
	EOF
	wait_until grep -qs held "$dir/lease"
	must_attach -e dummy --descendants -p "$target" true
	expect_message "leaves out 1 process that began while perf was starting"
}

test_child_of_another_user() {
	local nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)

	need setpriv
	[ "$(cat /proc/sys/kernel/perf_event_paranoid)" -le 2 ] || skip "needs perf for all users"
	start "sleep 600 &
	       exec ${nobody[*]} sh -c 'sleep 600 & echo ready \$!; wait'"
	chmod 777 "$dir"
	wrapper=("${nobody[@]}")
	must_attach -e task-clock:u --descendants -p "$target" true
	expect_message "leaves out 1 process that you may not trace\. Run perf as root\.$"
	expect_no_message "began while"
	chown 0 "$dir/data"
	expect "threads" "$(named_threads)" \
		"$(printf '%s\n' "$target" "$(cut -d ' ' -f 2 "$dir/target")" | sort -n | xargs)"
}

test_needs_a_process() {
	local options

	for options in "" -a "-t $$"; do
		# shellcheck disable=SC2086
		! try_attach -e dummy --descendants $options true || fail "perf record succeeded"
		expect_message "needs a process to start from. Add -p PID"
	done
}

run_cases "$@"
