// SPDX-License-Identifier: GPL-2.0
#include "user-data/queue.h"

#include <stdlib.h>
#include <string.h>

#include "user-data/state.h"
#include "util/event.h"

/* Enough for the samples that wait on a few CPUs, if they have no dumps. */
#define MAX_SPARE	64
#define MAX_SPARE_ROOM	2048

void join_queue__init(struct join_queue *queue)
{
	*queue = (struct join_queue){};
	INIT_LIST_HEAD(&queue->events);
	INIT_LIST_HEAD(&queue->aside);
	INIT_LIST_HEAD(&queue->spare);
}

/* No event may be set aside. */
void join_queue__exit(struct join_queue *queue)
{
	struct queued_event *q, *next;

	list_for_each_entry_safe(q, next, &queue->events, node)
		join_queue__remove(queue, q);
	list_for_each_entry_safe(q, next, &queue->spare, node)
		free(q);
}

static struct queued_event *alloc_event(struct join_queue *queue, size_t size)
{
	struct queued_event *q = list_first_entry_or_null(&queue->spare, typeof(*q), node);

	if (q) {
		list_del(&q->node);
		queue->nr_spare--;
		if (q->room >= size)
			return q;
		free(q);
	}

	q = malloc(size);
	if (q)
		q->room = size;
	return q;
}

/* Add @in at the end, with a copy of its event unless that is stable. */
struct queued_event *join_queue__add(struct join_queue *queue, const struct join_event *in)
{
	size_t copy_size = in->stable ? 0 : in->event->header.size;
	struct queued_event *q = alloc_event(queue, sizeof(*q) + copy_size);

	if (!q)
		return NULL;

	*q = (struct queued_event){ .in = *in, .bytes = sizeof(*q) + copy_size, .room = q->room };
	if (copy_size)
		q->in.event = memcpy(q + 1, in->event, copy_size);

	list_add_tail(&q->node, &queue->events);
	queue->bytes += q->bytes;
	return q;
}

/* Free @q, which must not be set aside. */
void join_queue__remove(struct join_queue *queue, struct queued_event *q)
{
	if (q->state && !--q->state->samples) {
		queue->bytes -= q->state->bytes;
		user_state__release(q->state);
	}

	queue->bytes -= q->bytes;
	list_del(&q->node);
	if (queue->nr_spare < MAX_SPARE && q->room <= MAX_SPARE_ROOM) {
		list_add(&q->node, &queue->spare);
		queue->nr_spare++;
	} else {
		free(q);
	}
}

void join_queue__hold_state(struct join_queue *queue, struct queued_event *q,
			    struct user_state *state)
{
	q->state = state;
	if (!state->samples++)
		queue->bytes += state->bytes;
}

void join_queue__set_aside(struct join_queue *queue, struct queued_event *q)
{
	q->aside = true;
	list_move_tail(&q->node, &queue->aside);
	queue->bytes -= q->bytes;
	queue->aside_bytes += q->bytes;
}

/* If @q was set aside, it goes to the end of @late, which is for join_queue__put_first(). */
void join_queue__end_wait(struct join_queue *queue, struct queued_event *q, struct list_head *late)
{
	list_del(&q->wait_node);
	q->waits_for = NULL;

	if (q->aside) {
		queue->aside_bytes -= q->bytes;
		queue->bytes += q->bytes;
		list_move_tail(&q->node, late);
	}
}

/* The samples in @late are older than all that is queued. */
void join_queue__put_first(struct join_queue *queue, struct list_head *late)
{
	list_splice(late, &queue->events);
}
