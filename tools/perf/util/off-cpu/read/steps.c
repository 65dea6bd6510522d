// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/read/steps.h"

#include <errno.h>
#include <stddef.h>

#include <linux/kernel.h>
#include <perf/event.h>

#include "off-cpu/read/sample.h"

#define WORDS_OFFSET	offsetof(struct perf_record_event_update, steps.words)

/*
 * Visit the steps in @event, which may be any PERF_RECORD_EVENT_UPDATE. Returns 0, -EFAULT
 * if the record is damaged, or the first result of @visit that is not 0.
 */
int off_cpu_steps__for_each(const union perf_event *event,
			    int (*visit)(void *arg, const struct off_cpu_step *step), void *arg)
{
	const struct perf_record_event_update_steps *steps = &event->event_update.steps;
	u64 nr_words, stride;
	int err = 0;

	if (event->event_update.type != PERF_EVENT_UPDATE__OFF_CPU_STEPS)
		return 0;
	if (event->header.size < WORDS_OFFSET)
		return -EFAULT;

	/* A later version may add words to a step. */
	nr_words = (event->header.size - WORDS_OFFSET) / sizeof(u64);
	stride = steps->words_per_step;
	if (stride < sizeof(struct off_cpu_step) / sizeof(u64) || nr_words % stride)
		return -EFAULT;

	for (u64 at = 0; !err && at < nr_words; at += stride)
		err = visit(arg, (const struct off_cpu_step *)&steps->words[at]);
	return err;
}

struct dump {
	FILE *fp;
	size_t printed;
};

static int dump_step(void *arg, const struct off_cpu_step *step)
{
	static const char * const kinds[] = {
		"?", "wait", "turn", "exit", "last-turn", "birth", "level", "window", "clock",
		"skipped", "round", "call",
	};
	unsigned int kind = off_cpu_step__kind(step);
	struct dump *dump = arg;

	dump->printed += fprintf(dump->fp, "... %s %#llx %u/%u level %u: %llu %llu %llu link %#llx",
				 kinds[kind < ARRAY_SIZE(kinds) ? kind : 0],
				 (unsigned long long)step->id, off_cpu_step__pid(step),
				 off_cpu_step__tid(step), off_cpu_step__level(step),
				 (unsigned long long)step->start, (unsigned long long)step->woken,
				 (unsigned long long)step->end, (unsigned long long)step->link);
	if (kind == OFF_CPU_STEP_WAIT || kind == OFF_CPU_STEP_ROUND)
		dump->printed += fprintf(dump->fp, " %s %s site %#x",
					 off_cpu_state__name(off_cpu_step__state(step)),
					 off_cpu_cause__name(off_cpu_step__cause(step)),
					 off_cpu_step__site(step));
	else if (kind == OFF_CPU_STEP_SKIPPED)
		dump->printed += fprintf(dump->fp, " waits %llu site %#x",
					 (unsigned long long)step->link, off_cpu_step__site(step));
	dump->printed += fprintf(dump->fp, "\n");
	return 0;
}

/* For a dump of the raw trace. */
size_t off_cpu_steps__fprintf_event(const union perf_event *event, FILE *fp)
{
	struct dump dump = { .fp = fp };

	if (off_cpu_steps__for_each(event, dump_step, &dump))
		return fprintf(fp, "... off-cpu steps: (damaged)\n");

	return dump.printed;
}
