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
#include <stdbool.h>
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

#define OFF_CPU_REVIEW_STEPS		256
#define OFF_CPU_REVIEW_INTERVAL_NS	64000000

/*
 * A higher level saves only the steps of spans that are shorter than its cells. So once
 * the cells are a millisecond long, it takes a much higher rate of steps to raise the
 * level. Otherwise many polling threads would cost all the others their resolution.
 */
#define OFF_CPU_USUAL_MAX_LEVEL		6
#define OFF_CPU_HIGH_LEVEL_FACTOR	10

static inline __u64 off_cpu_level__most_steps(__u32 level, __u64 rate)
{
	return rate * (level >= OFF_CPU_USUAL_MAX_LEVEL ? OFF_CPU_HIGH_LEVEL_FACTOR : 1);
}

/* At high levels, steps come in one burst for each tick, so average over at least a cell. */
static inline bool off_cpu_level__review_is_due(__u32 level, __u64 nr_steps, __u64 elapsed)
{
	if (level < OFF_CPU_USUAL_MAX_LEVEL && nr_steps >= OFF_CPU_REVIEW_STEPS)
		return true;

	return elapsed >= OFF_CPU_REVIEW_INTERVAL_NS && elapsed >= off_cpu_cell_ns(level);
}

/* The level to go on with, for a recorder that aims at @rate steps a second. */
static inline __u32 off_cpu_level__review(__u32 level, __u64 nr_steps, __u64 elapsed, __u64 rate)
{
	__u64 seen = nr_steps * 1000000000 / elapsed;

	if (level < OFF_CPU_MAX_LEVEL && seen > off_cpu_level__most_steps(level, rate))
		return level + 1;

	return level && seen < off_cpu_level__most_steps(level - 1, rate) / 3 ? level - 1 : level;
}

#endif /* __PERF_OFF_CPU_TICKS_H */
