/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Keep each CPU's off-CPU samples within a rate, without biasing their sum.
 *
 * Given a threshold T, a sleep shorter than T is kept with probability
 * length / T and then weighs T. So its expected weight is its length, and a
 * thread gives about 1/T samples a second at most, however often it sleeps.
 *
 * T follows a leaky bucket. Each sample adds its share of a second to the debt,
 * and time pays it off. T is 0 while the debt is small, and doubles with each
 * step above that, until samples come no faster than they are paid for.
 */
#ifndef __PERF_OFF_CPU_BUDGET_BPF_H
#define __PERF_OFF_CPU_BUDGET_BPF_H

#include "common.bpf.h"
#include "sleep_data.h"

/* T goes from 7.6 us to 1 s. Beyond that, single samples would swamp the rest. */
#define MAX_THRESHOLD_NS	1000000000ULL

#define REVIEW_INTERVAL_NS	100000

struct off_cpu_budget {
	__u64 debt_ns;
	__u64 paid_until;
	__u64 threshold;
	__u64 random;
	bool skipped_last;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct off_cpu_budget);
	__uint(max_entries, 1);
} sleep_budget SEC(".maps");

/* A second, divided by the rate. */
__u64 sample_cost_ns;

/* Knuth's generator. This runs for every sleep, and is cheaper than the helper. */
static __u64 random_u32(struct off_cpu_budget *budget)
{
	if (!budget->random)
		budget->random = bpf_get_prandom_u32();

	budget->random = budget->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return budget->random >> 32;
}

static void review_threshold(struct off_cpu_budget *budget, __u64 now)
{
	__u64 cost = sample_cost_ns;
	__u64 free_debt = cost > OFF_CPU_FREE_DEBT_NS ? cost : OFF_CPU_FREE_DEBT_NS;
	__u64 step = cost > OFF_CPU_DEBT_STEP_NS ? cost : OFF_CPU_DEBT_STEP_NS;
	__u64 debt = budget->debt_ns, paid = now - budget->paid_until, threshold = 0;

	/* Stay up to an eighth below the rate in overload, to make up for its start. */
	if (budget->skipped_last)
		paid -= paid / 8;

	debt = debt > paid ? debt - paid : 0;
	if (debt > free_debt + OFF_CPU_DEBT_STEPS * step)
		debt = free_debt + OFF_CPU_DEBT_STEPS * step;
	if (debt > free_debt)
		threshold = MAX_THRESHOLD_NS >> (OFF_CPU_DEBT_STEPS - (debt - free_debt) / step);

	budget->paid_until = now;
	budget->debt_ns = debt;
	budget->threshold = threshold;
}

/* Returns the period of the sample for a sleep that ends @now, or 0 for none. */
static inline __u64 budget_weigh(struct off_cpu_budget *budget, __u64 now, __u64 length)
{
	__u64 threshold;

	/* Between two samples the debt hardly changes, and most sleeps end there. */
	if (!budget->skipped_last || now - budget->paid_until > REVIEW_INTERVAL_NS)
		review_threshold(budget, now);

	threshold = budget->threshold;
	budget->skipped_last = length < threshold &&
			       (random_u32(budget) * threshold) >> 32 >= length;
	if (budget->skipped_last)
		return 0;

	budget->debt_ns += sample_cost_ns;
	return length > threshold ? length : threshold;
}

#endif /* __PERF_OFF_CPU_BUDGET_BPF_H */
