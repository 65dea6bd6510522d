// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/window.h"

#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/compiler.h>

#include "off-cpu/iter.h"
#include "off-cpu/unfinished.h"
#include "util/record.h"

/* How long to wait for a process that has its address space locked. */
#define BUSY_TRIES	20
#define BUSY_PAUSE_US	5000

#define NEVER	(~0ULL)

/* Returns 0 or a negative error. */
int off_cpu_window__init(struct off_cpu_window *window, const struct record_opts *opts)
{
	int err = perf_clock__open(&window->sched_clock, /*use_clockid=*/false, /*clockid=*/0);

	if (err || !opts->use_clockid)
		return err;

	return perf_clock__open(&window->event_clock, /*use_clockid=*/true, opts->clockid);
}

void off_cpu_window__exit(struct off_cpu_window *window)
{
	perf_clock__close(&window->sched_clock);
	perf_clock__close(&window->event_clock);
}

static int read_clock(struct off_cpu_window *window, __u64 *time)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts);
	int err = bpf_prog_test_run_opts(bpf_program__fd(window->read_clock), &opts);

	if (!err)
		WRITE_ONCE(*time, window->data->clock);
	return err;
}

/* Call this once the event is enabled. Returns 0 or a negative error. */
int off_cpu_window__start(struct off_cpu_window *window)
{
	struct off_cpu_window_data *data = window->data;

	/* Nothing counts until every new wait is seen, and the time is known. */
	WRITE_ONCE(data->start, NEVER);
	WRITE_ONCE(data->end, NEVER);
	WRITE_ONCE(data->enabled, true);

	return read_clock(window, &data->start) ?:
	       off_cpu_iter__run(window->find_waits, NULL, NULL);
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

/* Write a sample for each wait that is not over, with its length up to count_until. */
static int write_unfinished(struct off_cpu_window *window)
{
	struct off_cpu_window_data *data = window->data;
	int err = read_sample_time(window, &window->unfinished->time);

	/* A wait that has been counted is passed over the next time. */
	for (int try = 1; !err; try++) {
		data->last_try = try == BUSY_TRIES;
		data->busy_waits = 0;

		err = off_cpu_iter__run(window->read_unfinished, off_cpu_unfinished__write,
					window->unfinished);
		if (!data->busy_waits)
			break;

		usleep(BUSY_PAUSE_US);
	}
	return err;
}

/* Count the unfinished waits up to now, and go on. Returns 0 or a negative error. */
int off_cpu_window__drain(struct off_cpu_window *window)
{
	return read_clock(window, &window->data->count_until) ?: write_unfinished(window);
}

/*
 * Call this while the event is still enabled, for the tasks that wake meanwhile.
 * Returns 0 or a negative error.
 */
int off_cpu_window__end(struct off_cpu_window *window)
{
	struct off_cpu_window_data *data = window->data;
	int err = read_clock(window, &data->end);

	WRITE_ONCE(data->enabled, false);
	data->count_until = data->end;
	return err ?: write_unfinished(window);
}
