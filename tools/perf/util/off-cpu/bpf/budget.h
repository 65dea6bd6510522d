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
#include <bpf/bpf_helpers.h>

/* The verifier checks a global function once, not for each path to it. It may get NULL. */
#define __off_cpu_global	__noinline
#else
#include <stdbool.h>
#include <linux/compiler.h>
#include <linux/types.h>

#define __off_cpu_global	static
#endif

/* Together these limit a site's burst to the samples of 0.4 seconds. */
#define OFF_CPU_FREE_DEBT_NS	125000000ULL
#define OFF_CPU_DEBT_STEP_NS	16000000ULL
#define OFF_CPU_DEBT_STEPS	17

/* The threshold goes from 7.6 us to 1 s. Beyond that, single samples would swamp the rest. */
#define OFF_CPU_MAX_THRESHOLD_NS	1000000000ULL

/* A budget that tapers has half its rate after this many samples, and a third after twice that. */
#define OFF_CPU_TAPER_SAMPLES	100
#define OFF_CPU_MAX_TAPER	16

#define OFF_CPU_PAYMENT_INTERVAL_NS	4000000

#define OFF_CPU_SITE_BITS	5
#define OFF_CPU_SITES		32
#define OFF_CPU_SITE_PROBES	4

struct off_cpu_debt {
	__u64 site;
	__u64 ns;
};

/* Zero it and call off_cpu_budget__init(). It has no lock, so keep one for each CPU. */
struct off_cpu_budget {
	/* The debt that a sample adds, by how much that grows each time, and how far. */
	__u64 cost_ns, taper_ns, max_cost_ns;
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

static inline void off_cpu_budget__init(struct off_cpu_budget *budget, __u64 samples_per_second,
					bool tapers)
{
	budget->cost_ns = 1000000000 / samples_per_second;
	budget->taper_ns = tapers ? budget->cost_ns / OFF_CPU_TAPER_SAMPLES : 0;
	budget->max_cost_ns = OFF_CPU_MAX_TAPER * budget->cost_ns;
}

/* Neither the free debt nor a step may be less than one sample. */
static inline __u64 off_cpu_budget__at_least(const struct off_cpu_budget *budget, __u64 ns)
{
	return budget->cost_ns > ns ? budget->cost_ns : ns;
}

/* How many steps the debt of @ns is above what is free. */
static inline __u64 off_cpu_budget__steps(const struct off_cpu_budget *budget, __u64 ns)
{
	__u64 free_ns = off_cpu_budget__at_least(budget, OFF_CPU_FREE_DEBT_NS);

	if (ns <= free_ns)
		return 0;
	return 1 + (ns - free_ns) / off_cpu_budget__at_least(budget, OFF_CPU_DEBT_STEP_NS);
}

/* Knuth's generator, which is cheaper than BPF's helper. Returns a number below @limit. */
static inline __u32 off_cpu_budget__random(struct off_cpu_budget *budget, __u32 limit)
{
	budget->random = budget->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return ((budget->random >> 32) * limit) >> 32;
}

/* Hide the result from the compiler, which would otherwise make a branch of its uses. */
static __always_inline __u64 off_cpu_top_bit(__u64 value)
{
	value >>= 63;
	asm ("" : "+r" (value));
	return value;
}

/* Pay off the debts with the time that has elapsed up to @now. */
__off_cpu_global int off_cpu_budget__pay(struct off_cpu_budget *budget, __u64 now)
{
	__u64 payment, part, left = 0, nr_debtors = 0;

	if (!budget)
		return 0;

	/* In overload, stay an eighth below the rate to make up for the initial burst. */
	payment = now - budget->paid_until;
	if (budget->overloaded)
		payment -= payment / 8;

	payment += budget->unspent_ns;
	part = payment / (budget->nr_debtors ?: 1);

	/* Avoid branches here: the BPF verifier would follow every combination of them. */
	for (int i = 0; i < OFF_CPU_SITES; i++) {
		__u64 ns = budget->debts[i].ns - part;

		ns &= off_cpu_top_bit(ns) - 1;
		budget->debts[i].ns = ns;
		left += ns;
		nr_debtors += off_cpu_top_bit(-ns);
	}

	budget->unspent_ns = left ? payment - (budget->debt_ns - left) : 0;
	budget->debt_ns = left;
	budget->nr_debtors = nr_debtors;
	budget->paid_until = now;
	budget->overloaded = false;
	budget->random += now;
	return 0;
}

/* The index of the debt of @site. If no slot is free, the site shares another site's debt. */
__off_cpu_global __u32 off_cpu_budget__slot(struct off_cpu_budget *budget, __u32 site)
{
	__u32 first = (site * 0x9e3779b1) >> (32 - OFF_CPU_SITE_BITS), slot = 0;

	for (int i = 0; budget && i < OFF_CPU_SITE_PROBES; i++) {
		slot = (first + i) % OFF_CPU_SITES;
		if (budget->debts[slot].site == site)
			return slot;
	}

	for (int i = 0; budget && i < OFF_CPU_SITE_PROBES; i++) {
		slot = (first + i) % OFF_CPU_SITES;
		if (!budget->debts[slot].ns) {
			budget->debts[slot].site = site;
			break;
		}
	}
	return slot;
}

/* The slot of @site at the time @now. */
static __always_inline __u32 off_cpu_budget__look_up(struct off_cpu_budget *budget, __u32 site,
						     __u64 now)
{
	if (now >= budget->paid_until + OFF_CPU_PAYMENT_INTERVAL_NS)
		off_cpu_budget__pay(budget, now);

	return off_cpu_budget__slot(budget, site);
}

/* Returns 0 if a sleep of @length gets a sample of its own, or else the threshold. */
static inline __u64 off_cpu_budget__threshold(struct off_cpu_budget *budget, __u32 slot,
					      __u64 length)
{
	const struct off_cpu_debt *debt = &budget->debts[slot % OFF_CPU_SITES];
	/* The sites that are in debt also share the allowance for bursts. */
	__u64 ns = debt->ns * budget->nr_debtors, threshold = OFF_CPU_MAX_THRESHOLD_NS;
	__u64 steps = off_cpu_budget__steps(budget, ns < budget->debt_ns ? ns : budget->debt_ns);

	if (steps <= OFF_CPU_DEBT_STEPS)
		threshold >>= OFF_CPU_DEBT_STEPS + 1 - steps;
	if (!steps || length >= threshold)
		return 0;

	budget->overloaded = true;
	return threshold;
}

/* Charge a sample to the site in @slot. */
static inline void off_cpu_budget__charge(struct off_cpu_budget *budget, __u32 slot)
{
	struct off_cpu_debt *debt = &budget->debts[slot % OFF_CPU_SITES];

	/* The threshold is at its maximum, so more debt would only delay its fall. */
	if (off_cpu_budget__steps(budget, debt->ns) > OFF_CPU_DEBT_STEPS)
		return;

	budget->nr_debtors += !debt->ns;
	budget->debt_ns += budget->cost_ns;
	debt->ns += budget->cost_ns;
	if (budget->cost_ns < budget->max_cost_ns)
		budget->cost_ns += budget->taper_ns;
}

#endif /* __PERF_OFF_CPU_BUDGET_H */
