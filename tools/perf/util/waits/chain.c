// SPDX-License-Identifier: GPL-2.0
#include "waits/chain.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "off-cpu/format/payload.h"

/* How many threads a chain may pass through, and how far up to look for a process's starter. */
#define MAX_WAKERS	4096
#define MAX_STARTERS	8
/* An on-CPU sample is not used for times that are more than this many periods away. */
#define MAX_PERIODS	100
/* See waits_chains__finish(). */
#define SHORT_PERIODS	8
#define MAX_SCARCITY	64
#define MAX_OVERDRAFT	4

/* One chain, as it is being followed. */
struct walk {
	struct waits_chains *chains;
	u64 tick;
	struct {
		const struct waits_hop *hop;
		const struct waits_thread *thread;
		u32 pid, tid;
		bool several;
	} hops[WAITS_MAX_HOPS];
	int nr;
	/* For each enum waits_end, or NULL. */
	const struct waits_wait *ends[WAITS_NR_ENDS];
	/* How it ends. */
	struct waits_chain_key end;
	/* The span during which every hop so far stays the same. */
	struct waits_span within;
	/* The highest priority of a thread that waits at a lock, or 0. */
	u32 lock_prio;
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

	return wait->unfinished ? WAITS_CAUSE_UNFINISHED : causes[wait->cause] ?:
							    WAITS_CAUSE_UNKNOWN;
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

/* These two return NULL if there is no memory. */
static const struct waits_actor *actor_of(struct waits_chains *chains,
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
		actor.comm = waits_pool__text(&chains->hops, tid);
	}
	return actor.comm ? waits_pool__value(&chains->hops, &actor, sizeof(actor)) : NULL;
}

static const struct waits_hop *find_hop(struct waits_chains *chains, struct waits_hop hop)
{
	return hop.actor ? waits_pool__value(&chains->hops, &hop, sizeof(hop)) : NULL;
}

static const struct waits_hop *hop_of_thread(struct waits_chains *chains,
					     const struct waits_thread *thread, u64 time,
					     struct waits_hop hop)
{
	hop.actor = actor_of(chains, thread, time);
	hop.flag = waits_thread__flag(thread, hop.stack);
	return find_hop(chains, hop);
}

static const struct waits_hop *hop_of_outsider(struct waits_chains *chains, const char *comm,
					       struct waits_hop hop)
{
	struct waits_actor actor = { .comm = comm };

	hop.actor = comm ? waits_pool__value(&chains->hops, &actor, sizeof(actor)) : NULL;
	return find_hop(chains, hop);
}

/* A VM parks its threads on futexes of its own, which mean nothing to the user. */
static const char *object_of(const struct waits_wait *wait)
{
	const struct waits_stack *stack = waits_wait__stack(wait);
	const char *object = wait->last->object;

	if (stack && stack->takes_gil)
		return "the GIL";
	if (stack && (stack->is_interpreted || stack->is_generated) && wait->sleep->is_futex)
		object = NULL;

	return object ?: wait->is_lock ? "a lock" : NULL;
}

static const struct waits_hop *hop_of_wait(struct waits_chains *chains,
					   const struct waits_thread *thread,
					   const struct waits_wait *wait)
{
	const struct waits_hop **known = &chains->seen[wait - chains->model->waits].hop;
	struct waits_hop hop = {
		.stack = waits_wait__stack(wait),
		.object = object_of(wait),
		.doing = WAITS_DOING_SLEEP,
		.is_idle = wait->standing == WAITS_IDLE,
		.polls = wait->polls,
	};

	if (*known)
		return *known;

	if (wait->cause == OFF_CPU_CAUSE_RUNNABLE)
		hop.doing = wait->start > thread->birth ? WAITS_DOING_PREEMPTED : WAITS_DOING_START;
	if (wait->last->sleep && !wait->last->borrowed)
		hop.owner = wait->last->sleep->owner;

	*known = hop_of_thread(chains, thread, wait->end, hop);
	return *known;
}

/*
 * Merge consecutive equal hops. Otherwise a queue of threads at one lock would produce a
 * different chain for each length of the queue.
 */
static void push(struct walk *walk, const struct waits_hop *hop, const struct waits_thread *thread,
		 u32 pid, u32 tid)
{
	if (walk->nr && walk->hops[walk->nr - 1].hop == hop) {
		walk->hops[walk->nr - 1].several = true;
		return;
	}

	walk->nr = min(walk->nr + 1, WAITS_MAX_HOPS);
	walk->hops[walk->nr - 1] = (typeof(walk->hops[0])){ hop, thread, pid, tid, false };
}

static void push_thread(struct walk *walk, const struct waits_thread *thread, struct waits_hop hop)
{
	push(walk, hop_of_thread(walk->chains, thread, walk->tick, hop), thread, thread->pid,
	     thread->tid);
}

