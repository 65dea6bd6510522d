// SPDX-License-Identifier: GPL-2.0
/* Say what became of the samples that deferral did not serve in full. */
#include "debug.h"
#include "user-join.h"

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
	[USER_JOIN__CUT_BY_DEPTH] =
		"have a callchain that reached the limit on frames. See --call-graph fp,DEPTH and kernel.perf_event_max_stack",
	[USER_JOIN__NOT_DEFERRED] =
		"could not be deferred, as in an exiting thread or at a uprobe, and have no more than 8 KiB of stack",
	[USER_JOIN__OUT_OF_ORDER] =
		"waited so long for their user stack that they came out of time order. Raise call-graph.join-size with perf config",
};

void user_join_stats__warn(const struct user_join_stats *stats)
{
	for (int i = 0; i < USER_JOIN__NR_MISHAPS; i++) {
		if (stats->samples[i])
			pr_warning("user data: %llu samples %s.\n",
				   (unsigned long long)stats->samples[i], mishaps[i]);
	}
}
