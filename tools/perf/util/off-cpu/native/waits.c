// SPDX-License-Identifier: GPL-2.0
/* Turn the kernel's records into waits, and hand those on. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "off-cpu/format/site.h"
#include "off-cpu/native/native.h"
#include "off-cpu/recorder.h"
#include "util/event.h"
#include "util/evsel.h"
#include "util/record.h"
#include "util/sample.h"

/* A wait of this length is looked at while it goes on, and again as its lock may change hands. */
#define LONG_WAIT_NS	(20 * NSEC_PER_MSEC)
#define LOOK_AGAIN_NS	(500 * NSEC_PER_MSEC)
#define MAX_LOOKS	16

static enum off_cpu_state state_of(const struct perf_wait *raw)
{
	static const u8 states[] = {
		[PERF_WAIT_PREEMPTED]		= OFF_CPU_PREEMPTED,
		[PERF_WAIT_THROTTLED]		= OFF_CPU_THROTTLED,
		[PERF_WAIT_SLEEP]		= OFF_CPU_SLEEP,
		[PERF_WAIT_UNINTERRUPTIBLE]	= OFF_CPU_UNINTERRUPTIBLE,
		[PERF_WAIT_IO]			= OFF_CPU_IOWAIT,
		[PERF_WAIT_STOPPED]		= OFF_CPU_STOPPED,
	};

	return raw->state < ARRAY_SIZE(states) ? states[raw->state] : OFF_CPU_UNINTERRUPTIBLE;
}

static enum off_cpu_cause cause_of(const struct perf_wait *raw)
{
	switch (raw->cause) {
	case PERF_WAKE_NONE:
		return raw->state == PERF_WAIT_PREEMPTED || raw->state == PERF_WAIT_THROTTLED ?
		       OFF_CPU_CAUSE_RUNNABLE : OFF_CPU_CAUSE_UNFINISHED;
	case PERF_WAKE_TASK:
		return raw->waker_tid ? OFF_CPU_CAUSE_TASK : OFF_CPU_CAUSE_OUTSIDE;
	case PERF_WAKE_KTHREAD:
		return raw->state == PERF_WAIT_IO ? OFF_CPU_CAUSE_DISK : OFF_CPU_CAUSE_OUTSIDE;
	case PERF_WAKE_TIMER:
		return OFF_CPU_CAUSE_TIMER;
	case PERF_WAKE_NETWORK:
		return OFF_CPU_CAUSE_NETWORK;
	case PERF_WAKE_IRQ:
		return raw->state == PERF_WAIT_IO ? OFF_CPU_CAUSE_DISK : OFF_CPU_CAUSE_IRQ;
	default:
		return OFF_CPU_CAUSE_UNKNOWN;
	}
}

static void find_waker(struct native *native, struct native_wait *wait)
{
	const struct perf_wait *raw = &wait->call.wait;
	struct native_thread *waker = native__find_thread(native, raw->waker_tid);

	/* It has been reaped, has taken another tid by an exec, or its birth was lost. */
	if (!waker || waker->pid != raw->waker_pid) {
		wait->cause = OFF_CPU_CAUSE_UNKNOWN;
		return;
	}

	wait->waker = waker;
	if (waker->exit)
		waker->exit = max(waker->exit, wait->woken);
	if (wait->woken > waker->woke_at) {
		waker->woke_pid = wait->thread->pid;
		waker->woke_at = wait->woken;
	}
}

