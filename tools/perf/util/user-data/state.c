// SPDX-License-Identifier: GPL-2.0
#include "user-data/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "util/event.h"
#include "util/evsel.h"
#include "util/sample.h"

/*
 * Parse a USER_DATA or CALLCHAIN_DEFERRED record. Of @id, this sets only the pid, the tid and
 * the time for certain. Returns 0 or -EFAULT.
 */
int user_state__parse_record(struct user_data *data, struct perf_sample *id, struct evsel *evsel,
			     union perf_event *event)
{
	if (event->header.type == PERF_RECORD_CALLCHAIN_DEFERRED) {
		if (evsel__parse_sample(evsel, event, id))
			return -EFAULT;

		*data = (struct user_data){ .id = id->deferred_cookie, .callchain = id->callchain };
		perf_sample__exit(id);
		return 0;
	}

	id->evsel = evsel;
	id->pid = -1;
	id->tid = -1;
	id->time = -1ULL;
	return user_data__parse(data, evsel, event) ?:
	       evsel->core.attr.sample_id_all ? perf_evsel__parse_id_sample(event, id) : 0;
}

/* A state that points where @data does. It is made of @spare, if that is not NULL. */
struct user_state *user_state__new(struct user_state *spare, const struct user_data *data)
{
	struct user_state *state = spare ?: zalloc(sizeof(*state));

	if (!state)
		return NULL;

	INIT_LIST_HEAD(&state->node);
	state->data = *data;
	state->unwound = false;
	state->bytes = sizeof(*state);
	return state;
}

/* Get @size bytes at state->copy, in place of what was there. */
static int make_room(struct user_state *state, size_t size)
{
	if (size > state->copy_room) {
		free(state->copy);
		state->copy = malloc(size);
		state->copy_room = state->copy ? size : 0;
	}
	state->bytes = sizeof(*state) + size;
	return state->copy ? 0 : -ENOMEM;
}

static void *moved(const void *field, const void *from, void *to)
{
	return field ? to + (field - from) : NULL;
}

/* Let a new @state outlive the @event that it points into. Returns 0 or -ENOMEM. */
int user_state__copy_record(struct user_state *state, const union perf_event *event)
{
	struct user_data *data = &state->data;

	if (make_room(state, event->header.size))
		return -ENOMEM;

	memcpy(state->copy, event, event->header.size);
	data->callchain = moved(data->callchain, event, state->copy);
	data->regs = moved(data->regs, event, state->copy);
	data->stack = moved(data->stack, event, state->copy);
	return 0;
}

/* Replace all that @state has by a copy of @nr frames. Without memory, it is left empty. */
int user_state__set_frames(struct user_state *state, const void *ips, u64 nr)
{
	struct ip_callchain *frames;

	state->data = (struct user_data){ .id = state->data.id, .flags = state->data.flags };
	if (state->stack_copy)
		zfree(&state->stack_copy);
	state->stack_room = 0;
	if (make_room(state, (1 + nr) * sizeof(u64)))
		return -ENOMEM;

	frames = state->copy;
	frames->nr = nr;
	memcpy(frames->ips, ips, nr * sizeof(u64));
	state->data.callchain = frames;
	return 0;
}

/*
 * Append the part of @chunk that lies beyond the stack so far. A thread that was
 * sampled on two CPUs writes the whole stack to both ring buffers, so a chunk lost from
 * one can be taken from the other.
 */
int user_state__append(struct user_state *state, const struct user_data *chunk)
{
	u64 have = state->data.stack_size, end = chunk->stack_offset + chunk->stack_size;
	size_t padded_end = round_up(end, sizeof(u64));

	if (!state->data.stack || !chunk->stack || chunk->stack_offset > have || end < have)
		return 0;

	if (padded_end > state->stack_room) {
		size_t room = max(padded_end, 2 * state->stack_room);
		char *stack = realloc(state->stack_copy, room);

		if (!stack)
			return -ENOMEM;
		if (!state->stack_copy)
			memcpy(stack, state->data.stack, round_up(have, sizeof(u64)));

		state->bytes += room - state->stack_room;
		state->stack_room = room;
		state->stack_copy = stack;
		state->data.stack = stack;
	}

	if (end > have)
		memcpy(state->stack_copy + chunk->stack_offset, chunk->stack,
		       padded_end - chunk->stack_offset);
	state->data.stack_size = end;
	state->data.flags = chunk->flags;
	return 0;
}

/* Free @state, unless a sample or a thread still has it. */
void user_state__release(struct user_state *state)
{
	if (state->samples || !list_empty(&state->node))
		return;

	free(state->copy);
	free(state->stack_copy);
	free(state);
}
