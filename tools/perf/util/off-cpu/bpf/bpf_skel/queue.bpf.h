/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Where a runnable task has waited, and for how much of that time it was throttled.
 *
 * The scheduler adds up the time for which each cgroup's queue on each CPU is throttled.
 * That sum is noted as a task joins the queue, and read again if its wait gets a sample.
 * Times here are on the scheduler's clock.
 */
#ifndef __PERF_OFF_CPU_QUEUE_BPF_H
#define __PERF_OFF_CPU_QUEUE_BPF_H

#include "common.bpf.h"
#include "state.bpf.h"
#include "wait.bpf.h"

/* The runnable part of a wait. */
struct queue_time {
	__u64 from, to;
	/* When the task joined the queue that it was on last, or 0 if that is not known. */
	__u64 joined;
};

/* Only a kernel with group scheduling has a way from a task to its run queue. */
#define knows_queues()	(task_has(se.cfs_rq) && task_has(sched_info.last_queued))

static inline struct cfs_rq___wait *queue_of(struct task_struct *task)
{
	return ((struct task_struct___wait *)task)->se.cfs_rq;
}

/* The time of the last scheduling on the CPU of @task. */
static inline __u64 queue_clock(struct task_struct *task)
{
	return knows_queues() ? queue_of(task)->rq->clock : 0;
}

static inline __u64 queued_since(struct task_struct *task)
{
	return knows_queues() ? ((struct task_struct___wait *)task)->sched_info.last_queued : 0;
}

static inline __u64 nr_migrations(struct task_struct *task)
{
	return ((struct task_struct___wait *)task)->se.nr_migrations;
}

/* For how long the queue in @mark has been throttled until @now. The queue may be gone. */
__noinline __u64 throttled_time(const struct queue_mark *mark, __u64 now)
{
	struct cfs_rq___wait *queue;
	struct rq___wait *rq;
	__u64 sum, since;

	if (!mark || !cfs_rq_has(throttled_clock_pelt))
		return 0;

	queue = (void *)mark->cfs_rq;
	if (cfs_rq_has(throttled_clock_self)) {
		sum = BPF_CORE_READ(queue, throttled_clock_self_time);
		since = BPF_CORE_READ(queue, throttled_clock_self);
		return since && since < now ? sum + now - since : sum;
	}

	/* An older kernel has the sum only on the clock for load tracking, which is close. */
	sum = BPF_CORE_READ(queue, throttled_clock_pelt_time);
	if (!BPF_CORE_READ(queue, throttle_count))
		return sum;

	rq = BPF_CORE_READ(queue, rq);
	now += BPF_CORE_READ(rq, clock_pelt) - BPF_CORE_READ(rq, lost_idle_time) -
	       BPF_CORE_READ(rq, clock);
	since = BPF_CORE_READ(queue, throttled_clock_pelt);
	return since < now ? sum + now - since : sum;
}

static __always_inline bool was_ever_throttled(struct cfs_rq___wait *queue)
{
	if (!cfs_rq_has(throttled_clock_pelt))
		return false;

	return queue->throttle_count || (cfs_rq_has(throttled_clock_self) ?
		queue->throttled_clock_self_time : queue->throttled_clock_pelt_time);
}

/* Whether throttling can be a part of a wait that began in @state. */
static __always_inline bool may_be_throttled(struct task_struct *task, enum off_cpu_state state)
{
	/* Since v6.18 a task runs on until it leaves the kernel, and then begins a new wait. */
	if (task_has(throttled))
		return state == OFF_CPU_THROTTLED;

	return ((struct task_struct___wait *)task)->prio >= MAX_RT_PRIO;
}

/* @task is runnable from @now on, in a wait that began in @state. */
static __always_inline void mark_queue(struct queue_mark *mark, struct task_struct *task,
				       enum off_cpu_state state, __u64 now)
{
	if (!knows_queues())
		return;

	mark->nr_switches = nr_switches(task);
	mark->nr_migrations = nr_migrations(task);
	mark->cpu = task_cpu(task);
	mark->cfs_rq = (__u64)queue_of(task);
	mark->throttled = 0;
	if (may_be_throttled(task, state) && was_ever_throttled(queue_of(task)))
		mark->throttled = throttled_time(mark, now);
}

/* Before v6.18 a task can be woken into a throttled queue. Only there does perf load this. */
SEC("?tp_btf/sched_wakeup")
int BPF_PROG(on_enqueued, struct task_struct *task)
{
	struct task_waits *w;
	struct wait *wait;

	if (!cfs_rq_has(runtime_enabled) || !window.enabled || !has_storage(task))
		return 0;
	if (!queue_of(task)->runtime_enabled && !was_ever_throttled(queue_of(task)))
		return 0;

	w = task_waits(task);
	wait = w ? last_wait(w, nr_switches(task)) : NULL;
	if (w && wait && is_sleep(wait->state))
		mark_queue(&w->queued, task, wait->state, queue_clock(task));
	return 0;
}

/* Whether @task was throttled for most of @time, in a wait that began in @state. */
static __always_inline bool mostly_throttled(struct task_struct *task, struct queue_mark *mark,
					     enum off_cpu_state state,
					     const struct queue_time *time)
{
	__u64 half = (time->to - time->from) / 2, sum;

	if (!knows_queues() || mark->nr_switches != nr_switches(task) ||
	    !may_be_throttled(task, state))
		return false;

	/* What became of the marked queue after the task had left it does not count. */
	if (mark->cfs_rq != (__u64)queue_of(task) && time->joined <= time->from + half)
		return false;

	sum = throttled_time(mark, time->to);
	return sum > mark->throttled + half;
}

#endif /* __PERF_OFF_CPU_QUEUE_BPF_H */
