// SPDX-License-Identifier: GPL-2.0
/* Make joined events into ones that a reader can take without knowing of deferral. */
#include "user-data/strip.h"

#include <string.h>

#include <linux/kernel.h>

#include "user-data/splice.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/header.h"

/* @size bytes of an attribute at @data, which need not be aligned. */
static void strip_attr(void *data, size_t size)
{
	struct perf_event_attr attr = {};

	size = min(size, sizeof(attr));
	memcpy(&attr, data, size);

	attr.sample_type &= ~(u64)PERF_SAMPLE_USER_DATA_ID;
	attr.sample_stack_user = min_t(u32, attr.sample_stack_user, USER_SPLICE_MAX_SIZE);
	attr.user_data = 0;
	attr.sample_stack_unknown = 0;
	attr.throttle_stack = 0;
	attr.signal_stack = 0;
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
