#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf report, perf diff: the sort key site (exclusive)

# shellcheck source=lib/three_parts.sh
. "$(dirname "$0")/lib/three_parts.sh"

waits_only=(-e dummy --call-graph dwarf)

# report_sites OPTIONS...: into $dir/stacks, as stacks of one frame
report_sites() {
	perf report -i "$dir/data" --stdio -F period,site -s site "$@" | awk '
		/^# Samples/ { event = $NF }
		/^ *[0-9]+ +[^ ]+ *$/ { print event, $1, ";" $2 ";" }' \
		>"$dir/stacks"
}

test_report() {
	record_parts -e cpu-clock -F 200 --call-graph dwarf
	# These resolve a callchain in either order, or would not resolve it at all.
	for options in '--children -g none' '--no-children -g none' '--no-children -g callee'; do
		# shellcheck disable=SC2086
		report_sites $options
		expect_parts offcpu-time cpu-clock
	done
}

# first_name FILE: which of these functions FILE names first. Other waits, as at startup, are
# ignored.
first_name() {
	grep -Eo 'one_long_wait|many_short_waits|nanosleep|schedule' "$1" | sed -n 1p
}

test_same_as_perf_waits() {
	record_parts "${waits_only[@]}" --off-cpu-wakers
	perf waits report -i "$dir/data" | tee "$dir/answer"
	perf report -i "$dir/data" --stdio -g none -s site >"$dir/report"
	expect "in perf waits" "$(first_name "$dir/answer")" one_long_wait
	expect "in perf report" "$(first_name "$dir/report")" one_long_wait
}

test_without_callchains() {
	perf record -q --no-bpf-event -N -e cpu-clock:u -F 200 -o "$dir/data" \
		-- perf test -w three_parts 1 >"$dir/out"
	report_sites
	expect_part spin_on_cpu "$(beneath spin_on_cpu cpu-clock)" 500
}

# column SITE N: of the table in $dir/diff, as a whole number
column() {
	awk -v site="$1" -v n="$2" '$NF == site { printf "%.0f", $n; exit }' "$dir/diff"
}

test_diff() {
	local before

	record_parts "${waits_only[@]}" --off-cpu-wakers
	before=$(($(printed one_long_wait) / 1000000))
	mv "$dir/data" "$dir/before"
	long=4000 record_parts "${waits_only[@]}" --off-cpu-wakers

	perf diff -s site -c ratio "$dir/before" "$dir/data" | tee "$dir/diff"
	expect "events" "$(grep '^# Event' "$dir/diff")" "# Event 'offcpu-time'"
	expect_near "ratio, in percent" \
		"$(awk '$NF == "one_long_wait" { printf "%.0f", $2 * 100 }' "$dir/diff")" \
		$(($(printed one_long_wait) / 10000 / before))

	perf diff -q -s site -c time "$dir/before" "$dir/data" | tee "$dir/diff"
	expect "largest change" "$(first_name "$dir/diff")" one_long_wait
	expect_near "time before" "$(column one_long_wait 1)" $before
	expect_part one_long_wait $((before + $(column one_long_wait 2))) 4000
}

test_diff_new_and_gone() {
	record_parts "${waits_only[@]}" --off-cpu-wakers
	mv "$dir/data" "$dir/before"
	perf record -q --off-cpu "${waits_only[@]}" -e page-faults --no-bpf-event -N \
		-o "$dir/data" -- true

	perf diff -q -s site -c time "$dir/before" "$dir/data" | tee "$dir/diff"
	expect_part one_long_wait $((-$(column one_long_wait 2))) 2000

	perf diff -s site -c time "$dir/data" "$dir/before" 2>"$dir/err" | tee "$dir/diff"
	expect_message "'page-faults' does not count time"
	expect "time before" "$(column one_long_wait 1)" 0
	expect_part one_long_wait "$(column one_long_wait 2)" 2000
}

# first_screen OPTIONS...: the title of what the TUI opens on
first_screen() {
	python3 - perf report --tui -i "$dir/data" "$@" <<-'EOF'
	import os, pty, re, sys
	pid, fd = pty.fork()
	if not pid:
	    os.environ.update(TERM="vt100", LINES="24", COLUMNS="100")
	    os.execvp(sys.argv[1], sys.argv[1:])
	seen = b""
	while not (title := re.search(rb"Available samples|of event '[^']*'", seen)):
	    seen += os.read(fd, 4096)
	    if b"Press any key" in seen:
	        seen = seen.replace(b"Press any key", b"")
	        os.write(fd, b" ")
	os.kill(pid, 9)
	os.waitpid(pid, 0)
	print(title[0].decode())
	EOF
}

test_tui_opens_on_samples() {
	need python3
	perf check feature -q libslang || skip "needs the TUI"
	try_record -- sleep 0.01
	expect "first screen" "$(first_screen)" "of event 'offcpu-time'"
	expect "with --no-skip-empty" "$(first_screen --no-skip-empty)" "Available samples"
}

run_cases "$@"
