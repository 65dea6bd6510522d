// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/format/misses.h"

#include <errno.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>
#include <perf/event.h>

#include "ui/ui.h"
#include "util/debug.h"
#include "util/time-utils.h"

#define MAX_SENTENCE	256
#define WINDOW_COLUMNS	76

/* A sentence reads: @verb, the count, @noun, the time if it is known, and @rest. */
struct miss_text {
	const char *name;
	const char *verb;
	const char *noun;
	const char *rest;
};

static const struct miss_text texts[OFF_CPU_NR_MISSES] = {
	[OFF_CPU_MISS_SKIPPED] = { .name = "skipped" },
	[OFF_CPU_MISS_LOST] = {
		"lost", "lost ", "sample",
		"for lack of room in a ring. Raise --mmap-pages",
	},
	[OFF_CPU_MISS_SHORTENED] = {
		"shortened", "kept ", "sample",
		"with a shorter stack, for lack of room in a ring. Raise --mmap-pages",
	},
	[OFF_CPU_MISS_STACKLESS_REMAINDER] = {
		"stackless_remainder", "kept ", "sample",
		"of skipped sleeps with a thread but no stack. Raise --off-cpu-rate",
	},
	[OFF_CPU_MISS_PROGRAM] = {
		"program", "the kernel skipped ", "run",
		"of perf's BPF programs, so waits may be missing. Record again",
	},
	[OFF_CPU_MISS_TASK] = {
		"task", "the kernel had no memory to follow ", "task",
		"and all descendants. Free some memory, or record with -a",
	},
	[OFF_CPU_MISS_UNTIMED] = {
		"untimed", "left out ", "sleep",
		"that the kernel had no memory to time. Free some memory",
	},
	[OFF_CPU_MISS_CUT_FRAMES] = {
		"cut_frames", "", "stack",
		"Raise it with --call-graph fp,DEPTH and kernel.perf_event_max_stack",
	},
	[OFF_CPU_MISS_STACKLESS_UNFINISHED] = {
		"stackless_unfinished", "kept ", "unfinished sleep",
		"without a user stack. Reading one needs x86-64 or a 64-bit arm64 program, a stack in anonymous memory, and a process that is not holding its mmap lock",
	},
	[OFF_CPU_MISS_CUT_DUMP] = {
		"cut_dump", "", "unfinished sleep",
		"had more stack than was dumped. If callers are missing, raise the size in --call-graph",
	},
	[OFF_CPU_MISS_SUM_FULL] = {
		"sum_full", "lost ", "sleep",
		"as the table of sums was full. Record without --off-cpu-thresh, or fewer tasks",
	},
	[OFF_CPU_MISS_SUM_STACKLESS] = {
		"sum_stackless", "summed ", "sleep",
		"without a stack, as the table of stacks had no place for it. Record without --off-cpu-thresh",
	},
	[OFF_CPU_MISS_SUM_CUT_FRAMES] = {
		"sum_cut_frames", "", "stack",
		"Record without --off-cpu-thresh for deeper stacks",
	},
	[OFF_CPU_MISS_SUM_UNFINISHED] = {
		"sum_unfinished", "left out ", "sleep",
		"that had not ended when the recording did. Record without --off-cpu-thresh to see such sleeps",
	},
	[OFF_CPU_MISS_SUM_BEGAN_BEFORE] = {
		"sum_began_before", "left out ", "sleep",
		"that had begun before the recording. Record without --off-cpu-thresh to see such sleeps",
	},
	[OFF_CPU_MISS_WRAPPED_RING] = {
		"wrapped_ring", "", "ring",
		"wrapped, so threads cover different spans of time. Raise --mmap-pages",
	},
	[OFF_CPU_MISS_STEP] = {
		"step", "lost ", "record",
		"of who waited for whom, as perf did not keep up. Lower --off-cpu-rate",
	},
	[OFF_CPU_MISS_WAKER_STACK] = {
		"waker_stack", "kept ", "sample",
		"without the waker's stack, for lack of room in a ring. Raise --mmap-pages",
	},
	[OFF_CPU_MISS_COMMAND] = {
		"command", "left out ", "command line",
		"for lack of room, or because a process kept its mappings locked. Record fewer processes",
	},
	[OFF_CPU_MISS_UNPRIVILEGED] = {
		"unprivileged", "took ", "sample",
		"without kernel stacks, or the names of other tasks that woke them or had their CPU. Those need root",
	},
	[OFF_CPU_MISS_SHORT_COMMAND] = {
		"short_command", "left out ", "command line",
		"of programs that ended before perf could read it. To have all needs root",
	},
};

