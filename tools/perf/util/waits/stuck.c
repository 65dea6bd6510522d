// SPDX-License-Identifier: GPL-2.0
#include "waits/stuck.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "off-cpu/format/payload.h"
#include "waits/phrase.h"

#define MAX_DEADLOCKS	3
#define MAX_MEMBERS	8
/* A program that runs for this percentage of the time is making progress. */
#define MIN_PROGRESS	2
/* How long the threads of a program may take to die of one signal. */
#define DYING_NS	(NSEC_PER_SEC / 2)

/* A thread, and any others that are stuck at the same stack. */
struct stuck {
	const struct waits_stack *stack;
	const struct waits_thread *thread;
	const struct waits_wait *wait;
	size_t nr_threads;
};

static u32 owner_of(const struct waits_wait *wait)
{
	return wait->sleep && !wait->borrowed ? wait->sleep->owner : 0;
}

/* A sleep for a set time is not stuck, however long it is. */
static bool is_stuck(const struct waits_wait *wait)
{
	return wait->last->unfinished && waits_wait__need(wait) != WAITS_NEED_TIME;
}

static void print_stuck(FILE *fp, const struct stuck *stuck)
{
	const struct waits_wait *wait = stuck->wait;

	fprintf(fp, "  %s, tid %u,", waits_thread__comm(stuck->thread, wait->woken) ?: "a thread",
		stuck->thread->tid);
	if (stuck->nr_threads > 1)
		fprintf(fp, " with %zu more like it,", stuck->nr_threads - 1);

	if (wait->object)
		fprintf(fp, " waits %s %s", waits_wait__need(wait) == WAITS_NEED_ROOM ?
			"to write to" : "for", wait->object);
	else
		fputs(waits_wait__need(wait) == WAITS_NEED_TIME ? " sleeps" : " waits", fp);
	if (owner_of(wait) && waits_wait__need(wait) != WAITS_NEED_EXIT)
		fprintf(fp, ", held by tid %u", owner_of(wait));
	if (!is_stuck(wait))
		fputs(", woken only by timers", fp);

	fputs("\n      ", fp);
	waits_phrase__stack(fp, waits_wait__stack(wait));
	fputc('\n', fp);
}

static int print_members(FILE *fp, const struct stuck *members, size_t nr)
{
	for (size_t i = 0; i < nr && i < MAX_MEMBERS; i++)
		print_stuck(fp, &members[i]);
	if (nr > MAX_MEMBERS)
		fprintf(fp, "  and %zu more\n", nr - MAX_MEMBERS);

	fputc('\n', fp);
	return 2 + 2 * min_t(size_t, nr, MAX_MEMBERS);
}

/* The sleep that @thread was killed in, or that outlasts the recording, or NULL. */
static const struct waits_wait *last_sleep(const struct waits_model *model,
					   const struct waits_thread *thread)
{
	const struct waits_span *window = &model->windows[model->nr_windows - 1];

	for (size_t i = thread->nr_waits; i-- && thread->waits[i].end > window->start;) {
		if (thread->waits[i].unfinished)
			return &thread->waits[i];
		if (thread->waits[i].state == OFF_CPU_SLEEP)
			break;
	}
	return NULL;
}

static bool is_timed(const struct waits_wait *wait)
{
	return wait->sleep && (wait->sleep->hints & OFF_CPU_HINT_TIMED);
}

/* A deadlock is a cycle of threads, each of which waits for good for what the next one holds. */
int waits_model__fprintf_deadlocks(const struct waits_model *model, FILE *fp)
{
	/* Each thread joins the trail once at most. Its place there is counted from 1. */
	struct stuck *trail = calloc(model->nr_threads, sizeof(*trail));
	size_t *places = calloc(model->nr_threads, sizeof(*places));
	int lines = trail && places ? 0 : -ENOMEM, found = 0;
	size_t nr = 0;

	for (size_t i = 0; lines >= 0 && i < model->nr_threads; i++) {
		const struct waits_thread *thread = &model->threads[i];
		size_t start = nr, place;

		while (thread && !places[thread - model->threads]) {
			const struct waits_wait *wait = last_sleep(model, thread);

			trail[nr++] = (struct stuck){ .thread = thread, .wait = wait };
			places[thread - model->threads] = nr;
			thread = wait && !is_timed(wait) ? wait->awaited : NULL;
		}

		place = thread ? places[thread - model->threads] : 0;
		if (place <= start || found++ >= MAX_DEADLOCKS)
			continue;

		if (place == nr)
			fputs("Deadlock: a thread waits for itself.\n", fp);
		else
			fprintf(fp, "Deadlock: %zu threads wait for each other.\n", nr - place + 1);
		lines += print_members(fp, &trail[place - 1], nr - place + 1);
	}
	if (found > MAX_DEADLOCKS)
		fprintf(fp, "There are %d deadlocks in all.\n\n", found);

	free(trail);
	free(places);
	return lines;
}

/* The time at the end of the recording, or before the program was killed, without any events. */
static struct waits_span quiet_span(const struct waits_model *model, struct waits_span window)
{
	struct waits_span quiet = window;

