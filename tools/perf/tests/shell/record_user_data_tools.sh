#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record user data: files, readers and options (exclusive)

# shellcheck source=lib/user_data.sh
. "$(dirname "$0")/lib/user_data.sh"

# expect_ordinary FILE: nothing in it is deferred, and it has the expected stacks
expect_ordinary() {
	input=$1 expect_fault_stacks "$dir/expected" --no-merge-callchains
	expect "USER_DATA records" "$(input=$1 records USER_DATA)" 0
	expect "CALLCHAIN_DEFERRED records" "$(input=$1 records CALLCHAIN_DEFERRED)" 0
	perf evlist -v -i "$1" >"$dir/err"
	expect_no_message "USER_DATA_ID|user_data|defer_"
}

test_kinds_of_output() {
	local options

	need_user_data
	undeferred_faults dwarf,16384
	for options in -z --threads -a --per-thread --overwrite "-d -W --sample-identifier"; do
		echo "with $options"
		rm -rf "$dir/data"
		# shellcheck disable=SC2086
		sample --call-graph dwarf,defer $options "${faults[@]}"
		if [ "$options" = --per-thread ]; then
			expect "stacks of one thread" "$(fault_stacks | wc -l)" $((nr_faults / 2))
			continue
		fi
		expect_fault_stacks "$dir/expected"
		perf inject -i "$dir/data" -o "$dir/joined" 2>"$dir/err"
		expect_ordinary "$dir/joined"
	done
}

test_pipes() {
	local options

	need_user_data
	undeferred_faults dwarf,16384
	for options in -g -z; do
		output=- try_sample $options --call-graph dwarf,defer "${faults[@]}" >"$dir/data"
		input=- expect_fault_stacks "$dir/expected" <"$dir/data"
		perf inject -b <"$dir/data" >"$dir/joined"
		expect_ordinary "$dir/joined"
	done
}

test_switch_output() {
	local file

	need_user_data
	undeferred_faults fp
	# shellcheck disable=SC2016
	sample -g --user-data --switch-output=signal -e page-faults:k -c 1 -- sh -c '
		perf test -w known_calls
		kill -USR2 $PPID
		until [ -e "$0".2* ]; do sleep 0.1; done
		perf test -w known_calls' "$dir/data"
	expect "files" "$(find "$dir" -name 'data.2*' | wc -l)" 2
	for file in "$dir"/data.2*; do
		input=$file expect_fault_stacks "$dir/expected"
		perf report --header-only -i "$file" >"$dir/err"
		expect_message "^# deferred user data : version 2$"
	done
}

test_time_order() {
	need_user_data
	sample -a -e cs -e task-clock -c 1000000 -e cs/period=1/ -g --user-data -- \
		perf test -w offcpu threads 20
	perf script -i "$dir/data" -G --ns -F time 2>"$dir/err" >"$dir/times"
	expect_at_least "samples" "$(wc -l <"$dir/times")" 40
	sort -cn "$dir/times" || fail "time goes backwards"
	expect_no_message "out of time order"

	# If the join buffer is too small, samples come out of order but with whole stacks.
	stacks | sort >"$dir/expected"
	printf '[call-graph]\njoin-size = 4k\n' >"$dir/config"
	PERF_CONFIG=$dir/config perf script -i "$dir/data" -G -F time 2>"$dir/err" >"$dir/late"
	expect_message "come out of time order.*call-graph.join-size"
	expect "samples" "$(wc -l <"$dir/late")" "$(wc -l <"$dir/times")"
	PERF_CONFIG=$dir/config stacks | sort | diff "$dir/expected" - | head -n 5 ||
		fail "the stacks differ"
}

# These work on a kernel without PERF_RECORD_USER_DATA too.
test_deferred_callchains() {
	undeferred_faults fp
	sample --call-graph fp,defer "${faults[@]}"
	[ "$(records CALLCHAIN_DEFERRED)" -gt 0 ] || skip "needs deferred callchains"

	sample --call-graph fp,100,defer "${faults[@]}"
	expect_at_least "records" "$(records CALLCHAIN_DEFERRED)" 20
	expect_fault_stacks "$dir/expected"

	perf inject -b -i "$dir/data" -o "$dir/joined"
	expect_ordinary "$dir/joined"
}

