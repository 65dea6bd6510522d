#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record: options as people type them (exclusive)

# shellcheck source=lib/cases.sh
. "$(dirname "$0")/lib/cases.sh"

try_record() {
	"${wrapper[@]}" perf record --no-bpf-event -N -o "$dir/data" "$@" >/dev/null 2>"$dir/err"
}

record() {
	try_record "$@" || fail "perf record failed: $(cat "$dir/err")"
}

# refused MESSAGE OPTION...
refused() {
	! try_record "${@:2}" true || fail "perf record took ${*:2}"
	expect_message "$1"
}

# attr NAME: of the first event
attr() {
	perf evlist -f -v -i "$dir/data" | sed -n "1s/.* $1: \([^,]*\).*/\1/p"
}

after_case() {
	[ -z "${paranoid:-}" ] || echo "$paranoid" >/proc/sys/kernel/perf_event_paranoid
}

# From here on, record as nobody, with the kernel's default restrictions.
become_ordinary_user() {
	need setpriv
	paranoid=$(cat /proc/sys/kernel/perf_event_paranoid)
	echo 2 >/proc/sys/kernel/perf_event_paranoid
	chmod 777 "$dir"
	cp "$(command -v perf)" "$dir"
	wrapper=(setpriv --reuid 65534 --regid 65534 --clear-groups env HOME="$dir" PATH="$dir")
}

# expect_user_stacks OPTION...: each sample in the workload's loop has its callers
expect_user_stacks() {
	local all

	echo "with $*"
	record -F 100 "$@" -- perf test -w leafloop 1
	stacks -f | { grep '^;leaf;' || true; } >"$dir/stacks"
	all=$(wc -l <"$dir/stacks")
	expect_at_least "samples" "$all" 5
	expect "whole stacks" "$(grep -c ';leafloop;.*;main;' "$dir/stacks")" "$all"
}

test_ordinary_user() {
	need_dwarf
	become_ordinary_user
	expect_user_stacks -g
	expect_user_stacks -e cpu-clock:u -g
	expect "name" "$(perf evlist -f -i "$dir/data" | head -n 1)" cpu-clock:u
	expect_user_stacks -e cpu-clock --call-graph dwarf
	expect_user_stacks -e cpu-clock --call-graph dwarf,defer
	if [ "$(uname -m)" = x86_64 ]; then
		expect_user_stacks -e cpu-clock --call-graph dwarf,defer --unwind
	fi
	refused "perf_event_paranoid" -e cpu-clock -g --kernel-callchains
}

test_call_graph() {
	local pair

	for pair in DWARF=8192 dwarf,4095=4096 dwarf,0x1000=4096 dwarf,32k=32768 \
		    Dwarf,16K=16384 dwarf,63KiB=64512; do
		record -e cs --call-graph "${pair%=*}" true
		expect "${pair%=*}" "$(attr sample_stack_user)" "${pair#*=}"
	done
	record -e cs --call-graph FP,32 true
	expect "FP,32" "$(attr sample_max_stack)" 32

	refused "size \(max 65528\): 256k" --call-graph dwarf,256k
	refused "size \(max 65528\)" --call-graph dwarf,18014398509481985k
	refused "'32x' is not a size" --call-graph dwarf,32x
	refused "'junk' is not a number of frames" --call-graph fp,junk
	refused "Unexpected 'junk'" --call-graph dwarf,8k,junk
	refused "Use fp, dwarf or lbr" --call-graph dwarves
}

# Count the sleeps of 50 ms or more that were sampled, not summed. Sums have timestamps near the
# maximum.
long_samples() {
	perf script -i "$dir/data" -G -F time,period |
		awk '$1 + 0 < 18446744000 && $2 >= 50000000' | wc -l
}

test_off_cpu_thresh() {
	local pair

	perf check feature -q bpf_skeletons || skip "needs BPF skeletons"
	refused "'1h' is not a time" --off-cpu --off-cpu-thresh 1h
	refused "'-1' is not a time" --off-cpu --off-cpu-thresh -1
	refused "too long a time" --off-cpu --off-cpu-thresh 99999999999s

	for pair in 0.5=1 1ms=1 50000us=1 50.5s=0; do
		record -e dummy --off-cpu --off-cpu-thresh "${pair%=*}" -- sleep 0.3
		expect "samples with ${pair%=*}" "$(long_samples)" "${pair#*=}"
	done
}

# cmdline FILE: what the header has after the path of perf
cmdline() {
	perf report -f --header-only -i "$1" | sed -n 's/^# cmdline : [^ ]* \(.*\) $/\1/p'
}

test_header_has_the_command_line() {
	record -e dummy -- true "two words"
	expect "in a file" "$(cmdline "$dir/data")" \
		"record --no-bpf-event -N -o $dir/data -e dummy -- true two words"

	perf record -q --no-bpf-event -e dummy -o - true >"$dir/pipe"
	expect "in a pipe" "$(cmdline - <"$dir/pipe")" "record -q --no-bpf-event -e dummy -o - true"

	# There is no room for this one in a pipe.
	# shellcheck disable=SC2046
	perf record -q --no-bpf-event -e dummy -o - true $(seq 5000) >"$dir/pipe"
	perf script --show-task-events -i - <"$dir/pipe" >"$dir/out"
	grep -q 'PERF_RECORD_COMM exec: true' "$dir/out" || fail "the pipe lacks its events"
}

has_switched_twice() {
	[ "$(find "$dir" -name 'data.2*' | wc -l)" -ge 2 ]
}

test_switch_output_after_slow_start() {
	perf record -q --no-bpf-event -o "$dir/data" -e dummy -D 3000 --switch-output=1s \
		-- sleep 600 &
	wait_until has_switched_twice
	kill $!
	wait $! || true
}

run_cases "$@"
