/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What perf record --unwind does with each record, once they are in time order. A sample
 * that waits for its deferred user data comes out late, and holds nothing else back.
 */
#ifndef __PERF_UNWINDER_LIVE_PASS_H
#define __PERF_UNWINDER_LIVE_PASS_H

#include <stdbool.h>
#include <linux/types.h>

#include "unwinder/live.h"
#include "unwinder/live-summary.h"
#include "unwinder/live-tasks.h"
#include "unwinder/walk.h"
#include "util/strbuf.h"

struct runtimes;
struct user_join;

/* That leaves room in a sample for the kernel's frames and the other fields. */
#define LIVE_MAX_FRAMES		6000

/* One of the events that are recorded. */
struct live_event {
	/* Its attributes are those that the kernel has, and not those of the output. */
	struct evsel *evsel;
	/* perf record's own event, of which @evsel is a copy. */
	const struct evsel *origin;
	bool has_dump;
	bool is_published;
	/* Its samples are of tasks that wake others, and need not be recorded themselves. */
	bool is_waker;
};

#define LIVE_MAX_PERIODS	8

/* The samples of an event that are later than @time have this period. */
struct live_period {
	const struct evsel *origin;
	u64 time;
	u64 period;
};

struct live_pass {
	struct evlist *evlist;
	/* In the order of @evlist. */
	struct live_event *events;
	live_unwinder__publish_t publish;
	struct live_tasks tasks;
	struct live_summary summary;
	struct user_join *join;
	struct runtimes *runtimes;
	/* The time of the last record whose dump was dropped on the way here, or 0. */
	u64 dropped_until;
	/* The records that are done. The caller takes them away. */
	struct strbuf output;
	/* Oldest first. Another thread may append to them at any time. */
	struct live_period periods[LIVE_MAX_PERIODS];
	int nr_periods;

	struct unwinder_stack stack;
	u64 frames[1 + LIVE_MAX_FRAMES + STACK_END__NR];
};

int live_pass__init(struct live_pass *pass, struct evlist *evlist,
		    const struct live_unwinder_options *options);
void live_pass__exit(struct live_pass *pass);

int live_pass__process(struct live_pass *pass, struct evsel *evsel, union perf_event *event,
		       u64 time);
void live_pass__add_period(struct live_pass *pass, struct live_period period);
u64 live_pass__oldest_waiting(const struct live_pass *pass);
int live_pass__finish(struct live_pass *pass);

#endif /* __PERF_UNWINDER_LIVE_PASS_H */
