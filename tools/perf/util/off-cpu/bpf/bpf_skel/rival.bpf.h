/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Find the task that had the CPU while another was runnable.
 *
 * Noting every run would cost too much, and many short runs would push out a long one. So
 * each CPU notes only who ran at regular instants, its beats. It keeps the last few beats
 * of several scales, each four times as coarse as the one before. A wait is judged on the
 * finest scale that reaches back to its start, and the task with the most beats is its rival.
 *
 * Times here are on the scheduler's clock.
 */
#ifndef __PERF_OFF_CPU_RIVAL_BPF_H
#define __PERF_OFF_CPU_RIVAL_BPF_H

#include "common.bpf.h"
#include "pid.bpf.h"
#include "queue.bpf.h"
#include "waker.bpf.h"

/* The beats are from 0.26 ms to 4.3 s apart. */
#define FINEST_SHIFT	18
#define NR_SCALES	8
#define RUNS_PER_SCALE	16

struct run {
	__u64 from, to;
	__u64 comm[OFF_CPU_COMM_WORDS];
	__u64 cgroup;
	/* In the initial namespace. The idle task, which has 0, is never noted. */
	__u32 id;
	__u32 pid, tid;
	int prio;
};

/* The last runs that had a beat of this scale. */
struct scale {
	struct run runs[RUNS_PER_SCALE];
	__u64 nr_runs;
};

/* The task of each run of a scale, and its beats within a wait. */
struct tally {
	__u32 ids[RUNS_PER_SCALE];
	__u8 beats[RUNS_PER_SCALE];
};

/* This is too large for the stack. */
struct rival_search {
	__u64 from, to;
	/* The address of a cfs_rq on that CPU, or 0 if the waiter itself runs there now. */
	__u64 cfs_rq;
	__u32 cpu;
	__u32 scale;
	/* The beats at which any task is known to have run. */
	__u64 known;
	/* A run of the task that has the most beats so far, and their number. */
	struct run best;
	__u64 most;
	struct tally tally;
};

struct run_history {
	struct scale scales[NR_SCALES];
	/* The end of the last run that was noted. */
	__u64 until;
	/* Used by on_switch_in(). */
	struct rival_search search;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct run_history);
	__uint(max_entries, 1);
} run_history SEC(".maps");

static struct rival_search unfinished_search;

static inline __u32 scale_shift(__u32 scale)
{
	return FINEST_SHIFT + 2 * scale;
}

/* The number of beats after @from, up to @to. */
static inline __u64 nr_beats(__u64 from, __u64 to, __u32 shift)
{
	return from < to ? (to >> shift) - (from >> shift) : 0;
}

static inline __u64 cgroup_id(struct task_struct *task)
{
	struct cgroup *cgrp;

	if (!filters.uses_cgroup_v1)
		return task->cgroups->dfl_cgrp->kn->id;

	cgrp = get_cgroup(task);
	return BPF_CORE_READ(cgrp, kn, id);
}

/* Note the run of the current task, which ends @now. Not static, to keep it out of the way. */
__noinline int note_run(__u64 from, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct run_history *history = this_cpu(&run_history);
	struct run run;

	if (!history)
		return 0;

	/* The scheduler misses the arrival of a task that was preempted on its way to sleep. */
	run.from = from > history->until ? from : history->until;
	run.to = now;
	run.id = task->pid;
	run.pid = visible_pid(task);
	run.tid = visible_tid(task);
	run.prio = ((struct task_struct___wait *)task)->prio;
	run.cgroup = cgroup_id(task);
	__builtin_memcpy(run.comm, __builtin_assume_aligned(task->comm, sizeof(__u64)),
			 sizeof(run.comm));
	history->until = now;

	for (int i = 0; i < NR_SCALES && nr_beats(run.from, now, scale_shift(i)); i++) {
		struct scale *scale = &history->scales[i];

		scale->runs[scale->nr_runs++ % RUNS_PER_SCALE] = run;
	}
	return 0;
}

/* This is on the path of every context switch. Most short runs have no beat. */
static __always_inline void end_run(struct task_struct *prev)
{
	__u64 from, now;

	if (!knows_queues() || !prev->pid)
		return;

	from = ((struct task_struct___wait *)prev)->sched_info.last_arrival;
	now = queue_clock(prev);
	if ((from ^ now) >> FINEST_SHIFT)
		note_run(from, now);
}

static inline __u64 beats_of_run(const struct run *run, const struct rival_search *search)
{
	return nr_beats(run->from > search->from ? run->from : search->from,
			run->to < search->to ? run->to : search->to, scale_shift(search->scale));
}

/*
 * The steps of a search are not static, so that the verifier goes through each only once.
 * Keep their frames small and few: on_switch_in() has little stack left.
 */

