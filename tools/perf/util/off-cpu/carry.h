/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Keep the time of the sleeps that get no sample, so that each thread's total is exact.
 *
 * A thread carries that time in an account for each call site. A sample falls due
 * after a random amount of it, from one threshold to two. The sleep that passes that
 * point takes the sample, with that amount as its weight. Stacks that the key of the
 * site does not tell apart are thus sampled in proportion to their time. No time is
 * given out before it has been slept.
 *
 * What is left at the end is a remainder, and the thread is no longer at the site
 * then. So some of the skipped sleeps leave an example of their stack with perf.
 *
 * Only the thread itself calls these, or its waker while it sleeps, but for
 * off_cpu_account__take_all(). This header calls nothing, so that both BPF and a unit
 * test can include it.
 */
#ifndef __PERF_OFF_CPU_CARRY_H
#define __PERF_OFF_CPU_CARRY_H

#ifdef __bpf__
#include "vmlinux.h"
#include <bpf/bpf_helpers.h>
#else
#include <linux/compiler.h>
#endif

#include "budget.h"
#include "payload.h"

/* The last account is for all the sites that have found no room in the others. */
#define OFF_CPU_ACCOUNTS	8
#define OFF_CPU_OTHER_SITES	(~0U)

struct off_cpu_account {
	/* It is changed atomically, as perf can take it at any time. */
	__u64 carried_ns;
	/* When that much is carried, take the next sample, or leave a new example. */
	__u32 sample_due_ns;
	__u32 example_due_ns;
	/* 0 while the account is unused. */
	__u32 site;
	/* For the recorder: whether perf has an example, and of which of the thread's programs. */
	__u32 example_program;

	/* For off_cpu_carry__quiet(): the site's threshold, until when it is good, and a place. */
	__u32 threshold;
	__u64 threshold_until;
	__u64 place;
};

/* All zeros to begin with. */
struct off_cpu_carry {
	struct off_cpu_account accounts[OFF_CPU_ACCOUNTS];
};

/* The account for @site, which is not 0. They are used in order. */
static inline struct off_cpu_account *off_cpu_carry__account(struct off_cpu_carry *carry,
							     __u32 site)
{
	struct off_cpu_account *account = carry->accounts;

	for (int i = 0; i < OFF_CPU_ACCOUNTS - 1; i++, account++) {
		if (account->site == site)
			return account;

		if (!account->site) {
			account->site = site;
			return account;
		}
	}

	account->site = OFF_CPU_OTHER_SITES;
	return account;
}

/* Returns what is carried now. */
static inline __u64 off_cpu_account__add(struct off_cpu_account *account, __u64 ns)
{
	return __sync_fetch_and_add(&account->carried_ns, ns) + ns;
}

static inline __u64 off_cpu_account__take_all(struct off_cpu_account *account)
{
	return __sync_lock_test_and_set(&account->carried_ns, 0);
}

static inline void off_cpu_account__set_due(struct off_cpu_account *account,
					    struct off_cpu_budget *budget, __u64 threshold)
{
	account->sample_due_ns = threshold + off_cpu_budget__random(budget, threshold);
}

/* A sleep of @length is below the @threshold. Returns the weight of its sample, or 0 for none. */
static inline __u64 off_cpu_account__weigh(struct off_cpu_account *account,
					   struct off_cpu_budget *budget, __u64 threshold,
					   __u64 length)
{
	__u64 carried = off_cpu_account__add(account, length), weight;

	if (!account->sample_due_ns)
		off_cpu_account__set_due(account, budget, threshold);

	weight = account->sample_due_ns;
	if (carried < weight)
		return 0;

	/* The threshold has risen since, or the time of a failed sample was put back. */
	if (weight < length || carried - weight >= threshold)
		weight = carried;

	if (__sync_val_compare_and_swap(&account->carried_ns, carried, carried - weight) != carried)
		return 0;

	off_cpu_account__set_due(account, budget, threshold);
	return weight;
}

static inline void off_cpu_account__keep_threshold(struct off_cpu_account *account,
						   __u64 threshold, __u64 now)
{
	account->threshold = threshold;
	account->threshold_until = now + OFF_CPU_PAYMENT_INTERVAL_NS;
}

/*
 * Further sleeps at @place belong to @account. A place is a key that is cheaper to get
 * than the site, and need only be the same within one thread. It is not 0.
 */
static inline void off_cpu_account__expect(struct off_cpu_account *account, __u64 place)
{
	if (account->site != OFF_CPU_OTHER_SITES)
		account->place = place;
}

/* The account that expects sleeps at @place, or NULL. */
static __always_inline struct off_cpu_account *off_cpu_carry__find(struct off_cpu_carry *carry,
								   __u64 place)
{
	struct off_cpu_account *account = carry->accounts;

	for (int i = 0; i < OFF_CPU_ACCOUNTS - 1 && account->site; i++, account++) {
		if (account->place == place)
			return account;
	}
	return NULL;
}

/*
 * Far over the budget, nearly all sleeps are quiet: they are only added to their accounts,
 * without a look at the budget. One that began at @start is quiet if it ends before this.
 */
