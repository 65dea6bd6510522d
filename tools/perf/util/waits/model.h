/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The model holds a recording as a set of threads, each with its waits, turns and samples.
 * Steps and samples may be added in any order, and may be damaged. The model does not depend on
 * perf_session. See off-cpu/format/steps.h for what steps and turns are.
 *
 * A thread is whatever has a serial number, and need not be the kernel's. A sample that has that
 * number is given to it directly.
 *
 * Nothing changes the model once it is finished. The report, the path and the timeline read it.
 * After waits_model__finish(), all times in the model use the clock of the steps.
 */
#ifndef __PERF_WAITS_MODEL_H
#define __PERF_WAITS_MODEL_H

#include "off-cpu/format/steps.h"
#include "waits/omissions.h"
#include "waits/pool.h"
#include "waits/stack.h"
#include "waits/ticks.h"

/* What an instant of a thread's time counts as. idle.c tells the first three apart. */
enum waits_standing {
	/* It is asleep, and there is evidence that it has no work. */
	WAITS_IDLE,
	WAITS_UNSURE,
	/* It is asleep in the course of its work. */
	WAITS_BLOCKED,
	WAITS_RUNNABLE,
	WAITS_RUNNING,
	WAITS_NR_STANDINGS
};

/* How likely time that is not idle is to be what the user is after, the likeliest first. */
enum waits_role {
	WAITS_ROLE_FRONT,
	/* Other threads serve requests. This one is given work, but wakes none of them. */
	WAITS_ROLE_SIDE,
	/* It is not even given work, or is one of a VM's own threads. */
	WAITS_ROLE_BACKGROUND,
	/* The sleep may be idle, and its thread takes no requests. */
	WAITS_ROLE_ASIDE,
	/* The sleep may be idle, and nothing ever ends it. */
	WAITS_ROLE_DORMANT,
};

/* The task that had the CPU. It is kept in the pool. The priorities are as in wake.h. */
struct waits_rival {
	const char *comm;
	u32 pid, tid, prio, in_other_cgroup;
};

/* The details of a wait, from its off-CPU sample. It is kept in the pool. Any field may be 0. */
struct waits_sleep {
	const struct waits_stack *stack;
	const char *object;
	const struct waits_rival *rival;
	/* A waker that was not recorded. The stack is also known for one that has unlocked. */
	const char *waker_comm;
	const struct waits_stack *waker_stack;
	u32 waker_pid, waker_tid;
	/* If the wait is not over, the tid that holds the object. */
	u32 owner;
	/* Bits of enum off_cpu_hint. */
	u32 hints;
	u32 prio;
	/* The enum waits_need and the enum waits_words of the object. */
	u8 need, words;
	bool is_tcp, is_futex;
};

enum waits_sample_kind {
	WAITS_SAMPLE_RUNNING,
	WAITS_SAMPLE_SLEEP,
	/* The thread has this name from then on. */
	WAITS_SAMPLE_COMM,
	/*
	 * The process has this command line from then on. The text is NULL if the sample only
	 * marks an exec, whose command line may have been lost.
	 */
	WAITS_SAMPLE_COMMAND,
	/* The thread's PERF_RECORD_EXIT, which can be earlier than its EXIT step. */
	WAITS_SAMPLE_EXIT,
	WAITS_NR_SAMPLE_KINDS
};

struct waits_sample {
	/* Uses the clock of the perf events, except that a command line uses that of the steps. */
	u64 time;
	union {
		const struct waits_stack *stack;
		const struct waits_sleep *sleep;
		const char *text;
	};
	/* For a sleep, as in struct off_cpu_wake. */
	u64 step;
	u32 site, length_us, asked_us;
	/* The tid is used if the serial is 0. */
	u32 pid, tid, serial;
	enum waits_sample_kind kind;
	/* The model fills this in. */
	struct waits_thread *thread;
};

struct waits_samples {
	const struct waits_sample *at;
	size_t nr;
};

