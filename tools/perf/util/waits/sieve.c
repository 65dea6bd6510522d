// SPDX-License-Identifier: GPL-2.0
#include "waits/sieve.h"

#include <errno.h>

#include <linux/kernel.h>

struct outline {
	u32 serial;
	/* Subtracted from the ids of later steps, as the model would take a gap for a loss. */
	u32 nr_dropped;
	/*
	 * The index of the thread's last step in the model plus one, and whether it must be
	 * kept.
	 */
	size_t last;
	bool pinned;
};

static struct waits_sieve *sieve_of(struct waits_model *model)
{
	return container_of(model, struct waits_sieve, model);
}

/*
 * The model needs only the first and the last of a series of waits and turns. A series ends at
 * a gap in the sequence numbers, or at a change of tid.
 */
static int sift_step(struct waits_model *model, struct off_cpu_step *step)
{
	u8 kind = off_cpu_step__kind(step);
	u32 serial = off_cpu_step__serial(step);
	struct waits_sieve *sieve = sieve_of(model);
	struct off_cpu_step *last;
	struct outline *outline;
	bool follows, replaces;

	if (!serial)
		return 0;

	outline = waits_pool__findnew(&sieve->outlines, &serial, sizeof(serial), sizeof(*outline));
	if (!outline)
		return -ENOMEM;
	if (off_cpu_step__count(step) <= outline->nr_dropped) {
		model->nr_damaged++;
		return 1;
	}
	if (waits_spool__add(&sieve->steps, step))
		return sieve->steps.err;

	step->id -= outline->nr_dropped;
	last = outline->last ? &model->steps[outline->last - 1] : NULL;
	follows = last && step->id == last->id + 1 && step->task == last->task;
	replaces = follows && !outline->pinned;
	outline->pinned = !follows || (kind != OFF_CPU_STEP_WAIT && kind != OFF_CPU_STEP_TURN);

	if (replaces) {
		step->id--;
		*last = *step;
		outline->nr_dropped++;
	} else {
		outline->last = model->nr_steps + 1;
	}
	return replaces;
}

static int sift_sample(struct waits_model *model, const struct waits_sample *sample)
{
	if (sample->kind == WAITS_SAMPLE_RUNNING)
		return waits_spool__add(&sieve_of(model)->running, sample) ?: 1;
	if (sample->kind == WAITS_SAMPLE_SLEEP)
		return waits_spool__add(&sieve_of(model)->sleeps, sample) ?: 1;
	return 0;
}

/* Call waits_sieve__exit() even if this fails. */
int waits_sieve__init(struct waits_sieve *sieve)
{
	*sieve = (struct waits_sieve){};
	waits_pool__init(&sieve->outlines);
	waits_model__init(&sieve->model);
	sieve->model.sift_step = sift_step;
	sieve->model.sift_sample = sift_sample;

	return waits_spool__init(&sieve->steps, sizeof(struct off_cpu_step)) ?:
	       waits_spool__init(&sieve->running, sizeof(struct waits_sample)) ?:
	       waits_spool__init(&sieve->sleeps, sizeof(struct waits_sample));
}

void waits_sieve__exit(struct waits_sieve *sieve)
{
	waits_spool__exit(&sieve->steps);
	waits_spool__exit(&sieve->running);
	waits_spool__exit(&sieve->sleeps);
	waits_pool__exit(&sieve->outlines);
	waits_model__exit(&sieve->model);
}
