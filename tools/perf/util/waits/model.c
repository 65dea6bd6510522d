// SPDX-License-Identifier: GPL-2.0
/* Make threads and their waits out of the steps. */
#include "waits/model.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "util/util.h"

void waits_model__init(struct waits_model *model)
{
	*model = (struct waits_model){ .sample_ns = NSEC_PER_MSEC };
	waits_pool__init(&model->pool);
	waits_pool__init(&model->sections);
}

void waits_model__exit(struct waits_model *model)
{
	waits_pool__exit(&model->pool);
	waits_pool__exit(&model->sections);
	waits_ticks__exit(&model->ticks);
	free(model->steps);
	free(model->rounds);
	free(model->samples);
	free(model->sightings);
	free(model->threads);
	free(model->waits);
	free(model->turns);
	free(model->tenures);
	free(model->windows);
	free(model->clocks);
}

static bool makes_sense(const struct off_cpu_step *step)
{
	bool of_thread = off_cpu_step__serial(step) && off_cpu_step__count(step);
	bool is_span = step->start <= step->end && step->end < WAITS_END_OF_TIME;

	if (step->start >= WAITS_END_OF_TIME || off_cpu_step__level(step) > OFF_CPU_MAX_LEVEL)
		return false;

	switch (off_cpu_step__kind(step)) {
	case OFF_CPU_STEP_WAIT:
	case OFF_CPU_STEP_TURN:
	case OFF_CPU_STEP_EXIT:
	case OFF_CPU_STEP_LAST_TURN:
		return of_thread && is_span;
	case OFF_CPU_STEP_BIRTH:
		return of_thread;
	case OFF_CPU_STEP_ROUND:
	case OFF_CPU_STEP_CALL:
		return off_cpu_step__serial(step) && !off_cpu_step__count(step) && is_span;
	case OFF_CPU_STEP_WINDOW:
		return !off_cpu_step__serial(step) && is_span;
	case OFF_CPU_STEP_LEVEL:
	case OFF_CPU_STEP_CLOCK:
		return !off_cpu_step__serial(step);
	default:
		/* Keep a step of an unknown kind, or its sequence number would look lost. */
		return true;
	}
}

static int add_round(struct waits_model *model, const struct off_cpu_step *step)
{
	if (realloc_array_as_needed(model->rounds, model->rounds_room, model->nr_rounds, NULL))
		return -ENOMEM;

	model->rounds[model->nr_rounds++] = *step;
	return 0;
}

/* These three return 0 or -ENOMEM. */
int waits_model__add_step(struct waits_model *model, const struct off_cpu_step *step)
{
	/* These are no part of a thread's sequence. */
	if (off_cpu_step__kind(step) == OFF_CPU_STEP_SKIPPED)
		return 0;

	if (!makes_sense(step)) {
		model->nr_damaged++;
		return 0;
	}

	model->has_calls |= off_cpu_step__kind(step) == OFF_CPU_STEP_CALL;
	if (off_cpu_step__kind(step) == OFF_CPU_STEP_ROUND ||
	    off_cpu_step__kind(step) == OFF_CPU_STEP_CALL)
		return add_round(model, step);

	if (realloc_array_as_needed(model->steps, model->steps_room, model->nr_steps, NULL))
		return -ENOMEM;

	model->steps[model->nr_steps++] = *step;
	return 0;
}

int waits_model__add_sighting(struct waits_model *model, const struct waits_sighting *sighting)
{
	if (realloc_array_as_needed(model->sightings, model->sightings_room, model->nr_sightings,
				    NULL))
		return -ENOMEM;

	model->sightings[model->nr_sightings++] = *sighting;
	return 0;
}

int waits_model__add_sample(struct waits_model *model, const struct waits_sample *sample)
{
	if (realloc_array_as_needed(model->samples, model->samples_room, model->nr_samples, NULL))
		return -ENOMEM;

	model->samples[model->nr_samples++] = *sample;
	return 0;
}

static int step_cmp(const void *a, const void *b)
{
	const struct off_cpu_step *x = a, *y = b;

	return waits_cmp(x->id, y->id);
}

static int thread_cmp(const void *a, const void *b)
{
	const struct waits_thread *x = a, *y = b;

	return waits_cmp(x->serial, y->serial);
}

static int wait_cmp(const void *a, const void *b)
{
	const struct waits_wait *x = a, *y = b;

	return waits_cmp(x->start, y->start) ?: waits_cmp(x->end, y->end);
}

