// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/step-batch.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "off-cpu/format/steps.h"
#include "off-cpu/recorder.h"
#include "util/cpumap.h"
#include "util/event.h"
#include "util/evsel.h"
#include "util/record.h"

#define EMPTY_BATCH	offsetof(struct perf_record_event_update, steps.words)
#define FULL_BATCH	(EMPTY_BATCH + 1024 * sizeof(struct off_cpu_step))

/* The rate of steps follows from that of samples. Cap it, as all CPUs share one buffer and lock. */
#define STEPS_PER_SAMPLE	2
#define MAX_STEP_CPUS		8

/* The steps a second that a recorder aims at. */
u64 off_cpu__step_rate(const struct record_opts *opts)
{
	return (u64)STEPS_PER_SAMPLE * opts->off_cpu_rate *
	       min_t(int, cpu__max_present_cpu().cpu, MAX_STEP_CPUS);
}

int off_cpu_step_batch__init(struct off_cpu_step_batch *batch, struct off_cpu *off_cpu)
{
	union perf_event *event = zalloc(FULL_BATCH);

	if (!event)
		return -ENOMEM;

	event->header.type = PERF_RECORD_EVENT_UPDATE;
	event->header.size = EMPTY_BATCH;
	event->event_update.type = PERF_EVENT_UPDATE__OFF_CPU_STEPS;
	event->event_update.steps.words_per_step = sizeof(struct off_cpu_step) / sizeof(u64);
	*batch = (struct off_cpu_step_batch){ off_cpu, event };
	return 0;
}

void off_cpu_step_batch__exit(struct off_cpu_step_batch *batch)
{
	zfree(&batch->event);
}

int off_cpu_step_batch__flush(struct off_cpu_step_batch *batch)
{
	const struct off_cpu_writer *writer = &batch->off_cpu->writer;
	union perf_event *event = batch->event;
	int err;

	if (event->header.size == EMPTY_BATCH)
		return 0;

	event->event_update.id = batch->off_cpu->evsel->core.id[0];
	err = writer->write(writer->arg, event);
	event->header.size = EMPTY_BATCH;
	return err;
}

int off_cpu_step_batch__add(struct off_cpu_step_batch *batch, const struct off_cpu_step *step)
{
	union perf_event *event = batch->event;

	memcpy((void *)event + event->header.size, step, sizeof(*step));
	event->header.size += sizeof(*step);
	return event->header.size == FULL_BATCH ? off_cpu_step_batch__flush(batch) : 0;
}
