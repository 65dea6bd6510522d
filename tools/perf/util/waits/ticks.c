// SPDX-License-Identifier: GPL-2.0
#include "waits/ticks.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "off-cpu/format/ticks.h"

/* In a span of this many cells, the weight of the partial cells at its ends hardly matters. */
#define MANY_CELLS	64

/* The level at @time. @index is set to the number of @levels that have begun by then. */
u32 waits_level__at(const struct waits_level *levels, size_t nr, u64 time, size_t *index)
{
	size_t low = 0;

	while (low < nr) {
		size_t middle = low + (nr - low) / 2;

		if (levels[middle].start <= time)
			low = middle + 1;
		else
			nr = middle;
	}
	if (index)
		*index = low;
	return low ? levels[low - 1].level : 0;
}

struct edge {
	u64 time;
	u32 level;
	int change;
};

static int edge_cmp(const void *a, const void *b)
{
	const struct edge *x = a, *y = b;

	return (x->time > y->time) - (x->time < y->time);
}

/* @in_force has the recorder's levels, sorted by time. Returns 0 or -ENOMEM. */
int waits_ticks__init(struct waits_ticks *ticks, const struct waits_level *in_force, size_t nr)
{
	struct edge *edges = calloc(2 * nr + 1, sizeof(*edges));
	long open[OFF_CPU_MAX_LEVEL + 1] = {};

	ticks->nr = 0;
	ticks->levels = calloc(2 * nr + 1, sizeof(*ticks->levels));
	if (!edges || !ticks->levels) {
		free(edges);
		return -ENOMEM;
	}

	for (size_t i = 0; i < nr; i++) {
		u32 level = in_force[i].level;
		u64 cell = off_cpu_cell_ns(level), start = in_force[i].start;
		u64 end = i + 1 < nr ? in_force[i + 1].start : 2 * WAITS_END_OF_TIME;

		start -= min(start, 2 * cell);
		edges[2 * i] = (struct edge){ round_down(start, cell), level, 1 };
		edges[2 * i + 1] = (struct edge){ round_up(end, cell), level, -1 };
	}
	qsort(edges, 2 * nr, sizeof(*edges), edge_cmp);

	for (size_t i = 0; i < 2 * nr; i++) {
		u32 level = OFF_CPU_MAX_LEVEL;

		open[edges[i].level] += edges[i].change;
		if (i + 1 < 2 * nr && edges[i + 1].time == edges[i].time)
			continue;

		while (level && !open[level])
			level--;
		ticks->levels[ticks->nr++] = (struct waits_level){ edges[i].time, level };
	}
	free(edges);
	return 0;
}

void waits_ticks__exit(struct waits_ticks *ticks)
{
	zfree(&ticks->levels);
}

static u32 level_at(const struct waits_ticks *ticks, u64 time)
{
	return waits_level__at(ticks->levels, ticks->nr, time, NULL);
}

/* The length of the cell that @time is in. */
u64 waits_ticks__cell_ns(const struct waits_ticks *ticks, u64 time)
{
	return off_cpu_cell_ns(level_at(ticks, time));
}

/*
 * Call @visit for complete ticks of @span in order, with the time that each represents. If the
 * span has more than about @most ticks, cut it into that many parts and pick one tick from
 * each.
 *
 * A short span is recorded only if it covers a tick, so that tick represents its whole cell.
 * This is right on average. If the span is long, or if @whole says that it was not subject to
 * sampling, the times add up to its length, provided that it contains a whole cell.
 *
 * Returns the first nonzero result of @visit, or 0.
 */
int waits_ticks__for_each(const struct waits_ticks *ticks, struct waits_span span, u64 most,
			  bool whole, waits_tick_fn visit, void *arg)
{
	u64 from = span.start + 1, to = span.end + 1;
	u64 first_cell, last_cell, low, high, stride, next;
	int err = 0;

	if (from >= to)
		return 0;

	first_cell = waits_ticks__cell_ns(ticks, from);
	last_cell = waits_ticks__cell_ns(ticks, span.end);
	whole |= to - from >= MANY_CELLS * max(first_cell, last_cell);
	low = whole ? round_up(from, first_cell) : round_down(from, first_cell);
	high = whole ? round_down(to, last_cell) : round_up(to, last_cell);
	if (low >= high)
		return 0;

	stride = (high - low) / most ?: 1;
	for (u64 at = low; !err && at < high; at = next) {
		u64 last = min(at + stride, high) - 1, drawn, tick;

		next = (last | (waits_ticks__cell_ns(ticks, last) - 1)) + 1;
		/*
		 * Hash with a level that no tick uses, so that the pick is independent of the
		 * ticks.
		 */
		drawn = __off_cpu_tick_hash(at + from, OFF_CPU_MAX_LEVEL + 1) >> 2;
		drawn = at + drawn % (next - at);
		tick = off_cpu_tick(level_at(ticks, drawn), drawn);
		if (tick >= from && tick < to)
			err = visit(arg, tick, (whole && next == high ? to : next) -
					       (whole && at == low ? from : at));
	}
	return err;
}

static int add_time(void *sum, u64 tick __maybe_unused, u64 ns)
{
	*(u64 *)sum += ns;
	return 0;
}

/* How many spans of its length a recorded @span stands for. It is 0 without a complete tick. */
double waits_ticks__weight(const struct waits_ticks *ticks, struct waits_span span)
{
	u64 length = waits_span__length(span), sum = 0;

	if (length >= 2 * waits_ticks__cell_ns(ticks, span.end))
		return 1;

	waits_ticks__for_each(ticks, span, MANY_CELLS, /*whole=*/false, add_time, &sum);
	return sum ? (double)sum / length : 0;
}
