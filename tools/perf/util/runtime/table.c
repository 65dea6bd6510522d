// SPDX-License-Identifier: GPL-2.0
#include "runtime/table.h"

#include <stdlib.h>

#include <linux/compiler.h>
#include <linux/zalloc.h>

static size_t hash_key(long key, void *ctx __maybe_unused)
{
	return *(u64 *)key;
}

static bool same_key(long a, long b, void *ctx __maybe_unused)
{
	return *(u64 *)a == *(u64 *)b;
}

void runtime_table__init(struct hashmap *table)
{
	hashmap__init(table, hash_key, same_key, /*ctx=*/NULL);
}

/* Free all items. The table can be used again. */
void runtime_table__clear(struct hashmap *table)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry(table, entry, bucket)
		free(entry->pvalue);
	hashmap__clear(table);
}

void *runtime_table__find(const struct hashmap *table, u64 key)
{
	void *item;

	return hashmap__find(table, &key, &item) ? item : NULL;
}

/* A zeroed item of @size bytes, in place of any that has @key. NULL without memory. */
void *runtime_table__add(struct hashmap *table, u64 key, size_t size)
{
	u64 *item = zalloc(size);

	runtime_table__remove(table, key);
	if (item) {
		*item = key;
		if (hashmap__add(table, item, item))
			zfree(&item);
	}
	return item;
}

void runtime_table__remove(struct hashmap *table, u64 key)
{
	void *item;

	if (hashmap__delete(table, &key, (long *)NULL, &item))
		free(item);
}
