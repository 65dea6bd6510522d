/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * One sample a sleep, for off_cpu.bpf.c.
 *
 * The sample is taken by the woken task itself, as it leaves __schedule(). By
 * then the length of the sleep is known, while both stacks and the user
 * registers are as they were when it began. So the kernel can add a stack dump
 * as it does for any sample. In sched_switch it would dump the previous task.
 */
#ifndef UTIL_BPF_SKEL_OFF_CPU_SLEEP_BPF_H
#define UTIL_BPF_SKEL_OFF_CPU_SLEEP_BPF_H

#include "off_cpu_budget.bpf.h"
#include "off_cpu_data.h"
#include "off_cpu_wait.bpf.h"

#define ENOSPC	28

/* The most frames that BPF and the tracepoint put on top of __schedule(). */
#define MAX_TRACING_FRAMES	8

/*
 * The raw data of a sample, as off_cpu_sample__parse() reads it:
 *
 *	struct sleep_header	header;
 *	u64			kernel_frames[];	at least one
 *	u64			PERF_CONTEXT_USER;	if there are user frames
 *	u64			user_frames[];
 *	struct off_cpu_trailer	trailer;
 */
struct sleep_header {
	__u32 pid;
	__u32 tid;
	__u64 period;
	__u64 nr;		/* counts the context markers too */
	__u64 kernel_context;
};

#define HEADER_WORDS	(sizeof(struct sleep_header) / sizeof(__u64))
#define TRAILER_WORDS	(sizeof(struct off_cpu_trailer) / sizeof(__u64))

/* The verifier has to assume that both stacks can be full at once. */
struct sleep_buffer {
	__u64 word[HEADER_WORDS + MAX_TRACING_FRAMES + 2 * OFF_CPU_MAX_FRAMES + 1 + TRAILER_WORDS];
};

/* Preemption is off in on_wakeup(), so nothing else uses these meanwhile. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct sleep_buffer);
	__uint(max_entries, 1);
} sleep_buffer SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct off_cpu_stats);
	__uint(max_entries, 1);
} sleep_stats SEC(".maps");

/* Set by perf. */
__u64 sched_text_start;
__u64 sched_text_end;
__u32 max_frames;
bool walk_kernel_stack;
bool walk_user_stack;

/* The number of frames that a stack helper stored, which is at most @max. */
static __u64 nr_frames(long bytes, __u64 max)
{
	__u64 nr = bytes > 0 ? bytes / sizeof(__u64) : 0;

	return nr < max ? nr : max;
}

/*
 * How many frames the tracepoint adds depends on the architecture, the compiler
 * and what else is attached to it. But the first one that counts is always
 * __schedule().
 */
static __u64 nr_tracing_frames(const __u64 *frames)
{
	for (int i = 0; i < MAX_TRACING_FRAMES; i++) {
		if (frames[i] >= sched_text_start && frames[i] < sched_text_end)
			return i;
	}
	return 0;
}

static void output_sleep(void *ctx, struct task_struct *task, __u64 period,
			 enum off_cpu_state state, __u64 runnable, struct off_cpu_stats *stats)
{
	struct sleep_buffer *buffer = this_cpu(&sleep_buffer);
	__u64 max = max_frames, skip, kernel, room, user = 0, nr;
	struct off_cpu_trailer *trailer;
	struct sleep_header *header;
	__u64 *frames;
	long ret;

	if (!buffer || max > OFF_CPU_MAX_FRAMES)
		return;

	frames = buffer->word + HEADER_WORDS;
	ret = bpf_get_stack(ctx, frames, (MAX_TRACING_FRAMES + max) * sizeof(__u64), 0);
	skip = nr_tracing_frames(frames);
	frames += skip;

	/* Readers take the first frame for the ip, so there has to be one. */
	kernel = nr_frames(ret - skip * sizeof(__u64), walk_kernel_stack ? max : 1) ?: 1;
	nr = kernel;

	/* The verifier cannot tell that this is small, so keep the test for it. */
	room = max - kernel;
	barrier_var(room);
	if (walk_user_stack && room && room <= OFF_CPU_MAX_FRAMES) {
		ret = bpf_get_stack(ctx, frames + kernel + 1, room * sizeof(__u64),
				    BPF_F_USER_STACK);
		user = nr_frames(ret, room);
		if (user) {
			frames[kernel] = PERF_CONTEXT_USER;
			nr += 1 + user;
		}
	}

	trailer = (void *)(frames + nr);
	trailer->cgroup = needs_cgroup ? get_cgroup_id(task) : 0;
	trailer->state = state;
	trailer->runnable = runnable;

	/* The header goes over the tracing frames, so that nothing has to move. */
	header = (void *)(frames - HEADER_WORDS);
	header->pid = visible_pid(task);
	header->tid = visible_tid(task);
	header->period = period;
	header->nr = 1 + nr;
	header->kernel_context = PERF_CONTEXT_KERNEL;

	ret = bpf_perf_event_output(ctx, &offcpu_output, BPF_F_CURRENT_CPU, header,
				    (HEADER_WORDS + nr + TRAILER_WORDS) * sizeof(__u64));
	if (ret == -ENOSPC) {
		stats->lost_samples++;
		stats->lost_ns += period;
	} else if (ret) {
		stats->stray_samples++;
		stats->stray_ns += period;
	} else if (kernel + user >= max) {
		stats->cut_stacks++;
	}
}

SEC("tp_btf/sched_exit_tp")
int BPF_PROG(on_wakeup, bool is_switch)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 now, end, length, period, delay, runnable;
	struct off_cpu_budget *budget;
	struct off_cpu_stats *stats;
	struct task_waits *w;
	struct wait *wait;

	if (!is_switch)
		return 0;

	w = task_waits(task);
	wait = w ? last_wait(w, nr_switches(task)) : NULL;
	if (!wait)
		return 0;

	now = wait_end(task, wait);
	end = window_end;
	if (end > now)
		end = now;

	length = wait_length(wait, __sync_lock_test_and_set(&w->counted_until, end), end);
	if (!length)
		return 0;

	stats = this_cpu(&sleep_stats);
	budget = this_cpu(&sleep_budget);
	if (!stats || !budget)
		return 0;

	stats->sleeps++;
	period = budget_weigh(budget, now, length);
	if (!period) {
		stats->skipped_sleeps++;
		return 0;
	}

	/* The wait for a CPU comes last, so that is what the end of the window cuts off first. */
	delay = run_delay(task) - wait->run_delay;
	delay = delay > now - end ? delay - (now - end) : 0;
	runnable = runnable_part(wait->state, length, delay);

	/* Both are below a second then, so this cannot overflow. */
	if (period > length && runnable != OFF_CPU_NO_RUNNABLE)
		runnable = runnable * period / length;

	output_sleep(ctx, task, period, wait->state, runnable, stats);
	return 0;
}

#endif /* UTIL_BPF_SKEL_OFF_CPU_SLEEP_BPF_H */
