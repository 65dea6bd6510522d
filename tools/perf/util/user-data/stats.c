// SPDX-License-Identifier: GPL-2.0
#include "user-data/stats.h"

#include "user-data/record.h"
#include "util/debug.h"
#include "util/evsel.h"
#include "util/sample.h"

/* The most stack that the kernel puts in a sample that it cannot defer. */
#define INLINE_STACK_SIZE	8192

static const char * const mishaps[USER_JOIN__NR_MISHAPS] = {
	[USER_JOIN__LOST] =
		"have no user stack, as its record was lost. Record with a larger --mmap-pages, or fewer samples",
	[USER_JOIN__UNFINISHED] =
		"have no user stack, as their threads were still in the kernel when the file ended. Record for longer, or without deferral",
	[USER_JOIN__NO_MEMORY] =
		"have no user stack, as too many were waiting for theirs. Raise call-graph.join-size with perf config",
	[USER_JOIN__CUT_BY_SIZE] =
		"have a stack that was cut at the dump size. Record with a larger SIZE in --call-graph dwarf,SIZE,defer",
	[USER_JOIN__CUT_BY_FAULT] =
		"have a stack that was cut at a page the kernel could not read without help from user space",
	[USER_JOIN__CUT_BY_LOSS] =
		"have a stack that was cut, as part of it was lost. Record with a larger --mmap-pages, or fewer samples",
	[USER_JOIN__THROTTLED] =
		"have a dump of only 8 KiB, as the dumps took too much of their thread's time. Take fewer samples, or raise kernel.perf_cpu_time_max_percent",
	[USER_JOIN__CUT_BY_DEPTH] =
		"have a callchain that reached the limit on frames. See --call-graph fp,DEPTH and kernel.perf_event_max_stack",
	[USER_JOIN__NOT_DEFERRED] =
		"could not be deferred, as in an exiting thread or at a uprobe, and have no more than 8 KiB of stack",
	[USER_JOIN__OUT_OF_ORDER] =
		"waited so long for their user stack that they came out of time order. Raise call-graph.join-size with perf config",
};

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

/* If the stacks were @unwound, the unwinder has said which of the short dumps lacked frames. */
void user_join_stats__warn(const struct user_join_stats *stats, bool unwound)
{
	for (int i = 0; i < USER_JOIN__NR_MISHAPS; i++) {
		if (stats->samples[i] && !(unwound && is_short_dump(i)))
			pr_warning("user data: %llu samples %s.\n",
				   (unsigned long long)stats->samples[i], mishaps[i]);
	}
}
