// SPDX-License-Identifier: GPL-2.0
#include "waits/chain.h"

#include <errno.h>
#include <stdio.h>

#include <linux/kernel.h>

/* How many threads a chain may pass through, and how far up to look for a process's starter. */
#define MAX_WAKERS	4096
#define MAX_STARTERS	8
/* An on-CPU sample is not used for times that are more than this many periods away. */
#define MAX_PERIODS	100
/* See waits_chains__finish(). */
#define MAX_SCARCITY	64
#define MAX_OVERDRAFT	4

/* One chain, as it is being followed. */
struct walk {
	struct {
		const struct waits_hop *hop;
		u32 pid, tid;
		bool several;
	} hops[WAITS_MAX_HOPS];
	int nr;
	/* The span during which every hop so far stays the same. */
	struct waits_span within;
	bool estimated;
	/* If the chain ends in an on-CPU sample: how many similar, unsampled runs it represents. */
	double claim;
};

const char *waits_cause__name(enum waits_cause cause)
{
	static const char * const names[WAITS_NR_CAUSES] = {
		[WAITS_CAUSE_CPU]		= "cpu",
		[WAITS_CAUSE_RUNNABLE]		= "runnable",
		[WAITS_CAUSE_TIMER]		= "timer",
		[WAITS_CAUSE_DISK]		= "disk",
		[WAITS_CAUSE_NETWORK]		= "network",
		[WAITS_CAUSE_IRQ]		= "irq",
		[WAITS_CAUSE_OUTSIDE]		= "outside",
		[WAITS_CAUSE_UNFINISHED]	= "unfinished",
		[WAITS_CAUSE_UNKNOWN]		= "unknown",
	};

	return names[cause];
}

/* The cause for a sleep at which the chain ends. */
static enum waits_cause cause_of(const struct waits_wait *wait)
{
	static const u8 causes[OFF_CPU_NR_CAUSES] = {
		[OFF_CPU_CAUSE_OUTSIDE]		= WAITS_CAUSE_OUTSIDE,
		[OFF_CPU_CAUSE_TIMER]		= WAITS_CAUSE_TIMER,
		[OFF_CPU_CAUSE_DISK]		= WAITS_CAUSE_DISK,
		[OFF_CPU_CAUSE_NETWORK]		= WAITS_CAUSE_NETWORK,
		[OFF_CPU_CAUSE_IRQ]		= WAITS_CAUSE_IRQ,
		[OFF_CPU_CAUSE_RUNNABLE]	= WAITS_CAUSE_RUNNABLE,
		[OFF_CPU_CAUSE_UNFINISHED]	= WAITS_CAUSE_UNFINISHED,
	};

	return causes[wait->cause] ?: WAITS_CAUSE_UNKNOWN;
}

static const char *starter_of(const struct waits_thread *thread, const char *command)
{
	for (int i = 0; i < MAX_STARTERS && thread->leader && thread->leader->parent; i++) {
		const char *starter = waits_thread__command(thread->leader->parent,
							    thread->leader->birth);

		if (starter != command)
			return starter;
		thread = thread->leader->parent;
	}
	return NULL;
}

/* Returns NULL if there is no memory. */
const struct waits_actor *waits_actor__of(struct waits_model *model,
					  const struct waits_thread *thread, u64 time)
{
	struct waits_actor actor = {
		.comm = waits_thread__comm(thread, time),
		.command = waits_thread__command(thread, time),
		.unsampled = thread->unsampled_from && time >= thread->unsampled_from,
	};

	if (actor.command)
		actor.starter = starter_of(thread, actor.command);

	if (!actor.comm) {
		char tid[16];

		scnprintf(tid, sizeof(tid), ":%u", thread->tid);
		actor.comm = waits_pool__text(&model->pool, tid);
	}
	return actor.comm ? waits_pool__value(&model->pool, &actor, sizeof(actor)) : NULL;
}

static const struct waits_hop *find_hop(struct waits_model *model, struct waits_hop hop)
{
	return hop.actor ? waits_pool__value(&model->pool, &hop, sizeof(hop)) : NULL;
}