const struct off_cpu_step *waits_model__step(const struct waits_model *model, u64 id)
{
	struct off_cpu_step key = { .id = id };

	return bsearch(&key, model->steps, model->nr_steps, sizeof(key), step_cmp);
}

struct waits_thread *waits_model__thread(const struct waits_model *model, u32 serial)
{
	struct waits_thread key = { .serial = serial };

	return bsearch(&key, model->threads, model->nr_threads, sizeof(key), thread_cmp);
}

static struct waits_thread *linked_thread(const struct waits_model *model,
					  const struct off_cpu_step *step)
{
	return step->link >> 32 ? NULL : waits_model__thread(model, step->link);
}

static void add_wait(struct waits_model *model, struct waits_thread *thread,
		     const struct off_cpu_step *step)
{
	u8 cause = off_cpu_step__cause(step);
	u64 woken = min(max(step->woken, step->start), step->end);

	if (cause >= OFF_CPU_NR_CAUSES)
		cause = OFF_CPU_CAUSE_UNKNOWN;

	thread->waits[thread->nr_waits++] = (struct waits_wait){
		.start = step->start,
		.woken = cause == OFF_CPU_CAUSE_RUNNABLE ? step->start : woken,
		.end = step->end,
		.waker = cause == OFF_CPU_CAUSE_TASK ? linked_thread(model, step) : NULL,
		.step = step->id,
		.site = off_cpu_step__site(step),
		.outsider = cause == OFF_CPU_CAUSE_OUTSIDE ? step->link : 0,
		.cause = cause,
		.state = off_cpu_step__state(step),
	};
}

/* Any lost step may have been a wait, so mark the time from the last step to @end as unknown. */
static void add_gap(struct waits_thread *thread, u64 end)
{
	if (thread->last < end)
		thread->waits[thread->nr_waits++] = (struct waits_wait){
			.start = thread->last,
			.woken = end,
			.end = end,
			.lost = true,
		};
}

static bool is_turn(const struct off_cpu_step *step)
{
	return off_cpu_step__kind(step) >= OFF_CPU_STEP_TURN &&
	       off_cpu_step__kind(step) <= OFF_CPU_STEP_LAST_TURN;
}

static void add_turn(struct waits_thread *thread, const struct off_cpu_step *step)
{
	struct waits_turn *turn = &thread->turns[thread->nr_turns];

	if (thread->nr_turns && step->start < turn[-1].span.end)
		return;

	*turn = (struct waits_turn){ .span = { step->start, step->end }, .thread = thread };
	thread->nr_turns++;
}

/* The turn that was made of @step, or NULL. */
static struct waits_turn *turn_of(const struct waits_model *model, const struct off_cpu_step *step)
{
	const struct waits_thread *thread = waits_model__thread(model, off_cpu_step__serial(step));
	const struct waits_turn *turn;

	turn = thread ? waits_thread__turn_before(thread, step->end) : NULL;
	return is_turn(step) && turn && turn->span.start == step->start &&
	       turn->span.end == step->end ? &model->turns[turn - model->turns] : NULL;
}

static void link_turns(struct waits_model *model)
{
	for (size_t i = 0; i < model->nr_steps; i++) {
		const struct off_cpu_step *step = &model->steps[i], *before;
		struct waits_turn *turn = is_turn(step) && step->link ? turn_of(model, step) : NULL;

		before = turn ? waits_model__step(model, step->link) : NULL;
		if (before && before->end <= step->start)
			turn->before = turn_of(model, before);
	}
}

static void sort_waits(struct waits_thread *thread)
{
	qsort(thread->waits, thread->nr_waits, sizeof(*thread->waits), wait_cmp);

	for (size_t i = 1; i < thread->nr_waits; i++) {
		struct waits_wait *wait = &thread->waits[i - 1];

		wait->end = min(wait->end, wait[1].start);
		wait->woken = min(wait->woken, wait->end);
	}
}

static bool is_known_kind(const struct off_cpu_step *step)
{
	return off_cpu_step__kind(step) >= OFF_CPU_STEP_WAIT &&
	       off_cpu_step__kind(step) <= OFF_CPU_STEP_BIRTH;
}