test_inject_long_stacks() {
	local options

	need_user_data
	sample --off-cpu -e syscalls:sys_enter_clock_nanosleep --call-graph dwarf,defer -- \
		perf test -w deep_stack sleep 200
	read_deep_stacks
	expect_whole 100
	mv "$dir/stacks" "$dir/expected"

	printf '[call-graph]\norder = caller\n' >"$dir/config"
	for options in -b --buildid-all --convert-callchain; do
		PERF_CONFIG=$dir/config perf inject $options -i "$dir/data" -o "$dir/joined"
		input=$dir/joined read_deep_stacks --no-merge-callchains
		diff "$dir/expected" "$dir/stacks" || fail "the stacks differ after $options"
	done
}

test_inject_converts_threads() {
	need_dwarf
	undeferred_faults dwarf,16384
	perf inject --convert-callchain -i "$dir/plain" -o "$dir/data"
	expect_fault_stacks "$dir/expected"
}

test_aslr_passes_no_stack() {
	need_user_data
	sample --call-graph dwarf,defer "${faults[@]}"
	perf inject --aslr -i "$dir/data" -o "$dir/joined"
	expect "samples and records" \
		"$(input=$dir/joined records SAMPLE) $(input=$dir/joined records USER_DATA)" "0 0"

	undeferred_faults fp
	sample -g --user-data "${faults[@]}"
	perf inject --aslr -i "$dir/data" -o "$dir/joined"
	expect "stacks" "$(input=$dir/joined stacks | grep -c ';known_calls_faults;')" $nr_faults
}

test_report_annotate_and_convert() {
	need_user_data
	sample -g --user-data "${faults[@]}"

	perf report -i "$dir/data" --stdio --no-children -g folded,0,caller,count -s sym >"$dir/out"
	expect "samples in the report" \
		"$(awk '/known_calls_faults;.*sys_read/ { n += $1 } END { print n }' "$dir/out")" \
		$nr_faults

	perf data convert -i "$dir/data" --to-json "$dir/json"
	expect "samples in the JSON" "$(grep -c '"known_calls_faults"' "$dir/json")" $nr_faults

	need objdump
	sample -e task-clock:u -F 100 -g --user-data -- perf test -w deep_stack spin 300 1 0
	perf annotate -i "$dir/data" --stdio -s spin >"$dir/err"
	expect_message "Percent.*\([1-9][0-9]* samples"
}

test_python() {
	local module

	need_user_data
	module=$(dirname "$(realpath "$(command -v perf)")")/python
	PYTHONPATH=$module python3 -c 'import perf' || skip "needs perf's Python module"

	sample -e syscalls:sys_enter_clock_nanosleep --call-graph dwarf,defer -- \
		perf test -w deep_stack sleep 100
	PYTHONPATH=$module python3 - "$dir/data" >"$dir/out" <<-EOF
		import perf, sys
		def count(event):
		    print([frame.symbol for frame in event.callchain].count("deep_stack_frame"))
		perf.session(perf.data(sys.argv[1]), sample=count).process_events()
	EOF
	expect "frames of each sample" "$(sort -u "$dir/out")" 100
}

test_top() {
	local seconds=0

	need_user_data
	perf test -w deep_stack spin 600000 10 10000 &
	mkfifo "$dir/keys"
	exec 3<>"$dir/keys"
	perf top --stdio -e task-clock -F 50 -d 1 -E 50 -p $! --call-graph dwarf,200000,defer \
		<"$dir/keys" >"$dir/out" 2>"$dir/err" &

	# Only an unwind of all 100 KB finds that this is among the callers.
	until grep -q ' run_workload$\| cmd_test$' "$dir/out"; do
		kill -0 $! || fail "perf top has ended: $(cat "$dir/err")"
		[ $((seconds += 1)) -lt 120 ] || fail "no callers in: $(cat "$dir/out")"
		sleep 1
	done
}

