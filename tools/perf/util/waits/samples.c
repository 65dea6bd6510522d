// SPDX-License-Identifier: GPL-2.0
/* Give stacks and names to the threads. Most have only a tid, and tids are used again. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/log2.h>
#include <linux/time64.h>

#include "waits/model.h"

/* A thread's comm can be earlier than its first step, and its samples later than its last. */
#define TENURE_MARGIN_NS	(250 * NSEC_PER_MSEC)
/* An upper bound on the error of converting between the clocks of steps and of samples. */
#define CLOCK_ERROR_NS		(200 * NSEC_PER_USEC)
#define MAX_ANCESTORS		256
/* How many samples to either side of a wait are searched for one of its length. */
#define MAX_LOOKS		32

static int tenure_cmp(const void *a, const void *b)
{
	const struct waits_tenure *x = a, *y = b;

	return waits_cmp(x->tid, y->tid) ?: waits_cmp(x->from, y->from);
}

/* Widen each tenure, but no further than half way to another of the same tid. */
static void settle_tenures(struct waits_model *model)
{
	u64 floor = 0;

	qsort(model->tenures, model->nr_tenures, sizeof(*model->tenures), tenure_cmp);

	for (size_t i = 0; i < model->nr_tenures; i++) {
		struct waits_tenure *tenure = &model->tenures[i];
		bool is_last = i + 1 == model->nr_tenures || tenure[1].tid != tenure->tid;
		u64 ceiling = is_last ? WAITS_END_OF_TIME :
			      (min(tenure->to, tenure[1].from) + tenure[1].from) / 2;

		if (floor || tenure->thread->birth)
			tenure->from -= min_t(u64, tenure->from, TENURE_MARGIN_NS);
		else
			tenure->from = 0;

		if (!is_last || tenure->thread->exit)
			tenure->to += TENURE_MARGIN_NS;
		else
			tenure->to = WAITS_END_OF_TIME;

		tenure->from = max(tenure->from, floor);
		tenure->to = min(tenure->to, ceiling);
		floor = is_last ? 0 : ceiling + 1;
	}
}

