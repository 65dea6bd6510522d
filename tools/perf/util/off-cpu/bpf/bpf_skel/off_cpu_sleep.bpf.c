// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
/*
 * The BPF programs of the recorder that takes a sample for each sleep.
 *
 * on_switch() begins the wait of one task, and ends that of the other. Most waits need no more.
 *
 * A sample is taken by the woken task itself, as it leaves __schedule(). By
 * then the length of the sleep is known, while both stacks and the user
 * registers are as they were when it began. So the kernel can add a stack dump
 * as it does for any sample. In sched_switch it would dump the previous task.
 */
#include "choice.bpf.h"
#include "command.bpf.h"
#include "common.bpf.h"
#include "cpu_clock.bpf.h"
#include "lengths.bpf.h"
#include "object.bpf.h"
#include "output.bpf.h"
#include "queue.bpf.h"
#include "remainder.bpf.h"
#include "rival.bpf.h"
#include "round.bpf.h"
#include "runtime.bpf.h"
#include "spill.bpf.h"
#include "user_stack.bpf.h"
#include "wait.bpf.h"
#include "waker.bpf.h"

/* The wait that the current task has just come out of, if it is to take a sample. */
struct ended_wait {
	/* The weight of that sample, or 0 if there is none to take. */
	__u64 period;
	/* If it is only an example, the site of its account. */
	__u32 example_of;
	struct wait wait;
	struct counted_wait counted;
	/* The task, and when it was switched in. */
	pid_t pid;
	__u64 now;

	struct off_cpu_payload payload;
	struct off_cpu_wake wake;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct ended_wait);
	__uint(max_entries, 1);
} ended_wait SEC(".maps");

static __always_inline void count_lost(struct ended_wait *ended, struct off_cpu_stats *stats)
{
	stats->lost_samples += !ended->example_of;
	stats->lost_ns += ended->example_of ? 0 : ended->period;
}

/* These two are not static, to keep them out of the way and to have them verified only once. */
__noinline __u64 weigh_wait(struct task_waits *w, __u64 length)
{
	struct off_cpu_budget *budget = this_cpu(&sleep_budget);

	return w && budget ? off_cpu_carry__weigh(&w->carry, budget, &w->note.choice, length) : 0;
}

/* Whether the wait that was just skipped, in that @program, is to be the example of @account. */
__noinline bool wants_example(struct off_cpu_account *account, __u32 program)
{
	struct off_cpu_budget *budget = this_cpu(&sleep_budget);

	if (!account || !budget)
		return false;

	/* Once the spill buffer fills up, dumps are short. Do not replace a long one then. */
	if (off_cpu_account__example_is_due(account, budget) && !spill_eighths_used())
		return true;

	return !has_example(account, program);
}

/*
 * Account for the @counted part of @wait. Returns the weight of its sample, or 0 for none. If
 * that is only an example, this sets @example_of.
 */
static __always_inline __u64 count_wait(struct task_struct *task, struct task_waits *w,
					const struct wait *wait,
					const struct counted_wait *counted,
					struct off_cpu_stats *stats, __u32 *example_of)
{
	struct off_cpu_choice *choice = &w->note.choice;
	__u64 period, length = counted->end - counted->start;
	struct off_cpu_account *account;

	stats->sleeps++;

	/* After the window, perf may have taken the remainders already. */
	if (!window.enabled)
		return length;

	if (!counted->noted || !w->note.has_chosen || !off_cpu_choice__holds(choice, length))
		choose_wait(w, wait->site, counted->end, length);

	period = choice->sample ? weigh_wait(w, length) : 0;
	if (period)
		return period;

	account = off_cpu_carry__account(&w->carry, choice);
	if (!choice->sample)
		off_cpu_account__add(account, length);
	count_skipped(stats, length);
	if (records_wakers)
		count_length(w, choice->account, length);

	if ((account->carried_ns < account->example_due_ns &&
	     has_example(account, task_program(task))) ||
	    !wants_example(account, task_program(task)))
		return 0;

	*example_of = account->site;
	return length;
}

