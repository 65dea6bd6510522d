// SPDX-License-Identifier: GPL-2.0
#include "unwinder/live-queue.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "user-data/record.h"
#include "user-data/splice.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/sample.h"
#include "util/synthetic-events.h"

/* The minimum space beyond max_bytes for samples whose dumps were dropped. */
#define MIN_RESERVE	((size_t)1 << 20)

/* The consumer keeps two rounds to sort them, and may give back both at once. */
#define MAX_SPARE	2

static void free_round(struct live_round *round)
{
	if (round)
		strbuf_release(&round->events);
	free(round);
}

static void free_rounds(struct list_head *rounds)
{
	struct live_round *round, *next;

	list_for_each_entry_safe(round, next, rounds, node)
		free_round(round);
}

static struct live_round *empty_round(struct live_queue *queue)
{
	struct live_round *round;

	mutex_lock(&queue->lock);
	round = list_first_entry_or_null(&queue->spare, struct live_round, node);
	if (round) {
		list_del(&round->node);
		queue->nr_spare--;
	}
	mutex_unlock(&queue->lock);

	if (!round) {
		round = zalloc(sizeof(*round));
		if (round)
			strbuf_init(&round->events, /*hint=*/0);
	}
	return round;
}

/* Give back a @round that is in no list. */
void live_queue__recycle(struct live_queue *queue, struct live_round *round)
{
	round->events.len = 0;
	round->last_time = 0;

	mutex_lock(&queue->lock);
	if (queue->nr_spare < MAX_SPARE) {
		list_add(&round->node, &queue->spare);
		queue->nr_spare++;
		round = NULL;
	}
	mutex_unlock(&queue->lock);
	free_round(round);
}

/* @evlist describes the events. Returns 0 or -ENOMEM. Call live_queue__exit() in both cases. */
int live_queue__init(struct live_queue *queue, struct evlist *evlist, size_t max_bytes)
{
	*queue = (struct live_queue){
		.evlist = evlist,
		.max_bytes = max_bytes,
		.held = LIST_HEAD_INIT(queue->held),
		.ready = LIST_HEAD_INIT(queue->ready),
		.spare = LIST_HEAD_INIT(queue->spare),
		.scratch = malloc(PERF_SAMPLE_MAX_SIZE),
	};
	mutex_init(&queue->lock);
	cond_init(&queue->changed);
	queue->round = empty_round(queue);
	return queue->scratch && queue->round ? 0 : -ENOMEM;
}

void live_queue__exit(struct live_queue *queue)
{
	free_round(queue->round);
	free_rounds(&queue->held);
	free_rounds(&queue->ready);
	free_rounds(&queue->spare);
	free(queue->scratch);
	cond_destroy(&queue->changed);
	mutex_destroy(&queue->lock);
}

/* The bytes need not be whole events, if the rest comes before the end of the round. */
int live_queue__add(struct live_queue *queue, const void *bytes, size_t size)
{
	return strbuf_add(&queue->round->events, bytes, size);
}

static int add_event(void *events, union perf_event *event)
{
	return strbuf_add(events, event, event->header.size);
}

static int add_without_dump(struct live_queue *queue, struct strbuf *to, union perf_event *event,
			    struct perf_sample *sample)
{
	struct user_data data = { .stack = "" };
	struct splice_points at;

	if (event->header.type == PERF_RECORD_USER_DATA) {
		/* The first record has the registers, and the others only stack. */
		if (user_data__parse(&data, sample->evsel, event) || data.stack_offset)
			return 0;

		data.flags = data.stack ? PERF_USER_DATA_TRUNCATED : 0;
		data.stack_size = 0;
		return user_data__write(&data, sample, queue->scratch, add_event, to);
	}

	if (!sample->user_stack.size)
		return add_event(to, event);

	splice_points__init(&at, event, sample);
	user_splice(queue->scratch, event, &at, &data, /*max_frames=*/0);
	return add_event(to, queue->scratch);
}

/* Add a record for the samples that were dropped, with the id and time of @last. */
static int add_lost(struct live_queue *queue, struct strbuf *to, struct perf_sample *last)
{
	struct perf_record_lost *lost = &queue->scratch->lost;
	int id_size = perf_event__synthesize_id_sample((void *)(lost + 1),
						       last->evsel->core.attr.sample_type, last);

	*lost = (struct perf_record_lost){
		.header = { .type = PERF_RECORD_LOST, .size = sizeof(*lost) + id_size },
		.id = last->id,
		.lost = queue->nr_lost,
	};
	queue->nr_lost = 0;
	return add_event(to, queue->scratch);
}

