#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# For the off-CPU tests.

# shellcheck source=cases.sh
. "$(dirname "${BASH_SOURCE[0]}")/cases.sh"

# record_offcpu_user.sh sets this, to run a case with the recorder that needs no root.
uses_bpf() {
	[ -z "${PERF_TEST_WITHOUT_BPF:-}" ]
}

# in_kernel PATTERN: print it if stacks have the kernel's frames
in_kernel() {
	! uses_bpf || echo "$1"
}

# expect_some CONDITION: see sleeps()
expect_some() {
	expect_at_least "samples with $1" "$(count "$1")" 1
}

need_sample_per_sleep() {
	grep -q btf_trace_sched_exit_tp /sys/kernel/btf/vmlinux && return
	grep -q bpf_ringbuf_reserve_dynptr /proc/kallsyms || skip "needs Linux 5.19"
	grep -q ' finish_task_switch' /proc/kallsyms && [ -d /sys/devices/kprobe ] ||
		skip "needs sched_exit_tp, or a kprobe on finish_task_switch()"
}

need_open_stacks() {
	need_sample_per_sleep
	[[ $(uname -m) == @(x86_64|aarch64) ]] || skip "needs x86-64 or arm64"
}

# try_record ARGS...
try_record() {
	"${wrapper[@]}" perf record --off-cpu -e dummy --no-bpf-event -N -o "$dir/data" "$@" \
		>"$dir/out" 2>"$dir/err"
}

# perf script, without call graphs
script() {
	perf script -i "$dir/data" -G "$@"
}

# Write $dir/sleeps, one sample a line: comm pid tid time period ;frame;frame;...;
# $reader and $input stand in for perf and $dir/data.
read_sleeps() {
	"${reader:-perf}" script -i "${input:-$dir/data}" --no-inline \
		-F comm,pid,tid,time,period,event,ip,sym |
		awk '
		/offcpu-time:/ {
			gsub(/[\/:] */, " ")
			sample = $1 " " $(NF - 4) " " $(NF - 3) " " $(NF - 2) " " $(NF - 1) " ;"
			next
		}
		sample && NF {
			sub(/@.*/, "", $2)
			sample = sample $2 ";"
			next
		}
		sample {
			print sample
			sample = ""
		}' >"$dir/sleeps"
}

record() {
	try_record "$@" || fail "perf record failed: $(cat "$dir/err")"
	read_sleeps
}

# These take an awk condition on comm, pid, tid, time, period and stack.
sleeps() {
	awk '{ comm = $1; pid = $2; tid = $3; time = $4; period = $5; stack = $6 }'" $1" \
		"$dir/sleeps"
}

count() {
	sleeps "$1" | wc -l
}

total() {
	sleeps "$1" | awk '{ sum += $5 } END { printf "%.0f\n", sum }'
}

# printed KEY [COLUMN]: from the line of the workload's output that starts with KEY
printed() {
	awk -v key="$1" -v column="${2:-2}" '$1 == key { print $column }' "$dir/out"
}

# expect_within_budget RATE: on each CPU, from its first sample to its last
expect_within_budget() {
	script -F cpu,time,event | awk -v rate="$1" '
		/offcpu-time/ { if (!n[$1]++) first[$1] = $2 + 0; last[$1] = $2 + 0 }
		END {
			for (cpu in n) {
				cpus++
				seconds = last[cpu] - first[cpu]
				print "CPU", cpu, n[cpu], "samples in", seconds, "s"
				if (n[cpu] > rate * (seconds + 0.4) + 20)
					exit 1
			}
			exit !cpus
		}' || fail "no samples, or more than the budget"
}

# pipe_loops MS: the loops that perf bench sched pipe does in that time, unobserved
pipe_loops() {
	perf bench sched pipe -l 2000 | awk -v ms="$1" '/ops.sec/ { print int($1 * ms / 1000) }'
}

# threads_asleep PID NUMBER
threads_asleep() {
	[ "$(cat /proc/"$1"/task/*/stat | grep -c ') [SD] ')" -ge "$2" ]
}

# hang SCENARIO SLEEPERS: start it as $target, with $dir/input for its stdin
hang() {
	[ -p "$dir/input" ] || mkfifo "$dir/input"
	perf test -w offcpu_waits "$1" <>"$dir/input" >"$dir/roles" &
	target=$!
	wait_until grep -qs ready "$dir/roles"
	wait_until threads_asleep $target "$2"
}

# role NAME: a condition for the samples of that thread of $target
role() {
	awk -v role="$1" '$1 == role { print "tid == " $2 }' "$dir/roles"
}

# attach OPTIONS...: start perf with its events disabled. See control().
attach() {
	rm -f "$dir"/{ctl,ack}
	mkfifo "$dir"/{ctl,ack}
	exec {ctl}<>"$dir/ctl" {ack}<>"$dir/ack"
	try_record -D -1 --control "fd:$ctl,$ack" "$@" &
	recorder=$!
	least=0 most=0
	control ping
}

# control COMMAND: the time for which perf has been enabled is from $least to $most ns
control() {
	local before=${EPOCHREALTIME/[.,]/}000 after

	echo "$1" >&$ctl
	read -r -t 120 _ <&$ack || fail "perf did not answer: $(cat "$dir/err")"
	after=${EPOCHREALTIME/[.,]/}000

	case $1 in
	enable*) least=$((least - after)) most=$((most - before)) ;;
	disable*) least=$((least + before)) most=$((most + after)) ;;
	esac
}

enable_for() {
	control enable
	sleep "$1"
	control disable
}

detach() {
	control stop
	wait $recorder || fail "perf record failed: $(cat "$dir/err")"
	read_sleeps
}

# expect_whole_time WHAT CONDITION
expect_whole_time() {
	expect_between "time of $1" "$(total "$2")" $least $most
}

# Make $cgroup, which goes away with all that is in it when the case ends.
make_cgroup() {
	[ -e /sys/fs/cgroup/cgroup.procs ] && [ -e /sys/fs/cgroup/cgroup.controllers ] ||
		skip "needs cgroup v2"
	cgroup=$(mktemp -d /sys/fs/cgroup/perf_test.XXXXX)
}

remove_cgroup() {
	[ -n "${cgroup:-}" ] || return 0
	echo 1 >"$cgroup/cgroup.kill"
	wait_until grep -q 'populated 0' "$cgroup/cgroup.events"
	find "$cgroup" -depth -type d -delete
}

# in_cgroup SUBDIRECTORY COMMAND...: replaces the shell, so run it in the background
in_cgroup() {
	mkdir -p "$cgroup/$1"
	echo $BASHPID >"$cgroup/$1/cgroup.procs"
	exec "${@:2}"
}

before_case() {
	perf check feature -q bpf_skeletons || skip "needs BPF skeletons"
	[ -e /sys/kernel/btf/vmlinux ] || skip "needs BTF"
}

after_case() {
	remove_cgroup
}