test_damaged_file() {
	local offset

	need_user_data
	sample --call-graph dwarf,defer "${faults[@]}"
	offset=$(perf report -D -i "$dir/data" |
		 awk '/PERF_RECORD_USER_DATA/ && !seen++ { print $(NF - 5) }')

	# The mask of the registers.
	cp "$dir/data" "$dir/damaged"
	printf '\377\377\377\377' |
		dd of="$dir/damaged" bs=1 seek=$((offset + 44)) conv=notrunc status=none
	! perf script -i "$dir/damaged" >/dev/null 2>"$dir/err" || fail "perf script succeeded"
	expect_message "at offset $offset: can't parse USER_DATA"

	head -c $((offset + 64)) "$dir/data" >"$dir/damaged"
	! perf script -i "$dir/damaged" >/dev/null 2>"$dir/err" || fail "perf script succeeded"
	expect_message "cut short at offset $(printf %#x $((offset + 64)))"

	# What comes before the cut in a directory or a pipe is still read.
	rm "$dir/data"
	sample --threads --call-graph dwarf,defer "${faults[@]}"
	offset=$(printf %#x "$(stat -c %s "$dir/data/data.0")")
	tail -c 64 "$dir/damaged" >>"$dir/data/data.0"
	expect "stacks" "$(fault_stacks | wc -l)" $nr_faults
	expect_message "at offset $offset: .*/data.0 ends in the middle of a record"

	# Offsets in a pipe count from the end of its header.
	output=- try_sample --call-graph dwarf,defer "${faults[@]}" >"$dir/pipe"
	offset=$(printf %#x $(($(stat -c %s "$dir/pipe") - 16)))
	tail -c 64 "$dir/damaged" >>"$dir/pipe"
	expect "stacks" "$(input=$dir/pipe fault_stacks | wc -l)" $nr_faults
	expect_message "unexpected end of event stream at offset $offset"
}

has_fault_stacks() {
	[ "$(fault_stacks | wc -l)" = $nr_faults ]
}

test_killed() {
	local recorder

	need_user_data
	undeferred_faults dwarf,16384
	perf record --no-bpf-event -N -o "$dir/data" --off-cpu --call-graph dwarf,defer \
		--no-buffering -e page-faults:k -c 1 -- sh -c "echo \$\$ >$dir/pid
		sleep 0.3; perf test -w known_calls; exec sleep 600" &
	recorder=$!
	wait_until has_fault_stacks
	kill -KILL $recorder "$(cat "$dir/pid")"
	wait $recorder || true

	diff "$dir/expected" <(fault_stacks) || fail "the stacks differ"
	expect_message "recorder was killed"
	(read_sleeps) 2>/dev/null && fail "perf script succeeded"
	expect_between "sleep" "$(total 'comm == "sleep" && stack ~ /nanosleep/')" \
		299000000 2000000000
	perf report --header-only -i "$dir/data" | grep "deferred user data : version" ||
		fail "the file lacks the mark"
}

test_newer_format() {
	local offset

	need_user_data
	sample -g --user-data "${faults[@]}"
	# The name is padded to 64 bytes, and the version follows.
	offset=$(grep -abo deferred-user-data "$dir/data" | tail -n 1 | cut -d : -f 1)
	printf '\2\2\2\2' | dd of="$dir/data" bs=1 seek=$((offset + 64)) conv=notrunc status=none
	! perf script -i "$dir/data" >/dev/null 2>"$dir/err" || fail "perf script succeeded"
	expect_message "version 33686018, and this perf knows only 2"

	sample -g "${faults[@]}"
	! grep -aq deferred-user-data "$dir/data" || fail "an ordinary file has the mark"
}

# attr NAME: of the first event
attr() {
	perf evlist -v -i "$dir/data" | sed -n "1s/.* $1: \([^,]*\).*/\1/p"
}

test_options() {
	need_user_data
	sample -e cs --call-graph dwarf,defer true
	expect "default size" "$(attr user_data) $(attr sample_stack_user)" "1 262144"
	sample -e cs --call-graph dwarf --user-data --no-timestamp true
	expect "default size" "$(attr user_data) $(attr sample_stack_user)" "1 262144"
	attr sample_type | grep -q TIME || fail "no time in the samples"
	sample -e cs --call-graph dwarf,1048576,defer true
	expect "largest size" "$(attr sample_stack_user)" 1048576
	sample -e cs --call-graph DWARF,256k,DEFER true
	expect "size with a unit" "$(attr user_data) $(attr sample_stack_user)" "1 262144"
	sample -e cs --call-graph fp,defer true
	expect "fp,defer" "$(attr user_data) $(attr defer_callchain)" " 1"
	sample -e cs --user-data true
	expect_message "nothing to defer"

	! try_sample --call-graph dwarf,1048584,defer true || fail "perf record succeeded"
	expect_message "Incorrect stack dump size \(max 1048576\)"
	! try_sample --call-graph dwarf,65536 true || fail "perf record succeeded"
	expect_message "dwarf,SIZE,defer allows up to 1048576"
	! try_sample --call-graph lbr,defer true || fail "perf record succeeded"
	expect_message "defer only works with fp and dwarf"
}

# A command that prints the KiB of each of perf's rings, with its control page.
# shellcheck disable=SC2016
print_rings=(sh -c 'grep -A 1 perf_event /proc/$PPID/smaps | sed -n "s/^Size: *\(.*\) kB/\1/p"')

test_rings_of_many_threads() {
	local rings=$((301 + $(getconf _NPROCESSORS_ONLN)))

	need_user_data
	need_open_stacks
	perf test -w target sleep 0 300 >"$dir/target" &
	wait_until grep -qs ready "$dir/target"
	record --call-graph dwarf,defer --per-thread -p $! -- "${print_rings[@]}"
	# Leave out the small ring buffer that perf maps to read the clock.
	expect "rings" "$(awk '$1 >= 128' "$dir/out" | wc -l)" $rings
	expect_between "their MiB" "$(awk '{ kb += $1 } END { print int(kb / 1024) }' "$dir/out")" \
		$((rings / 8)) 256
	expect "threads with a stack" \
		"$(sleeps 'stack ~ /;target_sleep;/ { print tid }' | sort -u | wc -l)" 301
}

# The root of a user namespace has CAP_IPC_LOCK, but that does not count for the rings.
test_user_namespace() {
	need_user_data
	unshare -Ur true || skip "needs user namespaces"
	wrapper=(prlimit "--memlock=$((8 << 20))" unshare -Ur)
	sample -e task-clock:u -F 100 --user-callchains --call-graph dwarf,defer \
		"${deep_stack[@]}" spin 500 20 2000
	read_deep_stacks
	expect_whole 20
}

test_trace_refuses() {
	local options

	for options in --user-data "--call-graph dwarf,defer"; do
		# shellcheck disable=SC2086
		! perf trace $options true 2>"$dir/err" || fail "perf trace succeeded"
		expect_message "perf trace does not support --user-data or --call-graph dwarf,defer"
	done
}

test_no_permission_for_deep_dumps() {
	local paranoid=/proc/sys/kernel/perf_event_paranoid old

	need_user_data
	need setpriv
	old=$(cat $paranoid)
	wrapper=(setpriv "--bounding-set=-perfmon,-sys_admin,-ipc_lock")
	echo 0 >$paranoid
	try_sample -a --call-graph dwarf,defer "${faults[@]}" || true
	echo "$old" >$paranoid

	expect "warnings" "$(grep -c 'limited to 65528 bytes.*CAP_PERFMON' "$dir/err")" 1
	expect "dump size" "$(attr user_data) $(attr sample_stack_user)" "1 65528"
	expect "stacks" "$(fault_stacks | grep -c '_faults;')" $nr_faults
}

# Whether the kernel defers or not, the stacks are there, and perf says which it is.
test_any_kernel() {
	local warnings=1

	need_dwarf
	undeferred_faults dwarf
	sample -m 8M --call-graph dwarf,defer "${faults[@]}"
	[ "$(records USER_DATA)" = 0 ] || warnings=0
	expect "warnings" "$(grep -c 'cannot defer user data.*8192 bytes' "$dir/err")" $warnings
	expect_fault_stacks "$dir/expected"

	record --user-data -- perf test -w offcpu_tree 10 4
	expect "warnings" "$(grep -c 'cannot defer user data' "$dir/err")" $warnings
	expect "sleeps" "$(count 'stack ~ /futex.*offcpu_way.*;main;/')" 10
}

run_cases "$@"
