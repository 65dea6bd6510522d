/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The events that are queued behind a sample that waits for its user state.
 *
 * They leave in the order in which they came, so that each sample is resolved against
 * the maps and thread names of its own time. If the queue takes too much memory, the
 * waiting sample is set aside, and goes to the front once its wait is over.
 */
#ifndef __PERF_USER_DATA_QUEUE_H
#define __PERF_USER_DATA_QUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/list.h>
#include <linux/types.h>

#include "unwinder/end.h"
#include "user-data/splice.h"

struct evsel;
struct join_task;
struct user_state;

/* An event on its way into or out of the join. */
struct join_event {
	union perf_event *event;
	u64 file_offset;
	const char *file_path;
	/* Out: the whole stack of a sample, if the event does not hold all of it. */
	const char *long_stack;
	u64 long_stack_size;
	/* Out: whether a sample was deferred, and why its dump is shorter than its stack. */
	bool deferred;
	enum stack_end dump_end;
	/* In: the event stays where it is until user_join__finish() has returned. */
	bool stable;
};

struct queued_event {
	/* In join_queue::events or ::aside. */
	struct list_head node;
	struct join_event in;
	size_t bytes;
	/* The size of its allocation, which may have been made for a larger one. */
	size_t room;

	/* The rest is for a deferred sample. */
	struct evsel *evsel;
	u64 time;
	u32 pid;
	/* The user_state::source that it needs. */
	struct evsel *source;
	struct splice_points at;
	/* The thread that it waits for, and its place in that thread's list. */
	struct join_task *waits_for;
	struct list_head wait_node;
	struct user_state *state;
	/* Why the sample has no state, if it has none. */
	enum stack_end no_state;
	bool aside;
};

struct join_queue {
	struct list_head events;
	struct list_head aside;
	/* The memory that each of the two takes, with the states that its samples hold. */
	size_t bytes;
	size_t aside_bytes;
	/* Events that have left, kept for their memory. */
	struct list_head spare;
	unsigned int nr_spare;
};

void join_queue__init(struct join_queue *queue);
void join_queue__exit(struct join_queue *queue);
struct queued_event *join_queue__add(struct join_queue *queue, const struct join_event *in);
void join_queue__remove(struct join_queue *queue, struct queued_event *q);

void join_queue__hold_state(struct join_queue *queue, struct queued_event *q,
			    struct user_state *state);
void join_queue__set_aside(struct join_queue *queue, struct queued_event *q);
void join_queue__end_wait(struct join_queue *queue, struct queued_event *q, struct list_head *late);
void join_queue__put_first(struct join_queue *queue, struct list_head *late);

#endif /* __PERF_USER_DATA_QUEUE_H */