static void narrow(struct walk *walk, u64 start, u64 end)
{
	walk->within = waits_span__overlap(walk->within, (struct waits_span){ start, end });
}

/*
 * End the chain at a running thread. Use only a sample that was taken while the rest of the
 * chain stayed the same, since other samples do not show what the waiters were waiting for.
 */
static void end_running(struct walk *walk, const struct waits_thread *thread)
{
	struct waits_samples exits = thread->samples[WAITS_SAMPLE_EXIT];
	u64 tick = walk->tick, period = waits_model__sample_ns(walk->chains->model, tick), length;
	struct waits_hop hop = { .doing = WAITS_DOING_RUN };
	const struct waits_sample *sample;

	/* A task has no samples while it is torn down, which can take long. */
	if (exits.nr && tick > exits.at->time)
		narrow(walk, exits.at->time, WAITS_END_OF_TIME);
	narrow(walk, tick - min(tick, MAX_PERIODS * period), tick + MAX_PERIODS * period);

	sample = waits_thread__sample_near(thread, WAITS_SAMPLE_RUNNING, 0, tick, walk->within);
	if (sample && waits_span__length(walk->within) < SHORT_PERIODS * period) {
		narrow(walk, sample->time - min(sample->time, period / 2),
		       sample->time + period / 2);
		length = max(waits_span__length(walk->within),
			     walk->chains->model->sample_ns / MAX_SCARCITY);
		if (tick > walk->within.start && tick <= walk->within.end)
			walk->claim = (double)period / length - 1;
		else
			sample = NULL;
	}

	if (sample) {
		bool *is_used = &walk->chains->is_used[sample - walk->chains->model->samples];

		walk->chains->nr_used += !*is_used;
		*is_used = true;
		hop.stack = sample->stack;
	}
	push_thread(walk, thread, hop);
	walk->end.cause = WAITS_CAUSE_CPU;
}

/* A recorded rival is shown with what it was doing while @wait was runnable. */
static const struct waits_hop *hop_of_rival(struct walk *walk, const struct waits_wait *wait,
					    const struct waits_rival *rival)
{
	const struct waits_thread *thread = waits_model__thread_at(walk->chains->model, rival->tid,
								   walk->tick);
	struct waits_hop hop = { .in_other_cgroup = rival->in_other_cgroup };
	struct waits_span runnable = { wait->woken, wait->end };
	const struct waits_sample *sample;

	if (!thread) {
		hop.doing = WAITS_DOING_OUTSIDE;
		hop.owner = rival->pid;
		return hop_of_outsider(walk->chains, rival->comm, hop);
	}

	sample = waits_thread__sample_near(thread, WAITS_SAMPLE_RUNNING, 0, walk->tick, runnable);
	hop.doing = WAITS_DOING_RUN;
	hop.stack = sample ? sample->stack : NULL;
	return hop_of_thread(walk->chains, thread, walk->tick, hop);
}

static void end_runnable(struct walk *walk, const struct waits_wait *wait)
{
	const struct waits_sleep *sleep = wait->sleep;
	const struct waits_rival *rival = sleep ? sleep->rival : NULL;

	walk->end.cause = WAITS_CAUSE_RUNNABLE;
	walk->ends[WAITS_END_RUNNABLE] = wait;
	if (wait->state == OFF_CPU_THROTTLED ||
	    (sleep && (sleep->hints & OFF_CPU_HINT_THROTTLED))) {
		walk->end.reason = WAITS_REASON_CPU_LIMIT;
	} else if (rival) {
		walk->end.rival = hop_of_rival(walk, wait, rival);
		if (walk->lock_prio && walk->lock_prio < rival->prio && rival->prio < sleep->prio)
			walk->end.reason = WAITS_REASON_INVERSION;
	}
}

/* No recorded thread is behind @wait. */
static void end_asleep(struct walk *walk, const struct waits_wait *wait)
{
	const struct waits_stack *stack = waits_wait__stack(wait);
	const struct waits_wait *last = wait->last;
	const struct waits_sleep *sleep = last->sleep;

	walk->end.cause = cause_of(last);
	walk->ends[WAITS_END_ASLEEP] = wait;
	if (wait->state == OFF_CPU_STOPPED)
		walk->end.reason = WAITS_REASON_STOPPED;
	else if (last->delayed_ack)
		walk->end.reason = WAITS_REASON_NAGLE;
	else if (stack)
		walk->end.reason = stack->reason;

	if (waits_reason__text(walk->end.reason)->is_disk && walk->end.cause == WAITS_CAUSE_TIMER)
		walk->end.cause = WAITS_CAUSE_DISK;

	if (walk->end.cause == WAITS_CAUSE_OUTSIDE && waits_wait__names_outsider(last))
		push(walk, hop_of_outsider(walk->chains, sleep->waker_comm, (struct waits_hop){
			.doing = WAITS_DOING_OUTSIDE, .stack = sleep->waker_stack,
		     }), NULL, sleep->waker_pid, sleep->waker_tid);
}

