/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * --off-cpu-wakers: note what wakes a task, for its sample and its step.
 *
 * The waker leaves a note with the task, which reads it when it runs again. A task
 * can be woken without ever leaving its CPU, and the note then stays unread. But each
 * sleep ends with a wake-up, which replaces that note.
 *
 * A waker's stacks can only be sampled during the wakeup. So the waker forecasts whether
 * the sleep will get a sample, and the woken task follows that forecast.
 */
#ifndef __PERF_OFF_CPU_WAKER_BPF_H
#define __PERF_OFF_CPU_WAKER_BPF_H

#include "cause.bpf.h"
#include "common.bpf.h"
#include "output.bpf.h"
#include "outsider.bpf.h"
#include "site.bpf.h"
#include "step.bpf.h"
#include "wait.bpf.h"

/* The OFF_CPU_WAKER_EVENT of each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(int));
	__uint(value_size, sizeof(int));
	__uint(max_entries, MAX_CPUS);
} waker_output SEC(".maps");

struct waker_cpu {
	/*
	 * Used with interrupts off. A wakeup can interrupt on_switch_in(), so it has its
	 * own budget and tick cache.
	 */
	struct off_cpu_budget budget;
	struct tick_cache turn_ticks;
	/* Used by on_switch_in(). */
	struct tick_cache wait_ticks;
	struct off_cpu_wake wake;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct waker_cpu);
	__uint(max_entries, 1);
} waker_cpu SEC(".maps");

__u32 last_stack_id;
/* Samples of wakers' stacks that could not be written. */
__u64 lost_waker_stacks;

/* Turn the bytes of a string into the words of wake.h. */
static inline void order_text(__u64 *words, int nr)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
	for (int i = 0; i < nr; i++)
		words[i] = __builtin_bswap64(words[i]);
#endif
}

static __always_inline void name_waker(struct off_cpu_waker *waker, struct task_struct *task)
{
	waker->pid = visible_pid(task);
	waker->tid = visible_tid(task);
	waker->function = work_function(task);
	__builtin_memcpy(waker->comm, __builtin_assume_aligned(task->comm, sizeof(__u64)),
			 sizeof(waker->comm));
	order_text(waker->comm, OFF_CPU_COMM_WORDS);
}

/* Take a sample of the current task. Returns its id, or 0 if there is no room. */
static __always_inline __u32 sample_waker(void *ctx)
{
	__u32 id = __sync_fetch_and_add(&last_stack_id, 1) + 1;
	struct off_cpu_stats *stats = this_cpu(&sleep_stats);
	long err = -ENOSPC;

	if (stats && stats->full_at_reading != ring_reading)
		err = bpf_perf_event_output(ctx, &waker_output, BPF_F_CURRENT_CPU, &id, sizeof(id));
	if (!err)
		return id;

	if (stats && err == -ENOSPC)
		stats->full_at_reading = ring_reading;
	__sync_fetch_and_add(&lost_waker_stacks, 1);
	return 0;
}

/* Not static, so that the verifier goes through its loops only once. */
__noinline int ask_budget(struct task_waits *w, struct off_cpu_budget *budget, __u64 now,
			  __u64 length)
{
	if (w && budget)
		w->note.forecast = off_cpu_carry__foresee(&w->carry, budget, &rate, w->note.site,
							  now, length, w->note.waker.tid);
	return 0;
}

/* Decide whether the sleep of @task gets a sample. No decision is made if it is still on a CPU. */
static __always_inline void foresee(struct task_struct *task, struct task_waits *w,
				    struct waker_cpu *cpu, __u64 now)
{
	struct wait *wait = is_on_cpu(task) ? NULL : last_wait(w, nr_switches(task));
	struct wake_note *note = &w->note;
	struct off_cpu_account *account;
	__u64 start, until;

	if (!wait || !is_sleep(wait->state)) {
		note->site = 0;
		return;
	}

	start = wait_start(wait, w->counted_until);
	note->place = wait_place(task, wait->state);
	account = off_cpu_carry__find(&w->carry, note->place);
	until = account ? off_cpu_account__quiet_until(account, start) : 0;
	if (!account || now >= until) {
		note->site = wait_site(task, wait->state);
		ask_budget(w, &cpu->budget, now, now > start ? now - start : 0);
		return;
	}

	note->site = account->site;
	note->forecast = (struct off_cpu_forecast){ account->threshold, false };
	if (covers_tick(&cpu->turn_ticks, start, now))
		return;

