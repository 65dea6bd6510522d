/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tick is complete if every wait and turn that covers it was recorded as a step. See
 * off-cpu/format/ticks.h for ticks, cells and levels.
 *
 * The recorder may leave out a span that is shorter than two cells, and uses the level in force
 * at the end of the span to decide. So a level already affects the two cells before it comes
 * into force. The period of each level is then widened to whole cells, so that all time is
 * divided into cells that have one complete tick each.
 */
#ifndef __PERF_WAITS_TICKS_H
#define __PERF_WAITS_TICKS_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/kernel.h>
#include <linux/types.h>

/* An upper bound on the times in a recording. It is low enough for sums not to overflow. */
#define WAITS_END_OF_TIME	((u64)1 << 62)

/* A level applies from its start until the next one starts. Before the first, the level is 0. */
struct waits_level {
	u64 start;
	u32 level;
};

struct waits_ticks {
	struct waits_level *levels;
	size_t nr;
};

/* The instants after start, up to and including end. */
struct waits_span {
	u64 start, end;
};

static inline u64 waits_span__length(struct waits_span span)
{
	return span.end > span.start ? span.end - span.start : 0;
}

static inline struct waits_span waits_span__overlap(struct waits_span a, struct waits_span b)
{
	return (struct waits_span){ max(a.start, b.start), min(a.end, b.end) };
}

typedef int (*waits_tick_fn)(void *arg, u64 tick, u64 ns);

u32 waits_level__at(const struct waits_level *levels, size_t nr, u64 time, size_t *index);

int waits_ticks__init(struct waits_ticks *ticks, const struct waits_level *in_force, size_t nr);
void waits_ticks__exit(struct waits_ticks *ticks);

u64 waits_ticks__cell_ns(const struct waits_ticks *ticks, u64 time);
double waits_ticks__weight(const struct waits_ticks *ticks, struct waits_span span);
int waits_ticks__for_each(const struct waits_ticks *ticks, struct waits_span span, u64 most,
			  bool whole, waits_tick_fn visit, void *arg);

#endif /* __PERF_WAITS_TICKS_H */
