/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A chain says what a thread was doing at one instant. If the thread was asleep, the chain
 * continues with the thread that it waited for, and so on. It ends at a thread that was running,
 * or at an external cause such as a timer. Each thread in a chain is a hop: the first is the
 * waiter, and the last the culprit. The chains of many instants are summed in a tree.
 */
#ifndef __PERF_WAITS_CHAIN_H
#define __PERF_WAITS_CHAIN_H

#include "waits/model.h"

/* A longer chain is cut down to its first hops and its last one. */
#define WAITS_MAX_HOPS	32

/* How a chain ends. */
enum waits_cause {
	/* The chain does not end at this hop. */
	WAITS_CAUSE_NONE,
	WAITS_CAUSE_CPU,
	WAITS_CAUSE_RUNNABLE,
	WAITS_CAUSE_TIMER,
	WAITS_CAUSE_DISK,
	WAITS_CAUSE_NETWORK,
	WAITS_CAUSE_IRQ,
	WAITS_CAUSE_OUTSIDE,
	WAITS_CAUSE_UNFINISHED,
	WAITS_CAUSE_UNKNOWN,
	WAITS_NR_CAUSES
};

enum waits_doing {
	WAITS_DOING_UNKNOWN,
	WAITS_DOING_RUN,
	WAITS_DOING_SLEEP,
	WAITS_DOING_PREEMPTED,
	/* A new thread that has not run yet, and so has no stack. */
	WAITS_DOING_START,
	/* A task that was not recorded. A waker's stack is the one that it had at the wakeup. */
	WAITS_DOING_OUTSIDE,
};

/* The names of a thread at some time. */
struct waits_actor {
	const char *comm;
	/* Its command line, and the nearest different one of an ancestor. Either may be NULL. */
	const char *command;
	const char *starter;
	/* Whether the thread is past its unsampled_from. It is wide, to leave no padding. */
	unsigned long unsampled;
};

/* What one thread was doing. Threads that do the same share it. */
struct waits_hop {
	const struct waits_actor *actor;
	const struct waits_stack *stack;
	const char *object;
	/* As from waits_thread__flag(). */
	const char *flag;
	/* As in struct waits_sleep. For a rival that was not recorded, its pid. */
	u32 owner;
	/* An enum waits_doing. */
	u8 doing;
	/* As in struct waits_wait. */
	bool is_idle, polls;
	/* For a rival. */
	bool in_other_cgroup;
};

struct waits_chain {
	/* All but the first two are 0 unless a chain ends here. */
	struct waits_chain_key {
		struct waits_chain *before;
		const struct waits_hop *hop;
		/* Who had the CPU, if the culprit was runnable and that is known. */
		const struct waits_hop *rival;
		/* An enum waits_cause and an enum waits_reason. */
		u16 cause, reason;
		/* The waiter's enum waits_standing and enum waits_role. */
		u16 standing, role;
	} key;

	/* The time of the chains that end here, and how much of that is an estimate. */
	u64 ns, estimated_ns;
	/* The longest stretch_ns that has added to it. */
	u64 longest_ns;
	/* The sum of each time that was added, times its stretch_ns. */
	double squares;
	/* The first thread that was seen at this hop, and whether others were seen too. */
	const struct waits_thread *thread;
	u32 pid, tid;
	bool several;
	/* Its place in the tree's pool. */
	u32 index;

	/* For waits_chains__finish(). */
	struct waits_chain *stackless;
	double claim, spare_ns;
};

/* Records that @thread was the waiter in @chain. */
struct waits_member {
	const struct waits_chain *chain;
	const struct waits_thread *thread;
};

/* How a wait can be part of a chain: as its first hop, or as its last, asleep or runnable. */
enum waits_end { WAITS_END_WAITER, WAITS_END_ASLEEP, WAITS_END_RUNNABLE, WAITS_NR_ENDS };

/* What a query has found of one wait. */
struct waits_seen {
	const struct waits_hop *hop;
	/* By a majority vote: the index of the chain that has most of it, if @lead is not 0. */
	struct waits_vote {
		u32 chain;
		float lead;
	} as[WAITS_NR_ENDS];
};

/* The result of a query. The model is only read, so any number of these can share one. */
struct waits_chains {
	const struct waits_model *model;
	/* Pools of struct waits_chain, of struct waits_member, and of hops, actors and names. */
	struct waits_pool tree, members, hops;
	/* One for each of the model's waits, or NULL if nothing has been blamed. */
	struct waits_seen *seen;
	/* Whether each of the model's samples has given a chain its stack, and how many have. */
	bool *is_used;
	u64 nr_used;
	struct waits_member last_member;
	/* The times are to be shown for each of this many rounds. It is 1 at first. */
	double per;
	/* It is not a path. Idle chains count like any other. */
	bool is_report, with_idle;
	/* The number of ticks at which the wakers were inconsistent, as in a cycle. */
	u64 nr_broken;
};

/* A span of one thread's time. A query is about a set of these. */
struct waits_leg {
	const struct waits_thread *thread;
	struct waits_span span;
};

/* Whose time is blamed, and how. */
struct waits_blame {
	struct waits_leg leg;
	/* The length of the sleep, or of the time between two sleeps, that the leg is a part of. */
	u64 stretch_ns;
	/* The standing to give it if the thread is asleep. */
	enum waits_standing standing;
	enum waits_role role;
	/* Go on to whom the thread waited for. */
	bool follow;
	bool estimated;
};

const char *waits_cause__name(enum waits_cause cause);
const struct waits_chain *waits_chain__root(const struct waits_chain *chain);

void waits_chains__init(struct waits_chains *chains, const struct waits_model *model);
void waits_chains__exit(struct waits_chains *chains);

int waits_chains__blame(struct waits_chains *chains, const struct waits_blame *blame, u64 tick,
			u64 ns);
int waits_chains__add_unknown(struct waits_chains *chains, u64 ns);
void waits_chains__finish(struct waits_chains *chains);

static inline struct waits_chain *waits_chains__at(const struct waits_chains *chains, size_t i)
{
	return chains->tree.items[i];
}

/* Whether @chain has time that belongs in the answer. */
static inline bool waits_chains__counts(const struct waits_chains *chains,
					const struct waits_chain *chain)
{
	return chain->ns && (chains->with_idle || chain->key.standing != WAITS_IDLE);
}

#endif /* __PERF_WAITS_CHAIN_H */