static const struct waits_hop *hop_of_wait(struct waits_model *model,
					   const struct waits_thread *thread,
					   struct waits_wait *wait)
{
	struct waits_hop hop = { .doing = WAITS_DOING_SLEEP };

	if (wait->hop)
		return wait->hop;

	if (wait->cause == OFF_CPU_CAUSE_RUNNABLE)
		hop.doing = wait->start > thread->birth ? WAITS_DOING_PREEMPTED : WAITS_DOING_START;
	if (wait->sleep) {
		hop.stack = wait->sleep->stack;
		hop.object = wait->sleep->object;
		hop.owner = wait->borrowed ? 0 : wait->sleep->owner;
	}

	hop.actor = waits_actor__of(model, thread, wait->end);
	wait->hop = find_hop(model, hop);
	return wait->hop;
}

/*
 * Merge consecutive equal hops. Otherwise a queue of threads at one lock would produce a
 * different chain for each length of the queue.
 */
static void push(struct walk *walk, const struct waits_hop *hop, u32 pid, u32 tid)
{
	if (walk->nr && walk->hops[walk->nr - 1].hop == hop) {
		walk->hops[walk->nr - 1].several = true;
		return;
	}

	walk->nr = min(walk->nr + 1, WAITS_MAX_HOPS);
	walk->hops[walk->nr - 1] = (typeof(walk->hops[0])){ hop, pid, tid, false };
}

static void narrow(struct walk *walk, u64 start, u64 end)
{
	walk->within = waits_span__overlap(walk->within, (struct waits_span){ start, end });
}

static void push_thread(struct waits_model *model, struct walk *walk,
			const struct waits_thread *thread, u64 tick, struct waits_hop hop)
{
	hop.actor = waits_actor__of(model, thread, tick);
	push(walk, find_hop(model, hop), thread->pid, thread->tid);
}

/*
 * End the chain at a running thread. Use only a sample that was taken while the rest of the
 * chain stayed the same, since other samples do not show what the waiters were waiting for.
 */
static void push_running(struct waits_model *model, struct walk *walk,
			 const struct waits_thread *thread, u64 tick)
{
	struct waits_samples exits = thread->samples[WAITS_SAMPLE_EXIT];
	u64 reach = MAX_PERIODS * model->sample_ns, length;
	struct waits_hop hop = { .doing = WAITS_DOING_RUN };
	const struct waits_sample *sample;

	/* A task has no samples while it is torn down, which can take long. */
	if (exits.nr && tick > exits.at->time)
		narrow(walk, exits.at->time, WAITS_END_OF_TIME);
	narrow(walk, tick - min(tick, reach), tick + reach);

	sample = waits_thread__sample_near(thread, WAITS_SAMPLE_RUNNING, 0, tick, walk->within);
	length = max(waits_span__length(walk->within), model->sample_ns / MAX_SCARCITY);
	if (sample && length < model->sample_ns)
		walk->claim = (double)model->sample_ns / length - 1;

	hop.stack = sample ? sample->stack : NULL;
	push_thread(model, walk, thread, tick, hop);
}

/*
 * Add a waker that was not recorded. Skip it if the sample is borrowed from another wait at the
 * same call site, because that wait may have had a different waker.
 */
static void push_outsider(struct waits_model *model, struct walk *walk,
			  const struct waits_wait *wait)
{
	const struct waits_sleep *sleep = wait->sleep;
	struct waits_hop hop = { .doing = WAITS_DOING_WAKE };
	struct waits_actor actor = {};

	if (wait->cause != OFF_CPU_CAUSE_OUTSIDE || wait->borrowed || !sleep || !sleep->waker_comm)
		return;

	actor.comm = sleep->waker_comm;
	hop.actor = waits_pool__value(&model->pool, &actor, sizeof(actor));
	hop.stack = sleep->waker_stack;
	push(walk, find_hop(model, hop), sleep->waker_pid, sleep->waker_tid);
}

