#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record user data: stacks (exclusive)

# shellcheck source=lib/user_data.sh
. "$(dirname "$0")/lib/user_data.sh"

test_frame_pointers() {
	need_user_data
	undeferred_faults fp
	# A read that moves to another CPU has a record in each ring.
	wrapper=(taskset -c 0)
	sample -g --user-data "${faults[@]}"
	expect_fault_stacks "$dir/expected"

	# The page faults of a read share its id, and its one record.
	perf script -i "$dir/data" --no-merge-callchains -F tid,ip,sym >"$dir/raw"
	awk -v RS= '
		!match($0, /(data|id): [0-9a-f]+/) { next }
		{ id = substr($0, RSTART, RLENGTH); sub(/.* /, "", id) }
		/user data:/ && /sys_read/ { samples[id]++ }
		/USER DATA/ { records[id]++; known[id] += /known_calls_faults/ }
		END { for (id in samples) print known[id] + 0, samples[id], records[id] + 0 }' \
		"$dir/raw" >"$dir/reads"
	expect "reads, samples and records" \
		"$(sed -n 's/^1 //p' "$dir/reads" | sort | uniq -c | xargs)" "20 8 1"
	# The start of the program has reads too.
	expect "reads without exactly one record" "$(awk '$3 != 1' "$dir/reads")" ""
}

test_dwarf() {
	need_user_data
	undeferred_faults dwarf,16384
	sample --call-graph dwarf,defer "${faults[@]}"
	expect_fault_stacks "$dir/expected"

	perf report -i "$dir/data" -D >"$dir/dump"
	expect "records in the dump" "$(grep -c 'PERF_RECORD_USER_DATA: .* id 0x' "$dir/dump")" \
		"$(records USER_DATA)"
	expect_at_least "stacks in the dump" "$(grep -c 'ustack: .* at sp + 0$' "$dir/dump")" 20
}

test_depth_of_each_event() {
	need_user_data
	sample --user-data -e page-faults/max-stack=3/k -e minor-faults/max-stack=5/k -c 1 \
		--user-callchains -- perf test -w known_calls
	stacks | grep known_calls_faults | awk -F ';' '{ print NF - 2 }' |
		sort | uniq -c | xargs >"$dir/depths"
	expect "samples and their depths" "$(cat "$dir/depths")" "$nr_faults 3 $nr_faults 5"
	expect_message "samples have a callchain that reached the limit on frames"
}

test_exec_keeps_its_callers() {
	local mode

	need_user_data
	for mode in "fp --user-data" dwarf,defer; do
		# The event of another CPU would have no record, and the old stack is gone.
		# shellcheck disable=SC2086
		sample --call-graph $mode -e kmem:mm_page_alloc -- \
			taskset -c 0 perf test -w known_calls 0 /bin/true
		stacks | sed -n '/known_calls_exec/,$p' | grep _sys_execve >"$dir/stacks"
		expect_at_least "samples after the point of no return" \
			"$(grep -c ';handle_mm_fault;.*;load_elf_binary;' "$dir/stacks")" 1
		expect "other callers" "$(grep -vc ';known_calls_exec;' "$dir/stacks")" 0
	done
}

# An emulator may stop perf's CPU for 300 ms while another is busy, so both use the same.
test_deep_on_cpu() {
	need_user_data
	taskset -pc 0 $BASHPID >/dev/null
	sample -e task-clock -F 100 --call-graph dwarf,defer "${deep_stack[@]}" spin 1500 100 2000
	read_deep_stacks
	expect_whole 100
}

test_deep_off_cpu() {
	need_user_data
	sample --off-cpu -e dummy --call-graph dwarf,defer "${deep_stack[@]}" sleep 1000 100 2000
	read_deep_stacks
	expect_whole 100
}

test_sleep_beneath_a_large_array() {
	need_user_data
	sample --off-cpu -e dummy --call-graph dwarf,defer "${deep_stack[@]}" sleep 300 1 131072
	read_deep_stacks
	expect_whole 1
}

test_off_cpu_frame_pointers() {
	need_user_data
	record -- perf test -w offcpu_tree 10 4
	sleeps 'stack ~ /futex.*offcpu_way/' | cut -d ' ' -f 6 | sort >"$dir/expected"
	expect "undeferred sleeps" "$(wc -l <"$dir/expected")" 10

	record --user-data -- perf test -w offcpu_tree 10 4
	expect_at_least "records" "$(records USER_DATA)" 10
	sleeps 'stack ~ /futex.*offcpu_way/' | cut -d ' ' -f 6 | sort | diff "$dir/expected" - ||
		fail "the stacks differ"
}

test_cut_stacks_are_counted() {
	need_user_data
	sample --off-cpu -e dummy --call-graph dwarf,65536,defer "${deep_stack[@]}" sleep 300
	read_deep_stacks
	expect "whole stacks" "$(grep -c ';main;' "$dir/stacks" || true)" 0
	expect_message ": $(wc -l <"$dir/stacks") samples .* cut at the dump size.*dwarf,SIZE,defer"
}

# perf is stopped meanwhile, so a ring of 64 KiB overflows in the first dump.
test_full_ring() {
	need_user_data
	# shellcheck disable=SC2016
	sample -m 64K -e syscalls:sys_enter_clock_nanosleep --call-graph dwarf,defer -- \
		sh -c 'kill -STOP $PPID
		       taskset -c 0 perf test -w deep_stack sleep 100
		       kill -CONT $PPID'
	stacks >"$dir/stacks"
	expect "stacks with inner frames" "$(grep -c '_leaf;deep_stack_frame;' "$dir/stacks")" 1
	expect_message ": 1 sample has .* cut because part of it was lost.*--mmap-pages"
	expect "samples without a user stack" "$(grep -vc deep_stack_leaf "$dir/stacks")" \
		"$(awk '/ no user stack/ { n += $3 } END { print n }' "$dir/err")"
	expect_message "no user stack because its record was lost.*--mmap-pages"
}

