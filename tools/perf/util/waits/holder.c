// SPDX-License-Identifier: GPL-2.0
/*
 * Who held a lock at some time? The thread that wakes a waiter has held the lock last, but need
 * not have held it throughout the wait. So learn which code is inside the lock: that which a
 * thread is in just before it unlocks. The code just after an unlock is outside. And code beneath
 * the function that unlocks is likelier to be inside than any other.
 */
#include <errno.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "off-cpu/format/payload.h"
#include "util/util.h"
#include "waits/model.h"

/* How many waits to either side are searched for a sleep, or for a holder. */
#define MAX_LOOKS	32
#define MIN_SIGHTINGS	3

struct section {
	struct section_key {
		const void *lock;
		const struct waits_calls *calls;
		const char *call;
	} key;
	u64 nr_inside, nr_outside;
};

/* A borrowed stack may come without an object. */
static const void *lock_of(const struct waits_wait *wait)
{
	return waits_wait__place(wait);
}

/* The stack that @thread is next seen at from @time on, or back, within @span. May be NULL. */
static const struct waits_stack *seen_next(const struct waits_thread *thread, u64 time,
					   struct waits_span span, bool back)
{
	size_t i = waits_thread__waits_before(thread, time) - back;
	const struct waits_stack *stack = NULL;
	const struct waits_sample *sample;

	for (int looks = 0; i < thread->nr_waits && looks < MAX_LOOKS; looks++) {
		const struct waits_wait *wait = &thread->waits[i];

		if (wait->end < span.start || wait->start > span.end)
			break;

		if (wait->cause != OFF_CPU_CAUSE_RUNNABLE) {
			stack = wait->is_lock ? NULL : waits_wait__stack(wait);
			span = waits_span__overlap(span, back ?
				(struct waits_span){ wait->end, time } :
				(struct waits_span){ time, wait->start });
			break;
		}
		i += back ? -1 : 1;
	}

	sample = waits_thread__sample_near(thread, WAITS_SAMPLE_RUNNING, 0, time, span);
	return sample ? sample->stack : stack;
}

static void sight(struct waits_model *model, const struct waits_wait *wait,
		  const struct waits_stack *stack, bool inside)
{
	struct section_key key = { lock_of(wait), stack ? stack->calls : NULL, NULL };
	struct section *section;

	if (!key.lock || !stack)
		return;

	key.call = stack->need == WAITS_NEED_OTHER ? NULL : stack->call;
	section = waits_pool__findnew(&model->sections, &key, sizeof(key), sizeof(*section));
	if (section && inside)
		section->nr_inside++;
	else if (section)
		section->nr_outside++;
}

/* Where the waker of @wait was last seen before it unlocked. May be NULL. */
static const struct waits_stack *seen_inside(const struct waits_model *model,
					     const struct waits_wait *wait)
{
	u64 period = waits_model__sample_ns(model, wait->woken);
	u64 since = min(wait->start, max(wait->woken, period) - period);

	return seen_next(wait->waker, wait->woken, (struct waits_span){ since, wait->woken }, true);
}

/* The stack that has unlocked, or else the nearest to it that a recording without root has. */
static const struct waits_stack *unlock_of(const struct waits_model *model,
					   const struct waits_wait *wait)
{
	if (waits_model__is_unprivileged(model))
		return wait->waker ? seen_inside(model, wait) : NULL;

	return wait->borrowed || !wait->sleep ? NULL : wait->sleep->waker_stack;
}

static void learn(struct waits_model *model, const struct waits_wait *wait)
{
	struct waits_span after = { wait->woken, WAITS_END_OF_TIME };
	const struct waits_stack *inside = seen_inside(model, wait);

	/* A thread that takes the lock again at once is back inside when it is next seen. */
	if (inside) {
		sight(model, wait, inside, true);
		sight(model, wait, seen_next(wait->waker, wait->woken, after, false), false);
	}
}

struct waiters {
	const char *object;
	const struct waits_thread *first;
	bool several;
};

static bool has_another(const struct waiters *waiters, const struct waits_thread *thread)
{
	return waiters && (waiters->several || waiters->first != thread);
}

