/* SPDX-License-Identifier: GPL-2.0 */
/* The user state of one entry into the kernel, put together from its records. */
#ifndef __PERF_USER_DATA_STATE_H
#define __PERF_USER_DATA_STATE_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/list.h>

#include "user-data/record.h"

struct user_state {
	/* In its thread's list, until the thread moves on to another kernel entry. */
	struct list_head node;
	/* The event that it is for. NULL for CALLCHAIN_DEFERRED, which serves all. */
	struct evsel *source;
	struct user_data data;
	/* The thread and the time of its first record. */
	u32 pid, tid;
	u64 time;
	/* Frames have taken the place of the registers and the stack. */
	bool unwound;
	/* What @data points into, unless that is the record itself. */
	void *copy;
	size_t copy_room;
	/* A copy of the stack, allocated when a second chunk arrives. */
	char *stack_copy;
	size_t stack_room;
	/* The memory that it takes. */
	size_t bytes;
	/* How many queued samples hold it. */
	unsigned int samples;
};

int user_state__parse_record(struct user_data *data, struct perf_sample *id, struct evsel *evsel,
			     union perf_event *event);

struct user_state *user_state__new(struct user_state *spare, const struct user_data *data);
int user_state__copy_record(struct user_state *state, const union perf_event *event);
int user_state__set_frames(struct user_state *state, const void *ips, u64 nr);
int user_state__append(struct user_state *state, const struct user_data *chunk);
void user_state__release(struct user_state *state);

static inline bool user_state__complete(const struct user_state *state)
{
	return !(state->data.flags & PERF_USER_DATA_MORE);
}

#endif /* __PERF_USER_DATA_STATE_H */
