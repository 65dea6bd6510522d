// SPDX-License-Identifier: GPL-2.0
#include "waits/deadlock.h"

#include <errno.h>
#include <stdlib.h>

/* The sleep of @thread that has an owner and outlasts the last window, or NULL. */
static const struct waits_sample *blocked_in(const struct waits_model *model,
					     const struct waits_thread *thread)
{
	const struct waits_span *window = &model->windows[model->nr_windows - 1];
	struct waits_samples sleeps = thread->samples[WAITS_SAMPLE_SLEEP];
	const struct waits_sample *last = NULL;

	/*
	 * Only samples from the end of a window have an owner. The clocks are not exact, so
	 * accept any from the second half of the last window.
	 */
	for (size_t i = 0; !thread->exit && i < sleeps.nr; i++) {
		const struct waits_sample *sample = &sleeps.at[i];

		if (sample->sleep->owner && sample->time > (window->start + window->end) / 2 &&
		    (!last || sample->time > last->time))
			last = sample;
	}
	return last;
}

/* Returns 0, -ENOMEM, or the first result of @visit that is not 0. */
int waits_model__deadlocks(const struct waits_model *model, waits_deadlock_fn visit, void *arg)
{
	/* Each thread joins the trail once at most. Its place there is counted from 1. */
	const struct waits_sample **trail = calloc(model->nr_threads, sizeof(*trail));
	size_t *places = calloc(model->nr_threads, sizeof(*places));
	int err = trail && places ? 0 : -ENOMEM;
	size_t nr = 0;

	for (size_t i = 0; !err && i < model->nr_threads; i++) {
		const struct waits_thread *thread = &model->threads[i];
		size_t start = nr, place;

		while (thread && !places[thread - model->threads]) {
			const struct waits_sample *sample = blocked_in(model, thread);

			trail[nr++] = sample;
			places[thread - model->threads] = nr;
			thread = sample ? waits_model__thread_at(model, sample->sleep->owner,
								 sample->time) : NULL;
		}

		place = thread ? places[thread - model->threads] : 0;
		if (place > start)
			err = visit(arg, &trail[place - 1], nr - place + 1);
	}

	free(trail);
	free(places);
	return err;
}
