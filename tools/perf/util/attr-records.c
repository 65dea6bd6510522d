// SPDX-License-Identifier: GPL-2.0
/* Change the attributes in the records that describe the events of a pipe. */
#include "attr-records.h"

#include <string.h>

#include <linux/kernel.h>

#include "event.h"
#include "header.h"

/* Fields may be unaligned. If the field is past the end of the record, @value is left as it is. */
static void read_at(const union perf_event *event, u64 offset, void *value, size_t size)
{
	if (offset + size <= event->header.size)
		memcpy(value, (void *)event + offset, size);
}

static u64 u32_at(const union perf_event *event, u64 offset)
{
	u32 value = 0;

	read_at(event, offset, &value, sizeof(value));
	return value;
}

static u64 u64_at(const union perf_event *event, u64 offset)
{
	u64 value = 0;

	read_at(event, offset, &value, sizeof(value));
	return value;
}

static void edit_attr(void *data, size_t size, u64 id, attr_editor_t edit, void *arg)
{
	struct perf_event_attr attr = {};

	size = min(size, sizeof(attr));
	memcpy(&attr, data, size);
	edit(&attr, id, arg);
	memcpy(data, &attr, size);
}

/* See write_event_desc() for the layout. */
static void edit_event_desc(union perf_event *event, attr_editor_t edit, void *arg)
{
	u64 pos = sizeof(event->feat) + 2 * sizeof(u32);
	u64 nr = u32_at(event, sizeof(event->feat));
	u64 attr_size = u32_at(event, sizeof(event->feat) + sizeof(u32));

	while (nr-- && pos + attr_size <= event->header.size) {
		u64 nr_ids = u32_at(event, pos + attr_size);
		u64 name_size = u32_at(event, pos + attr_size + sizeof(u32));
		u64 ids = pos + attr_size + 2 * sizeof(u32) + name_size;
		u64 id = nr_ids ? u64_at(event, ids) : 0;

		edit_attr((void *)event + pos, attr_size, id, edit, arg);
		pos = ids + nr_ids * sizeof(u64);
	}
}

/* If @event holds attributes, copy it to @out, call @edit on each one there, and return true. */
bool perf_event__edit_attrs(union perf_event *out, const union perf_event *event,
			    attr_editor_t edit, void *arg)
{
	if (event->header.type == PERF_RECORD_HEADER_ATTR) {
		size_t size = event->attr.attr.size ?: PERF_ATTR_SIZE_VER0;

		memcpy(out, event, event->header.size);
		edit_attr(&out->attr.attr, size, u64_at(event, sizeof(event->header) + size),
			  edit, arg);
		return true;
	}

	if (event->header.type != PERF_RECORD_HEADER_FEATURE ||
	    event->feat.feat_id != HEADER_EVENT_DESC)
		return false;

	memcpy(out, event, event->header.size);
	edit_event_desc(out, edit, arg);
	return true;
}
