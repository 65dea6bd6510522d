/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Tell whether a wakeup comes from the current task, or from an interrupt on top of it.
 *
 * A hook costs about as much as 1% of a packet's way through the loopback device. So only one
 * runs for each such packet, as it raises the softirq. The others are on rarer events.
 */
#ifndef __PERF_OFF_CPU_CAUSE_BPF_H
#define __PERF_OFF_CPU_CAUSE_BPF_H

#include "../../format/wake.h"
#include "common.bpf.h"
#include "filters.bpf.h"

#define PF_WQ_WORKER	0x00000020

/* The bits of the preemption count for a softirq that is being served, and for disabling them. */
#define SOFTIRQ_OFFSET	0x100
#define SOFTIRQ_MASK	0xff00

#define IRQF_PERCPU	0x400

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

	return preempt_count() | (is_preempt_rt() ? rt->softirq_disable_cnt & SOFTIRQ_MASK : 0);
}

/* What a CPU's interrupts are doing. */
struct irq_context {
	bool in_hard_timer;
	/* One more than the pid of the task in which a softirq is running a timer, or 0. */
	pid_t soft_timer;
	/* Why any other softirq wakes a task. It goes by the one that was raised last. */
	enum off_cpu_cause cause;
	/* The task that has sent all the packets of NET_RX_SOFTIRQ, or 0. */
	pid_t sender;
	/* Other work may be waiting for the next run of that softirq. */
	bool has_backlog;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct irq_context);
	__uint(max_entries, 1);
} irq_context SEC(".maps");

static __always_inline int note_timer(bool runs)
{
	struct irq_context *irq = this_cpu(&irq_context);

	if (irq && (preempt_count() & hardirq_mask))
		irq->in_hard_timer = runs;
	else if (irq)
		irq->soft_timer = runs ? bpf_get_current_task_btf()->pid + 1 : 0;
	return 0;
}

SEC("?tp_btf/hrtimer_expire_entry")
int BPF_PROG(on_hrtimer_entry)
{
	return note_timer(true);
}

SEC("?tp_btf/hrtimer_expire_exit")
int BPF_PROG(on_hrtimer_exit)
{
	return note_timer(false);
}

SEC("?tp_btf/timer_expire_entry")
int BPF_PROG(on_timer_entry)
{
	return note_timer(true);
}

SEC("?tp_btf/timer_expire_exit")
int BPF_PROG(on_timer_exit)
{
	return note_timer(false);
}

/* A packet for the loopback device is delivered by a softirq, within the sender's system call. */
static __always_inline void note_packet(struct irq_context *irq, struct task_struct *current,
					__u32 count)
{
	bool overlaps_disk = false;

	if (!(count & (hardirq_mask | SOFTIRQ_OFFSET))) {
		/* A kernel thread may be the handler of a card's interrupt. */
		irq->sender = irq->has_backlog || (current->flags & PF_KTHREAD) ? 0 : current->pid;
		irq->has_backlog = false;
	} else if ((count & hardirq_mask) || irq->soft_timer ||
		   irq->cause != OFF_CPU_CAUSE_NETWORK || irq->sender != current->pid) {
		irq->sender = 0;
		irq->has_backlog = !irq->soft_timer && (count & SOFTIRQ_MASK);
		overlaps_disk = irq->has_backlog && irq->cause == OFF_CPU_CAUSE_DISK;
	}
	/* Otherwise it is a reply, such as an acknowledgment, to the sender's own packet. */
	irq->cause = overlaps_disk ? OFF_CPU_CAUSE_IRQ : OFF_CPU_CAUSE_NETWORK;
}

SEC("?tp_btf/softirq_raise")
int BPF_PROG(on_softirq_raise, unsigned int softirq)
{
	struct task_struct *current = bpf_get_current_task_btf();
	struct irq_context *irq = this_cpu(&irq_context);
	__u32 count = irq_count(current);
	bool overlaps = count & SOFTIRQ_MASK;

	if (!irq)
		return 0;

	if (softirq == NET_RX_SOFTIRQ) {
		note_packet(irq, current, count);
		return 0;
	}

	if (softirq == TIMER_SOFTIRQ || softirq == HRTIMER_SOFTIRQ || softirq == SCHED_SOFTIRQ ||
	    (softirq == RCU_SOFTIRQ && overlaps))
		return 0;

	/* It will run together with the softirq that a task may be about to raise. */
	if ((count & hardirq_mask) && overlaps && !(count & SOFTIRQ_OFFSET))
		irq->has_backlog = true;

	if (softirq == BLOCK_SOFTIRQ) {
		irq->cause = overlaps && irq->cause == OFF_CPU_CAUSE_NETWORK ? OFF_CPU_CAUSE_IRQ :
									       OFF_CPU_CAUSE_DISK;
	} else if (softirq == NET_TX_SOFTIRQ) {
		irq->cause = overlaps ? irq->cause : OFF_CPU_CAUSE_NETWORK;
		irq->sender = overlaps ? irq->sender : 0;
	} else if (!(count & SOFTIRQ_OFFSET)) {
		irq->cause = OFF_CPU_CAUSE_IRQ;
	}
	return 0;
}

struct irqaction___cause {
	unsigned int flags;
} __attribute__((preserve_access_index));

/* A network card can add packets to a running softirq without raising it. */
SEC("?tp_btf/irq_handler_entry")
int BPF_PROG(on_interrupt, int number, struct irqaction___cause *action)
{
	struct irq_context *irq = this_cpu(&irq_context);

	/* A CPU's own interrupts are its timer and the calls of other CPUs. */
	if (irq && irq->sender && !(action->flags & IRQF_PERCPU))
		irq->sender = 0;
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
 * perf loads this only where a card's packets can come without such an interrupt. Unlike a
 * virtual device, a card has a parent device.
 */
SEC("?tp_btf/netif_receive_skb")
int BPF_PROG(on_packet, struct sk_buff___parent *skb)
{
	struct irq_context *irq = this_cpu(&irq_context);

	if (irq && irq->sender && skb->dev->dev.parent)
		irq->sender = 0;
	return 0;
}

/* Why @task is woken from this context. Any task, recorded or not, is OFF_CPU_CAUSE_TASK. */
static __always_inline enum off_cpu_cause wake_context(struct task_struct *current,
						       struct task_struct *task)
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
	if (irq->soft_timer == current->pid + 1)
		return OFF_CPU_CAUSE_TIMER;
	if (irq->cause != OFF_CPU_CAUSE_NETWORK || !irq->sender || irq->sender != current->pid)
		return irq->cause ?: OFF_CPU_CAUSE_IRQ;

	/* RCU's callbacks can follow in the same run, and end sleeps that no socket has. */
	return ((struct task_struct___new *)task)->__state & TASK_UNINTERRUPTIBLE ?
	       OFF_CPU_CAUSE_IRQ : OFF_CPU_CAUSE_TASK;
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
