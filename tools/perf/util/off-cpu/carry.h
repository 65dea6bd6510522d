/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Keep the time of the sleeps that get no sample, so that each thread's total is exact.
 *
 * A thread carries that time in one account for each call site. A sample is due once the
 * account holds a random amount, between one and two thresholds. The sleep that passes
 * that point takes the sample, with that amount as its weight. Different stacks that have
 * the same site key are thus sampled in proportion to their time. No time is reported
 * before it has been slept.
 *
 * The time left in an account at the end is its remainder. By then the thread has left
 * the call site, so its stack is gone. Some of the skipped sleeps therefore send their
 * stack to perf, which keeps it as the example to use for the remainder.
 *
 * Except for off_cpu_account__take_all(), these functions are called only by the thread
 * itself, or by its waker while it sleeps. This header calls no external functions, so
 * both BPF and a unit test can include it.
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
	/* Changed atomically, because perf can empty the account at any time. */
	__u64 carried_ns;
	/* The values of carried_ns at which the next sample and the next example are due. */
	__u32 sample_due_ns;
	__u32 example_due_ns;
	/* 0 while the account is unused. */
	__u32 site;
	/* For the recorder: which exec of the thread perf's example is from, or 0 if none. */
	__u32 example_program;

	/* For off_cpu_carry__quiet(): the site's cached threshold, its expiry time, and a place. */
	__u32 threshold;
	__u64 threshold_until;
	__u64 place;
};

/* Starts zeroed. */
struct off_cpu_carry {
	struct off_cpu_account accounts[OFF_CPU_ACCOUNTS];
};

/* The account for @site, which must not be 0. Accounts are allocated in order. */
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

/* Returns the new carried time. */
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

	/*
	 * The threshold has risen since the due point was set, or a failed sample's time
	 * was put back.
	 */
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
 * Charge further sleeps at @place to @account. A place is a nonzero key that is cheaper
 * to compute than the site, and only has to be consistent within one thread.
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
 * Far over the budget, nearly all sleeps are "quiet": they are only added to their
 * accounts, without consulting the budget. A sleep that began at @start is quiet if it
 * ends before the time that this function returns.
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
 * A sleep at @site ends @now, and @period is its length. If the sleep gets a sample, set
 * @period to the sample's weight and return NULL. Otherwise return the account.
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

/* A wait this long for a CPU can earn a sleep a sample, even if the forecast was for none. */
#define OFF_CPU_LONG_DELAY_NS	1000000

struct off_cpu_forecast {
	__u32 threshold;
	bool sample;
};

/*
 * Forecast whether a sleep that has lasted @length so far, and is about to end, gets a
 * sample. If it does and @has_waker, the waker's sample is charged to the budget too.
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

/* Like off_cpu_carry__weigh(), for a sleep with a @forecast. All zeros means no forecast. */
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
 * Whether the sleep that was just skipped should replace the example. Examples are taken
 * at random amounts of carried time, each about four times the one before. So they are
 * few, and whenever the thread ends, the latest one is a fair pick.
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

/* Scale the @runnable time of a wait of @length to a sample of @weight. */
static inline __u64 off_cpu_runnable__scale(__u64 runnable, __u64 length, __u64 weight)
{
	if (runnable == OFF_CPU_NO_RUNNABLE || weight == length)
		return runnable;

	/* A skipped wait is below a second, so neither product overflows. */
	return weight / length * runnable + weight % length * runnable / length;
}

#endif /* __PERF_OFF_CPU_CARRY_H */