static const struct waits_tenure *tenure_at(const struct waits_model *model, u32 tid, u64 time)
{
	struct waits_tenure key = { .tid = tid, .from = time };
	size_t low = 0, high = model->nr_tenures;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (tenure_cmp(&model->tenures[middle], &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}

	/* perf cannot see the tid of a task in another namespace. */
	if (!tid || !low || model->tenures[low - 1].tid != tid || model->tenures[low - 1].to < time)
		return NULL;
	return &model->tenures[low - 1];
}

struct waits_thread *waits_model__thread_at(const struct waits_model *model, u32 tid, u64 time)
{
	const struct waits_tenure *tenure = tenure_at(model, tid, time);

	return tenure ? tenure->thread : NULL;
}

static int sample_cmp(const void *a, const void *b)
{
	const struct waits_sample *x = a, *y = b;

	return waits_cmp(x->thread->serial, y->thread->serial) ?: waits_cmp(x->kind, y->kind) ?:
	       waits_cmp(x->site, y->site) ?: waits_cmp(x->time, y->time) ?:
	       waits_cmp(x->step, y->step);
}

/* Drop the samples of threads that have no steps, and sort the others. */
static void sort_samples(struct waits_model *model)
{
	size_t nr = 0;

	for (size_t i = 0; i < model->nr_samples; i++) {
		struct waits_sample sample = model->samples[i];
		const struct waits_tenure *tenure;

		if (sample.kind != WAITS_SAMPLE_COMMAND || !sample.text)
			sample.time = waits_model__step_time(model, sample.time);

		/* Keep the order of arrival, so that the later of two names with one time wins. */
		if (sample.kind != WAITS_SAMPLE_SLEEP)
			sample.step = i;

		if (sample.serial) {
			sample.thread = waits_model__thread(model, sample.serial);
		} else {
			tenure = tenure_at(model, sample.tid, sample.time);
			sample.thread = tenure && tenure->pid == sample.pid ? tenure->thread : NULL;
		}
		if (sample.thread)
			model->samples[nr++] = sample;
	}

	model->nr_samples = nr;
	if (nr)
		qsort(model->samples, nr, sizeof(*model->samples), sample_cmp);
}

/* The index of the first of @samples that comes after @site and @time. */
static size_t sample_after(struct waits_samples samples, u32 site, u64 time)
{
	size_t low = 0, high = samples.nr;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct waits_sample *sample = &samples.at[middle];

		if ((waits_cmp(sample->site, site) ?: waits_cmp(sample->time, time)) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The name of @thread at @time, or NULL. */
const char *waits_thread__comm(const struct waits_thread *thread, u64 time)
{
	struct waits_samples comms = thread->samples[WAITS_SAMPLE_COMM];

	return comms.nr ? comms.at[(sample_after(comms, 0, time) ?: 1) - 1].text : NULL;
}

/* The command line of the process of @thread at @time, or NULL. */
const char *waits_thread__command(const struct waits_thread *thread, u64 time)
{
	for (int i = 0; i < MAX_ANCESTORS && thread && thread->leader; i++) {
		struct waits_samples commands = thread->leader->samples[WAITS_SAMPLE_COMMAND];
		size_t after = sample_after(commands, 0, time);

		if (after)
			return commands.at[after - 1].text;

		time = thread->leader->birth;
		thread = thread->leader->parent;
	}
	return NULL;
}

/*
 * Return the sample of @kind and @site that is nearest to @time, or NULL. The sample must lie
 * in the span @within, and no exec may come between it and @time.
 */
const struct waits_sample *waits_thread__sample_near(const struct waits_thread *thread,
						     enum waits_sample_kind kind, u32 site,
						     u64 time, struct waits_span within)
{
	struct waits_samples samples = thread->samples[kind], execs = {};
	size_t after = sample_after(samples, site, time), exec;
	const struct waits_sample *early = NULL, *late = NULL;

	if (thread->leader)
		execs = thread->leader->samples[WAITS_SAMPLE_COMMAND];

	exec = sample_after(execs, 0, time);
	if (exec)
		within.start = max(within.start, execs.at[exec - 1].time);
	if (exec < execs.nr)
		within.end = min(within.end, execs.at[exec].time);

	if (after && samples.at[after - 1].site == site &&
	    samples.at[after - 1].time > within.start)
		early = &samples.at[after - 1];
	if (after < samples.nr && samples.at[after].site == site &&
	    samples.at[after].time <= within.end)
		late = &samples.at[after];

	if (early && late)
		return time - early->time <= late->time - time ? early : late;
	return early ?: late;
}

/*
 * Give each exec marker the command line that was recorded with it. If that line was lost, the
 * marker stays NULL, so that the line from before the exec is no longer used.
 */
static void name_execs(struct waits_model *model)
{
	struct waits_sample *end = model->samples + model->nr_samples;

	for (struct waits_sample *exec = model->samples; exec < end; exec++) {
		if (exec->kind != WAITS_SAMPLE_COMMAND || exec->text)
			continue;

		if (exec + 1 < end && exec[1].thread == exec->thread &&
		    exec[1].kind == exec->kind && exec[1].text)
			exec->text = exec[1].text;
		else if (exec > model->samples && exec[-1].thread == exec->thread &&
			 exec[-1].kind == exec->kind && exec->time - exec[-1].time < CLOCK_ERROR_NS)
			exec->text = exec[-1].text;
	}
}

static void take_sleep(struct waits_wait *wait, const struct waits_sample *sample)
{
	wait->sleep = sample->sleep;
	wait->object = sample->sleep->object;
	if (sample->asked_us)
		wait->asked = wait->woken - min(wait->woken, (u64)sample->asked_us * NSEC_PER_USEC);
}

static void attach_sleep(const struct waits_model *model, const struct waits_sample *sample)
{
	const struct off_cpu_step *step = waits_model__step(model, sample->step);
	struct waits_span running;
	struct waits_wait *wait;

	wait = step ? waits_thread__wait_at(sample->thread, step->start + 1, &running) : NULL;
	if (wait && wait->step == sample->step)
		take_sleep(wait, sample);
}

/* The ratio of the longer to the shorter. */
static double unlikeness(const struct waits_sample *sample, const struct waits_wait *wait)
{
	double ratio = (sample->length_us + 1.0) * NSEC_PER_USEC / (wait->end - wait->start + 1);

	return ratio < 1 ? 1 / ratio : ratio;
}

static bool is_like(const struct waits_sample *sample, const struct waits_wait *wait)
{
	return unlikeness(sample, wait) <= 2;
}

static bool has_same_waker(const struct waits_sample *sample, const struct waits_wait *wait)
{
	return !wait->outsider || sample->sleep->waker_tid == wait->outsider;
}

static bool fits(const struct waits_sample *sample, const struct waits_wait *wait)
{
	return has_same_waker(sample, wait) && is_like(sample, wait);
}

/* How many samples are worth looking at, if the best so far is @sample. */
static size_t nr_looks(const struct waits_sample *sample, const struct waits_wait *wait)
{
	if (!fits(sample, wait))
		return 2 * MAX_LOOKS;

	return unlikeness(sample, wait) < 1.5 ? 4 : MAX_LOOKS;
}

static bool fits_better(const struct waits_sample *sample, const struct waits_sample *best,
			const struct waits_wait *wait)
{
	if (has_same_waker(sample, wait) != has_same_waker(best, wait))
		return has_same_waker(sample, wait);

	return (!is_like(best, wait) || sample->sleep->stack != best->sleep->stack) &&
	       unlikeness(sample, wait) < unlikeness(best, wait);
}

/*
 * The recorder writes fewer samples than steps, so a wait without one borrows from the same call
 * site. Several stacks may share a site, and long waits are the likeliest to have samples. So it
 * takes the nearest sample that is about as long, and has the same waker if that is an outsider.
 */
static void borrow_sleep(const struct waits_thread *thread, struct waits_wait *wait)
{
	struct waits_samples sleeps = thread->samples[WAITS_SAMPLE_SLEEP];
	struct waits_span always = { 0, WAITS_END_OF_TIME };
	const struct waits_sample *near, *best;
	bool one_object = true;

	near = waits_thread__sample_near(thread, WAITS_SAMPLE_SLEEP, wait->site, wait->end, always);
	best = near;
	for (size_t i = 1; near && i <= nr_looks(best, wait); i++) {
		size_t at = waits_nearby(near - sleeps.at, i);
		const struct waits_sample *other = &sleeps.at[at < sleeps.nr ? at : 0];

		if (at >= sleeps.nr || other->site != wait->site)
			continue;

		one_object &= other->sleep->stack != near->sleep->stack ||
			      other->sleep->object == near->sleep->object;
		if (fits_better(other, best, wait) &&
		    waits_thread__command(thread, other->time) ==
		    waits_thread__command(thread, near->time))
			best = other;
	}
	if (!best)
		return;

	take_sleep(wait, best);
	wait->borrowed = true;
	if (!one_object)
		wait->object = NULL;

	/* If the other wait began with its request, so did this one, however long it is. */
	if (best->asked_us > best->length_us / 2 && best->asked_us / 2 < best->length_us)
		wait->asked = wait->start;
}

/* Note what the samples of @thread say of it and of its process. */
static void read_samples(struct waits_thread *thread)
{
	struct waits_thread *leader = thread->leader ?: thread;

	leader->has_threads |= leader != thread;
	for (int kind = WAITS_SAMPLE_RUNNING; kind <= WAITS_SAMPLE_SLEEP; kind++) {
		for (size_t i = 0; i < thread->samples[kind].nr; i++) {
			const struct waits_sample *sample = &thread->samples[kind].at[i];
			const struct waits_sleep *sleep = kind ? sample->sleep : NULL;
			const struct waits_stack *stack = sleep ? sleep->stack : sample->stack;

			if (sleep && sleep->prio && (!thread->prio || sleep->prio < thread->prio))
				thread->prio = sleep->prio;
			if (stack) {
				thread->runs_program |= stack->nesting || stack->is_interpreted;
				leader->has_generated |= stack->is_generated || stack->is_named;
				leader->has_goroutines |= stack->is_go;
				leader->flag = stack->flag ?: leader->flag;
			}
		}
	}

	for (size_t i = 0; i < thread->nr_waits; i++) {
		if (!thread->waits[i].sleep && thread->waits[i].site)
			borrow_sleep(thread, &thread->waits[i]);
	}
}

static u64 last_time(const struct waits_thread *thread, enum waits_sample_kind kind)
{
	struct waits_samples samples = thread->samples[kind];

	return samples.nr ? samples.at[samples.nr - 1].time : 0;
}

/*
 * A set-uid exec closes a thread's events with an EXIT record. BPF still records its command
 * line, but no COMM record follows. The tasks that it starts have no events at all.
 */
static u64 unsampled_from(const struct waits_thread *thread)
{
	const struct waits_thread *parent = thread->parent;
	u64 closed = last_time(thread, WAITS_SAMPLE_EXIT);

	if (closed > last_time(thread, WAITS_SAMPLE_COMM) &&
	    closed < last_time(thread, WAITS_SAMPLE_COMMAND))
		return closed;

	return parent && parent->unsampled_from && parent->unsampled_from < thread->birth ?
	       thread->birth : 0;
}

/* The needs that the objects at one place have shown, as bits. */
struct needs {
	const struct waits_stack *place;
	u32 seen;
};

static struct needs *needs_at(struct waits_pool *pool, const struct waits_sample *sample)
{
	const struct waits_stack *stack =
		sample->kind == WAITS_SAMPLE_SLEEP ? sample->sleep->stack : NULL;

	if (!stack ||
	    (stack->call_need != WAITS_NEED_INPUT && stack->call_need != WAITS_NEED_EVENTS))
		return NULL;

	return waits_pool__findnew(pool, &stack->place, sizeof(stack->place), sizeof(struct needs));
}

/*
 * Without root, a socket is not known in the first waits on it. If all the known ones at a place
 * are the same end of their connections, take the others to be that too.
 */
static int share_needs(struct waits_model *model)
{
	struct waits_sample *end = model->samples + model->nr_samples, *sample;
	struct waits_pool places;
	struct needs *needs;
	bool failed;

	waits_pool__init(&places);
	for (sample = model->samples; sample < end; sample++) {
		needs = needs_at(&places, sample);
		if (needs && (sample->sleep->object || sample->sleep->need))
			needs->seen |= 1 << sample->sleep->need;
	}

	for (sample = model->samples; sample < end; sample++) {
		struct waits_sleep sleep;

		needs = needs_at(&places, sample);
		if (!needs || !is_power_of_2(needs->seen) || sample->sleep->object ||
		    sample->sleep->need)
			continue;

		memcpy(&sleep, sample->sleep, sizeof(sleep));
		sleep.need = __ffs(needs->seen);
		sample->sleep = waits_pool__value(&model->pool, &sleep, sizeof(sleep)) ?:
				sample->sleep;
	}

	failed = places.failed;
	waits_pool__exit(&places);
	return failed ? -ENOMEM : 0;
}

int waits_model__attach_samples(struct waits_model *model)
{
	if (model->nr_samples && share_needs(model))
		return -ENOMEM;

	settle_tenures(model);
	sort_samples(model);
	if (model->nr_samples)
		name_execs(model);

	for (size_t i = 0; i < model->nr_samples; i++) {
		const struct waits_sample *sample = &model->samples[i];
		struct waits_samples *samples = &sample->thread->samples[sample->kind];

		if (!samples->nr++)
			samples->at = sample;
		if (sample->kind == WAITS_SAMPLE_SLEEP)
			attach_sleep(model, sample);
	}

	for (size_t i = 0; i < model->nr_threads; i++) {
		struct waits_thread *thread = &model->threads[i];
		struct waits_samples exits = thread->samples[WAITS_SAMPLE_EXIT];

		/* A parent has a lower serial than its child, so it comes first. */
		thread->unsampled_from = unsampled_from(thread);
		if (!thread->exit && !thread->unsampled_from && exits.nr)
			thread->exit = max(thread->last, exits.at->time);

		if (thread->pid == thread->tid)
			thread->leader = thread;
		else
			thread->leader = waits_model__thread_at(model, thread->pid, thread->birth ?:
								thread->first);
		read_samples(thread);
	}
	return 0;
}