struct waits_wait {
	u64 start, woken, end;
	/* NULL unless a recorded task ended the wait and the model has that task. */
	struct waits_thread *waker;
	const struct waits_sleep *sleep;
	/* That of @sleep, unless it is borrowed and the site has several. */
	const char *object;
	/* When the thread sent what this is the reply to, or 0. */
	u64 asked;
	/* The wait that ends it, if it has timed out and was resumed. Otherwise itself. */
	const struct waits_wait *last;
	/* Whom it was really for: the last one's waker or owner, or the thread that it polls. */
	const struct waits_thread *awaited;
	u64 step;
	u32 site;
	/* The tid of a waker that was not recorded, or 0. */
	u32 outsider;
	/* An enum off_cpu_cause and an enum off_cpu_state. */
	u8 cause, state;
	/* Steps are missing for this time, so the thread may or may not have waited. */
	bool lost:1;
	/* The wait has no sample, and @sleep is that of another at the same site. */
	bool borrowed:1;
	/* A signal has killed the thread in it. What it was for never came. */
	bool killed:1, unfinished:1;
	/* It is one of many time-outs in a row. @awaited has ended them by finishing its work. */
	bool polls:1, polled:1;
	/* It is one of many waits for TCP that last as long as a delayed ACK. */
	bool delayed_ack:1;
	/* It is for data on a connection, for which nothing had been sent when it began. */
	bool unasked:1;
	/* An event loop that has timers too was woken by a helper that the job later killed. */
	bool chatter:1;
	bool is_lock:1;
	/* It is for a mutex that no other thread is known to have waited for. */
	bool sole_waiter:1;
	/* For idle.c. */
	bool at_home:1, long_poll:1;
	/* An enum waits_standing and an enum waits_role, for the time before the wakeup. */
	u8 standing, role;
};

struct waits_turn {
	struct waits_span span;
	const struct waits_thread *thread;
	/* The last recorded turn on the way to this one, or NULL. */
	const struct waits_turn *before;
};

struct waits_thread {
	u32 serial, pid, tid;
	/* Its highest priority, or 0. */
	u32 prio;
	/* How many sleeps of others it has ended. */
	u32 nr_wakes;
	/* An enum waits_role, for the time in which it is not asleep. */
	u8 role;
	/* Something other than timers keeps waking it, or it is seen to take requests. */
	bool is_called;
	/* It waits for requests, or was started by a thread that does. */
	bool serves;
	/* Another recorded process has killed it. It has run the program's own code. */
	bool dismissed, runs_program;
	/* See idle.c. */
	bool has_home, is_periodic;
	/* For a main thread: its process has other threads, named generated code, or goroutines. */
	bool has_threads, has_generated, has_goroutines;
	/* For a main thread: the flag of the VM that its process runs, or NULL. */
	const char *flag;
	/* Each is 0 if it is not in the recording. */
	u64 birth, exit;
	/* From when it has waits but no perf events, as after a set-uid exec, or 0. */
	u64 unsampled_from;
	/* The earliest and the latest time in the thread's steps. */
	u64 first, last;
	struct waits_thread *parent;
	/* The main thread of its process, or NULL. */
	struct waits_thread *leader;
	/* Each of these is sorted, and its spans do not overlap. */
	struct waits_turn *turns;
	size_t nr_turns;
	struct waits_wait *waits;
	size_t nr_waits;
	/* Its part of the model's. */
	const struct off_cpu_step *rounds;
	size_t nr_rounds;
	/* Each kind is sorted by site, and then by time. */
	struct waits_samples samples[WAITS_NR_SAMPLE_KINDS];
};

/* The period during which a tid belonged to one thread. */
struct waits_tenure {
	u32 pid, tid;
	u64 from, to;
	struct waits_thread *thread;
};

/* One poll has found @count goroutines waiting at @stack. See goroutines.h. */
struct waits_sighting {
	struct waits_span span;
	const struct waits_stack *stack;
	u32 pid, count;
	/* Bits of enum goroutine_flag. */
	u32 flags;
};

#define WAITS_MAX_PERIODS	8

struct waits_period {
	/* By the clock of the perf events, until the model is finished. */
	u64 after;
	u64 ns;
};

struct waits_model {
	struct waits_pool pool;
	/* The CPU time between two samples of a running thread, at first and after each change. */
	u64 sample_ns;
	struct waits_period periods[WAITS_MAX_PERIODS];
	size_t nr_periods;
	/* The numbers of lost steps and of invalid ones. The caller may set nr_lost beforehand. */
	u64 nr_lost, nr_damaged;
	struct waits_omissions omissions;

	/* Only their number is left once the model is finished. */
	struct off_cpu_step *steps;
	size_t nr_steps, steps_room;
	/* The steps that have rounds. They are no part of a thread's sequence. */
	struct off_cpu_step *rounds;
	size_t nr_rounds, rounds_room;
	/* Some of them are calls, for --request. */
	bool has_calls;
	struct waits_sample *samples;
	size_t nr_samples, samples_room;
	struct waits_sighting *sightings;
	size_t nr_sightings, sightings_room;

	struct waits_thread *threads;
	size_t nr_threads;
	struct waits_wait *waits;
	size_t nr_waits;
	struct waits_turn *turns;
	size_t nr_turns;
	struct waits_tenure *tenures;
	size_t nr_tenures;
	/* For holder.c. */
	struct waits_pool sections;

