#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record: --unwind with each kind of event and output (exclusive)

# shellcheck source=lib/stacks.sh
. "$(dirname "$0")/lib/stacks.sh"

switches=(-e context-switches -c 1)

try_unwind() {
	"${wrapper[@]}" perf record --no-bpf-event -o "${output:-$dir/data}" --unwind \
		--call-graph "${mode:-dwarf,defer}" "$@" 2>"$dir/err"
}

unwind() {
	compile plain
	try_unwind "$@" >"$dir/out" || fail "perf record failed: $(cat "$dir/err")"
}

test_no_stack_bytes_reach_the_file() {
	local mode secret=only-in-the-environment-$RANDOM

	compile plain
	# Randomization may leave an untouched page below the environment, where a dump ends.
	wrapper=(setarch -R)
	SECRET=$secret "${wrapper[@]}" perf record -q --no-bpf-event -o "$dir/dumps" \
		"${switches[@]}" --call-graph dwarf,32768 -- "$programs/plain"
	grep -aq $secret "$dir/dumps" || fail "a dump should have the environment"

	for mode in dwarf,32768 dwarf,defer; do
		SECRET=$secret unwind "${switches[@]}" -- "$programs/plain"
		read_stacks
		expect_sleeps ''
		! grep -aq -e $secret -e deferred-user-data "$dir/data" || fail "it is in the file"
		! perf evlist -v -i "$dir/data" |
			grep -E 'REGS_USER|STACK_USER|USER_DATA|user_data' ||
			fail "the attributes have that"
	done
}

# These stacks have more than the 8 KiB that a kernel without deferral dumps by default.
test_on_cpu() {
	local mode=dwarf,32768,defer

	unwind -e task-clock:u -F 200 -- perf test -w deep_stack spin 500 50 100
	read_stacks
	expect_stacks deep_stack_leaf \
		';deep_stack_leaf(;deep_stack_frame){50};deep_stack;.*;main;' 10
}

# exit_mm() takes the mmap lock, after the EXIT record and while there is still a user stack.
test_after_the_exit_record() {
	[ -d /sys/kernel/tracing/events/mmap_lock ] || skip "needs the mmap_lock tracepoints"
	unwind -a -e mmap_lock:mmap_lock_start_locking --filter 'comm == "plain"' -- \
		"$programs/plain"
	read_stacks
	# perf script has forgotten the thread by then, so the frames have no names.
	expect_stacks ';do_exit;.*;entry_SYSCALL[^;]*;[^;]' ';entry_SYSCALL[^;]*(;[^;]+){4}' 1
}

# The first instruction of a program takes a page fault, and its sample is as small as any can be.
test_stack_of_one_frame() {
	unwind -e page-faults:u -c 1 -- "$programs/plain"
	expect_no_message "ERROR|could not be read"
	read_stacks
	expect_at_least "stacks of one frame" "$(grep -c '^;[^;]*;$' "$dir/stacks")" 1
}

test_compressed() {
	perf check feature -q zstd || skip "needs zstd"
	# A task that moves while it writes its dump and is then preempted gets a short inline one.
	unwind "${switches[@]}" -z -- taskset -c 0 "$programs/plain" deep
	read_stacks
	expect_sleeps '(descend;){300}deep;'
}

has_ten_sleeps() {
	[ "$(stacks | grep -c 'nanosleep.*;inner;')" -ge 10 ]
}

# The argument is a command to run before the program.
kill_recorder() {
	local recorder

	compile plain
	perf record --no-bpf-event -o "$dir/data" --unwind --call-graph dwarf,defer \
		"${switches[@]}" -- sh -c "$1; echo \$\$ >$dir/pid; exec $programs/plain forever" &
	recorder=$!
	wait_until has_ten_sleeps
	kill -KILL $recorder "$(cat "$dir/pid")"
	wait $recorder || true

	! read_stacks --comms plain || fail "perf script succeeded"
	expect_message "recorder was killed"
	expect_sleeps ''
}

test_killed() {
	kill_recorder true
}

