#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf report and others: unfinished and damaged files (exclusive)

# shellcheck source=lib/cases.sh
. "$(dirname "$0")/lib/cases.sh"

readers=(script "report --stdio" "report --stats" "buildid-list -H")

record() {
	perf record --no-bpf-event -N -o "$dir/data" "$@" >/dev/null 2>"$dir/err" ||
		fail "perf record failed: $(cat "$dir/err")"
}

# samples EVENT [FILE]: how many perf script shows
samples() {
	{ perf script -i "${2:-$dir/data}" -G -F event 2>"$dir/err" || true; } |
		grep -c "$1" || true
}

# header NAME: a number in the header of the file
header() {
	perf report --header-only -i "$dir/data" | sed -n "s/^# $1 *: //p"
}

# The offset of each sample.
sample_offsets() {
	perf report -D -i "$dir/data" |
		sed -n 's/.*\(0x[0-9a-f]*\) \[0x[0-9a-f]*\]: PERF_RECORD_SAMPLE.*/\1/p'
}

# poke OFFSET FORMAT VALUE: in the format of Perl's pack()
poke() {
	need perl
	perl -e 'print pack($ARGV[0], $ARGV[1])' "$2" "$3" |
		dd of="$dir/data" bs=1 seek=$(($1)) conv=notrunc status=none
}

# expect_status WHAT STATUS COMMAND...
expect_status() {
	local status=0

	"${@:3}" >"$dir/out" 2>"$dir/err" || status=$?
	expect "status of $1" $status "$2"
}

# expect_partial EVENT SAMPLES MESSAGE: each reader shows that many, says so once, and fails
expect_partial() {
	local reader

	for reader in "${readers[@]}" "data convert -f --to-json $dir/json" "inject -o $dir/new"; do
		# shellcheck disable=SC2086
		expect_status "perf $reader" 1 perf $reader -i "$dir/data"
		expect "messages of perf $reader: $(cat "$dir/err")" \
			"$(grep -Ec "$3" "$dir/err")" 1
	done
	expect "samples of perf script" "$(samples "$1")" "$2"
	expect "samples in JSON" "$(grep -c '"timestamp"' "$dir/json")" "$2"
	expect_status "perf report" 1 perf report -i "$dir/data" --stdio -q -g none --no-children \
		-F sample,pid
	expect "samples of perf report" "$(awk '{ n += $1 } END { print n }' "$dir/out")" "$2"

	expect_status "perf script after perf inject" 0 perf script -i "$dir/new" -F event
	expect "samples after perf inject" "$(samples "$1" "$dir/new")" "$2"
}

has_samples() {
	[ "$(samples "$1")" = "$2" ]
}

# Record the execs of a shell, twenty runs of true, and sleep. The shell waits for the file "go".
start_recording() {
	perf record --no-bpf-event -N -o "$dir/data" -e sched:sched_process_exec \
		--no-buffering "$@" -- sh -c "echo \$\$ >$dir/pid
		until [ -e $dir/go ]; do :; done
		for i in $(seq -s ' ' 20); do /bin/true; done; exec sleep 600" 2>"$dir/log" &
	recorder=$!
	wait_until test -s "$dir/pid"
}

# kill_recording SAMPLES
kill_recording() {
	touch "$dir/go"
	wait_until has_samples exec: "$1"
	kill -KILL $recorder "$(cat "$dir/pid")"
	wait $recorder 2>/dev/null || true
	rm "$dir/pid" "$dir/go"
}

need_tracepoints() {
	perf check feature -q libtraceevent || skip "needs libtraceevent"
}

test_killed() {
	local options file

	need_tracepoints
	for options in "" -z --aio --threads; do
		echo "with '$options'"
		rm -rf "$dir/data"
		start_recording $options
		kill_recording 22
		file=$dir/data
		[ ! -d "$file" ] || file+=/data
		expect_partial exec: 22 "ends at offset $(printf %#x "$(stat -c %s "$file")"),"
		expect_status "perf script" 1 perf script -i "$dir/data"
		expect "decoded" "$(grep -c "filename=/bin/true" "$dir/out")" 20
	done
}

test_killed_after_switch() {
	need_tracepoints
	start_recording --switch-output=signal
	wait_until has_samples exec: 1
	kill -USR2 $recorder
	wait_until grep -q Dump "$dir/log"
	kill_recording 21
	expect_partial exec: 21 "recorder was killed"
}