static const struct miss_text unknown_text = {
	"unknown", "the file counts ", "omission",
	"of a kind that this perf does not know. Read it with the perf that recorded it",
};

/* The counters are read while BPF updates them, so one may seem to have decreased. */
static u64 since(u64 now, u64 earlier)
{
	return now > earlier ? now - earlier : 0;
}

/* Subtract the @earlier totals from @misses. */
void off_cpu_misses__subtract(struct off_cpu_misses *misses, const struct off_cpu_misses *earlier)
{
	misses->sleeps = since(misses->sleeps, earlier->sleeps);
	for (int kind = 0; kind < OFF_CPU_NR_MISSES; kind++) {
		misses->of[kind].count = since(misses->of[kind].count, earlier->of[kind].count);
		misses->of[kind].ns = since(misses->of[kind].ns, earlier->of[kind].ns);
	}
}

/* @kind is OFF_CPU_NR_MISSES for the unknown ones. Returns the length, which is 0 for none. */
static int describe(const struct off_cpu_misses *misses, int kind, char *buf, size_t size)
{
	bool known = kind < OFF_CPU_NR_MISSES;
	const struct off_cpu_miss_total *total = known ? &misses->of[kind] : &misses->unknown;
	const struct miss_text *text = known ? &texts[kind] : &unknown_text;
	int len;

	if (!total->count && !total->ns)
		return 0;

	len = scnprintf(buf, size, "off-cpu: %s%llu %s%s", text->verb,
			(unsigned long long)total->count, text->noun, total->count == 1 ? "" : "s");
	if (total->ns)
		len += scnprintf(buf + len, size - len, ", worth %.3f ms,",
				 (double)total->ns / NSEC_PER_MSEC);
	if (kind == OFF_CPU_MISS_CUT_FRAMES || kind == OFF_CPU_MISS_SUM_CUT_FRAMES)
		len += scnprintf(buf + len, size - len, " reached the limit of %llu frames.",
				 (unsigned long long)misses->max_frames);

	len += scnprintf(buf + len, size - len, " %s", text->rest);
	if (kind == OFF_CPU_MISS_WRAPPED_RING && misses->complete_from) {
		char from[32];

		timestamp__scnprintf_nsec(misses->complete_from, from, sizeof(from));
		len += scnprintf(buf + len, size - len,
				 ", or select the span that is complete with --time '%s,'", from);
	}
	return len + scnprintf(buf + len, size - len, ".\n");
}

/* The TUI does not break the lines of a window, even if they are wider than the screen. */
static char *break_lines(char *text)
{
	char *line = text, *space = NULL;

	for (char *pos = text; *pos; pos++) {
		if (*pos == '\n') {
			line = pos + 1;
		} else if (*pos == ' ') {
			space = pos;
		} else if (pos - line >= WINDOW_COLUMNS && space && space > line) {
			*space = '\n';
			line = space + 1;
		}
	}
	return text;
}

/* Whether the count of @kind says nothing of how many samples it concerns. */
bool off_cpu_miss__is_unbounded(int kind)
{
	return kind == OFF_CPU_MISS_TASK || kind == OFF_CPU_MISS_WRAPPED_RING ||
	       kind == OFF_CPU_NR_MISSES;
}