/* A thread that calls exec takes over its main thread's tid, so one thread may have several. */
static void note_tid(struct waits_model *model, struct waits_thread *thread,
		     const struct off_cpu_step *step, u64 end)
{
	struct waits_tenure *next = &model->tenures[model->nr_tenures];

	if (!model->nr_tenures || next[-1].thread != thread ||
	    next[-1].tid != off_cpu_step__tid(step)) {
		thread->pid = off_cpu_step__pid(step);
		thread->tid = off_cpu_step__tid(step);
		*next++ = (struct waits_tenure){
			thread->pid, thread->tid, step->start, end, thread
		};
		model->nr_tenures++;
	}
	next[-1].from = min_t(u64, next[-1].from, step->start);
	next[-1].to = max(next[-1].to, end);
}

/*
 * Read the @nr steps of @thread, and return how many are missing between them. A thread's
 * sequence numbers continue from one output file to the next, so a gap before its first step
 * counts as a loss only if the file is known to be @lossy.
 */
static u64 read_thread(struct waits_model *model, struct waits_thread *thread,
		       const struct off_cpu_step *steps, size_t nr, bool lossy)
{
	u32 count = lossy ? 0 : off_cpu_step__count(steps) - 1;
	bool ended = false;
	u64 nr_lost = 0;

	thread->first = WAITS_END_OF_TIME;
	for (const struct off_cpu_step *step = steps; step < steps + nr; step++) {
		u8 kind = off_cpu_step__kind(step);
		u64 end = kind == OFF_CPU_STEP_BIRTH ? step->start : step->end;
		u32 missing = off_cpu_step__count(step) - count - 1;

		if (step > steps && step->id == step[-1].id) {
			model->nr_damaged++;
			continue;
		}

		count = off_cpu_step__count(step);
		if (!is_known_kind(step))
			continue;

		if (missing) {
			add_gap(thread, kind == OFF_CPU_STEP_WAIT ? step->start : end);
			nr_lost += step > steps ? missing : 0;
		}

		if (kind == OFF_CPU_STEP_WAIT) {
			add_wait(model, thread, step);
		} else if (kind == OFF_CPU_STEP_BIRTH) {
			thread->birth = step->start;
			thread->parent = linked_thread(model, step);
		} else if (!thread->exit) {
			add_turn(thread, step);
			thread->exit = kind == OFF_CPU_STEP_EXIT ? end : 0;
		}

		/* An unfinished wait may be written before the last turn, or after it. */
		if (kind != OFF_CPU_STEP_WAIT || step->start > thread->last)
			ended = kind == OFF_CPU_STEP_LAST_TURN;

		note_tid(model, thread, step, end);
		thread->first = min_t(u64, thread->first, step->start);
		thread->last = max(thread->last, end);
	}

	if (!ended && !thread->exit)
		add_gap(thread, WAITS_END_OF_TIME);
	sort_waits(thread);
	return nr_lost;
}

/* A damaged step is dropped, so it is among the @nr_missing too. */
static void count_lost(struct waits_model *model, u64 nr_missing)
{
	if (nr_missing > waits_model__nr_missing(model))
		model->nr_lost = nr_missing - model->nr_damaged;
}

static int build_threads(struct waits_model *model, u64 *nr_lost)
{
	const struct off_cpu_step *step, *steps = model->steps, *end = steps + model->nr_steps;
	size_t nr_threads = 0, nr_waits = 0, nr_turns = 0, nr_tenures = 0;
	bool lossy = waits_model__nr_missing(model);

	while (steps < end && !off_cpu_step__serial(steps))
		steps++;

	for (step = steps; step < end; step++) {
		bool is_first = step == steps ||
				off_cpu_step__serial(step) != off_cpu_step__serial(step - 1);
		bool has_gap = !is_first && step->id != step[-1].id + 1;

		lossy |= has_gap;
		nr_threads += is_first;
		nr_waits += 2 * is_first + has_gap;
		nr_waits += off_cpu_step__kind(step) == OFF_CPU_STEP_WAIT;
		nr_turns += is_turn(step);
		nr_tenures += is_first || has_gap || step->task != step[-1].task ||
			      !is_known_kind(step - 1);
	}

	model->threads = calloc(nr_threads + 1, sizeof(*model->threads));
	model->waits = calloc(nr_waits + 1, sizeof(*model->waits));
	model->turns = calloc(nr_turns + 1, sizeof(*model->turns));
	model->tenures = calloc(nr_tenures + 1, sizeof(*model->tenures));
	if (!model->threads || !model->waits || !model->turns || !model->tenures)
		return -ENOMEM;

	/* Steps refer to other threads, so create all threads before reading any steps. */
	for (step = steps; step < end; step++) {
		if (step == steps || off_cpu_step__serial(step) != off_cpu_step__serial(step - 1))
			model->threads[model->nr_threads++].serial = off_cpu_step__serial(step);
	}

	for (size_t i = 0; i < nr_threads; i++, steps = step) {
		struct waits_thread *thread = &model->threads[i];

		for (step = steps; step < end && off_cpu_step__serial(step) == thread->serial;)
			step++;

		thread->waits = model->waits + model->nr_waits;
		thread->turns = model->turns + model->nr_turns;
		*nr_lost += read_thread(model, thread, steps, step - steps, lossy);
		model->nr_waits += thread->nr_waits;
		model->nr_turns += thread->nr_turns;
	}
	link_turns(model);

	count_lost(model, *nr_lost);
	return 0;
}

