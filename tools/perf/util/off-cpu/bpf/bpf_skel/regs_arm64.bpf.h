/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* The user registers of a task on arm64. See user_stack.bpf.h. */
#ifndef __PERF_OFF_CPU_REGS_ARM64_BPF_H
#define __PERF_OFF_CPU_REGS_ARM64_BPF_H

#include "common.bpf.h"

#define USER_IS_32_BIT	0x10

/* As in asm/perf_regs.h, which begins with x0 to x30. */
#define USER_REG_FP	29
#define USER_REG_SP	31
#define USER_REG_IP	32
#define USER_NR_REGS	33

struct pt_regs___aarch64 {
	__u64 regs[31], sp, pc, pstate, orig_x0;
	__s32 syscallno;
} __attribute__((preserve_access_index));

struct thread_struct___aarch64 {
	struct {
		unsigned long tp_value;
	} uw;
} __attribute__((preserve_access_index));

struct mm_struct___aarch64 {
	unsigned long task_size;
} __attribute__((preserve_access_index));

struct task_struct___aarch64 {
	struct thread_struct___aarch64 thread;
} __attribute__((preserve_access_index));

static inline __u32 read_user_regs(struct task_struct *task, __u64 *out)
{
	struct pt_regs___aarch64 *regs = (void *)bpf_task_pt_regs(task);

	/* follow_frame_pointer() does not know the frame layout of AArch32. */
	if ((regs->pstate & USER_IS_32_BIT) ||
	    bpf_core_read(out, sizeof(regs->regs), &regs->regs))
		return PERF_SAMPLE_REGS_ABI_NONE;

	out[USER_REG_SP] = regs->sp;
	out[USER_REG_IP] = regs->pc;
	return PERF_SAMPLE_REGS_ABI_64;
}

/* The kernel saves the thread pointer when the task is switched out. */
static inline __u64 read_thread_pointer(struct task_struct *task)
{
	return ((struct task_struct___aarch64 *)task)->thread.uw.tp_value;
}

static inline bool read_syscall_place(struct task_struct *task, __u64 *ip, __u64 *sp)
{
	struct pt_regs___aarch64 *regs = (void *)bpf_task_pt_regs(task);

	if (regs->syscallno < 0 || (regs->pstate & USER_IS_32_BIT))
		return false;

	*ip = regs->pc;
	*sp = regs->sp;
	return true;
}

static inline __u64 read_user_sp(struct task_struct *task)
{
	return ((struct pt_regs___aarch64 *)bpf_task_pt_regs(task))->sp;
}

/* Pointer authentication keeps its code in the unused upper bits of an address. */
static inline __u64 strip_return_address(struct task_struct *task, __u64 addr)
{
	struct mm_struct___aarch64 *mm = (void *)BPF_CORE_READ(task, mm);

	return addr & (BPF_CORE_READ(mm, task_size) - 1);
}

#endif /* __PERF_OFF_CPU_REGS_ARM64_BPF_H */
