// SPDX-License-Identifier: GPL-2.0
/* Reduce the waits to steps. See format/steps.h. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/log2.h>
#include <linux/time64.h>

#include "off-cpu/format/site.h"
#include "off-cpu/native/native.h"
#include "off-cpu/recorder.h"
#include "util/record.h"

/* How far back a path is kept, for a wakee that has to wait for a CPU. */
#define TURNS_NS	(2 * NSEC_PER_SEC)
#define MAX_TURNS	32768

static bool has_steps(struct native *native)
{
	return native->off_cpu->opts->off_cpu_wakers;
}

static u32 level_at(struct native *native, u64 time)
{
	u32 i = native->nr_levels;

	while (i && native->nr_levels - i < NATIVE_NR_LEVELS - 1 &&
	       native->levels[i % NATIVE_NR_LEVELS].start > time)
		i--;
	return native->levels[i % NATIVE_NR_LEVELS].level;
}

/* Whether there is a tick after @start, up to @end. */
static bool covers_tick(struct native *native, u64 start, u64 end)
{
	u32 level = level_at(native, end);
	u64 cell = off_cpu_cell_ns(level), tick;

	if (level == native->tick_level && end >= native->last_tick && end < native->next_tick)
		return native->last_tick > start;

	tick = off_cpu_tick(level, end);
	if (tick > end && level == native->tick_level && end < native->last_tick)
		return off_cpu_tick(level, end - cell) > start;
	if (level == native->tick_level && end < native->last_tick)
		return tick > start;

	native->last_tick = tick <= end ? tick : off_cpu_tick(level, end - cell);
	native->next_tick = tick <= end ? off_cpu_tick(level, end + cell) : tick;
	native->tick_level = level;
	return native->last_tick > start;
}

static void add_step(struct native *native, const struct off_cpu_step *step)
{
	if (has_steps(native))
		native__check(native, off_cpu_step_batch__add(&native->batch, step));
}

static u64 what(struct native *native, enum off_cpu_step_kind kind, u64 time)
{
	return off_cpu_step__pack(kind, level_at(native, time), 0, 0, 0);
}

/* Write a @step that is no part of the sequence of @thread. */
static void write_apart(struct native *native, struct native_thread *thread,
			struct off_cpu_step *step)
{
	step->id |= (u64)thread->serial << 32;
	step->task = (u64)thread->pid << 32 | thread->tid;
	add_step(native, step);
}

static u64 write_step(struct native *native, struct native_thread *thread,
		      struct off_cpu_step *step)
{
	/* The lost records may have been of any thread. A gap in the count tells the reader. */
	thread->nr_steps += 1 + (thread->nr_losses != native->nr_losses);
	thread->nr_losses = native->nr_losses;

	step->id = thread->nr_steps;
	write_apart(native, thread, step);
	return step->id;
}

/* A step was written because it covers a tick. Now and then, move the level by one. */
static void review_level(struct native *native, u64 now)
{
	u32 old = level_at(native, NATIVE_NEVER), level, i;
	u64 nr = ++native->since_review;

	if (now <= native->reviewed ||
	    !off_cpu_level__review_is_due(old, nr, now - native->reviewed))
		return;

	level = off_cpu_level__review(old, nr, now - native->reviewed, native->step_rate);
	native->reviewed = now;
	native->since_review = 0;
	if (level == old)
		return;

	i = ++native->nr_levels % NATIVE_NR_LEVELS;
	native->levels[i].start = now;
	native->levels[i].level = level;
	add_step(native, &(struct off_cpu_step){
		.id = native->nr_levels,
		.what = what(native, OFF_CPU_STEP_LEVEL, now),
		.start = now,
	});
}

void native__write_span_start(struct native *native)
{
	u64 start = native->span_start;

	add_step(native, &(struct off_cpu_step){
		.what = what(native, OFF_CPU_STEP_LEVEL, start),
		.start = start,
	});
	add_step(native, &(struct off_cpu_step){
		.what = what(native, OFF_CPU_STEP_CLOCK, start),
		.start = start,
		.end = start - native->clock_offset,
	});
}

void native__write_span_end(struct native *native, u64 end)
{
	add_step(native, &(struct off_cpu_step){
		.what = what(native, OFF_CPU_STEP_WINDOW, native->span_start),
		.start = native->span_start,
		.end = end,
	});
}

