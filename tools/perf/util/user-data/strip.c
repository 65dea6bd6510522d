// SPDX-License-Identifier: GPL-2.0
/* Remove the traces of deferral from joined events, for readers that do not support it. */
#include "user-data/strip.h"

#include <string.h>

#include <linux/kernel.h>

#include "user-data/splice.h"
#include "util/attr-records.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"

static void strip_attr(struct perf_event_attr *attr, u64 id __maybe_unused,
		       void *arg __maybe_unused)
{
	attr->sample_type &= ~(u64)PERF_SAMPLE_USER_DATA_ID;
	attr->sample_stack_user = min_t(u32, attr->sample_stack_user, USER_SPLICE_MAX_SIZE);
	attr->user_data = 0;
	attr->sample_stack_unknown = 0;
	attr->throttle_stack = 0;
	attr->signal_stack = 0;
	attr->defer_callchain = 0;
	attr->defer_output = 0;
}

void evlist__strip_user_data(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel)
		strip_attr(&evsel->core.attr, /*id=*/0, /*arg=*/NULL);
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
	struct evsel *evsel;

	if (event->header.type != PERF_RECORD_SAMPLE)
		return perf_event__edit_attrs(out, event, strip_attr, /*arg=*/NULL);

	evsel = evlist__event2evsel(evlist, event);
	if (!evsel || !(evsel->core.attr.sample_type & PERF_SAMPLE_USER_DATA_ID))
		return false;

	memcpy(out, event, event->header.size);
	out->header.size -= sizeof(u64);
	return true;
}