/* Leave what it takes to write a sample of @wait for on_switch_in(). */
__noinline int keep_wait(const struct wait *wait, const struct counted_wait *counted, __u64 period,
			 __u32 example_of, __u64 now)
{
	struct off_cpu_stats *stats = this_cpu(&sleep_stats);
	struct ended_wait *ended = this_cpu(&ended_wait);

	if (!wait || !counted || !stats || !ended)
		return 0;

	/* The kernel has skipped on_switch_in(). */
	if (ended->period)
		count_lost(ended, stats);

	ended->period = period;
	ended->example_of = example_of;
	ended->wait = *wait;
	ended->counted = *counted;
	ended->now = now;
	return 0;
}

/* @task is switched in @now. */
static __always_inline void end_wait(struct task_struct *task, struct task_waits *w, __u64 now)
{
	struct wait *wait = last_wait(w, nr_switches(task));
	struct off_cpu_stats *stats = this_cpu(&sleep_stats);
	__u64 period, end = window.end;
	struct counted_wait counted = {};
	struct ended_wait *ended;
	__u32 example_of = 0;

	if (records_wakers && !wait && !nr_switches(task))
		first_run(w, now);
	if (!wait || !stats)
		return;

	counted.is_over = now <= end;
	counted.end = now <= end ? now : end;
	counted.start = wait_start(wait, __sync_lock_test_and_set(&w->counted_until, counted.end));
	if (counted.start >= counted.end)
		return;

	counted.noted = records_wakers && has_note(w, wait, counted.is_over);
	period = count_wait(task, w, wait, &counted, stats, &example_of);
	if (records_wakers)
		follow_waker(task, w, wait, &counted);
	if (records_rounds)
		begin_round(w, wait, counted.noted, now);
	if (!period)
		return;

	keep_wait(wait, &counted, period, example_of, now);
	ended = this_cpu(&ended_wait);
	if (ended)
		ended->pid = task->pid;
	if (records_wakers)
		w->joined = queued_since(task);
}

/* The current task may have slept since on_exit(), or the kernel may have skipped on_exit(). */
__noinline int end_task(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	spill_remainders(task, /*last=*/true);
	if (records_wakers)
		end_path(task, OFF_CPU_STEP_EXIT, bpf_ktime_get_ns());
	return 0;
}

/* Using one time for both sides of a switch keeps the switch from counting for both tasks. */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	struct task_waits *out = NULL, *in;
	__u64 now = 0;

	/* A task can be preempted after it has set its state. */
	if (preempt)
		prev_state = TASK_RUNNING;

	if (prev_state & TASK_DEAD)
		end_task();

	if (records_wakers && window.enabled)
		end_run(prev);

	if (window.enabled && is_wait(prev_state))
		out = target_waits(prev, task_cpu(prev));
	in = task_waits(next);
	if (out) {
		now = bpf_ktime_get_ns();
		note_wait(&out->seen, prev, prev_state);
		if (captures_frames && out->python.state && (out->seen.site & SITE_PLACE_MASK))
			out->seen.site ^= python_place(&out->python);
		out->seen.start = now;
		out->seen.nr_switches = nr_switches(prev);
		if (records_wakers && prev_state == TASK_RUNNING)
			mark_queue(&out->queued, prev, out->seen.state, queue_clock(prev));
		else if (records_rounds)
			end_round(out);
	}
	if (in)
		end_wait(next, in, now ?: bpf_ktime_get_ns());
	return 0;
}

static inline bool has_delay(__u64 runnable)
{
	return runnable && runnable != OFF_CPU_NO_RUNNABLE;
}

/* Say in @wake why @task was runnable but did not run during @time. */
static __always_inline void explain_delay(struct off_cpu_wake *wake, struct task_struct *task,
					  struct task_waits *w, enum off_cpu_state state,
					  const struct queue_time *time, bool is_running)
{
	/* Even without a rival, this tells whether a wait for a lock is a priority inversion. */
	wake->rival.own_prio = ((struct task_struct___wait *)task)->prio + 1;

	if (mostly_throttled(task, &w->queued, state, time))
		wake->hints |= OFF_CPU_HINT_THROTTLED;
	else if (state != OFF_CPU_THROTTLED)
		find_rival(&wake->rival, task, &w->queued, time, is_running);
}

