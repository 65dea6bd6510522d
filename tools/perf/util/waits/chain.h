/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A chain says what a thread was doing at an instant. If it was asleep, the chain goes on with
 * the thread that woke it later, until one that was running, or a cause outside. The chains
 * of many instants are summed in a tree, whose roots are the waiters.
 */
#ifndef __PERF_WAITS_CHAIN_H
#define __PERF_WAITS_CHAIN_H

#include "waits/model.h"

/* A chain that would be longer keeps its start and its last hop. */
#define WAITS_MAX_HOPS	32

/* How a chain ends. */
enum waits_cause {
	/* It goes on. */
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
	/* It has not run yet, and so has no stack. */
	WAITS_DOING_START,
	/* A task that was not recorded. The stack is that with which it woke the one before. */
	WAITS_DOING_WAKE,
};

/* What a thread was called at some time. It is in the pool. */
struct waits_actor {
	const char *comm;
	/* Its command line, and the nearest other one among its ancestors. Both may be NULL. */
	const char *command;
	const char *starter;
};

/* What one thread was doing. It is in the pool, and threads that do the same share it. */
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
	/* The first thread that made this hop, and whether another did too. */
	u32 pid, tid;
	bool several;

	/* For waits_chains__finish(). */
	struct waits_chain *stackless;
	double claim, spare_ns;
};

/* A thread, and a root of the tree that it has been at. */
struct waits_member {
	const struct waits_chain *root;
	const struct waits_thread *thread;
};

struct waits_chains {
	struct waits_model *model;
	/* Of struct waits_chain and of struct waits_member. */
	struct waits_pool tree, members;
	struct waits_member last_member;
	/* The ticks at which the wakers made no sense, as when they form a cycle. */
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
