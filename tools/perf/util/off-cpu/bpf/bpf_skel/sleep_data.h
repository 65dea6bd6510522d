/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* What perf and off_cpu_sleep.bpf.c share. */
#ifndef __PERF_OFF_CPU_SLEEP_DATA_H
#define __PERF_OFF_CPU_SLEEP_DATA_H

#include "../budget.h"
#include "../../format/payload.h"
#include "target_data.h"

/* The most frames in a sample, whatever kernel.perf_event_max_stack allows. */
#define OFF_CPU_MAX_FRAMES	1024

/* What goes into the stacks of a sample. Set by perf. */
struct off_cpu_stack_config {
	__u64 sched_text_start;
	__u64 sched_text_end;
	__u32 max_frames;
	bool walk_kernel;
	bool walk_user;
	/* Walk the user frames of a spilled sample, which cannot defer them. */
	bool walk_spilled;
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

	/*
	 * Unfinished waits count up to this time. sched_clock is that time on the
	 * scheduler's clock. For find_waits(), it is the start.
	 */
	__u64 count_until;
	__u64 sched_clock;
	/* The time of their samples, on the clock of the events. */
	__u64 sample_time;
	/* Waits to retry because their mmap lock was held. The last try postpones none. */
	__u32 busy_waits;
	bool last_try;
};

#define OFF_CPU_MAX_REGS	64
#define OFF_CPU_STACK_PIECE	4096
#define OFF_CPU_PENDING_EVENTS	8

/* A wait that is not over. Its stack dump is in the unfinished_stack map. */
struct off_cpu_unfinished_wait {
	struct off_cpu_payload payload;
	struct off_cpu_wake wake;
	__u32 cpu;

	/* PERF_SAMPLE_REGS_ABI_*. With ABI_NONE there are no user registers or stack. */
	__u32 regs_abi;
	/* By their numbers in asm/perf_regs.h. Those that the kernel does not save are 0. */
	__u64 regs[OFF_CPU_MAX_REGS];
	__u32 stack_size;
	bool stack_cut;
	/* The state of the walk. Here, all iterations look the same to the verifier. */
	__u64 ip, sp, fp, end;

	/* The user data id of this kernel entry, or 0, and the events with samples that use it. */
	__u64 user_data_id;
	__u64 pending_events[OFF_CPU_PENDING_EVENTS];

	__u32 nr_kernel_frames;
	__u32 nr_user_frames;
	__u64 kernel_frames[OFF_CPU_MAX_FRAMES];
	__u64 user_frames[OFF_CPU_MAX_FRAMES];
};

/* The kind of a spilled record. Without any of these it is a sample. See carry.h. */
enum off_cpu_spill_flag {
	/* Not a sample, but the stack to use for the account's remainders. */
	OFF_CPU_SPILL_EXAMPLE		= 1 << 0,
	/* A sample without a stack. */
	OFF_CPU_SPILL_REMAINDER		= 1 << 1,
	/* For a remainder: the account's example is valid; the example can be freed afterwards. */
	OFF_CPU_SPILL_HAS_EXAMPLE	= 1 << 2,
	OFF_CPU_SPILL_LAST		= 1 << 3,
	/* Only a message of runtime/message.h follows. A capture that has a time keeps it. */
	OFF_CPU_SPILL_MESSAGE		= 1 << 4,
	/* Nothing follows. perf should look for new runtimes often, for a moment. */
	OFF_CPU_SPILL_HURRY		= 1 << 5,
};

/* A record in the spill buffer. Its registers, payload, capture and stack dump follow. */
struct off_cpu_spill_head {
	/* By BPF's clock. */
	__u64 time;
	__u32 flags;
	/* Together these name an account. The tid is that of the initial namespace. */
	__u32 tid;
	__u32 site;
	__u32 cpu;
	__u32 payload_size;
	__u32 stack_size;
	__u8 regs_abi;
	__u8 nr_regs;
	bool frames_cut;
	bool stack_cut;
	__u32 capture_size;
};

struct off_cpu_spill_state {
	__u64 size;
	/* Remainders that found the buffer full, and their time. */
	__u64 lost_remainders;
	__u64 lost_ns;
};

#define OFF_CPU_STEPS_SIZE	(4 << 20)

/* See step.bpf.h. */
struct off_cpu_step_state {
	/* The steps a second, from all CPUs, above which the level rises. Set by perf. */
	__u64 rate;
	__u64 reviewed;
	__u64 since_review;
	/* Steps that were lost to a full buffer. */
	__u64 lost;
	__u32 level;
	__u32 nr_levels;
	__u32 last_serial;
};

/* Kept for each CPU. */
struct off_cpu_stats {
	/* Sleeps that ended, and how many of them the budget skipped. */
	__u64 sleeps;
	__u64 skipped_sleeps;
	__u64 skipped_ns;
	/* Samples that could not be written, spilled or carried, and their time. */
	__u64 lost_samples;
	__u64 lost_ns;
	/* Samples whose callchain reached the frame limit. */
	__u64 cut_stacks;
	/* The value of ring_reading when the ring was last found full. */
	__u64 full_at_reading;
};

#endif /* __PERF_OFF_CPU_SLEEP_DATA_H */
