// SPDX-License-Identifier: GPL-2.0
#include "runtime/names.h"

#include <stdlib.h>
#include <string.h>

#include <linux/compiler.h>
#include <perf/event.h>

#include "util/strbuf.h"
#include "util/util.h"

/* A program may make up functions without end. Later ones get no name, and their stacks say so. */
#define MAX_BYTES	(64 << 20)

struct runtime_name {
	enum runtime_kind kind;
	const char *name, *file;
	u64 address;
	char text[];
};

static size_t hash_name(long key, void *ctx __maybe_unused)
{
	const struct runtime_name *name = (void *)key;

	return str_hash(name->name) + 31 * str_hash(name->file);
}

static bool same_name(long key1, long key2, void *ctx __maybe_unused)
{
	const struct runtime_name *a = (void *)key1, *b = (void *)key2;

	return a->kind == b->kind && !strcmp(a->name, b->name) && !strcmp(a->file, b->file);
}

void runtime_names__init(struct runtime_names *names)
{
	*names = (struct runtime_names){};
	hashmap__init(&names->known, hash_name, same_name, /*ctx=*/NULL);
}

void runtime_names__exit(struct runtime_names *names)
{
	hashmap__clear(&names->known);
	for (size_t i = 0; i < names->nr; i++)
		free(names->all[i]);
	free(names->all);
}

/* The address of a function, without a line. Returns 0 if it has no name, or there is no room. */
u64 runtime_names__address(struct runtime_names *names, enum runtime_kind kind, const char *name,
			   const char *file)
{
	struct runtime_name key = { .kind = kind, .name = name, .file = file }, *new;
	size_t size = sizeof(*new) + strlen(name) + strlen(file) + 2;
	char *file_copy;

	if (hashmap__find(&names->known, &key, &new))
		return new->address;
	if (!*name || names->bytes + size > MAX_BYTES ||
	    realloc_array_as_needed(names->all, names->room, names->nr, NULL))
		return 0;

	new = malloc(size);
	if (!new)
		return 0;

	file_copy = stpcpy(new->text, name) + 1;
	new->kind = kind;
	new->name = new->text;
	new->file = memcpy(file_copy, file, strlen(file) + 1);
	new->address = runtime_address(kind, names->nr);
	if (hashmap__add(&names->known, new, new)) {
		free(new);
		return 0;
	}

	names->all[names->nr++] = new;
	names->bytes += size;
	return new->address;
}

/* Add the records for the names that the file does not have yet. Returns 0 or -ENOMEM. */
int runtime_names__write(struct runtime_names *names, struct strbuf *output)
{
	for (; names->nr_written < names->nr; names->nr_written++) {
		const struct runtime_name *name = names->all[names->nr_written];
		int err = strbuf_grow(output, RUNTIME_FUNCTION_RECORD_SIZE);
		union perf_event *event = (void *)output->buf + output->len;

		if (err)
			return err;

		runtime_function__build(event, name->address, name->name, name->file);
		output->len += event->header.size;
	}
	return 0;
}
