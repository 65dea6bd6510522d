// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel writes an overwritable ring backwards, so its head is at the newest
 * record. These functions are for one that is paused and has not been read yet.
 */
#include "off-cpu/overwrite.h"

#include <stdlib.h>
#include <string.h>

#include <internal/lib.h>
#include <internal/mmap.h>
#include <linux/kernel.h>

#include "util/event.h"
#include "util/evlist.h"

static u64 ring_size(const struct perf_mmap *ring)
{
	return (u64)ring->mask + 1;
}

/* Whether records have been overwritten since it was last read. */
bool overwrite_ring__wrapped(struct perf_mmap *ring)
{
	return ring->prev - perf_mmap__read_head(ring) > ring_size(ring);
}

static void copy_out(void *to, const struct perf_mmap *ring, u64 pos, size_t size)
{
	const void *data = ring->base + page_size;
	size_t offset = pos & ring->mask, first = min_t(u64, size, ring_size(ring) - offset);

	memcpy(to, data + offset, first);
	memcpy(to + first, data, size - first);
}

/* The time of the oldest whole record in a ring that has wrapped, or 0 if that is not known. */
u64 overwrite_ring__oldest_time(struct perf_mmap *ring, struct evlist *evlist)
{
	union perf_event *event = malloc(PERF_SAMPLE_MAX_SIZE);
	u64 head = perf_mmap__read_head(ring), oldest = 0, time;

	for (u64 done = 0; event && done < ring_size(ring); done += event->header.size) {
		copy_out(event, ring, head + done, sizeof(event->header));
		if (!event->header.size || done + event->header.size > ring_size(ring))
			break;

		copy_out(event, ring, head + done, event->header.size);
		time = 0;
		if (!evlist__parse_sample_timestamp(evlist, event, &time) && time)
			oldest = time;
	}
	free(event);
	return oldest;
}
