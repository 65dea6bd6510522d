/* SPDX-License-Identifier: GPL-2.0 */
/* Pick up the critical path again at a point before a lost turn. */
#ifndef __PERF_WAITS_REJOIN_H
#define __PERF_WAITS_REJOIN_H

#include "waits/model.h"

struct waits_rejoin {
	const struct waits_model *model;
	/* The times that a lost turn may have covered. They are sorted, and do not overlap. */
	struct waits_span *doubts;
	size_t nr_doubts;
	/* All turns, latest first, and how many of them the search has passed. */
	const struct off_cpu_step **turns;
	size_t nr_turns, passed;
	/* For each step of the model, whether the path may go through it. */
	bool *marks;
	/* The path cannot be recovered at or before this time. */
	u64 floor;
};

int waits_rejoin__init(struct waits_rejoin *rejoin, const struct waits_model *model);
void waits_rejoin__exit(struct waits_rejoin *rejoin);
const struct off_cpu_step *waits_rejoin__before(struct waits_rejoin *rejoin, u64 time);

static inline bool waits_step__is_turn(const struct off_cpu_step *step)
{
	u8 kind = off_cpu_step__kind(step);

	return kind >= OFF_CPU_STEP_TURN && kind <= OFF_CPU_STEP_LAST_TURN;
}

/* Whether the file has the thread's final step, for its exit or the end of the recording. */
static inline bool waits_thread__has_end(const struct waits_thread *thread)
{
	return thread->last_turn && off_cpu_step__kind(thread->last_turn) != OFF_CPU_STEP_TURN;
}

/* Whether @next can have a link to @turn. */
static inline bool waits_turn__precedes(const struct off_cpu_step *turn,
					const struct off_cpu_step *next)
{
	return waits_step__is_turn(turn) && turn->end <= next->start && turn->start < next->start;
}

#endif /* __PERF_WAITS_REJOIN_H */
