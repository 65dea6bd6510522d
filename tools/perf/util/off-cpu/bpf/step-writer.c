// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/bpf/step-writer.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include <bpf/libbpf.h>
#include <linux/compiler.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "off-cpu/bpf/clock.h"
#include "off-cpu/bpf/recorder.h"
#include "off-cpu/format/steps.h"
#include "util/event.h"
#include "util/evsel.h"

#define EMPTY_BATCH	offsetof(struct perf_record_event_update, steps.words)
#define FULL_BATCH	(EMPTY_BATCH + 1024 * sizeof(struct off_cpu_step))

static int flush(struct off_cpu_step_writer *writer)
{
	const struct off_cpu_writer *output = &writer->off_cpu->writer;
	union perf_event *batch = writer->batch;
	int err;

	if (batch->header.size == EMPTY_BATCH)
		return 0;

	batch->event_update.id = writer->off_cpu->evsel->core.id[0];
	err = output->write(output->arg, batch);
	batch->header.size = EMPTY_BATCH;
	return err;
}

static int add_step(void *arg, void *step, size_t size)
{
	struct off_cpu_step_writer *writer = arg;
	union perf_event *batch = writer->batch;

	memcpy((void *)batch + batch->header.size, step, size);
	batch->header.size += size;
	return batch->header.size == FULL_BATCH ? flush(writer) : 0;
}

static int add_own_step(struct off_cpu_step_writer *writer, enum off_cpu_step_kind kind,
			u64 start, u64 end)
{
	struct off_cpu_step step = {
		.what = off_cpu_step__pack(kind, writer->span_level, 0, 0, 0),
		.start = start,
		.end = end,
	};

	return add_step(writer, &step, sizeof(step));
}

int off_cpu_step_writer__init(struct off_cpu_step_writer *writer, struct bpf_map *map)
{
	writer->batch = zalloc(FULL_BATCH);
	if (!writer->batch)
		return -ENOMEM;

	writer->batch->header.type = PERF_RECORD_EVENT_UPDATE;
	writer->batch->header.size = EMPTY_BATCH;
	writer->batch->event_update.type = PERF_EVENT_UPDATE__OFF_CPU_STEPS;
	writer->batch->event_update.steps.words_per_step =
		sizeof(struct off_cpu_step) / sizeof(u64);

	writer->ring = ring_buffer__new(bpf_map__fd(map), add_step, writer, /*opts=*/NULL);
	return writer->ring ? off_cpu__poll(writer->off_cpu, bpf_map__fd(map)) : -errno;
}

void off_cpu_step_writer__exit(struct off_cpu_step_writer *writer)
{
	ring_buffer__free(writer->ring);
	zfree(&writer->batch);
}

/* The span's first steps are written at the next read, by which time there may be a new file. */
void off_cpu_step_writer__start_span(struct off_cpu_step_writer *writer, u64 start)
{
	writer->span_start = start;
	writer->span_level = writer->ring ? READ_ONCE(writer->state->level) : 0;
	writer->span_is_new = true;
	writer->next_clock = 0;
}

static int add_clock(struct off_cpu_step_writer *writer)
{
	__u64 now;
	s64 offset;
	int err = off_cpu_clocks__read_bpf(writer->clocks, &now);

	if (err || now < writer->next_clock)
		return err;

	writer->next_clock = now + NSEC_PER_SEC;
	return off_cpu_clocks__exact_offset(writer->clocks, &offset) ?:
	       add_own_step(writer, OFF_CPU_STEP_CLOCK, now, now + offset);
}

int off_cpu_step_writer__read(struct off_cpu_step_writer *writer)
{
	int ret = 0;

	if (!writer->ring)
		return 0;

	if (writer->span_is_new)
		ret = add_own_step(writer, OFF_CPU_STEP_LEVEL, writer->span_start, 0);
	writer->span_is_new = false;

	ret = ret ?: add_clock(writer) ?: ring_buffer__consume(writer->ring);
	return ret < 0 ? ret : flush(writer);
}

int off_cpu_step_writer__end_span(struct off_cpu_step_writer *writer, u64 end)
{
	if (!writer->ring)
		return 0;

	writer->next_clock = 0;
	return add_own_step(writer, OFF_CPU_STEP_WINDOW, writer->span_start, end) ?:
	       off_cpu_step_writer__read(writer);
}