static int find_sole_waiters(struct waits_model *model)
{
	struct waits_thread *end = model->threads + model->nr_threads, *thread;
	const char *unnamed = NULL;
	struct waiters *waiters;
	struct waits_pool locks;
	bool failed;

	waits_pool__init(&locks);
	for (thread = model->threads; thread < end; thread++) {
		for (size_t i = 0; i < thread->nr_waits; i++) {
			const struct waits_wait *wait = &thread->waits[i];

			waiters = !wait->is_lock ? NULL :
				  waits_pool__findnew(&locks, &wait->object, sizeof(wait->object),
						      sizeof(*waiters));
			if (waiters) {
				waiters->first = waiters->first ?: thread;
				waiters->several |= waiters->first != thread;
			}
		}
	}

	for (thread = model->threads; thread < end; thread++) {
		if (has_another(waits_pool__find(&locks, &unnamed, sizeof(unnamed)), thread))
			continue;

		for (size_t i = 0; i < thread->nr_waits; i++) {
			struct waits_wait *wait = &thread->waits[i];

			if (!wait->is_lock || !wait->object || !strstarts(wait->object, "mutex "))
				continue;

			waiters = waits_pool__find(&locks, &wait->object, sizeof(wait->object));
			wait->sole_waiter = !has_another(waiters, thread);
		}
	}

	failed = locks.failed;
	waits_pool__exit(&locks);
	return failed ? -ENOMEM : 0;
}

/* Returns 0 or -ENOMEM. */
int waits_model__find_sections(struct waits_model *model)
{
	if (find_sole_waiters(model))
		return -ENOMEM;

	for (size_t i = 0; i < model->nr_waits; i++) {
		if (model->waits[i].is_lock && model->waits[i].waker)
			learn(model, &model->waits[i]);
	}
	return model->sections.failed ? -ENOMEM : 0;
}

/* Where @thread is at @time, or NULL. */
static const struct waits_stack *stack_at(const struct waits_model *model,
					  const struct waits_thread *thread, u64 time)
{
	u64 period = waits_model__sample_ns(model, time);
	struct waits_span running, near = { time - min(time, period), time + period };
	const struct waits_wait *wait = waits_thread__wait_at(thread, time, &running);
	const struct waits_sample *sample;

	if (wait)
		return wait->is_lock ? NULL : waits_wait__stack(wait);

	sample = waits_thread__sample_near(thread, WAITS_SAMPLE_RUNNING, 0, time,
					   waits_span__overlap(running, near));
	return sample ? sample->stack : NULL;
}

static bool is_beneath(const struct waits_stack *stack, const char *function)
{
	for (u32 i = 0; stack && i < stack->calls->nr; i++) {
		if (stack->calls->at[i].function == function)
			return true;
	}
	return false;
}

/* 1 if @stack is inside the lock of @wait, -1 if it is outside, and 0 if that is not known. */
static int side_of(const struct waits_model *model, const struct waits_wait *wait,
		   const struct waits_stack *stack)
{
	const struct section *section;
	struct section_key key;

	if (!stack)
		return 0;

	key = (struct section_key){
		lock_of(wait), stack->calls, stack->need == WAITS_NEED_OTHER ? NULL : stack->call
	};
	section = waits_pool__find(&model->sections, &key, sizeof(key));
	if (!section)
		return 0;
	if (section->nr_outside >= MIN_SIGHTINGS && section->nr_outside > 8 * section->nr_inside)
		return -1;

	return 2 * section->nr_inside > section->nr_outside;
}

/*
 * The thread that held the lock at @time, for which @waiter was in @wait. That is the last
 * holder, unless another is more plainly inside the lock. Returns NULL if the last holder is
 * outside or unknown, and no other is known to be inside.
 */
const struct waits_thread *waits_wait__holder(const struct waits_model *model,
					      const struct waits_thread *waiter,
					      const struct waits_wait *wait, u64 time)
{
	const struct waits_thread *last = wait->awaited ?: waiter;
	const struct waits_stack *stack = stack_at(model, last, time);
	const struct waits_stack *unlock = unlock_of(model, wait->last);
	int side = !wait->awaited || time <= last->birth ? -1 : side_of(model, wait, stack);

	if (side > 0 || (!side && (!stack || !unlock || is_beneath(stack, unlock->function))))
		return last;

	/* Threads that share a lock are most often started at about the same time. */
	for (size_t i = 1; i <= 4 * MAX_LOOKS; i++) {
		size_t at = waits_nearby(last - model->threads, i);
		const struct waits_thread *other = &model->threads[min(at, model->nr_threads - 1)];
		int other_side;

		if (at >= model->nr_threads || time <= other->birth || time > other->last)
			continue;
		/* Each process may have a lock of its own in the same code. */
		if (other->pid != waiter->pid && last->pid == waiter->pid)
			continue;

		stack = stack_at(model, other, time);
		other_side = side_of(model, wait, stack);
		if (side && other_side > 0)
			return other;
		if (!side && other_side >= 0 && is_beneath(stack, unlock->function))
			return other;
	}

	/* Any earlier unlock would have woken a sole waiter, whatever the code suggests. */
	if (wait->sole_waiter && wait->waker == last && time > last->birth)
		return last;

	return side ? NULL : last;
}
