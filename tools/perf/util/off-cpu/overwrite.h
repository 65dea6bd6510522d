/* SPDX-License-Identifier: GPL-2.0 */
/* Find the time from which the ring buffers of --overwrite still have all their records. */
#ifndef __PERF_OFF_CPU_OVERWRITE_H
#define __PERF_OFF_CPU_OVERWRITE_H

#include <stdbool.h>
#include <linux/types.h>

struct evlist;
struct perf_mmap;

bool overwrite_ring__wrapped(struct perf_mmap *ring);
u64 overwrite_ring__oldest_time(struct perf_mmap *ring, struct evlist *evlist);

#endif /* __PERF_OFF_CPU_OVERWRITE_H */
