/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A round of work runs from where a thread wakes at an idle site to where it next sleeps at one.
 * If the recording has the calls of a function, those are the rounds instead.
 *
 * A service is a set of threads that have the same name, but for a number, and the same idle site.
 */
#ifndef __PERF_WAITS_ROUNDS_H
#define __PERF_WAITS_ROUNDS_H

#include "waits/lengths.h"
#include "waits/report.h"

struct waits_service {
	struct waits_service_key {
		const char *label;
		/* NULL for calls, and for threads that are started for one request each. */
		const struct waits_calls *idle;
	} key;
	/* One of its threads, and where that waits for work. The stack may be NULL. */
	const struct waits_thread *thread;
	const struct waits_stack *idle;
	u32 nr_threads;

	/* They are sorted. Those from @first_slow on are the slow ones, if there is a tail. */
	struct waits_lengths rounds;
	size_t first_slow;
	/* How many were left out, as they were too short to be a request. */
	double nr_chores;
	/* The time in its rounds, and that for which its threads were recorded. */
	double busy_ns, recorded_ns;
	/* The recorder's count of its brief rounds and of the others, unless @is_uncounted. */
	u64 brief_count, count;
	bool is_uncounted;

	/* As in any of its threads. It is in the front if it may delay requests. */
	bool serves, is_front;
	bool is_event_loop;
	/* The file has no steps for rounds, and some idle waits are too short to have steps. */
	bool may_merge;
};

struct waits_rounds {
	const struct waits_model *model;
	const struct waits_filter *filter;
	/* Of struct waits_service, and of their labels. */
	struct waits_pool services, labels;
	/* The one that most likely does the requests, and the one to tell of. Both may be NULL. */
	const struct waits_service *main, *lead;
};

/* Fewer rounds than this have no median to speak of. */
#define WAITS_MIN_ROUNDS	10

#define WAITS_COMM_SIZE		32

const char *waits_thread__label(const struct waits_thread *thread, char label[WAITS_COMM_SIZE]);

int waits_rounds__init(struct waits_rounds *rounds, const struct waits_model *model,
		       const struct waits_filter *filter);
void waits_rounds__exit(struct waits_rounds *rounds);

int waits_service__blame(const struct waits_service *service, size_t first, size_t end,
			 struct waits_chains *chains);

/* Whether its rounds may delay requests. */
static inline bool waits_thread__is_front(const struct waits_thread *thread)
{
	return thread->serves || (thread->is_called && thread->role <= WAITS_ROLE_SIDE);
}

/* Whether @wait is between two rounds. */
static inline bool waits_wait__is_idle(const struct waits_wait *wait)
{
	return wait->standing == WAITS_IDLE || (wait->at_home && wait->standing == WAITS_UNSURE);
}

static inline bool waits_service__has_tail(const struct waits_service *service)
{
	return service->first_slow < service->rounds.nr;
}

static inline bool waits_service__is_go(const struct waits_service *service)
{
	return (service->thread->leader ?: service->thread)->has_goroutines;
}

#endif /* __PERF_WAITS_ROUNDS_H */
