// SPDX-License-Identifier: GPL-2.0
#include "user-data/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/zalloc.h>

#include "util/event.h"

/* @event is a USER_DATA or CALLCHAIN_DEFERRED record that evsel__parse_sample() has accepted. */
void user_state__parse_record(struct user_data *data, struct evsel *evsel, union perf_event *event)
{
	if (event->header.type == PERF_RECORD_USER_DATA) {
		user_data__parse(data, evsel, event);
		return;
	}

	*data = (struct user_data){
		.id = event->callchain_deferred.cookie,
		.callchain = (struct ip_callchain *)&event->callchain_deferred.nr,
	};
}

/* Create a state from its first record. Unless @copy is set, the record must outlive the state. */
struct user_state *user_state__new(struct evsel *evsel, union perf_event *event, bool copy)
{
	struct user_state *state = zalloc(sizeof(*state));

	if (!state)
		return NULL;

	INIT_LIST_HEAD(&state->node);
	state->bytes = sizeof(*state);
	if (copy) {
		event = memdup(event, event->header.size);
		if (!event) {
			free(state);
			return NULL;
		}
		state->record_copy = event;
		state->bytes += event->header.size;
	}

	user_state__parse_record(&state->data, evsel, event);
	return state;
}

/* A state with a copy of the frames that follow the context marker in @marked. */
struct user_state *user_state__from_frames(const struct ip_callchain *marked)
{
	/* The count takes the place of the marker. */
	struct ip_callchain *frames = memdup(marked->ips, marked->nr * sizeof(u64));
	struct user_state *state = frames ? zalloc(sizeof(*state)) : NULL;

	if (!state) {
		free(frames);
		return NULL;
	}

	frames->nr = marked->nr - 1;
	INIT_LIST_HEAD(&state->node);
	state->data.callchain = frames;
	state->record_copy = frames;
	state->bytes = sizeof(*state) + marked->nr * sizeof(u64);
	return state;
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

	free(state->record_copy);
	free(state->stack_copy);
	free(state);
}
