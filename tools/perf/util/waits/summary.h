/* SPDX-License-Identifier: GPL-2.0 */
/* Sum chains into the few groups that a person can read. */
#ifndef __PERF_WAITS_SUMMARY_H
#define __PERF_WAITS_SUMMARY_H

#include "waits/place.h"
#include "waits/shorten.h"

/* No screen has room for more. */
#define WAITS_MAX_ENTRIES	14

/* What the chains of a group have in common. */
enum waits_by {
	/* Where they begin, if another thread is behind that. */
	WAITS_BY_WAITER,
	/* Where and how they end. */
	WAITS_BY_CULPRIT,
	/* The process in which they end. */
	WAITS_BY_PROCESS,
	/* The name of the thread in which they begin. */
	WAITS_BY_THREADS,
	/* These split a culprit further: by what it calls, where it is, and who has its CPU. */
	WAITS_BY_CALLEE,
	WAITS_BY_PLACE,
	WAITS_BY_RIVAL,
	WAITS_BY_RIVAL_PLACE,
};

struct waits_group {
	struct waits_group_key {
		/* The group that this one is a part of. */
		const struct waits_group *whole;
		/* The thread's name or command line, and a place of it. Either may be NULL. */
		const char *label;
		const struct waits_place *place;
		/* The name of a callee, or of a waker that was not recorded. */
		const char *other;
		/* An enum waits_by, an enum waits_cause and an enum waits_reason. */
		u32 by;
		u16 cause, reason;
	} key;

	u64 ns, cause_ns[WAITS_NR_CAUSES], standing_ns[WAITS_NR_STANDINGS];
	/* The time by which it is ranked, in which that of background threads counts for less. */
	u64 weight;
	/* The longest single run or wait in it. */
	u64 longest_ns;
	/* The group's longest chain, and the hop of that chain that put it in this group. */
	const struct waits_chain *longest, *hop;
	/* An object of that hop, or NULL. */
	const char *object;
	/* Whether its chains differ in the thread, the object or the command of that hop. */
	bool several_threads, several_objects, several_commands;
	/* How many threads its chains begin in. It is 0 for a culprit or a process. */
	u32 nr_threads;
};

/* A ranked chain is shown in an entry and a part of it, and in the same by process. */
#define WAITS_NR_SHOWN	4

struct waits_summary {
	const struct waits_chains *chains;
	/* The caller may set this, for the headline. */
	const struct waits_goroutines *goroutines;
	struct waits_places places;
	/* Pools of struct waits_group and of labels. */
	struct waits_pool pool, labels;
	/* The groups, longest first. */
	struct waits_group **sorted;
	/* For each chain, by its index. Any may be NULL. */
	const struct waits_group *(*shown_in)[WAITS_NR_SHOWN];
	/* Whether there are several programs, which are then told apart by command line. */
	bool by_command;

	/* The time that is ranked, that which is idle, and that which may be and is set aside. */
	struct waits_group total, idle, aside;
	/* All three together. */
	struct waits_group everything;
	/* The weight of the ranked time that is not running, and what is blocked in the front. */
	u64 waiting_weight, blocked_ns, longest_wait_ns;

	/* Waiters and culprits that share out the total, best first, and what they leave. */
	const struct waits_group *entries[WAITS_MAX_ENTRIES];
	size_t nr_entries, nr_left;

	u64 estimated_ns, stackless_ns;
	/* For each enum waits_flaw: the time of its chains, and the hop of the longest one. */
	struct waits_flaw_total {
		u64 ns, longest_ns;
		const struct waits_hop *hop;
	} flaws[WAITS_NR_FLAWS];
};

int waits_summary__init(struct waits_summary *summary, const struct waits_chains *chains,
			enum waits_role last_ranked);
void waits_summary__exit(struct waits_summary *summary);

const struct waits_group *waits_summary__part(const struct waits_summary *summary,
					      const struct waits_group *whole, enum waits_by by,
					      size_t *cursor);
const char *waits_summary__name(const struct waits_summary *summary,
				const struct waits_actor *actor, char buf[WAITS_LABEL_SIZE]);

/* As a percentage of the time that is ranked. */
static inline double waits_summary__share(const struct waits_summary *summary, u64 ns)
{
	return summary->total.ns ? 100.0 * ns / summary->total.ns : 0;
}

/* The longest part of @whole of that kind, or NULL. */
static inline const struct waits_group *waits_summary__most(const struct waits_summary *summary,
							    const struct waits_group *whole,
							    enum waits_by by)
{
	size_t cursor = 0;

	return waits_summary__part(summary, whole, by, &cursor);
}

#endif /* __PERF_WAITS_SUMMARY_H */
