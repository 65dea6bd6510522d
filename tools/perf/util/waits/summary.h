/* SPDX-License-Identifier: GPL-2.0 */
/* Sum chains into the few groups that a person can read. */
#ifndef __PERF_WAITS_SUMMARY_H
#define __PERF_WAITS_SUMMARY_H

#include "waits/chain.h"
#include "waits/shorten.h"

struct waits_group {
	struct waits_group_key {
		/* The parent group. */
		const struct waits_group *whole;
		/* The thread's name or command line. If NULL, only the cause is of interest. */
		const char *label;
		const char *function, *caller, *line, *call;
		/* The name of a waker that was not recorded. */
		const char *outsider;
		u32 cause, is_new;
	} key;

	u64 ns, cause_ns[WAITS_NR_CAUSES];
	/* The group's longest chain, and the hop of that chain that put it in this group. */
	const struct waits_chain *longest, *hop;
	/* Whether its chains differ in the thread, or in the object, of that hop. */
	bool several_threads, several_objects;
	/* For a group of waiters. */
	u32 nr_threads;
};

struct waits_summary {
	const struct waits_chains *chains;
	struct waits_pool pool;
	/* The groups, longest first. */
	struct waits_group **sorted;
	/* Whether there are several programs, which are then told apart by command line. */
	bool by_command;

	/*
	 * Three breakdowns of the same total time. @waiters is split by the place where a chain
	 * begins, and @processes by the process in which it begins. Each of their parts is
	 * split again by where the chain ends. @culprits is split only by where the chain ends.
	 */
	struct waits_group waiters, culprits, processes;

	u64 cause_ns[WAITS_NR_CAUSES];
	u64 estimated_ns, stackless_ns;
	/* For each enum waits_flaw: the time of its chains, and the hop of the longest one. */
	struct waits_flaw_total {
		u64 ns, longest_ns;
		const struct waits_hop *hop;
	} flaws[WAITS_NR_FLAWS];
};

int waits_summary__init(struct waits_summary *summary, const struct waits_chains *chains);
void waits_summary__exit(struct waits_summary *summary);

const struct waits_group *waits_summary__part(const struct waits_summary *summary,
					      const struct waits_group *whole, size_t *cursor);
const char *waits_summary__name(const struct waits_summary *summary,
				const struct waits_actor *actor, char buf[WAITS_LABEL_SIZE]);

#endif /* __PERF_WAITS_SUMMARY_H */