/* Begin with the run that is going on, which is not in the history yet. */
__noinline int begin_search(struct rival_search *search)
{
	struct cfs_rq___wait *queue;
	struct task_struct___wait *t;
	struct task_struct *task;
	struct cgroup *cgrp;
	struct run *run;
	__u32 scale = 0;

	if (!search || !knows_queues())
		return 0;

	while (scale < NR_SCALES - 1 &&
	       nr_beats(search->from, search->to, scale_shift(scale)) > RUNS_PER_SCALE)
		scale++;
	search->scale = scale;

	run = &search->best;
	run->id = 0;
	search->most = 0;
	search->known = 0;
	queue = (void *)search->cfs_rq;
	if (!queue)
		return 0;

	task = BPF_CORE_READ(queue, rq, curr);
	run->id = BPF_CORE_READ(task, pid);
	if (!run->id)
		return 0;

	t = (void *)task;
	cgrp = get_cgroup(task);
	run->cgroup = BPF_CORE_READ(cgrp, kn, id);
	run->from = BPF_CORE_READ(t, sched_info.last_arrival);
	run->to = search->to;
	run->prio = BPF_CORE_READ(t, prio);
	run->tid = peek_visible_tid(task);
	run->pid = peek_visible_tid(BPF_CORE_READ(task, group_leader));
	bpf_core_read(run->comm, sizeof(run->comm), &task->comm);
	search->most = beats_of_run(run, search);
	search->known = search->most;
	return 0;
}

/* Enter @run in the tally, as number @i. */
__noinline int count_run(struct rival_search *search, const struct run *run, __u32 i)
{
	__u64 beats;

	if (!search || !run)
		return 0;

	beats = beats_of_run(run, search);
	search->tally.ids[i % RUNS_PER_SCALE] = run->id;
	search->tally.beats[i % RUNS_PER_SCALE] = beats;
	search->known += beats;
	if (run->id == search->best.id)
		search->most += beats;
	return 0;
}

/* Make @run, which is number @i in the tally, the best if its task has more beats. */
__noinline int weigh_run(struct rival_search *search, const struct run *run, __u32 i)
{
	__u32 id, beats = 0;

	if (!search || !run || !search->tally.beats[i % RUNS_PER_SCALE])
		return 0;

	id = search->tally.ids[i % RUNS_PER_SCALE];
#pragma nounroll
	for (int other = 0; other < RUNS_PER_SCALE; other++) {
		if (search->tally.ids[other] == id)
			beats += search->tally.beats[other];
	}
	if (beats <= search->most)
		return 0;

	search->most = beats;
	search->best = *run;
	/* Another CPU may have reused the entry meanwhile. */
	barrier();
	if (run->id != id)
		search->best.id = 0;
	return 0;
}

/* Fill in search->best. Returns false unless tasks are known to have run at half of the beats. */
__noinline bool search_rival(struct rival_search *search)
{
	struct run_history *history;
	struct scale *scale;
	__u32 key = 0;

	if (!search)
		return false;

	history = bpf_map_lookup_percpu_elem(&run_history, &key, search->cpu);
	if (!history)
		return false;

	scale = &history->scales[search->scale % NR_SCALES];
#pragma nounroll
	for (int i = 0; i < RUNS_PER_SCALE; i++)
		count_run(search, &scale->runs[i], i);
	if (2 * search->known < nr_beats(search->from, search->to, scale_shift(search->scale)))
		return false;

#pragma nounroll
	for (int i = 0; i < RUNS_PER_SCALE; i++)
		weigh_run(search, &scale->runs[i], i);
	return search->most && search->best.id;
}

/* Fill in @rival, if it is known who kept @task from running during @time. */
static __always_inline void find_rival(struct off_cpu_rival *rival, struct task_struct *task,
				       const struct queue_mark *mark,
				       const struct queue_time *time, bool is_running)
{
	bool marked = mark->nr_switches == nr_switches(task);
	__u64 moves = nr_migrations(task) - mark->nr_migrations;
	struct run_history *history = this_cpu(&run_history);
	struct rival_search *search;

	if (!knows_queues() || !history || time->to - time->from < 1 << FINEST_SHIFT)
		return;

	search = is_running ? &history->search : &unfinished_search;
	search->from = time->from;
	search->to = time->to;
	search->cpu = task_cpu(task);
	search->cfs_rq = is_running ? 0 : (__u64)queue_of(task);

	/* A task that may have been moved is judged on the CPU where it waited for longest. */
	if (!marked || moves) {
		if (!time->joined)
			return;

		if (time->joined <= time->from + (time->to - time->from) / 2) {
			search->from = time->joined > time->from ? time->joined : time->from;
		} else if (marked && moves == 1) {
			search->to = time->joined;
			search->cpu = mark->cpu;
			search->cfs_rq = mark->cfs_rq;
		} else {
			return;
		}
	}

	begin_search(search);
	if (!search_rival(search) || search->best.id == task->pid)
		return;

	rival->pid = search->best.pid;
	rival->tid = search->best.tid;
	__builtin_memcpy(rival->comm, search->best.comm, sizeof(rival->comm));
	order_text(rival->comm, OFF_CPU_COMM_WORDS);
	rival->cgroup = search->best.cgroup == cgroup_id(task) ? 0 : search->best.cgroup;
	rival->prio = search->best.prio + 1;
}

#endif /* __PERF_OFF_CPU_RIVAL_BPF_H */