	struct waits_ticks ticks;
	/* The times in which waits were recorded. They are sorted, and do not overlap. */
	struct waits_span *windows;
	size_t nr_windows;
	/* The CLOCK steps. */
	struct off_cpu_step *clocks;
	size_t nr_clocks;
};

static inline u64 waits_model__nr_missing(const struct waits_model *model)
{
	return model->nr_lost + model->nr_damaged;
}

static inline int waits_cmp(u64 a, u64 b)
{
	return (a > b) - (a < b);
}

/* The indexes to either side of @index in turn, as @nr counts from 1. Those below 0 wrap. */
static inline size_t waits_nearby(size_t index, size_t nr)
{
	return nr % 2 ? index - (nr + 1) / 2 : index + nr / 2;
}

static inline const struct waits_stack *waits_wait__stack(const struct waits_wait *wait)
{
	return wait->sleep ? wait->sleep->stack : NULL;
}

/* A borrowed sample is of another wait, which may have had a different waker. */
static inline bool waits_wait__names_outsider(const struct waits_wait *wait)
{
	return wait->sleep && wait->sleep->waker_comm &&
	       (!wait->borrowed || (wait->outsider && wait->outsider == wait->sleep->waker_tid));
}

static inline const struct waits_stack *waits_wait__place(const struct waits_wait *wait)
{
	return waits_wait__stack(wait) ? wait->sleep->stack->place : NULL;
}

/* A lock that is known by its function may be built on any kind of object. */
static inline enum waits_need waits_wait__need(const struct waits_wait *wait)
{
	const struct waits_stack *stack = waits_wait__stack(wait);
	enum waits_need need = stack ? stack->need : WAITS_NEED_OTHER;

	return need == WAITS_NEED_LOCK || !wait->sleep ? need : wait->sleep->need ?: need;
}

/* How to get the program's own function names, if @stack lacks them for want of that. */
static inline const char *waits_thread__flag(const struct waits_thread *thread,
					     const struct waits_stack *stack)
{
	const struct waits_thread *leader = thread->leader ?: thread;

	return stack && stack->is_interpreted && !leader->has_generated ? leader->flag : NULL;
}

/* model.c */
void waits_model__init(struct waits_model *model);
void waits_model__exit(struct waits_model *model);
int waits_model__add_step(struct waits_model *model, const struct off_cpu_step *step);
int waits_model__add_sample(struct waits_model *model, const struct waits_sample *sample);
int waits_model__add_sighting(struct waits_model *model, const struct waits_sighting *sighting);
int waits_model__finish(struct waits_model *model);

const struct off_cpu_step *waits_model__step(const struct waits_model *model, u64 id);
struct waits_thread *waits_model__thread(const struct waits_model *model, u32 serial);
size_t waits_thread__waits_before(const struct waits_thread *thread, u64 time);
const struct waits_turn *waits_thread__turn_before(const struct waits_thread *thread, u64 time);
struct waits_wait *waits_thread__wait_at(const struct waits_thread *thread, u64 time,
					 struct waits_span *running);

/* timeline.c */
int waits_model__build_timeline(struct waits_model *model);
u64 waits_model__step_time(const struct waits_model *model, u64 event_time);
u64 waits_model__event_time(const struct waits_model *model, u64 step_time);
u64 waits_model__sample_ns(const struct waits_model *model, u64 time);
size_t waits_model__window_after(const struct waits_model *model, u64 time);

/* samples.c */
/* Whether the recording was made without root, by the kernel's off-CPU event. */
static inline bool waits_model__is_unprivileged(const struct waits_model *model)
{
	return model->omissions.misses.of[OFF_CPU_MISS_UNPRIVILEGED].count;
}

int waits_model__attach_samples(struct waits_model *model);
struct waits_thread *waits_model__thread_at(const struct waits_model *model, u32 tid, u64 time);
const struct waits_sample *waits_thread__sample_near(const struct waits_thread *thread,
						     enum waits_sample_kind kind, u32 site,
						     u64 time, struct waits_span within);
const char *waits_thread__comm(const struct waits_thread *thread, u64 time);
const char *waits_thread__command(const struct waits_thread *thread, u64 time);

/* links.c */
int waits_model__link_waits(struct waits_model *model);
int waits_model__link_polls(struct waits_model *model);

/* idle.c */
int waits_model__find_idle(struct waits_model *model);

/* holder.c */
int waits_model__find_sections(struct waits_model *model);
const struct waits_thread *waits_wait__holder(const struct waits_model *model,
					      const struct waits_thread *waiter,
					      const struct waits_wait *wait, u64 time);

#endif /* __PERF_WAITS_MODEL_H */
