/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * What ended a wait, and what the task waited on. With --off-cpu-wakers, this is the last
 * part of each off-CPU sample's payload. All the numbers defined here are stored in
 * perf.data.
 */
#ifndef __PERF_OFF_CPU_WAKE_H
#define __PERF_OFF_CPU_WAKE_H

#ifdef __bpf__
#include "vmlinux.h"
#else
#include <stdbool.h>
#include <linux/types.h>
#endif

/* The event whose samples have the wakers' stacks. */
#define OFF_CPU_WAKER_EVENT	"offcpu-waker"

enum off_cpu_cause {
	OFF_CPU_CAUSE_UNKNOWN,
	/* Woken by a task whose own waits are recorded, or by a task outside the recording. */
	OFF_CPU_CAUSE_TASK,
	OFF_CPU_CAUSE_OUTSIDE,
	OFF_CPU_CAUSE_TIMER,
	OFF_CPU_CAUSE_DISK,
	OFF_CPU_CAUSE_NETWORK,
	/* Any other interrupt. */
	OFF_CPU_CAUSE_IRQ,
	/* The task was runnable the whole time, and waited only for a CPU. */
	OFF_CPU_CAUSE_RUNNABLE,
	OFF_CPU_CAUSE_UNFINISHED,
	OFF_CPU_NR_CAUSES
};

/* Text is packed with its first byte in the low bits of a word, and byte-swapped as words. */
#define OFF_CPU_COMM_WORDS	2
#define OFF_CPU_NAME_WORDS	8

/* What was waited on. object.h says what the values and the name are for each kind. */
struct off_cpu_object {
	/* 0 if nothing is known. */
	__u64 kind;
	/* For an unfinished or killed wait, the tid of the task that holds the object, or 0. */
	__u64 owner;
	__u64 values[5];
	__u64 name[OFF_CPU_NAME_WORDS];
};

struct off_cpu_waker {
	/* The ids as perf sees them. They are 0 if the waker was no task, or perf cannot see it. */
	__u64 pid;
	__u64 tid;
	__u64 comm[OFF_CPU_COMM_WORDS];
	/* For a kernel worker, the address of the function that it was running. */
	__u64 function;
	/* The id in the raw data of the OFF_CPU_WAKER_EVENT sample with the stacks, or 0. */
	__u64 stack_id;
};

/* More facts about a wait. A bit that is clear says nothing. */
enum off_cpu_hint {
	/* The object is a socket that has come from accept(), or that has called connect(). */
	OFF_CPU_HINT_ACCEPTED	= 1 << 0,
	OFF_CPU_HINT_CONNECTED	= 1 << 1,
	/* The object is a socket that listens, or one of several files is and none was ready. */
	OFF_CPU_HINT_LISTENING	= 1 << 2,
	/* The task waited for any of several files, and the object is one that became ready. */
	OFF_CPU_HINT_READY	= 1 << 3,
	/* The task waited for room to write to the object. */
	OFF_CPU_HINT_WRITING	= 1 << 4,
	/* The wait for a futex had a time limit. */
	OFF_CPU_HINT_TIMED	= 1 << 5,
	/* A signal that kills the task has ended the wait. The object may have an owner. */
	OFF_CPU_HINT_KILLED	= 1 << 6,
	/* Most of the runnable time was spent with a cgroup at its CPU limit. */
	OFF_CPU_HINT_THROTTLED	= 1 << 7,

	/*
	 * The rest stand in for the kernel's frames and for the waker's name, where those are
	 * missing. The call waits for input, for any of several events, for time or for a signal.
	 */
	OFF_CPU_HINT_READING	= 1 << 8,
	OFF_CPU_HINT_POLLING	= 1 << 9,
	OFF_CPU_HINT_SLEEPING	= 1 << 10,
	OFF_CPU_HINT_SIGNAL	= 1 << 11,
	/* The waker is a kernel thread. */
	OFF_CPU_HINT_KTHREAD	= 1 << 12,
	/* The set of files has had a socket that called connect(), so a reply may have been due. */
	OFF_CPU_HINT_CLIENT	= 1 << 13,
};

/* The task that had the CPU while this one was runnable. All but own_prio is 0 if unknown. */
struct off_cpu_rival {
	/* The ids as perf sees them. They are 0 if perf cannot see the task. */
	__u64 pid;
	__u64 tid;
	__u64 comm[OFF_CPU_COMM_WORDS];
	/* The id of its cgroup, if that is not the waiter's. */
	__u64 cgroup;
	/* The kernel's priorities, plus one, of the rival and of the waiter. Lower comes first. */
	__u64 prio;
	__u64 own_prio;
};

struct off_cpu_wake {
	/* An enum off_cpu_cause. */
	__u64 cause;
	/* How long before the end of the wait the task was woken. */
	__u64 delay;
	/* The key of the call site. */
	__u64 site;
	/* The id of the wait's step, or else only the thread's serial or 0. See steps.h. */
	__u64 step;
	struct off_cpu_waker waker;
	struct off_cpu_object object;

	/* The rest is new in version 4 of the payload. Bits of enum off_cpu_hint come first. */
	__u64 hints;
	/* How long before the wake-up the task last sent to the object or woke its waker, or 0. */
	__u64 asked;
	struct off_cpu_rival rival;
};

#endif /* __PERF_OFF_CPU_WAKE_H */
