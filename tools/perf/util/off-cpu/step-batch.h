/* SPDX-License-Identifier: GPL-2.0 */
/* Gather steps into the records that hold them in the file. Errors are negative. */
#ifndef __PERF_OFF_CPU_STEP_BATCH_H
#define __PERF_OFF_CPU_STEP_BATCH_H

#include <linux/types.h>

struct off_cpu;
struct off_cpu_step;
struct record_opts;
union perf_event;

struct off_cpu_step_batch {
	struct off_cpu *off_cpu;
	union perf_event *event;
};

u64 off_cpu__step_rate(const struct record_opts *opts);

int off_cpu_step_batch__init(struct off_cpu_step_batch *batch, struct off_cpu *off_cpu);
void off_cpu_step_batch__exit(struct off_cpu_step_batch *batch);
int off_cpu_step_batch__add(struct off_cpu_step_batch *batch, const struct off_cpu_step *step);
int off_cpu_step_batch__flush(struct off_cpu_step_batch *batch);

#endif /* __PERF_OFF_CPU_STEP_BATCH_H */
