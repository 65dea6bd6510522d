/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Steps are small records without stacks that say who waited for whom. --off-cpu-wakers
 * writes them in PERF_RECORD_EVENT_UPDATEs of type PERF_EVENT_UPDATE__OFF_CPU_STEPS. They
 * are in no particular order, and their times are the kernel's CLOCK_MONOTONIC.
 *
 * A busy program has too many wakeups to record them all. Instead, a span of time gets a
 * step if it covers a tick (start < tick <= end; see ticks.h) of the level that is in
 * force at its end. So at each tick, the state of every thread is known, and so is the
 * thread that it waited for. When the rate of steps rises, so does the level, which makes
 * ticks rarer.
 *
 * The critical path is recorded in the same way, in spans called turns. A thread's turn
 * begins when a recorded task wakes or starts the thread. It ends when the thread itself
 * wakes or starts a recorded task, and the thread's next turn begins there. Each thread
 * knows the last recorded turn on the path that led to it, and passes that on to the
 * tasks that it wakes. So the recorded turns link up into the exact path, as it was at
 * each tick. A wakeup from any other source does not end the thread's turn or change its
 * path.
 */
#ifndef __PERF_OFF_CPU_STEPS_H
#define __PERF_OFF_CPU_STEPS_H

#include "ticks.h"
#include "wake.h"

/* A round is brief if it ends less than this long after the thread has got a CPU. */
#define OFF_CPU_BRIEF_NS	25000

/* A longer command line is cut to its first and last OFF_CPU_COMMAND_BYTES / 2 bytes. */
#define OFF_CPU_COMMAND_BYTES	2048

/* The histogram of skipped waits. The first bucket ends at 2 us, and each next is twice as wide. */
#define OFF_CPU_NR_BUCKETS		20
#define OFF_CPU_FIRST_BUCKET_SHIFT	11

/* These numbers are in perf.data. A reader ignores the kinds that it does not know. */
enum off_cpu_step_kind {
	/*
	 * The thread was off the CPU from start to end, and runnable from woken on. If the
	 * cause is OFF_CPU_CAUSE_TASK, link is the serial of the waker. If it is
	 * OFF_CPU_CAUSE_OUTSIDE, link is its tid or 0. If it is OFF_CPU_CAUSE_UNFINISHED, the wait
	 * went on, and a later step may have the rest of it.
	 */
	OFF_CPU_STEP_WAIT = 1,
	/* A turn from start to end. link is the id of the path's previous recorded turn, or 0. */
	OFF_CPU_STEP_TURN,
	/* A final turn, written even if it covers no tick: the thread exits, or the window ends. */
	OFF_CPU_STEP_EXIT,
	OFF_CPU_STEP_LAST_TURN,
	/* The thread was started at start, by the one whose serial is link, or 0 if unknown. */
	OFF_CPU_STEP_BIRTH,
	/* The remaining kinds belong to no thread. This one sets the level from start on. */
	OFF_CPU_STEP_LEVEL,
	/* From start to end, waits were recorded. This is written at the end of that time. */
	OFF_CPU_STEP_WINDOW,
	/* At the time start, the events' clock had the value end. */
	OFF_CPU_STEP_CLOCK,
	/*
	 * At its site, the thread had link waits without a sample that each lasted from start
	 * to end ns. These steps are the buckets of a histogram, and the last one's end is the
	 * length of the longest wait. With the samples they account for every wait. They may
	 * come several times for a site, and have 0 in the lower half of their id.
	 */
	OFF_CPU_STEP_SKIPPED,
	/*
	 * The cause has woken the thread at its site at start. It ran from woken on, and next
	 * slept there at end. If that is where it waits for work, this is a round of work. link
	 * counts those at this site since the last such step, with this one, and without those
	 * that a timer began. Its upper half has the brief ones, and its lower half the others.
	 * The lower half of the id is 0.
	 */
	OFF_CPU_STEP_ROUND,
	/* The same for a call of the function that --request has named. It has no cause or site. */
	OFF_CPU_STEP_CALL,
};

/* A step can be byte-swapped as an array of u64s. Use the accessors for the packed fields. */
struct off_cpu_step {
	/*
	 * The upper half is the thread's serial number, which unlike a tid is never reused.
	 * The lower half counts the thread's steps from 1, so that a gap shows a loss.
	 * Steps that change the level are counted under serial 0. Steps that perf itself
	 * adds have the id 0.
	 */
	__u64 id;
	/* The pid in the upper half and the tid in the lower, as perf sees them. */
	__u64 task;
	/* A byte each for the kind, the level, the cause and the state. Then the site. */
	__u64 what;
	__u64 start;
	__u64 woken;
	__u64 end;
	__u64 link;
};

static inline __u64 off_cpu_step__pack(enum off_cpu_step_kind kind, __u8 level, __u8 cause,
				       __u8 state, __u32 site)
{
	return kind | level << 8 | cause << 16 | (__u64)state << 24 | (__u64)site << 32;
}

/* Set the bounds of an OFF_CPU_STEP_SKIPPED to those of @bucket. */
static inline void off_cpu_step__set_bucket(struct off_cpu_step *step, __u64 bucket)
{
	step->start = bucket ? 1ULL << (OFF_CPU_FIRST_BUCKET_SHIFT - 1 + bucket) : 0;
	step->end = (1ULL << (OFF_CPU_FIRST_BUCKET_SHIFT + bucket)) - 1;
}

static inline __u8 off_cpu_step__kind(const struct off_cpu_step *s) { return s->what; }
static inline __u8 off_cpu_step__level(const struct off_cpu_step *s) { return s->what >> 8; }
static inline __u8 off_cpu_step__cause(const struct off_cpu_step *s) { return s->what >> 16; }
static inline __u8 off_cpu_step__state(const struct off_cpu_step *s) { return s->what >> 24; }
static inline __u32 off_cpu_step__site(const struct off_cpu_step *s) { return s->what >> 32; }
static inline __u32 off_cpu_step__serial(const struct off_cpu_step *s) { return s->id >> 32; }
static inline __u32 off_cpu_step__count(const struct off_cpu_step *s) { return s->id; }
static inline __u32 off_cpu_step__pid(const struct off_cpu_step *s) { return s->task >> 32; }
static inline __u32 off_cpu_step__tid(const struct off_cpu_step *s) { return s->task; }

#endif /* __PERF_OFF_CPU_STEPS_H */
