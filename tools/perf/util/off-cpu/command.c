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

/* A later version may keep more of a line than there is room for. */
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

/*
 * Cut the command line in @event down to the name of the program, without its directory.
 * A title has spaces in place of the NULs. Returns 0, or -EFAULT if it is damaged.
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

	len = strcspn(command.text, " ");
	more = command.text[len] || line->omitted;
	/* After a cut comes the end of some argument. */
	if (line->omitted)
		len = min_t(u64, len, line->cut_at);
	len = min_t(u64, len, line->size);

	name = memrchr(command.text, '/', len);
	name = name ? name + 1 : command.text;
	len -= name - command.text;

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
