// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/bpf/window.h"

#include <unistd.h>

#include <linux/compiler.h>

#include "off-cpu/bpf/clock.h"
#include "off-cpu/bpf/iter.h"
#include "off-cpu/recorder.h"
#include "off-cpu/bpf/spill.h"
#include "off-cpu/bpf/step-writer.h"
#include "off-cpu/bpf/unfinished.h"

/* How long to wait for a process that has its address space locked. */
#define BUSY_TRIES	20
#define BUSY_PAUSE_US	5000

/* How many tasks to write between two readings of the rings. */
#define TASKS_PER_READING	32

#define NEVER	(~0ULL)

/* Call this once the event is enabled. Returns 0 or a negative error. */
int off_cpu_window__start(struct off_cpu_window *window)
{
	struct off_cpu_window_data *data = window->data;
	int err;

	/* Count nothing until BPF sees every new wait and the start time is known. */
	WRITE_ONCE(data->start, NEVER);
	WRITE_ONCE(data->end, NEVER);
	WRITE_ONCE(data->enabled, true);

	err = off_cpu_clocks__read_bpf(window->clocks, &data->start) ?:
	      off_cpu_clocks__read_sched(window->clocks, &data->sched_clock);
	if (err)
		return err;

	off_cpu_step_writer__start_span(window->steps, data->start);
	return off_cpu_iter__run(window->find_waits, NULL, NULL);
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

static int load_reader(void *arg)
{
	struct off_cpu_window *window = arg;

	return window->read_unfinished ? 0 : window->load(window);
}

/* This takes long, so call it before the time is read, and again for the waits since then. */
static void prepare_reader(struct off_cpu_window *window)
{
	if (!window->read_unfinished && !window->load_error)
		window->load_error = off_cpu_iter__run(window->find_unfinished, load_reader,
						       window);
}

/*
 * Write a sample for each wait that is not over, with its length up to count_until, and
 * for the time that each thread carries.
 */
static int write_unfinished(struct off_cpu_window *window)
{
	struct off_cpu_window_data *data = window->data;
	/* The samples' time is read after count_until, so it lies within each of the waits. */
	int err = off_cpu_clocks__read_sched(window->clocks, &data->sched_clock) ?:
		  off_cpu_clocks__read_events(window->clocks, &window->unfinished->time);

	data->sample_time = window->unfinished->time;
	prepare_reader(window);

	/* A wait that has been counted is passed over the next time. */
	for (int try = 1; !err && window->read_unfinished; try++) {
		data->last_try = try == BUSY_TRIES;
		data->busy_waits = 0;

		err = off_cpu_iter__run(window->read_unfinished, write_one_unfinished, window);
		if (!data->busy_waits)
			break;

		usleep(BUSY_PAUSE_US);
	}
	return err ?: off_cpu_iter__run(window->take_remainders, keep_rings_empty, window) ?:
	       off_cpu_spill__read(window->spill) ?:
	       off_cpu_step_writer__end_span(window->steps, data->count_until) ?:
	       window->load_error;
}

/* Count the unfinished waits up to now, and go on. Returns 0 or a negative error. */
int off_cpu_window__drain(struct off_cpu_window *window)
{
	__u64 now = 0;
	int err;

	prepare_reader(window);
	err = off_cpu_clocks__read_bpf(window->clocks, &window->data->count_until) ?:
	      write_unfinished(window) ?: off_cpu_clocks__read_bpf(window->clocks, &now);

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
	int err;

	prepare_reader(window);
	err = off_cpu_clocks__read_bpf(window->clocks, &data->end);
	WRITE_ONCE(data->enabled, false);
	data->count_until = data->end;
	return err ?: write_unfinished(window);
}
