// SPDX-License-Identifier: GPL-2.0
/*
 * PERF_COUNT_SW_OFF_CPU: noting what has woken a task.
 *
 * A process that opens an off-CPU event is an observer of the tasks that have the
 * event. It may learn who has woken one of them only if it observes the waker too.
 * So a waker leaves its ids once for each of its own observers.
 *
 * This uses tracepoints, so that it costs nothing while there is no such event.
 */

#include <linux/cgroup.h>
#include <linux/interrupt.h>
#include <linux/perf_event.h>
#include <trace/events/irq.h>
#include <trace/events/sched.h>
#include <trace/events/timer.h>

#include "internal.h"
#include "off_cpu.h"

/* A hard interrupt is running a timer. */
static DEFINE_PER_CPU(bool, in_timer);

/* The task that has sent all the packets of NET_RX_SOFTIRQ, or NULL. Never dereferenced. */
static DEFINE_PER_CPU(struct task_struct *, sender);

static void probe_hrtimer_expire_entry(void *data, struct hrtimer *timer, ktime_t now)
{
	if (in_hardirq())
		__this_cpu_write(in_timer, true);
}

static void probe_hrtimer_expire_exit(void *data, struct hrtimer *timer)
{
	if (in_hardirq())
		__this_cpu_write(in_timer, false);
}

/* With PREEMPT_RT a softirq can be preempted, so this is kept in the task. */
static void probe_softirq_entry(void *data, unsigned int nr)
{
	current->perf_off_cpu.softirq = nr;
}

/* A packet for this host is delivered by a softirq, as the sender enables those again. */
static void probe_softirq_raise(void *data, unsigned int nr)
{
	if (nr != NET_RX_SOFTIRQ)
		return;

	if (in_task() && !(local_softirq_pending() & BIT(NET_RX_SOFTIRQ)))
		__this_cpu_write(sender, current);
	else if (in_hardirq() || __this_cpu_read(sender) != current ||
		 (in_serving_softirq() && current->perf_off_cpu.softirq != NET_RX_SOFTIRQ))
		__this_cpu_write(sender, NULL);
}

/* A network card can add packets to a running softirq without raising it. */
static void probe_irq_handler_entry(void *data, int irq, struct irqaction *action)
{
	if (!(action->flags & IRQF_PERCPU))
		this_cpu_write(sender, NULL);
}

static enum perf_wait_cause softirq_cause(void)
{
	switch (current->perf_off_cpu.softirq) {
	case TIMER_SOFTIRQ:
	case HRTIMER_SOFTIRQ:
		return PERF_WAKE_TIMER;
	case NET_RX_SOFTIRQ:
		if (__this_cpu_read(sender) == current && !(current->flags & PF_KTHREAD))
			return PERF_WAKE_TASK;
		return PERF_WAKE_NETWORK;
	case NET_TX_SOFTIRQ:
		return PERF_WAKE_NETWORK;
	default:
		return PERF_WAKE_IRQ;
	}
}

static bool is_ktimerd(struct task_struct *task)
{
#ifdef CONFIG_IRQ_FORCED_THREADING
	return task == __this_cpu_read(ktimerd);
#else
	return false;
#endif
}

static enum perf_wait_cause wake_cause(struct task_struct *task)
{
	if (in_hardirq())
		return __this_cpu_read(in_timer) ? PERF_WAKE_TIMER : PERF_WAKE_IRQ;
	if (in_serving_softirq())
		return softirq_cause();

	/* The idle task only runs functions that other CPUs have queued. */
	if (is_idle_task(current))
		return PERF_WAKE_IRQ;

	/* An interrupt wakes the threads for softirqs after it has left its context. */
	if (task == this_cpu_ksoftirqd() || is_ktimerd(task))
		return PERF_WAKE_IRQ;

	return current->flags & PF_KTHREAD ? PERF_WAKE_KTHREAD : PERF_WAKE_TASK;
}

enum perf_wait_state perf_blocked_state(struct task_struct *task)
{
	unsigned int state = READ_ONCE(task->__state);

	if (state & (__TASK_STOPPED | __TASK_TRACED | TASK_FROZEN))
		return PERF_WAIT_STOPPED;

	/* The cgroup freezer leaves its tasks interruptible. vfork() sets that flag too. */
	if ((state & TASK_INTERRUPTIBLE) && cgroup_task_frozen(task))
		return PERF_WAIT_STOPPED;

	if (task->in_iowait)
		return PERF_WAIT_IO;

