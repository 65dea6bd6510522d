/* SPDX-License-Identifier: GPL-2.0 */
/* Count the deferred samples that came out incomplete or out of order, and report why. */
#ifndef __PERF_USER_DATA_STATS_H
#define __PERF_USER_DATA_STATS_H

#include <stdbool.h>
#include <linux/types.h>

#include "unwinder/end.h"

struct evsel;
struct perf_sample;
struct user_data;

/* The ways in which a sample can come out worse than an undeferred one. */
enum user_join_mishap {
	USER_JOIN__LOST,
	USER_JOIN__UNFINISHED,
	USER_JOIN__NO_MEMORY,
	USER_JOIN__CUT_BY_SIZE,
	USER_JOIN__CUT_BY_FAULT,
	USER_JOIN__CUT_BY_LOSS,
	USER_JOIN__THROTTLED,
	USER_JOIN__CUT_BY_DEPTH,
	USER_JOIN__NOT_DEFERRED,
	USER_JOIN__OUT_OF_ORDER,
	USER_JOIN__NR_MISHAPS
};

struct user_join_stats {
	u64 samples[USER_JOIN__NR_MISHAPS];
};

enum stack_end user_data__dump_end(const struct user_data *data, const struct evsel *evsel);

void user_join_stats__count_joined(struct user_join_stats *stats, enum stack_end dump_end);
void user_join_stats__count_inline(struct user_join_stats *stats, const struct perf_sample *sample);
void user_join_stats__warn(const struct user_join_stats *stats, bool unwound, u64 least);

#endif /* __PERF_USER_DATA_STATS_H */
