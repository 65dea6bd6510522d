#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf inject, perf data, gecko: off-CPU samples have their weight (exclusive)

# shellcheck source=lib/three_parts.sh
. "$(dirname "$0")/lib/three_parts.sh"

tests=$(dirname "$0")
both=(-e cpu-clock -F 200 --call-graph dwarf)

# script_stacks FILE: see beneath()
script_stacks() {
	perf script -i "$1" --no-inline -F period,event,ip,sym |
		awk -v RS= -F '\n' '{
			split($1, head, " ")
			stack = ";"
			for (i = 2; i <= NF; i++) {
				split($i, frame, " ")
				stack = stack frame[2] ";"
			}
			print head[2], head[1], stack
		}' >"$dir/stacks"
}

# Rename the event, so that perf ignores its raw data and reads it as other programs do.
disguise() {
	LC_ALL=C sed s/offcpu-time/unknown-one/g "$1" >"$dir/disguised"
}

# expect_published FILE [OPTIONS...]: the ordinary sample fields match the raw data
expect_published() {
	local options=(--no-inline -F "pid,tid,time,period,ip" "${@:2}")

	disguise "$1"
	diff <(perf script -i "$1" "${options[@]}") \
		<(perf script -i "$dir/disguised" "${options[@]}")
}

# expect_published_parts FILE
expect_published_parts() {
	expect_published "$1"
	script_stacks "$dir/disguised"
	expect_parts unknown-one cpu-clock
}

test_inject() {
	record_parts "${both[@]}"
	perf inject -i "$dir/data" -o "$dir/once" 2>"$dir/err"
	expect "messages" "$(cat "$dir/err")" ""
	expect_published_parts "$dir/once"
	expect_published "$dir/once" -G

	perf inject -i "$dir/once" -o "$dir/twice"
	diff <(perf script -i "$dir/twice" --no-inline) <(perf script -i "$dir/data" --no-inline)
}

test_inject_converts_through_pipes() {
	record_parts "${both[@]}"
	perf inject -i "$dir/data" | perf inject --convert-callchain >"$dir/converted"
	! perf evlist -v -i "$dir/converted" | grep STACK_USER || fail "the dumps are still there"
	expect_published_parts "$dir/converted"
}

test_inject_deferred_and_compressed() {
	perf check feature -q zstd || skip "needs zstd"
	for mode in dwarf,defer fp; do
		try_record -z --call-graph $mode -- perf test -w deep_stack sleep 20 5
		perf inject -i "$dir/data" -o "$dir/$mode"
		expect_published "$dir/$mode"
		script_stacks "$dir/disguised"
		expect_at_least "time with $mode" "$(beneath schedule unknown-one)" 18
	done
}

# The event of the summing mode is recorded without a callchain.
test_inject_adds_fields() {
	need_dwarf
	try_record --off-cpu-thresh 10 -g --no-period -o - -- sh -c 'sleep 0.05; sleep 0.002'
	mv "$dir/out" "$dir/pipe"
	perf inject <"$dir/pipe" >"$dir/pipe-to-pipe"
	perf inject -o "$dir/pipe-to-file" <"$dir/pipe"

	for file in pipe-to-pipe pipe-to-file; do
		disguise "$dir/$file"
		perf script -i "$dir/disguised" -G -F comm,period,event >"$dir/periods"
		expect_at_least "microseconds of sleep" \
			"$(awk '$1 == "sleep" { ns += $2 } END { printf "%.0f", ns / 1e3 }' \
				"$dir/periods")" 45000
		perf script -i "$dir/disguised" -F event,ip,sym | grep -i nanosleep
	done
}

test_inject_makes_room() {
	need_dwarf
	need_sample_per_sleep
	try_record --call-graph dwarf,65528 -- perf test -w deep_stack sleep 20 5 100
	perf inject -i "$dir/data" -o "$dir/shallow" 2>"$dir/err"
	expect_no_message 'no room'
	expect_published "$dir/shallow"

	# Here the dump is full, and perf must not lose a byte of it.
	try_record --call-graph dwarf,65528 -- perf test -w deep_stack sleep 20 1000 100
	perf inject -i "$dir/data" -o "$dir/deep" 2>"$dir/err"
	expect_message 'no room for a second copy'
	diff <(perf script -i "$dir/deep" --no-inline) <(perf script -i "$dir/data" --no-inline)
}

test_unwind() {
	record_parts "${both[@]}" --unwind
	expect_published_parts "$dir/data"
}

test_unwind_summed() {
	need_dwarf
	try_record --off-cpu-thresh 10 --call-graph dwarf --unwind -- sleep 0.05
	expect_published "$dir/data"
	script_stacks "$dir/disguised"
	expect_at_least "time of sleep" "$(awk '{ ns += $2 } END { printf "%.0f", ns / 1e6 }' \
		"$dir/stacks")" 45
}

# describe FILE: what it says of its events, its machine and its binaries
describe() {
	perf script -i "$1" -F comm,event,trace
	perf report -i "$1" --header-only -I | grep -E '^# (hostname|os release|cpudesc|sibling)'
	perf evlist -i "$1"
	perf buildid-list -H -i "$1" | sort
}

