// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/window.h"

#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/compiler.h>

#include "off-cpu/iter.h"
#include "off-cpu/recorder.h"
#include "off-cpu/spill.h"
#include "off-cpu/step-writer.h"
#include "off-cpu/unfinished.h"
#include "util/record.h"

/* How long to wait for a process that has its address space locked. */
#define BUSY_TRIES	20
#define BUSY_PAUSE_US	5000

/* How many tasks to write between two readings of the rings. */
#define TASKS_PER_READING	32

#define CLOCK_TRIES	3

#define NEVER	(~0ULL)

/* Returns 0 or a negative error. */
int off_cpu_window__init(struct off_cpu_window *window, const struct record_opts *opts)
{
	int err = perf_clock__open(&window->sched_clock, /*use_clockid=*/false, /*clockid=*/0);

	if (!err && opts->off_cpu_wakers)
		err = perf_clock__open(&window->step_clock, /*use_clockid=*/true, CLOCK_MONOTONIC);

	if (err || !opts->use_clockid)
		return err;

	return perf_clock__open(&window->event_clock, /*use_clockid=*/true, opts->clockid);
}

void off_cpu_window__exit(struct off_cpu_window *window)
{
	perf_clock__close(&window->sched_clock);
	perf_clock__close(&window->event_clock);
	perf_clock__close(&window->step_clock);
}

/* Read BPF's clock. Returns 0 or a negative error. */
int off_cpu_window__read_clock(struct off_cpu_window *window, __u64 *time)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts);
	int err = bpf_prog_test_run_opts(bpf_program__fd(window->read_clock), &opts);

	if (!err)
		WRITE_ONCE(*time, window->data->clock);
	return err;
}

static struct perf_clock *clock_of_events(struct off_cpu_window *window)
{
	return window->event_clock.ring ? &window->event_clock : &window->sched_clock;
}

/*
 * Measure the offset from BPF's clock to the events' clock. It errs towards earlier
 * times, so that a sample is not sorted after its task's exec or exit. Returns 0 or a
 * negative error.
 */
int off_cpu_window__clock_offset(struct off_cpu_window *window, u64 *offset)
{
	struct perf_clock *clock = clock_of_events(window);

	/* perf may be preempted between the two readings. */
	for (int try = 0; try < CLOCK_TRIES; try++) {
		__u64 bpf_time;
		u64 time;
		int err = perf_clock__read(clock, &time) ?:
			  off_cpu_window__read_clock(window, &bpf_time);

		if (err)
			return err;
		if (!try || (s64)(time - bpf_time - *offset) > 0)
			*offset = time - bpf_time;
	}
	return 0;
}

/*
 * The same offset, as exactly as it can be measured. A thread may run for only microseconds
 * at a time, and a reader has to tell which of its samples fall within a step.
 */
int off_cpu_window__step_offset(struct off_cpu_window *window, s64 *offset)
{
	return perf_clock__offset(&window->step_clock, clock_of_events(window), offset);
}

/* Call this once the event is enabled. Returns 0 or a negative error. */
int off_cpu_window__start(struct off_cpu_window *window)
{
	struct off_cpu_window_data *data = window->data;
	u64 now;
	int err;

	/* Count nothing until BPF sees every new wait and the start time is known. */
	WRITE_ONCE(data->start, NEVER);
	WRITE_ONCE(data->end, NEVER);
	WRITE_ONCE(data->enabled, true);

	err = off_cpu_window__read_clock(window, &data->start);
	if (err)
		return err;

	err = perf_clock__read(&window->sched_clock, &now);
	if (err)
		return err;

	data->sched_clock = now;
	off_cpu_step_writer__start_span(window->steps, data->start);
	return off_cpu_iter__run(window->find_waits, NULL, NULL);
}

/* The time for the samples. It is read after count_until, so it lies within each of the waits. */
static int read_sample_time(struct off_cpu_window *window, u64 *time)
{
	int err = perf_clock__read(&window->sched_clock, time);

	if (err)
		return err;

	window->data->sched_clock = *time;
	return window->event_clock.ring ? perf_clock__read(&window->event_clock, time) : 0;
}

/* Writing thousands of stacks takes long enough for running tasks to fill the ring buffers. */
static int keep_rings_empty(void *arg)
{
	struct off_cpu_window *window = arg;
	const struct off_cpu_writer *writer = &window->unfinished->off_cpu->writer;

	if (++window->tasks_written % TASKS_PER_READING)
		return 0;

	++*window->ring_reading;
	return off_cpu_spill__read(window->spill) ?: off_cpu_step_writer__read(window->steps) ?:
	       writer->read_rings(writer->arg);
}

static int write_one_unfinished(void *arg)
{
	struct off_cpu_window *window = arg;

	return off_cpu_unfinished__write(window->unfinished) ?: keep_rings_empty(window);
}

/*
 * Write a sample for each wait that is not over, with its length up to count_until, and
 * for the time that each thread carries.
 */
static int write_unfinished(struct off_cpu_window *window)
{
	struct off_cpu_window_data *data = window->data;
	int err = read_sample_time(window, &window->unfinished->time);

	/* A wait that has been counted is passed over the next time. */
	for (int try = 1; !err; try++) {
		data->last_try = try == BUSY_TRIES;
		data->busy_waits = 0;

		err = off_cpu_iter__run(window->read_unfinished, write_one_unfinished, window);
		if (!data->busy_waits)
			break;

		usleep(BUSY_PAUSE_US);
	}
	return err ?: off_cpu_iter__run(window->take_remainders, keep_rings_empty, window) ?:
	       off_cpu_spill__read(window->spill) ?:
	       off_cpu_step_writer__end_span(window->steps, data->count_until);
}

/* Count the unfinished waits up to now, and go on. Returns 0 or a negative error. */
int off_cpu_window__drain(struct off_cpu_window *window)
{
	__u64 now = 0;
	int err = off_cpu_window__read_clock(window, &window->data->count_until) ?:
		  write_unfinished(window) ?: off_cpu_window__read_clock(window, &now);

	/* The steps since count_until have already gone to the old file, so start after them. */
	off_cpu_step_writer__start_span(window->steps, now);
	return err;
}

/*
 * Call this while the event is still enabled, for the tasks that wake meanwhile.
 * Returns 0 or a negative error.
 */
int off_cpu_window__end(struct off_cpu_window *window)
{
	struct off_cpu_window_data *data = window->data;
	int err = off_cpu_window__read_clock(window, &data->end);

	WRITE_ONCE(data->enabled, false);
	data->count_until = data->end;
	return err ?: write_unfinished(window);
}