# The dump of an exiting thread is not deferred, but this stack is short enough to fit whole.
# A random stack address may leave a page untouched, at which the dump would end early.
test_harmless_is_not_a_warning() {
	need_user_data
	[ -d /sys/kernel/tracing/events/sched ] || skip "needs scheduler tracepoints"
	sample -e sched:sched_process_exit --call-graph dwarf,defer -- \
		setarch -R env "PADDING=$(printf %16384s '')" perf version
	expect "what perf record says" "$(grep -v '^\[ perf record' "$dir/err")" ""
	expect "whole stacks" "$(stacks | grep -c ';do_exit;.*;_start;$')" 1
	expect "what the unwinder says" "$(cat "$dir/err")" ""
	script >/dev/null 2>"$dir/err"
	expect "what perf script -G says" "$(cat "$dir/err")" ""
	script -v >/dev/null 2>"$dir/err"
	expect_message ": 1 sample has a stack dump of only 8 KiB because it could not be deferred"
}

test_call_outlasts_the_recording() {
	need_user_data
	# shellcheck disable=SC2016
	sample -e syscalls:sys_enter_clock_nanosleep --call-graph dwarf,defer -- \
		sh -c 'sleep 60 & until grep -q nanosleep /proc/$!/wchan; do :; done; echo $!'
	kill "$(cat "$dir/out")"
	expect "samples" "$(stacks | wc -l)" 1
	expect_message ": 1 sample has no user stack because the thread was still in the kernel"
}

# bytes_a_sample MODE WORKLOAD...: beyond what a file without samples takes
bytes_a_sample() {
	local empty

	sample -e dummy --call-graph "$1" "${deep_stack[@]}" "$2" 0 1 0
	empty=$(stat -c %s "$dir/data")
	sample -e task-clock -F 1000 --call-graph "$1" "${deep_stack[@]}" "$2" 1500 1 0
	echo $((($(stat -c %s "$dir/data") - empty) / $(records SAMPLE)))
}

test_size_in_long_system_calls() {
	local plain deferred

	need_user_data
	plain=$(bytes_a_sample dwarf read)
	deferred=$(bytes_a_sample dwarf,defer read)
	echo "$deferred bytes a sample, against $plain"
	expect_at_least "undeferred bytes" "$plain" $((20 * deferred))
}

test_size_on_a_shallow_stack() {
	local plain deferred

	need_user_data
	plain=$(bytes_a_sample dwarf spin)
	deferred=$(bytes_a_sample dwarf,defer spin)
	echo "$deferred bytes a sample, against $plain"
	expect_at_least "undeferred bytes" "$plain" $((3 * deferred))
}

# Nothing here wakes, so perf writes both the samples and their records.
test_hung_beneath_a_deep_stack() {
	local target

	need_user_data
	need_open_stacks
	perf test -w deep_stack hang &
	target=$!
	wait_until grep -q 'pause\|poll' /proc/$target/wchan
	record --call-graph dwarf,defer -p $target -- sleep 0.1
	expect "frames" "$(sleeps 'stack ~ /pause.*;main;/' | grep -o deep_stack_frame | wc -l)" 100
	expect "records" "$(records USER_DATA)" 7

	record --call-graph dwarf,65536,defer -p $target -- true 2>"$dir/said"
	grep -q "1 sample has a stack that was cut at the dump size" "$dir/said" ||
		fail "perf did not count the cut stack"
}

test_hung_with_frame_pointers() {
	need_user_data
	need_open_stacks
	perf test -w offcpu_tree 1 50 600 &
	wait_until grep -q futex /proc/$!/wchan
	record --user-data -p $! -- true
	expect "frames" "$(sleeps 'stack ~ /futex.*;main;/' | grep -o offcpu_way0 | wc -l)" 50
}

# The context switch is sampled in a system call that never returns.
test_hang_completes_earlier_samples() {
	local target

	need_user_data
	need_open_stacks
	hang edges 3
	attach -e context-switches -c 1 --call-graph dwarf,defer -p "$target"
	control enable
	echo >"$dir/input"
	wait_until grep -q late "$dir/roles"
	wait_until threads_asleep "$target" 3
	detach
	stacks | grep -v preempt_schedule >"$dir/stacks"
	expect "whole samples in epoll_wait()" \
		"$(grep -c 'sys_epoll_wait;.*epoll_wait;waits_in_epoll;' "$dir/stacks")" 3
	expect_no_message "no user stack"
}

# perf dumps each thread's stack when the events are disabled, and the kernel dumps it when the
# thread wakes.
test_hung_thread_is_dumped_as_by_the_kernel() {
	local target tid sizes

	need_user_data
	need_open_stacks
	hang edges 3
	tid=$(awk '$1 == "early" { print $2 }' "$dir/roles")
	attach --call-graph dwarf,defer -p "$target"
	enable_for 0.1
	control enable
	echo >"$dir/input"
	wait_until grep -q late "$dir/roles"
	detach
	mapfile -t sizes < <(perf report -i "$dir/data" -D | awk -v tid="/$tid:" '
		/PERF_RECORD_/ { ours = /PERF_RECORD_USER_DATA/ && index($0, tid) }
		ours && /ustack/ { print $4 + 0 }')
	expect_at_least "dumps" ${#sizes[@]} 2
	expect "the bytes that perf dumped" "${sizes[0]}" "${sizes[1]}"
}

run_cases "$@"