/* Fill in @wait from wait->call, as of @time. Returns false if none of it counts up to @until. */
static bool measure(struct native *native, struct native_wait *wait, u64 time, u64 until)
{
	const struct perf_wait *raw = &wait->call.wait;
	u64 began = time - raw->length, woken = time - raw->runnable;
	u64 from = max(wait->thread->counted_until, native->start);

	wait->start = max(began, from);
	wait->end = min(time, until);
	if (wait->start >= wait->end)
		return false;

	wait->woken = clamp(woken, wait->start, wait->end);
	wait->state = state_of(raw);
	wait->cause = cause_of(raw);
	if (woken > wait->end)
		wait->cause = OFF_CPU_CAUSE_UNFINISHED;

	wait->flags = time > until ? OFF_CPU_UNFINISHED : 0;
	if ((raw->flags & PERF_WAIT_BEGAN_BEFORE) || began < native->start ||
	    (began < from && from <= native->span_start))
		wait->flags |= OFF_CPU_BEGAN_BEFORE;

	/* Faults and interrupts happen anywhere, and count as one site. */
	wait->site = wait_site(raw->syscall < 0 ? 0 : site_place_of(raw->ip, raw->sp), wait->state);
	wait->waker = NULL;
	wait->step = 0;
	return true;
}

static void count_running(struct native *native, struct native_thread *thread, u64 until)
{
	u64 from = max(thread->busy_until, native->start);

	native->busy_ns += until - min(until, from);
}

/* Write the steps of a @wait that has been measured. Returns whether it counts for samples. */
static bool follow(struct native *native, struct native_wait *wait)
{
	struct native_thread *thread = wait->thread;
	bool is_first = thread->has_never_run;

	if (wait->cause == OFF_CPU_CAUSE_TASK)
		find_waker(native, wait);
	if (is_first)
		wait->site = 0;

	native__write_wait_steps(native, wait);
	count_running(native, thread, wait->start);
	thread->busy_until = max(thread->busy_until, wait->end);
	thread->counted_until = wait->end;
	thread->has_never_run = false;
	native->misses.sleeps += !is_first;
	return !is_first;
}

/* A sample comes before the record of its wait, which then has nothing left to count. */
static void take_wait(struct native *native, struct native_thread *thread,
		      const struct perf_wait *raw, u64 time)
{
	struct native_wait wait;

	wait.thread = thread;
	wait.call.wait = *raw;
	if (measure(native, &wait, time, native->end) && follow(native, &wait))
		native__skip_wait(native, &wait);
}

static void take_sample(struct native *native, struct native_thread *thread,
			union perf_event *event, u64 time)
{
	struct native_wait wait = { .thread = thread };
	struct perf_sample sample;

	native->nr_kernel_samples++;
	if (evsel__parse_sample(native->kernel_evsel, event, &sample)) {
		native__check(native, -EFAULT);
		return;
	}

	memcpy(&wait.call, sample.raw_data, min_t(size_t, sample.raw_size, sizeof(wait.call)));
	if (measure(native, &wait, time, native->end) && follow(native, &wait))
		native__take_sample(native, &wait, &sample);
	perf_sample__exit(&sample);
}

static void take_fork(struct native *native, const struct perf_record_fork *fork, u64 time)
{
	struct native_thread *parent, *child;

	if (native->off_cpu->opts->no_inherit)
		return;

	parent = native__thread(native, fork->ppid, fork->ptid);
	child = parent ? native__new_thread(native, fork->pid, fork->tid) : NULL;
	if (!child)
		return;

	child->parent_serial = parent->serial;
	child->counted_until = time;
	child->busy_until = time;
	child->has_never_run = native->off_cpu->opts->off_cpu_preempt;
	if (fork->pid == fork->tid && parent->process) {
		child->process->exec = time;
		child->process->parent_pid = parent->pid;
		child->process->parent_serial = parent->process->serial;
		parent->process->nr_children++;
	}
	native__write_birth(native, child, parent, time);
}

static void take_lost(struct native *native, const struct perf_record_lost *lost)
{
	native->nr_losses++;
	native->misses.of[OFF_CPU_MISS_LOST].count += lost->lost;
	if (native->off_cpu->opts->off_cpu_wakers)
		native->misses.of[OFF_CPU_MISS_STEP].count += lost->lost;
}

