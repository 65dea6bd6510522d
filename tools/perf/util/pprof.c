// SPDX-License-Identifier: GPL-2.0
/*
 * The format is a gzipped protocol buffer, defined by proto/profile.proto in
 * https://github.com/google/pprof. It needs only two kinds of field: varints, and
 * length-delimited fields, which hold a string, a message or several varints.
 */
#include "pprof.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "strbuf.h"
#include "utf8.h"
#include "waits/pool.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

/* The numbers of the fields in each message. */
enum {
	PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION,
	PROFILE_FUNCTION, PROFILE_STRING_TABLE, PROFILE_TIME_NANOS = 9, PROFILE_DURATION_NANOS,
	PROFILE_PERIOD_TYPE, PROFILE_PERIOD, PROFILE_COMMENT, PROFILE_DEFAULT_SAMPLE_TYPE,
};

enum { VALUE_TYPE_TYPE = 1, VALUE_TYPE_UNIT };
enum { SAMPLE_LOCATION_ID = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_STR, LABEL_NUM };
enum {
	MAPPING_ID = 1, MAPPING_MEMORY_START, MAPPING_MEMORY_LIMIT, MAPPING_FILE_OFFSET,
	MAPPING_FILENAME, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS, MAPPING_HAS_FILENAMES,
	MAPPING_HAS_LINE_NUMBERS, MAPPING_HAS_INLINE_FRAMES,
};

enum { LOCATION_ID = 1, LOCATION_MAPPING_ID, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION_ID = 1, LINE_LINE };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILENAME };

/* The items of the pools. Each begins with its key, and ids count from 1. */
struct pair {
	u64 key[2];
	u64 id;
};

struct mapping {
	struct pprof_mapping key;
	u64 id;
	bool has_functions, has_lines;
};

struct pprof {
	/* Each string is stored with its id after it, and each sample with its value. */
	struct waits_pool strings, samples;
	struct waits_pool types, mappings, locations, functions;
	/* The fields of the profile that are complete. They may come in any order. */
	struct strbuf done;
	/* The message that is being built, and a message nested in it. */
	struct strbuf outer, inner;
	bool failed;
};

static void put_varint(struct pprof *pprof, struct strbuf *to, u64 value)
{
	do {
		pprof->failed |= strbuf_addch(to, (value & 0x7f) | (value > 0x7f ? 0x80 : 0)) < 0;
		value >>= 7;
	} while (value);
}

/* A field that is missing reads as 0. */
static void put_number(struct pprof *pprof, struct strbuf *to, int field, u64 value)
{
	if (!value)
		return;

	put_varint(pprof, to, field << 3 | WIRE_VARINT);
	put_varint(pprof, to, value);
}

static void put_bytes(struct pprof *pprof, struct strbuf *to, int field, const void *bytes,
		      size_t size)
{
	put_varint(pprof, to, field << 3 | WIRE_BYTES);
	put_varint(pprof, to, size);
	pprof->failed |= strbuf_add(to, bytes, size) < 0;
}

static void end_inner(struct pprof *pprof, int field)
{
	put_bytes(pprof, &pprof->outer, field, pprof->inner.buf, pprof->inner.len);
	pprof->inner.len = 0;
}

static void end_outer(struct pprof *pprof, int field)
{
	put_bytes(pprof, &pprof->done, field, pprof->outer.buf, pprof->outer.len);
	pprof->outer.len = 0;
}

static void *findnew(struct pprof *pprof, struct waits_pool *pool, const void *key,
		     size_t key_size, size_t size)
{
	void *item = waits_pool__findnew(pool, key, key_size, size);

	pprof->failed |= !item;
	return item;
}

/* Find or add the item with @key, and return the u64 that is stored after the key. */
static u64 *findnew_word(struct pprof *pprof, struct waits_pool *pool, const void *key,
			 size_t key_size)
{
	size_t at = round_up(key_size, sizeof(u64));
	void *item = findnew(pprof, pool, key, key_size, at + sizeof(u64));

	return item ? item + at : NULL;
}

/* Readers may refuse strings that are not UTF-8, and print the rest, so sanitize each one. */
u64 pprof__string(struct pprof *pprof, const char *text)
{
	u64 *id = findnew_word(pprof, &pprof->strings, text, strlen(text) + 1);
	char *clean;

	if (!id || *id)
		return id ? *id - 1 : 0;

	clean = strdup(text);
	if (clean) {
		utf8_make_printable(clean);
		put_bytes(pprof, &pprof->done, PROFILE_STRING_TABLE, clean, strlen(clean));
	}
	pprof->failed |= !clean;
	free(clean);

	*id = pprof->strings.nr;
	return *id - 1;
}

struct pprof *pprof__new(void)
{
	struct pprof *pprof = zalloc(sizeof(*pprof));

	if (!pprof)
		return NULL;