/* How many of the turns of @thread have begun by @time. Most often that is all. */
static size_t turns_before(const struct native_thread *thread, u64 time)
{
	size_t low = 0, high = thread->nr_turns;

	if (high && thread->turns[high - 1].start <= time)
		return high;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (thread->turns[middle].start <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool make_room_for_turn(struct native_thread *thread, u64 now)
{
	size_t old = turns_before(thread, now - min_t(u64, now, TURNS_NS));
	size_t room = thread->turns_room;
	struct native_turn *turns = thread->turns;

	if (room == MAX_TURNS)
		old = max(old, room / 2);
	if (old > 1 && old > room / 4) {
		/* The last of the old ones is still in force. */
		thread->nr_turns -= old - 1;
		memmove(turns, turns + old - 1, thread->nr_turns * sizeof(*turns));
		return true;
	}

	room = 2 * room ?: 4;
	turns = reallocarray(turns, room, sizeof(*turns));
	if (turns) {
		thread->turns = turns;
		thread->turns_room = room;
	}
	return turns;
}

static void begin_turn(struct native *native, struct native_thread *thread, u64 start, u64 link)
{
	size_t at;

	if (thread->nr_turns == thread->turns_room && !make_room_for_turn(thread, start)) {
		native__check(native, -ENOMEM);
		return;
	}

	at = turns_before(thread, start);
	if (at < thread->nr_turns)
		memmove(thread->turns + at + 1, thread->turns + at,
			(thread->nr_turns - at) * sizeof(*thread->turns));
	thread->turns[at] = (struct native_turn){ start, link };
	thread->nr_turns++;
}

/* The turn that @thread is in at @time. Nothing is known of a path before the recording. */
static struct native_turn turn_at(struct native *native, struct native_thread *thread, u64 time)
{
	size_t nr = turns_before(thread, time);

	if (!nr || thread->turns[nr - 1].start < native->start)
		return (struct native_turn){ min(native->start, time), 0 };

	return thread->turns[nr - 1];
}

static u64 write_turn(struct native *native, struct native_thread *thread,
		      enum off_cpu_step_kind kind, struct native_turn turn, u64 end)
{
	struct off_cpu_step step = {
		.what = what(native, kind, end),
		.start = turn.start,
		.end = end,
		.link = turn.link,
	};

	return write_step(native, thread, &step);
}

/* @from has woken or started @to at @time, which puts @to on its path. */
static void pass_path(struct native *native, struct native_thread *from, struct native_thread *to,
		      u64 time)
{
	struct native_turn turn = turn_at(native, from, time);

	if (covers_tick(native, turn.start, time)) {
		turn.link = write_turn(native, from, OFF_CPU_STEP_TURN, turn, time);
		begin_turn(native, from, time, turn.link);
		native->since_review++;
	}
	begin_turn(native, to, time, turn.link);
}

/* The thread has exited at @time, or the recording ends. */
void native__end_path(struct native *native, struct native_thread *thread,
		      enum off_cpu_step_kind kind, u64 time)
{
	time = min(time, native->end);
	if (has_steps(native) && thread->counted_until <= native->end && time >= native->span_start)
		write_turn(native, thread, kind, turn_at(native, thread, time), time);
}

void native__write_birth(struct native *native, struct native_thread *child,
			 struct native_thread *parent, u64 time)
{
	struct off_cpu_step step = {
		.what = what(native, OFF_CPU_STEP_BIRTH, time),
		.start = time,
		.link = parent->serial,
	};

	if (!has_steps(native) || time < native->start || time > native->end)
		return;

	pass_path(native, parent, child, time);
	write_step(native, child, &step);
}

/* @wait ends the round at its site, and begins the next. */
static void turn_round(struct native *native, const struct native_wait *wait)
{
	struct native_site *site;

	/* A thread waits for work only in a system call that a signal can interrupt. */
	if (wait->state != OFF_CPU_SLEEP || !(wait->site & SITE_PLACE_MASK))
		return;

	site = native__site(native, wait->thread, wait->site);
	if (!site || site->key != wait->site)
		return;

	if (site->woken >= native->start) {
		if (site->cause != OFF_CPU_CAUSE_TIMER)
			site->nr_unwritten += wait->start - site->ran < OFF_CPU_BRIEF_NS ?
					      1ULL << 32 : 1;

		if (covers_tick(native, site->woken, wait->start)) {
			write_apart(native, wait->thread, &(struct off_cpu_step){
				.what = off_cpu_step__pack(OFF_CPU_STEP_ROUND,
							   level_at(native, wait->start),
							   site->cause, OFF_CPU_SLEEP, site->key),
				.start = site->woken,
				.woken = site->ran,
				.end = wait->start,
				.link = site->nr_unwritten,
			});
			site->nr_unwritten = 0;
		}
	}

	site->woken = wait->flags & OFF_CPU_UNFINISHED ? 0 : wait->woken;
	site->ran = wait->end;
	site->cause = wait->cause;
}

/* This sets wait->step. */
void native__write_wait_steps(struct native *native, struct native_wait *wait)
{
	if (!has_steps(native))
		return;

	if (native->off_cpu->opts->off_cpu_rounds)
		turn_round(native, wait);
	if (wait->waker)
		pass_path(native, wait->waker, wait->thread, wait->woken);

	if ((wait->flags & OFF_CPU_UNFINISHED) || covers_tick(native, wait->start, wait->end)) {
		struct off_cpu_step step = {
			.what = off_cpu_step__pack(OFF_CPU_STEP_WAIT, level_at(native, wait->end),
						   wait->cause, wait->state, wait->site),
			.start = wait->start,
			.woken = wait->woken,
			.end = wait->end,
			.link = wait->waker ? wait->waker->serial : 0,
		};

		wait->step = write_step(native, wait->thread, &step);
		review_level(native, wait->end);
	}
}

static unsigned int bucket_of(u64 length)
{
	return min(fls64(length >> OFF_CPU_FIRST_BUCKET_SHIFT), OFF_CPU_NR_BUCKETS - 1);
}

void native_site__count_length(struct native_site *site, u64 length)
{
	site->longest = max(site->longest, length);
	site->counts[bucket_of(length)]++;
}

/* Write and empty the histogram of @site. */
void native__write_lengths(struct native *native, struct native_thread *thread,
			   struct native_site *site)
{
	u32 key = site->key == OFF_CPU_OTHER_SITES ? site->key : site->key & ~OFF_CPU_STALL_BIT;

	for (unsigned int bucket = 0; site->longest && bucket < OFF_CPU_NR_BUCKETS; bucket++) {
		struct off_cpu_step step = {
			.what = off_cpu_step__pack(OFF_CPU_STEP_SKIPPED, 0, 0, site_state(key),
						   key),
			.link = site->counts[bucket],
		};

		if (!step.link)
			continue;

		off_cpu_step__set_bucket(&step, bucket);
		if (bucket_of(site->longest) == bucket)
			step.end = site->longest;
		write_apart(native, thread, &step);
		site->counts[bucket] = 0;
	}
	site->longest = 0;
}