# Per thread, so that the samples are in the order of time.
record_faults() {
	record --per-thread -e page-faults/name=faults/ -c 1 "$@" true
	mapfile -t offsets < <(sample_offsets)
	expect_at_least "samples" ${#offsets[@]} 20
}

test_cut_short() {
	local extra

	record_faults
	truncate -s $(($(header "feat offset") + 1000)) "$dir/data"
	expect_partial faults ${#offsets[@]} "cut short at offset"

	for extra in 12 3; do
		truncate -s $((offsets[10] + extra)) "$dir/data"
		expect_partial faults 10 "offset ${offsets[10]}: .* in the middle of a record"
	done

	truncate -s $((offsets[10])) "$dir/data"
	expect_partial faults 10 "cut short at offset ${offsets[10]}"

	truncate -s 200 "$dir/data"
	expect_status "perf script" 255 perf script -i "$dir/data"
	expect_message "cut short at offset 0xc8, before its first record"
}

# Imitate the file of an older perf that was killed: it has no data size and no features.
test_no_early_features() {
	record_faults
	truncate -s "$(header "feat offset")" "$dir/data"
	poke 48 Q 0
	poke "$(grep -abo 'PERFEARL\|LRAEFREP' "$dir/data" | cut -d : -f 1)" Q 0
	expect_partial page-faults ${#offsets[@]} "recorder was killed"
}

test_bad_record() {
	record_faults

	# A type that no kernel has.
	poke "${offsets[5]}" L 63
	expect_partial faults $((${#offsets[@]} - 1)) "at offset ${offsets[5]}: unknown type 63"

	# The number of frames comes after the header, ip and tid.
	record_faults -g
	poke $((offsets[5] + 24)) Q 1000000
	expect_partial faults $((${#offsets[@]} - 1)) "at offset ${offsets[5]}: can't parse"
}

test_bad_size() {
	local size

	record_faults
	for size in 0 41; do
		poke $((offsets[10] + 6)) S $size
		expect_partial faults 10 "at offset ${offsets[10]}: .* is read no further"
	done
}

test_report_fails() {
	record_faults
	expect_status "perf report -b" 255 perf report --stdio -b -i "$dir/data"
	expect_message "no branch data"
}

after_case() {
	! mountpoint -q "$dir/disk" || umount -l "$dir/disk"
}

test_disk_full() {
	local options

	mkdir "$dir/disk"
	mount -t tmpfs -o size=1M none "$dir/disk"
	ln -s disk/data "$dir/data"
	for options in "" --aio --threads; do
		echo "with '$options'"
		rm -rf "$dir/disk/data"
		# shellcheck disable=SC2086
		expect_status "perf record" 255 timeout -s KILL 100 perf record --no-bpf-event -N \
			-o "$dir/disk/data" -e task-clock/name=ticks/u -F 100 $options \
			--call-graph dwarf,16384 -- perf test -w noploop 600
		expect "messages" "$(grep -c "No space left on device" "$dir/err")" 1

		# A sample has a little over 16 KiB.
		expect_between "samples" "$(samples ticks)" 58 63
		expect_message "ran out of space"
	done
}

test_no_room_for_features() {
	local blocks

	record_faults
	blocks=$(($(header "feat offset") / 1024 + 2))
	rm "$dir/data"
	! (trap '' XFSZ; ulimit -f $blocks; record_faults) || fail "perf record succeeded"
	expect_message "failed to write the header.*File too large"
	expect_at_least "samples" "$(samples faults)" 20
	expect_message "ran out of space"
}

# Replace the last feature in the table with the unknown feature 200.
test_unknown_feature() {
	local output

	need perl
	record_faults
	perl -e 'open F, "+<", $ARGV[0]; seek F, 72, 0; read F, $_, 32; @w = unpack "Q4", $_;
		 $top = 63; $top-- until $w[0] >> $top;
		 $w[0] ^= 1 << $top; $w[3] = 1 << 8; seek F, 72, 0; print F pack "Q4", @w' \
		"$dir/data"

	for output in "$dir/out" -; do
		expect_status "perf inject" 0 perf inject -i "$dir/data" -o "$output"
		expect_message "Feature 200 .* is left out"
		expect "samples" "$(samples faults "$dir/out")" ${#offsets[@]}
	done
}

run_cases "$@"