# The sample of the sleeper waits for its user stack throughout.
test_killed_while_a_task_is_blocked() {
	kill_recorder "sleep 1000 & echo \$! >$dir/sleeper; sleep 1"
	kill "$(cat "$dir/sleeper")"
}

# The sample of the long sleep is written many rounds after those that were taken beside it.
test_late_sample_is_read_in_order() {
	compile plain
	# shellcheck disable=SC2016
	unwind "${switches[@]}" -- sh -c '"$0" forever & sleep 2; sleep 0.5; sleep 0.5; kill $!' \
		"$programs/plain"
	read_stacks --comms sleep
	expect_no_message "out of order"
	expect_stacks do_nanosleep ';clock_nanosleep;.*;__libc_start_main;' 3
	perf script -i "$dir/data" -G -F time | sort -c -n || fail "the samples are out of order"
	expect_at_least "rounds" "$(perf script -i "$dir/data" -G -F time --show-round-events |
		grep -c FINISHED_ROUND)" 3
}

test_pipe() {
	output=- unwind "${switches[@]}" -- "$programs/plain"
	input=- read_stacks <"$dir/out"
	expect_sleeps ''
}

test_system_wide() {
	unwind -e dummy --off-cpu -a -- "$programs/plain"
	read_stacks --comms plain
	expect_sleeps ''
}

test_summed_sleeps() {
	unwind "${switches[@]}" --off-cpu --off-cpu-thresh 500 -- "$programs/plain"
	expect_at_least "summed time" "$(perf script -i "$dir/data" -G -F period,event |
		awk '/offcpu/ { sum += $1 } END { printf "%.0f", sum }')" 100000000
}

test_unfinished_sleep() {
	local mode

	perf test -w deep_stack hang 1 50 100 &
	wait_until grep -q 'pause\|poll' /proc/$!/wchan
	for mode in dwarf,32768 dwarf,32768,defer; do
		unwind -e dummy --off-cpu -p $! -- true
		read_stacks
		expect_stacks . ';deep_stack_leaf(;deep_stack_frame){50};deep_stack;.*;main;' 1
	done
}

test_switch_output() {
	local file pid

	perf check feature -q zstd || skip "needs zstd"
	compile plain
	"$programs/plain" forever &
	pid=$!
	wait_until grep -q nanosleep /proc/$pid/wchan
	# shellcheck disable=SC2016
	unwind -e dummy --off-cpu -z --switch-output -p $pid -- \
		sh -c 'sleep 0.5; kill -USR2 $PPID; sleep 2'
	expect "files" "$(find "$dir" -name 'data.*' | wc -l)" 2
	for file in "$dir"/data.*; do
		input=$file read_stacks
		expect_sleeps ''
	done
}

test_full_queue_keeps_the_samples() {
	local mode cut

	printf '[record]\nunwind-queue-size = 1\n' >"$dir/config"
	for mode in dwarf,8192 dwarf,defer; do
		# Only the sleeps, as a stack that is preempted in _start has no callers to lose.
		PERF_CONFIG=$dir/config unwind -e sched:sched_switch --filter "prev_state == 1" -- \
			"$programs/plain"
		read_stacks
		expect_stacks do_nanosleep ';clock_nanosleep;$|;inner;middle;' 10
		cut=$(grep -vcE '_start(_user)?;$' "$dir/stacks")
		expect_message ": $cut samples .* could not keep up"
	done
}

# A burst fills the queue. Later, ten samples have no dump as their stack's page is not there yet.
test_full_queue_is_not_blamed_for_ever() {
	cc -O1 -x c -o "$dir/faults" - <<-'EOF'
	#include <signal.h>
	#include <stdlib.h>
	#include <unistd.h>

	__attribute__((noinline)) void fresh_page(int nr)
	{
		volatile char *top = alloca(nr << 16);

		*top = 0;
	}

	int main(void)
	{
		volatile char *heap = malloc(500 << 12);

		kill(getppid(), SIGSTOP);
		for (int i = 0; i < 500; i++)
			heap[i << 12] = 1;
		kill(getppid(), SIGCONT);
		sleep(3);
		for (int nr = 1; nr <= 10; nr++)
			fresh_page(nr);
	}
	EOF
	printf '[record]\nunwind-queue-size = 2000000\n' >"$dir/config"
	PERF_CONFIG=$dir/config mode=dwarf unwind -e page-faults:u -c 1 -m 8M -- "$dir/faults"
	read_stacks
	expect_message "could not keep up"
	expect_message ": 1[0-9] samples .* could not read"
}

