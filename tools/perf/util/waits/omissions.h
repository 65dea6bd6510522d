/* SPDX-License-Identifier: GPL-2.0 */
/* What a recording has lost or cut, weighed by how much of an answer it touches. */
#ifndef __PERF_WAITS_OMISSIONS_H
#define __PERF_WAITS_OMISSIONS_H

#include "off-cpu/format/misses.h"
#include "waits/stack.h"

struct waits_summary;

/* A smaller percentage would be printed as 0.0. */
#define WAITS_LEAST_SHARE	0.1

/* What the file says, apart from its stacks. */
struct waits_omissions {
	struct off_cpu_misses misses;
	u64 nr_samples, nr_lost_records;
	/* These tell whether other tasks can have had much of the CPUs. */
	u64 running_ns, nr_cpus;
	/* For each enum stack_end. */
	const char *remedies[STACK_END__NR];
	/* Warn of the small ones too. */
	bool list_all;
};

double waits_omissions__share(const struct waits_summary *summary);
void waits_omissions__warn(const struct waits_summary *summary);

#endif /* __PERF_WAITS_OMISSIONS_H */