	waits_pool__init(&pprof->strings);
	waits_pool__init(&pprof->samples);
	waits_pool__init(&pprof->types);
	waits_pool__init(&pprof->mappings);
	waits_pool__init(&pprof->locations);
	waits_pool__init(&pprof->functions);
	strbuf_init(&pprof->done, 0);
	strbuf_init(&pprof->outer, 0);
	strbuf_init(&pprof->inner, 0);

	/* The format requires the empty string at index 0. */
	pprof__string(pprof, "");
	return pprof;
}

void pprof__delete(struct pprof *pprof)
{
	if (!pprof)
		return;

	waits_pool__exit(&pprof->strings);
	waits_pool__exit(&pprof->samples);
	waits_pool__exit(&pprof->types);
	waits_pool__exit(&pprof->mappings);
	waits_pool__exit(&pprof->locations);
	waits_pool__exit(&pprof->functions);
	strbuf_release(&pprof->done);
	strbuf_release(&pprof->outer);
	strbuf_release(&pprof->inner);
	free(pprof);
}

static void put_value_type(struct pprof *pprof, int field, const struct pair *type)
{
	put_number(pprof, &pprof->outer, VALUE_TYPE_TYPE, type->key[0]);
	put_number(pprof, &pprof->outer, VALUE_TYPE_UNIT, type->key[1]);
	end_outer(pprof, field);
}

/* The first sample type is also the period type, which must match for profiles to be merged. */
u64 pprof__sample_type(struct pprof *pprof, const char *name, const char *unit)
{
	u64 key[2] = { pprof__string(pprof, name), pprof__string(pprof, unit) };
	struct pair *type = findnew(pprof, &pprof->types, key, sizeof(key), sizeof(*type));

	if (type && !type->id) {
		type->id = pprof->types.nr;
		put_value_type(pprof, PROFILE_SAMPLE_TYPE, type);
		if (type->id == 1)
			put_value_type(pprof, PROFILE_PERIOD_TYPE, type);
	}
	return type ? type->id : 0;
}

u64 pprof__mapping(struct pprof *pprof, const struct pprof_mapping *key)
{
	struct mapping *mapping = findnew(pprof, &pprof->mappings, key, sizeof(*key),
					  sizeof(*mapping));

	if (mapping && !mapping->id)
		mapping->id = pprof->mappings.nr;
	return mapping ? mapping->id : 0;
}

static u64 findnew_function(struct pprof *pprof, const struct pprof_line *line)
{
	u64 key[2] = { line->name, line->filename };
	struct pair *function = findnew(pprof, &pprof->functions, key, sizeof(key),
					sizeof(*function));

	if (function && !function->id) {
		function->id = pprof->functions.nr;
		put_number(pprof, &pprof->inner, FUNCTION_ID, function->id);
		put_number(pprof, &pprof->inner, FUNCTION_NAME, line->name);
		put_number(pprof, &pprof->inner, FUNCTION_SYSTEM_NAME, line->name);
		put_number(pprof, &pprof->inner, FUNCTION_FILENAME, line->filename);
		put_bytes(pprof, &pprof->done, PROFILE_FUNCTION, pprof->inner.buf,
			  pprof->inner.len);
		pprof->inner.len = 0;
	}
	return function ? function->id : 0;
}

/* Returns 0 if the location has not been added yet. */
u64 pprof__find_location(struct pprof *pprof, u64 mapping, u64 address)
{
	u64 key[2] = { mapping, address };
	const struct pair *location = waits_pool__find(&pprof->locations, key, sizeof(key));

	return location ? location->id : 0;
}

/* Each of @lines is inlined into the next. @mapping_id is 0 for an unmapped address. */
u64 pprof__add_location(struct pprof *pprof, u64 mapping_id, u64 address,
			const struct pprof_line *lines, unsigned int nr_lines)
{
	struct mapping *mapping = mapping_id ? pprof->mappings.items[mapping_id - 1] : NULL;
	u64 key[2] = { mapping_id, address };
	struct pair *location = findnew(pprof, &pprof->locations, key, sizeof(key),
					sizeof(*location));

	if (!location)
		return 0;

	location->id = pprof->locations.nr;
	put_number(pprof, &pprof->outer, LOCATION_ID, location->id);
	put_number(pprof, &pprof->outer, LOCATION_MAPPING_ID, mapping_id);
	put_number(pprof, &pprof->outer, LOCATION_ADDRESS, address);

	for (unsigned int i = 0; i < nr_lines; i++) {
		u64 function = findnew_function(pprof, &lines[i]);

		put_number(pprof, &pprof->inner, LINE_FUNCTION_ID, function);
		put_number(pprof, &pprof->inner, LINE_LINE, lines[i].line);
		end_inner(pprof, LOCATION_LINE);
		if (mapping) {
			mapping->has_functions = true;
			mapping->has_lines |= lines[i].line != 0;
		}
	}
	end_outer(pprof, PROFILE_LOCATION);
	return location->id;
}