static enum waits_cause follow(struct waits_chains *chains, struct walk *walk,
			       const struct waits_thread *thread, u64 tick)
{
	/* A thread must run to wake or start another, so this decreases along a valid chain. */
	u64 deadline = WAITS_END_OF_TIME + 1;
	struct waits_model *model = chains->model;

	for (int i = 0; i < MAX_WAKERS && thread; i++) {
		struct waits_span running;
		struct waits_wait *wait;

		if (tick <= thread->birth) {
			if (thread->birth >= deadline)
				break;

			deadline = thread->birth;
			narrow(walk, 0, thread->birth);
			thread = thread->parent;
			continue;
		}

		wait = waits_thread__wait_at(thread, tick, &running);
		if (!wait) {
			narrow(walk, max(running.start, thread->birth), running.end);
			push_running(model, walk, thread, tick);
			return WAITS_CAUSE_CPU;
		}

		if (wait->lost) {
			push_thread(model, walk, thread, tick, (struct waits_hop){});
			return WAITS_CAUSE_UNKNOWN;
		}

		if (wait->woken >= deadline)
			break;

		push(walk, hop_of_wait(model, thread, wait), thread->pid, thread->tid);
		walk->estimated |= wait->borrowed;
		if (tick > wait->woken)
			return WAITS_CAUSE_RUNNABLE;

		if (wait->cause != OFF_CPU_CAUSE_TASK) {
			push_outsider(model, walk, wait);
			return cause_of(wait);
		}

		deadline = wait->woken;
		narrow(walk, wait->start, wait->woken);
		thread = wait->waker;
	}

	chains->nr_broken += !!thread;
	return WAITS_CAUSE_UNKNOWN;
}

static struct waits_chain *find_chain(struct waits_chains *chains, struct waits_chain_key key)
{
	return key.hop ? waits_pool__findnew(&chains->tree, &key, sizeof(key),
					     sizeof(struct waits_chain)) : NULL;
}

static int add_member(struct waits_chains *chains, struct waits_member member)
{
	if (!member.thread || (member.root == chains->last_member.root &&
			       member.thread == chains->last_member.thread))
		return 0;

	chains->last_member = member;
	return waits_pool__value(&chains->members, &member, sizeof(member)) ? 0 : -ENOMEM;
}

static int add_walk(struct waits_chains *chains, const struct walk *walk,
		    const struct waits_thread *thread, enum waits_cause cause, u64 ns)
{
	struct waits_chain *chain = NULL;

	for (int i = 0; i < walk->nr; i++) {
		struct waits_chain_key key = {
			chain, walk->hops[i].hop, i + 1 == walk->nr ? cause : WAITS_CAUSE_NONE
		};

		chain = find_chain(chains, key);
		if (!chain || (!i && add_member(chains, (struct waits_member){ chain, thread })))
			return -ENOMEM;

		if (!chain->tid) {
			chain->pid = walk->hops[i].pid;
			chain->tid = walk->hops[i].tid;
		}
		chain->several |= walk->hops[i].several || chain->tid != walk->hops[i].tid;
	}
	if (!chain)
		return waits_chains__add_unknown(chains, ns);

	chain->ns += ns;
	chain->estimated_ns += walk->estimated ? ns : 0;
	chain->claim += walk->claim * ns;
	return 0;
}

static void walk__init(struct walk *walk, struct waits_span within)
{
	/* The hops are many, and are written before they are read. */
	walk->nr = 0;
	walk->within = within;
	walk->estimated = false;
	walk->claim = 0;
}

/*
 * Add @ns to the chain that begins with @thread at @tick, which must be a complete tick.
 * @within is the wait, run or turn of @thread that is being blamed. This function and the next
 * two return 0 or -ENOMEM.
 */
int waits_chains__blame(struct waits_chains *chains, const struct waits_thread *thread,
			struct waits_span within, u64 tick, u64 ns)
{
	u64 cell = waits_ticks__cell_ns(&chains->model->ticks, tick);
	enum waits_cause cause;
	struct walk walk;

