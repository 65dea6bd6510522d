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
 * A waker's stack can only be taken during the wakeup. So a sleep is chosen when it is woken,
 * with off_cpu_carry__choose(), and weighed when it is over, with off_cpu_carry__weigh().
 *
 * Except for off_cpu_account__take_all(), these functions are called only while the thread
 * is off the CPU, by its waker or by the scheduler. This header calls no external functions,
 * so both BPF and a unit test can include it.
 */
#ifndef __PERF_OFF_CPU_CARRY_H
#define __PERF_OFF_CPU_CARRY_H

#include "budget.h"
#include "../format/payload.h"
#include "../format/site.h"

/* The last account is for all the sites that have found no room in the others. */
#define OFF_CPU_ACCOUNTS	16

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

	/* The site's threshold, and the time until which the budget need not be asked again. */
	__u32 threshold;
	__u64 threshold_until;
};

/* Starts zeroed. */
struct off_cpu_carry {
	struct off_cpu_account accounts[OFF_CPU_ACCOUNTS];
};

/* The account that has @site, or else the one that would take it. They are allocated in order. */
static __always_inline __u32 off_cpu_carry__index(const struct off_cpu_carry *carry, __u32 site)
{
	__u32 i;

	for (i = 0; i < OFF_CPU_ACCOUNTS - 1; i++) {
		if (carry->accounts[i].site == site || !carry->accounts[i].site)
			break;
	}
	return i;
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

/* What has been decided about a sleep. */
struct off_cpu_choice {
	/* 0 if the sleep is within the budget. Otherwise its time goes through that account. */
	__u32 threshold;
	__u8 account;
	bool sample;
	/* For a sample, the slot in the budget that it was charged to. */
	__u8 slot;
	bool is_stall;
};

static inline struct off_cpu_account *off_cpu_carry__account(struct off_cpu_carry *carry,
							     const struct off_cpu_choice *choice)
{
	return &carry->accounts[choice->account % OFF_CPU_ACCOUNTS];
}

/*
 * Begin the @choice for a sleep at @site, which has lasted @length by @now and is about to end.
 * Returns true if that is all, as it is for nearly all sleeps far over the budget. Otherwise go
 * on with off_cpu_carry__choose().
 */
static __always_inline bool off_cpu_carry__skips(struct off_cpu_carry *carry, __u32 site, __u64 now,
						 __u64 length, struct off_cpu_choice *choice)
{
	__u32 key = off_cpu_site__of_length(site, length);
	struct off_cpu_account *account;

	choice->is_stall = key != site;
	choice->sample = false;
	choice->account = off_cpu_carry__index(carry, key);

	/* Have the index read back, so that the verifier does not go on for each value. */
	barrier();
	account = off_cpu_carry__account(carry, choice);
	choice->threshold = account->threshold;
	return account->site == key && now < account->threshold_until &&
	       length < account->threshold && account->carried_ns + length < account->sample_due_ns;
}

/* Give the account of @choice to @site. */
static __always_inline struct off_cpu_account *
off_cpu_carry__open(struct off_cpu_carry *carry, const struct off_cpu_choice *choice, __u32 site)
{
	struct off_cpu_account *account = off_cpu_carry__account(carry, choice);

	account->site = choice->account < OFF_CPU_ACCOUNTS - 1 ? site : OFF_CPU_OTHER_SITES;
	return account;
}

/* Ask the budget whether that sleep gets a sample. If so, charge it. */
static __always_inline void off_cpu_carry__choose(struct off_cpu_carry *carry,
						  struct off_cpu_budget *budget, __u32 site,
						  __u64 now, __u64 length,
						  struct off_cpu_choice *choice)
{
	site = off_cpu_site__of_length(site, length);
	choice->slot = off_cpu_budget__look_up(budget, site, now);
	choice->threshold = off_cpu_budget__threshold(budget, choice->slot, length);
	if (choice->threshold) {
		struct off_cpu_account *account = off_cpu_carry__open(carry, choice, site);

		account->threshold = choice->threshold;
		account->threshold_until = now + OFF_CPU_PAYMENT_INTERVAL_NS;
		if (!account->sample_due_ns)
			off_cpu_account__set_due(account, budget, choice->threshold);
		if (account->carried_ns + length < account->sample_due_ns)
			return;
	}

	choice->sample = true;
	off_cpu_budget__charge(budget, choice->slot);
}

/* A wait this long for a CPU can earn a sleep a sample, even if its waker has chosen none. */
#define OFF_CPU_LONG_DELAY_NS	1000000

/* Whether @choice still holds for a sleep that has come to last @length. */
static inline bool off_cpu_choice__holds(const struct off_cpu_choice *choice, __u64 length)
{
	return choice->sample || (length < choice->threshold + OFF_CPU_LONG_DELAY_NS &&
				  (choice->is_stall || length < OFF_CPU_STALL_NS));
}

/* A sleep is over after @length. Returns the weight of its sample, or 0 if it is skipped. */
static __always_inline __u64 off_cpu_carry__weigh(struct off_cpu_carry *carry,
						  struct off_cpu_budget *budget,
						  const struct off_cpu_choice *choice, __u64 length)
{
	struct off_cpu_account *account = off_cpu_carry__account(carry, choice);
	__u64 carried, weight;

	if (choice->sample && length >= choice->threshold)
		return length;

	carried = off_cpu_account__add(account, length);
	weight = account->sample_due_ns;
	if (!choice->sample || carried < weight)
		return 0;

	/*
	 * The threshold has risen since the due point was set, or a failed sample's time
	 * was put back.
	 */
	if (weight < length || carried - weight >= choice->threshold)
		weight = carried;

	if (__sync_val_compare_and_swap(&account->carried_ns, carried, carried - weight) != carried)
		return 0;

	off_cpu_account__set_due(account, budget, choice->threshold);
	return weight;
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

#endif /* __PERF_OFF_CPU_CARRY_H */
