// SPDX-License-Identifier: GPL-2.0
/*
 * PERF_COUNT_SW_OFF_CPU: timing, counting and sampling a task's waits.
 *
 * A wait is the time from one run of a task to the next. The task's events are
 * not active in it, so the task only notes when it began, and its waker leaves a
 * note too. The task reports the wait itself as it is switched in. By then its
 * events are active, and its user state is still that of the wait.
 *
 * See Documentation/userspace-api/perf_off_cpu.rst.
 */

#include <linux/device.h>
#include <linux/once.h>
#include <linux/perf_event.h>
#include <linux/pid.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/siphash.h>

#include <asm/syscall.h>

#include "internal.h"
#include "off_cpu.h"

/*
 * With attr.freq, every wait gets a sample until the samples are BURST ahead of
 * that frequency. From there the period doubles with each STEP, from 8 us to 1 s.
 */
#define FREQ_BURST_NS		(125 * NSEC_PER_MSEC)
#define FREQ_STEP_NS		(16 * NSEC_PER_MSEC)
#define FREQ_MIN_SHIFT		13
#define FREQ_MAX_STEPS		17

/* Each may take a sample under the lock of the run queue, and a waker goes through them all. */
#define MAX_ACTIVE_EVENTS	8

#define EVENT_ATTR(_name, _value) {								\
	.attr = { .attr = { .name = _name, .mode = 0444 }, .show = perf_event_sysfs_show },	\
	.event_str = _value,									\
}

/* With these, a tool knows the event's name exactly when the kernel has the event. */
static struct perf_pmu_events_attr off_cpu_attr = EVENT_ATTR("off-cpu", "config=12");
static struct perf_pmu_events_attr off_cpu_scale_attr = EVENT_ATTR("off-cpu.scale", "1e-6");
static struct perf_pmu_events_attr off_cpu_unit_attr = EVENT_ATTR("off-cpu.unit", "msec");
static_assert(PERF_COUNT_SW_OFF_CPU == 12);

static struct attribute *events_attrs[] = {
	&off_cpu_attr.attr.attr,
	&off_cpu_scale_attr.attr.attr,
	&off_cpu_unit_attr.attr.attr,
	NULL
};

static const struct attribute_group events_group = { .name = "events", .attrs = events_attrs };

const struct attribute_group *perf_off_cpu_attr_groups[] = { &events_group, NULL };

/* A process is another observer after an exec, which may have given it privileges. */
static u64 current_observer(void)
{
	static siphash_aligned_key_t key;

	get_random_sleepable_once(&key, sizeof(key));
	return siphash_2u64(task_tgid(current)->ino, current->self_exec_id, &key);
}

int perf_off_cpu_event_init(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;
	struct hw_perf_event *hwc = &event->hw;

	if (event->parent) {
		hwc->off_cpu.observer = event->parent->hw.off_cpu.observer;
		return 0;
	}

	if (!(event->attach_state & PERF_ATTACH_TASK) || attr->config2 || attr->sigtrap ||
	    (attr->config1 & ~(u64)(PERF_OFF_CPU_ONLY_BLOCKED | PERF_OFF_CPU_RECORD_WAITS)))
		return -EINVAL;

	hwc->off_cpu.observer = current_observer();

	/* The core adjusts periods by the time on the CPU, so hide the frequency from it. */
	if (attr->freq && attr->sample_freq) {
		hwc->off_cpu.adaptive = true;
		attr->sample_period = max(NSEC_PER_SEC / attr->sample_freq, 1);
		attr->freq = 0;
		hwc->sample_period = attr->sample_period;
	}

	return perf_wakeups_get();
}

bool perf_off_cpu_is_full(void)
{
	struct perf_event *event;
	int nr = 0;

	guard(rcu)();
	hlist_for_each_entry_rcu(event, perf_off_cpu_events(), hlist_entry)
		nr += is_off_cpu_event(event);

	return nr >= MAX_ACTIVE_EVENTS;
}

void perf_off_cpu_init_task(struct task_struct *child)
{
	child->perf_off_cpu = (struct perf_off_cpu){};
	if (perf_off_cpu_enabled())
		perf_off_cpu_sched_out(child);
}

void perf_off_cpu_sched_out(struct task_struct *task)
{
	struct perf_off_cpu *own = &task->perf_off_cpu;

	WRITE_ONCE(own->start, perf_off_cpu_clock());
	own->blocked = task->is_blocked;
#ifdef CONFIG_CFS_BANDWIDTH
	own->throttled = task->throttled;
#endif
}

static bool is_still_blocked(struct task_struct *task)
{
	return READ_ONCE(task->is_blocked) && (READ_ONCE(task->__state) & ~TASK_WAKING);
}