	note->quiet.nr_switches = wait->nr_switches;
	note->quiet.start = start;
	note->quiet.until = until < cpu->turn_ticks.next ? until : cpu->turn_ticks.next;
	note->quiet.level = cpu->turn_ticks.level;
}

SEC("?tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct task_struct *current = bpf_get_current_task_btf();
	struct task_waits *w, *own = NULL;
	enum off_cpu_cause cause;
	struct wake_note *note;
	struct waker_cpu *cpu;
	bool by_task;
	__u64 now;

	w = window.enabled && task != current ? task_waits(task) : NULL;
	cpu = w ? this_cpu(&waker_cpu) : NULL;
	if (!w || !cpu)
		return 0;

	now = bpf_ktime_get_ns();
	note = &w->note;
	note->time = now;

	cause = wake_context(current);
	by_task = cause == OFF_CPU_CAUSE_TASK;
	if (by_task) {
		name_waker(&note->waker, current);
		own = target_waits(current, bpf_get_smp_processor_id());
	} else {
		note->waker = (struct off_cpu_waker){};
	}

	if (own) {
		note->serial = serial_of(&own->path);
		note->last_turn = end_turn(current, &own->path, &cpu->turn_ticks, now);
		note->tgid = current->tgid;
		own->woke_tgid = task->tgid;
		own->woke_at = now;
	} else if (task_field(task, in_iowait) &&
		   (cause == OFF_CPU_CAUSE_IRQ || (by_task && (current->flags & PF_KTHREAD)))) {
		cause = OFF_CPU_CAUSE_DISK;
	} else if (by_task) {
		cause = is_irq_thread(current) ? OFF_CPU_CAUSE_IRQ : OFF_CPU_CAUSE_OUTSIDE;
	}
	note->cause = cause;

	foresee(task, w, cpu, now);
	note->waker.stack_id = 0;
	if (note->forecast.sample && note->site && note->waker.tid) {
		if (!own)
			tell_outsider();
		note->waker.stack_id = sample_waker(ctx);
	}
	return 0;
}

/* A new task joins its parent's critical path, as if the parent had woken it. */
SEC("?tp_btf/sched_wakeup_new")
int BPF_PROG(on_birth, struct task_struct *child)
{
	struct task_struct *parent = bpf_get_current_task_btf();
	struct waker_cpu *cpu = this_cpu(&waker_cpu);
	__u32 cpu_nr = bpf_get_smp_processor_id();
	struct off_cpu_step step = {};
	struct task_waits *w, *own;

	/* on_newtask() may run before this or after it. */
	if (filters.has_task)
		inherit_mark(child);

	w = window.enabled && cpu ? target_waits(child, cpu_nr) : NULL;
	if (!w || !cpu)
		return 0;

	step.start = bpf_ktime_get_ns();
	w->path.turn_start = step.start;
	own = target_waits(parent, cpu_nr);
	if (own) {
		step.link = serial_of(&own->path);
		w->path.last_turn = end_turn(parent, &own->path, &cpu->turn_ticks, step.start);
	}

	step.what = step_what(OFF_CPU_STEP_BIRTH, 0, 0, 0);
	write_step(child, &w->path, &step);
	return 0;
}

/* The wait between a task's birth and its first run, which gets no sample. */
static __always_inline void first_run(struct task_struct *task, struct task_waits *w)
{
	struct waker_cpu *cpu = this_cpu(&waker_cpu);
	struct off_cpu_step step = {
		.what = step_what(OFF_CPU_STEP_WAIT, OFF_CPU_CAUSE_RUNNABLE, OFF_CPU_PREEMPTED, 0),
		.start = w->path.turn_start,
		.woken = w->path.turn_start,
		.end = bpf_ktime_get_ns(),
	};

	if (cpu && window.enabled && step.start &&
	    covers_tick(&cpu->wait_ticks, step.start, step.end))
		write_step(task, &w->path, &step);
}

/*
 * Whether the waker's note is about @wait. A note from before the switch-out counts only
 * if the sleep is known to be over.
 */
static inline bool has_note(const struct task_waits *w, const struct wait *wait, bool is_over)
{
	return is_sleep(wait->state) && w->note.time > window.start &&
	       (is_over || w->note.time >= wait->start);
}

