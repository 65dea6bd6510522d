/* SPDX-License-Identifier: GPL-2.0 */
/* --off-cpu-taper: slow down the shared clock as its samples add up. */
#ifndef __PERF_OFF_CPU_TAPER_H
#define __PERF_OFF_CPU_TAPER_H

#include <linux/types.h>

struct evsel;

/* Starts zeroed. */
struct off_cpu_taper {
	unsigned int halvings;
	/* For how long the target has run at the present period. */
	u64 busy_ns;
	/* The time and the number of samples at the last look. */
	u64 time, nr_samples;
};

u64 off_cpu_taper__update(struct off_cpu_taper *taper, struct evsel *clock, u64 nr_samples);

#endif /* __PERF_OFF_CPU_TAPER_H */
