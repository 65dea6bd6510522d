/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* What perf and off_cpu_sleep.bpf.c share. */
#ifndef __PERF_OFF_CPU_SLEEP_DATA_H
#define __PERF_OFF_CPU_SLEEP_DATA_H

#include "../payload.h"
#include "target_data.h"

/* The most frames in a sample, whatever kernel.perf_event_max_stack allows. */
#define OFF_CPU_MAX_FRAMES	1024

/* See budget.bpf.h. Together they limit a burst to the samples of 0.4 seconds. */
#define OFF_CPU_FREE_DEBT_NS	125000000ULL
#define OFF_CPU_DEBT_STEP_NS	16000000ULL
#define OFF_CPU_DEBT_STEPS	17

/* What goes into the stacks of a sample. Set by perf. */
struct off_cpu_stack_config {
	__u64 sched_text_start;
	__u64 sched_text_end;
	__u32 max_frames;
	bool walk_kernel;
	bool walk_user;
	/* For an unfinished wait: how many user frames to walk, and how many bytes to dump. */
	__u32 unfinished_user_frames;
	__u32 dump_size;
};

/* The window is the time for which the event is enabled. See wait.bpf.h. */
struct off_cpu_window_data {
	bool enabled;
	/* What read_clock() has read last. perf sets the other times from it. */
	__u64 clock;
	__u64 start;
	__u64 end;

	/* Unfinished waits count up to this time, which is sched_clock by the scheduler's clock. */
	__u64 count_until;
	__u64 sched_clock;
	/* Waits that were put off because an address space was locked. None is on the last try. */
	__u32 busy_waits;
	bool last_try;
};

#define OFF_CPU_MAX_REGS	64
#define OFF_CPU_STACK_PIECE	4096
#define OFF_CPU_PENDING_EVENTS	8

/* A wait that is not over. Its stack dump is in the unfinished_stack map. */
struct off_cpu_unfinished_wait {
	struct off_cpu_payload payload;
	__u32 cpu;

	/* PERF_SAMPLE_REGS_ABI_*. Without one there is no user state. */
	__u32 regs_abi;
	/* By their numbers in asm/perf_regs.h. Those that the kernel does not save are 0. */
	__u64 regs[OFF_CPU_MAX_REGS];
	__u32 stack_size;
	bool stack_cut;

	/* The id that samples of this kernel entry have, or 0, and the events that took them. */
	__u64 user_data_id;
	__u64 pending_events[OFF_CPU_PENDING_EVENTS];

	__u32 nr_kernel_frames;
	__u32 nr_user_frames;
	__u64 kernel_frames[OFF_CPU_MAX_FRAMES];
	__u64 user_frames[OFF_CPU_MAX_FRAMES];
};

/* Kept for each CPU. */
struct off_cpu_stats {
	/* Sleeps that ended, and those of them that the budget left out. */
	__u64 sleeps;
	__u64 skipped_sleeps;
	__u64 skipped_ns;
	/* Samples that found the ring full or missing, and the time that they stood for. */
	__u64 lost_samples;
	__u64 lost_ns;
	/* Samples with as many frames as were allowed. */
	__u64 cut_stacks;
};

#endif /* __PERF_OFF_CPU_SLEEP_DATA_H */
