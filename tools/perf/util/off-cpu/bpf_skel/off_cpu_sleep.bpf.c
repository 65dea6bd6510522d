// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
/*
 * The BPF programs of the recorder that takes a sample for each sleep.
 *
 * The sample is taken by the woken task itself, as it leaves __schedule(). By
 * then the length of the sleep is known, while both stacks and the user
 * registers are as they were when it began. So the kernel can add a stack dump
 * as it does for any sample. In sched_switch it would dump the previous task.
 */
#include "budget.bpf.h"
#include "common.bpf.h"
#include "output.bpf.h"
#include "user_stack.bpf.h"
#include "wait.bpf.h"

#define EBUSY	16

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch_out, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	struct last_switch *last;
	struct task_waits *w;

	/* A task can be preempted after it has set its state. */
	if (preempt)
		prev_state = TASK_RUNNING;

	if (!window.enabled)
		return 0;

	w = is_wait(prev_state) ? target_waits(prev, bpf_get_smp_processor_id()) : NULL;
	if (!w && !has_storage(next))
		return 0;

	last = this_cpu(&last_switch);
	if (!last)
		return 0;

	last->time = bpf_ktime_get_ns();
	last->next_pid = next->pid;
	if (!w)
		return 0;

	w->seen.start = last->time;
	w->seen.run_delay = run_delay(prev);
	w->seen.state = wait_state(prev, prev_state);
	w->seen.nr_switches = nr_switches(prev);
	return 0;
}

static __always_inline void describe_wait(struct off_cpu_payload *payload,
					  struct task_struct *task, const struct wait *wait)
{
	payload->version = OFF_CPU_PAYLOAD_VERSION;
	payload->pid = visible_pid(task);
	payload->tid = visible_tid(task);
	payload->cgroup = sample_cgroup(task);
	payload->state = wait->state;
}

SEC("tp_btf/sched_exit_tp")
int BPF_PROG(on_switch_in, bool is_switch)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct off_cpu_payload payload;
	struct off_cpu_budget *budget;
	struct off_cpu_stats *stats;
	struct task_waits *w;
	struct wait *wait;
	__u64 now, from, length;
	__u64 delay;
	__u64 end;

	if (!is_switch)
		return 0;

	w = task_waits(task);
	wait = w ? last_wait(w, nr_switches(task)) : NULL;
	if (!wait)
		return 0;

	now = wait_end(task, wait);
	end = window.end;
	if (end > now)
		end = now;

	from = __sync_lock_test_and_set(&w->counted_until, end);
	length = wait_length(wait, from, end);
	if (!length)
		return 0;

	stats = this_cpu(&sleep_stats);
	budget = this_cpu(&sleep_budget);
	if (!stats || !budget)
		return 0;

	stats->sleeps++;
	payload.period = budget_weigh(budget, now, length);
	if (!payload.period) {
		stats->skipped_sleeps++;
		stats->skipped_ns += length;
		return 0;
	}

	/* The wait for a CPU comes last, so that is what the end of the window cuts off first. */
	delay = run_delay(task) - wait->run_delay;
	delay = delay > now - end ? delay - (now - end) : 0;
	payload.runnable = runnable_part(wait->state, length, delay);

	/* Both are below a second then, so this cannot overflow. */
	if (payload.period > length && payload.runnable != OFF_CPU_NO_RUNNABLE)
		payload.runnable = payload.runnable * payload.period / length;

	payload.length = length;
	payload.flags = wait_start_flag(wait, from);
	if (payload.period != length)
		payload.flags |= OFF_CPU_WEIGHTED;
	if (end < now)
		payload.flags |= OFF_CPU_UNFINISHED;

	describe_wait(&payload, task, wait);
	output_sample(ctx, &payload, stats);
	return 0;
}

/* perf's own CLOCK_MONOTONIC is another one in a time namespace. */
SEC("syscall")
int read_clock(void *ctx)
{
	window.clock = bpf_ktime_get_ns();
	return 0;
}

/*
 * Note the waits that began before the window. A task that is still on its CPU
 * may have passed sched_switch already, and if not, its count moves on.
 */
SEC("iter/task")
int find_waits(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	unsigned int task_state;
	struct task_waits *w;
	__u64 switches;

	if (!task)
		return 0;

	switches = nr_switches(task);
	task_state = effective_state(task);
	w = is_wait(task_state) ? target_waits(task, task_cpu(task)) : NULL;
	if (!w)
		return 0;

	w->found.run_delay = run_delay(task);
	w->found.state = wait_state(task, task_state);
	/* The exchange orders this after the rest. */
	__sync_lock_test_and_set(&w->found.nr_switches, switches);
	return 0;
}

/* Unfinished waits that went without the user stack that they should have. */
__u64 stackless_waits;

/*
 * Describe the waits that are not over, without waking their tasks.
 *
 * A stack dump does not fit in an iterator's output. So this fills in memory
 * that perf has mapped, and prints one byte. perf reads one byte at a time,
 * which stops the iterator after each wait.
 */
SEC("iter.s/task")
int read_unfinished(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u64 from, switches, length, delay;
	struct task_waits *w;
	struct wait *wait;
	int err;

	w = task ? task_waits(task) : NULL;
	if (!w)
		return 0;

	/* A task that is on a CPU has counted its wait, or is about to. */
	from = __sync_fetch_and_add(&w->counted_until, 0);
	if (is_on_cpu(task))
		return 0;

	switches = nr_switches(task);
	wait = last_wait(w, switches);
	length = wait ? wait_length(wait, from, window.count_until) : 0;
	if (!wait || !length)
		return 0;

	delay = run_delay(task) - wait->run_delay + queued_for(task, window.sched_clock);

	describe_wait(&unfinished.payload, task, wait);
	unfinished.payload.period = length;
	unfinished.payload.length = length;
	unfinished.payload.flags = OFF_CPU_UNFINISHED | wait_start_flag(wait, from);
	unfinished.payload.runnable = runnable_part(wait->state, length, delay);
	unfinished.cpu = task_cpu(task);
	unfinished.nr_kernel_frames =
		nr_frames(bpf_get_task_stack(task, unfinished.kernel_frames,
					     sizeof(unfinished.kernel_frames), 0),
			  stacks.walk_kernel ? stacks.max_frames : 1);

	read_pending_user_data(task);
	err = read_user_state(task);
	if (err == -EBUSY && !window.last_try) {
		window.busy_waits++;
		return 0;
	}

	/* If it has run meanwhile, it has taken its own sample, and this one is torn. */
	if (is_on_cpu(task) || nr_switches(task) != switches ||
	    __sync_val_compare_and_swap(&w->counted_until, from, window.count_until) != from)
		return 0;

	stackless_waits += err != 0;
	bpf_seq_write(ctx->meta->seq, &unfinished, 1);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
