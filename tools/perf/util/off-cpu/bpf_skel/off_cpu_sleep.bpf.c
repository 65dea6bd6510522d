// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
/*
 * The BPF programs of the recorder that takes a sample for each sleep.
 *
 * The sample is taken by the woken task itself, as it leaves __schedule(). By
 * then the length of the sleep is known, while both stacks and the user
 * registers are as they were when it began. So the kernel can add a stack dump
 * as it does for any sample. In sched_switch it would dump the previous task.
 */
#include "command.bpf.h"
#include "common.bpf.h"
#include "cpu_clock.bpf.h"
#include "object.bpf.h"
#include "output.bpf.h"
#include "queue.bpf.h"
#include "remainder.bpf.h"
#include "rival.bpf.h"
#include "site.bpf.h"
#include "spill.bpf.h"
#include "user_stack.bpf.h"
#include "wait.bpf.h"
#include "waker.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct off_cpu_budget);
	__uint(max_entries, 1);
} sleep_budget SEC(".maps");

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch_out, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	struct last_switch *last;
	struct task_waits *w;

	/* A task can be preempted after it has set its state. */
	if (preempt)
		prev_state = TASK_RUNNING;

	/* The task may have slept since on_exit(), or the kernel may have skipped on_exit(). */
	if (prev_state & TASK_DEAD) {
		spill_remainders(prev, /*last=*/true);
		if (records_wakers)
			end_path(prev, OFF_CPU_STEP_EXIT, bpf_ktime_get_ns());
	}

	if (!window.enabled)
		return 0;

	if (records_wakers)
		end_run(prev);

	w = is_wait(prev_state) ? target_waits(prev, bpf_get_smp_processor_id()) : NULL;
	if (!w && !has_storage(next))
		return 0;

	last = this_cpu(&last_switch);
	if (!last)
		return 0;

	last->time = bpf_ktime_get_ns();
	last->next_pid = next->pid;
	if (records_wakers)
		last->next_joined = queued_since(next);
	if (!w)
		return 0;

	w->seen.start = last->time;
	w->seen.run_delay = run_delay(prev);
	w->seen.state = wait_state(prev, prev_state);
	w->seen.proxied = lends_its_turn(prev);
	w->seen.nr_switches = nr_switches(prev);
	if (records_wakers && prev_state == TASK_RUNNING)
		mark_queue(&w->queued, prev, w->seen.state, queue_clock(prev));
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

/* A sample that fits in no buffer is carried like a skipped sleep. */
static __always_inline void put_back(struct task_waits *w, __u32 site,
				     const struct off_cpu_payload *payload,
				     struct off_cpu_stats *stats)
{
	if (window.enabled) {
		off_cpu_account__add(off_cpu_carry__account(&w->carry, site), payload->period);
		count_skipped(stats, payload->length);
	} else {
		stats->lost_samples++;
		stats->lost_ns += payload->period;
	}
}

/* If the sleep is quiet, just add it to its account and return its site. Otherwise return 0. */
static __always_inline __u32 skip_quietly(struct task_waits *w, __u64 place, __u64 now,
					  __u64 length, struct off_cpu_stats *stats)
{
	struct off_cpu_account *account = off_cpu_carry__quiet(&w->carry, place, now, length);

	if (!account || !window.enabled)
		return 0;

	off_cpu_account__add(account, length);
	count_skipped(stats, length);
	return account->site;
}

/* A sleep of the current task that has ended @now, and counts between @from and @end. */
struct ended_sleep {
	__u64 now, from, end, place;
	struct off_cpu_forecast forecast;
	struct off_cpu_step step;
	__u32 site;

	/* weigh_sleep() fills these in, except for payload.length. */
	__u32 example_of;
	struct off_cpu_payload payload;
};

/* The runnable part of @sleep, which is the @wait that the current @task has come out of. */
static __always_inline __u64 own_runnable(struct task_struct *task, const struct wait *wait,
					  const struct ended_sleep *sleep)
{
	__u64 delay = run_delay(task) - wait->run_delay, late = sleep->now - sleep->end;

	/* The wait for a CPU comes last, so that is what the end of the window cuts off first. */
	return runnable_part(wait, sleep->payload.length, delay > late ? delay - late : 0);
}

/*
 * Returns whether @sleep gets a sample or becomes an example. If so, fills in its
 * payload, and @wake if that is given. This is a global function, so that the verifier
 * does not check the rest of the caller again for each path through it.
 */
__noinline bool weigh_sleep(struct ended_sleep *sleep, struct task_waits *w,
			    const struct wait *wait, struct off_cpu_stats *stats,
			    struct off_cpu_wake *wake)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct off_cpu_budget *budget = this_cpu(&sleep_budget);
	struct off_cpu_account *skipped = NULL;
	struct off_cpu_payload *payload;
	__u64 length;

	if (!sleep || !w || !wait || !stats || !budget)
		return false;

	payload = &sleep->payload;
	length = payload->length;
	payload->period = length;
	sleep->example_of = 0;

	/* After the window, perf may have taken the remainders already. */
	if (window.enabled)
		skipped = off_cpu_carry__settle(&w->carry, budget, &rate, sleep->site, sleep->now,
						&payload->period, sleep->forecast);
	if (skipped) {
		count_skipped(stats, length);
		if (!wants_example(skipped, budget, task)) {
			off_cpu_account__expect(skipped, sleep->place);
			return false;
		}

		sleep->example_of = skipped->site;
	}

	payload->runnable = off_cpu_runnable__scale(own_runnable(task, wait, sleep), length,
						    payload->period);

	payload->flags = wait_start_flag(wait, sleep->from);
	if (payload->period != length)
		payload->flags |= OFF_CPU_WEIGHTED;
	if (sleep->now != sleep->end)
		payload->flags |= OFF_CPU_UNFINISHED;

	describe_wait(payload, task, wait->state);
	if (wake)
		describe_wake(wake, w, &sleep->step);
	return true;
}

