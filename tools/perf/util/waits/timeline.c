// SPDX-License-Identifier: GPL-2.0
/* The steps that belong to no thread: levels, windows and the readings of the clocks. */
#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>

#include "waits/model.h"

static int start_cmp(const void *a, const void *b)
{
	const struct off_cpu_step *x = a, *y = b;

	return waits_cmp(x->start, y->start) ?: waits_cmp(x->id, y->id);
}

/* A copy of the steps of a @kind, sorted by time, with room for one more. */
static struct off_cpu_step *steps_of_kind(const struct waits_model *model,
					  enum off_cpu_step_kind kind, size_t *nr)
{
	struct off_cpu_step *steps;
	size_t all = 0;

	while (all < model->nr_steps && !off_cpu_step__serial(&model->steps[all]))
		all++;

	*nr = 0;
	steps = calloc(all + 1, sizeof(*steps));
	if (!steps)
		return NULL;

	for (size_t i = 0; i < all; i++) {
		if (off_cpu_step__kind(&model->steps[i]) == kind)
			steps[(*nr)++] = model->steps[i];
	}
	qsort(steps, *nr, sizeof(*steps), start_cmp);
	return steps;
}

/* If a LEVEL step that raised the level was lost, recover the level from the threads' steps. */
static void raise_levels(const struct waits_model *model, struct waits_level *levels, size_t nr)
{
	for (size_t i = 0; i < model->nr_steps; i++) {
		const struct off_cpu_step *step = &model->steps[i];
		u8 kind = off_cpu_step__kind(step);
		size_t index;

		if ((kind == OFF_CPU_STEP_WAIT || kind == OFF_CPU_STEP_TURN) &&
		    off_cpu_step__level(step) > waits_level__at(levels, nr, step->end, &index))
			levels[index - 1].level = off_cpu_step__level(step);
	}
}

static int build_ticks(struct waits_model *model)
{
	size_t nr;
	struct off_cpu_step *steps = steps_of_kind(model, OFF_CPU_STEP_LEVEL, &nr);
	struct waits_level *levels = calloc(nr + 1, sizeof(*levels));
	int err = -ENOMEM;

	if (steps && levels) {
		/* The first is level 0, from time 0. */
		for (size_t i = 0; i < nr; i++) {
			levels[i + 1].start = steps[i].start;
			levels[i + 1].level = off_cpu_step__level(&steps[i]);
		}
		if (model->nr_lost || model->nr_damaged)
			raise_levels(model, levels, nr + 1);
		err = waits_ticks__init(&model->ticks, levels, nr + 1);
	}
	free(steps);
	free(levels);
	return err;
}

static void add_window(struct waits_model *model, u64 start, u64 end)
{
	struct waits_span *next = &model->windows[model->nr_windows];

	if (model->nr_windows && start <= next[-1].end)
		next[-1].end = max(next[-1].end, end);
	else if (start < end)
		model->windows[model->nr_windows++] = (struct waits_span){ start, end };
}

/* A WINDOW step is written when the window ends, so a window that was cut short has none. */
static void add_open_window(struct waits_model *model)
{
	u64 closed = model->nr_windows ? model->windows[model->nr_windows - 1].end : 0;
	u64 start = WAITS_END_OF_TIME, end = 0;

	for (size_t i = 0; i < model->nr_steps; i++) {
		const struct off_cpu_step *step = &model->steps[i];
		u8 kind = off_cpu_step__kind(step);

		if (kind >= OFF_CPU_STEP_WAIT && kind <= OFF_CPU_STEP_LAST_TURN &&
		    step->start > closed) {
			start = min_t(u64, start, step->start);
			end = max_t(u64, end, step->end);
		}
	}
	add_window(model, start, end);
}

static int build_windows(struct waits_model *model)
{
	size_t nr;
	struct off_cpu_step *steps = steps_of_kind(model, OFF_CPU_STEP_WINDOW, &nr);

	model->windows = steps ? calloc(nr + 1, sizeof(*model->windows)) : NULL;
	for (size_t i = 0; model->windows && i < nr; i++)
		add_window(model, steps[i].start, steps[i].end);
	free(steps);
	if (!model->windows)
		return -ENOMEM;

	add_open_window(model);
	return model->nr_windows ? 0 : -ENODATA;
}

int waits_model__build_timeline(struct waits_model *model)
{
	model->clocks = steps_of_kind(model, OFF_CPU_STEP_CLOCK, &model->nr_clocks);
	if (!model->clocks)
		return -ENOMEM;

	for (size_t i = 0; i < model->nr_periods; i++)
		model->periods[i].after = waits_model__step_time(model, model->periods[i].after);

	return build_ticks(model) ?: build_windows(model);
}

/* The CPU time between two samples of a thread that runs at @time. */
u64 waits_model__sample_ns(const struct waits_model *model, u64 time)
{
	for (size_t i = model->nr_periods; i--;) {
		if (time > model->periods[i].after)
			return model->periods[i].ns;
	}
	return model->sample_ns;
}

/* The index of the first window that ends after @time, or the number of windows. */
size_t waits_model__window_after(const struct waits_model *model, u64 time)
{
	size_t low = 0, high = model->nr_windows;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (model->windows[middle].end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static u64 reading(const struct off_cpu_step *clock, bool of_events)
{
	return of_events ? clock->end : clock->start;
}

/* The clocks drift apart, so interpolate between the two readings around @time. */
static u64 convert(const struct waits_model *model, u64 time, bool of_events)
{
	const struct off_cpu_step *clock = model->clocks;
	size_t nr = model->nr_clocks;
	u64 from, to;

	if (!nr)
		return min(time, WAITS_END_OF_TIME);

	while (nr > 1) {
		if (reading(&clock[nr / 2], of_events) <= time)
			clock += nr / 2;
		nr -= nr / 2;
	}

	from = reading(clock, of_events);
	to = reading(clock, !of_events);
	if (time <= from)
		return to - min(to, from - time);

	if (clock + 1 < model->clocks + model->nr_clocks) {
		u64 next_from = reading(clock + 1, of_events);
		u64 next_to = reading(clock + 1, !of_events);

		if (time < next_from && to < next_to && next_to < WAITS_END_OF_TIME)
			return to + (u64)((double)(next_to - to) / (next_from - from) *
					  (time - from));
	}
	to += min(time - from, WAITS_END_OF_TIME);
	return min(to, WAITS_END_OF_TIME);
}

/* The events that perf synthesizes at startup have time 0, which is not converted. */
u64 waits_model__step_time(const struct waits_model *model, u64 event_time)
{
	return event_time ? convert(model, event_time, true) : 0;
}

u64 waits_model__event_time(const struct waits_model *model, u64 step_time)
{
	return convert(model, step_time, false);
}