# The threads are preempted and sleep in exit(), after their EXIT records.
test_threads_that_die_at_once() {
	[ -d /sys/kernel/tracing/events/mmap_lock ] || skip "needs the mmap_lock tracepoints"
	cc -O1 -x c -pthread -o "$dir/dying" - <<-'EOF'
	#include <pthread.h>
	#include <sched.h>
	#include <unistd.h>

	void *idle(void *arg)
	{
		return pause() ? arg : NULL;
	}

	void *start(void *arg)
	{
		pthread_t thread;

		usleep(100000);
		for (int i = 0; i < 600; i++)
			pthread_create(&thread, NULL, idle, NULL);
		_exit(0);
	}

	int main(void)
	{
		pthread_t thread;

		pthread_create(&thread, NULL, start, NULL);
		pthread_exit(NULL);
	}
	EOF
	mode=dwarf unwind -a -m 32M -e mmap_lock:mmap_lock_start_locking \
		--filter 'comm == "dying" && write == 0' -- "$dir/dying"
	read_stacks
	expect_no_message "is gone|was not recorded"
	expect_at_least "stacks in exit" "$(grep -c ';do_exit;' "$dir/stacks")" 600
}

# perf is stopped, so that it gets all of the samples in one round.
test_overfull_queue_counts_its_losses() {
	printf '[record]\nunwind-queue-size = 1\n' >"$dir/config"
	# shellcheck disable=SC2016
	PERF_CONFIG=$dir/config mode=dwarf,64 unwind -e syscalls:sys_enter_dup2 -m 16M -- \
		bash -c 'kill -STOP $PPID; for i in {1..5000}; do : >&2; done; kill -CONT $PPID'
	read -r kept lost < <(perf script -i "$dir/data" -G -F event --show-lost-events \
		2>/dev/null |
		awk '/dup2/ { kept++ } /LOST/ { lost += $NF } END { print kept + 0, lost + 0 }')
	expect_at_least "lost samples" "$lost" 1000
	expect "samples, kept and lost" $((kept + lost)) 10000
}

# A program that the unwinder has mapped is emptied, while samples in it are still to come.
# The argument is a command to run before those samples are taken.
truncate_program() {
	compile plain
	cp "$programs/plain" "$dir/program"
	# perf would make a copy of a file on any other mount than its own.
	cd "$dir" || exit
	sleep 0.1
	# shellcheck disable=SC2016
	unwind "${switches[@]}" -N -- sh -c '"$0"; sleep 3; eval "$1"; kill -STOP $PPID
		"$0" deep; : >"$0"; kill -CONT $PPID' "$dir/program" "$1"
	read_stacks --comms program
	expect_message "samples have a stack that stops in a file that is gone.* in $dir/program\)"
}

test_file_is_truncated() {
	truncate_program true
}

# The sample of a sleeping task still waits as perf finishes.
test_file_is_truncated_at_the_end() {
	truncate_program "sleep 1000 & echo \$! >$dir/pid; sleep 1"
	kill "$(cat "$dir/pid")"
}

