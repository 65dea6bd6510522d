/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A chain says what a thread was doing at one instant. If the thread was asleep, the chain
 * continues with the thread that later woke it, and so on. It ends at a thread that was
 * running, or at an external cause such as a timer. Each thread in a chain is a hop. The chains
 * of many instants are summed in a tree, whose roots are the waiters.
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
	/* A waker that was not recorded. The stack is the one it had at the wakeup. */
	WAITS_DOING_WAKE,
};

/* The names of a thread at some time. This is kept in the pool. */
struct waits_actor {
	const char *comm;
	/* Its command line, and the nearest different one of an ancestor. Either may be NULL. */
	const char *command;
	const char *starter;
	/* Whether the thread is past its unsampled_from. It is wide, to leave no padding. */
	unsigned long unsampled;
};

/* What one thread was doing. It is kept in the pool, so threads that do the same share it. */
struct waits_hop {
	const struct waits_actor *actor;
	const struct waits_stack *stack;
	const char *object;
	/* As in struct waits_sleep. */
	u32 owner;
	/* An enum waits_doing. */
	u32 doing;
};

struct waits_chain {
	struct waits_chain_key {
		struct waits_chain *before;
		const struct waits_hop *hop;
		/* An enum waits_cause. */
		unsigned long cause;
	} key;

	/* The time of the chains that end here, and how much of that is an estimate. */
	u64 ns, estimated_ns;
	/* The first thread that was seen at this hop, and whether others were seen too. */
	u32 pid, tid;
	bool several;

	/* For waits_chains__finish(). */
	struct waits_chain *stackless;
	double claim, spare_ns;
};

/* Records that @thread was the waiter in a chain that begins at @root. */
struct waits_member {
	const struct waits_chain *root;
	const struct waits_thread *thread;
};

struct waits_chains {
	struct waits_model *model;
	/* Pools of struct waits_chain and of struct waits_member. */
	struct waits_pool tree, members;
	struct waits_member last_member;
	/* The number of ticks at which the wakers were inconsistent, as in a cycle. */
	u64 nr_broken;
};

const char *waits_cause__name(enum waits_cause cause);
const struct waits_actor *waits_actor__of(struct waits_model *model,
					  const struct waits_thread *thread, u64 time);
const struct waits_chain *waits_chain__root(const struct waits_chain *chain);

void waits_chains__init(struct waits_chains *chains, struct waits_model *model);
void waits_chains__exit(struct waits_chains *chains);

int waits_chains__blame(struct waits_chains *chains, const struct waits_thread *thread,
			struct waits_span within, u64 tick, u64 ns);
int waits_chains__add_wait(struct waits_chains *chains, const struct waits_thread *thread,
			   struct waits_wait *wait, u64 ns);
int waits_chains__add_unknown(struct waits_chains *chains, u64 ns);
void waits_chains__finish(struct waits_chains *chains);

static inline struct waits_chain *waits_chains__at(const struct waits_chains *chains, size_t i)
{
	return chains->tree.items[i];
}

#endif /* __PERF_WAITS_CHAIN_H */
