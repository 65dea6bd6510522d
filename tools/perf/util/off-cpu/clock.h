/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_CLOCK_H
#define __PERF_OFF_CPU_CLOCK_H

#include <stdbool.h>
#include <time.h>
#include <linux/types.h>

struct perf_event_mmap_page;

struct perf_clock {
	int fd;
	struct perf_event_mmap_page *ring;
};

int perf_clock__open(struct perf_clock *clock, bool use_clockid, clockid_t clockid);
void perf_clock__close(struct perf_clock *clock);
int perf_clock__read(struct perf_clock *clock, u64 *ns);
int perf_clock__offset(struct perf_clock *from, struct perf_clock *to, s64 *offset);

#endif /* __PERF_OFF_CPU_CLOCK_H */
