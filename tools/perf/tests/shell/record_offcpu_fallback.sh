#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: kernels that lack a tracepoint or refuse a program (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# without NAME...: have perf see a kernel whose BTF and symbols lack these names
without() {
	local name edits=

	need unshare
	need_sample_per_sleep
	for name; do
		edits+="s/$name/${name%?}Q/g;"
	done
	LC_ALL=C sed "$edits" /sys/kernel/btf/vmlinux >"$dir/btf"
	LC_ALL=C sed "$edits" /proc/kallsyms >"$dir/kallsyms"
	wrapper=(unshare --mount sh -c '
		mount --bind "$0/btf" /sys/kernel/btf/vmlinux &&
		mount --bind "$0/kallsyms" /proc/kallsyms && exec "$@"' "$dir")
}

# The shell reads from a pipe until its child has slept, and then sleeps itself.
record_wakers() {
	record --off-cpu-wakers -- sh -c 'x=$(sleep 1); exec sleep 1'
}

expect_samples_of_both_sleeps() {
	expect_at_least "sleeps with kernel frames" \
		"$(count 'stack ~ /^;__schedule;.*do_nanosleep/')" 2
}

# with FIELD PATTERN: the number of samples in which that field of perf script matches
with() {
	script -F "event,$1" | grep offcpu-time | grep -c "$2" || true
}

test_probes() {
	without btf_trace_sched_exit_tp btf_trace_sched_prepare_exec
	grep -q ' finish_task_switch' /proc/kallsyms && [ -d /sys/devices/kprobe ] ||
		skip "needs a kprobe on finish_task_switch()"
	record_wakers
	expect_no_message "refused"
	expect_at_least "sleeps with user frames" "$(count 'stack ~ /;clock_nanosleep;/')" 2
	grep -q "kernel stacks may end" "$dir/err" || expect_samples_of_both_sleeps
	expect_at_least "sleeps that a timer has ended" "$(with waker timer)" 2
}

test_nothing_to_probe() {
	without btf_trace_sched_exit_tp finish_task_switch
	# Only a sleep that is shorter than the threshold is summed.
	record --off-cpu-wakers -- sleep 0.1
	expect_message "sleeps are summed .* without wakers, kernel frames"
	expect_message "no tracepoint sched_exit_tp, and /proc/kallsyms has no finish_task_switch()"
	expect_at_least "summed time" "$(total 'time > 18446744069')" 90000000
}

test_two_copies() {
	local copy=finish_task_switch.constprop.9

	without btf_trace_sched_exit_tp
	grep -q ' finish_task_switch' /proc/kallsyms || skip "needs finish_task_switch()"
	awk -v copy=$copy '$3 ~ /^finish_task_switch/ && !at { at = NR + 500 }
		NR == at { $2 = "t"; $3 = copy } { print }' /proc/kallsyms >"$dir/kallsyms"
	record --off-cpu-wakers -- sleep 0.1
	expect_message "/proc/kallsyms has more than one finish_task_switch()"
}

test_names_refused() {
	without clear_child_tid
	record_wakers
	expect_message "recording the wakers without the objects"
	expect_message "refused a BPF program: prog '.*': failed to resolve .*clear_child_tid"
	expect_samples_of_both_sleeps
	expect_at_least "sleeps that a timer has ended" "$(with waker timer)" 2
	expect "waits on a pipe" "$(with wait_object pipe)" 0
}

test_wakers_refused() {
	without worker_private
	record_wakers
	expect_message "recording without --off-cpu-wakers"
	expect_message "refused a BPF program: prog 'on_waking': failed to resolve .*worker_private"
	expect_samples_of_both_sleeps
	expect "events for wakers" "$(perf evlist -i "$dir/data" | grep -c offcpu-waker)" 0
}

test_everything_refused() {
	without thread_pid
	! try_record -- touch "$dir/ran" || fail "perf record succeeded"
	[ ! -e "$dir/ran" ] || fail "the workload ran"
	expect_message "refused the BPF programs of --off-cpu: prog '.*': failed to .*thread_pid"
	expect "lines of the message" "$(wc -l <"$dir/err")" 1
}

run_cases "$@"
