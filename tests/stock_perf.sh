#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Our perf and the base's read each other's files. The base has no second perf
# to try that with, so this test is not a part of the series.

# shellcheck source=../tools/perf/tests/shell/lib/user_data.sh
. "$(dirname "$0")/../tools/perf/tests/shell/lib/user_data.sh"

dir='' target=''

totals() {
	"$1" report -i "$dir/data" --stdio --no-inline --no-children -g none -F "sample,period,comm${keys-,sym}" 2>&1 |
		grep -E '^# (Samples|Event count)|^ +[0-9]'
}

expect_same_totals() {
	totals perf >"$dir/ours"
	totals perf-stock | diff "$dir/ours" - || fail "perf and perf-stock disagree"
	[ "$(awk '/Event count/ { print $NF }' "$dir/ours" | sort -n | tail -n 1)" -ge 190000000 ] ||
		fail "the sleeps are missing"
}

# The same stacks too, and without a word about anything unknown.
stock_reads_ours() {
	record "$@"
	expect_same_totals
	mv "$dir/sleeps" "$dir/ours"
	reader=perf-stock read_sleeps 2>"$dir/err"
	expect "perf-stock's complaints" "$(cat "$dir/err")" ""
	diff <(grep ";main;" "$dir/ours") <(grep ";main;" "$dir/sleeps") || fail "the stacks differ"
	[ "$(count 'stack ~ /^;__schedule;.*;offcpu.*;main;/')" -ge 10 ] || fail "too few whole stacks"
}

test_stock_reads_dwarf() {
	stock_reads_ours --call-graph dwarf,16384 -- perf test -w offcpu paths 5 10000
}

test_stock_reads_unwound() {
	stock_reads_ours --unwind --call-graph dwarf,defer -- perf test -w offcpu paths 5 10000
}

# It passes over the marks that say why a stack is not whole.
test_stock_reads_unwound_cut_stacks() {
	sample --unwind -e cs -c 1 --call-graph dwarf -- perf test -w deep_stack sleep 200
	stacks >"$dir/ours"
	expect_message "cut at the dump size"
	reader=perf-stock stacks | diff "$dir/ours" - || fail "the stacks differ"
	expect "perf-stock's complaints" "$(cat "$dir/err")" ""
}

test_stock_reads_frame_pointers() {
	stock_reads_ours -- sh -c 'perf test -w offcpu_tree 10 4; sleep 0.2'
}

# The base looks for the ip of a direct sample in the kernel, so leave out the symbols.
expect_same_sums() {
	keys='' expect_same_totals
	read_sleeps
	mv "$dir/sleeps" "$dir/ours"
	reader=perf-stock read_sleeps
	diff <(cut -d ' ' -f 2-5 "$dir/ours") <(cut -d ' ' -f 2-5 "$dir/sleeps") || fail "the samples differ"
}

test_stock_reads_sums() {
	record --off-cpu-thresh 20 -- perf test -w offcpu paths 5 10000
	expect_same_sums
}

# It passes over the lengths, the flags and the record of what was missed, and hands them on.
test_stock_reads_estimates() {
	local output said

	for output in data -; do
		record --off-cpu-rate 10 --call-graph fp,3 -o "${output/data/$dir/data}" -- \
			sh -c 'exec perf test -w offcpu paths 200 500 >/dev/null'
		[ $output = data ] || mv "$dir/out" "$dir/data"
		said=$(expect_message "^off-cpu: ")
		expect_same_totals
		reader=perf-stock read_sleeps 2>"$dir/err"
		expect "perf-stock's complaints" "$(cat "$dir/err")" ""

		perf-stock inject -i "$dir/data" >"$dir/pipe"
		expect "after its inject" "$(perf script -i "$dir/pipe" 2>&1 >/dev/null)" "$said"
	done
}

test_stock_reads_open_sleeps() {
	hang deadlock 3
	record --call-graph dwarf -p "$target" -- sleep 0.2
	expect_same_totals
	reader=perf-stock read_sleeps
	expect "threads in the deadlock" "$(count 'stack ~ /futex.*;waits_lock_(ab|ba);/')" 2
}

test_we_read_stock() {
	perf-stock record --off-cpu --off-cpu-thresh 20 -q -e dummy -N -o "$dir/data" -- \
		perf test -w offcpu paths 5 10000 >/dev/null
	expect_same_sums
}

