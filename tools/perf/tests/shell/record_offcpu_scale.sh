#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: crowds, herds and racing forks (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# expect_within PERCENT WHAT ACTUAL EXPECTED
expect_within() {
	expect_between "$2" "$3" $(($4 * (100 - $1) / 100)) $(($4 * (100 + $1) / 100))
}

need_stacks() {
	need_open_stacks
	need_dwarf
}

test_quiet_sites_beside_a_crowd() {
	local site

	need_stacks
	record --call-graph dwarf,defer -- perf test -w offcpu crowd 1000 500
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	expect_no_message "lost|kept"
	for site in offcpu_short offcpu_long; do
		expect_within 2 "time in $site" "$(total "stack ~ /;$site;/")" "$(printed $site)"
	done
	expect_within 2 "time of the crowd" "$(total 'stack ~ /;offcpu_poller;/')" \
		"$(awk '$1 == "poller" { sum += $3 } END { printf "%.0f", sum }' "$dir/out")"
}

# In so short a run, most threads take one sample or none. Their own clocks count preemptions too.
test_total_of_each_thread() {
	need_sample_per_sleep
	record --off-cpu-preempt --off-cpu-rate 200 -- perf test -w offcpu crowd 200 50
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	expect "threads within 2%" "$(awk '
		NR == FNR	{ if ($1 == "poller") own[$2] = $3; next }
				{ sum[$3] += $5 }
		END		{ for (t in own) n += (sum[t] - own[t]) ^ 2 <= (own[t] / 50) ^ 2
				  print n }' "$dir/out" "$dir/sleeps")" 200
}

# The pollers are never awake for long, so each has waited for as long as perf was enabled.
test_no_thread_exceeds_the_recording() {
	local totals

	need_open_stacks
	perf test -w offcpu crowd 200 1000000 &
	target=$!
	wait_until threads_asleep $target 200
	attach --off-cpu-rate 200 -p $target
	enable_for 1
	enable_for 1
	detach
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	mapfile -t totals < <(sleeps 'tid != pid { sum[tid] += period }
		END { for (t in sum) printf "%.0f\n", sum[t] }' | sort -n)
	expect "threads" ${#totals[@]} 200
	expect_between "least time" "${totals[0]}" $((least * 98 / 100)) $most
	expect_between "most time" "${totals[-1]}" $((least * 98 / 100)) $most
}

# At this rate nearly all of the time is in the remainder, whose addresses the exec unmaps.
test_remainder_before_exec() {
	need_stacks
	record --off-cpu-rate 1 --call-graph dwarf -- perf test -w offcpu exec 10000 100
	expect_message "sampled [0-9]+ of [0-9]+ sleeps"
	expect_within 2 "time in offcpu_short" "$(total 'stack ~ /;offcpu_short;/')" \
		"$(printed offcpu_short)"
}

test_herd() {
	local own

	need_stacks
	record --call-graph dwarf,defer -- perf test -w offcpu herd 5000 1000000
	cat "$dir/err"
	expect_message "kept [0-9]+ samples, worth .* with a shorter stack"
	own=$(printed offcpu_herd)
	expect_within 3 "time asleep" "$(total 'stack ~ /nanosleep/')" "$own"
	expect_between "time with its site" "$(total 'stack ~ /;offcpu_herd;/')" \
		$((own * 3 / 4)) $((own * 103 / 100))
}

# missed_ms WORDS: the time in the line of $dir/err that has them
missed_ms() {
	sed -n "/$1/s/.*worth \([0-9]*\).*/\1/p" "$dir/err"
}

# perf is stopped meanwhile, so that even the buffer for the remainders fills up.
test_loss_is_counted() {
	local lost stackless

	need_sample_per_sleep
	# shellcheck disable=SC2016
	record -m 1 -- sh -c 'trap "kill -CONT $PPID" EXIT; kill -STOP $PPID; "$@"' - \
		perf test -w offcpu herd 10000 100000000
	expect_message "off-cpu: lost [0-9]+ samples, worth .* Raise --mmap-pages"
	lost=$(missed_ms "off-cpu: lost")
	stackless=$(missed_ms "but no stack")
	expect_within 1 "milliseconds that are accounted for" \
		$(($(total 'stack ~ /nanosleep/') / 1000000 + lost + ${stackless:-0})) \
		$(($(printed offcpu_herd) / 1000000))
}

test_racing_forks() {
	need_sample_per_sleep
	record --off-cpu-rate 1000000 -m 16M -- perf test -w offcpu_forks 3000
	expect_no_message "skipped|lost"
	expect "children" "$(sleeps 'comm == "timely" { print pid }' | sort -u | wc -l)" 3000
}

after_case() {
	[ -z "${online:-}" ] || echo 1 >"$online"
}

# cpu_comes_online STATE: STATE says whether the last CPU is online when perf starts
cpu_comes_online() {
	local cpu=$(($(nproc --all) - 1)) site

	need_stacks
	[ $cpu -gt 0 ] && grep -qs 1 /sys/devices/system/cpu/cpu$cpu/online ||
		skip "needs a CPU that can go offline"
	online=/sys/devices/system/cpu/cpu$cpu/online
	echo "$1" >$online

	# The program starts on another CPU, where perf is sure to see its mappings.
	# shellcheck disable=SC2016
	record --sample-cpu --call-graph dwarf,defer -- bash -c '
		echo 0 >$1; echo 1 >$1
		taskset -c 0 perf test -w offcpu paths 50 10000 &
		until grep -qs nanosleep /proc/$!/stack; do :; done
		taskset -pc $2 $! >/dev/null
		wait' - $online $cpu
	expect_no_message "lost"
	expect_at_least "samples on CPU $cpu" \
		"$(script -C $cpu -F event | grep -c offcpu-time)" 80
	for site in offcpu_short offcpu_long; do
		expect_within 2 "time in $site" "$(total "stack ~ /;$site;/")" "$(printed $site)"
	done
}

test_cpu_goes_offline_and_returns() {
	cpu_comes_online 1
}

test_cpu_offline_at_the_start() {
	cpu_comes_online 0
}

# A ring holds the samples of 50 ms, and the sleepers' stacks take perf much longer to write.
test_rings_are_read_meanwhile() {
	need_stacks
	perf test -w offcpu herd 3000 1000000000 &
	wait_until threads_asleep $! 3001
	attach -a -e cpu-clock/call-graph=no/ -c 100000 -m 8 --call-graph dwarf,32768
	control "enable offcpu-time"
	control "enable cpu-clock/call-graph=no/"
	control "disable offcpu-time"
	control stop
	wait $recorder
	script -F event >"$dir/events"
	expect_at_least "unfinished sleeps" "$(grep -c offcpu-time "$dir/events")" 3000
	expect_at_least "samples on the CPU" "$(grep -c cpu-clock "$dir/events")" 1000
	expect "those that were lost" "$(perf report -i "$dir/data" --stats | awk '
		/stats:/ { on_cpu = /cpu-clock/ }
		on_cpu && /LOST_SAMPLES/ { lost += $3 }
		END { print lost + 0 }')" 0
}

run_cases "$@"
