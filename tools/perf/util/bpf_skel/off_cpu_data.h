/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Shared between perf and the BPF programs that take one sample a sleep. */
#ifndef UTIL_BPF_SKEL_OFF_CPU_DATA_H
#define UTIL_BPF_SKEL_OFF_CPU_DATA_H

/* The most frames in a sample, whatever kernel.perf_event_max_stack allows. */
#define OFF_CPU_MAX_FRAMES	1024

/* See off_cpu_budget.bpf.h. Together they bound a burst, to 0.4 s worth of samples. */
#define OFF_CPU_FREE_DEBT_NS	125000000ULL
#define OFF_CPU_DEBT_STEP_NS	16000000ULL
#define OFF_CPU_DEBT_STEPS	17

/* Kept for each CPU. */
struct off_cpu_stats {
	/* Sleeps that ended, and those of them that the budget left out. */
	unsigned long long sleeps;
	unsigned long long skipped_sleeps;
	/* Samples that found the ring full, and the time that they stood for. */
	unsigned long long lost_samples;
	unsigned long long lost_ns;
	/* Sleeps that were not timed for lack of memory. */
	unsigned long long untimed_sleeps;
	/* Samples with as many frames as were allowed. */
	unsigned long long cut_stacks;
};

#endif /* UTIL_BPF_SKEL_OFF_CPU_DATA_H */
