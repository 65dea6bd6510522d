/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * --off-cpu-wakers: note what wakes a task, for its sample and its step.
 *
 * The waker leaves a note with the task, which reads it when it runs again. A task
 * can be woken without ever leaving its CPU, and the note then stays unread. But each
 * sleep ends with a wake-up, which replaces that note.
 *
 * A waker's stacks can only be sampled during the wakeup. So it is the waker that chooses
 * whether the sleep gets a sample.
 */
#ifndef __PERF_OFF_CPU_WAKER_BPF_H
#define __PERF_OFF_CPU_WAKER_BPF_H

#include "call_arch.bpf.h"
#include "cause.bpf.h"
#include "choice.bpf.h"
#include "common.bpf.h"
#include "output.bpf.h"
#include "outsider.bpf.h"
#include "runtime.bpf.h"
#include "step.bpf.h"
#include "wait.bpf.h"

/* The OFF_CPU_WAKER_EVENT of each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(int));
	__uint(value_size, sizeof(int));
	__uint(max_entries, MAX_CPUS);
} waker_output SEC(".maps");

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

/* Set by perf, for --off-cpu-wakers=needed. */
const bool spares_wakers __weak;

/*
 * Whether the current task is reading or writing a file. If it is recorded, its stack then adds
 * nothing to its own samples. That of a task that unlocks shows where the lock was held.
 */
__noinline bool moves_data(void)
{
	enum call_kind kind = call_kind(bpf_get_current_task_btf());

	return kind == CALL_FD || kind == CALL_WRITE;
}

/* Choose whether the sleep of @task gets a sample, and if so take one of a task that wakes it. */
static __always_inline void choose_sleep(void *ctx, struct task_struct *task, struct task_waits *w)
{
	struct wait *wait = is_on_cpu(task) ? NULL : last_wait(w, nr_switches(task));
	struct wake_note *note = &w->note;

	note->waker.stack_id = 0;
	note->has_chosen = wait && is_sleep(wait->state);
	if (!wait || !note->has_chosen)
		return;

	choose_wait(w, wait->site, note->time, wait_length(wait, w->counted_until, note->time));
	if (!note->choice.sample || !note->waker.tid)
		return;

	if (note->cause != OFF_CPU_CAUSE_TASK)
		tell_outsider();
	else if (spares_wakers && wait->state == OFF_CPU_SLEEP && moves_data())
		return;

	charge_waker(w);
	if (captures_frames && has_watched)
		send_capture(capture(CAPTURE_WAKER), /*time=*/0);
	note->waker.stack_id = sample_waker(ctx);
}

