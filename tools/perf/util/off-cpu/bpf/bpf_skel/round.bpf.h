/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Record the rounds of a server's work. Only a reader can tell at which site a thread waits for
 * work, so this is done for each of its common sites. See OFF_CPU_STEP_ROUND.
 */
#ifndef __PERF_OFF_CPU_ROUND_BPF_H
#define __PERF_OFF_CPU_ROUND_BPF_H

#include "step.bpf.h"
#include "wait.bpf.h"

/* Set by perf. */
const bool records_rounds __weak;

static __always_inline struct round *last_round(struct rounds *rounds)
{
	return &rounds->at[rounds->last % NR_ROUND_SITES];
}

/*
 * Make @site the last one. A new site takes the place of the rarest, and keeps its count. So no
 * site is lost that has a sixteenth of the sleeps.
 */
__noinline int find_round_site(struct rounds *rounds, __u32 site)
{
	__u64 least = ~0ULL;

	if (!rounds)
		return 0;

	for (int i = 0; i < NR_ROUND_SITES; i++) {
		if (rounds->at[i].site == site) {
			rounds->last = i;
			return 0;
		}
	}

	for (int i = 0; i < NR_ROUND_SITES; i++) {
		if (rounds->at[i].nr_sleeps < least) {
			least = rounds->at[i].nr_sleeps;
			rounds->last = i;
		}
		/* Have the index read back, so that the verifier does not go on for each value. */
		barrier();
	}
	*last_round(rounds) = (struct round){ .site = site, .nr_sleeps = least };
	return 0;
}

/* Write a @step of the current task that is no part of its sequence. */
static __always_inline void write_apart(struct task_waits *w, struct off_cpu_step *step)
{
	note_ids(bpf_get_current_task_btf(), &w->path);
	step->id = (__u64)serial_of(&w->path) << 32;
	step->task = w->path.ids;
	submit_step(step);
}

__noinline int write_round(struct task_waits *w, __u64 now)
{
	struct off_cpu_step step = { .end = now };
	struct round *round;

	if (!w)
		return 0;

	round = last_round(&w->rounds);
	step.what = step_what(OFF_CPU_STEP_ROUND, round->cause, OFF_CPU_SLEEP, round->site);
	step.start = round->woken;
	step.woken = round->ran;
	step.link = round->nr_unwritten;
	round->nr_unwritten = 0;
	write_apart(w, &step);
	return 0;
}

/* A thread waits for work only in a system call that a signal can interrupt. */
static __always_inline bool may_end_round(const struct wait *wait)
{
	return wait->state == OFF_CPU_SLEEP && (wait->site & SITE_PLACE_MASK);
}

/* The current task has begun the wait in w->seen. */
static __always_inline void end_round(struct task_waits *w)
{
	struct round *round;
	bool is_brief;

	if (!may_end_round(&w->seen))
		return;

	if (last_round(&w->rounds)->site != w->seen.site)
		find_round_site(&w->rounds, w->seen.site);

	round = last_round(&w->rounds);
	round->nr_sleeps++;
	if (round->woken < window.start)
		return;

	is_brief = w->seen.start - round->ran < OFF_CPU_BRIEF_NS;
	if (round->cause != OFF_CPU_CAUSE_TIMER)
		round->nr_unwritten += is_brief ? 1ULL << 32 : 1;
	if (covers_tick(round->woken, w->seen.start))
		write_round(w, w->seen.start);
}

/* The task runs again @now, after @wait. If @noted, its waker has left a note. */
static __always_inline void begin_round(struct task_waits *w, const struct wait *wait, bool noted,
					__u64 now)
{
	struct round *round;

	if (!may_end_round(wait))
		return;

	/* The wait has begun before the recording. */
	if (last_round(&w->rounds)->site != wait->site)
		find_round_site(&w->rounds, wait->site);

	round = last_round(&w->rounds);
	round->woken = noted && w->note.time > wait->start ? w->note.time : now;
	round->ran = now;
	round->cause = noted ? w->note.cause : OFF_CPU_CAUSE_UNKNOWN;
}

/* A task that has never left its CPU has no storage yet. */
static __always_inline struct task_waits *caller_waits(__u64 *sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_waits *w = window.enabled ? target_waits(task, task_cpu(task)) : NULL;

	*sp = read_user_sp(task);
	return w;
}

static __always_inline __u64 stack_word(__u64 sp)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)sp);
	return word;
}

/* A deeper call is a recursion, unless the frame of the last is gone, as by an exception. */
SEC("?uprobe")
int on_call(void *ctx)
{
	__u64 sp;
	struct task_waits *w = caller_waits(&sp);

	if (w && (sp >= w->rounds.call_sp ||
		  stack_word(w->rounds.call_sp) != w->rounds.call_word)) {
		w->rounds.call_sp = sp;
		w->rounds.call_word = stack_word(sp);
		w->rounds.call_start = bpf_ktime_get_ns();
	}
	return 0;
}

/* At each instruction by which the function may leave. It does if it has no frame any more. */
SEC("?uprobe")
int on_return(void *ctx)
{
	struct off_cpu_step step = {};
	struct tick_cache ticks = {};
	__u64 sp;
	struct task_waits *w = caller_waits(&sp);

	if (!w || !sp || sp != w->rounds.call_sp)
		return 0;

	w->rounds.call_sp = 0;
	w->rounds.nr_unwritten_calls++;
	step.start = w->rounds.call_start;
	step.end = bpf_ktime_get_ns();

	/* Interrupts are on, so the CPU's cache of ticks cannot be used. */
	find_ticks(&ticks, step.end);
	if (ticks.last <= step.start)
		return 0;

	step.what = step_what(OFF_CPU_STEP_CALL, 0, 0, 0);
	step.link = w->rounds.nr_unwritten_calls;
	w->rounds.nr_unwritten_calls = 0;
	write_apart(w, &step);
	return 0;
}

#endif /* __PERF_OFF_CPU_ROUND_BPF_H */
