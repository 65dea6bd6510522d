#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: missing requirements and bad options (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# expect_refusal PATTERN OPTIONS...
expect_refusal() {
	! try_record "${@:2}" -- touch "$dir/ran" || fail "perf record succeeded"
	[ ! -e "$dir/ran" ] || fail "the workload ran"
	expect_message "$1"
}

paranoid=/proc/sys/kernel/perf_event_paranoid

after_case() {
	[ -z "${old_level:-}" ] || echo "$old_level" >$paranoid
}

set_paranoid() {
	old_level=$(cat $paranoid)
	echo "$1" >$paranoid
}

# as_user CAPABILITIES: run perf as nobody, who may not be able to reach the one in $PATH
as_user() {
	need setpriv
	chmod 777 "$dir"
	cp "$(command -v perf)" "$dir"
	wrapper=(setpriv --reuid 65534 --regid 65534 --clear-groups "--inh-caps=$1"
		"--ambient-caps=$1" env "PATH=$dir:$PATH" "HOME=$dir")
}

has_event() {
	[ -e /sys/bus/event_source/devices/software/events/off-cpu ]
}

# File capabilities on perf would serve every user, so they are never the remedy.
test_no_privileges() {
	set_paranoid 2
	as_user -all
	if has_event; then
		expect_refusal "lacks CAP_BPF and CAP_PERFMON, which it needs for all tasks of a" -a
		expect_refusal "which it needs for --overwrite\. Run perf as root" --overwrite
	else
		expect_refusal "has no off-cpu event\. Run perf as root, with --run-as"
	fi
	expect "lines" "$(wc -l <"$dir/err")" 1

	wrapper=(setpriv "--bounding-set=-bpf,-sys_admin")
	expect_refusal "lacks CAP_BPF, .*\. Root is confined here, so run perf outside" -a
}

# Debian's kernels refuse all but CAP_SYS_ADMIN at this level, and others take it for 2.
test_paranoid_3() {
	need_sample_per_sleep
	set_paranoid 3
	as_user +bpf,+perfmon,+syslog,+ipc_lock
	if "${wrapper[@]}" perf stat -e cpu-clock true 2>/dev/null; then
		try_record -- sleep 0.1 || fail "perf record failed: $(cat "$dir/err")"
		chown 0 "$dir/data"
		read_sleeps
		expect_some 'stack ~ /^;__schedule;.*nanosleep/'
		return
	fi

	expect_refusal "lacks CAP_SYS_ADMIN.*perf_event_paranoid is 3\. Run perf as root\.$"
	expect "lines" "$(wc -l <"$dir/err")" 1

	# To name the two capabilities here would send the user after what cannot help.
	as_user -all
	expect_refusal "lacks CAP_SYS_ADMIN.*perf_event_paranoid is 3\. Run perf as root\.$"

	wrapper=()
	record -- sleep 0.1
	expect_some 'stack ~ /nanosleep/'
}

# The capabilities that the manual names have to be enough.
test_just_the_capabilities() {
	set_paranoid 2
	need setpriv
	need_sample_per_sleep
	wrapper=(setpriv "--bounding-set=-all,+bpf,+perfmon,+syslog,+ipc_lock")
	record -- sleep 0.1
	expect "the sleep" "$(count 'stack ~ /^;__schedule;.*nanosleep/')" 1
}

test_user_namespace() {
	unshare --map-root-user true 2>/dev/null || skip "needs user namespaces"
	wrapper=(unshare --map-root-user)
	expect_refusal "refused the BPF programs.*outside any user namespace" -a
}

test_no_btf() {
	need unshare
	# libbpf also looks for a vmlinux.
	wrapper=(unshare --mount sh -c '
		for d in /sys/kernel/btf /boot /lib/modules /usr/lib/debug; do
			[ ! -d $d ] || mount -t tmpfs none $d
		done
		exec "$@"' sh)
	expect_refusal "cannot read the kernel's BTF.*CONFIG_DEBUG_INFO_BTF=y" -a
}

test_events_fail_to_open() {
	expect_refusal "failed to set filter" --off-cpu-thresh 500 \
		-e sched:sched_switch --filter "no_such_field == 1"
	expect_no_message "Segmentation fault"
}

test_bad_rate() {
	local rate

	for rate in 0 -1 1000001 10x ""; do
		expect_refusal "takes a number.*from 1 to 1000000" --off-cpu-rate "$rate"
	done
	expect_refusal "without --off-cpu-thresh" --off-cpu-rate 10 --off-cpu-thresh 10
	expect_refusal "only with --off-cpu" --off-cpu-rate 10 --no-off-cpu
}

test_preempt_needs_sample_per_sleep() {
	expect_refusal "without --off-cpu-thresh" --off-cpu-preempt --off-cpu-thresh 10
	expect_refusal "only with --off-cpu" --off-cpu-preempt --no-off-cpu
}

run_cases "$@"
