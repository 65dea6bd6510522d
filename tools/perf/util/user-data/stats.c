// SPDX-License-Identifier: GPL-2.0
#include "user-data/stats.h"

#include "user-data/record.h"
#include "util/debug.h"
#include "util/evsel.h"
#include "util/sample.h"

/* The most stack that the kernel puts in a sample that it cannot defer. */
#define INLINE_STACK_SIZE	8192

/* Each follows "1 sample has" or "2 samples have". */
static const char * const mishaps[USER_JOIN__NR_MISHAPS] = {
	[USER_JOIN__LOST] =
		"no user stack because its record was lost. Record with a larger --mmap-pages, or fewer samples",
	[USER_JOIN__UNFINISHED] =
		"no user stack because the thread was still in the kernel when the file ended. Record for longer, or without deferral",
	[USER_JOIN__NO_MEMORY] =
		"no user stack because too many samples were waiting for one. Raise call-graph.join-size with perf config",
	[USER_JOIN__CUT_BY_SIZE] =
		"a stack that was cut at the dump size. Record with a larger SIZE in --call-graph dwarf,SIZE,defer",
	[USER_JOIN__CUT_BY_FAULT] =
		"a stack that was cut at a page that the kernel could not read. Keep stacks out of memory that userfaultfd or FUSE supplies",
	[USER_JOIN__CUT_BY_LOSS] =
		"a stack that was cut because part of it was lost. Record with a larger --mmap-pages, or fewer samples",
	[USER_JOIN__THROTTLED] =
		"a stack dump of only 8 KiB because the dumps took too much of the thread's time. Take fewer samples, or raise kernel.perf_cpu_time_max_percent",
	[USER_JOIN__CUT_BY_DEPTH] =
		"a callchain that reached the limit on frames. Raise DEPTH in --call-graph fp,DEPTH, and kernel.perf_event_max_stack",
	[USER_JOIN__NOT_DEFERRED] =
		"a stack dump of only 8 KiB because it could not be deferred, as in an exit or at a uprobe",
	[USER_JOIN__OUT_OF_ORDER] =
		"come out of time order after a long wait for the user stack. Raise call-graph.join-size with perf config",
};

static void say(enum user_join_mishap mishap, unsigned long long samples)
{
	/* An undeferred dump is usual at exit, and seldom too short, so report it only with -v. */
	int level = mishap == USER_JOIN__NOT_DEFERRED ? 1 : 0;

	eprintf(level, verbose, "user data: %llu %s %s.\n", samples,
		samples == 1 ? "sample has" : "samples have", mishaps[mishap]);
}

/* Why the dump in @data, which is for @evsel, is shorter than its stack. */
enum stack_end user_data__dump_end(const struct user_data *data, const struct evsel *evsel)
{
	if (data->flags & PERF_USER_DATA_MORE)
		return STACK_END__DUMP_LOSS;
	if (!(data->flags & PERF_USER_DATA_TRUNCATED))
		return STACK_END__WHOLE;
	if (data->flags & PERF_USER_DATA_UNKNOWN_BASE)
		return STACK_END__DUMP_UNKNOWN_BASE;
	if (data->flags & PERF_USER_DATA_THROTTLED)
		return STACK_END__DUMP_THROTTLED;
	if (data->stack_size >= evsel->core.attr.sample_stack_user)
		return STACK_END__DUMP_SIZE;

	/* A ring that is overwritten gets dumps of half its size at most. */
	return evsel->core.attr.write_backward ? STACK_END__DUMP_LOSS : STACK_END__DUMP_FAULT;
}

void user_join_stats__count_joined(struct user_join_stats *stats, enum stack_end dump_end)
{
	stats->samples[USER_JOIN__CUT_BY_LOSS] += dump_end == STACK_END__DUMP_LOSS;
	stats->samples[USER_JOIN__CUT_BY_SIZE] += dump_end == STACK_END__DUMP_SIZE;
	stats->samples[USER_JOIN__CUT_BY_FAULT] += dump_end == STACK_END__DUMP_FAULT;
	stats->samples[USER_JOIN__THROTTLED] += dump_end == STACK_END__DUMP_THROTTLED;
}

/* For a sample that carries its own user state. */
void user_join_stats__count_inline(struct user_join_stats *stats, const struct perf_sample *sample)
{
	const struct perf_event_attr *attr = &sample->evsel->core.attr;

	if (attr->user_data && attr->sample_stack_user > INLINE_STACK_SIZE &&
	    sample->user_stack.size == INLINE_STACK_SIZE)
		stats->samples[USER_JOIN__NOT_DEFERRED]++;
}

static bool is_short_dump(enum user_join_mishap mishap)
{
	return mishap == USER_JOIN__CUT_BY_SIZE || mishap == USER_JOIN__CUT_BY_FAULT ||
	       mishap == USER_JOIN__THROTTLED ||
	       mishap == USER_JOIN__CUT_BY_LOSS || mishap == USER_JOIN__NOT_DEFERRED;
}

/*
 * Warn of what has happened to @least samples or more. If the stacks were @unwound, the
 * unwinder has said which of the short dumps lacked frames.
 */
void user_join_stats__warn(const struct user_join_stats *stats, bool unwound, u64 least)
{
	for (int i = 0; i < USER_JOIN__NR_MISHAPS; i++) {
		if (stats->samples[i] >= (least ?: 1) && !(unwound && is_short_dump(i)))
			say(i, stats->samples[i]);
	}
}
