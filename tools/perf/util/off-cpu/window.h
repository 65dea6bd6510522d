/* SPDX-License-Identifier: GPL-2.0 */
/* Start and end the window in which waits count. See bpf_skel/wait.bpf.h. */
#ifndef __PERF_OFF_CPU_WINDOW_H
#define __PERF_OFF_CPU_WINDOW_H

#include "off-cpu/bpf_skel/sleep_data.h"
#include "off-cpu/clock.h"

struct bpf_program;
struct off_cpu_spill;
struct off_cpu_step_writer;
struct off_cpu_unfinished;
struct record_opts;

struct off_cpu_window {
	/* Set by the recorder. */
	struct off_cpu_window_data *data;
	struct bpf_program *read_clock;
	struct bpf_program *find_waits;
	struct bpf_program *read_unfinished;
	struct bpf_program *take_remainders;
	struct off_cpu_unfinished *unfinished;
	struct off_cpu_spill *spill;
	__u64 *ring_reading;
	struct off_cpu_step_writer *steps;

	struct perf_clock sched_clock;
	/* Used only if the events have another clock than the scheduler's. */
	struct perf_clock event_clock;
	/* The same as BPF's clock. Used only if steps are recorded. */
	struct perf_clock step_clock;
	unsigned int tasks_written;
};

int off_cpu_window__init(struct off_cpu_window *window, const struct record_opts *opts);
void off_cpu_window__exit(struct off_cpu_window *window);

int off_cpu_window__read_clock(struct off_cpu_window *window, __u64 *time);
int off_cpu_window__clock_offset(struct off_cpu_window *window, u64 *offset);
int off_cpu_window__step_offset(struct off_cpu_window *window, s64 *offset);

int off_cpu_window__start(struct off_cpu_window *window);
int off_cpu_window__drain(struct off_cpu_window *window);
int off_cpu_window__end(struct off_cpu_window *window);

#endif /* __PERF_OFF_CPU_WINDOW_H */
