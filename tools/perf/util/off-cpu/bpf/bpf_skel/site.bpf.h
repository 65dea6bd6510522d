/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * A key for the call site at which a thread waits, cheap enough to compute for every
 * sleep.
 *
 * The key consists of the state, the system call's address and the depth of the stack.
 * Only the offsets within a page are used, which address randomisation does not change,
 * so all threads and processes of a program get the same key. Different stacks sometimes
 * have the same key. The only effect is that they share one part of the budget.
 */
#ifndef __PERF_OFF_CPU_SITE_BPF_H
#define __PERF_OFF_CPU_SITE_BPF_H

#include "../carry.h"
#include "common.bpf.h"
#include "state.bpf.h"
#include "user_stack.bpf.h"

#define SITE_OFFSET_BITS	12
#define SITE_OFFSET_MASK	((1 << SITE_OFFSET_BITS) - 1)
#define SITE_PLACE_MASK		((1 << 2 * SITE_OFFSET_BITS) - 1)

/* The part of the key that says where @task is. */
static __always_inline __u32 site_place(struct task_struct *task)
{
	struct mm_struct___stack *mm = (void *)task->mm;
	__u64 ip, sp;

	/* Faults and interrupts happen anywhere, and count as one site. */
	if (!read_syscall_place(task, &ip, &sp))
		return 0;

	/* Unlike other threads' stacks, the main thread's starts at a random offset in its page. */
	if (task->pid == task->tgid)
		sp -= mm->start_stack;

	return (ip & SITE_OFFSET_MASK) << SITE_OFFSET_BITS | (sp & SITE_OFFSET_MASK);
}

/* Never returns 0, because no wait has the state 0. */
static inline __u32 wait_site(__u32 place, enum off_cpu_state state)
{
	return state << (2 * SITE_OFFSET_BITS) | place;
}

static inline enum off_cpu_state site_state(__u32 site)
{
	site = (site & ~OFF_CPU_STALL_BIT) >> 2 * SITE_OFFSET_BITS;
	return site < OFF_CPU_NR_STATES ? site : OFF_CPU_UNKNOWN;
}

#endif /* __PERF_OFF_CPU_SITE_BPF_H */
