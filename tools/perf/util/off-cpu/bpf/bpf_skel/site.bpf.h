/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Where a task waits. See format/site.h. */
#ifndef __PERF_OFF_CPU_SITE_BPF_H
#define __PERF_OFF_CPU_SITE_BPF_H

#include "../../format/site.h"
#include "common.bpf.h"
#include "state.bpf.h"
#include "user_stack.bpf.h"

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

	return site_place_of(ip, sp);
}

#endif /* __PERF_OFF_CPU_SITE_BPF_H */
