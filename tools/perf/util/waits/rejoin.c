// SPDX-License-Identifier: GPL-2.0
/*
 * When a turn is lost, so is its link to the turn before it. But at each tick, the path is in a
 * turn for which a step was written. So take the last tick that no lost turn can have covered,
 * and follow the links back from all turns that cover that tick. The path went through one of
 * them, so it is certain from the point where their links meet.
 */
#include "waits/rejoin.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>

static int doubt_cmp(const void *a, const void *b)
{
	const struct waits_span *x = a, *y = b;

	return waits_cmp(x->start, y->start);
}

static int turn_cmp(const void *a, const void *b)
{
	const struct off_cpu_step *x = *(const struct off_cpu_step **)a;
	const struct off_cpu_step *y = *(const struct off_cpu_step **)b;

	return waits_cmp(y->end, x->end) ?: waits_cmp(y->start, x->start);
}

/* The time at which @step shows that a turn of its thread began, or 0. */
static u64 next_turn_start(const struct off_cpu_step *step)
{
	if (off_cpu_step__kind(step) == OFF_CPU_STEP_BIRTH)
		return step->start;
	if (off_cpu_step__kind(step) == OFF_CPU_STEP_WAIT)
		return off_cpu_step__cause(step) == OFF_CPU_CAUSE_TASK ? step->woken : 0;

	return off_cpu_step__kind(step) == OFF_CPU_STEP_TURN ? step->end : 0;
}

static void add_doubt(struct waits_rejoin *rejoin, u64 start, u64 end)
{
	rejoin->doubts[rejoin->nr_doubts++] = (struct waits_span){ start, end };
}

/* Any step that is missing from a thread's sequence numbers may have been a turn. */
static void find_doubts(struct waits_rejoin *rejoin)
{
	const struct off_cpu_step *step = rejoin->model->steps;
	const struct off_cpu_step *end = step + rejoin->model->nr_steps;
	u64 since = 0;
	u32 count = 0;

	for (; step < end; step++) {
		u64 until = waits_step__is_turn(step) ? step->end : step->start;
		u32 serial = off_cpu_step__serial(step);

		if (!serial)
			continue;

		if (off_cpu_step__count(step) != count + 1)
			add_doubt(rejoin, since, until);
		count = off_cpu_step__count(step);
		since = max(since, next_turn_start(step));
		if (step + 1 < end && off_cpu_step__serial(step + 1) == serial)
			continue;

		if (!waits_thread__has_end(waits_model__thread(rejoin->model, serial)))
			add_doubt(rejoin, since, WAITS_END_OF_TIME);
		since = 0;
		count = 0;
	}
}

static void merge_doubts(struct waits_rejoin *rejoin)
{
	struct waits_span *doubts = rejoin->doubts;
	size_t nr = 0;

	qsort(doubts, rejoin->nr_doubts, sizeof(*doubts), doubt_cmp);
	for (size_t i = 0; i < rejoin->nr_doubts; i++) {
		if (nr && doubts[i].start <= doubts[nr - 1].end)
			doubts[nr - 1].end = max(doubts[nr - 1].end, doubts[i].end);
		else
			doubts[nr++] = doubts[i];
	}
	rejoin->nr_doubts = nr;
}

/* Returns 0 or -ENOMEM. Call waits_rejoin__exit() in either case. */
int waits_rejoin__init(struct waits_rejoin *rejoin, const struct waits_model *model)
{
	*rejoin = (struct waits_rejoin){
		.model = model,
		.doubts = calloc(model->nr_steps + model->nr_threads, sizeof(*rejoin->doubts)),
		.turns = calloc(model->nr_steps, sizeof(*rejoin->turns)),
		.marks = calloc(model->nr_steps, sizeof(*rejoin->marks)),
		.floor = model->windows[0].start,
	};
	if (!rejoin->doubts || !rejoin->turns || !rejoin->marks)
		return -ENOMEM;

	for (size_t i = 0; i < model->nr_threads; i++) {
		const struct waits_thread *thread = &model->threads[i];

		/* The path may have begun with a thread whose parent was not recorded. */
		if (!thread->parent)
			rejoin->floor = max(rejoin->floor, thread->birth);
		/* A thread that has lost all its steps may have had a turn at any time. */
		if (i && thread->serial != thread[-1].serial + 1)
			rejoin->floor = WAITS_END_OF_TIME;
	}

	for (size_t i = 0; i < model->nr_steps; i++) {
		if (waits_step__is_turn(&model->steps[i]))
			rejoin->turns[rejoin->nr_turns++] = &model->steps[i];
	}
	qsort(rejoin->turns, rejoin->nr_turns, sizeof(*rejoin->turns), turn_cmp);
	find_doubts(rejoin);
	merge_doubts(rejoin);
	return 0;
}

void waits_rejoin__exit(struct waits_rejoin *rejoin)
{
	free(rejoin->doubts);
	free(rejoin->turns);
	free(rejoin->marks);
}

/*
 * Return the last complete tick up to @time that no lost turn can have covered, or 0. The
 * entries of rejoin->doubts after that tick are dropped.
 */
static u64 sure_tick(struct waits_rejoin *rejoin, u64 time)
{
	const struct waits_ticks *ticks = &rejoin->model->ticks;

	while (time > rejoin->floor) {
		u32 level = waits_level__at(ticks->levels, ticks->nr, time, NULL);
		u64 tick = off_cpu_tick(level, time);

		while (rejoin->nr_doubts && rejoin->doubts[rejoin->nr_doubts - 1].start >= time)
			rejoin->nr_doubts--;

		if (rejoin->nr_doubts && rejoin->doubts[rejoin->nr_doubts - 1].end >= time)
			time = rejoin->doubts[rejoin->nr_doubts - 1].start;
		else if (tick > time)
			time = (round_down(time, off_cpu_cell_ns(level)) ?: 1) - 1;
		else if (tick < time)
			time = tick;
		else
			return tick;
	}
	return 0;
}

/* Returns 1 if @turn had no mark. */
static int mark(struct waits_rejoin *rejoin, const struct off_cpu_step *turn)
{
	bool *marked = &rejoin->marks[turn - rejoin->model->steps];
	int is_new = !*marked;

	*marked = true;
	return is_new;
}

/*
 * The path is known from @time on, and the turn before that is lost. Returns the last turn that
 * is certain to be on it, or NULL. A further call must be for a time before that turn.
 */
const struct off_cpu_step *waits_rejoin__before(struct waits_rejoin *rejoin, u64 time)
{
	u64 tick = sure_tick(rejoin, time);
	size_t nr_marked = 0;

	while (tick && rejoin->passed < rejoin->nr_turns) {
		const struct off_cpu_step *turn = rejoin->turns[rejoin->passed++], *before;

		if (turn->start < tick && tick <= turn->end && turn->end <= time)
			nr_marked += mark(rejoin, turn);
		if (!rejoin->marks[turn - rejoin->model->steps])
			continue;

		/* The turns that cover the tick all come before any that ends earlier. */
		if (!--nr_marked && turn->start < tick &&
		    (rejoin->passed == rejoin->nr_turns ||
		     rejoin->turns[rejoin->passed]->end < tick))
			return turn;
		if (!turn->link)
			break;

		before = waits_model__step(rejoin->model, turn->link);
		if (before && !waits_turn__precedes(before, turn))
			break;

		if (before)
			nr_marked += mark(rejoin, before);
		else if (turn->start < tick)
			tick = sure_tick(rejoin, turn->start);
	}
	return NULL;
}
