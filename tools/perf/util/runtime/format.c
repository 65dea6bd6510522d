// SPDX-License-Identifier: GPL-2.0
#include "runtime/format.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include <linux/kernel.h>
#include <perf/event.h>

#include "util/utf8.h"

#define WORDS_OFFSET	offsetof(struct perf_record_event_update, function.words)
#define FRAMES_OFFSET	offsetof(struct perf_record_event_update, goroutines.frames)

static void pack(__u64 *words, size_t at, const char *text, size_t size)
{
	for (size_t end = at + size; at < end; at++)
		words[at / sizeof(*words)] |= (u64)(u8)*text++ << (at % sizeof(*words) * 8);
}

static void unpack(char text[RUNTIME_TEXT_SIZE], const __u64 *words, size_t at, size_t size)
{
	size = min_t(size_t, size, RUNTIME_TEXT_SIZE - 1);
	for (size_t i = 0; i < size; i++, at++)
		text[i] = words[at / sizeof(*words)] >> (at % sizeof(*words) * 8);
	text[size] = '\0';
	utf8_make_printable(text);
}

void runtime_function__build(union perf_event *event, u64 address, const char *name,
			     const char *file)
{
	struct perf_record_event_update *update = &event->event_update;
	size_t name_size = strnlen(name, RUNTIME_TEXT_SIZE - 1);
	size_t file_size = strnlen(file, RUNTIME_TEXT_SIZE - 1);
	size_t size = WORDS_OFFSET + round_up(name_size + file_size, sizeof(u64));

	memset(update, 0, size);
	update->header.type = PERF_RECORD_EVENT_UPDATE;
	update->header.size = size;
	update->type = PERF_EVENT_UPDATE__RUNTIME_FUNCTION;
	update->function.address = address;
	update->function.name_size = name_size;
	update->function.file_size = file_size;
	pack(update->function.words, 0, name, name_size);
	pack(update->function.words, name_size, file, file_size);
}

/*
 * @event may be any PERF_RECORD_EVENT_UPDATE. Returns 1 if it names a function, 0 if it
 * does not, and -EFAULT if it is damaged.
 */
int runtime_function__parse(const union perf_event *event, struct runtime_function *function)
{
	const struct perf_record_event_update_function *raw = &event->event_update.function;
	size_t room = round_down(event->header.size - WORDS_OFFSET, sizeof(u64));

	if (event->event_update.type != PERF_EVENT_UPDATE__RUNTIME_FUNCTION)
		return 0;
	if (event->header.size < WORDS_OFFSET || raw->name_size > room ||
	    raw->file_size > room - raw->name_size || (raw->address & RUNTIME_LINE_MASK))
		return -EFAULT;

	/* A later version may know more runtimes. */
	if (!is_runtime_address(raw->address))
		return 0;

	function->address = raw->address;
	unpack(function->name, raw->words, 0, raw->name_size);
	unpack(function->file, raw->words, raw->name_size, raw->file_size);
	return 1;
}

/* The part of @path that says which file of which library it is, and not who has it or where. */
static const char *public_part(const char *path)
{
	static const char * const libraries[] = {
		"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "/pkg/mod/",
	};
	const char *found = NULL;

	for (size_t i = 0; !found && i < ARRAY_SIZE(libraries); i++)
		found = strstr(path, libraries[i]);
	if (found)
		return found;

	found = strrchr(path, '/');
	return found ? found + 1 : path;
}

/* Take the directories out of the function in @event. Returns as runtime_function__parse(). */
int runtime_function__redact(union perf_event *event)
{
	struct runtime_function function;
	int ret = runtime_function__parse(event, &function);

	if (ret > 0)
		runtime_function__build(event, function.address, function.name,
					public_part(function.file));
	return ret;
}

/* Returns 0 for any other PERF_RECORD_EVENT_UPDATE, and -EFAULT for a damaged record. */
int goroutines__nr_frames(const union perf_event *event)
{
	int nr = ((int)event->header.size - (int)FRAMES_OFFSET) / (int)sizeof(u64);

	if (event->event_update.type != PERF_EVENT_UPDATE__GOROUTINES)
		return 0;

	return nr > 0 && event->header.size % sizeof(u64) == 0 ? nr : -EFAULT;
}

/* For a dump of the raw trace. */
size_t runtime__fprintf_event(const union perf_event *event, FILE *fp)
{
	const struct perf_record_event_update_goroutines *raw = &event->event_update.goroutines;
	int nr = goroutines__nr_frames(event);
	struct runtime_function function;
	size_t ret;

	if (runtime_function__parse(event, &function) > 0)
		return fprintf(fp, "... function %#llx: %s in %s\n",
			       (unsigned long long)function.address, function.name, function.file);
	if (nr <= 0)
		return fprintf(fp, "... (damaged, or of an unknown runtime)\n");

	ret = fprintf(fp, "... %llu goroutines of %llu for %llu ns up to %llu, flags %#llx:",
		      (unsigned long long)raw->count, (unsigned long long)raw->pid,
		      (unsigned long long)raw->period, (unsigned long long)raw->time,
		      (unsigned long long)raw->flags);
	for (int i = 0; i < nr; i++)
		ret += fprintf(fp, " %llx", (unsigned long long)raw->frames[i]);
	return ret + fprintf(fp, "\n");
}