static bool has_passed(const struct walk *walk, const struct waits_thread *thread)
{
	for (int i = 0; i < walk->nr; i++) {
		if (walk->hops[i].thread == thread)
			return true;
	}
	return false;
}

/* The thread that @wait is for at the walk's tick, or NULL if the chain has ended. */
static const struct waits_thread *go_on(struct walk *walk, const struct waits_thread *thread,
					const struct waits_wait *wait)
{
	const struct waits_thread *next = wait->awaited;

	if (wait->is_lock && (next || wait->last->cause == OFF_CPU_CAUSE_TIMER)) {
		next = waits_wait__holder(walk->chains->model, thread, wait, walk->tick);
		if (thread->prio && (!walk->lock_prio || thread->prio < walk->lock_prio))
			walk->lock_prio = thread->prio;
	}

	/* A real wakeup is checked by its time. Any other link may lead in a circle. */
	if (next && (next != wait->waker || wait->unfinished) &&
	    (has_passed(walk, next) || (next->exit && next->exit < walk->tick)))
		next = NULL;

	if (!next)
		end_asleep(walk, wait);
	else if (wait->polled || next != wait->awaited)
		walk->estimated = true;
	return next;
}

static void follow(struct walk *walk, const struct waits_blame *blame)
{
	/* A thread must run to wake or start another, so this decreases along a valid chain. */
	u64 deadline = WAITS_END_OF_TIME + 1, tick = walk->tick;
	const struct waits_thread *thread = blame->leg.thread, *next;

	for (int i = 0; i < MAX_WAKERS && thread; i++) {
		const struct waits_wait *wait;
		struct waits_span running;

		if (tick <= thread->birth) {
			if (thread->birth >= deadline)
				break;

			deadline = thread->birth;
			narrow(walk, 0, thread->birth);
			thread = thread->parent;
			continue;
		}

		wait = waits_thread__wait_at(thread, tick, &running);
		if (!walk->nr && (!wait || tick > wait->woken))
			walk->end.standing = wait ? WAITS_RUNNABLE : WAITS_RUNNING;

		if (!wait) {
			narrow(walk, max(running.start, thread->birth), running.end);
			end_running(walk, thread);
			return;
		}

		if (wait->lost) {
			push_thread(walk, thread, (struct waits_hop){});
			return;
		}

		if (wait->woken >= deadline)
			break;

		push(walk, hop_of_wait(walk->chains, thread, wait), thread, thread->pid,
		     thread->tid);
		walk->estimated |= wait->borrowed;
		if (tick > wait->woken) {
			end_runnable(walk, wait);
			return;
		}
		if (!blame->follow)
			return;
		if (wait->chatter && walk->end.standing == WAITS_BLOCKED)
			walk->end.standing = WAITS_UNSURE;

		next = go_on(walk, thread, wait);
		deadline = next == wait->waker && !wait->unfinished ? wait->woken :
								      WAITS_END_OF_TIME + 1;
		narrow(walk, wait->start, wait->woken);
		if (next && !i)
			walk->ends[WAITS_END_WAITER] = wait;
		thread = next;
	}

	walk->chains->nr_broken += !!thread;
}

static struct waits_chain *find_chain(struct waits_chains *chains, struct waits_chain_key key)
{
	size_t index = chains->tree.nr;
	struct waits_chain *chain;

	chain = key.hop ? waits_pool__findnew(&chains->tree, &key, sizeof(key), sizeof(*chain)) :
			  NULL;
	if (chains->tree.nr > index)
		chain->index = index;
	return chain;
}

static void add_votes(const struct walk *walk, const struct waits_chain *chain, u64 ns)
{
	struct waits_chains *chains = walk->chains;

	for (int end = 0; end < WAITS_NR_ENDS; end++) {
		struct waits_vote *vote;

		if (!walk->ends[end])
			continue;

		vote = &chains->seen[walk->ends[end] - chains->model->waits].as[end];
		vote->lead += vote->chain == chain->index ? (float)ns : -(float)ns;
		if (vote->lead <= 0)
			*vote = (struct waits_vote){ chain->index, 1 - vote->lead };
	}
}

static int add_member(struct waits_chains *chains, struct waits_member member)
{
	if (member.chain == chains->last_member.chain &&
	    member.thread == chains->last_member.thread)
		return 0;

	chains->last_member = member;
	return waits_pool__value(&chains->members, &member, sizeof(member)) ? 0 : -ENOMEM;
}

