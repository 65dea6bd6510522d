// SPDX-License-Identifier: GPL-2.0
#include "waits/idle.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "off-cpu/payload.h"

/* Any thread is woken a few times as it starts and stops. One that serves others is woken more. */
#define MIN_CALLS	5
#define MAX_WAKERS	64
/* See find_locks(). */
#define MIN_ROUNDS	3
#define MIN_HANDED	90

/* The sleeps with one stack, either on one object or of one thread. */
struct place {
	struct place_key {
		const struct waits_stack *stack;
		const void *of;
	} key;
	u64 nr, ns, first, last;
	bool called;
};

/* The sleeps with one stack on one object, of one thread or of all. */
struct queue {
	struct queue_key {
		const struct waits_stack *stack;
		const char *object;
		const struct waits_thread *thread;
	} key;
	u64 nr_threads, nr, nr_handed, ns, first, last;
};

static enum waits_need need_of(const struct waits_wait *wait)
{
	const struct waits_sleep *sleep = wait->sleep;

	if (wait->at_lock)
		return WAITS_NEED_LOCK;
	if (!sleep)
		return WAITS_NEED_OTHER;

	return sleep->stack && sleep->stack->need ? sleep->stack->need : sleep->need;
}

/* A thread that is only waiting for new work never blocks in one of these ways. */
static bool always_hurts(const struct waits_wait *wait)
{
	return need_of(wait) == WAITS_NEED_LOCK || need_of(wait) == WAITS_NEED_REPLY ||
	       wait->state == OFF_CPU_UNINTERRUPTIBLE || wait->state == OFF_CPU_IOWAIT ||
	       wait->cause == OFF_CPU_CAUSE_DISK;
}

/* If this is true, whether the wait is idle does not depend on what its waker was doing. */
static bool awaits_no_work_of_others(const struct waits_wait *wait)
{
	return wait->cause != OFF_CPU_CAUSE_TASK || wait->ended_by_exit ||
	       need_of(wait) == WAITS_NEED_EXIT || need_of(wait) == WAITS_NEED_REQUEST;
}

static bool may_await_work(const struct waits_wait *wait)
{
	return !wait->lost && wait->cause != OFF_CPU_CAUSE_RUNNABLE && !always_hurts(wait);
}

/* Returns NULL if the wait has no such place, or if there is no memory. */
static struct place *find_place(struct waits_pool *places, const struct waits_wait *wait,
				const struct waits_thread *thread)
{
	struct place_key key;

	if (!may_await_work(wait) || !wait->sleep)
		return NULL;

	key.stack = wait->sleep->stack;
	key.of = thread ? (const void *)thread : wait->sleep->object;
	if (!key.of || (thread && !key.stack))
		return NULL;

	return waits_pool__findnew(places, &key, sizeof(key), sizeof(struct place));
}

static u64 place__add(struct place *place, const struct waits_wait *wait)
{
	if (!place)
		return 0;

	place->first = place->nr++ ? min(place->first, wait->start) : wait->start;
	place->last = max(place->last, wait->woken);
	place->ns += wait->woken - wait->start;
	place->called |= wait->cause != OFF_CPU_CAUSE_TIMER;
	return wait->woken - wait->start;
}

/*
 * A lower rank is further out. At equal depth, a place where only timers wake the thread ranks
 * as deeper than one where something else does.
 */
static unsigned int place__rank(const struct place *place)
{
	return 2 * place->key.stack->depth + !place->called;
}

/* A thread waits for work in its main loop, and deeper in its stack while it does the work. */
static void find_outermost(struct waits_pool *places, struct waits_thread *thread)
{
	unsigned int outermost = UINT_MAX;
	size_t first = places->nr;
	u64 ns = 0;

	for (size_t i = 0; i < thread->nr_waits; i++)
		ns += place__add(find_place(places, &thread->waits[i], thread), &thread->waits[i]);

	/* Ignore a single short wait. It may be part of the setup before the main loop. */
	for (size_t i = first; i < places->nr; i++) {
		const struct place *place = places->items[i];

		if (place->nr > 1 || place->ns >= ns / 10)
			outermost = min(outermost, place__rank(place));
	}

	for (size_t i = 0; i < thread->nr_waits; i++) {
		const struct place *place = find_place(places, &thread->waits[i], thread);

		thread->waits[i].outermost = !place || place__rank(place) <= outermost;
	}
}

static struct queue *find_queue(struct waits_pool *queues, const struct waits_wait *wait,
				const struct waits_thread *thread)
{
	struct queue_key key;

	if (!wait->sleep || !wait->sleep->object || !may_await_work(wait) ||
	    need_of(wait) != WAITS_NEED_OTHER)
		return NULL;

	key = (struct queue_key){ wait->sleep->stack, wait->sleep->object, thread };
	return waits_pool__findnew(queues, &key, sizeof(key), sizeof(struct queue));
}

static void queue__add(struct queue *queue, struct queue *own, const struct waits_wait *wait)
{
	if (!queue || !own)
		return;

	queue->nr_threads += !own->nr++;
	queue->first = queue->nr++ ? min(queue->first, wait->start) : wait->start;
	queue->last = max(queue->last, wait->woken);
	queue->ns += wait->woken - wait->start;
}

static bool queue__is_lock(const struct queue *queue)
{
	return queue && queue->ns > queue->last - queue->first &&
	       queue->nr >= MIN_ROUNDS * queue->nr_threads &&
	       queue->nr_handed * 100 >= MIN_HANDED * queue->nr;
}

/*
 * Find locks that are not glibc's, such as Python's. Many threads wait at such a lock, just as
 * they do in a thread pool. But the waiters at a lock repeatedly wake each other, whereas the
 * threads of a pool are woken by a thread that has work for them.
 */