/* Whether the wait of @task, as far as it is after @since, has been one for a wakeup. */
static bool has_blocked(struct task_struct *task, u64 since)
{
	const struct perf_off_cpu *own = &task->perf_off_cpu;

	if (READ_ONCE(own->start) >= since)
		return own->blocked;

	/*
	 * The notes may be of some other wait, so trust none from before the event. A
	 * task that was preempted on its way to sleep can be woken at any moment.
	 */
	return is_still_blocked(task) ||
	       (!(READ_ONCE(task->__state) & ~TASK_WAKING) && READ_ONCE(own->woken) >= since);
}

/* Count a wait from @start to @now, less what a read has counted of it. */
static void count_wait(struct perf_event *event, u64 start, u64 now)
{
	start = max_t(u64, start, local64_read(&event->hw.prev_count));
	if (start < now)
		local64_add(now - start, &event->count);
}

static void describe_waker(struct perf_wait *wait, struct perf_event *event,
			   const struct perf_off_cpu *own)
{
	wait->state = own->state;
	wait->cause = own->cause;

	for (int i = 0; i < own->nr_wakers; i++) {
		if (own->wakers[i].observer == event->hw.off_cpu.observer) {
			wait->waker_pid = own->wakers[i].pid;
			wait->waker_tid = own->wakers[i].tid;
			break;
		}
	}
}

static bool leaves_out(struct perf_event *event, bool blocked)
{
	return !blocked && (event->attr.config1 & PERF_OFF_CPU_ONLY_BLOCKED);
}

/**
 * perf_off_cpu_describe - Describe a task's wait, as far as an event may see it
 * @wait: Receives the description
 * @event: An enabled off-CPU event of @task
 * @task: A task that is off the CPU, or current as it is switched in
 * @now: The time up to which the wait counts
 *
 * Context: Neither may @task run on, nor may it be woken.
 * Return: False if @event leaves out this wait.
 */
bool perf_off_cpu_describe(struct perf_wait *wait, struct perf_event *event,
			   struct task_struct *task, u64 now)
{
	const struct perf_off_cpu *own = &task->perf_off_cpu;
	u64 since = READ_ONCE(event->hw.off_cpu.since);
	u64 start = min(max(own->start, since), now);
	bool began_before = own->start < since;
	bool blocked = has_blocked(task, since);

	if (own->exited || leaves_out(event, blocked))
		return false;

	*wait = (struct perf_wait){
		.length		= now - start,
		.syscall	= -1,
		.flags		= began_before ? PERF_WAIT_BEGAN_BEFORE : 0,
	};

	if (!blocked) {
		wait->runnable = wait->length;
		if (own->throttled && !began_before)
			wait->state = PERF_WAIT_THROTTLED;
	} else if (is_still_blocked(task)) {
		wait->state = perf_blocked_state(task);
	} else {
		wait->runnable = now - clamp(own->woken, start, now);
		describe_waker(wait, event, own);
		if (fatal_signal_pending(task))
			wait->flags |= PERF_WAIT_KILLED;
	}

	if (is_user_task(task)) {
		struct pt_regs *regs = task_pt_regs(task);

		wait->ip = instruction_pointer(regs);
		wait->sp = user_stack_pointer(regs);
		wait->syscall = syscall_get_nr(task, regs);
	}

	return true;
}

/* Fill in what follows @call->wait. */
void perf_off_cpu_describe_call(struct perf_wait_call *call, struct task_struct *task)
{
	unsigned long args[ARRAY_SIZE(call->args)] = {};
	bool in_call = call->wait.syscall != -1;

	if (in_call)
		syscall_get_arguments(task, task_pt_regs(task), args);

	for (int i = 0; i < ARRAY_SIZE(args); i++)
		call->args[i] = args[i];
	call->arch = in_call ? syscall_get_arch(task) : 0;
	call->reserved = 0;
}

/**
 * perf_off_cpu_settle - Bring an event up to date with a wait that is not over
 * @event: An off-CPU event that is about to be installed, enabled, disabled or read
 * @enabled: Whether it has been enabled up to now
 *
 * Without this, the count of a task that hangs would stay 0.
 */
void perf_off_cpu_settle(struct perf_event *event, bool enabled)
{
	struct perf_event_context *ctx = event->ctx;
	struct task_struct *task = ctx->task;
	u64 now = perf_off_cpu_clock();

	lockdep_assert_held(&ctx->lock);

	if (enabled) {
		u64 since = event->hw.off_cpu.since;

		/* Nobody knows yet on which CPU the wait ends, and a sample is to have it whole. */
		if (ctx->is_active || event->cpu != -1 || is_sampling_event(event) ||
		    leaves_out(event, has_blocked(task, since)))
			return;

		count_wait(event, max(READ_ONCE(task->perf_off_cpu.start), since), now);
		local64_set(&event->hw.prev_count, now);
	} else {
		WRITE_ONCE(event->hw.off_cpu.since, now);
	}

	if (!ctx->is_active)
		ctx->holds_wait = true;
}

