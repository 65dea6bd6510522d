/* SPDX-License-Identifier: GPL-2.0 */
/* Copy the steps from BPF to the file, and add those that only perf knows. See steps.h. */
#ifndef __PERF_OFF_CPU_STEP_WRITER_H
#define __PERF_OFF_CPU_STEP_WRITER_H

#include "off-cpu/bpf/bpf_skel/sleep_data.h"
#include "off-cpu/step-batch.h"

struct bpf_map;
struct off_cpu;
struct off_cpu_clocks;
struct ring_buffer;

/* Without off_cpu_step_writer__init(), the other functions do nothing. Errors are negative. */
struct off_cpu_step_writer {
	/* Set by the recorder. */
	struct off_cpu *off_cpu;
	struct off_cpu_clocks *clocks;
	const struct off_cpu_step_state *state;

	struct ring_buffer *ring;
	struct off_cpu_step_batch batch;
	/* The part of the window that has no WINDOW step yet begins here. */
	u64 span_start;
	u8 span_level;
	bool span_is_new;
	u64 next_clock;
};

int off_cpu_step_writer__init(struct off_cpu_step_writer *writer, struct bpf_map *map);
void off_cpu_step_writer__exit(struct off_cpu_step_writer *writer);

void off_cpu_step_writer__start_span(struct off_cpu_step_writer *writer, u64 start);
int off_cpu_step_writer__read(struct off_cpu_step_writer *writer);
int off_cpu_step_writer__end_span(struct off_cpu_step_writer *writer, u64 end);

#endif /* __PERF_OFF_CPU_STEP_WRITER_H */
