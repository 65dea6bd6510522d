// SPDX-License-Identifier: GPL-2.0
/*
 * Work out whom each sleep really waited for. That is most often its waker. But a timer may only
 * have interrupted the sleep, a fatal signal only cuts it off, and a thread that polls has no
 * waker at all.
 */
#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "off-cpu/format/payload.h"
#include "util/util.h"
#include "waits/model.h"

/* Between two sleeps of a series, a thread is awake for at most this part of the first one. */
#define MOST_AWAKE	4
/* A series of this many time-outs is polling. */
#define MIN_POLLS	3
/* How many waits of another thread, or how many of its peers, are looked at for one decision. */
#define MAX_LOOKS	64

/* Linux delays an acknowledgment by 40 ms, rounded up to its next timer tick. */
#define MIN_DELAYED_ACK_NS	(37 * NSEC_PER_MSEC)
#define MAX_DELAYED_ACK_NS	(52 * NSEC_PER_MSEC)
#define MIN_DELAYED_ACKS	4

/* A thread has been at work since busy.start, and exits or goes idle at busy.end. */
struct finish {
	struct waits_span busy;
	u64 idle_until;
	const struct waits_thread *thread;
};

struct finishes {
	struct finish *at;
	size_t nr, room;
};

static void find_awaited(const struct waits_model *model, struct waits_thread *thread,
			 struct waits_wait *wait)
{
	const struct waits_sleep *own = wait->borrowed ? NULL : wait->sleep;

	wait->killed = own && (own->hints & OFF_CPU_HINT_KILLED);
	wait->unfinished = wait->killed || wait->cause == OFF_CPU_CAUSE_UNFINISHED;

	/* A thread that ends its own process is what the others waited for, but for a lock. */
	if (wait->killed && wait->waker && wait->waker->pid == thread->pid)
		wait->unfinished = own->owner && own->owner != wait->waker->tid;

	if (!wait->unfinished)
		wait->awaited = wait->waker;
	else if (own)
		wait->awaited = waits_model__thread_at(model, own->owner, wait->woken);
	wait->last = wait;
	thread->dismissed |= wait->unfinished && wait->waker && wait->waker->pid != thread->pid;
}

static bool is_unasked(const struct waits_thread *thread, const struct waits_wait *wait)
{
	/* Other threads may send on the connection, while this one only reads. */
	if (wait->asked > wait->start + (wait->woken - wait->start) / 2)
		return true;

	for (const struct waits_wait *before = wait; wait->asked && before > thread->waits &&
	     wait - before < MAX_LOOKS && (--before)->woken > wait->asked;) {
		if (before->object == wait->object && before->cause != OFF_CPU_CAUSE_TIMER &&
		    before->cause != OFF_CPU_CAUSE_RUNNABLE)
			return true;
	}
	return false;
}

/* The next sleep of @thread after @wait, or NULL. A brief wait for a lock does not count. */
static struct waits_wait *next_sleep(const struct waits_thread *thread, struct waits_wait *wait)
{
	u64 limit = wait->end + (wait->woken - wait->start) / MOST_AWAKE;

	for (struct waits_wait *next = wait + 1;
	     next < thread->waits + thread->nr_waits && next->start <= limit; next++) {
		if (next->lost || !wait->site)
			break;
		if (next->site == wait->site && waits_wait__place(next) == waits_wait__place(wait))
			return next;

		/* Nor does time without a CPU. */
		limit += next->end - next->woken;
	}
	return NULL;
}

/* When @thread asked for what ended @last, or 0 if that is not known. */
static u64 asked_at(const struct waits_thread *thread, const struct waits_wait *last)
{
	const struct waits_thread *awaited = last->awaited;
	size_t i = awaited ? waits_thread__waits_before(awaited, last->woken) : 0;

	for (int looks = 0; i-- && looks < MAX_LOOKS; looks++) {
		const struct waits_wait *wait = &awaited->waits[i];

		if (wait->waker == thread && waits_wait__need(wait) != WAITS_NEED_LOCK)
			return max(wait->woken, last->asked);
	}
	return max(awaited ? awaited->birth : 0, last->asked);
}

/* A client that gives up on one server and asks the next has not resumed its wait. */
static bool is_same_file(const struct waits_wait *a, const struct waits_wait *b)
{
	return !a->object || !b->object || a->object == b->object || a->sleep->is_futex ||
	       ((a->sleep->hints | b->sleep->hints) & OFF_CPU_HINT_READY);
}

