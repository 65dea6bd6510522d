/* SPDX-License-Identifier: GPL-2.0 */
/* Start and end the window in which waits count. See bpf_skel/wait.bpf.h. */
#ifndef __PERF_OFF_CPU_WINDOW_H
#define __PERF_OFF_CPU_WINDOW_H

#include "off-cpu/bpf/bpf_skel/sleep_data.h"

struct bpf_program;
struct off_cpu_clocks;
struct off_cpu_spill;
struct off_cpu_step_writer;
struct off_cpu_unfinished;

struct off_cpu_window {
	/* Set by the recorder. */
	struct off_cpu_window_data *data;
	struct off_cpu_clocks *clocks;
	struct bpf_program *find_waits;
	/* If this is NULL, load() sets it once find_unfinished has found a wait. */
	struct bpf_program *read_unfinished;
	struct bpf_program *find_unfinished;
	int (*load)(struct off_cpu_window *window);
	struct bpf_program *take_remainders;
	struct off_cpu_unfinished *unfinished;
	struct off_cpu_spill *spill;
	__u64 *ring_reading;
	struct off_cpu_step_writer *steps;

	int load_error;
	unsigned int tasks_written;
};

int off_cpu_window__start(struct off_cpu_window *window);
int off_cpu_window__drain(struct off_cpu_window *window);
int off_cpu_window__end(struct off_cpu_window *window);

#endif /* __PERF_OFF_CPU_WINDOW_H */
