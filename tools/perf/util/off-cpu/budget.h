/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Share a CPU's budget of off-CPU samples among the places where threads sleep.
 *
 * Each call site has a threshold. A sleep of at least that length gets a sample,
 * and the shorter ones get about one for each threshold's worth of their time.
 *
 * The threshold follows a leaky bucket. Each sample adds 1/rate seconds to the debt of
 * its site, and elapsed time pays off the debts of all sites in equal parts. The
 * threshold is 0 while the debt is small. Above that it doubles with each step of debt,
 * until the site takes samples no faster than they are paid for. So a site that needs
 * less than an equal part is never throttled, and leaves the rest to the others.
 *
 * This header calls no external functions, so both BPF and a unit test can include it.
 */
#ifndef __PERF_OFF_CPU_BUDGET_H
#define __PERF_OFF_CPU_BUDGET_H

#ifdef __bpf__
#include "vmlinux.h"
#else
#include <stdbool.h>
#include <linux/types.h>
#endif

/* Together these limit a site's burst to the samples of 0.4 seconds. */
#define OFF_CPU_FREE_DEBT_NS	125000000ULL
#define OFF_CPU_DEBT_STEP_NS	16000000ULL
#define OFF_CPU_DEBT_STEPS	17

/* The threshold goes from 7.6 us to 1 s. Beyond that, single samples would swamp the rest. */
#define OFF_CPU_MAX_THRESHOLD_NS	1000000000ULL

#define OFF_CPU_PAYMENT_INTERVAL_NS	4000000

#define OFF_CPU_SITE_BITS	5
#define OFF_CPU_SITES		32
#define OFF_CPU_SITE_PROBES	4

/* Parameters derived from --off-cpu-rate. */
struct off_cpu_rate {
	__u64 sample_cost_ns;
	__u64 free_debt_ns;
	__u64 step_ns;
	__u64 max_debt_ns;
};

struct off_cpu_debt {
	__u64 site;
	__u64 ns;
};

/* Starts zeroed. It has no lock, so keep one for each CPU. */
struct off_cpu_budget {
	struct off_cpu_debt debts[OFF_CPU_SITES];
	/* The sum of the debts, and how many are not 0. */
	__u64 debt_ns;
	__u64 nr_debtors;
	__u64 paid_until;
	/* The part of the last payment that was left over because some debts were small. */
	__u64 unspent_ns;
	/* A sleep has been below its threshold since the last payment. */
	bool overloaded;
	__u64 random;
};

static inline struct off_cpu_rate off_cpu_rate__of(__u64 samples_per_second)
{
	__u64 cost = 1000000000 / samples_per_second;
	__u64 free_debt = cost > OFF_CPU_FREE_DEBT_NS ? cost : OFF_CPU_FREE_DEBT_NS;
	__u64 step = cost > OFF_CPU_DEBT_STEP_NS ? cost : OFF_CPU_DEBT_STEP_NS;

	return (struct off_cpu_rate){
		cost, free_debt, step, free_debt + OFF_CPU_DEBT_STEPS * step
	};
}

/* Knuth's generator, which is cheaper than BPF's helper. Returns a number below @limit. */
static inline __u32 off_cpu_budget__random(struct off_cpu_budget *budget, __u32 limit)
{
	budget->random = budget->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return ((budget->random >> 32) * limit) >> 32;
}

/* Pay off the debts with the time that has elapsed up to @now. */
static inline void off_cpu_budget__pay(struct off_cpu_budget *budget, __u64 now)
{
	__u64 payment = now - budget->paid_until, part, left = 0, nr_debtors = 0;

	/* In overload, stay an eighth below the rate to make up for the initial burst. */
	if (budget->overloaded)
		payment -= payment / 8;

	payment += budget->unspent_ns;
	part = payment / (budget->nr_debtors ?: 1);

	/* Avoid branches here: the BPF verifier would follow every combination of them. */
	for (int i = 0; i < OFF_CPU_SITES; i++) {
		__u64 ns = budget->debts[i].ns - part;

		ns &= (ns >> 63) - 1;
		budget->debts[i].ns = ns;
		left += ns;
		nr_debtors += -ns >> 63;
	}

	budget->unspent_ns = left ? payment - (budget->debt_ns - left) : 0;
	budget->debt_ns = left;
	budget->nr_debtors = nr_debtors;
	budget->paid_until = now;
	budget->overloaded = false;
	budget->random += now;
}

/* The debt of @site at the time @now. If no slot is free, the site shares another site's debt. */
static inline struct off_cpu_debt *off_cpu_budget__debt(struct off_cpu_budget *budget, __u32 site,
							__u64 now)
{
	__u32 first = (site * 0x9e3779b1) >> (32 - OFF_CPU_SITE_BITS);
	struct off_cpu_debt *debt;

	if (now >= budget->paid_until + OFF_CPU_PAYMENT_INTERVAL_NS)
		off_cpu_budget__pay(budget, now);

	for (int i = 0; i < OFF_CPU_SITE_PROBES; i++) {
		debt = &budget->debts[(first + i) % OFF_CPU_SITES];
		if (debt->site == site)
			return debt;
	}

	for (int i = 0; i < OFF_CPU_SITE_PROBES; i++) {
		debt = &budget->debts[(first + i) % OFF_CPU_SITES];
		if (!debt->ns) {
			debt->site = site;
			break;
		}
	}
	return debt;
}

/* Returns 0 if a sleep of @length gets a sample of its own, or else the threshold. */
static inline __u64 off_cpu_budget__threshold(struct off_cpu_budget *budget,
					      const struct off_cpu_debt *debt,
					      const struct off_cpu_rate *rate, __u64 length)
{
	/* The sites that are in debt also share the allowance for bursts. */
	__u64 ns = debt->ns * budget->nr_debtors, threshold = OFF_CPU_MAX_THRESHOLD_NS;

	if (ns > budget->debt_ns)
		ns = budget->debt_ns;
	if (ns <= rate->free_debt_ns)
		return 0;
	if (ns < rate->max_debt_ns)
		threshold >>= OFF_CPU_DEBT_STEPS - (ns - rate->free_debt_ns) / rate->step_ns;
	if (length >= threshold)
		return 0;

	budget->overloaded = true;
	return threshold;
}

/* Charge one sample to the site that owns @debt. */
static inline void off_cpu_budget__charge(struct off_cpu_budget *budget, struct off_cpu_debt *debt,
					  const struct off_cpu_rate *rate)
{
	/* The threshold is at its maximum, so more debt would only delay its fall. */
	if (debt->ns >= rate->max_debt_ns)
		return;

	budget->nr_debtors += !debt->ns;
	budget->debt_ns += rate->sample_cost_ns;
	debt->ns += rate->sample_cost_ns;
}

#endif /* __PERF_OFF_CPU_BUDGET_H */