static int add_walk(const struct walk *walk, const struct waits_blame *blame, u64 ns)
{
	struct waits_chain *chain = NULL;

	for (int i = 0; i < walk->nr; i++) {
		struct waits_chain_key key = i + 1 == walk->nr ? walk->end :
								 (struct waits_chain_key){};

		key.before = chain;
		key.hop = walk->hops[i].hop;
		chain = find_chain(walk->chains, key);
		if (!chain)
			return -ENOMEM;

		if (!chain->thread && !chain->tid) {
			chain->thread = walk->hops[i].thread;
			chain->pid = walk->hops[i].pid;
			chain->tid = walk->hops[i].tid;
		}
		chain->several |= walk->hops[i].several || chain->thread != walk->hops[i].thread ||
				  chain->tid != walk->hops[i].tid;
	}
	if (!chain)
		return waits_chains__add_unknown(walk->chains, ns);

	chain->ns += ns;
	chain->estimated_ns += walk->estimated ? ns : 0;
	chain->longest_ns = max(chain->longest_ns, blame->stretch_ns);
	chain->squares += (double)ns * max(blame->stretch_ns, ns);
	chain->claim += walk->claim * ns;
	add_votes(walk, chain, ns);
	return add_member(walk->chains, (struct waits_member){ chain, blame->leg.thread });
}

/*
 * Add @ns to the chain that begins with the leg's thread at @tick, which must be a complete tick
 * of the leg. This function and the next return 0 or -ENOMEM.
 */
int waits_chains__blame(struct waits_chains *chains, const struct waits_blame *blame, u64 tick,
			u64 ns)
{
	u64 cell = waits_ticks__cell_ns(&chains->model->ticks, tick);
	struct walk walk;

	if (!chains->seen)
		chains->seen = calloc(chains->model->nr_waits + 1, sizeof(*chains->seen));
	if (!chains->is_used)
		chains->is_used = calloc(chains->model->nr_samples + 1, sizeof(*chains->is_used));
	if (!chains->seen || !chains->is_used)
		return -ENOMEM;

	/* The hops are many, and are written before they are read. */
	walk.chains = chains;
	walk.tick = tick;
	walk.nr = 0;
	memset(walk.ends, 0, sizeof(walk.ends));
	walk.end = (struct waits_chain_key){
		.cause = WAITS_CAUSE_UNKNOWN, .standing = blame->standing, .role = blame->role,
	};
	walk.within = blame->leg.span;
	walk.lock_prio = 0;
	walk.claim = 0;
	/* A leg this short also represents others that were not recorded. */
	walk.estimated = blame->estimated || waits_span__length(blame->leg.span) < 2 * cell;

	follow(&walk, blame);

	/* A thread that is held up by another is not alone. */
	if (walk.nr > 1 && walk.hops[1].thread && walk.end.role <= WAITS_ROLE_BACKGROUND)
		walk.end.role = WAITS_ROLE_FRONT;
	return add_walk(&walk, blame, ns);
}

/* Add @ns for which not even the thread is known. */
int waits_chains__add_unknown(struct waits_chains *chains, u64 ns)
{
	struct waits_chain *chain = find_chain(chains, (struct waits_chain_key){
		.hop = hop_of_outsider(chains, waits_pool__text(&chains->hops, ":-1"),
				       (struct waits_hop){}),
		.cause = WAITS_CAUSE_UNKNOWN,
		.standing = WAITS_BLOCKED,
	});

	if (!chain)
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

	key.hop = waits_pool__find(&chains->hops, &hop, sizeof(hop));
	return key.hop ? waits_pool__find(&chains->tree, &key, sizeof(key)) : NULL;
}

/*
 * Give stacks to the running time that has no sample.
 *
 * A sample stands for one period. In a short run it gets only the time that is within half a
 * period of it, or the middle of the run would get that of its ends too. If that is a tenth of a
 * period, its chain claims nine times as much again from runs that have no sample. Divide the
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
		chain->several |= from->several || from->thread != chain->thread;
	}
}

const struct waits_chain *waits_chain__root(const struct waits_chain *chain)
{
	while (chain->key.before)
		chain = chain->key.before;
	return chain;
}

void waits_chains__init(struct waits_chains *chains, const struct waits_model *model)
{
	*chains = (struct waits_chains){ .model = model, .per = 1 };
	waits_pool__init(&chains->tree);
	waits_pool__init(&chains->members);
	waits_pool__init(&chains->hops);
}

void waits_chains__exit(struct waits_chains *chains)
{
	waits_pool__exit(&chains->tree);
	waits_pool__exit(&chains->members);
	waits_pool__exit(&chains->hops);
	free(chains->seen);
	free(chains->is_used);
}