static bool has_user_state(const union perf_event *event)
{
	return event->header.type == PERF_RECORD_SAMPLE ||
	       event->header.type == PERF_RECORD_USER_DATA;
}

/* Copy as much of the round to @to as the limits allow, with @queued bytes in the queue. */
static int shrink_round(struct live_queue *queue, struct strbuf *to, size_t queued)
{
	size_t lose_at = queue->max_bytes + max(queue->max_bytes, MIN_RESERVE);
	const struct strbuf *from = &queue->round->events;
	union perf_event *last_lost = NULL;
	struct perf_sample sample;
	int err = 0;

	for (size_t pos = 0; !err && pos < from->len; ) {
		union perf_event *event = (void *)from->buf + pos;
		size_t bytes = queued + to->len;

		pos += event->header.size;
		if (bytes < queue->max_bytes || !has_user_state(event) ||
		    evlist__parse_sample(queue->evlist, event, &sample)) {
			err = add_event(to, event);
			continue;
		}

		queue->dropped_until = max(queue->dropped_until, sample.time);
		if (bytes < lose_at) {
			err = add_without_dump(queue, to, event, &sample);
		} else if (event->header.type == PERF_RECORD_SAMPLE) {
			last_lost = event;
			queue->nr_lost++;
		}
		perf_sample__exit(&sample);
	}

	if (!err && last_lost && !evlist__parse_sample(queue->evlist, last_lost, &sample)) {
		err = add_lost(queue, to, &sample);
		perf_sample__exit(&sample);
	}
	return err;
}

/* Add the round to the held ones. It is not copied, unless the queue is too full for it. */
static int hold_round(struct live_queue *queue)
{
	struct live_round *round = queue->round, *other = empty_round(queue);
	size_t queued;
	int err = 0;

	if (!other)
		return -ENOMEM;

	mutex_lock(&queue->lock);
	queued = queue->bytes;
	mutex_unlock(&queue->lock);

	if (queued + round->events.len > queue->max_bytes) {
		err = shrink_round(queue, &other->events, queued);
		round->events.len = 0;
		round = other;
	} else {
		queue->round = other;
	}
	round->dropped_until = queue->dropped_until;
	list_add_tail(&round->node, &queue->held);

	mutex_lock(&queue->lock);
	queue->bytes += round->events.len;
	mutex_unlock(&queue->lock);
	return err;
}

/* Wake the consumer at the end of this round, even if it has no events. */
void live_queue__keep_next_round(struct live_queue *queue)
{
	queue->keep_next = true;
}

/*
 * Hand over the round. With @hold, keep it back until the next call without it.
 * Returns 0 or -ENOMEM.
 */
int live_queue__end_round(struct live_queue *queue, bool hold)
{
	bool has_events = queue->round->events.len;
	int err = has_events || queue->keep_next ? hold_round(queue) : 0;

	/* To sort the events, the consumer holds them back until the next round. */
	queue->keep_next = has_events;
	if (err || hold || list_empty(&queue->held))
		return err;

	mutex_lock(&queue->lock);
	list_splice_tail_init(&queue->held, &queue->ready);
	cond_broadcast(&queue->changed);
	mutex_unlock(&queue->lock);
	return 0;
}

/* If this returns true, the consumer is idle until the end of the next round that is not held. */
bool live_queue__is_done(struct live_queue *queue)
{
	bool done;

	mutex_lock(&queue->lock);
	done = list_empty(&queue->ready) && !queue->busy;
	mutex_unlock(&queue->lock);
	return done;
}

void live_queue__close(struct live_queue *queue)
{
	mutex_lock(&queue->lock);
	queue->closed = true;
	cond_broadcast(&queue->changed);
	mutex_unlock(&queue->lock);
}

/*
 * Wait for the next round. The previous one then no longer counts against the limit,
 * but stays valid until it is recycled. Returns NULL once the queue is closed.
 */
struct live_round *live_queue__take(struct live_queue *queue)
{
	struct live_round *round = NULL;

	mutex_lock(&queue->lock);
	queue->bytes -= queue->taken_bytes;
	queue->busy = false;

	while (list_empty(&queue->ready) && !queue->closed)
		cond_wait(&queue->changed, &queue->lock);

	if (!queue->closed) {
		round = list_first_entry(&queue->ready, struct live_round, node);
		list_del(&round->node);
		queue->taken_bytes = round->events.len;
		queue->busy = true;
	}
	mutex_unlock(&queue->lock);
	return round;
}