test_pipes_keep_the_header() {
	local host

	perf check feature -q libtraceevent || skip "needs libtraceevent"
	perf record -q --no-bpf-event -N --no-buildid-mmap -e sched:sched_switch -o "$dir/local" \
		-- sleep 0.01

	# Make it the file of another machine, whose tracepoint has a field of another name.
	host=$(uname -n)
	LC_ALL=C sed "s/prev_prio/that_prio/g; s/${host}\x00/${host//?/x}\x00/g" "$dir/local" \
		>"$dir/data"
	describe "$dir/data" >"$dir/expected"
	grep "hostname : ${host//?/x}$" "$dir/expected"
	perf data convert -i "$dir/data" --to-json "$dir/data.json"
	grep -q that_prio "$dir/data.json"

	perf inject -i "$dir/data" | perf inject | perf inject -o "$dir/back"
	describe "$dir/back" | diff - "$dir/expected"

	perf inject -i "$dir/data" | perf inject -b | perf data convert -i - --to-json "$dir/json"
	expect "samples with that field" "$(grep -c that_prio "$dir/json")" \
		"$(grep -c that_prio "$dir/data.json")"
}

test_pipe_cut_in_its_tracepoints() {
	local at

	perf check feature -q libtraceevent || skip "needs libtraceevent"
	perf record -q --no-bpf-event -e sched:sched_switch -o - -- true >"$dir/pipe"
	at=$(grep -abo -m 1 header_page "$dir/pipe" | cut -d : -f 1)
	! head -c "$at" "$dir/pipe" | perf inject -o "$dir/data" 2>"$dir/err" ||
		fail "exit status 0"
	expect_message 'formats of the tracepoints are damaged or cut short'
}

# read_export FORMAT: from $dir/FORMAT into $dir/stacks
read_export() {
	need python3
	python3 "$tests/lib/read_exports.py" "$1" "$dir/$1" >"$dir/stacks"
}

test_json() {
	record_parts "${both[@]}"
	perf data convert -i "$dir/data" --to-json "$dir/json"
	read_export json
	expect_parts offcpu-time cpu-clock
}

test_gecko() {
	perf check feature -q libpython || skip "needs libpython"
	record_parts "${both[@]}"
	export PERF_EXEC_PATH=${PERF_EXEC_PATH:-$tests/../..}
	perf script -i "$dir/data" -s "$PERF_EXEC_PATH/scripts/python/gecko.py" \
		-- --save-only "$dir/gecko"
	read_export gecko
	expect_parts offcpu-time cpu-clock
	expect "CPU time in the track of waits" "$(beneath spin_on_cpu offcpu-time)" 0
}

to_pprof() {
	perf check feature -q zlib || skip "needs zlib"
	perf data convert -f -i "$dir/data" --to-pprof "$dir/pprof"
	read_export pprof
}

test_pprof() {
	local perf line

	record_parts "${both[@]}"
	to_pprof
	expect_parts '^off_cpu$' '^cpu$'
	grep -x '# types cpu/nanoseconds off_cpu/nanoseconds' "$dir/stacks"
	grep -x '# default off_cpu' "$dir/stacks"
	grep -E ';one_long_wait;.* thread=perf wait=sleep pid=([0-9]+) tid=\1$' "$dir/stacks"
	expect_at_least "duration" "$(awk '$2 == "duration" { printf "%.0f", $3 / 1e6 }' \
		"$dir/stacks")" 2700

	perf=$(realpath "$(command -v perf)")
	expect "first mapping" "$(grep -m 1 '^# mapping' "$dir/stacks")" \
		"# mapping $perf $(perf buildid-list -i "$perf")"

	# Expect the line of the call, not the line that it returns to.
	[ -e "$tests/../workloads/three_parts.c" ] || return 0
	line=$(grep -n 'usleep(msecs' "$tests/../workloads/three_parts.c" | cut -d : -f 1)
	grep "^# location one_long_wait .*/three_parts.c:$line$" "$dir/stacks"
}

test_pprof_other_events() {
	perf record -q --no-bpf-event -N -o "$dir/data" \
		-e task-clock,cpu-clock,page-faults/period=1/ \
		-- perf test -w inlineloop 1
	to_pprof
	grep -E '^# types cpu/nanoseconds off_cpu/nanoseconds .*page-faults.*/count' "$dir/stacks"
	grep -E '^# types .* cpu-clock/nanoseconds' "$dir/stacks"
	grep -x '# default cpu' "$dir/stacks"
	grep -E '^# location leaf \S+ middle \S+ parent \S+$' "$dir/stacks" | sed -n 1p

	for pair in cpu:task-clock cpu-clock:cpu-clock page-faults/period=1/:page-faults; do
		expect "$pair" \
			"$(awk -v type="${pair%:*}" '$1 == type { n += $2 }
				END { printf "%.0f", n }' "$dir/stacks")" \
			"$(perf script -i "$dir/data" -F event,period |
				awk "/${pair#*:}/"' { n += $1 } END { printf "%.0f", n }')"
	done
}

test_pprof_names() {
	local program=$dir/$'\xff"\e[m\xc3\xa9;\xe2\x82'

	cp "$(command -v bash)" "$program"
	try_record -g -- "$program" -c 'read -t 0.05 <> <(:); true'
	to_pprof
	grep -F ' thread=?"?[mé;?? wait=sleep' "$dir/stacks"
}

test_pprof_refusals() {
	perf check feature -q zlib || skip "needs zlib"
	try_record -- sleep 0.01
	cp "$dir/data" "$dir/copy"

	refused() {
		! perf data convert -i "$dir/data" --to-pprof "${@:2}" 2>"$dir/err" ||
			fail "exit status 0 for ${*:2}"
		expect_message "$1"
	}
	refused 'exists. Use --force' "$dir/copy"
	refused 'is a recording' "$dir/data" -f
	refused 'No space left' /dev/full -f
	refused 'No such file' "$dir/none/pprof"
	refused 'one of --to-ctf' "$dir/pprof" --to-json "$dir/json"
	refused 'Leave out --all' "$dir/pprof" --tod
	cmp "$dir/data" "$dir/copy"
}

run_cases "$@"
