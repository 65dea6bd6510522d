// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/bpf/examples.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <linux/compiler.h>

/* Examples beyond this size are dropped. Their remainders get no stack, and are counted. */
#define MAX_BYTES	(128 << 20)

struct example {
	size_t size;
	/* This is the key. The rest of the record follows. */
	struct off_cpu_spill_head head;
};

static size_t hash_account(long key, void *ctx __maybe_unused)
{
	const struct off_cpu_spill_head *head = (void *)key;

	return head->tid + head->site;
}

static bool same_account(long key1, long key2, void *ctx __maybe_unused)
{
	const struct off_cpu_spill_head *a = (void *)key1, *b = (void *)key2;

	return a->tid == b->tid && a->site == b->site;
}

void off_cpu_examples__init(struct off_cpu_examples *examples)
{
	hashmap__init(&examples->map, hash_account, same_account, /*ctx=*/NULL);
}

void off_cpu_examples__exit(struct off_cpu_examples *examples)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry(&examples->map, entry, bucket)
		free(entry->pvalue);
	hashmap__clear(&examples->map);
}

void off_cpu_examples__add(struct off_cpu_examples *examples,
			   const struct off_cpu_spill_head *head, size_t size)
{
	struct example *example;

	off_cpu_examples__remove(examples, head);
	if (examples->bytes + size > MAX_BYTES)
		return;

	example = malloc(offsetof(struct example, head) + size);
	if (!example)
		return;

	example->size = size;
	memcpy(&example->head, head, size);
	if (hashmap__add(&examples->map, &example->head, example))
		free(example);
	else
		examples->bytes += size;
}

struct off_cpu_spill_head *off_cpu_examples__find(struct off_cpu_examples *examples,
						  const struct off_cpu_spill_head *head)
{
	struct example *example;

	return hashmap__find(&examples->map, head, &example) ? &example->head : NULL;
}

void off_cpu_examples__remove(struct off_cpu_examples *examples,
			      const struct off_cpu_spill_head *head)
{
	struct example *example;

	if (!hashmap__delete(&examples->map, head, (long *)NULL, &example))
		return;

	examples->bytes -= example->size;
	free(example);
}