/* Fill in the payload and the wake of the current task's @ended wait. */
__noinline int describe_ended_wait(struct ended_wait *ended, struct task_waits *w)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct off_cpu_payload *payload;
	__u64 delay, late, runnable;
	struct queue_time time;

	if (!ended || !w)
		return 0;

	payload = &ended->payload;
	describe_wait(payload, task, ended->wait.state);
	payload->period = ended->period;
	payload->length = ended->counted.end - ended->counted.start;
	payload->flags = wait_start_flag(&ended->wait, ended->counted.start) |
			 (ended->counted.is_over ? 0 : OFF_CPU_UNFINISHED) |
			 (payload->period == payload->length ? 0 : OFF_CPU_WEIGHTED);

	/* The wait for a CPU comes last, so that is what the end of the window cuts off first. */
	delay = run_delay(task) - ended->wait.run_delay;
	late = ended->now - ended->counted.end;
	runnable = runnable_part(&ended->wait, payload->length, delay > late ? delay - late : 0);
	payload->runnable = off_cpu_runnable__scale(runnable, payload->length, payload->period);
	if (!records_wakers)
		return 0;

	describe_wake(&ended->wake, w, &ended->wait, &ended->counted);
	if (has_delay(runnable)) {
		time.to = queue_clock(task) - late;
		time.from = time.to - runnable;
		time.joined = w->joined;
		explain_delay(&ended->wake, task, w, payload->state, &time, /*is_running=*/true);
	}
	return 0;
}

/* The @ended wait has been spilled if @is_spilled. Otherwise it has found no room at all. */
__noinline int settle_spill(struct ended_wait *ended, struct task_waits *w, bool is_spilled)
{
	struct off_cpu_stats *stats = this_cpu(&sleep_stats);
	__u32 program = task_program(bpf_get_current_task_btf()), key;
	const struct off_cpu_choice *choice;

	if (!ended || !w || !stats)
		return 0;

	choice = &w->note.choice;
	key = ended->wait.site | (choice->is_stall ? OFF_CPU_STALL_BIT : 0);
	if (ended->example_of) {
		if (is_spilled)
			off_cpu_carry__account(&w->carry, choice)->example_program = program;
	} else if (!is_spilled && window.enabled) {
		/* Carry it like a skipped sleep. */
		off_cpu_account__add(off_cpu_carry__open(&w->carry, choice, key), ended->period);
		count_skipped(stats, ended->payload.length);
		if (records_wakers)
			count_length(w, choice->account, ended->payload.length);
	} else if (!is_spilled) {
		count_lost(ended, stats);
	}
	return 0;
}

static __noinline void take_sample(void *ctx, struct ended_wait *ended)
{
	struct off_cpu_wake *wake = records_wakers ? &ended->wake : NULL;
	struct task_struct *task = bpf_get_current_task_btf();
	struct off_cpu_stats *stats = this_cpu(&sleep_stats);
	struct task_waits *w = task_waits(task);
	struct capture_space *space;

	if (!stats)
		return;

	/* The kernel has skipped the run that was to take this sample. */
	if (!w || ended->pid != task->pid || ended->wait.nr_switches != nr_switches(task)) {
		count_lost(ended, stats);
		return;
	}

	describe_ended_wait(ended, w);
	if (records_wakers)
		find_own_object(wake, ended->wait.state, ended->counted.end - ended->wake.delay);

	space = capture(CAPTURE_WAIT);
	if (space && !ended->example_of)
		send_capture(space, /*time=*/0);

	if (ended->example_of || !output_sample(ctx, &ended->payload, wake, stats))
		settle_spill(ended, w,
			     spill_wait(ctx, &ended->payload, wake, space, ended->example_of));
}

SEC("tp_btf/sched_exit_tp")
int BPF_PROG(on_switch_in)
{
	struct ended_wait *ended = this_cpu(&ended_wait);

	if (ended && ended->period) {
		take_sample(ctx, ended);
		ended->period = 0;
	}
	return 0;
}

/*
 * A remainder has to come before the records that end its task's mappings. These two
 * programs can be preempted, so the kernel may skip a run of them. The time then stays in
 * the accounts and is written later.
 */
SEC("tp_btf/sched_prepare_exec")
int BPF_PROG(on_exec)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_waits *w = captures_frames ? task_waits(task) : NULL;

	if (w)
		w->python.state = 0;

	spill_remainders(task, /*last=*/true);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	/* A task that has never left its CPU has no storage yet, and needs it for its last step. */
	struct task_waits *w = records_wakers && window.enabled ?
			       target_waits(task, bpf_get_smp_processor_id()) : task_waits(task);

	if (w)
		note_ids(task, &w->path);

	spill_remainders(task, /*last=*/true);
	return 0;
}

