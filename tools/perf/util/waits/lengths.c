// SPDX-License-Identifier: GPL-2.0
#include "waits/lengths.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/zalloc.h>

#include "util/util.h"

int waits_lengths__add(struct waits_lengths *lengths, struct waits_leg leg, double weight)
{
	if (!weight)
		return 0;
	if (realloc_array_as_needed(lengths->at, lengths->room, lengths->nr, NULL))
		return -ENOMEM;

	lengths->at[lengths->nr++] = (struct waits_length){
		.leg = leg, .weight = weight, .ran_ns = UINT32_MAX
	};
	lengths->count += weight;
	lengths->is_estimate |= weight != 1;
	return 0;
}

static int length_cmp(const void *a, const void *b)
{
	const struct waits_length *x = a, *y = b;

	return waits_cmp(waits_span__length(x->leg.span), waits_span__length(y->leg.span)) ?:
	       waits_cmp(x->leg.span.start, y->leg.span.start);
}

void waits_lengths__sort(struct waits_lengths *lengths)
{
	if (lengths->nr)
		qsort(lengths->at, lengths->nr, sizeof(*lengths->at), length_cmp);
}

void waits_lengths__exit(struct waits_lengths *lengths)
{
	zfree(&lengths->at);
}

/* The first one that is at least as long as that @percentile of them. */
size_t waits_lengths__index(const struct waits_lengths *lengths, double percentile)
{
	double room = lengths->count * (100 - percentile) / 100;
	size_t i = lengths->nr - 1;

	for (; i && lengths->at[i].weight <= room; i--)
		room -= lengths->at[i].weight;
	return i;
}

static bool has_chain(const struct waits_summary *summary, const struct waits_group *group,
		      u32 chain)
{
	for (int i = 0; i < WAITS_NR_SHOWN; i++) {
		if (summary->shown_in[chain][i] == group)
			return true;
	}
	return false;
}

/* The waits of a waiter or a culprit. One that runs has none. */
int waits_lengths__of_group(struct waits_lengths *lengths, const struct waits_summary *summary,
			    const struct waits_group *group)
{
	const struct waits_chains *chains = summary->chains;
	const struct waits_model *model = chains->model;
	enum waits_end end = WAITS_END_WAITER;
	int err = 0;

	if (!chains->seen || group->key.by > WAITS_BY_CULPRIT ||
	    group->key.cause == WAITS_CAUSE_CPU)
		return 0;
	if (group->key.by == WAITS_BY_CULPRIT)
		end = group->key.cause == WAITS_CAUSE_RUNNABLE ? WAITS_END_RUNNABLE :
								 WAITS_END_ASLEEP;

	for (size_t i = 0; !err && i < model->nr_waits; i++) {
		const struct waits_vote *vote = &chains->seen[i].as[end];
		const struct waits_wait *wait = &model->waits[i];
		struct waits_leg leg = {};

		if (!vote->lead || !has_chain(summary, group, vote->chain))
			continue;

		leg.span.start = end == WAITS_END_RUNNABLE ? wait->woken : wait->start;
		leg.span.end = end == WAITS_END_RUNNABLE ? wait->end : wait->woken;
		err = waits_lengths__add(lengths, leg,
					 waits_ticks__weight(&model->ticks, leg.span));
	}
	waits_lengths__sort(lengths);
	return err;
}
