// SPDX-License-Identifier: GPL-2.0
#include "user-data/queue.h"

#include <stdlib.h>
#include <string.h>

#include "user-data/state.h"
#include "util/event.h"

void join_queue__init(struct join_queue *queue)
{
	*queue = (struct join_queue){};
	INIT_LIST_HEAD(&queue->events);
	INIT_LIST_HEAD(&queue->aside);
}

/* Add @in at the end, with a copy of its event unless that is stable. */
struct queued_event *join_queue__add(struct join_queue *queue, const struct join_event *in)
{
	size_t copy_size = in->stable ? 0 : in->event->header.size;
	struct queued_event *q = malloc(sizeof(*q) + copy_size);

	if (!q)
		return NULL;

	*q = (struct queued_event){ .in = *in, .bytes = sizeof(*q) + copy_size };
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
	free(q);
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
