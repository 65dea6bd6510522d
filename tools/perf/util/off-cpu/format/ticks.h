/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Ticks are the instants at which the state of all threads is recorded. The recorder and
 * the reader compute the same ticks.
 *
 * At each level, time is divided into cells of equal length, twice as long as those of
 * the level below. A cell has one tick: the tick of one of its two halves, chosen by a
 * hash. So the ticks do not alias with a periodic program, and a tick of one level is
 * also a tick of all lower levels.
 */
#ifndef __PERF_OFF_CPU_TICKS_H
#define __PERF_OFF_CPU_TICKS_H

#ifdef __bpf__
#include "vmlinux.h"
#else
#include <linux/types.h>
#endif

/* A cell has 16 us at level 0, 1 ms at level 6, and 1 s at the top. */
#define OFF_CPU_TICK_SHIFT	14
#define OFF_CPU_MAX_LEVEL	16

static inline __u64 off_cpu_cell_ns(__u32 level)
{
	return 1ULL << (OFF_CPU_TICK_SHIFT + level);
}

static inline __u64 __off_cpu_tick_hash(__u64 cell, __u32 level)
{
	__u64 hash = (cell * 32 + level) * 0x9e3779b97f4a7c15ULL;

	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
	return (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
}

/* The tick of the cell of @level that @time is in. It may be before or after @time. */
static inline __u64 off_cpu_tick(__u32 level, __u64 time)
{
	__u64 cell = time >> (OFF_CPU_TICK_SHIFT + level);

	for (__u32 i = 0; i < OFF_CPU_MAX_LEVEL && i < level; i++)
		cell = 2 * cell + (__off_cpu_tick_hash(cell, level - i) >> 63);

	return cell << OFF_CPU_TICK_SHIFT |
	       __off_cpu_tick_hash(cell, 0) >> (64 - OFF_CPU_TICK_SHIFT);
}

#endif /* __PERF_OFF_CPU_TICKS_H */