static __always_inline __u64 off_cpu_account__quiet_until(const struct off_cpu_account *account,
							  __u64 start)
{
	__u64 due = account->sample_due_ns, carried = account->carried_ns, until;

	if (due > account->example_due_ns)
		due = account->example_due_ns;
	if (due <= carried)
		return 0;

	until = start + (due - carried < account->threshold ? due - carried : account->threshold);
	return until < account->threshold_until ? until : account->threshold_until;
}

/* The account of a quiet sleep that ends @now, or NULL. */
static __always_inline struct off_cpu_account *
off_cpu_carry__quiet(struct off_cpu_carry *carry, __u64 place, __u64 now, __u64 length)
{
	struct off_cpu_account *account = off_cpu_carry__find(carry, place);

	if (!account || now >= off_cpu_account__quiet_until(account, now - length))
		return NULL;
	return account;
}

/*
 * A sleep at @site ends @now, and @period is its length. If it gets a sample, this sets
 * @period to the weight of that and returns NULL. Otherwise it returns the account.
 */
static __always_inline struct off_cpu_account *
off_cpu_carry__weigh(struct off_cpu_carry *carry, struct off_cpu_budget *budget,
		     const struct off_cpu_rate *rate, __u32 site, __u64 now, __u64 *period)
{
	struct off_cpu_debt *debt = off_cpu_budget__debt(budget, site, now);
	__u64 threshold = off_cpu_budget__threshold(budget, debt, rate, *period);

	if (threshold) {
		struct off_cpu_account *account = off_cpu_carry__account(carry, site);
		__u64 weight = off_cpu_account__weigh(account, budget, threshold, *period);

		off_cpu_account__keep_threshold(account, threshold, now);
		if (!weight)
			return account;
		*period = weight;
	}

	off_cpu_budget__charge(budget, debt, rate);
	return NULL;
}

/* A wait for a CPU of this much can make a sleep worth a sample, whatever was foreseen. */
#define OFF_CPU_LONG_DELAY_NS	1000000

struct off_cpu_forecast {
	__u32 threshold;
	bool sample;
};

/*
 * Decide on the sample for a sleep that has had @length so far, and is about to end.
 * If it has a waker, the sample of that is paid for too.
 */
static __always_inline struct off_cpu_forecast
off_cpu_carry__foresee(struct off_cpu_carry *carry, struct off_cpu_budget *budget,
		       const struct off_cpu_rate *rate, __u32 site, __u64 now, __u64 length,
		       bool has_waker)
{
	struct off_cpu_debt *debt = off_cpu_budget__debt(budget, site, now);
	__u64 threshold = off_cpu_budget__threshold(budget, debt, rate, length);

	if (threshold) {
		struct off_cpu_account *account = off_cpu_carry__account(carry, site);

		off_cpu_account__keep_threshold(account, threshold, now);
		if (!account->sample_due_ns)
			off_cpu_account__set_due(account, budget, threshold);
		if (account->carried_ns + length < account->sample_due_ns)
			return (struct off_cpu_forecast){ threshold, false };
	}

	off_cpu_budget__charge(budget, debt, rate);
	if (has_waker)
		off_cpu_budget__charge(budget, debt, rate);
	return (struct off_cpu_forecast){ threshold, true };
}

/* Like off_cpu_carry__weigh(), for a sleep with a @forecast. One of all zeros is none. */
static __always_inline struct off_cpu_account *
off_cpu_carry__settle(struct off_cpu_carry *carry, struct off_cpu_budget *budget,
		      const struct off_cpu_rate *rate, __u32 site, __u64 now, __u64 *period,
		      struct off_cpu_forecast forecast)
{
	struct off_cpu_account *account;
	__u64 weight = 0;

	if (forecast.sample && *period >= forecast.threshold)
		return NULL;
	if (!forecast.threshold ||
	    (!forecast.sample && *period >= forecast.threshold + OFF_CPU_LONG_DELAY_NS))
		return off_cpu_carry__weigh(carry, budget, rate, site, now, period);

	account = off_cpu_carry__account(carry, site);
	if (forecast.sample)
		weight = off_cpu_account__weigh(account, budget, forecast.threshold, *period);
	else
		off_cpu_account__add(account, *period);
	if (!weight)
		return account;

	*period = weight;
	return NULL;
}

/*
 * Whether the sleep that was just skipped should replace the example. These come at
 * random points of the carried time, each about four times as far as the one before.
 * So they are few, and wherever the thread ends, the last one is a fair pick.
 */
static inline bool off_cpu_account__example_is_due(struct off_cpu_account *account,
						   struct off_cpu_budget *budget)
{
	__u64 carried = account->carried_ns, next;

	if (carried < account->example_due_ns)
		return false;

	next = carried * (512 + off_cpu_budget__random(budget, 1024)) / 256;
	account->example_due_ns = next < ~0U ? next : ~0U;
	return true;
}

/* The runnable part of @weight, if it was @runnable of a wait of @length. */
static inline __u64 off_cpu_runnable__scale(__u64 runnable, __u64 length, __u64 weight)
{
	if (runnable == OFF_CPU_NO_RUNNABLE || weight == length)
		return runnable;

	/* A skipped wait is below a second, so neither product overflows. */
	return weight / length * runnable + weight % length * runnable / length;
}

#endif /* __PERF_OFF_CPU_CARRY_H */
