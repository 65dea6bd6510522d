#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf waits: the sampled path against the exact one (exclusive)

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

trace=/sys/kernel/tracing/instances/perf_test_waits.$$

after_case() {
	[ ! -d "$trace" ] || rmdir "$trace"
}

start_trace() {
	mkdir "$trace" || skip "needs tracefs"
	echo 8192 >"$trace/buffer_size_kb"
	echo mono >"$trace/trace_clock"
	echo 1 >"$trace/options/event-fork"
	echo $BASHPID >"$trace/set_event_pid"
	echo sched_switch sched_waking sched_wakeup_new >"$trace/set_event"
}

# Print "comm cause ns" for the parts of the path to the exit of the thread "main". Each
# thread has the list of the spans that have led to it, and a woken one takes its waker's.
exact_path() {
	LC_ALL=C awk '
	function field(name,	rest) {
		rest = substr($0, index($0, " " name "=") + length(name) + 2)
		return substr(rest, 1, index(rest, " ") - 1)
	}
	function span(tid, cause, end) {
		before[++spans] = last[tid]
		who[spans] = tid
		why[spans] = cause
		ns[spans] = (end - since[tid]) * 1e9
		last[tid] = spans
		since[tid] = end
	}
	/entries-in-buffer/ && split($3, entries, "/") && entries[1] != entries[2] { exit 1 }
	/^#/ { next }
	{
		# After the name, which may have spaces: tid [cpu] flags time:
		split(substr($0, 18, 48), head, " ")
		self = head[1]
		in_interrupt = substr(head[3], 3, 1) != "."
		now = head[4] + 0
	}
	/ sched_wak(ing|eup_new): / {
		tid = field("pid")
		if (/ sched_wakeup_new: /) {
			born[tid] = asleep[tid] = 1
			since[tid] = now
		}
		woken[tid] = now
		from[tid] = 0
		if (!in_interrupt && self in born) {
			span(self, "cpu", now)
			from[tid] = last[self]
		}
	}
	/ sched_switch: / {
		tid = field("prev_pid")
		comm[tid] = field("prev_comm")
		span(tid, "cpu", now)
		asleep[tid] = field("prev_state") !~ /^R/
		if (comm[tid] == "main")
			end = last[tid]

		# A wake-up counts only now, as it may have found the thread still running.
		tid = field("next_pid")
		if (asleep[tid] && from[tid]) {
			last[tid] = from[tid]
			since[tid] = woken[tid]
		} else if (asleep[tid]) {
			span(tid, "timer", woken[tid])
		}
		span(tid, "runnable", now)
	}
	END {
		for (; end; end = before[end])
			sum[comm[who[end]] " " why[end]] += ns[end]
		for (part in sum)
			printf "%s %.0f\n", part, sum[part]
	}' "$trace/trace"
}

# Each thread's time on the path, running, runnable or asleep, is right to 3% of the whole.
check_graph() {
	local comm cause ns whole slack

	start_trace
	waits_record -- perf test -w waits graph 4000 "$1"
	echo 0 >"$trace/tracing_on"
	exact_path | grep ^node | sort >"$dir/exact" || fail "the trace is not whole"
	expect "threads on the exact path" "$(cut -d ' ' -f 1 "$dir/exact" | uniq | wc -l)" 6
	whole=$(awk '{ sum += $3 } END { printf "%.0f", sum }' "$dir/exact")
	slack=$((whole * 3 / 100))

	fold_chains path
	expect_percent "the path" "$(blamed 'culprit ~ /^node/')" "$whole" 97 103
	while read -r comm cause ns; do
		expect_between "$comm [$cause]" \
			"$(blamed "culprit ~ /^$comm;/ && cause == \"$cause\"")" \
			$((ns - slack)) $((ns + slack))
	done <"$dir/exact"
}

test_graph() {
	check_graph "${PERF_TEST_SEED:-1}"
}

test_graph_on_one_cpu() {
	wrapper=(taskset -c 0)
	check_graph $((${PERF_TEST_SEED:-1} + 1000))
}

run_cases "$@"
