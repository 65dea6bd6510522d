/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The queue of events from the ring buffers to the unwinding thread. Adding to it never
 * blocks. Instead, stack dumps are dropped when the queue is full. At twice that size,
 * samples are dropped too, and counted as lost.
 */
#ifndef __PERF_UNWINDER_LIVE_QUEUE_H
#define __PERF_UNWINDER_LIVE_QUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/list.h>
#include <linux/types.h>

#include "util/mutex.h"
#include "util/strbuf.h"

struct evlist;
union perf_event;

/* The events from one pass over the ring buffers. */
struct live_round {
	struct list_head node;
	struct strbuf events;
	/* The time of the last stack dump that this round or an earlier one has lost, or 0. */
	u64 dropped_until;
	/* The time of the latest event. It starts at 0, and is set by the consumer. */
	u64 last_time;
};

struct live_queue {
	struct evlist *evlist;
	size_t max_bytes;
	/* Private to the producer: the events read from the ring buffers in this round. */
	struct live_round *round;
	/* Earlier rounds, which the consumer is not to see yet. */
	struct list_head held;
	union perf_event *scratch;
	u64 nr_lost;
	u64 dropped_until;
	/* Whether the consumer gets the next round even if that is empty. */
	bool keep_next;

	/* Guards the rest, which the two threads share. */
	struct mutex lock;
	struct cond changed;
	struct list_head ready;
	/* Used rounds, kept because fresh memory costs a page fault for each page. */
	struct list_head spare;
	unsigned int nr_spare;
	/* The size of the held and ready rounds, and of the one that the consumer works on. */
	size_t bytes;
	/* The size of the round that was taken last, and whether the consumer is still on it. */
	size_t taken_bytes;
	bool busy;
	bool closed;
};

int live_queue__init(struct live_queue *queue, struct evlist *evlist, size_t max_bytes);
void live_queue__exit(struct live_queue *queue);

/* For the producer. */
int live_queue__add(struct live_queue *queue, const void *bytes, size_t size);
void live_queue__keep_next_round(struct live_queue *queue);
int live_queue__end_round(struct live_queue *queue, bool hold);
bool live_queue__is_done(struct live_queue *queue);
void live_queue__close(struct live_queue *queue);

/* For the consumer. */
struct live_round *live_queue__take(struct live_queue *queue);
void live_queue__recycle(struct live_queue *queue, struct live_round *round);

#endif /* __PERF_UNWINDER_LIVE_QUEUE_H */