/*
 * Count the threads that lack their last step. A parent may reap its child and end the job before
 * the child has left its CPU for good. Such a child has no last step, but has lost nothing.
 */
static u64 count_lost_ends(struct waits_model *model)
{
	u64 nr = 0;

	for (size_t i = 0; i < model->nr_threads; i++) {
		struct waits_thread *thread = &model->threads[i];
		struct waits_wait *gap = thread->nr_waits ? &thread->waits[thread->nr_waits - 1] :
							    NULL;

		if (!gap || gap->end != WAITS_END_OF_TIME)
			continue;

		if (thread->exit == thread->last) {
			gap->woken = gap->start;
			gap->end = gap->start;
		} else {
			nr++;
		}
	}
	return nr;
}

static void attach_rounds(struct waits_model *model)
{
	if (model->nr_rounds)
		qsort(model->rounds, model->nr_rounds, sizeof(*model->rounds), step_cmp);

	for (size_t i = 0; i < model->nr_rounds; i++) {
		const struct off_cpu_step *step = &model->rounds[i];
		struct waits_thread *thread;

		thread = waits_model__thread(model, off_cpu_step__serial(step));
		if (thread && !thread->nr_rounds++)
			thread->rounds = step;
	}
}

/* Call this once, after adding everything. Returns 0, -ENOMEM, or -ENODATA for no threads. */
int waits_model__finish(struct waits_model *model)
{
	u64 nr_lost = 0;
	int err;

	if (!model->nr_steps)
		return -ENODATA;

	qsort(model->steps, model->nr_steps, sizeof(*model->steps), step_cmp);
	err = build_threads(model, &nr_lost);
	if (!err && !model->nr_tenures)
		return -ENODATA;

	err = err ?: waits_model__build_timeline(model) ?: waits_model__attach_samples(model);
	zfree(&model->steps);
	if (!err)
		attach_rounds(model);
	nr_lost += err ? 0 : count_lost_ends(model);
	count_lost(model, nr_lost);

	err = err ?: waits_model__link_waits(model) ?: waits_model__find_idle(model) ?:
	      waits_model__link_polls(model) ?: waits_model__find_sections(model);
	return model->pool.failed ? -ENOMEM : err;
}

/* How many of the @nr @items start before @time. The start is the first field of each. */
static size_t count_before(const void *items, size_t nr, size_t size, u64 time)
{
	size_t low = 0;

	while (low < nr) {
		size_t middle = low + (nr - low) / 2;

		if (*(const u64 *)(items + middle * size) < time)
			low = middle + 1;
		else
			nr = middle;
	}
	return low;
}

/* The number of waits of @thread that begin before @time. */
size_t waits_thread__waits_before(const struct waits_thread *thread, u64 time)
{
	return count_before(thread->waits, thread->nr_waits, sizeof(*thread->waits), time);
}

/* The last turn of @thread that begins before @time, or NULL. */
const struct waits_turn *waits_thread__turn_before(const struct waits_thread *thread, u64 time)
{
	size_t nr = count_before(thread->turns, thread->nr_turns, sizeof(*thread->turns), time);

	return nr ? &thread->turns[nr - 1] : NULL;
}

/*
 * Return the wait of @thread that covers @time. If there is none, return NULL and set @running
 * to the span between the waits before and after @time.
 */
struct waits_wait *waits_thread__wait_at(const struct waits_thread *thread, u64 time,
					 struct waits_span *running)
{
	size_t low = waits_thread__waits_before(thread, time);

	if (low && time <= thread->waits[low - 1].end)
		return &thread->waits[low - 1];

	running->start = low ? thread->waits[low - 1].end : 0;
	running->end = low < thread->nr_waits ? thread->waits[low].start : WAITS_END_OF_TIME;
	return NULL;
}
