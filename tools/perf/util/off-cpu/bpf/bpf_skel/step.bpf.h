/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Write the steps that say who waited for whom, and keep their rate down. See steps.h. */
#ifndef __PERF_OFF_CPU_STEP_BPF_H
#define __PERF_OFF_CPU_STEP_BPF_H

#include "../../format/steps.h"
#include "common.bpf.h"
#include "sleep_data.h"
#include "wait.bpf.h"

/* perf sets the size. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} steps SEC(".maps");

struct off_cpu_step_state step_state;

/* The last and the next tick of a level. Use it with interrupts off. */
struct tick_cache {
	__u64 last;
	__u64 next;
	__u32 level;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct tick_cache);
	__uint(max_entries, 1);
} tick_cache SEC(".maps");

/* Not static, so that the verifier goes through its loop only once. */
__noinline __u64 tick_of_cell(__u32 level, __u64 time)
{
	return off_cpu_tick(level, time);
}

__noinline int find_ticks(struct tick_cache *ticks, __u64 now)
{
	__u32 level = step_state.level;
	__u64 cell = off_cpu_cell_ns(level), tick = tick_of_cell(level, now);

	if (!ticks)
		return 0;

	ticks->last = tick <= now ? tick : tick_of_cell(level, now - cell);
	ticks->next = tick <= now ? tick_of_cell(level, now + cell) : tick;
	ticks->level = level;
	return 0;
}

/* Whether there is a tick after @start, up to @now. */
static __always_inline bool covers_tick(__u64 start, __u64 now)
{
	struct tick_cache *ticks = this_cpu(&tick_cache);

	if (!ticks)
		return false;

	if (ticks->level != step_state.level || now >= ticks->next || now < ticks->last)
		find_ticks(ticks, now);
	return ticks->last > start;
}

static inline __u32 serial_of(struct path_place *path)
{
	if (!path->serial)
		__sync_val_compare_and_swap(&path->serial, 0,
					    __sync_fetch_and_add(&step_state.last_serial, 1) + 1);
	return path->serial;
}

static __always_inline void submit_step(struct off_cpu_step *step)
{
	bool wake = bpf_ringbuf_query(&steps, BPF_RB_AVAIL_DATA) > OFF_CPU_STEPS_SIZE / 4;

	if (bpf_ringbuf_output(&steps, step, sizeof(*step),
			       wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&step_state.lost, 1);
}

/* Keep the ids of @task for its steps. In a pid namespace, it has lost them by its last switch. */
static __always_inline void note_ids(struct task_struct *task, struct path_place *path)
{
	__u32 tid = visible_tid(task);

	if (tid)
		path->ids = (__u64)visible_pid(task) << 32 | tid;
}

/* Write @step for the task at @path, and return its id. Call note_ids() first. */
__noinline __u64 write_step(struct path_place *path, struct off_cpu_step *step)
{
	if (!path || !step)
		return 0;

	step->id = (__u64)serial_of(path) << 32 | (__sync_fetch_and_add(&path->nr_steps, 1) + 1);
	step->task = path->ids;
	submit_step(step);
	return step->id;
}

static inline __u64 step_what(enum off_cpu_step_kind kind, __u8 cause, __u8 state, __u32 site)
{
	return off_cpu_step__pack(kind, step_state.level, cause, state, site);
}

/* A step was written because it covers a tick. Now and then, move the level by one. */
__noinline int review_level(__u64 now)
{
	__u64 nr = __sync_fetch_and_add(&step_state.since_review, 1) + 1;
	__u64 reviewed = step_state.reviewed;
	struct off_cpu_step step = {};
	__u32 level = step_state.level;

	if (now <= reviewed || !off_cpu_level__review_is_due(level, nr, now - reviewed) ||
	    __sync_val_compare_and_swap(&step_state.reviewed, reviewed, now) != reviewed)
		return 0;

	step_state.since_review = 0;
	level = off_cpu_level__review(level, nr, now - reviewed, step_state.rate);
	if (level == step_state.level)
		return 0;

	step.id = __sync_fetch_and_add(&step_state.nr_levels, 1) + 1;
	step.what = off_cpu_step__pack(OFF_CPU_STEP_LEVEL, level, 0, 0, 0);
	step.start = now;
	step_state.level = level;
	submit_step(&step);
	return 0;
}

/* Write the turn at @path up to @now, as a step of that @kind. Returns its id. */
__noinline __u64 write_turn(struct path_place *path, enum off_cpu_step_kind kind, __u64 now)
{
	struct off_cpu_step step = { .what = step_what(kind, 0, 0, 0), .end = now };

	if (!path)
		return 0;

	step.start = path->turn_start;
	step.link = path->last_turn;

	/* Nothing is known of the path before the window. */
	if (step.start < window.start) {
		step.start = window.start;
		step.link = 0;
	}
	if (step.start > now)
		step.start = now;

	return write_step(path, &step);
}

/* The current @task wakes another @now. Returns the last recorded turn, to pass to the wakee. */
static __always_inline __u64 end_turn(struct task_struct *task, struct path_place *path, __u64 now)
{
	if (covers_tick(path->turn_start, now)) {
		note_ids(task, path);
		path->last_turn = write_turn(path, OFF_CPU_STEP_TURN, now);
		review_level(now);
	}
	path->turn_start = now;
	return path->last_turn;
}

#endif /* __PERF_OFF_CPU_STEP_BPF_H */