static u64 adaptive_period(struct hw_perf_event *hwc, u64 interval, u64 now)
{
	u64 burst = max(FREQ_BURST_NS, interval), step = max(FREQ_STEP_NS, interval);
	u64 paid_at = READ_ONCE(hwc->off_cpu.paid_at);

	if (paid_at <= now + burst)
		return 1;

	return BIT_ULL(FREQ_MIN_SHIFT + min((paid_at - now - burst) / step, FREQ_MAX_STEPS));
}

/*
 * The time that a sample of a wait of @length would stand for, or 0 if it gets none.
 *
 * The inherited events share the period of their parent, so that a crowd of
 * threads keeps to one frequency, and short tasks add up to a sample. That needs no
 * lock if the events are bound to a CPU, and without one they can have no ring.
 */
static u64 take_period(struct perf_event *event, u64 length, u64 now)
{
	struct hw_perf_event *hwc = &(event->parent ?: event)->hw;
	u64 interval = READ_ONCE(hwc->sample_period), period = interval;
	bool adaptive = hwc->off_cpu.adaptive;

	if (adaptive)
		period = adaptive_period(hwc, interval, now);

	/* A long wait stands only for itself, or it would take the time of the short ones. */
	if (length < period) {
		u64 carried = READ_ONCE(hwc->off_cpu.carried) + length;

		length = carried < period ? 0 : carried - carried % period;
		WRITE_ONCE(hwc->off_cpu.carried, carried - length);
	}

	/* At the longest period, more debt would only delay its fall. */
	if (length && adaptive && period < BIT_ULL(FREQ_MIN_SHIFT + FREQ_MAX_STEPS))
		WRITE_ONCE(hwc->off_cpu.paid_at,
			   max(READ_ONCE(hwc->off_cpu.paid_at), now) + interval);

	return length;
}

/* Not inlined, to keep its frame off the stack of most context switches. */
static noinline void take_sample(struct perf_event *event, const struct perf_wait *wait,
				 u64 period, u64 time)
{
	struct perf_wait_call call = { .wait = *wait };
	struct perf_raw_record raw = { .frag = { .data = &call, .size = sizeof(call) } };
	struct pt_regs kernel_regs = {}, *regs = &kernel_regs;
	struct perf_sample_data data;

	if (!event->attr.exclude_kernel)
		perf_fetch_caller_regs(regs);
	else if (!event->attr.exclude_user && is_user_task(current) &&
		 user_mode(task_pt_regs(current)))
		regs = task_pt_regs(current);
	else
		return;

	perf_off_cpu_describe_call(&call, current);
	perf_sample_data_init(&data, 0, period);
	perf_sample_save_raw_data(&data, event, &raw);

	data.time = time;
	data.weight.full = wait->length;
	if (event->attr.sample_type & PERF_SAMPLE_WEIGHT_STRUCT)
		data.weight.full = min(wait->length, U32_MAX);
	data.sample_flags |= PERF_SAMPLE_TIME | PERF_SAMPLE_WEIGHT_TYPE;

	perf_event_overflow(event, &data, regs);
}

static void write_wait(struct perf_event *event, const struct perf_wait *wait, u64 time)
{
	struct perf_output_handle handle;
	struct perf_sample_data sample;
	struct {
		struct perf_event_header	header;
		struct perf_wait		wait;
	} record = { .wait = *wait };

	perf_sample_data_init(&sample, 0, 0);
	perf_event_header__init(&record.header, &sample, PERF_RECORD_WAIT, 0, sizeof(record),
				event);
	sample.time = time;

	if (perf_output_begin(&handle, &sample, event, record.header.size))
		return;

	perf_output_put(&handle, record);
	perf_event__output_id_sample(event, &handle, &sample);
	perf_output_end(&handle);
}

/* Interrupts are off from the scheduling of the events to here, so no wait slips past a disable. */
void perf_off_cpu_sched_in(void)
{
	u64 now = perf_off_cpu_clock();
	struct perf_event *event;

	guard(rcu)();
	hlist_for_each_entry_rcu(event, perf_off_cpu_events(), hlist_entry) {
		struct perf_wait wait;
		u64 period = 0, time;

		if (!is_off_cpu_event(event) || !perf_off_cpu_describe(&wait, event, current, now))
			continue;

		count_wait(event, now - wait.length, now);

		/* Throttling stops only the samples. */
		if (is_sampling_event(event) && !(event->hw.state & PERF_HES_STOPPED))
			period = take_period(event, wait.length, now);

		time = event->clock == perf_off_cpu_clock ? now : event->clock();
		if (period)
			take_sample(event, &wait, period, time);
		if (event->attr.config1 & PERF_OFF_CPU_RECORD_WAITS)
			write_wait(event, &wait, time);
	}
}
