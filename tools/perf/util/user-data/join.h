/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_USER_DATA_JOIN_H
#define __PERF_USER_DATA_JOIN_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

#include "user-data/queue.h"
#include "user-data/stats.h"

struct evlist;
struct perf_sample;
struct user_join;

/* @event is only valid until the callback returns. */
typedef int (*user_join__deliver_t)(void *arg, const struct join_event *event);

struct user_join_options {
	user_join__deliver_t deliver;
	void *arg;
	/*
	 * The limit on each of: the events behind a waiting sample, the samples
	 * set aside, and the records kept for late samples. 0 for the default.
	 */
	size_t max_bytes;
	/* Do not queue other events behind a waiting sample. */
	bool unordered;
	/* Do not copy a stack into its sample. join_event__complete_sample() supplies it. */
	bool stack_apart;
};

bool user_join__needed(struct evlist *evlist);

struct user_join *user_join__new(const struct user_join_options *options);
void user_join__delete(struct user_join *join);

int user_join__push(struct user_join *join, struct evlist *evlist, const struct join_event *event);
int user_join__finish(struct user_join *join);

bool user_join__in_order(const struct user_join *join);
size_t user_join__bytes(const struct user_join *join);
const struct user_join_stats *user_join__stats(const struct user_join *join);

void join_event__complete_sample(const struct join_event *event, struct perf_sample *sample);

#endif /* __PERF_USER_DATA_JOIN_H */