static int find_locks(struct waits_model *model)
{
	struct waits_pool queues;
	bool failed;

	waits_pool__init(&queues);
	for (size_t i = 0; i < model->nr_threads; i++) {
		struct waits_thread *thread = &model->threads[i];

		for (size_t j = 0; j < thread->nr_waits; j++) {
			struct waits_wait *wait = &thread->waits[j];

			wait->at_lock = false;
			queue__add(find_queue(&queues, wait, NULL),
				   find_queue(&queues, wait, thread), wait);
		}
	}

	for (size_t i = 0; i < model->nr_waits; i++) {
		const struct waits_wait *wait = &model->waits[i];
		struct queue *queue = find_queue(&queues, wait, NULL);
		struct queue_key waker;

		if (!queue || !wait->waker)
			continue;

		waker = queue->key;
		waker.thread = wait->waker;
		queue->nr_handed += !!waits_pool__find(&queues, &waker, sizeof(waker));
	}

	for (size_t i = 0; i < model->nr_waits; i++) {
		struct waits_wait *wait = &model->waits[i];

		wait->at_lock = queue__is_lock(find_queue(&queues, wait, NULL));
	}

	failed = queues.failed;
	waits_pool__exit(&queues);
	return failed ? -ENOMEM : 0;
}

/* The threads of a pool share the object that they wait on, whereas each client has its own. */
static void find_pools(struct waits_pool *places, struct waits_model *model)
{
	for (size_t i = 0; i < model->nr_waits; i++)
		place__add(find_place(places, &model->waits[i], NULL), &model->waits[i]);

	for (size_t i = 0; i < model->nr_waits; i++) {
		struct waits_wait *wait = &model->waits[i];
		const struct place *place = find_place(places, wait, NULL);

		wait->spare = place && place->ns > place->last - place->first &&
			      need_of(wait) != WAITS_NEED_BARRIER;
	}
}

/* A thread's last sleep is idle if the main thread ended it, presumably to tell it to exit. */
static void find_dismissal(struct waits_thread *thread)
{
	for (size_t i = thread->nr_waits; thread->exit && i--;) {
		struct waits_wait *wait = &thread->waits[i];

		if (may_await_work(wait)) {
			wait->spare |= wait->outermost && wait->waker &&
				       wait->waker == thread->leader;
			break;
		}
	}
}

/* A parent may wait for SIGCHLD anywhere, as in select(). */
static bool is_ended_by_exit(const struct waits_wait *wait, const struct waits_thread *thread)
{
	const struct waits_thread *child = wait->waker;
	struct waits_samples exits;

	/* The parent of a process that was already running is not known. */
	if (!child || child->pid == thread->pid ||
	    (child->parent && child->parent->pid != thread->pid))
		return false;

	exits = child->samples[WAITS_SAMPLE_EXIT];
	return exits.nr && exits.at->time <= wait->woken;
}

/* Call this before the other functions in idle.h. Returns 0 or -ENOMEM. */
int waits_model__find_idle(struct waits_model *model)
{
	struct waits_pool places;
	bool failed;

	if (find_locks(model))
		return -ENOMEM;

	waits_pool__init(&places);
	find_pools(&places, model);
	for (size_t i = 0; i < model->nr_threads; i++) {
		struct waits_thread *thread = &model->threads[i];

		thread->nr_calls = 0;
		for (size_t j = 0; j < thread->nr_waits; j++) {
			struct waits_wait *wait = &thread->waits[j];

			wait->ended_by_exit = is_ended_by_exit(wait, thread);
			thread->nr_calls += wait->state == OFF_CPU_SLEEP &&
					    wait->cause != OFF_CPU_CAUSE_TIMER;
		}
		find_outermost(&places, thread);
		find_dismissal(thread);
	}

	failed = places.failed;
	waits_pool__exit(&places);
	return failed ? -ENOMEM : 0;
}

enum waits_idleness waits_wait__asleep(const struct waits_wait *wait)
{
	if (always_hurts(wait))
		return WAITS_HURTS;
	if (awaits_no_work_of_others(wait) || wait->spare)
		return WAITS_IDLE;

	return wait->outermost ? WAITS_IDLE_IF_WAKER_IS : WAITS_HURTS;
}

enum waits_idleness waits_wait__runnable(const struct waits_wait *wait,
					 const struct waits_thread *thread)
{
	if (wait->state == OFF_CPU_THROTTLED || always_hurts(wait))
		return WAITS_HURTS;

	return wait->cause == OFF_CPU_CAUSE_TIMER || thread->nr_calls < MIN_CALLS ? WAITS_IDLE :
										    WAITS_HURTS;
}

/* With -a, perf records itself too. */
bool waits_thread__is_recorder(const struct waits_thread *thread, u64 time)
{
	const char *command = waits_thread__command(thread, time);
	const char *args = command ? strchr(command, ' ') : NULL, *slash;

	if (!args || (!strstarts(args, " waits ") && !strstarts(args, " record ")))
		return false;

	slash = memrchr(command, '/', args - command);
	return strstarts(slash ? slash + 1 : command, "perf");
}

/* Whether the thread that has ended @wait was itself waiting for work at @tick. */
bool waits_wait__waker_is_idle(const struct waits_wait *wait, u64 tick)
{
	for (int i = 0; i < MAX_WAKERS && wait->waker; i++) {
		const struct waits_thread *waker = wait->waker;
		struct waits_span running;

		for (int j = 0; j < MAX_WAKERS && tick <= waker->birth && waker->parent; j++)
			waker = waker->parent;

		wait = waits_thread__wait_at(waker, tick, &running);
		if (!wait || tick > wait->woken || !may_await_work(wait) || !wait->outermost)
			return false;
		if (awaits_no_work_of_others(wait))
			return true;
	}
	return false;
}
