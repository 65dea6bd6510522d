/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_CLOCK_H
#define __PERF_OFF_CPU_CLOCK_H

#include <stdbool.h>
#include <time.h>
#include <linux/types.h>

struct bpf_program;
struct perf_event_mmap_page;
struct record_opts;

struct perf_clock {
	int fd;
	struct perf_event_mmap_page *ring;
};

struct off_cpu_clocks {
	/* Set by the recorder: the program that reads BPF's clock, and where it puts the time. */
	struct bpf_program *read_clock;
	const __u64 *reading;

	struct perf_clock sched;
	/* The events have BPF's clock. The next two are not used then. */
	bool are_one;
	/* Used only if the events have another clock than the scheduler's. */
	struct perf_clock events;
	/* The same as BPF's clock. Used only if steps are recorded. */
	struct perf_clock steps;
};

int off_cpu_clocks__init(struct off_cpu_clocks *clocks, const struct record_opts *opts);
void off_cpu_clocks__exit(struct off_cpu_clocks *clocks);

int off_cpu_clocks__read_bpf(struct off_cpu_clocks *clocks, __u64 *time);
int off_cpu_clocks__read_sched(struct off_cpu_clocks *clocks, __u64 *time);
int off_cpu_clocks__read_events(struct off_cpu_clocks *clocks, u64 *time);
int off_cpu_clocks__early_offset(struct off_cpu_clocks *clocks, u64 *offset);
int off_cpu_clocks__exact_offset(struct off_cpu_clocks *clocks, s64 *offset);

#endif /* __PERF_OFF_CPU_CLOCK_H */