/* Like explain_delay(), for the current task. Not static, for the same reason as weigh_sleep(). */
__noinline int explain_own_delay(struct off_cpu_wake *wake, struct task_waits *w,
				 const struct wait *wait, const struct ended_sleep *sleep)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct last_switch *last = this_cpu(&last_switch);
	struct queue_time time;
	__u64 runnable;

	if (!wake || !w || !wait || !sleep || !last)
		return 0;

	runnable = own_runnable(task, wait, sleep);
	if (!has_delay(runnable))
		return 0;

	time.to = queue_clock(task) - (sleep->now - sleep->end);
	time.from = time.to - runnable;
	time.joined = last->next_pid == task->pid ? last->next_joined : 0;
	explain_delay(wake, task, w, sleep->payload.state, &time, /*is_running=*/true);
	return 0;
}

/* Set by perf. A kprobe gets no is_switch argument, but fires only on a switch. See probes.c. */
const bool switch_in_is_probe __weak;

SEC("tp_btf/sched_exit_tp")
int BPF_PROG(on_switch_in, bool is_switch)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct off_cpu_forecast forecast = {};
	struct off_cpu_wake *wake = NULL;
	struct waker_cpu *waker = NULL;
	struct off_cpu_stats *stats;
	struct ended_sleep sleep;
	struct task_waits *w;
	struct wait *wait;
	__u32 site, quiet_site;
	__u64 now, from, length, place;
	bool noted;
	__u64 end;

	if (!is_switch && !switch_in_is_probe)
		return 0;

	w = task_waits(task);
	if (!w || (records_wakers && end_quiet_sleep(task, w)))
		return 0;

	wait = last_wait(w, nr_switches(task));
	if (records_wakers && !nr_switches(task))
		first_run(task, w);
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
	if (!stats)
		return 0;

	stats->sleeps++;
	noted = records_wakers && has_note(w, wait, /*is_over=*/end == now);
	site = noted ? w->note.site : 0;
	if (site)
		forecast = w->note.forecast;
	place = site ? w->note.place : wait_place(task, wait->state);

	quiet_site = forecast.sample ? 0 : skip_quietly(w, place, now, length, stats);
	site = quiet_site ?: site ?: wait_site(task, wait->state);

	if (records_wakers)
		waker = this_cpu(&waker_cpu);
	if (waker) {
		describe_step(&sleep.step, w, wait, noted, site, length, end,
			      /*is_over=*/end == now);
		follow_waker(task, w, waker, &sleep.step);
	}

	if (quiet_site)
		return 0;

	sleep.now = now;
	sleep.from = from;
	sleep.end = end;
	sleep.place = place;
	sleep.forecast = forecast;
	sleep.site = site;
	sleep.payload.length = length;
	if (!weigh_sleep(&sleep, w, wait, stats, waker ? &waker->wake : NULL))
		return 0;

	if (waker) {
		wake = &waker->wake;
		find_own_object(wake, wait->state, sleep.step.woken);
		explain_own_delay(wake, w, wait, &sleep);
	}

	if (!sleep.example_of && output_sample(ctx, &sleep.payload, wake, stats))
		return 0;

	if (!spill_wait(ctx, task, &sleep.payload, wake, sleep.example_of)) {
		if (!sleep.example_of)
			put_back(w, sleep.site, &sleep.payload, stats);
	} else if (sleep.example_of) {
		off_cpu_carry__account(&w->carry, sleep.example_of)->example_program =
			task_program(task);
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
	spill_remainders(bpf_get_current_task_btf(), /*last=*/true);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	/* A task that has never left its CPU has no storage yet, and needs it for its last step. */
	if (records_wakers && window.enabled)
		target_waits(task, bpf_get_smp_processor_id());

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

	w->found.run_delay = run_delay(task);
	w->found.state = wait_state(task, task_state);
	w->found.proxied = lends_its_turn(task);
	if (records_wakers && task_state == TASK_RUNNING)
		mark_queue(&w->queued, task, w->found.state, window.sched_clock);
	/* The exchange orders this after the rest. */
	__sync_lock_test_and_set(&w->found.nr_switches, switches);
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
	unfinished.payload.flags = OFF_CPU_UNFINISHED | wait_start_flag(wait, from);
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

	/* If the task ran meanwhile, it took its own sample, and this one may be inconsistent. */
	if (is_on_cpu(task) || nr_switches(task) != switches ||
	    __sync_val_compare_and_swap(&w->counted_until, from, window.count_until) != from)
		return 0;

	if (records_wakers) {
		struct off_cpu_step step;

		describe_step(&step, w, wait, has_note(w, wait, /*is_over=*/false),
			      wait_site(task, wait->state), length, window.count_until,
			      /*is_over=*/false);
		write_step(task, &w->path, &step);
		describe_wake(&unfinished.wake, w, &step);
		take_unfinished_object(&unfinished.wake, step.woken);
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

	stackless_waits += err != 0;
	bpf_seq_write(ctx->meta->seq, &unfinished, 1);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
