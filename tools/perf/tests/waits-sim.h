/* SPDX-License-Identifier: GPL-2.0 */
/* A made-up program and its recording, for the tests of util/waits. */
#ifndef __PERF_TESTS_WAITS_SIM_H
#define __PERF_TESTS_WAITS_SIM_H

#include "waits/chain.h"

#define SIM_THREADS	8
/* Each thread runs in one of so many functions. */
#define SIM_FUNCTIONS	2

struct sim_config {
	u64 seed;
	u64 duration_ns;
	/* The level varies within this range. */
	u32 min_level, max_level;
	/* If set, this may change each step on its way to the file, or return false to lose it. */
	bool (*tamper)(struct off_cpu_step *step, u64 random);
};

/* Time by the last thread of a chain, its cause, and the function that it was running in. */
struct sim_blame {
	u64 ns[SIM_THREADS][WAITS_NR_CAUSES][SIM_FUNCTIONS + 1];
	u64 total;
};

/* The exact answers, from the full trace. The path leads to the exit of the first thread. */
struct sim_truth {
	struct sim_blame path, report[SIM_THREADS];
};

/* Thread N has the tid SIM_TID + N and the name "tN", and runs in "f1" and "f2". */
#define SIM_TID	100

int sim_record(const struct sim_config *config, struct waits_model *model, struct sim_truth *truth);

#endif /* __PERF_TESTS_WAITS_SIM_H */
