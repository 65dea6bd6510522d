#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Off-CPU cases that need the guest's slow disk, or would disturb a real machine.

# shellcheck source=../tools/perf/tests/shell/lib/offcpu.sh
. "$(dirname "$0")/../tools/perf/tests/shell/lib/offcpu.sh"
# shellcheck source=../tools/perf/tests/shell/lib/waits.sh
. "$(dirname "$0")/../tools/perf/tests/shell/lib/waits.sh"

dir='' least=0 most=0

test_io_wait() {
	record -- dd if=/dev/vda of=/dev/null bs=4096 count=25 iflag=direct
	expect "reads of 20 ms in I/O wait" "$(perf script -i "$dir/data" -F period,wait,ip,sym |
		awk -v RS= '/blkdev_read_iter/ && $1 >= 15000000 && $2 == "iowait"' | grep -c iowait)" 25
}

# cat waits for dd, and dd for the disk, whose interrupts land on a task that spins.
test_blamed_on_the_disk() {
	local took

	# shellcheck disable=SC2016
	waits_record -- sh -c 'chrt --idle 0 yes >/dev/null & a=$!; chrt --idle 0 yes >/dev/null &
		dd if=/dev/vda bs=4096 count=25 iflag=direct 2>&3 | cat >/dev/null; kill $a $!' 3>"$dir/dd"
	took=$(awk '/copied/ { printf "%.0f", $(NF - 3) * 1e9 }' "$dir/dd")
	fold_chains report --all
	expect_between "cat, for dd, for the disk" \
		"$(blamed 'waiter ~ /^cat;/ && culprit ~ /^dd;/ && cause == "disk"')" 450000000 "$took"
	expect_percent "dd, for the spinners" "$(blamed 'waiter ~ /^dd;/ && culprit ~ /^yes;/')" "$took" 0 0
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