/* A sleep that times out and is resumed at the same place belongs to whoever ends it at last. */
static void find_resumed(struct waits_thread *thread)
{
	const struct waits_wait *last = NULL;
	u64 asked = 0;

	for (size_t i = thread->nr_waits; i--;) {
		struct waits_wait *wait = &thread->waits[i], *next;

		if (wait->cause != OFF_CPU_CAUSE_TIMER || waits_wait__need(wait) == WAITS_NEED_TIME)
			continue;

		next = next_sleep(thread, wait);
		if (!next || !is_same_file(wait, next) ||
		    next->last->cause == OFF_CPU_CAUSE_TIMER ||
		    (next->last->unfinished && !next->last->awaited))
			continue;

		if (last != next->last) {
			last = next->last;
			asked = asked_at(thread, last);
		}
		if (asked < wait->woken) {
			wait->last = last;
			wait->awaited = last->awaited;
		}
	}
}

static int finish_cmp(const void *a, const void *b)
{
	const struct finish *x = a, *y = b;

	return waits_cmp(x->busy.end, y->busy.end);
}

static int add_finish(struct finishes *all, const struct waits_thread *thread, u64 start, u64 end,
		      u64 idle_until)
{
	if (end < start + MIN_POLLS * NSEC_PER_MSEC)
		return 0;
	if (realloc_array_as_needed(all->at, all->room, all->nr, NULL))
		return -ENOMEM;

	all->at[all->nr++] = (struct finish){ { start, end }, idle_until, thread };
	return 0;
}

/* A thread may be preempted between the end of its own code and its exit. */
static u64 end_of_work(const struct waits_thread *thread)
{
	struct waits_samples exits = thread->samples[WAITS_SAMPLE_EXIT];
	u64 end = exits.nr ? min(exits.at->time, thread->exit) : thread->exit;

	for (size_t i = thread->nr_waits; i-- && thread->nr_waits - i < MAX_LOOKS;) {
		const struct waits_wait *wait = &thread->waits[i];
		const struct waits_stack *stack = waits_wait__stack(wait);

		if (wait->start >= end)
			continue;
		if (wait->cause != OFF_CPU_CAUSE_RUNNABLE || !stack || stack->nesting ||
		    stack->is_interpreted)
			break;
		end = wait->start;
	}
	return end;
}

static int find_finishes(const struct waits_model *model, struct finishes *all)
{
	int err = 0;

	for (size_t i = 0; !err && i < model->nr_threads; i++) {
		const struct waits_thread *thread = &model->threads[i];
		u64 since = thread->birth;

		for (size_t j = 0; !err && j < thread->nr_waits; j++) {
			const struct waits_wait *wait = &thread->waits[j];

			if (wait->standing == WAITS_IDLE &&
			    waits_wait__need(wait) != WAITS_NEED_EXIT &&
			    waits_wait__need(wait) != WAITS_NEED_SIGNAL &&
			    waits_wait__need(wait) != WAITS_NEED_TIME) {
				err = add_finish(all, thread, since, wait->start, wait->woken);
				since = wait->woken;
			}
		}
		if (!err && thread->exit)
			err = add_finish(all, thread, since, end_of_work(thread),
					 WAITS_END_OF_TIME);
	}

	if (all->nr)
		qsort(all->at, all->nr, sizeof(*all->at), finish_cmp);
	return err;
}

/* Whether @wait is for a timer: either its own, or that of a child such as sleep(1). */
static bool is_pause(const struct waits_wait *wait)
{
	const struct waits_thread *child = wait->waker;
	struct waits_span running;
	struct waits_wait *nap;

	if (!child || waits_wait__need(wait) != WAITS_NEED_EXIT)
		return wait->last->cause == OFF_CPU_CAUSE_TIMER;

	nap = waits_thread__wait_at(child, wait->woken - (wait->woken - wait->start) / 2, &running);
	return nap && nap->cause == OFF_CPU_CAUSE_TIMER &&
	       waits_wait__need(nap) == WAITS_NEED_TIME &&
	       child->birth + (nap->woken - nap->start) > nap->start;
}

/*
 * A thread that stops polling has found what it was waiting for. So look for one that has worked
 * through most of the polls, and finished in the course of the last one.
 */
static const struct finish *find_polled(const struct finishes *all,
					const struct waits_thread *thread, struct waits_span polls,
					struct waits_span last)
{
	const struct finish *best = NULL;
	size_t low = 0, high = all->nr;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (all->at[middle].busy.end < last.start)
			low = middle + 1;
		else
			high = middle;
	}

	for (high = min(all->nr, low + MAX_LOOKS); low < high; low++) {
		const struct finish *finish = &all->at[low];

		if (finish->busy.end <= last.end && finish->idle_until >= last.end &&
		    finish->thread != thread &&
		    finish->busy.start < polls.start + waits_span__length(polls) / 3 &&
		    (!best || finish->busy.start < best->busy.start))
			best = finish;
	}
	return best;
}

/* A shell that waits for sleep(1) is also woken by its other children, and then waits on. */
static struct waits_wait *next_pause(const struct waits_thread *thread, struct waits_wait *wait)
{
	struct waits_wait *next = next_sleep(thread, wait), *after = next;

