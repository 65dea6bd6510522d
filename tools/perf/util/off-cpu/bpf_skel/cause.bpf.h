/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Tell whether a wakeup comes from the current task, or from an interrupt on top of it. */
#ifndef __PERF_OFF_CPU_CAUSE_BPF_H
#define __PERF_OFF_CPU_CAUSE_BPF_H

#include "../wake.h"
#include "common.bpf.h"
#include "filters.bpf.h"

#define PF_WQ_WORKER	0x00000020

/* The bit of the preemption count for a softirq that is being served. */
#define SOFTIRQ_OFFSET	0x100

/* The hardirq and NMI bits of the preemption count. perf sets them, as they vary by kernel. */
const __u32 hardirq_mask __weak;

#ifdef __TARGET_ARCH_x86
struct pcpu_hot___preempt {
	int preempt_count;
} __attribute__((preserve_access_index));

/* From v6.2 to v6.14, the preemption count is in pcpu_hot instead of __preempt_count. */
extern const int __preempt_count __ksym __weak;
extern const struct pcpu_hot___preempt pcpu_hot __ksym __weak;

static inline __u32 preempt_count(void)
{
	if (bpf_core_type_exists(struct pcpu_hot___preempt))
		return ((struct pcpu_hot___preempt *)bpf_this_cpu_ptr(&pcpu_hot))->preempt_count;

	return *(int *)bpf_this_cpu_ptr(&__preempt_count);
}
#else
struct thread_info___preempt {
	int preempt_count;
} __attribute__((preserve_access_index));

static inline __u32 preempt_count(void)
{
	struct thread_info___preempt *info = (void *)bpf_get_current_task_btf();

	return BPF_CORE_READ_BITFIELD_PROBED(info, preempt_count);
}
#endif

struct task_struct___rt {
	int softirq_disable_cnt;
} __attribute__((preserve_access_index));

#define is_preempt_rt()	bpf_core_field_exists(struct task_struct___rt, softirq_disable_cnt)

/* With PREEMPT_RT a softirq can be preempted, so its bit is kept with the task that serves it. */
static __always_inline __u32 irq_count(struct task_struct *current)
{
	struct task_struct___rt *rt = (void *)current;

	return preempt_count() | (is_preempt_rt() ? rt->softirq_disable_cnt & SOFTIRQ_OFFSET : 0);
}

/* What a CPU's interrupts are doing. */
struct irq_context {
	bool in_hard_timer;
	__u32 softirq;
	/* With PREEMPT_RT, the task that has entered that softirq. */
	pid_t served_by;
	/* Who has raised NET_RX_SOFTIRQ: the pid of a task, or MANY_SENDERS. 0 while nobody has. */
	pid_t raised_by;
	/* Who raised the NET_RX_SOFTIRQ that is now being served, in the same form. */
	pid_t sender;
};

#define MANY_SENDERS	(-1)

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct irq_context);
	__uint(max_entries, 1);
} irq_context SEC(".maps");

/* False if another task has preempted the softirq of @current and served one itself. */
static __always_inline bool knows_softirq(struct irq_context *irq, struct task_struct *current)
{
	return !is_preempt_rt() || irq->served_by == current->pid;
}

SEC("?tp_btf/hrtimer_expire_entry")
int BPF_PROG(on_timer_entry)
{
	struct irq_context *irq = this_cpu(&irq_context);

	if (irq)
		irq->in_hard_timer = preempt_count() & hardirq_mask;
	return 0;
}

SEC("?tp_btf/hrtimer_expire_exit")
int BPF_PROG(on_timer_exit)
{
	struct irq_context *irq = this_cpu(&irq_context);

	if (irq)
		irq->in_hard_timer = false;
	return 0;
}

/* A packet for the loopback device is delivered by a softirq, within the sender's system call. */
SEC("?tp_btf/softirq_raise")
int BPF_PROG(on_softirq_raise, unsigned int softirq)
{
	struct irq_context *irq = softirq == NET_RX_SOFTIRQ ? this_cpu(&irq_context) : NULL;
	pid_t sender = MANY_SENDERS;
	struct task_struct *current;
	__u32 count;

	if (!irq)
		return 0;

	/* Attribute a reply, such as an acknowledgment, to the sender of the first packet too. */
	current = bpf_get_current_task_btf();
	count = irq_count(current);
	if (!(count & (hardirq_mask | SOFTIRQ_OFFSET)))
		sender = current->pid ?: MANY_SENDERS;
	else if (!(count & hardirq_mask) && irq->softirq == NET_RX_SOFTIRQ &&
		 knows_softirq(irq, current))
		sender = irq->sender ?: MANY_SENDERS;

	irq->raised_by = !irq->raised_by || irq->raised_by == sender ? sender : MANY_SENDERS;
	return 0;
}

