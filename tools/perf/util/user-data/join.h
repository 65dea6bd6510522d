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
	/* If this is set, it takes the deferred samples, with their states not spliced in. */
	int (*deliver_apart)(void *arg, const struct queued_event *sample);
	/*
	 * If this is set, it sees each state once, when no more of that will come. If it
	 * gives @frames, the state keeps only a copy of those. Returns 0 or an error.
	 */
	int (*unwind)(void *arg, const struct user_state *state, struct ip_callchain **frames);
};

bool user_join__needed(struct evlist *evlist);

struct user_join *user_join__new(const struct user_join_options *options);
void user_join__delete(struct user_join *join);

int user_join__push(struct user_join *join, struct evlist *evlist, const struct join_event *event);
int user_join__finish(struct user_join *join);

/* For a caller that knows the evsel of each event, and parses the samples itself. */
bool user_join__takes(const struct perf_sample *sample);
int user_join__push_sample(struct user_join *join, const struct join_event *in,
			   struct perf_sample *sample);
int user_join__push_event(struct user_join *join, struct evsel *evsel, const struct join_event *in);

bool user_join__in_order(const struct user_join *join);
u64 user_join__oldest_aside(const struct user_join *join);
size_t user_join__bytes(const struct user_join *join);
const struct user_join_stats *user_join__stats(const struct user_join *join);

void join_event__complete_sample(const struct join_event *event, struct perf_sample *sample);

#endif /* __PERF_USER_DATA_JOIN_H */
