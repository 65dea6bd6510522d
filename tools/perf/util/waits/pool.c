// SPDX-License-Identifier: GPL-2.0
#include "waits/pool.h"

#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "util/utf8.h"
#include "util/util.h"

/* The key of the map. In the pool, the item follows it. */
struct pool_key {
	const void *bytes;
	u32 size;
	u32 hash;
};

static size_t key_hash(long key, void *ctx __maybe_unused)
{
	return ((const struct pool_key *)key)->hash;
}

static bool key_equal(long key1, long key2, void *ctx __maybe_unused)
{
	const struct pool_key *a = (void *)key1, *b = (void *)key2;

	return a->hash == b->hash && a->size == b->size && !memcmp(a->bytes, b->bytes, a->size);
}

static struct pool_key make_key(const void *bytes, size_t size)
{
	u64 hash = size;

	for (size_t at = 0; at < size; at += sizeof(u64)) {
		u64 word = 0;

		memcpy(&word, bytes + at, min(sizeof(word), size - at));
		hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
		hash ^= hash >> 32;
	}
	return (struct pool_key){ .bytes = bytes, .size = size, .hash = hash };
}

void waits_pool__init(struct waits_pool *pool)
{
	*pool = (struct waits_pool){};
	hashmap__init(&pool->map, key_hash, key_equal, NULL);
}

void waits_pool__exit(struct waits_pool *pool)
{
	for (size_t i = 0; i < pool->nr; i++)
		free((struct pool_key *)pool->items[i] - 1);
	free(pool->items);
	hashmap__clear(&pool->map);
}

void *waits_pool__find(const struct waits_pool *pool, const void *key, size_t key_size)
{
	struct pool_key wanted = make_key(key, key_size);
	void *item;

	return hashmap__find(&pool->map, &wanted, &item) ? item : NULL;
}

/* Find the item with @key, or add one of @size bytes. Returns NULL if there is no memory. */
void *waits_pool__findnew(struct waits_pool *pool, const void *key, size_t key_size, size_t size)
{
	void *item = waits_pool__find(pool, key, key_size);
	struct pool_key *head;

	if (item)
		return item;

	head = zalloc(sizeof(*head) + size);
	if (!head || realloc_array_as_needed(pool->items, pool->room, pool->nr, NULL))
		goto fail;

	item = memcpy(head + 1, key, key_size);
	*head = make_key(item, key_size);
	if (hashmap__add(&pool->map, head, item))
		goto fail;

	pool->items[pool->nr++] = item;
	return item;
fail:
	free(head);
	pool->failed = true;
	return NULL;
}

/* Names come from the profiled program, so replace control characters and invalid UTF-8. */
const char *waits_pool__text(struct waits_pool *pool, const char *text)
{
	char clean[4096];
	size_t len = strnlen(text, sizeof(clean) - 1);

	memcpy(clean, text, len);
	clean[len] = '\0';
	len = strlen(utf8_make_printable(clean)) + 1;
	return waits_pool__findnew(pool, clean, len, len);
}