	for (size_t i = 0; i < model->nr_waits; i++) {
		const struct waits_wait *wait = &model->waits[i];

		if (wait->unfinished && wait->woken + DYING_NS > window.end &&
		    wait->woken - wait->start > waits_span__length(window) / 4)
			quiet.end = min(quiet.end, wait->woken);
	}

	for (size_t i = 0; i < model->nr_waits; i++) {
		const struct waits_wait *wait = &model->waits[i];

		if (wait->woken < quiet.end && !wait->unfinished &&
		    wait->cause != OFF_CPU_CAUSE_TIMER && wait->cause != OFF_CPU_CAUSE_RUNNABLE)
			quiet.start = max(quiet.start, wait->woken);
	}
	return quiet;
}

static u64 awake_ns(const struct waits_thread *thread, struct waits_span span)
{
	u64 ns;

	span = waits_span__overlap(span, (struct waits_span){ thread->birth, thread->last });
	ns = waits_span__length(span);
	for (size_t i = 0; i < thread->nr_waits; i++)
		ns -= waits_span__length(waits_span__overlap(span, (struct waits_span){
			thread->waits[i].start, thread->waits[i].woken }));
	return ns;
}

static bool is_open_for_work(const struct waits_wait *wait)
{
	enum waits_need need = waits_wait__need(wait);

	return !is_stuck(wait) ||
	       (wait->standing == WAITS_IDLE &&
		(need == WAITS_NEED_CONNECTION || need == WAITS_NEED_REQUEST ||
		 need == WAITS_NEED_EVENTS));
}

/* Those that are blocked come first, and then the owners of their locks. */
static int stuck_cmp(const void *a, const void *b)
{
	const struct stuck *x = a, *y = b;

	return waits_cmp(y->wait->standing, x->wait->standing) ?:
	       waits_cmp(x->thread->serial, y->thread->serial);
}

static int print_hang(FILE *fp, const struct waits_pool *groups, u64 ns, bool is_blocked)
{
	struct stuck *sorted = calloc(groups->nr, sizeof(*sorted));
	char time[WAITS_TIME_SIZE];
	int lines;

	if (!sorted)
		return -ENOMEM;

	for (size_t i = 0; i < groups->nr; i++)
		sorted[i] = *(struct stuck *)groups->items[i];
	qsort(sorted, groups->nr, sizeof(*sorted), stuck_cmp);

	fprintf(fp, "The program made no progress for %s. %s:\n", waits_time(time, ns),
		is_blocked ? "Its threads are stuck here" : "It is hung here, or has no work");
	lines = print_members(fp, sorted, groups->nr);
	free(sorted);
	return lines;
}

/*
 * A program makes no progress if it hardly runs, and nothing but timers wake it. That is news if
 * one of its threads is blocked all the while, or if none of them would notice new work.
 */
int waits_model__fprintf_hang(const struct waits_model *model, FILE *fp)
{
	struct waits_span window = model->windows[model->nr_windows - 1];
	struct waits_span quiet = quiet_span(model, window);
	u64 length = waits_span__length(quiet), awake = 0;
	bool is_blocked = false, is_open = false;
	struct waits_pool groups;
	int lines = 0;
	bool *is_owner;

	if (length < waits_span__length(window) / 2)
		return 0;

	is_owner = calloc(model->nr_threads, sizeof(*is_owner));
	if (!is_owner)
		return -ENOMEM;

	for (size_t i = 0; i < model->nr_waits; i++) {
		if (model->waits[i].unfinished && model->waits[i].awaited)
			is_owner[model->waits[i].awaited - model->threads] = true;
	}

	waits_pool__init(&groups);
	for (size_t i = 0; i < model->nr_threads; i++) {
		const struct waits_thread *thread = &model->threads[i];
		size_t nr = waits_thread__waits_before(thread, quiet.end);
		const struct waits_wait *wait = nr ? &thread->waits[nr - 1] : NULL;
		const struct waits_stack *stack;
		struct stuck *group;

		awake += awake_ns(thread, quiet);
		if (!wait || wait->lost || (thread->exit && thread->exit < quiet.end))
			continue;

		/* A thread that polls is asleep at the end too, but has not been for long. */
		if (wait->start > quiet.start + length / 2 && nr > 1)
			wait--;

		is_blocked |= is_stuck(wait) && wait->standing == WAITS_BLOCKED;
		is_open |= is_open_for_work(wait);
		if (!is_stuck(wait) && !is_owner[i])
			continue;

		stack = waits_wait__place(wait);
		group = waits_pool__findnew(&groups, &stack, sizeof(stack), sizeof(*group));
		if (group && !group->nr_threads++) {
			group->thread = thread;
			group->wait = wait;
		}
	}

	if (groups.failed)
		lines = -ENOMEM;
	else if (groups.nr && (is_blocked || !is_open) && awake < length / 100 * MIN_PROGRESS)
		lines = print_hang(fp, &groups, length, is_blocked);

	waits_pool__exit(&groups);
	free(is_owner);
	return lines;
}
