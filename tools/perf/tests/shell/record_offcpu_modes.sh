#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: filters and other options, in both modes (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# shellcheck disable=SC2034
target='' least=0 most=0 cgroup=''

in_all_modes() {
	"$@"
	"$@" --off-cpu-thresh 500
	"$@" --off-cpu-thresh 0
}

# Events with equal sample types have PERF_SAMPLE_ID, and not PERF_SAMPLE_IDENTIFIER.
beside_a_tracepoint() {
	perf record -e sched:sched_switch --off-cpu "$@" -q -N -o "$dir/data" -- sleep 0.1
	read_sleeps
	expect_at_least "time" "$(total 'comm == "sleep"')" 90000000
	expect_at_least "switches" "$(script -F event | grep -c sched_switch)" 1
}

test_beside_a_tracepoint() {
	[ -d /sys/kernel/tracing/events/sched ] || skip "needs scheduler tracepoints"
	in_all_modes beside_a_tracepoint
}

test_full_summed_stacks() {
	record --off-cpu-thresh 500 --all-cgroups -- perf test -w offcpu_tree 10 60
	# The paths differ only further out. A page fault on the way in is another sleep.
	expect "frames in each sum of the sleeps at the end" \
		"$(sleeps 'stack ~ /^;syscall;.*offcpu_way/ { print gsub(/;/, "", stack) - 1 }')" 32
}

test_direct_sample_has_a_symbol() {
	record --off-cpu-thresh 0 -- perf test -w offcpu_tree
	perf report -i "$dir/data" --stdio --no-children -g none -s sym >"$dir/report"
	grep -q '\[\.\] syscall' "$dir/report" || fail "no symbol in: $(cat "$dir/report")"
}

one_user() {
	record -u 65534 "$@" -- sh -c '
		setpriv --reuid 65534 sh -c "sleep 0.2; echo theirs \$\$" &
		sleep 0.2 & echo ours $!; wait'
	expect_at_least "the user's time" "$(total "pid == $(printed theirs)")" 190000000
	expect "samples of root" "$(count "pid == $(printed ours)")" 0
}

test_user() {
	need setpriv
	in_all_modes one_user
}

cgroup_and_descendants() {
	local group

	attach -G "${cgroup##*/}/a" -a "$@"
	control enable
	for group in a a/b/c other; do
		in_cgroup $group sleep 0.2 &
		echo "$group $!"
		wait $!
	done >"$dir/pids"
	detach

	cp "$dir/pids" "$dir/out"
	expect_at_least "time in the cgroup" "$(total "pid == $(printed a)")" 190000000
	expect_at_least "time below it" "$(total "pid == $(printed a/b/c)")" 190000000
	expect "samples beside it" "$(count "pid == $(printed other)")" 0
}

test_cgroup() {
	make_cgroup
	mkdir "$cgroup/a"
	in_all_modes cgroup_and_descendants
}

process_by_any_thread() {
	record -p "$(awk '$1 == "offcpu_long" { print $3 }' "$dir/roles")" "$@" -- sleep 0.3
	expect_at_least "threads" "$(sleeps "pid == $target { print tid }" | sort -u | wc -l)" 2
}

test_pid_of_a_thread() {
	perf test -w offcpu threads 100000 >"$dir/roles" &
	target=$!
	wait_until threads_asleep $target 3
	in_all_modes process_by_any_thread
}

# The threads sleep nearly all the time.
only_while_enabled() {
	local tid

	attach -p $target "$@"
	sleep 0.5
	enable_for 0.5
	sleep 1
	enable_for 0.5
	sleep 0.5
	detach
	for tid in $(cut -d ' ' -f 3 "$dir/roles"); do
		expect_between "time" "$(total "tid == $tid")" $((least / 2)) $most
	done
}

test_control() {
	perf test -w offcpu threads 100000 >"$dir/roles" &
	target=$!
	wait_until threads_asleep $target 3
	in_all_modes only_while_enabled
}

other_outputs() {
	try_record "$@" -o - -- sleep 0.1
	input=- read_sleeps <"$dir/out"
	expect_at_least "time in a pipe" "$(total 'comm == "sleep"')" 90000000

	record "$@" -z -- sleep 0.1
	expect_at_least "time with -z" "$(total 'comm == "sleep"')" 90000000

	record "$@" --threads -- sleep 0.1
	expect_at_least "time with --threads" "$(total 'comm == "sleep"')" 90000000
	rm -r "$dir/data"
}

test_other_outputs() {
	in_all_modes other_outputs
}

# The file may grow to about 64 KiB, and the sums take several times that.
test_sums_do_not_fit() {
	wrapper=(sh -c 'trap "" XFSZ; ulimit -f 128; exec "$@"' sh)
	! try_record --off-cpu-thresh 500 -- perf test -w offcpu_tree 2000 20 ||
		fail "perf record succeeded"
	expect_message "failed to write perf data"
}

run_cases "$@"
