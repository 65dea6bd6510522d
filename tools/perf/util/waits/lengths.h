/* SPDX-License-Identifier: GPL-2.0 */
/* How many waits or rounds there were, and how long. A short one stands for several. */
#ifndef __PERF_WAITS_LENGTHS_H
#define __PERF_WAITS_LENGTHS_H

#include "waits/summary.h"

struct waits_length {
	struct waits_leg leg;
	double weight;
	/* For a round: its length since it got a CPU, and whether it ends at another idle site. */
	u32 ran_ns;
	bool changes_site;
};

/* It starts zeroed. */
struct waits_lengths {
	/* The shortest comes first, once they are sorted. */
	struct waits_length *at;
	size_t nr, room;
	/* The sum of the weights, and whether any of them is not 1. */
	double count;
	bool is_estimate;
};

/* These two return 0 or -ENOMEM. The second also sorts. */
int waits_lengths__add(struct waits_lengths *lengths, struct waits_leg leg, double weight);
int waits_lengths__of_group(struct waits_lengths *lengths, const struct waits_summary *summary,
			    const struct waits_group *group);
void waits_lengths__sort(struct waits_lengths *lengths);
void waits_lengths__exit(struct waits_lengths *lengths);

size_t waits_lengths__index(const struct waits_lengths *lengths, double percentile);

static inline u64 waits_lengths__at(const struct waits_lengths *lengths, size_t index)
{
	return waits_span__length(lengths->at[index].leg.span);
}

/* There has to be at least one. */
static inline u64 waits_lengths__percentile(const struct waits_lengths *lengths, double percentile)
{
	return waits_lengths__at(lengths, waits_lengths__index(lengths, percentile));
}

#endif /* __PERF_WAITS_LENGTHS_H */