/* Pauses after each task for which it wrote a record, so that perf can drain the buffers. */
SEC("iter/task")
int take_remainders(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	char wrote;

	if (!task)
		return 0;

	wrote = spill_remainders(task, /*last=*/false);
	if (records_wakers)
		wrote |= end_path(task, OFF_CPU_STEP_LAST_TURN, window.count_until);
	if (wrote)
		bpf_seq_write(ctx->meta->seq, &wrote, 1);
	return 0;
}

/* perf cannot use clock_gettime() for this, as a time namespace offsets CLOCK_MONOTONIC. */
SEC("syscall")
int read_clock(void *ctx)
{
	window.clock = bpf_ktime_get_ns();
	return 0;
}

/*
 * Note the waits that began before the window. A task that is still on its CPU is noted
 * too, because it may have passed sched_switch already. If it has not, its count of
 * context switches will change and the note goes stale.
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

	note_wait(&w->found, task, task_state);
	if (records_wakers && task_state == TASK_RUNNING)
		mark_queue(&w->queued, task, w->found.state, window.sched_clock);
	/* The exchange orders this after the rest. */
	__sync_lock_test_and_set(&w->found.nr_switches, switches);
	return 0;
}

/*
 * Prints a byte for each task that is waiting. One that waits only for a CPU to finish its exit
 * does not count: perf is told of an exit early, so that is how most commands end.
 */
SEC("?iter/task")
int find_unfinished(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct task_waits *w = task ? task_waits(task) : NULL;
	struct wait *wait = w && !is_on_cpu(task) ? last_wait(w, nr_switches(task)) : NULL;
	char byte = 0;

	if (wait && (is_sleep(wait->state) || !(task->flags & PF_EXITING)))
		bpf_seq_write(ctx->meta->seq, &byte, 1);
	return 0;
}

/* The number of unfinished waits whose user stack was wanted but could not be read. */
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
	struct capture_space *space;
	struct task_waits *w;
	struct wait *wait;
	bool busy;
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

	describe_wait(&unfinished.payload, task, wait->state);
	unfinished.payload.period = length;
	unfinished.payload.length = length;
	unfinished.payload.flags = OFF_CPU_UNFINISHED |
				   wait_start_flag(wait, window.count_until - length);
	unfinished.payload.runnable = runnable_part(wait, length, delay);
	unfinished.cpu = task_cpu(task);
	unfinished.nr_kernel_frames =
		nr_frames(bpf_get_task_stack(task, unfinished.kernel_frames,
					     sizeof(unfinished.kernel_frames), 0),
			  stacks.walk_kernel ? stacks.max_frames : 1);

	read_pending_user_data(task);
	err = read_user_state(task);
	busy = records_wakers && !read_unfinished_object(task, wait->state);
	if ((busy || err == -EBUSY) && !window.last_try) {
		window.busy_waits++;
		return 0;
	}

	space = err ? NULL : capture_unfinished(task);

	/* If the task ran meanwhile, it took its own sample, and this one may be inconsistent. */
	if (is_on_cpu(task) || nr_switches(task) != switches ||
	    __sync_val_compare_and_swap(&w->counted_until, from, window.count_until) != from)
		return 0;

	if (records_wakers) {
		struct counted_wait counted = {
			.start = window.count_until - length,
			.end = window.count_until,
			.noted = has_note(w, wait, /*is_over=*/false),
		};

		write_wait(task, w, wait, &counted);
		describe_wake(&unfinished.wake, w, wait, &counted);
		take_unfinished_object(&unfinished.wake, counted.end - unfinished.wake.delay);
		if (has_delay(unfinished.payload.runnable)) {
			struct queue_time time = {
				.from = window.sched_clock - unfinished.payload.runnable,
				.to = window.sched_clock,
				.joined = queued_since(task),
			};

			explain_delay(&unfinished.wake, task, w, wait->state, &time,
				      /*is_running=*/false);
		}
	}

	send_capture(space, window.sample_time);
	stackless_waits += err != 0;
	bpf_seq_write(ctx->meta->seq, &unfinished, 1);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
