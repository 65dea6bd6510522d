/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Time each task's present wait, and count the part that is inside the window:
 * the period for which the event is enabled.
 *
 * A wait is known by the task's number of context switches, which stays the same
 * from when it leaves the CPU until it leaves it again. So a note of an older
 * wait goes stale by itself, even if no program has seen that wait end.
 *
 * The task counts its wait when it wakes, and perf when the window closes. Either
 * takes its share by moving counted_until forward atomically, so that no moment
 * is counted twice.
 */
#ifndef UTIL_BPF_SKEL_OFF_CPU_WAIT_BPF_H
#define UTIL_BPF_SKEL_OFF_CPU_WAIT_BPF_H

#include "off_cpu_state.bpf.h"

struct wait {
	__u64 nr_switches;
	/* When it began, or 0 if that was before the window. */
	__u64 start;
	/* The task's run_delay() when it was noted. */
	__u64 run_delay;
	enum off_cpu_state state;
};

/* The two notes have one writer each, so neither needs a lock. */
struct task_waits {
	/* By the task, as it leaves the CPU. */
	struct wait seen;
	/* By perf, as the window opens. */
	struct wait found;
	__u64 counted_until;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct task_waits);
} waits SEC(".maps");

/* The last switch on a CPU that on_sleep() has timed. */
struct last_switch {
	__u64 time;
	pid_t next_pid;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct last_switch);
	__uint(max_entries, 1);
} last_switch SEC(".maps");

/* Set by perf, from read_clock(). */
__u64 window_start;
__u64 window_end;

/* Waits that were not timed for lack of memory. */
__u64 untimed_waits;

__u64 clock_ns;

/* perf's own CLOCK_MONOTONIC is another one in a time namespace. */
SEC("syscall")
int read_clock(void *ctx)
{
	clock_ns = bpf_ktime_get_ns();
	return 0;
}

static void *this_cpu(void *map)
{
	__u32 key = 0;

	return bpf_map_lookup_elem(map, &key);
}

static struct task_waits *task_waits(struct task_struct *task)
{
	return has_storage(task) ? bpf_task_storage_get(&waits, task, NULL, 0) : NULL;
}

/* Returns NULL unless the wait that @task begins on @cpu is to be recorded. */
static __always_inline struct task_waits *target_waits(struct task_struct *task, __u32 cpu)
{
	/* A task that has them is known to be followed. */
	struct task_waits *w = task_waits(task);

	if (!w && ((has_task && !has_storage(task)) || !is_followed(task)))
		return NULL;
	if (!passes_filters(task, cpu))
		return NULL;
	if (w)
		return w;

	w = bpf_task_storage_get(&waits, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!w)
		__sync_fetch_and_add(&untimed_waits, 1);
	return w;
}

/* The wait that a task is in, or has just come out of, after that many switches. */
static struct wait *last_wait(struct task_waits *w, __u64 nr_switches)
{
	if (!nr_switches)
		return NULL;

	if (w->seen.nr_switches == nr_switches)
		return &w->seen;

	return w->found.nr_switches == nr_switches ? &w->found : NULL;
}

/* How much of @wait is in the window, and between @from and @end. */
static __u64 wait_length(const struct wait *wait, __u64 from, __u64 end)
{
	__u64 start = window_start;

	if (start < wait->start)
		start = wait->start;
	if (start < from)
		start = from;

	return end > start ? end - start : 0;
}

/*
 * When @task, which has just got its CPU, came out of @wait. One time for both
 * sides of a switch keeps the switch itself from counting for both tasks.
 */
static __u64 wait_end(struct task_struct *task, const struct wait *wait)
{
	struct last_switch *last = this_cpu(&last_switch);

	/* An older switch to this task was before the wait. */
	if (last && last->next_pid == task->pid && last->time > (wait->start ?: window_start))
		return last->time;

	return bpf_ktime_get_ns();
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_sleep, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	struct last_switch *last;
	struct task_waits *w;

	/* A task can be preempted after it has set its state. */
	if (preempt)
		prev_state = TASK_RUNNING;

	if (!enabled)
		return 0;

	w = is_wait(prev_state) ? target_waits(prev, bpf_get_smp_processor_id()) : NULL;
	if (!w && !has_storage(next))
		return 0;

	last = this_cpu(&last_switch);
	if (!last)
		return 0;

	last->time = bpf_ktime_get_ns();
	last->next_pid = next->pid;
	if (!w)
		return 0;

	w->seen.start = last->time;
	w->seen.run_delay = run_delay(prev);
	w->seen.state = wait_state(prev, prev_state);
	w->seen.nr_switches = nr_switches(prev);
	return 0;
}

/*
 * Note the waits that on_sleep() was too late for. A task that is still on its
 * CPU may have passed the tracepoint already, and if not, its count moves on.
 */
SEC("iter/task")
int find_waits(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	unsigned int task_state;
	struct task_waits *w;
	__u64 switches;

	if (!task)
		return 0;

	switches = nr_switches(task);
	task_state = effective_state(task);
	w = is_wait(task_state) ? target_waits(task, task_cpu(task)) : NULL;
	if (!w)
		return 0;

	w->found.run_delay = run_delay(task);
	w->found.state = wait_state(task, task_state);
	/* The exchange orders this after the rest. */
	__sync_lock_test_and_set(&w->found.nr_switches, switches);
	return 0;
}

#endif /* UTIL_BPF_SKEL_OFF_CPU_WAIT_BPF_H */
