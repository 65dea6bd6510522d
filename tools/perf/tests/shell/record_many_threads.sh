#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record: more threads than fit in one record (exclusive)

# shellcheck source=lib/cases.sh
. "$(dirname "$0")/lib/cases.sh"

# More than a PERF_RECORD_THREAD_MAP holds, and with more ids than a PERF_RECORD_HEADER_ATTR.
nr_threads=${PERF_TEST_ATTACHED:-$(($(nproc) > 2 ? 3000 : 8400 / $(nproc)))}

# Sets $pid. Only the first thread runs.
start_target() {
	perf test -w target spin 0 $((nr_threads - 1)) >"$dir/target" &
	pid=$!
	wait_until grep -q ready "$dir/target"
}

record() {
	perf record --no-bpf-event -N -e task-clock/name=ticks/u -F 100 -p $pid "$@" -- sleep 1 \
		2>"$dir/err" || fail "perf record failed: $(cat "$dir/err")"
}

# expect_whole FILE
expect_whole() {
	perf script -i "$1" --show-task-events -F tid,event >"$dir/out" 2>"$dir/err" ||
		fail "perf script failed: $(cat "$dir/err")"
	expect "messages" "$(cat "$dir/err")" ""
	expect "named threads" "$(grep -c "COMM: .*:$pid/" "$dir/out")" "$nr_threads"
	expect_at_least "samples" "$(grep -c "^ *$pid  *ticks:" "$dir/out")" 10
	expect "events" "$(perf evlist -i "$1" | grep -vc dummy)" 1
}

test_file() {
	start_target
	record -o "$dir/data"
	expect_whole "$dir/data"
}

test_pipe() {
	start_target
	record -o - >"$dir/pipe"
	expect_whole "$dir/pipe"
	perf report -i "$dir/pipe" --header-only >"$dir/out"
	grep -q "^# event : name = ticks" "$dir/out" || fail "the header lacks the names"

	perf inject -b -i "$dir/pipe" >"$dir/data"
	expect_whole "$dir/data"
}

test_stat() {
	start_target
	perf stat record -o "$dir/data" -e task-clock -p $pid -- sleep 0.5 2>/dev/null
	perf script -i "$dir/data" 2>"$dir/err" | awk '$2 + 0 { print $2 }' |
		sort -u >"$dir/counted"
	expect "messages" "$(cat "$dir/err")" ""
	find "/proc/$pid/task" -mindepth 1 -maxdepth 1 -printf '%f\n' | sort |
		cmp - "$dir/counted" || fail "these are not the threads of the target"
	perf stat report -i "$dir/data" 2>&1 | grep task-clock || fail "perf stat report failed"
}

test_long_name() {
	! perf record -o - -e "dummy/name=$(printf 'x%.0s' $(seq 66000))/" true \
		>/dev/null 2>"$dir/err" || fail "perf record succeeded"
	expect_message "EVENT_DESC is too large for a pipe"
	expect_message "name or unit of an event does not fit in a record"
}

run_cases "$@"
