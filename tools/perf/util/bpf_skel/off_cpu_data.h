/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Shared between perf and the BPF programs that take one sample a sleep. */
#ifndef UTIL_BPF_SKEL_OFF_CPU_DATA_H
#define UTIL_BPF_SKEL_OFF_CPU_DATA_H

#include <stdbool.h>

/* The most frames in a sample, whatever kernel.perf_event_max_stack allows. */
#define OFF_CPU_MAX_FRAMES	1024

/* See off_cpu_budget.bpf.h. Together they bound a burst, to 0.4 s worth of samples. */
#define OFF_CPU_FREE_DEBT_NS	125000000ULL
#define OFF_CPU_DEBT_STEP_NS	16000000ULL
#define OFF_CPU_DEBT_STEPS	17

/* Why a task is off the CPU. The numbers are in perf.data. */
enum off_cpu_state {
	OFF_CPU_UNKNOWN,
	OFF_CPU_SLEEP,
	OFF_CPU_UNINTERRUPTIBLE,
	OFF_CPU_IOWAIT,
	OFF_CPU_STOPPED,
	OFF_CPU_PREEMPTED,
	OFF_CPU_THROTTLED,
	OFF_CPU_NR_STATES
};

/* In place of the runnable time, on a kernel without CONFIG_SCHED_INFO. */
#define OFF_CPU_NO_RUNNABLE	(~0ULL)

/* What follows the callchain in the raw data of a sample. */
struct off_cpu_trailer {
	unsigned long long cgroup;
	unsigned long long state;
	unsigned long long runnable;
};

#define OFF_CPU_NR_REGS		24
#define OFF_CPU_STACK_PIECE	4096
#define OFF_CPU_OWED_EVENTS	8

/* A wait that is not over. Its stack dump is in the open_stack map. */
struct off_cpu_open_wait {
	unsigned int pid;
	unsigned int tid;
	unsigned int cpu;
	unsigned long long period;
	struct off_cpu_trailer trailer;

	/* PERF_SAMPLE_REGS_ABI_*. Without one there is no user state. */
	unsigned int regs_abi;
	/* By their numbers in asm/perf_regs.h. */
	unsigned long long regs[OFF_CPU_NR_REGS];
	unsigned int stack_size;
	bool stack_cut;

	/* The id that samples of this kernel entry have, or 0, and the events that took them. */
	unsigned long long user_data_id;
	unsigned long long owed_events[OFF_CPU_OWED_EVENTS];

	unsigned int nr_kernel_frames;
	unsigned int nr_user_frames;
	unsigned long long kernel_frames[OFF_CPU_MAX_FRAMES];
	unsigned long long user_frames[OFF_CPU_MAX_FRAMES];
};

/* Kept for each CPU. */
struct off_cpu_stats {
	/* Sleeps that ended, and those of them that the budget left out. */
	unsigned long long sleeps;
	unsigned long long skipped_sleeps;
	/* Samples that found the ring full, and the time that they stood for. */
	unsigned long long lost_samples;
	unsigned long long lost_ns;
	/* The same for those on a CPU where the event was not running. */
	unsigned long long stray_samples;
	unsigned long long stray_ns;
	/* Samples with as many frames as were allowed. */
	unsigned long long cut_stacks;
};

#endif /* UTIL_BPF_SKEL_OFF_CPU_DATA_H */