static size_t sample_size(const struct pprof_sample *sample)
{
	return sizeof(*sample) + sample->nr * sizeof(sample->locations[0]);
}

void pprof__add_sample(struct pprof *pprof, const struct pprof_sample *sample, u64 value)
{
	u64 *sum = findnew_word(pprof, &pprof->samples, sample, sample_size(sample));

	if (sum)
		*sum += value;
}

void pprof__add_comment(struct pprof *pprof, const char *text)
{
	put_number(pprof, &pprof->done, PROFILE_COMMENT, pprof__string(pprof, text));
}

static void put_label(struct pprof *pprof, const char *key, int field, u64 value)
{
	if (!value)
		return;

	put_number(pprof, &pprof->inner, LABEL_KEY, pprof__string(pprof, key));
	put_number(pprof, &pprof->inner, field, value);
	end_inner(pprof, SAMPLE_LABEL);
}

static void put_sample(struct pprof *pprof, const struct pprof_sample *sample)
{
	for (u64 i = 0; i < sample->nr; i++)
		put_varint(pprof, &pprof->inner, sample->locations[i]);
	end_inner(pprof, SAMPLE_LOCATION_ID);

	/* A sample needs a value for every type. Its real value is stored after its key. */
	for (u64 type = 1; type <= pprof->types.nr; type++)
		put_varint(pprof, &pprof->inner,
			   type == sample->type ? sample->locations[sample->nr] : 0);
	end_inner(pprof, SAMPLE_VALUE);

	put_label(pprof, "thread", LABEL_STR, sample->thread);
	put_label(pprof, "wait", LABEL_STR, sample->wait);
	put_label(pprof, "pid", LABEL_NUM, sample->pid);
	put_label(pprof, "tid", LABEL_NUM, sample->tid);
	end_outer(pprof, PROFILE_SAMPLE);
}

static void put_mapping(struct pprof *pprof, const struct mapping *mapping)
{
	struct strbuf *to = &pprof->outer;

	put_number(pprof, to, MAPPING_ID, mapping->id);
	put_number(pprof, to, MAPPING_MEMORY_START, mapping->key.start);
	put_number(pprof, to, MAPPING_MEMORY_LIMIT, mapping->key.limit);
	put_number(pprof, to, MAPPING_FILE_OFFSET, mapping->key.offset);
	put_number(pprof, to, MAPPING_FILENAME, mapping->key.filename);
	put_number(pprof, to, MAPPING_BUILD_ID, mapping->key.build_id);

	/* Without these flags, a reader looks for the binary to symbolize the addresses itself. */
	put_number(pprof, to, MAPPING_HAS_FUNCTIONS, mapping->has_functions);
	put_number(pprof, to, MAPPING_HAS_FILENAMES, mapping->has_lines);
	put_number(pprof, to, MAPPING_HAS_LINE_NUMBERS, mapping->has_lines);
	put_number(pprof, to, MAPPING_HAS_INLINE_FRAMES, mapping->has_lines);
	end_outer(pprof, PROFILE_MAPPING);
}

static int write_gzip(int fd, const void *bytes, size_t size)
{
	__auto_type file = gzdopen(fd, "wb");
	size_t chunk;
	int err = 0;

	if (!file) {
		close(fd);
		return -ENOMEM;
	}

	errno = 0;
	for (size_t at = 0; !err && at < size; at += chunk) {
		chunk = min_t(size_t, size - at, 1 << 20);
		if (gzwrite(file, bytes + at, chunk) != (int)chunk)
			err = -errno ?: -EIO;
	}

	if (gzclose(file) != Z_OK && !err)
		err = -errno ?: -EIO;
	return err;
}

/* Finish the profile, write it to @fd and close @fd. Returns 0 or a negative error. */
int pprof__write(struct pprof *pprof, const struct pprof_summary *summary, int fd)
{
	/* Readers take the first mapping to be the main program. */
	if (summary->main_mapping)
		put_mapping(pprof, pprof->mappings.items[summary->main_mapping - 1]);

	for (size_t i = 0; i < pprof->mappings.nr; i++) {
		if (i + 1 != summary->main_mapping)
			put_mapping(pprof, pprof->mappings.items[i]);
	}

	for (size_t i = 0; i < pprof->samples.nr; i++)
		put_sample(pprof, pprof->samples.items[i]);

	put_number(pprof, &pprof->done, PROFILE_TIME_NANOS, summary->start_ns);
	put_number(pprof, &pprof->done, PROFILE_DURATION_NANOS, summary->duration_ns);
	if (summary->default_type) {
		const struct pair *type = pprof->types.items[summary->default_type - 1];

		put_number(pprof, &pprof->done, PROFILE_DEFAULT_SAMPLE_TYPE, type->key[0]);
	}

	if (!pprof->failed)
		return write_gzip(fd, pprof->done.buf, pprof->done.len);

	close(fd);
	return -ENOMEM;
}
