// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/read/command.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include <linux/kernel.h>
#include <perf/event.h>

#include "util/strlist.h"
#include "util/utf8.h"

#define WORDS_OFFSET	offsetof(struct perf_record_event_update, command.words)
#define CUT_MARK	"[...]"
#define MAX_COMM_BYTES	15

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

/* How much of @name is the word at @text, or 0 if that word is something else. */
static size_t match_name(const char *text, const char *name)
{
	size_t len = 0;

	while (name[len] && name[len] == text[len])
		len++;

	/* A title such as "sshd: user@pts/0" has a colon after the name. */
	if (!name[len] && (!text[len] || text[len] == ' ' || text[len] == ':'))
		return len;

	/* The kernel cuts the name of a thread short. A directory is not the program. */
	return len >= MAX_COMM_BYTES && text[len + strcspn(text + len, " /")] != '/' ? len : 0;
}

/* Find the first word in @text that is one of @names, and return its length or 0. */
static size_t find_program(const char *text, struct strlist *names, const char **program)
{
	size_t len = 0;

	for (const char *at = text; *at && !len; at++) {
		struct str_node *name;

		if (at > text && at[-1] != ' ' && at[-1] != '/')
			continue;

		*program = at;
		strlist__for_each_entry(name, names)
			len = max(len, match_name(at, name->s));
	}
	return len;
}

/*
 * Cut the command line in @event down to the name of the program. A process can write anything
 * over its arguments, so no word is safe because of its place. Only text from @names is kept.
 *
 * @event must be in a buffer of PERF_SAMPLE_MAX_SIZE bytes. Returns 1, or 0 if the line has
 * none of @names and must be left out, or -EFAULT if it is damaged.
 */
int off_cpu_command__redact(union perf_event *event, struct strlist *names)
{
	struct perf_record_event_update_command *line = &event->event_update.command;
	struct off_cpu_command command;
	const char *name;
	size_t len;

	if (off_cpu_command__parse(event, &command) != 1)
		return -EFAULT;

	len = find_program(command.text, names, &name);
	if (!len)
		return 0;

	line->omitted = name[len] || line->omitted;
	line->size = len + 1;
	line->cut_at = line->size;
	event->header.size = WORDS_OFFSET + round_up(line->size, sizeof(u64));
	memset(line->words, 0, event->header.size - WORDS_OFFSET);
	for (size_t at = 0; at < len; at++)
		line->words[at / sizeof(u64)] |= (u64)(u8)name[at] << (at % sizeof(u64) * 8);
	return 1;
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
