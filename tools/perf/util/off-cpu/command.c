// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/command.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include <linux/kernel.h>
#include <perf/event.h>

#define WORDS_OFFSET	offsetof(struct perf_record_event_update, command.words)
#define CUT_MARK	"[...]"

/* A later version may keep more of a line than there is room for. */
#define MAX_BYTES	(OFF_CPU_COMMAND_SIZE - 2 * sizeof(CUT_MARK))

static char *unpack(char *text, const __u64 *words, u64 from, u64 to)
{
	for (u64 at = from; at < to; at++) {
		u8 byte = words[at / sizeof(*words)] >> (at % sizeof(*words) * 8);

		*text++ = !byte ? ' ' : byte < ' ' || byte == 0x7f ? '?' : byte;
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

	command->pid = line->pid;
	command->time = line->time;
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
