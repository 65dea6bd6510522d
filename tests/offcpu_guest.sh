#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Off-CPU cases that need the guest's slow disk, or would disturb a real machine.

# shellcheck source=../tools/perf/tests/shell/lib/offcpu.sh
. "$(dirname "$0")/../tools/perf/tests/shell/lib/offcpu.sh"
# shellcheck source=../tools/perf/tests/shell/lib/waits.sh
. "$(dirname "$0")/../tools/perf/tests/shell/lib/waits.sh"

dir='' least=0 most=0

# disk_waits EVENT: "period state" for each of its samples in which dd waits for the disk
disk_waits() {
	perf script -i "$dir/data" -F period,event,wait,ip,sym |
		awk -v RS= -v event="$1" '$2 ~ event && /blkdev_read_iter/ && /submit_bio_wait/ { print $1, $3 }'
}

# A read takes 20 ms of the host's time. If the host stops the guest meanwhile, dd waits less or not at all.
test_io_wait() {
	record -e sched:sched_switch --filter "prev_state == 2" -g -- \
		dd if=/dev/vda of=/dev/null bs=4096 count=25 iflag=direct
	disk_waits offcpu-time >"$dir/reads"
	expect "reads in I/O wait" "$(grep -c iowait "$dir/reads")" "$(disk_waits sched_switch | wc -l)"
	expect_between "those of about 20 ms" "$(awk '$1 >= 15000000' "$dir/reads" | wc -l)" 13 25
}

# cat waits for dd, and dd for the disk, whose interrupts land on a task that spins.
test_blamed_on_the_disk() {
	local disk took

	mkfifo "$dir/ready"
	# While the spinners start, dd could really have to wait for one of them.
	# All share a CPU. Otherwise cat is late for its read() whenever the emulator runs a spinner.
	# shellcheck disable=SC2016
	waits_record -- taskset -c 0 sh -c 'exec 4<>"$0"; for _ in 1 2; do
			chrt --idle 0 sh -c "printf spinner >/proc/self/comm; echo; while :; do :; done" >&4 &
			spinners="$spinners $!"
			read -r _ <&4
		done
		dd if=/dev/vda bs=4096 count=25 iflag=direct 2>&3 | cat >/dev/null; kill $spinners' "$dir/ready" 3>"$dir/dd"
	took=$(awk '/copied/ { printf "%.0f", $(NF - 3) * 1e9 }' "$dir/dd")
	fold_chains report --all
	disk=$(blamed 'waiter ~ /^dd;/ && cause == "disk"')
	expect_between "dd, for the disk" "$disk" 250000000 "$took"
	# cat is not always back in its read() when dd is in its own.
	expect_percent "cat, for dd, for the disk" \
		"$(blamed 'waiter ~ /^cat;/ && culprit ~ /^dd;/ && cause == "disk"')" "$disk" 66 110
	expect "anyone, for the spinners" "$(blamed 'waiter ~ /^(dd|cat);/ && culprit ~ /^spinner;/')" 0
}

# That directory has no cache, so each look at it is a request that the host answers with an interrupt.
# Newer kernels call that I/O wait. perf cannot note a waker until the task has left its CPU once.
test_woken_by_a_device() {
	record --off-cpu-wakers --off-cpu-rate 100000 -- \
		bash -c 'sleep 0.1; for _ in {1..50}; do [ -e /dev/vm/orders ]; done'
	perf script -i "$dir/data" -F comm,event,wait,waker,ip,sym | awk -v RS= '
		$1 == "bash" && /offcpu-time/ && waits++ && /p9_client_rpc/ && !/rt_spin_lock/ {
			sub(/,/, "", $5); print $3, $5 }' >"$dir/causes"
	expect_at_least "waits for the host" "$(wc -l <"$dir/causes")" 1
	! grep -vxE 'iowait disk|uninterruptible irq' "$dir/causes" || fail "those have the wrong cause"
}

set_cpu_1() {
	echo "$1" >/sys/devices/system/cpu/cpu1/online
}

test_cpu_offline() {
	set_cpu_1 0
	try_record -- sleep 0.1 || true
	set_cpu_1 1
	read_sleeps
	expect "the sleep" "$(count 'stack ~ /nanosleep/')" 1
}

test_cpu_comes_online() {
	set_cpu_1 0
	try_record -- sh -c 'echo 1 >/sys/devices/system/cpu/cpu1/online; taskset -c 1 sleep 1' || true
	set_cpu_1 1
	expect_no_message "lost"
	read_sleeps
	expect_near "time asleep on that CPU" "$(total 'stack ~ /nanosleep/')" 1000000000
}

test_mappings_locked_for_ever() {
	local target

	mkdir "$dir/mount"
	unshare --mount python3 "$(dirname "$0")/stuck_mmap_lock.py" "$dir/mount" >"$dir/stuck" &
	wait_until grep -qs . "$dir/stuck"
	target=$(cat "$dir/stuck")
	wait_until grep -qs 'mmap_pgoff' /proc/"$target"/stack

	# /proc/PID/maps would hang too.
	attach --call-graph dwarf --synth=task -p "$target"
	enable_for 0.3
	detach
	expect_whole_time "the thread in mmap()" "tid == $target && stack ~ /mmap_pgoff/"
	expect_message "kept 2 unfinished sleeps without a user stack"
}

run_cases "$@"
