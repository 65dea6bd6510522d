/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The model holds a recording as a set of threads, each with its waits, turns and samples.
 * Steps and samples may be added in any order, and may be damaged. The model does not depend on
 * perf_session. See off-cpu/steps.h for what steps and turns are.
 *
 * After waits_model__finish(), all times in the model use the clock of the steps.
 */
#ifndef __PERF_WAITS_MODEL_H
#define __PERF_WAITS_MODEL_H

#include "off-cpu/steps.h"
#include "waits/omissions.h"
#include "waits/pool.h"
#include "waits/stack.h"
#include "waits/ticks.h"

struct waits_hop;

/* The details of a wait, from its off-CPU sample. It is kept in the pool. Any field may be 0. */
struct waits_sleep {
	const struct waits_stack *stack;
	const char *object;
	/* A waker that was not recorded. */
	const char *waker_comm;
	const struct waits_stack *waker_stack;
	u32 waker_pid, waker_tid;
	/* If the wait is not over, the tid that holds the object. */
	u32 owner;
	/* An enum waits_need. */
	u32 need;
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
	u32 site;
	u32 pid, tid;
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
	/* Cached by chain.c. */
	const struct waits_hop *hop;
	u64 step;
	u32 site;
	/* An enum off_cpu_cause and an enum off_cpu_state. */
	u8 cause, state;
	/* Steps are missing for this time, so the thread may or may not have waited. */
	bool lost:1;
	/* The wait has no sample, and @sleep is that of another at the same site. */
	bool borrowed:1;
	/* idle.c sets these. */
	bool at_lock:1, spare:1, outermost:1, ended_by_exit:1;
};

struct waits_thread {
	u32 serial, pid, tid;
	/* For idle.c: how often something other than a timer has woken it. */
	u32 nr_calls;
	/* Each is 0 if it is not in the recording. */
	u64 birth, exit;
	/* From when it has waits but no perf events, as after a set-uid exec, or 0. */
	u64 unsampled_from;
	/* The earliest and the latest time in the thread's steps. */
	u64 first, last;
	struct waits_thread *parent;
	/* The main thread of its process, or NULL. */
	struct waits_thread *leader;
	/* The turn that ended last, or NULL. */
	const struct off_cpu_step *last_turn;
	/* They are sorted, and do not overlap. */
	struct waits_wait *waits;
	size_t nr_waits;
	/* Each kind is sorted by site, and then by time. */
	struct waits_samples samples[WAITS_NR_SAMPLE_KINDS];
};

/* The period during which a tid belonged to one thread. */
struct waits_tenure {
	u32 pid, tid;
	u64 from, to;
	struct waits_thread *thread;
};

struct waits_model {
	struct waits_pool pool;
	/* The CPU time between two samples of a running thread. */
	u64 sample_ns;
	/* The numbers of lost steps and of invalid ones. The caller may set nr_lost beforehand. */
	u64 nr_lost, nr_damaged;
	struct waits_omissions omissions;

	/*
	 * Optional hooks, called for each step and sample that is added. They return 0 if the
	 * model should keep the item, 1 if they have consumed it, or a negative error. See
	 * sieve.h.
	 */
	int (*sift_step)(struct waits_model *model, struct off_cpu_step *step);
	int (*sift_sample)(struct waits_model *model, const struct waits_sample *sample);

	struct off_cpu_step *steps;
	size_t nr_steps, steps_room;
	struct waits_sample *samples;
	size_t nr_samples, samples_room;

	struct waits_thread *threads;
	size_t nr_threads;
	struct waits_wait *waits;
	size_t nr_waits;
	struct waits_tenure *tenures;
	size_t nr_tenures;

	struct waits_ticks ticks;
	/* The times in which waits were recorded. They are sorted, and do not overlap. */
	struct waits_span *windows;
	size_t nr_windows;
	/* The CLOCK steps. */
	struct off_cpu_step *clocks;
	size_t nr_clocks;
};

static inline int waits_cmp(u64 a, u64 b)
{
	return (a > b) - (a < b);
}

/* model.c */
void waits_model__init(struct waits_model *model);
void waits_model__exit(struct waits_model *model);
int waits_model__add_step(struct waits_model *model, const struct off_cpu_step *step);
int waits_model__add_sample(struct waits_model *model, const struct waits_sample *sample);
int waits_model__finish(struct waits_model *model);

const struct off_cpu_step *waits_model__step(const struct waits_model *model, u64 id);
struct waits_thread *waits_model__thread(const struct waits_model *model, u32 serial);
struct waits_wait *waits_thread__wait_at(const struct waits_thread *thread, u64 time,
					 struct waits_span *running);

/* timeline.c */
int waits_model__build_timeline(struct waits_model *model);
u64 waits_model__step_time(const struct waits_model *model, u64 event_time);
u64 waits_model__event_time(const struct waits_model *model, u64 step_time);
size_t waits_model__window_after(const struct waits_model *model, u64 time);

/* samples.c */
int waits_model__attach_samples(struct waits_model *model);
struct waits_thread *waits_model__thread_at(const struct waits_model *model, u32 tid, u64 time);
const struct waits_sample *waits_thread__sample_near(const struct waits_thread *thread,
						     enum waits_sample_kind kind, u32 site,
						     u64 time, struct waits_span within);
const char *waits_thread__comm(const struct waits_thread *thread, u64 time);
const char *waits_thread__command(const struct waits_thread *thread, u64 time);

#endif /* __PERF_WAITS_MODEL_H */