test_stock_reads_lbr() {
	stock_reads_ours --call-graph lbr -- sh -c 'perf test -w offcpu_tree 10 4; sleep 0.2'
}

# Its off-CPU event claims to have LBR call stacks, and has none.
test_we_read_stock_lbr() {
	perf-stock record --off-cpu --call-graph lbr -q -e dummy -N -o "$dir/data" -- \
		perf test -w offcpu_tree 10 4
	perf evlist -v -i "$dir/data" >"$dir/err"
	expect_message "^offcpu-time.*CALL_STACK"
	read_sleeps
	expect "call paths" "$(count 'stack ~ /offcpu_way.*;main;/')" 10
	perf report -i "$dir/data" --stdio >"$dir/err"
	expect_message offcpu_tree
	perf report -i "$dir/data" -D >/dev/null
}

# attaches PERF LIMIT OPTIONS...: whether it does with no more descriptors than that
attaches() {
	prlimit "--nofile=$2" setpriv --bounding-set=-sys_resource \
		"$1" record -N -o "$dir/data" -e task-clock -p "$target" "${@:3}" true 2>"$dir/err" &&
		! grep -q "Couldn't\|Fail" "$dir/err"
}

test_no_more_descriptors_than_stock() {
	local options low high middle

	perf test -w target sleep 0 50 >"$dir/target" &
	target=$!
	wait_until grep -qs ready "$dir/target"
	mkfifo "$dir/ctl"
	for options in "" "--call-graph dwarf" "--control fifo:$dir/ctl"; do
		low=50 high=$((200 * $(nproc)))
		# shellcheck disable=SC2086
		while middle=$(((low + high) / 2)); [ $middle != $low ]; do
			if attaches perf-stock $middle $options; then high=$middle; else low=$middle; fi
		done
		expect_between "perf-stock's descriptors with '$options'" $high 51 $((51 * $(nproc) + 32))
		# shellcheck disable=SC2086
		attaches perf $high $options || fail "perf needs more: $(cat "$dir/err")"
	done
}

# stock_reads_injected MARKER LEAST: as a file and through a pipe, without a word
stock_reads_injected() {
	local joined

	stacks | grep ";$1;" | sort >"$dir/ours"
	expect_at_least "stacks" "$(grep -c ';main;' "$dir/ours")" "$2"
	perf inject -i "$dir/data" -o "$dir/file"
	perf inject -i "$dir/data" >"$dir/pipe"

	for joined in file pipe; do
		reader=perf-stock input=$dir/$joined stacks | grep ";$1;" | sort | cmp "$dir/ours" - ||
			fail "the stacks differ in the $joined"
		# No perf inject moves the features of a pipe to the header of a file.
		expect "perf-stock's complaints about the $joined" \
			"$(grep -v 'missing HEADER_NRCPUS' "$dir/err")" ""
	done
}

test_stock_reads_injected_dwarf() {
	sample -z --call-graph dwarf,defer "${faults[@]}"
	stock_reads_injected known_calls_faults 80
}

test_stock_reads_injected_long_stacks() {
	output=- try_sample -z --off-cpu -e cs -c 1 --call-graph dwarf,defer -- \
		perf test -w deep_stack sleep 200 >"$dir/data"
	stock_reads_injected deep_stack_leaf 10
}

test_stock_reads_injected_off_cpu_frames() {
	record --user-data -- perf test -w offcpu_tree 10 4
	stock_reads_injected offcpu_tree 10
}

test_stock_reads_injected_deferred_callchains() {
	perf-stock record -q -N --call-graph fp,defer -o "$dir/data" "${faults[@]}"
	stock_reads_injected known_calls_faults 80
}

# Deferral is opt-in, and a pipe's list of features ends on a number that has grown.
test_pipes_without_deferral() {
	local pair

	for pair in perf:perf-stock perf-stock:perf; do
		"${pair%:*}" record -q -N -g -o - "${faults[@]}" >"$dir/data"
		expect "stacks in $pair" "$(reader=${pair#*:} fault_stacks | wc -l)" "$nr_faults"
		expect "complaints in $pair" "$(cat "$dir/err")" ""
	done
}

run_cases "$@"
