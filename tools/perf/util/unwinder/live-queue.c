// SPDX-License-Identifier: GPL-2.0
#include "unwinder/live-queue.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>

#include "user-data/record.h"
#include "user-data/splice.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/sample.h"
#include "util/synthetic-events.h"

/* The minimum space beyond max_bytes for samples whose dumps were dropped. */
#define MIN_RESERVE	((size_t)1 << 20)

static const struct perf_event_header finished_round = {
	.type = PERF_RECORD_FINISHED_ROUND,
	.size = sizeof(finished_round),
};

/* @evlist describes the events. Returns 0 or -ENOMEM. Call live_queue__exit() in both cases. */
int live_queue__init(struct live_queue *queue, struct evlist *evlist, size_t max_bytes)
{
	*queue = (struct live_queue){
		.evlist = evlist,
		.max_bytes = max_bytes,
		.round = STRBUF_INIT,
		.held = STRBUF_INIT,
		.events = STRBUF_INIT,
		.scratch = malloc(PERF_SAMPLE_MAX_SIZE),
	};
	mutex_init(&queue->lock);
	cond_init(&queue->changed);
	return queue->scratch ? 0 : -ENOMEM;
}

void live_queue__exit(struct live_queue *queue)
{
	strbuf_release(&queue->round);
	strbuf_release(&queue->held);
	strbuf_release(&queue->events);
	free(queue->scratch);
	cond_destroy(&queue->changed);
	mutex_destroy(&queue->lock);
}

/* The bytes need not be whole events, if the rest comes before the end of the round. */
int live_queue__add(struct live_queue *queue, const void *bytes, size_t size)
{
	return strbuf_add(&queue->round, bytes, size);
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

/* Move the round's events to @to, which is a part of the queue. */
static int add_round(struct live_queue *queue, struct strbuf *to)
{
	size_t lose_at = queue->max_bytes + max(queue->max_bytes, MIN_RESERVE);
	union perf_event *last_lost = NULL;
	struct perf_sample sample;
	int err = 0;

	for (size_t pos = 0; !err && pos < queue->round.len; ) {
		size_t bytes = queue->taken_bytes + queue->events.len + queue->held.len;
		union perf_event *event = (void *)queue->round.buf + pos;

		pos += event->header.size;
		if (bytes < queue->max_bytes || !has_user_state(event) ||
		    evlist__parse_sample(queue->evlist, event, &sample)) {
			err = add_event(to, event);
			continue;
		}

		queue->dropped_dumps = true;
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

	queue->round.len = 0;
	return err ?: strbuf_add(to, &finished_round, sizeof(finished_round));
}

/*
 * Hand over the round's events, and a PERF_RECORD_FINISHED_ROUND. With @hold, keep
 * them until the next call without it. Returns 0 or -ENOMEM.
 */
int live_queue__end_round(struct live_queue *queue, bool hold)
{
	int err = 0;

	mutex_lock(&queue->lock);
	if (!hold && queue->held.len) {
		err = strbuf_add(&queue->events, queue->held.buf, queue->held.len);
		strbuf_release(&queue->held);
	}
	if (!err)
		err = add_round(queue, hold ? &queue->held : &queue->events);
	cond_broadcast(&queue->changed);
	mutex_unlock(&queue->lock);
	return err;
}

/* If this returns true, the consumer is idle until the end of the next round that is not held. */
bool live_queue__is_done(struct live_queue *queue)
{
	bool done;

	mutex_lock(&queue->lock);
	done = !queue->events.len && !queue->taken_bytes;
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

/* Give back @events, and wait for the next ones. Returns false once the queue is closed. */
bool live_queue__take(struct live_queue *queue, struct strbuf *events, bool *dropped_dumps)
{
	struct strbuf empty;
	bool open;

	mutex_lock(&queue->lock);
	events->len = 0;
	queue->taken_bytes = 0;

	while (!queue->events.len && !queue->closed)
		cond_wait(&queue->changed, &queue->lock);

	empty = *events;
	*events = queue->events;
	queue->events = empty;
	queue->taken_bytes = events->len;
	*dropped_dumps = queue->dropped_dumps;
	open = !queue->closed;
	mutex_unlock(&queue->lock);
	return open;
}