/* Describe as a step the last @length of @wait up to @end. @noted is the result of has_note(). */
static __always_inline void describe_step(struct off_cpu_step *step, struct task_waits *w,
					  const struct wait *wait, bool noted, __u32 site,
					  __u64 length, __u64 end, bool is_over)
{
	enum off_cpu_cause cause = is_over ? OFF_CPU_CAUSE_UNKNOWN : OFF_CPU_CAUSE_UNFINISHED;

	step->start = end - length;
	step->woken = end;
	step->end = end;
	step->link = 0;

	if (!is_sleep(wait->state)) {
		cause = OFF_CPU_CAUSE_RUNNABLE;
		step->woken = step->start;
	} else if (noted && w->note.time <= end) {
		cause = w->note.cause;
		step->woken = w->note.time > step->start ? w->note.time : step->start;
		if (cause == OFF_CPU_CAUSE_TASK)
			step->link = w->note.serial;
	}
	step->what = step_what(OFF_CPU_STEP_WAIT, cause, wait->state, site);
}

/* Fill in a sample's @wake from @step, whose id is 0 unless the step was written. */
static __always_inline void describe_wake(struct off_cpu_wake *wake, struct task_waits *w,
					  const struct off_cpu_step *step)
{
	enum off_cpu_cause cause = off_cpu_step__cause(step);

	*wake = (struct off_cpu_wake){
		.cause = cause,
		.delay = step->end - step->woken,
		.site = off_cpu_step__site(step),
		.step = step->id,
	};
	if (cause != OFF_CPU_CAUSE_UNKNOWN && cause != OFF_CPU_CAUSE_RUNNABLE &&
	    cause != OFF_CPU_CAUSE_UNFINISHED)
		wake->waker = w->note.waker;
	if (cause == OFF_CPU_CAUSE_TASK && w->woke_tgid == w->note.tgid && w->woke_at < step->woken)
		wake->asked = step->woken - w->woke_at;
}

static inline void join_path(struct task_waits *w)
{
	w->path.turn_start = w->note.time;
	w->path.last_turn = w->note.last_turn;
}

/* The current @task runs again. Returns whether that ends a quiet sleep, which is then counted. */
static __always_inline bool end_quiet_sleep(struct task_struct *task, struct task_waits *w)
{
	struct quiet_sleep *quiet = &w->note.quiet;
	struct off_cpu_stats *stats;
	struct last_switch *last;
	__u64 now, from;

	if (quiet->nr_switches != nr_switches(task))
		return false;

	last = this_cpu(&last_switch);
	if (!last || last->next_pid != task->pid)
		return false;

	now = last->time;
	if (now >= quiet->until || now <= quiet->start || quiet->level != step_state.level ||
	    now > window.end || quiet->start < window.start)
		return false;

	stats = this_cpu(&sleep_stats);
	from = w->counted_until;
	if (!stats || from > quiet->start ||
	    __sync_val_compare_and_swap(&w->counted_until, from, now) != from)
		return false;

	off_cpu_account__add(off_cpu_carry__account(&w->carry, w->note.site), now - quiet->start);
	stats->sleeps++;
	count_skipped(stats, now - quiet->start);
	if (w->note.cause == OFF_CPU_CAUSE_TASK)
		join_path(w);
	w->note.time = 0;
	return true;
}

/*
 * The current @task runs again after the wait in @step. Write the step if it covers a
 * tick, and join the waker's path.
 */
static __always_inline void follow_waker(struct task_struct *task, struct task_waits *w,
					 struct waker_cpu *cpu, struct off_cpu_step *step)
{
	step->id = 0;
	if (covers_tick(&cpu->wait_ticks, step->start, step->end)) {
		write_step(task, &w->path, step);
		review_level(step->end);
	}

	if (step->link)
		join_path(w);
	w->note.time = 0;
}

/* @task exits, or the window ends. Returns whether it has written a step. */
static __always_inline bool end_path(struct task_struct *task, enum off_cpu_step_kind kind,
				     __u64 now)
{
	struct task_waits *w = task_waits(task);

	/* A task that has never waited has no storage yet. Do not create any for a dead task. */
	if (!w && kind != OFF_CPU_STEP_EXIT && !(task->flags & PF_EXITING))
		w = target_waits(task, task_cpu(task));
	if (!w || w->path.has_exited)
		return false;

	/*
	 * perf is told of its workload's exit early, and may end the window before the task
	 * is dead.
	 */
	if (task->flags & PF_EXITING && !get_task_state(task))
		kind = OFF_CPU_STEP_EXIT;

	w->path.has_exited = kind == OFF_CPU_STEP_EXIT;
	write_turn(task, &w->path, kind, now < window.end ? now : window.end);
	return true;
}

#endif /* __PERF_OFF_CPU_WAKER_BPF_H */
