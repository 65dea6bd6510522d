#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf waits timeline (exclusive)

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

# timeline OPTION...: check the file's structure, and write its slices and arrows to $dir/events.
timeline() {
	need python3
	perf waits timeline -i "$dir/data" -o "$dir/json" "$@" 2>"$dir/err" ||
		fail "perf waits timeline failed: $(cat "$dir/err")"
	python3 "$(dirname "$0")/lib/trace_events.py" "$dir/json" >"$dir/events"
}

# drawn CONDITION [VALUE]: a sum over the lines of $dir/events, by default of their nanoseconds
drawn() {
	awk -F '\t' '{ track = $1; cat = $2; name = $3; start = $4; ns = $5; args = $6 }
		'"$1"' { sum += '"${2:-ns}"' }
		END { printf "%.0f\n", sum }' "$dir/events"
}

test_three_parts() {
	local thread='track == "perf"' long='name == "one_long_wait [timer]"' part from

	waits_record -- perf test -w three_parts
	timeline
	for part in one_long_wait many_short_waits; do
		expect_near $part "$(drawn "$thread"' && name ~ /^'$part' / && cat !~ /running/')" \
			"$(printed $part)"
	done
	expect_near spin_on_cpu "$(drawn "$thread"' && name ~ /^spin_on_cpu .cpu/')" \
		"$(printed spin_on_cpu)"
	expect "short waits" "$(drawn "$thread"' && name ~ /^many_short_waits .timer/' 1)" 100
	expect "long waits with their stacks" \
		"$(drawn "$thread && $long"' && args ~ /nanosleep.*one_long_wait.*main/' 1)" 1

	# Half a second from the middle of the long wait.
	from=$(($(drawn "$thread && $long" start) / 1000000000 + 1))
	timeline --time "$from.25,$from.75"
	expect_percent "the part that was chosen" "$(drawn "$thread && $long")" 500000000 99 101
	expect "any other" "$(drawn "$thread && !($long)")" 0

	! perf waits timeline -i "$dir/data" -o "$dir/none" --time 0.001,0.002 2>"$dir/err" ||
		fail "a time that was not recorded is no error"
	expect_message "Nothing was recorded"
	[ ! -e "$dir/none" ] || fail "it has left a file"

	! perf waits timeline -i "$dir/data" -o /dev/full 2>"$dir/err" ||
		fail "a full disk is no error"
	expect_message "No space left"
	! perf waits timeline -i "$dir/data" -o "$dir/data" 2>"$dir/err" ||
		fail "it replaced its input"
	expect_message "is not a timeline"

	echo precious >"$dir/notes"
	! perf waits timeline -f -i "$dir/data" -o "$dir/notes" 2>"$dir/err" ||
		fail "it replaced a file of the user's"
	expect "that file" "$(cat "$dir/notes")" precious
}

test_path_and_arrows() {
	local path='track == "critical path"'

	waits_record -- perf test -w waits jobs
	timeline
	expect_near "the long job" "$(drawn "$path"' && name ~ /^job_long /')" "$(printed long)"
	expect_near "the last step" "$(drawn "$path"' && name ~ /^job_last /')" "$(printed last)"
	expect "the short jobs" "$(drawn "$path"' && name ~ /^(short|job_short )/')" 0

	fold_chains path
	expect_percent "the turns" "$(drawn "$path"' && cat ~ /^turn/')" "$(blamed 1)" 99 101

	expect "the jobs that were started" \
		"$(drawn 'track == "main" && cat == "starts" && name ~ /^(short|long|last)$/' 1)" \
		"$(wc -l <"$dir/out")"
	expect_at_least "wake-ups by the last job" \
		"$(drawn 'track == "last" && cat == "wakes" && name == "main"' 1)" 1
}

# lose_step ID START END: make that step of $dir/data invalid, so that it is dropped
lose_step() {
	python3 - "$dir/data" "$@" <<-'END'
	import re, struct, sys

	step, start, end = (struct.pack("Q", int(word, 0)) for word in sys.argv[2:])
	pattern = re.escape(step) + b".{16}(" + re.escape(start) + b").{8}" + re.escape(end)
	with open(sys.argv[1], "r+b") as file:
	    file.seek(re.search(pattern, file.read(), re.DOTALL).start(1))
	    file.write(b"\xff" * 8)
	END
}

test_path_after_a_loss() {
	local path='track == "critical path"' step lost_at
	local turns=$path' && cat ~ /^turn/ && args ~ /"tid"/'

	need python3
	waits_record -- sh -c 'sleep 0.2; sleep 0.2; sleep 0.2; sleep 0.2; exit'
	perf report -D -i "$dir/data" >"$dir/dump"
	# The third child's sleep.
	read -ra step < <(awk '$2 == "wait" && $13 == "timer" { print $3, $7, $9 }' "$dir/dump" |
		sort -n -k 2 | sed -n 3p)
	lose_step "${step[@]}"

	timeline
	expect_message "^1 step is lost or damaged"
	perf waits report --folded -i "$dir/data" >"$dir/out" 2>"$dir/err"
	expect_message "^1 step is lost or damaged"
	lost_at=$(drawn "$path"' && cat == "unknown" && ns > 100000000' start)
	expect_at_least "the path before the loss" "$(drawn "$turns && start < $lost_at")" 390000000

	fold_chains path
	expect_percent "the turns" "$(drawn "$turns")" "$(blamed 1)" 99 101
	expect_near "the unknown part" "$(blamed 'cause == "unknown"')" 200000000
	expect_near "as it is drawn" "$(drawn "$path"' && cat == "unknown"')" 200000000
}

run_cases "$@"
