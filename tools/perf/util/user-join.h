/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_USER_JOIN_H
#define __PERF_USER_JOIN_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

struct evlist;
struct perf_sample;
struct user_join;
union perf_event;

/* An event on its way into or out of the join. */
struct join_event {
	union perf_event *event;
	u64 file_offset;
	const char *file_path;
	/* Out: the whole stack of a sample that only has room for its beginning. */
	const char *long_stack;
	u64 long_stack_size;
	/* In: the event stays where it is until user_join__finish() has returned. */
	bool stable;
};

/* What it is given is gone when it returns. */
typedef int (*user_join__deliver_t)(void *arg, const struct join_event *event);

struct user_join_options {
	user_join__deliver_t deliver;
	void *arg;
	/*
	 * The limit on each of: the events behind a waiting sample, the samples
	 * set aside, and the records kept for late samples. 0 for the default.
	 */
	size_t max_bytes;
	/* Hold up nothing behind a waiting sample. */
	bool unordered;
};

/* The ways in which a sample can come out worse than an undeferred one. */
enum user_join_mishap {
	USER_JOIN__LOST,
	USER_JOIN__UNFINISHED,
	USER_JOIN__NO_MEMORY,
	USER_JOIN__CUT_BY_SIZE,
	USER_JOIN__CUT_BY_FAULT,
	USER_JOIN__CUT_BY_LOSS,
	USER_JOIN__CUT_BY_DEPTH,
	USER_JOIN__NOT_DEFERRED,
	USER_JOIN__OUT_OF_ORDER,
	USER_JOIN__NR_MISHAPS
};

struct user_join_stats {
	u64 samples[USER_JOIN__NR_MISHAPS];
};

bool user_join__needed(struct evlist *evlist);

struct user_join *user_join__new(const struct user_join_options *options);
void user_join__delete(struct user_join *join);

int user_join__push(struct user_join *join, struct evlist *evlist, const struct join_event *event);
int user_join__finish(struct user_join *join);

bool user_join__in_order(const struct user_join *join);
size_t user_join__bytes(const struct user_join *join);
const struct user_join_stats *user_join__stats(const struct user_join *join);
void user_join_stats__warn(const struct user_join_stats *stats);

void join_event__complete_sample(const struct join_event *event, struct perf_sample *sample);

#endif /* __PERF_USER_JOIN_H */
