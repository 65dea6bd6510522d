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
#include <linux/types.h>

#include "util/mutex.h"
#include "util/strbuf.h"

struct evlist;
union perf_event;

struct live_queue {
	struct evlist *evlist;
	size_t max_bytes;
	/* Private to the producer: the events read from the ring buffers in this round. */
	struct strbuf round;
	/* Earlier rounds, which the consumer is not to see yet. */
	struct strbuf held;
	union perf_event *scratch;
	u64 nr_lost;

	/* Guards the rest, which the two threads share. */
	struct mutex lock;
	struct cond changed;
	struct strbuf events;
	/* What the consumer has taken, and is not done with. */
	size_t taken_bytes;
	bool dropped_dumps;
	bool closed;
};

int live_queue__init(struct live_queue *queue, struct evlist *evlist, size_t max_bytes);
void live_queue__exit(struct live_queue *queue);

/* For the producer. */
int live_queue__add(struct live_queue *queue, const void *bytes, size_t size);
int live_queue__end_round(struct live_queue *queue, bool hold);
bool live_queue__is_done(struct live_queue *queue);
void live_queue__close(struct live_queue *queue);

/* For the consumer. */
bool live_queue__take(struct live_queue *queue, struct strbuf *events, bool *dropped_dumps);

#endif /* __PERF_UNWINDER_LIVE_QUEUE_H */
