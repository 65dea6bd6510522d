// SPDX-License-Identifier: GPL-2.0
/* Make joined events into ones that a reader can take without knowing of deferral. */
#include "user-data-strip.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "header.h"
#include "machine.h"
#include "sample.h"
#include "thread.h"
#include "unwind.h"
#include "user-data.h"
#include "user-splice.h"

/* @size bytes of an attribute at @data, which need not be aligned. */
static void strip_attr(void *data, size_t size)
{
	struct perf_event_attr attr = {};

	size = min(size, sizeof(attr));
	memcpy(&attr, data, size);

	attr.sample_type &= ~(u64)PERF_SAMPLE_USER_DATA_ID;
	attr.sample_stack_user = min_t(u32, attr.sample_stack_user, USER_SPLICE_MAX_SIZE);
	attr.user_data = 0;
	attr.defer_callchain = 0;
	attr.defer_output = 0;

	memcpy(data, &attr, size);
}

void evlist__strip_user_data(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel)
		strip_attr(&evsel->core.attr, sizeof(evsel->core.attr));
}

static u64 u32_at(const union perf_event *event, u64 offset)
{
	u32 value = 0;

	if (offset + sizeof(value) <= event->header.size)
		memcpy(&value, (void *)event + offset, sizeof(value));
	return value;
}

/* See write_event_desc() for the layout. */
static void strip_event_desc(union perf_event *event)
{
	u64 pos = sizeof(event->feat) + 2 * sizeof(u32);
	u64 nr = u32_at(event, sizeof(event->feat));
	u64 attr_size = u32_at(event, sizeof(event->feat) + sizeof(u32));

	while (nr-- && pos + attr_size <= event->header.size) {
		u64 nr_ids = u32_at(event, pos + attr_size);
		u64 name_size = u32_at(event, pos + attr_size + sizeof(u32));

		strip_attr((void *)event + pos, attr_size);
		pos += attr_size + 2 * sizeof(u32) + name_size + nr_ids * sizeof(u64);
	}
}

/**
 * perf_event__strip_user_data - Remove what is left of deferral in an event
 * @out: Takes the result, if that differs from @event
 * @event: An event that has been through the join
 * @evlist: The events as they were recorded
 *
 * Return: True if @out was used.
 */
bool perf_event__strip_user_data(union perf_event *out, union perf_event *event,
				 struct evlist *evlist)
{
	size_t size = event->header.size;
	struct evsel *evsel;

	switch (event->header.type) {
	case PERF_RECORD_SAMPLE:
		evsel = evlist__event2evsel(evlist, event);
		if (!evsel || !(evsel->core.attr.sample_type & PERF_SAMPLE_USER_DATA_ID))
			return false;

		memcpy(out, event, size);
		out->header.size -= sizeof(u64);
		return true;
	case PERF_RECORD_HEADER_ATTR:
		memcpy(out, event, size);
		strip_attr(&out->attr.attr, out->attr.attr.size ?: PERF_ATTR_SIZE_VER0);
		return true;
	case PERF_RECORD_HEADER_FEATURE:
		if (event->feat.feat_id != HEADER_EVENT_DESC)
			return false;

		memcpy(out, event, size);
		strip_event_desc(out);
		return true;
	default:
		return false;
	}
}

/* The size of the stack that is in @event itself, with its padding. */
static u64 own_stack_size(const struct perf_sample *sample, const union perf_event *event)
{
	return *(u64 *)((void *)event + sample->user_stack.offset);
}

bool perf_sample__has_long_stack(const struct perf_sample *sample, const union perf_event *event)
{
	return sample->user_stack.size && sample->user_stack.size > own_stack_size(sample, event);
}

static int add_frame(struct unwind_entry *entry, void *arg)
{
	struct ip_callchain *chain = arg;

	if (chain->nr < PERF_USER_DATA_MAX_FRAMES)
		chain->ips[chain->nr++] = entry->ip;
	return 0;
}

static int unwind(struct ip_callchain *chain, struct thread *thread, struct perf_sample *sample)
{
	chain->nr = 0;
	if (!thread || !sample->user_regs || !sample->user_regs->regs)
		return 0;

	return unwind__get_entries(add_frame, chain, thread, sample, PERF_USER_DATA_MAX_FRAMES,
				   /*best_effort=*/true);
}

/**
 * perf_event__unwind_user_stack - Replace a sample's stack with its callchain
 * @out: Takes the result
 * @event: The sample
 * @sample: Parsed from @event, with the whole stack
 * @machine: Where to find its thread
 * @always: Even if what @event has room for gives the same frames
 *
 * Return: 1 if @out was used, 0 if not, or a negative error.
 */
int perf_event__unwind_user_stack(union perf_event *out, const union perf_event *event,
				  struct perf_sample *sample, struct machine *machine,
				  bool always)
{
	struct user_data user = { .stack = "" };
	struct perf_sample beginning = *sample;
	struct splice_points at;
	struct thread *thread;
	u64 frames_in_event = 0;
	int err = 0;

	if (!sample->callchain)
		return 0;

	user.callchain = calloc(1 + PERF_USER_DATA_MAX_FRAMES, sizeof(u64));
	if (!user.callchain)
		return -ENOMEM;

	thread = machine__find_thread(machine, sample->pid, sample->tid);

	/* If the binaries are elsewhere, the bytes are worth more than a frame or two. */
	if (!always) {
		beginning.user_stack.size = own_stack_size(sample, event);
		err = unwind(user.callchain, thread, &beginning);
		frames_in_event = user.callchain->nr;
	}

	if (!err)
		err = unwind(user.callchain, thread, sample);

	if (!err && user.callchain->nr > frames_in_event) {
		splice_points__init(&at, event, sample);
		user_splice(out, event, &at, &user, /*max_frames=*/0);
		err = 1;
	}

	thread__put(thread);
	free(user.callchain);
	return err;
}