	return state & (TASK_INTERRUPTIBLE | TASK_NOLOAD) ? PERF_WAIT_SLEEP :
							    PERF_WAIT_UNINTERRUPTIBLE;
}

/* Describe current for each of its observers. Returns the number of entries. */
static int list_observers(struct perf_waker *wakers)
{
	struct perf_event *event;
	int nr = 0, i;

	guard(rcu)();
	hlist_for_each_entry_rcu(event, perf_off_cpu_events(), hlist_entry) {
		if (!is_off_cpu_event(event))
			continue;

		for (i = 0; i < nr && wakers[i].observer != event->hw.off_cpu.observer; i++)
			;
		if (i < nr || nr == PERF_OFF_CPU_OBSERVERS)
			continue;

		wakers[nr++] = (struct perf_waker){
			.observer	= event->hw.off_cpu.observer,
			.pid		= perf_event_pid(event, current),
			.tid		= perf_event_tid(event, current),
		};
	}

	return nr;
}

/* A wakeup that finds the task still on its CPU leaves a note too, which the next replaces. */
static void probe_sched_waking(void *data, struct task_struct *task)
{
	struct perf_off_cpu *note = &task->perf_off_cpu, *own = &current->perf_off_cpu;

	if (!READ_ONCE(task->perf_event_ctxp) || task == current || note->exited)
		return;

	lockdep_assert_held(&task->pi_lock);

	note->woken = perf_off_cpu_clock();
	note->state = perf_blocked_state(task);
	note->cause = wake_cause(task);

	if (note->cause != PERF_WAKE_TASK) {
		note->nr_wakers = 0;
	} else if (own->exited) {
		memcpy(note->wakers, own->wakers, sizeof(note->wakers));
		note->nr_wakers = own->nr_wakers;
	} else {
		note->nr_wakers = list_observers(note->wakers);
	}
}

/* A task wakes its parent, its joiner and the readers of its pipes after its events are gone. */
void perf_off_cpu_exit_task(void)
{
	struct perf_off_cpu *own = &current->perf_off_cpu;

	if (!(current->flags & PF_EXITING) || !perf_off_cpu_enabled())
		return;

	/* The lock waits for a waker that saw the task on its way to an earlier sleep. */
	guard(raw_spinlock_irq)(&current->pi_lock);
	own->nr_wakers = list_observers(own->wakers);
	own->exited = true;
}

#define PROBE(name)	{ &__tracepoint_##name, probe_##name }

/* What ends a state is registered before what begins it, and unregistered after. */
static const struct {
	struct tracepoint	*tracepoint;
	void			*probe;
} probes[] = {
	PROBE(hrtimer_expire_exit),
	PROBE(hrtimer_expire_entry),
	PROBE(irq_handler_entry),
	PROBE(softirq_entry),
	PROBE(softirq_raise),
	PROBE(sched_waking),
};

static DEFINE_MUTEX(probes_mutex);
static unsigned int probes_users;

static void unregister_probes(int nr)
{
	while (nr--)
		tracepoint_probe_unregister(probes[nr].tracepoint, probes[nr].probe, NULL);
}

static int register_probes(void)
{
	int cpu;

	check_trace_callback_type_hrtimer_expire_exit(probe_hrtimer_expire_exit);
	check_trace_callback_type_hrtimer_expire_entry(probe_hrtimer_expire_entry);
	check_trace_callback_type_irq_handler_entry(probe_irq_handler_entry);
	check_trace_callback_type_softirq_entry(probe_softirq_entry);
	check_trace_callback_type_softirq_raise(probe_softirq_raise);
	check_trace_callback_type_sched_waking(probe_sched_waking);

	for_each_possible_cpu(cpu) {
		WRITE_ONCE(per_cpu(in_timer, cpu), false);
		WRITE_ONCE(per_cpu(sender, cpu), NULL);
	}

	for (int i = 0; i < ARRAY_SIZE(probes); i++) {
		int err = tracepoint_probe_register(probes[i].tracepoint, probes[i].probe, NULL);

		if (err) {
			unregister_probes(i);
			return err;
		}
	}

	return 0;
}

int perf_wakeups_get(void)
{
	int err;

	guard(mutex)(&probes_mutex);
	err = probes_users ? 0 : register_probes();
	if (!err)
		probes_users++;

	return err;
}

void perf_wakeups_put(void)
{
	guard(mutex)(&probes_mutex);
	if (!--probes_users)
		unregister_probes(ARRAY_SIZE(probes));
}
