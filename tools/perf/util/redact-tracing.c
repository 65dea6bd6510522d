// SPDX-License-Identifier: GPL-2.0
/* perf inject --redact, for the tracing data that comes with tracepoints. */
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "util/debug.h"
#include "util/redact.h"

/* A position in the tracing data, which trace-event-info.c writes. */
struct tracing_cursor {
	u8 *at, *end;
	bool big_endian, damaged;
};

static u8 *take_bytes(struct tracing_cursor *cursor, u64 size)
{
	cursor->damaged |= size > (u64)(cursor->end - cursor->at);
	if (cursor->damaged)
		return NULL;

	cursor->at += size;
	return cursor->at - size;
}

static u64 take_number(struct tracing_cursor *cursor, int size)
{
	const u8 *bytes = take_bytes(cursor, size);
	u64 number = 0;

	for (int i = 0; bytes && i < size; i++)
		number = number << 8 | bytes[cursor->big_endian ? i : size - 1 - i];
	return number;
}

static const char *take_string(struct tracing_cursor *cursor)
{
	size_t len = strnlen((char *)cursor->at, cursor->end - cursor->at);

	return (char *)take_bytes(cursor, len + 1);
}

static void skip_formats(struct tracing_cursor *cursor)
{
	for (u32 nr = take_number(cursor, 4); nr && !cursor->damaged; nr--)
		take_bytes(cursor, take_number(cursor, 8));
}

/*
 * The tracing data ends with ftrace's saved_cmdlines, which names threads from all over the
 * machine, recorded or not. Clear that in place. Returns 0, or -EINVAL after a message.
 */
int redact__tracing_data(void *data, size_t size)
{
	struct tracing_cursor cursor = { .at = data, .end = data + size };
	const char *version;
	u64 names_size;
	u8 *names;

	/* The magic, the version, the byte order, and the sizes of a long and of a page. */
	take_bytes(&cursor, 10);
	version = take_string(&cursor);
	cursor.big_endian = take_number(&cursor, 1);
	take_bytes(&cursor, 1 + 4);
	if (version && strcmp(version, "0.6") < 0)
		return 0;

	/* header_page and header_event. */
	for (int i = 0; i < 2; i++) {
		take_string(&cursor);
		take_bytes(&cursor, take_number(&cursor, 8));
	}

	/* The events of ftrace, and then those of each subsystem. */
	skip_formats(&cursor);
	for (u32 nr = take_number(&cursor, 4); nr && !cursor.damaged; nr--) {
		take_string(&cursor);
		skip_formats(&cursor);
	}

	/* kallsyms and printk_formats. */
	for (int i = 0; i < 2; i++)
		take_bytes(&cursor, take_number(&cursor, 4));

	names_size = take_number(&cursor, 8);
	names = take_bytes(&cursor, names_size);
	if (!names) {
		pr_err("The formats of the tracepoints are damaged or cut short. Record again.\n");
		return -EINVAL;
	}
	memset(names, 0, names_size);
	return 0;
}