/* Print a line for each kind of miss that has occurred, to @least samples or more. */
void off_cpu_misses__print(const struct off_cpu_misses *misses, u64 least)
{
	u64 skipped = misses->of[OFF_CPU_MISS_SKIPPED].count;
	char lines[(OFF_CPU_NR_MISSES + 1) * MAX_SENTENCE];
	int len = 0;

	/* Skipping sleeps is the budget's job, so this is not a warning. */
	if (skipped && !least)
		pr_info("off-cpu: sampled %llu of %llu sleeps, so the split of a thread's time among its stacks is an estimate. Raise --off-cpu-rate to sample more.\n",
			(unsigned long long)since(misses->sleeps, skipped),
			(unsigned long long)misses->sleeps);

	for (int kind = OFF_CPU_MISS_SKIPPED + 1; kind <= OFF_CPU_NR_MISSES; kind++) {
		if (off_cpu_miss__is_unbounded(kind) ? least != ~0ULL :
						       misses->of[kind].count >= least)
			len += describe(misses, kind, lines + len, MAX_SENTENCE);
	}

	/* The TUI would show pr_warning() on its bottom line, and for a moment only. */
	if (len && use_browser > 0)
		ui__warning("%s", break_lines(lines));
	else if (len)
		pr_warning("%s", lines);
}

#define ENTRIES_OFFSET	offsetof(struct perf_record_event_update, misses.entries)

/* Returns a record for the event with that @id, which the caller has to free, or NULL. */
union perf_event *off_cpu_misses__new_event(const struct off_cpu_misses *misses, u64 id)
{
	size_t size = ENTRIES_OFFSET + OFF_CPU_NR_MISSES * sizeof(struct perf_record_miss_entry);
	struct perf_record_event_update *update = zalloc(size);

	if (!update)
		return NULL;

	update->header.type = PERF_RECORD_EVENT_UPDATE;
	update->header.size = size;
	update->type = PERF_EVENT_UPDATE__OFF_CPU_MISSES;
	update->id = id;
	update->misses.sleeps = misses->sleeps;
	update->misses.max_frames = misses->max_frames;
	update->misses.complete_from = misses->complete_from;
	update->misses.nr = OFF_CPU_NR_MISSES;
	for (int kind = 0; kind < OFF_CPU_NR_MISSES; kind++) {
		update->misses.entries[kind].count = misses->of[kind].count;
		update->misses.entries[kind].ns = misses->of[kind].ns;
	}
	return (union perf_event *)update;
}

/* Replace @misses with those in @event. Returns 0, or -EFAULT if that is too short. */
int off_cpu_misses__parse(struct off_cpu_misses *misses, const union perf_event *event)
{
	const struct perf_record_event_update_misses *in = &event->event_update.misses;
	size_t size = event->header.size;

	if (size < ENTRIES_OFFSET || in->nr > (size - ENTRIES_OFFSET) / sizeof(in->entries[0]))
		return -EFAULT;

	*misses = (struct off_cpu_misses){
		.sleeps = in->sleeps,
		.max_frames = in->max_frames,
		.complete_from = in->complete_from,
	};
	for (u64 kind = 0; kind < in->nr; kind++) {
		struct off_cpu_miss_total *total =
			kind < OFF_CPU_NR_MISSES ? &misses->of[kind] : &misses->unknown;

		total->count += in->entries[kind].count;
		total->ns += in->entries[kind].ns;
	}
	return 0;
}

static size_t fprintf_total(const struct off_cpu_miss_total *total, const char *name, FILE *fp)
{
	if (!total->count && !total->ns)
		return 0;

	return fprintf(fp, "... %s: %llu, %llu ns\n", name, (unsigned long long)total->count,
		       (unsigned long long)total->ns);
}

/* For a dump of the raw trace. */
size_t off_cpu_misses__fprintf_event(const union perf_event *event, FILE *fp)
{
	struct off_cpu_misses misses;
	size_t ret;

	if (off_cpu_misses__parse(&misses, event))
		return fprintf(fp, "... off-cpu misses: (truncated)\n");

	ret = fprintf(fp, "... off-cpu misses: of %llu sleeps, with up to %llu frames\n",
		      (unsigned long long)misses.sleeps, (unsigned long long)misses.max_frames);
	if (misses.complete_from)
		ret += fprintf(fp, "... complete from: %llu\n",
			       (unsigned long long)misses.complete_from);
	for (int kind = 0; kind < OFF_CPU_NR_MISSES; kind++)
		ret += fprintf_total(&misses.of[kind], texts[kind].name, fp);

	return ret + fprintf_total(&misses.unknown, unknown_text.name, fp);
}