SEC("?tp_btf/softirq_entry")
int BPF_PROG(on_softirq_entry, unsigned int softirq)
{
	struct irq_context *irq = this_cpu(&irq_context);

	if (!irq)
		return 0;

	irq->softirq = softirq;
	if (is_preempt_rt())
		irq->served_by = bpf_get_current_task_btf()->pid;
	if (softirq == NET_RX_SOFTIRQ)
		irq->sender = __sync_lock_test_and_set(&irq->raised_by, 0);
	return 0;
}

struct device___parent {
	void *parent;
} __attribute__((preserve_access_index));

struct net_device___parent {
	struct device___parent dev;
} __attribute__((preserve_access_index));

struct sk_buff___parent {
	struct net_device___parent *dev;
} __attribute__((preserve_access_index));

/*
 * A network card can add packets to a running softirq without raising it. Unlike a
 * virtual device, a card has a parent device.
 */
SEC("?tp_btf/netif_receive_skb")
int BPF_PROG(on_packet, struct sk_buff___parent *skb)
{
	struct irq_context *irq = this_cpu(&irq_context);

	if (irq && irq->sender > 0 && skb->dev->dev.parent)
		irq->sender = MANY_SENDERS;
	return 0;
}

/* The cause of a wakeup from this context. Any task, recorded or not, is OFF_CPU_CAUSE_TASK. */
static __always_inline enum off_cpu_cause wake_context(struct task_struct *current)
{
	__u32 count = irq_count(current);
	struct irq_context *irq;

	/* The idle task is no waker: it only runs functions that other CPUs have queued for it. */
	if (!(count & (hardirq_mask | SOFTIRQ_OFFSET)))
		return current->pid ? OFF_CPU_CAUSE_TASK : OFF_CPU_CAUSE_IRQ;

	irq = this_cpu(&irq_context);
	if (!irq)
		return OFF_CPU_CAUSE_UNKNOWN;
	if (count & hardirq_mask)
		return irq->in_hard_timer ? OFF_CPU_CAUSE_TIMER : OFF_CPU_CAUSE_IRQ;
	if (!knows_softirq(irq, current))
		return OFF_CPU_CAUSE_UNKNOWN;

	switch (irq->softirq) {
	case TIMER_SOFTIRQ:
	case HRTIMER_SOFTIRQ:
		return OFF_CPU_CAUSE_TIMER;
	case BLOCK_SOFTIRQ:
		return OFF_CPU_CAUSE_DISK;
	case NET_RX_SOFTIRQ:
		if (current->pid && irq->sender == current->pid)
			return OFF_CPU_CAUSE_TASK;
		return OFF_CPU_CAUSE_NETWORK;
	case NET_TX_SOFTIRQ:
		return OFF_CPU_CAUSE_NETWORK;
	default:
		return OFF_CPU_CAUSE_IRQ;
	}
}

/* No task flag marks a threaded interrupt handler, so go by the name that the kernel gives it. */
static __always_inline bool is_irq_thread(struct task_struct *task)
{
	return task->flags & PF_KTHREAD && task->comm[0] == 'i' && task->comm[1] == 'r' &&
	       task->comm[2] == 'q' && task->comm[3] == '/';
}

struct worker___function {
	void *current_func;
} __attribute__((preserve_access_index));

struct kthread___function {
	void *data;
} __attribute__((preserve_access_index));

struct task_struct___function {
	void *worker_private;
} __attribute__((preserve_access_index));

/* The function that @task is running for a work queue, or 0. */
static inline __u64 work_function(struct task_struct *task)
{
	struct kthread___function *kthread;
	struct worker___function *worker;

	if (!(task->flags & PF_WQ_WORKER))
		return 0;

	kthread = BPF_CORE_READ((struct task_struct___function *)task, worker_private);
	worker = BPF_CORE_READ(kthread, data);
	return (__u64)BPF_CORE_READ(worker, current_func);
}

#endif /* __PERF_OFF_CPU_CAUSE_BPF_H */