	for (int i = 0; after && i < MAX_LOOKS; i++, after = next_sleep(thread, after)) {
		if (is_pause(after))
			return after;
		if (!after->waker || waits_wait__need(after) != WAITS_NEED_EXIT)
			break;
	}
	return next;
}

static void find_polls(const struct finishes *finishes, struct waits_thread *thread)
{
	for (size_t i = 0; i < thread->nr_waits; i++) {
		struct waits_wait *first = &thread->waits[i], *last = first, *before = first, *next;
		const struct finish *polled = NULL;
		size_t nr = 1;

		if (first->polls || !is_pause(first))
			continue;

		for (; (next = next_pause(thread, last)) && is_pause(next); nr++) {
			before = last;
			last = next;
		}
		if (nr < MIN_POLLS)
			continue;

		/* It has not stopped polling if the recording just ends. */
		if (!next && (thread->exit || thread->last > 2 * last->end - last->start))
			polled = find_polled(finishes, thread,
					     (struct waits_span){ first->start, last->woken },
					     (struct waits_span){ before->woken, last->woken });

		for (next = first; next; next = next < last ? next_pause(thread, next) : NULL) {
			next->polls = true;
			next->polled = polled && next->start < polled->busy.end &&
				       next->woken > polled->busy.start;
			if (next->polled)
				next->awaited = polled->thread;
		}
	}
}

static void find_chatter(struct waits_thread *thread)
{
	bool has_timers = false;

	for (size_t i = thread->nr_waits; i--;) {
		struct waits_wait *wait = &thread->waits[i];
		const struct waits_stack *stack = waits_wait__stack(wait);

		if (!stack || stack->need != WAITS_NEED_EVENTS)
			continue;

		has_timers |= wait->cause == OFF_CPU_CAUSE_TIMER;
		wait->chatter = wait->awaited && wait->awaited->dismissed && has_timers;
	}
}

/* The waits for TCP with one stack. */
struct receiver {
	const struct waits_stack *stack;
	u64 ns, delayed_ns, nr_delayed;
};

static bool lasts_a_delayed_ack(const struct waits_wait *wait)
{
	return wait->woken - wait->start >= MIN_DELAYED_ACK_NS &&
	       wait->woken - wait->start <= MAX_DELAYED_ACK_NS &&
	       wait->cause != OFF_CPU_CAUSE_TIMER && !wait->waker;
}

static struct receiver *receiver_of(struct waits_pool *pool, const struct waits_wait *wait)
{
	const struct waits_stack *place = waits_wait__place(wait);

	if (!place || !wait->sleep->is_tcp)
		return NULL;
	return waits_pool__findnew(pool, &place, sizeof(place), sizeof(struct receiver));
}

/*
 * A sender with Nagle's algorithm holds a small write back until the last one is acknowledged.
 * If the receiver needs both before it replies, only the timer of its delayed ACK ends that.
 */
static int find_delayed_acks(struct waits_model *model)
{
	struct waits_pool receivers;
	bool failed;

	waits_pool__init(&receivers);
	for (size_t i = 0; i < model->nr_waits; i++) {
		const struct waits_wait *wait = &model->waits[i];
		struct receiver *receiver = receiver_of(&receivers, wait);

		if (!receiver)
			continue;

		receiver->ns += wait->woken - wait->start;
		if (lasts_a_delayed_ack(wait)) {
			receiver->delayed_ns += wait->woken - wait->start;
			receiver->nr_delayed++;
		}
	}

	for (size_t i = 0; i < model->nr_waits; i++) {
		struct waits_wait *wait = &model->waits[i];
		struct receiver *receiver;

		receiver = lasts_a_delayed_ack(wait) ? receiver_of(&receivers, wait) : NULL;
		wait->delayed_ack = receiver && receiver->nr_delayed >= MIN_DELAYED_ACKS &&
				    receiver->delayed_ns > receiver->ns / 2;
	}

	failed = receivers.failed;
	waits_pool__exit(&receivers);
	return failed ? -ENOMEM : 0;
}

/* These two return 0 or -ENOMEM. */
int waits_model__link_waits(struct waits_model *model)
{
	for (size_t i = 0; i < model->nr_threads; i++) {
		struct waits_thread *thread = &model->threads[i];

		for (size_t j = 0; j < thread->nr_waits; j++) {
			find_awaited(model, thread, &thread->waits[j]);
			thread->waits[j].unasked = is_unasked(thread, &thread->waits[j]);
		}
		find_resumed(thread);
	}
	for (size_t i = 0; i < model->nr_threads; i++)
		find_chatter(&model->threads[i]);

	return find_delayed_acks(model);
}

/* This needs to know which waits are idle. */
int waits_model__link_polls(struct waits_model *model)
{
	struct finishes finishes = {};
	int err = find_finishes(model, &finishes);

	for (size_t i = 0; !err && i < model->nr_threads; i++)
		find_polls(&finishes, &model->threads[i]);

	free(finishes.at);
	return err;
}
