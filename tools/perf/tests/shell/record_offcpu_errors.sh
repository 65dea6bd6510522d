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

test_no_privileges() {
	need setpriv
	wrapper=(setpriv "--bounding-set=-bpf,-perfmon,-sys_admin")
	expect_refusal "lacks CAP_BPF and CAP_PERFMON. Run perf as root, or: setcap"
	wrapper=(setpriv "--bounding-set=-bpf,-sys_admin")
	expect_refusal "lacks CAP_BPF\. "
}

# The capabilities that perf's error message asks for have to be enough.
test_just_the_capabilities() {
	need setpriv
	need_sample_per_sleep
	wrapper=(setpriv "--bounding-set=-all,+bpf,+perfmon,+syslog,+ipc_lock")
	record -- sleep 0.1
	expect "the sleep" "$(count 'stack ~ /^;__schedule;.*nanosleep/')" 1
}

test_user_namespace() {
	unshare --map-root-user true 2>/dev/null || skip "needs user namespaces"
	wrapper=(unshare --map-root-user)
	expect_refusal "refused the BPF programs.*outside any user namespace"
}

test_no_btf() {
	need unshare
	# libbpf also looks for a vmlinux.
	wrapper=(unshare --mount sh -c '
		for d in /sys/kernel/btf /boot /lib/modules /usr/lib/debug; do
			[ ! -d $d ] || mount -t tmpfs none $d
		done
		exec "$@"' sh)
	expect_refusal "cannot read the kernel's BTF.*CONFIG_DEBUG_INFO_BTF=y"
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
