// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/bpf/step-writer.h"

#include <errno.h>

#include <bpf/libbpf.h>
#include <linux/compiler.h>
#include <linux/kernel.h>
#include <linux/time64.h>

#include "off-cpu/bpf/clock.h"
#include "off-cpu/recorder.h"
#include "off-cpu/format/steps.h"

static int add_step(void *arg, void *step, size_t size __maybe_unused)
{
	struct off_cpu_step_writer *writer = arg;

	return off_cpu_step_batch__add(&writer->batch, step);
}

static int add_own_step(struct off_cpu_step_writer *writer, enum off_cpu_step_kind kind,
			u64 start, u64 end)
{
	struct off_cpu_step step = {
		.what = off_cpu_step__pack(kind, writer->span_level, 0, 0, 0),
		.start = start,
		.end = end,
	};

	return off_cpu_step_batch__add(&writer->batch, &step);
}

int off_cpu_step_writer__init(struct off_cpu_step_writer *writer, struct bpf_map *map)
{
	if (off_cpu_step_batch__init(&writer->batch, writer->off_cpu))
		return -ENOMEM;

	writer->ring = ring_buffer__new(bpf_map__fd(map), add_step, writer, /*opts=*/NULL);
	return writer->ring ? off_cpu__poll(writer->off_cpu, bpf_map__fd(map)) : -errno;
}

void off_cpu_step_writer__exit(struct off_cpu_step_writer *writer)
{
	ring_buffer__free(writer->ring);
	off_cpu_step_batch__exit(&writer->batch);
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
	return ret < 0 ? ret : off_cpu_step_batch__flush(&writer->batch);
}

int off_cpu_step_writer__end_span(struct off_cpu_step_writer *writer, u64 end)
{
	if (!writer->ring)
		return 0;

	writer->next_clock = 0;
	return add_own_step(writer, OFF_CPU_STEP_WINDOW, writer->span_start, end) ?:
	       off_cpu_step_writer__read(writer);
}