/* For native_rings__read(). */
void native__take_record(void *arg, union perf_event *event, u32 pid, u32 tid, u64 time)
{
	struct native *native = arg;
	struct native_thread *thread;

	time += native->clock_offset;
	switch (event->header.type) {
	case PERF_RECORD_WAIT:
		thread = native__thread(native, pid, tid);
		if (thread)
			take_wait(native, thread, (void *)(&event->header + 1), time);
		break;
	case PERF_RECORD_SAMPLE:
		thread = native__thread(native, pid, tid);
		if (thread)
			take_sample(native, thread, event, time);
		break;
	case PERF_RECORD_USER_DATA:
		thread = native__find_thread(native, tid);
		if (thread)
			native__take_user_data(native, thread, event);
		break;
	case PERF_RECORD_FORK:
		take_fork(native, &event->fork, time);
		break;
	case PERF_RECORD_EXIT:
		thread = native__find_thread(native, event->fork.tid);
		if (thread) {
			count_running(native, thread, time);
			native__exit(native, thread, time);
		}
		break;
	case PERF_RECORD_COMM:
		thread = event->header.misc & PERF_RECORD_MISC_COMM_EXEC ?
			 native__exec(native, pid, time) : NULL;
		if (thread)
			native__want_command(native, thread->process, time);
		break;
	case PERF_RECORD_LOST:
		take_lost(native, &event->lost);
		break;
	default:
		break;
	}
}

/* For native__scan_statuses(): count the wait up to where the rings have been read. */
void native__take_unfinished(struct native *native, struct native_status *status)
{
	struct native_wait wait = { .call = status->call };

	/* A thread that is newer than that has yet to be born, as far as the rings go. */
	if (status->time - status->call.wait.length >= native->read_until)
		return;

	wait.thread = native__thread(native, status->pid, status->tid);
	if (!wait.thread || !measure(native, &wait, status->time, native->read_until))
		return;

	wait.flags |= OFF_CPU_UNFINISHED;
	if (follow(native, &wait))
		native__write_unfinished(native, &wait, status);
}

/* Returns false if the thread's process keeps its mappings locked, which holds perf up. */
static bool look_at(struct native *native, struct native_thread *thread, u64 now)
{
	struct native_status *status = native__status(native, thread->tid);
	struct native_wait wait = { .thread = thread };
	struct off_cpu_wake wake = {};

	if (status)
		wait.call = status->call;
	if (!status || !measure(native, &wait, status->time, NATIVE_NEVER)) {
		count_running(native, thread, now);
		thread->busy_until = now;
		return true;
	}
	if (wait.cause != OFF_CPU_CAUSE_UNFINISHED)
		return true;

	native__name_object(native, &wait, &status->user, /*goes_on=*/true, &wake);
	if (!thread->seen)
		thread->seen = malloc(sizeof(*thread->seen));
	if (thread->seen) {
		*thread->seen = wake.object;
		thread->seen_hints = wake.hints;
		thread->seen_at = status->time;
	}
	return !status->user.regs || status->user.stack_size;
}

static bool needs_look(const struct native_thread *thread, u64 now)
{
	if (thread->counted_until + LONG_WAIT_NS > now)
		return false;
	if (thread->seen_at <= thread->counted_until)
		return true;

	return thread->seen && thread->seen->owner && thread->seen_at + LOOK_AGAIN_NS <= now;
}

/*
 * Once a wait is over, its descriptor may be closed and its lock free. And if a hung program is
 * killed, nothing is left to read. So look at a few of the long waits while they go on.
 */
void native__look_at_long_waits(struct native *native, u64 now)
{
	struct native_thread *thread;
	int looks = 0;

	list_for_each_entry(thread, &native->live, node) {
		if (!needs_look(thread, now))
			continue;

		if (!look_at(native, thread, now) || ++looks == MAX_LOOKS) {
			/* Go on from here the next time. */
			list_move(&native->live, &thread->node);
			break;
		}
	}
}