# perf records itself too, and so sees the mappings that its unwinder makes.
test_files_of_past_programs_are_freed() {
	local program recorder mapped

	[ -d /sys/kernel/tracing/events/syscalls ] || skip "needs syscall tracepoints"
	echo 'int usleep(int); int main(void) { return usleep(1000); }' |
		cc -static -x c -o "$dir/program" - || skip "needs a static C library"
	tee "$dir"/past.{1..500} <"$dir/program" >/dev/null
	chmod +x "$dir"/past.*
	echo 'int usleep(int); int main(void) { return usleep(2000); }' |
		cc -static -x c -o "$dir/last" -
	cp "$(type -P true)" "$dir/other"
	cd "$dir" || exit

	perf record -q --no-bpf-event -N -o "$dir/data" --unwind --call-graph dwarf,1024 -a \
		-e syscalls:sys_enter_clock_nanosleep -m 8M -- \
		sh -c "touch $dir/started; until [ -e $dir/stop ]; do sleep 0.1; done" &
	recorder=$!
	wait_until test -e "$dir/started"
	for program in "$dir"/past.{1..500}; do
		"$program"
	done

	# A process is kept for five seconds. Files are freed in batches, as new ones are mapped.
	wait_until grep -q '/past\.' /proc/$recorder/maps
	sleep 6
	for program in "$dir"/other.{1..200}; do
		ln "$dir/other" "$program"
		"$program"
	done
	"$dir/last"

	wait_until grep -q '/last$' /proc/$recorder/maps
	mapped=$(grep -c '/past\.' /proc/$recorder/maps || true)
	touch "$dir/stop"
	wait $recorder
	expect "mapped programs" "$mapped" 0
}

test_cut_stacks_are_counted_in_the_file() {
	mode=dwarf unwind "${switches[@]}" -- "$programs/plain" deep
	read_stacks
	expect_stacks nanosleep ';descend;$' 10
	expect_message ": $(grep -c ';descend;$' "$dir/stacks") samples .* cut at the dump size"
}

build_ids() {
	perf buildid-list -i "$dir/data" "$@" | grep -vF '[vdso]' | sort -u
}

# perf does not read the file again, but has to end as if it had. The program is only a caller.
test_closing_words_and_build_ids() {
	local id mode

	compile plain
	id=$(perf buildid-list -i "$programs/plain")
	for mode in dwarf,512 dwarf,512,defer; do
		HOME=$dir/$mode && mkdir "$HOME"
		unwind -e sched:sched_switch --filter "prev_state == 1" --no-buildid-mmap \
			-- "$programs/plain" deep
		mv "$dir/err" "$dir/said"
		read_stacks
		expect_message "cut at the dump size"
		expect "warnings" "$(grep ^unwinding: "$dir/said")" "$(grep ^unwinding: "$dir/err")"
		grep -q "($(wc -l <"$dir/stacks") samples)" "$dir/said" || fail "$(cat "$dir/said")"

		expect "build ids" "$(build_ids)" "$(build_ids --with-hits)"
		build_ids | grep -c "^$id " >/dev/null || fail "the header lacks the program"
		[ -e "$HOME/.debug/.build-id/${id:0:2}/${id:2}" ] || fail "the cache lacks it"
		expect "last time" "$(perf report -i "$dir/data" --header-only |
			awk '/time of last sample/ { print $NF ":" }')" \
			"$(perf script -i "$dir/data" -G -F time | awk 'END { print $1 }')"
	done
}

# refused PATTERN OPTION...
refused() {
	! try_unwind "${@:2}" -- touch "$dir/ran" || fail "perf record succeeded"
	[ ! -e "$dir/ran" ] || fail "the workload ran"
	expect_message "$1"
}

test_refusals() {
	mode=fp refused "no stacks to unwind. Add --call-graph dwarf"
	refused "does not work with --threads" --threads
	refused "does not work with --aio" --aio
	refused "does not work with --overwrite" --overwrite
	refused "does not work with overwritten" -e task-clock/overwrite/
	refused "does not work with --user-regs" --user-regs=ax
	refused 'no value but "auto"' --unwind=yes
}

test_auto() {
	unwind --unwind=auto -e task-clock/overwrite/ -- true
	expect "dumps" "$(perf evlist -v -i "$dir/data" | grep -c '^task-clock.*STACK_USER')" 1
	unwind --unwind=auto -e task-clock -- true
	expect "dumps" "$(perf evlist -v -i "$dir/data" | grep -c STACK_USER || true)" 0
}

run_cases "$@"
