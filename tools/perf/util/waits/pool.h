/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keep one copy of each distinct value, so that values can be compared by their addresses. An
 * item begins with its key. The rest of the item starts out zeroed, and is for the caller.
 */
#ifndef __PERF_WAITS_POOL_H
#define __PERF_WAITS_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "util/hashmap.h"

struct waits_pool {
	struct hashmap map;
	/* In the order in which they were added. */
	void **items;
	size_t nr, room;
	/* An allocation has failed. A caller for which NULL is valid can check this later. */
	bool failed;
};

void waits_pool__init(struct waits_pool *pool);
void waits_pool__exit(struct waits_pool *pool);

/* A key is compared as bytes, so it must have no padding. */
void *waits_pool__find(const struct waits_pool *pool, const void *key, size_t key_size);
void *waits_pool__findnew(struct waits_pool *pool, const void *key, size_t key_size, size_t size);

/* Find or add an item that consists only of its key. */
static inline void *waits_pool__value(struct waits_pool *pool, const void *value, size_t size)
{
	return waits_pool__findnew(pool, value, size, size);
}

const char *waits_pool__text(struct waits_pool *pool, const char *text);

#endif /* __PERF_WAITS_POOL_H */