SEC("?tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct task_struct *current = bpf_get_current_task_btf();
	struct task_waits *w, *own = NULL;
	enum off_cpu_cause cause;
	struct wake_note *note;
	bool by_task;
	__u64 now;

	w = window.enabled && task != current ? task_waits(task) : NULL;
	if (!w)
		return 0;

	now = bpf_ktime_get_ns();
	note = &w->note;
	note->time = now;
	note->is_new = true;

	cause = wake_context(current, task);
	by_task = cause == OFF_CPU_CAUSE_TASK;
	if (by_task) {
		name_waker(&note->waker, current);
		own = target_waits(current, task_cpu(current));
	} else {
		note->waker = (struct off_cpu_waker){};
	}

	if (own) {
		note->serial = serial_of(&own->path);
		note->last_turn = end_turn(current, &own->path, now);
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

	choose_sleep(ctx, task, w);
	return 0;
}

/* A new task joins its parent's critical path, as if the parent had woken it. */
SEC("?tp_btf/sched_wakeup_new")
int BPF_PROG(on_birth, struct task_struct *child)
{
	struct task_struct *parent = bpf_get_current_task_btf();
	__u32 cpu_nr = bpf_get_smp_processor_id();
	struct off_cpu_step step = {};
	struct task_waits *w, *own;

	/* on_newtask() may run before this or after it. */
	if (filters.has_task)
		inherit_mark(child);

	w = window.enabled ? target_waits(child, cpu_nr) : NULL;
	if (!w)
		return 0;

	step.start = bpf_ktime_get_ns();
	w->path.turn_start = step.start;
	own = target_waits(parent, cpu_nr);
	if (own) {
		step.link = serial_of(&own->path);
		w->path.last_turn = end_turn(parent, &own->path, step.start);
	}

	step.what = step_what(OFF_CPU_STEP_BIRTH, 0, 0, 0);
	note_ids(child, &w->path);
	write_step(&w->path, &step);
	return 0;
}

/* The wait between a task's birth and its first run @now, which gets no sample. */
__noinline int first_run(struct task_waits *w, __u64 now)
{
	struct off_cpu_step step = {
		.what = step_what(OFF_CPU_STEP_WAIT, OFF_CPU_CAUSE_RUNNABLE, OFF_CPU_PREEMPTED, 0),
		.end = now,
	};

	if (!w || !window.enabled || !w->path.turn_start || !covers_tick(w->path.turn_start, now))
		return 0;

	step.start = w->path.turn_start;
	step.woken = step.start;
	write_step(&w->path, &step);
	return 0;
}

/*
 * Whether the waker's note is about @wait. A note from before the switch-out counts only
 * if the sleep is known to be over.
 */
static inline bool has_note(const struct task_waits *w, const struct wait *wait, bool is_over)
{
	return is_sleep(wait->state) && w->note.is_new && w->note.time > window.start &&
	       (is_over || w->note.time >= wait->start);
}

/* The part of a wait that is counted. */
struct counted_wait {
	__u64 start, end;
	/* The id of its step, or 0. */
	__u64 step;
	/* The wait has ended there, and not only the window. */
	bool is_over;
	/* The result of has_note(). */
	bool noted;
};

/* What has ended the @counted part of @wait, and the time at which that has @woken the task. */
static __always_inline enum off_cpu_cause find_cause(const struct task_waits *w,
						     const struct wait *wait,
						     const struct counted_wait *counted,
						     __u64 *woken)
{
	*woken = counted->start;
	if (!is_sleep(wait->state))
		return OFF_CPU_CAUSE_RUNNABLE;

	if (counted->noted && w->note.time <= counted->end) {
		*woken = w->note.time > counted->start ? w->note.time : counted->start;
		return w->note.cause;
	}

	*woken = counted->end;
	return counted->is_over ? OFF_CPU_CAUSE_UNKNOWN : OFF_CPU_CAUSE_UNFINISHED;
}

/* This and describe_wake() are not static, so that the verifier goes through them only once. */
__noinline int write_wait_step(struct task_waits *w, const struct wait *wait,
			       struct counted_wait *counted)
{
	struct off_cpu_step step = {};
	enum off_cpu_cause cause;

	if (!w || !wait || !counted)
		return 0;

	cause = find_cause(w, wait, counted, &step.woken);
	step.what = step_what(OFF_CPU_STEP_WAIT, cause, wait->state, wait->site);
	step.start = counted->start;
	step.end = counted->end;
	if (cause == OFF_CPU_CAUSE_TASK)
		step.link = w->note.serial;
	else if (cause == OFF_CPU_CAUSE_OUTSIDE)
		step.link = w->note.waker.tid;

	counted->step = write_step(&w->path, &step);
	return 0;
}

static __always_inline void write_wait(struct task_struct *task, struct task_waits *w,
				       const struct wait *wait, struct counted_wait *counted)
{
	note_ids(task, &w->path);
	write_wait_step(w, wait, counted);
}

/* Fill in @wake for a sample of the @counted part of @wait. */
__noinline int describe_wake(struct off_cpu_wake *wake, struct task_waits *w,
			     const struct wait *wait, const struct counted_wait *counted)
{
	enum off_cpu_cause cause;
	__u64 woken;

	if (!wake || !w || !wait || !counted)
		return 0;

	cause = find_cause(w, wait, counted, &woken);
	*wake = (struct off_cpu_wake){
		.cause = cause,
		.delay = counted->end - woken,
		.site = wait->site,
		.step = counted->step ?: (__u64)serial_of(&w->path) << 32,
	};
	if (cause != OFF_CPU_CAUSE_UNKNOWN && cause != OFF_CPU_CAUSE_RUNNABLE &&
	    cause != OFF_CPU_CAUSE_UNFINISHED)
		wake->waker = w->note.waker;
	if (cause == OFF_CPU_CAUSE_TASK && w->woke_tgid == w->note.tgid && w->woke_at < woken)
		wake->asked = woken - w->woke_at;
	return 0;
}

/* @task runs again after @wait. Write its step if it covers a tick, and join the waker's path. */
static __always_inline void follow_waker(struct task_struct *task, struct task_waits *w,
					 const struct wait *wait, struct counted_wait *counted)
{
	struct wake_note *note = &w->note;

	if (covers_tick(counted->start, counted->end)) {
		write_wait(task, w, wait, counted);
		review_level(counted->end);
	}

	if (counted->noted && note->cause == OFF_CPU_CAUSE_TASK && note->time <= counted->end) {
		w->path.turn_start = note->time;
		w->path.last_turn = note->last_turn;
	}
	note->is_new = false;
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
	note_ids(task, &w->path);
	write_turn(&w->path, kind, now < window.end ? now : window.end);
	return true;
}

#endif /* __PERF_OFF_CPU_WAKER_BPF_H */
