/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* For an architecture that has no header of its own. See user_stack.bpf.h. */
#ifndef __PERF_OFF_CPU_REGS_NONE_BPF_H
#define __PERF_OFF_CPU_REGS_NONE_BPF_H

#include "common.bpf.h"

#define USER_REG_IP	0
#define USER_REG_SP	0
#define USER_REG_FP	0
#define USER_NR_REGS	0

static inline __u32 read_user_regs(struct task_struct *task, __u64 *out)
{
	return PERF_SAMPLE_REGS_ABI_NONE;
}

static inline __u64 read_thread_pointer(struct task_struct *task)
{
	return 0;
}

static inline bool read_syscall_place(struct task_struct *task, __u64 *ip, __u64 *sp)
{
	return false;
}

static inline __u64 read_user_sp(struct task_struct *task)
{
	return 0;
}

static inline __u64 strip_return_address(struct task_struct *task, __u64 addr)
{
	return addr;
}

#endif /* __PERF_OFF_CPU_REGS_NONE_BPF_H */
