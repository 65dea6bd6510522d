/* SPDX-License-Identifier: GPL-2.0 */
/* Take one set of chains from another. They may be of different recordings, or builds. */
#ifndef __PERF_WAITS_COMPARE_H
#define __PERF_WAITS_COMPARE_H

#include "waits/chain.h"

/* What makes two sets differ by chance, besides the sampling. */
enum waits_noise {
	/* Nothing. Every difference is kept. */
	WAITS_NOISE_NONE,
	/* They are two runs of a job. */
	WAITS_NOISE_RUNS,
	/* The same, and a rare wait may also come more often in one. */
	WAITS_NOISE_EVENTS,
};

struct waits_comparison {
	/* The time of each set before the comparison, for each round. */
	double ns[2];
	bool totals_differ;
	/* The largest difference is a wait so rare that the other set may lack it by chance. */
	bool may_be_chance;
	/* It is running time, and stands out only in a sum of most of that. */
	bool is_vague;
};

int waits_compare(struct waits_comparison *result, struct waits_chains *first,
		  struct waits_chains *second, enum waits_noise noise);

#endif /* __PERF_WAITS_COMPARE_H */
