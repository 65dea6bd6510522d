// SPDX-License-Identifier: GPL-2.0
#include "runtime/captures.h"

#include <errno.h>
#include <string.h>

#include <linux/time64.h>

/*
 * A capture is left over if its sample is lost, and must not go to a later sample that has none.
 * The first limit allows for a virtual CPU that stalls between the two.
 */
#define MAX_AGE_NS		(20 * NSEC_PER_MSEC)
#define MAX_SHARED_AGE_NS	NSEC_PER_MSEC

struct last_capture {
	u64 tid;
	/* The user data id of the last deferred sample that has claimed it. */
	u64 id;
	/* How many samples may still claim it. */
	u16 nr_unclaimed;
	bool is_claimed;
	u32 room;
	u64 capture[];
};

/* Captures and samples have to come in time order. Returns 0 or -ENOMEM. */
int runtime_captures__add(struct hashmap *captures, const struct runtime_capture *capture)
{
	struct last_capture *last = runtime_table__find(captures, capture->tid), before = {};
	u32 size = capture->header.size;

	/*
	 * An interrupt can take a sample between another's capture and that sample. The thread
	 * is then in the kernel, so either capture serves both.
	 */
	if (last && ((struct runtime_capture *)last->capture)->sp == capture->sp)
		before = *last;

	if (!last || last->room < size) {
		last = runtime_table__add(captures, capture->tid, sizeof(*last) + 2 * size);
		if (!last)
			return -ENOMEM;
		last->room = 2 * size;
	}

	last->id = before.id;
	last->nr_unclaimed = 1 + !!before.nr_unclaimed;
	last->is_claimed = false;
	memcpy(last->capture, capture, size);
	return 0;
}

/* The capture for a sample of @tid, or NULL. @id is that of its user data, if it is deferred. */
const struct runtime_capture *runtime_captures__claim(struct hashmap *captures, u32 tid, u64 id,
						      u64 time)
{
	struct last_capture *last = runtime_table__find(captures, tid);

	if (!last || !last->nr_unclaimed ||
	    time > ((struct runtime_capture *)last->capture)->time +
		   (last->is_claimed ? MAX_SHARED_AGE_NS : MAX_AGE_NS))
		return NULL;

	last->nr_unclaimed--;
	last->is_claimed = true;
	last->id = id ?: last->id;
	return (void *)last->capture;
}

/* The capture for the user data with that @id, or NULL. */
const struct runtime_capture *runtime_captures__claimed(struct hashmap *captures, u32 tid, u64 id)
{
	struct last_capture *last = runtime_table__find(captures, tid);

	return last && last->id == id ? (void *)last->capture : NULL;
}
