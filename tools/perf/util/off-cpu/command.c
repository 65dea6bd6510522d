// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/command.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include <linux/kernel.h>
#include <perf/event.h>

#include "util/utf8.h"

#define WORDS_OFFSET	offsetof(struct perf_record_event_update, command.words)
#define CUT_MARK	"[...]"

/* A newer perf may record a longer line than this one has room for. */
#define MAX_BYTES	(OFF_CPU_COMMAND_SIZE - 2 * sizeof(CUT_MARK))

static char *unpack(char *text, const __u64 *words, u64 from, u64 to)
{
	for (u64 at = from; at < to; at++) {
		u8 byte = words[at / sizeof(*words)] >> (at % sizeof(*words) * 8);

		/* An argument may be a script of several lines. */
		*text++ = !byte || byte == '\n' || byte == '\t' ? ' ' : byte;
	}
	return text;
}

/*
 * @event may be any PERF_RECORD_EVENT_UPDATE. Returns 1 if it is a command line, 0 if it
 * is not, and -EFAULT if it is damaged.
 */
int off_cpu_command__parse(const union perf_event *event, struct off_cpu_command *command)
{
	const struct perf_record_event_update_command *line = &event->event_update.command;
	char *end = command->text;
	u64 size, cut_at;

	if (event->event_update.type != PERF_EVENT_UPDATE__OFF_CPU_COMMAND)
		return 0;
	if (event->header.size < WORDS_OFFSET || line->pid > INT32_MAX ||
	    line->size > round_down(event->header.size - WORDS_OFFSET, sizeof(u64)) ||
	    line->cut_at > line->size)
		return -EFAULT;

	size = min_t(u64, line->size, MAX_BYTES);
	cut_at = min_t(u64, line->cut_at, size);

	end = unpack(end, line->words, 0, cut_at);
	if (line->omitted)
		end = stpcpy(end, CUT_MARK);
	end = unpack(end, line->words, cut_at, size);
	if (size < line->size)
		end = stpcpy(end, CUT_MARK);

	/* A process that sets its title pads it. */
	while (end > command->text && end[-1] == ' ')
		end--;
	*end = '\0';
	utf8_make_printable(command->text);

	command->pid = line->pid;
	command->time = line->time;
	return 1;
}

static u8 byte_at(const __u64 *words, size_t at)
{
	return words[at / sizeof(*words)] >> (at % sizeof(*words) * 8);
}

/*
 * Find the name of the program in @text, the parsed form of @line, and return its length. A
 * directory may have spaces in its name, and a process title has spaces between its arguments.
 * Where that leaves doubt, the length is 0.
 */
static size_t find_program(const struct perf_record_event_update_command *line, const char *text,
			   const char **name)
{
	u64 before_cut = line->omitted ? line->cut_at : line->size;
	size_t known = min_t(u64, before_cut, MAX_BYTES);
	size_t first = 0, word = strcspn(text, " ");
	const char *slash;
	bool has_arguments;

	while (first < known && byte_at(line->words, first))
		first++;
	has_arguments = first + 1 < known && byte_at(line->words, first + 1);

	/* A title such as "sshd: user@pts/0". */
	if (word && word < first && text[word - 1] == ':' && !memchr(text, '/', word))
		first = word;

	slash = memrchr(text, '/', min(first, strlen(text)));
	*name = slash ? slash + 1 : text;
	if ((first == known && line->omitted) || (*name > text + word && !has_arguments))
		return 0;

	return min(strcspn(*name, " "), (size_t)(text + first - *name));
}

/*
 * Cut the command line in @event down to the name of the program, without its directory.
 * Returns 0, or -EFAULT if it is damaged.
 */
int off_cpu_command__redact(union perf_event *event)
{
	struct perf_record_event_update_command *line = &event->event_update.command;
	struct off_cpu_command command;
	const char *name;
	size_t len;
	bool more;

	if (off_cpu_command__parse(event, &command) != 1)
		return -EFAULT;

	len = find_program(line, command.text, &name);
	more = name[len] || line->omitted;

	/* The NUL after the name stays, if there was one. */
	line->omitted = more;
	line->size = min_t(u64, len + 1, line->size);
	line->cut_at = line->size;
	event->header.size = WORDS_OFFSET + round_up(line->size, sizeof(u64));
	memset(line->words, 0, event->header.size - WORDS_OFFSET);
	for (size_t at = 0; at < len; at++)
		line->words[at / sizeof(u64)] |= (u64)(u8)name[at] << (at % sizeof(u64) * 8);
	return 0;
}

/* For a dump of the raw trace. */
size_t off_cpu_command__fprintf_event(const union perf_event *event, FILE *fp)
{
	struct off_cpu_command command;

	if (off_cpu_command__parse(event, &command) != 1)
		return fprintf(fp, "... command: (damaged)\n");

	return fprintf(fp, "... command of %u since %llu: %s\n", command.pid,
		       (unsigned long long)command.time, command.text);
}
