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
	/* For a wait that is not over, the tid of the task that holds the object, or 0. */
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

struct off_cpu_wake {
	/* An enum off_cpu_cause. */
	__u64 cause;
	/* How long before the end of the wait the task was woken. */
	__u64 delay;
	/* The key of the call site, and the id of the wait's step or 0. See steps.h. */
	__u64 site;
	__u64 step;
	struct off_cpu_waker waker;
	struct off_cpu_object object;
};

#endif /* __PERF_OFF_CPU_WAKE_H */