	/* A span this short also represents others that were not recorded. */
	walk__init(&walk, within);
	walk.estimated = waits_span__length(within) < 2 * cell;

	cause = follow(chains, &walk, thread, tick);
	return add_walk(chains, &walk, thread, cause, ns);
}

/* Add @ns to @wait itself, without following its waker. */
int waits_chains__add_wait(struct waits_chains *chains, const struct waits_thread *thread,
			   struct waits_wait *wait, u64 ns)
{
	struct walk walk;

	walk__init(&walk, (struct waits_span){});
	push(&walk, hop_of_wait(chains->model, thread, wait), thread->pid, thread->tid);
	return add_walk(chains, &walk, thread, WAITS_CAUSE_UNKNOWN, ns);
}

/* Add @ns for which not even the thread is known. */
int waits_chains__add_unknown(struct waits_chains *chains, u64 ns)
{
	struct waits_pool *pool = &chains->model->pool;
	struct waits_actor nobody = { .comm = waits_pool__text(pool, ":-1") };
	struct waits_hop hop = { .actor = waits_pool__value(pool, &nobody, sizeof(nobody)) };
	struct waits_chain_key key = { NULL, find_hop(chains->model, hop), WAITS_CAUSE_UNKNOWN };
	struct waits_chain *chain = find_chain(chains, key);

	if (!chain || !nobody.comm)
		return -ENOMEM;

	chain->ns += ns;
	return 0;
}

/* The chain that differs from @chain only in that its last thread has no sample. */
static struct waits_chain *find_stackless(struct waits_chains *chains,
					  const struct waits_chain *chain)
{
	struct waits_hop hop = { .actor = chain->key.hop->actor, .doing = WAITS_DOING_RUN };
	struct waits_chain_key key = chain->key;

	key.hop = waits_pool__find(&chains->model->pool, &hop, sizeof(hop));
	return key.hop ? waits_pool__find(&chains->tree, &key, sizeof(key)) : NULL;
}

/*
 * Give stacks to the running time that has no sample.
 *
 * A run that lasts a tenth of the sampling period is sampled one time in ten. So such a sample
 * also represents nine unsampled runs, and its chain claims nine times its own time. Divide the
 * time of each stackless chain among the chains that differ from it only in the last stack, in
 * proportion to their claims. No chain gets more than MAX_OVERDRAFT times its claim.
 */
void waits_chains__finish(struct waits_chains *chains)
{
	for (size_t i = 0; i < chains->tree.nr; i++) {
		struct waits_chain *chain = waits_chains__at(chains, i);

		if (chain->claim > 0 && chain->key.hop->stack)
			chain->stackless = find_stackless(chains, chain);
		if (chain->stackless) {
			chain->stackless->claim += chain->claim;
			chain->stackless->spare_ns = chain->stackless->ns;
		}
	}

	for (size_t i = 0; i < chains->tree.nr; i++) {
		struct waits_chain *chain = waits_chains__at(chains, i), *from = chain->stackless;
		double share;
		u64 ns;

		if (!from)
			continue;

		share = chain->claim * min(from->spare_ns / from->claim, (double)MAX_OVERDRAFT);
		ns = share + 1 < from->ns ? (u64)share + 1 : from->ns;
		from->ns -= ns;
		from->estimated_ns = min(from->estimated_ns, from->ns);
		chain->ns += ns;
		chain->estimated_ns += ns;
		chain->several |= from->several || from->tid != chain->tid;
	}
}

const struct waits_chain *waits_chain__root(const struct waits_chain *chain)
{
	while (chain->key.before)
		chain = chain->key.before;
	return chain;
}

void waits_chains__init(struct waits_chains *chains, struct waits_model *model)
{
	*chains = (struct waits_chains){ .model = model };
	waits_pool__init(&chains->tree);
	waits_pool__init(&chains->members);
}

void waits_chains__exit(struct waits_chains *chains)
{
	waits_pool__exit(&chains->tree);
	waits_pool__exit(&chains->members);
}
