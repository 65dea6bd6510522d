#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: what the file says of its numbers (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

target=''

# Each of the workload's 5 sleeps has more frames than the limit of 40.
cutting=(--call-graph "fp,40" -- perf test -w offcpu_tree 5 60)

# said READER ARGS...: the "off-cpu:" messages that the reader prints
said() {
	perf "$@" 2>&1 >/dev/null | grep '^off-cpu:' || true
}

# number_in PATTERN: the number for the %d in it, in the lines of stdin
number_in() {
	sed -En "s/^off-cpu: ${1/\%d/([0-9]+)}.*/\\1/p"
}

# waits PROGRAM: awk on the samples, with tid, period, state, runnable, len and flags
waits() {
	script -F tid,period,event,wait,runnable,wait_length,wait_flags 2>/dev/null |
		awk '{ tid = $1; period = $2; state = $4; runnable = $5 }
		     { len = $6; flags = $7 }'" $1"
}

# On a budget that skips most of its 600 sleeps.
record_weighted() {
	record --off-cpu-rate 10 "$@" -- perf test -w offcpu paths 300 500
}

test_whole_recording_says_nothing() {
	need_sample_per_sleep
	record -- perf test -w offcpu paths 5 10000
	expect_no_message "off-cpu:"
	expect "perf script" "$(said script -i "$dir/data")" ""
	perf report --stdio -i "$dir/data" >"$dir/report" 2>"$dir/err"
	expect_no_message "off-cpu:"
	expect "estimates" "$(grep -c Estimated "$dir/report")" 0
	expect "weighted samples" "$(waits 'len != period || flags ~ /weighted/')" ""
	expect_at_least "whole sleeps of 30 ms" \
		"$(waits 'len >= 29000000 && flags == "none"' | wc -l)" 5
}

test_every_reader_says_it_once() {
	local cut line reader

	need_sample_per_sleep
	record "${cutting[@]}"
	line=$(grep '^off-cpu:' "$dir/err")
	cut=$(count 'gsub(/;/, "", stack) == 41')
	expect "the recorder" "${line%%.*}" "off-cpu: $cut stacks reached the limit of 40 frames"

	for reader in script "report --stdio" "annotate --stdio -s none" "inject -o $dir/injected" \
		      "inject -b -o $dir/with_ids" "data convert --to-json $dir/json"; do
		# shellcheck disable=SC2086
		expect "perf $reader" "$(said $reader -i "$dir/data")" "$line"
	done

	perf inject -i "$dir/data" >"$dir/pipe" 2>/dev/null
	for input in injected with_ids pipe; do
		expect "after perf inject, $input" "$(said script -i "$dir/$input")" "$line"
	done
}

test_every_output_has_it() {
	local options

	need_sample_per_sleep
	need_dwarf
	for options in -z --threads --aio --overwrite "--unwind --call-graph dwarf" \
		       "-o -" "-z -o -"; do
		rm -rf "$dir/data"
		# shellcheck disable=SC2086
		try_record --off-cpu-rate 10 $options -- \
			sh -c 'exec perf test -w offcpu paths 100 500 >/dev/null'
		[[ $options != *"-o -" ]] || mv "$dir/out" "$dir/data"
		expect_at_least "sleeps with $options" \
			"$(number_in 'sampled [0-9]+ of %d' <"$dir/err")" 200
		expect "with $options" "$(said script -i "$dir/data")" \
			"$(grep ^off-cpu: "$dir/err")"
	done
}

nr_files_is() {
	[ "$(find "$dir" -name 'data.2*' | wc -l)" = "$1" ]
}

test_each_file_has_its_share() {
	local file paths recorder files=0 shares=''

	need_sample_per_sleep
	mkfifo "$dir/input"
	# shellcheck disable=SC2016
	perf record --off-cpu -e dummy --no-bpf-event -N -o "$dir/data" --switch-output \
		--call-graph fp,60 -- sh -c '
		while read -r paths; do
			perf test -w offcpu_tree $paths 80
			touch "$0/slept$paths"
		done <"$0/input"' "$dir" 2>"$dir/err" &
	recorder=$!

	exec 3<>"$dir/input"
	for paths in 3 0 5; do
		echo $paths >&3
		wait_until test -e "$dir/slept$paths"
		kill -USR2 $recorder
		wait_until nr_files_is $((++files))
	done
	exec 3>&-
	wait $recorder

	for file in "$dir"/data.2*; do
		shares+="[$(said script -i "$file" | number_in '%d stacks reached')]"
	done
	expect "cut stacks in each file" "$shares" "[3][][5][]"
	expect_message " 8 stacks reached the limit of 60 frames"
}

