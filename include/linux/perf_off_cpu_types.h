/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LINUX_PERF_OFF_CPU_TYPES_H
#define _LINUX_PERF_OFF_CPU_TYPES_H

#include <linux/types.h>

#define PERF_OFF_CPU_OBSERVERS	4

/**
 * struct perf_waker - A task, as one of its observers sees it
 * @observer: The process that has opened an off-CPU event which the task has
 * @pid: The task's process, in the observer's pid namespace
 * @tid: Its thread
 */
struct perf_waker {
	u64	observer;
	u32	pid;
	u32	tid;
};

/**
 * struct perf_off_cpu - A task's latest wait
 * @start: When it left its CPU, by CLOCK_MONOTONIC
 * @woken: When it was last woken
 * @blocked: It left its CPU to sleep
 * @throttled: It left because its cgroup has no bandwidth
 * @state: The enum perf_wait_state from which it was woken
 * @cause: The enum perf_wait_cause of that
 * @softirq: The softirq that it serves, or has served last
 * @exited: It has lost its events by exiting, and @wakers describes the task itself
 * @nr_wakers: The entries of @wakers that are in use
 * @wakers: Its waker, for each of the waker's observers
 *
 * This cannot be in an event, as a context switch may swap the events of two tasks.
 * The task writes @start, @blocked and @throttled under the lock of its run queue. Its
 * waker writes @woken, @state, @cause and @wakers under the task's pi_lock.
 */
struct perf_off_cpu {
	u64			start;
	u64			woken;
	bool			blocked;
	bool			throttled;
	u8			state;
	u8			cause;
	u8			softirq;
	bool			exited;
	u8			nr_wakers;
	struct perf_waker	wakers[PERF_OFF_CPU_OBSERVERS];
};

#endif /* _LINUX_PERF_OFF_CPU_TYPES_H */
