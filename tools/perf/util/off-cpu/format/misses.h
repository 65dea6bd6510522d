/* SPDX-License-Identifier: GPL-2.0 */
/* What an off-CPU recording has skipped, lost or truncated, and how that is stored and shown. */
#ifndef __PERF_OFF_CPU_MISSES_H
#define __PERF_OFF_CPU_MISSES_H

#include <stdbool.h>
#include <stdio.h>
#include <linux/types.h>

union perf_event;

/* These numbers are in perf.data, so a new kind goes at the end. */
enum off_cpu_miss {
	/* Sleeps for which the budget took no sample. Other samples stand for them. */
	OFF_CPU_MISS_SKIPPED,
	/* Samples that could not be written. Their time is in no total. */
	OFF_CPU_MISS_LOST,
	/* Samples saved with a shorter stack because the ring buffer was full or missing. */
	OFF_CPU_MISS_SHORTENED,
	/* Skipped time that is in its thread's total, but has no stack. */
	OFF_CPU_MISS_STACKLESS_REMAINDER,
	/* Runs of the BPF programs that the kernel skipped. */
	OFF_CPU_MISS_PROGRAM,
	/* Tasks that were not followed, and sleeps that were not timed, for lack of memory. */
	OFF_CPU_MISS_TASK,
	OFF_CPU_MISS_UNTIMED,
	/* Samples whose callchain reached the frame limit. */
	OFF_CPU_MISS_CUT_FRAMES,
	/* Unfinished sleeps with no user stack, and those with a truncated stack dump. */
	OFF_CPU_MISS_STACKLESS_UNFINISHED,
	OFF_CPU_MISS_CUT_DUMP,
	/* When summing: sleeps that found the table of sums full, or no slot for their stack. */
	OFF_CPU_MISS_SUM_FULL,
	OFF_CPU_MISS_SUM_STACKLESS,
	/* When summing: sleeps that reached the frame limit, and sleeps that did not end. */
	OFF_CPU_MISS_SUM_CUT_FRAMES,
	OFF_CPU_MISS_SUM_UNFINISHED,
	/* When summing: sleeps that had begun when the event was enabled. */
	OFF_CPU_MISS_SUM_BEGAN_BEFORE,
	/* Ring buffers of --overwrite that have overwritten their oldest records. */
	OFF_CPU_MISS_WRAPPED_RING,
	/* With wakers: steps, and samples of wakers' stacks, that were lost to a full buffer. */
	OFF_CPU_MISS_STEP,
	OFF_CPU_MISS_WAKER_STACK,
	/* Command lines that were lost to a full buffer, or could not be read. */
	OFF_CPU_MISS_COMMAND,
	/* Without BPF: all samples, and the command lines of programs that were gone too soon. */
	OFF_CPU_MISS_UNPRIVILEGED,
	OFF_CPU_MISS_SHORT_COMMAND,
	OFF_CPU_NR_MISSES
};

struct off_cpu_miss_total {
	u64 count;
	/* The time that they stood for, or 0 if that is not known. */
	u64 ns;
};

struct off_cpu_misses {
	struct off_cpu_miss_total of[OFF_CPU_NR_MISSES];
	/* The sum of the kinds that only a newer perf knows. */
	struct off_cpu_miss_total unknown;
	/* The sleeps that the budget has looked at, sampled or not. */
	u64 sleeps;
	/* The limit on the frames of a sample. */
	u64 max_frames;
	/* If ring buffers have wrapped: the event time from which all of them are complete. */
	u64 complete_from;
};

void off_cpu_misses__subtract(struct off_cpu_misses *misses, const struct off_cpu_misses *earlier);
bool off_cpu_miss__is_unbounded(int kind);
void off_cpu_misses__print(const struct off_cpu_misses *misses, u64 least);

/* The counts are stored in a PERF_RECORD_EVENT_UPDATE. The last one in a file has its totals. */
union perf_event *off_cpu_misses__new_event(const struct off_cpu_misses *misses, u64 id);
int off_cpu_misses__parse(struct off_cpu_misses *misses, const union perf_event *event);
size_t off_cpu_misses__fprintf_event(const union perf_event *event, FILE *fp);

#endif /* __PERF_OFF_CPU_MISSES_H */