has_five_cut_stacks() {
	[ "$(said script -i "$dir/out" | number_in '%d stacks reached')" = 5 ]
}

test_killed_recorder() {
	local recorder

	need_sample_per_sleep
	mkfifo "$dir/input"
	# shellcheck disable=SC2016
	perf record --off-cpu -e dummy --no-bpf-event -o - --call-graph fp,60 -- \
		sh -c 'perf test -w offcpu_tree 5 80; read -r _ <"$0"' "$dir/input" >"$dir/out" &
	recorder=$!
	# The workload ends when this case does.
	exec 3<>"$dir/input"
	wait_until has_five_cut_stacks
	kill -KILL $recorder
	wait $recorder || true
	has_five_cut_stacks || fail "the file has forgotten"
}

test_weighted_samples() {
	local percent

	need_sample_per_sleep
	record_weighted
	expect_at_least "sleeps" "$(number_in 'sampled [0-9]+ of %d' <"$dir/err")" 600
	expect_at_least "weighted samples" "$(waits 'flags ~ /weighted/' | wc -l)" 1
	expect "samples whose flag is wrong" "$(waits '(flags ~ /weighted/) != (period != len)')" ""

	percent=$(waits '{ all += period; own += len }
			 END { printf "%.2f", 100 * (all - own) / all }')
	perf report --stdio -i "$dir/data" >"$dir/report" 2>"$dir/err"
	expect "perf report's estimate" \
		"$(awk '/^# Estimated:/ { print $3 }' "$dir/report")" "$percent%"
	expect_message "^off-cpu: sampled"
}

test_tui() {
	need_sample_per_sleep
	need python3
	perf check feature -q libslang || skip "needs the TUI"
	record_weighted --call-graph fp,3

	python3 - "$dir/data" <<-'EOF' || fail "the TUI does not say it"
		import os, pty, signal, sys
		pid, tty = pty.fork()
		if not pid:
		    os.environ.update(TERM="vt100", LINES="25", COLUMNS="80")
		    os.execvp("perf", ["perf", "report", "--tui", "-i", sys.argv[1]])
		def expect(*texts, then=b""):
		    screen = b""
		    while not all(text in screen for text in texts):
		        screen += os.read(tty, 4096)
		    os.write(tty, then)
		signal.alarm(120)
		expect(b"the limit of 3 frames", b"perf_event_max_stack", b"Press", then=b"\r")
		expect(b"offcpu-time", b"Estimated:")
		os.kill(pid, signal.SIGKILL)
	EOF
}

# flags_of ROLE: those of its samples, in order
flags_of() {
	waits "$(role "$1")"' { printf "%s ", flags }'
}

test_flags_at_the_edges() {
	need_sample_per_sleep
	hang edges 3
	attach -p "$target"
	control enable
	echo >"$dir/input"
	wait_until grep -q late "$dir/roles"
	wait_until threads_asleep "$target" 3
	sleep 0.5
	control disable
	enable_for 0.1
	detach

	expect "the thread that slept throughout" "$(flags_of always)" \
		"unfinished,began_before unfinished,began_before "
	[[ $(flags_of early) == "began_before "* ]] || fail "the one that woke: $(flags_of early)"
	[[ " $(flags_of late)" == *" unfinished "'unfinished,began_before ' ]] ||
		fail "the one that fell asleep: $(flags_of late)"
	expect "lengths that are not the period" "$(waits 'len != period')" ""
}

# Every interface to the samples must give the same fields as perf script, including "unknown".
expect_same_fields() {
	local module way

	module=$(dirname "$(realpath "$(command -v perf)")")/python
	PYTHONPATH=$module python3 -c 'import perf' || skip "needs perf's Python module"
	perf check feature -q libpython || skip "needs Python"
	waits '{ print period, state, runnable, len, flags }' >"$dir/expected"
	expect_at_least "samples" "$(wc -l <"$dir/expected")" 2

	cat >"$dir/fields.py" <<-EOF
		import json, sys
		KEYS = "period", "wait", "runnable", "wait_length", "wait_flags"
		def show(get):
		    print(*("unknown" if get(key) is None else get(key) for key in KEYS))
		def process_event(event):
		    show(event["sample"].get)
		def from_module(event):
		    show(lambda key: getattr(event, key.replace("period", "sample_period")))
		if sys.argv[-1] == "module":
		    import perf
		    perf.session(perf.data("$dir/data"), sample=from_module).process_events()
		elif sys.argv[-1] == "json":
		    for sample in json.load(open("$dir/json"))["samples"]:
		        show(sample.get)
	EOF
	perf data convert -f -i "$dir/data" --to-json "$dir/json"
	perf script -i "$dir/data" -s "$dir/fields.py" >"$dir/from_script"
	for way in module json; do
		PYTHONPATH=$module python3 "$dir/fields.py" $way >"$dir/from_$way"
	done
	for way in script module json; do
		diff "$dir/expected" "$dir/from_$way" || fail "the fields differ in the $way"
	done
}

test_python_and_json() {
	need_sample_per_sleep
	record_weighted
	expect_same_fields

	record --off-cpu-thresh 20 -- perf test -w offcpu paths 2 10000
	expect "what the summing mode knows" \
		"$(waits '{ print state, runnable, len, flags }' | tr ' ' '\n' | sort -u)" unknown
	expect_same_fields
}

test_overwrite() {
	local busy from quiet

	need_sample_per_sleep
	[ "$(nproc)" -ge 2 ] || skip "needs two CPUs"
	[ "$(getconf PAGESIZE)" = 4096 ] || skip "needs small pages"
	record --overwrite -m 256 -- perf test -w offcpu paths 5 1000
	expect_no_message "wrapped"

	# The second sleeps 100 times as often, and goes on until the first is done.
	# shellcheck disable=SC2016
	record --overwrite -m 16 --off-cpu-rate 100000 -- sh -c '
		taskset -c 1 perf test -w offcpu paths 1000000 500 & busy=$!
		taskset -c 0 perf test -w offcpu paths 15 50000; kill $busy'
	expect_message "^off-cpu: 1 ring wrapped"
	expect "perf script" "$(said script -i "$dir/data")" "$(grep ^off-cpu: "$dir/err")"
	from=$(sed -n "s/.*--time '\(.*\),'.*/\1/p" "$dir/err")

	script --ns -F cpu,time,event --show-task-events --show-mmap-events >"$dir/all"
	busy=$(awk '$1 == "[001]" && $2 + 0 { sub(/:/, "", $2); print $2; exit }' "$dir/all")
	expect "where the ring that wrapped begins" "$from" "$busy"
	quiet=$(grep -c '^\[000\].*offcpu-time' "$dir/all")
	expect_at_least "samples in the other ring" "$quiet" 30
	expect_between "those of them in the complete span" \
		"$(script --time "$from," -F cpu,event | grep -c '^\[000\]')" 1 $((quiet - 15))
}

test_sums_that_cross_the_edges() {
	hang edges 3
	attach --off-cpu-thresh 500 -p "$target"
	control enable
	echo >"$dir/input"
	wait_until grep -q late "$dir/roles"
	wait_until threads_asleep "$target" 3
	sleep 1
	control disable
	detach

	said script -i "$dir/data" | diff - <(grep ^off-cpu: "$dir/err") || fail "the file differs"
	expect_message "left out 3 sleeps that had begun before"
	expect_message "left out 2 sleeps, worth .* that had not ended"
	# shellcheck disable=SC2154
	expect_between "their milliseconds" "$(number_in '.*worth %d.* not ended' <"$dir/err")" \
		1800 $((2 * most / 1000000))
}

test_sums_without_a_whole_stack() {
	local stackless

	record --off-cpu-thresh 500 -- perf test -w offcpu_tree 7 60
	expect_message " 7 stacks reached the limit of 32 frames"

	# About 30 of these collide in a table of 131,072.
	record --off-cpu-thresh 500 -- perf test -w offcpu_tree 3000 4
	expect_between "sums without a stack" "$(count 'stack == ";"')" 1 4

	# A sleep late in exit() has no stack to lose. Its sum is a separate one, and not counted.
	stackless=$(sleeps 'stack == ";"' | awk '
		{ for (i = 0; i < 2 ^ (NR - 1); i++) ns[2 ^ (NR - 1) + i] = ns[i] + $5 }
		END { for (i = 1; i < 2 ^ NR; i++) printf "%.3f\n", ns[i] / 1e6 }' | paste -sd '|')
	expect_message "summed [0-9]+ sleeps, worth ($stackless) ms"
}

test_direct_samples_that_are_lost() {
	local lost

	[ "$(getconf PAGESIZE)" = 4096 ] || skip "needs small pages"
	# perf cannot read its ring of one page while it is stopped.
	# shellcheck disable=SC2016
	record --off-cpu-thresh 2 -m 1 -- \
		sh -c 'kill -STOP $PPID; perf test -w offcpu paths 100 3000; kill -CONT $PPID'
	lost=$(said script -i "$dir/data" | number_in 'lost %d samples')
	expect_between "samples that were lost" "$lost" 100 230
	expect_at_least "their milliseconds" \
		"$(number_in 'lost .* worth %d' <"$dir/err")" $((2 * lost))
}

run_cases "$@"
