/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Time each task's current wait, and count the part that is inside the window, which is
 * the period for which the event is enabled.
 *
 * A wait is identified by the task's number of context switches, which stays the same
 * from one switch-out to the next. So the note of an older wait goes stale by itself,
 * even if no BPF program saw that wait end.
 *
 * The scheduler counts a wait as it switches to the task, and perf counts it when the window
 * ends. Each claims its share by moving counted_until forward atomically, so no time is
 * counted twice.
 */
#ifndef __PERF_OFF_CPU_WAIT_BPF_H
#define __PERF_OFF_CPU_WAIT_BPF_H

#include "../../format/steps.h"
#include "../carry.h"
#include "common.bpf.h"
#include "filters.bpf.h"
#include "site.bpf.h"
#include "sleep_data.h"
#include "state.bpf.h"

struct wait {
	__u64 nr_switches;
	/* When it began, or 0 if that was before the window. */
	__u64 start;
	/* The task's run_delay() when it was noted. */
	__u64 run_delay;
	enum off_cpu_state state;
	__u32 site;
	/* The run delay includes the time for which the task was blocked. */
	bool proxied;
};

/* What a task's last waker has left for it. See waker.bpf.h. */
struct wake_note {
	__u64 time;
	/* False once the task has run again. */
	bool is_new;
	enum off_cpu_cause cause;
	/* With OFF_CPU_CAUSE_TASK: the waker, and the path that has led to it. */
	__u32 serial;
	__u64 last_turn;
	pid_t tgid;
	/* Whether the waker has made the choice. It does not if the task is still on a CPU. */
	bool has_chosen;
	struct off_cpu_choice choice;
	struct off_cpu_waker waker;
};

/* A task's place on the critical path. See steps.h. */
struct path_place {
	__u32 serial;
	__u32 nr_steps;
	__u64 ids;
	__u64 turn_start;
	__u64 last_turn;
	bool has_exited;
};

/* Where a task began to wait for a CPU. See queue.bpf.h. */
struct queue_mark {
	__u64 nr_switches;
	__u64 nr_migrations;
	/* The address of its cfs_rq, and for how long that had been throttled until then. */
	__u64 cfs_rq;
	__u64 throttled;
	__u32 cpu;
};

/* The waits that an account has skipped. See lengths.bpf.h. */
struct lengths {
	__u64 longest;
	__u32 counts[OFF_CPU_NR_BUCKETS];
};

#define NR_ROUND_SITES	16

/* The sites at which a task sleeps most often. See round.bpf.h. */
struct rounds {
	struct round {
		__u32 site;
		/* What has ended the last sleep there, when, and when the task ran. Or all 0. */
		__u32 cause;
		__u64 woken, ran;
		/* The second is as in the link of a step. */
		__u64 nr_sleeps, nr_unwritten;
	} at[NR_ROUND_SITES];
	/* The index of the site of the last sleep. */
	__u32 last;
	/* For --request: the stack pointer, the word there, and the time as the call began. */
	__u32 nr_unwritten_calls;
	__u64 call_sp, call_word, call_start;
};

/* A task's PyThreadState, or 0, and what python_place() needs of a struct python_layout. */
struct python_thread {
	__u64 state;
	__u8 frame, has_cframe, cframe, caller, code, instruction, frame_size;
};

/* seen and found have one writer each, so neither needs a lock. */
struct task_waits {
	/* Written by the task as it leaves the CPU. */
	struct wait seen;
	/* Written by perf as the window starts. */
	struct wait found;
	__u64 counted_until;
	struct off_cpu_carry carry;
	struct wake_note note;
	struct path_place path;
	/* The process of the last recorded task that this one has woken, and when. */
	pid_t woke_tgid;
	__u64 woke_at;
	struct queue_mark queued;
	/* For a sample: when the task had joined its last queue, by the scheduler's clock. */
	__u64 joined;
	struct python_thread python;
	struct lengths lengths[OFF_CPU_ACCOUNTS];
	struct rounds rounds;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct task_waits);
} waits SEC(".maps");

struct off_cpu_window_data window;

/* Waits that were not timed for lack of memory. */
__u64 untimed_waits;

static inline struct task_waits *task_waits(struct task_struct *task)
{
	/* Without a target, nearly every task has storage. */
	if (filters.has_task && !has_storage(task))
		return NULL;

	return bpf_task_storage_get(&waits, task, NULL, 0);
}

/* The slow path of target_waits(), kept out of line. @w is NULL if @task has no storage yet. */
static __noinline struct task_waits *filter_waits(struct task_struct *task, struct task_waits *w,
						  __u32 cpu)
{
	if (!w && !is_followed(task))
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

/* Returns NULL unless the wait that @task begins on @cpu is to be recorded. */
static __always_inline struct task_waits *target_waits(struct task_struct *task, __u32 cpu)
{
	/* A task that has a struct task_waits is known to be followed. */
	struct task_waits *w = task_waits(task);

	if (w && !(filters.has_cpu | filters.has_uid | filters.has_cgroup))
		return w;
	if (filters.has_task && !has_storage(task) && !nr_pending_marks)
		return NULL;

	return filter_waits(task, w, cpu);
}

/* Note the @wait that @task is in, having left its CPU in @task_state. */
static __always_inline void note_wait(struct wait *wait, struct task_struct *task,
				      unsigned int task_state)
{
	__u32 place = site_place(task);

	wait->run_delay = run_delay(task);
	wait->state = wait_state(task, task_state);
	wait->site = wait_site(place, wait->state);
	wait->proxied = lends_its_turn(task);
}

/* The wait that a task is in, or has just come out of, after that many switches. */
static inline struct wait *last_wait(struct task_waits *w, __u64 nr_switches)
{
	if (!nr_switches)
		return NULL;

	if (w->seen.nr_switches == nr_switches)
		return &w->seen;

	return w->found.nr_switches == nr_switches ? &w->found : NULL;
}

/* The start of the part of @wait that is inside the window and after @from. */
static inline __u64 wait_start(const struct wait *wait, __u64 from)
{
	__u64 start = window.start;

	if (start < wait->start)
		start = wait->start;

	return start < from ? from : start;
}

/* The length of @wait from wait_start() up to @end. */
static inline __u64 wait_length(const struct wait *wait, __u64 from, __u64 end)
{
	__u64 start = wait_start(wait, from);

	return end > start ? end - start : 0;
}

/* OFF_CPU_BEGAN_BEFORE, if @wait is counted only from @start, which is after its beginning. */
static inline __u64 wait_start_flag(const struct wait *wait, __u64 start)
{
	return wait->start < start ? OFF_CPU_BEGAN_BEFORE : 0;
}

/* How much of the @length of @wait the task was runnable, given its run @delay in that time. */
static inline __u64 runnable_part(const struct wait *wait, __u64 length, __u64 delay)
{
	if (!is_sleep(wait->state))
		return length;

	if (!task_has(sched_info.run_delay) || wait->proxied)
		return OFF_CPU_NO_RUNNABLE;

	/* The scheduler uses another clock, so the delay can exceed the length. */
	return delay < length ? delay : length;
}

static __always_inline void describe_wait(struct off_cpu_payload *payload,
					  struct task_struct *task, enum off_cpu_state state)
{
	payload->version = OFF_CPU_PAYLOAD_VERSION;
	payload->pid = visible_pid(task);
	payload->tid = visible_tid(task);
	payload->cgroup = sample_cgroup(task);
	payload->state = state;
}

#endif /* __PERF_OFF_CPU_WAIT_BPF_H */
