/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* The user registers of a task on x86-64. See user_stack.bpf.h. */
#ifndef __PERF_OFF_CPU_REGS_X86_BPF_H
#define __PERF_OFF_CPU_REGS_X86_BPF_H

#include "common.bpf.h"

/* A generated vmlinux.h has the register numbers already. */
#ifndef __VMLINUX_H__
#include "../../../../../arch/x86/include/uapi/asm/perf_regs.h"
#endif

#define USER32_CS	0x23

#define USER_REG_IP	PERF_REG_X86_IP
#define USER_REG_SP	PERF_REG_X86_SP
#define USER_REG_FP	PERF_REG_X86_BP
#define USER_NR_REGS	(PERF_REG_X86_R15 + 1)

struct pt_regs___x86_64 {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	unsigned long orig_ax, ip, cs, flags, sp, ss;
} __attribute__((preserve_access_index));

struct thread_struct___x86_64 {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

struct task_struct___x86_64 {
	struct thread_struct___x86_64 thread;
} __attribute__((preserve_access_index));

static inline __u32 read_user_regs(struct task_struct *task, __u64 *out)
{
	struct pt_regs___x86_64 *regs = (void *)bpf_task_pt_regs(task);

	/* A 32-bit kernel. */
	if (!bpf_core_field_exists(regs->r15))
		return PERF_SAMPLE_REGS_ABI_NONE;

	out[PERF_REG_X86_AX] = regs->ax;
	out[PERF_REG_X86_BX] = regs->bx;
	out[PERF_REG_X86_CX] = regs->cx;
	out[PERF_REG_X86_DX] = regs->dx;
	out[PERF_REG_X86_SI] = regs->si;
	out[PERF_REG_X86_DI] = regs->di;
	out[PERF_REG_X86_BP] = regs->bp;
	out[PERF_REG_X86_SP] = regs->sp;
	out[PERF_REG_X86_IP] = regs->ip;
	out[PERF_REG_X86_FLAGS] = regs->flags;
	out[PERF_REG_X86_CS] = (__u16)BPF_CORE_READ_BITFIELD(regs, cs);
	out[PERF_REG_X86_SS] = (__u16)BPF_CORE_READ_BITFIELD(regs, ss);
	out[PERF_REG_X86_R8] = regs->r8;
	out[PERF_REG_X86_R9] = regs->r9;
	out[PERF_REG_X86_R10] = regs->r10;
	out[PERF_REG_X86_R11] = regs->r11;
	out[PERF_REG_X86_R12] = regs->r12;
	out[PERF_REG_X86_R13] = regs->r13;
	out[PERF_REG_X86_R14] = regs->r14;
	out[PERF_REG_X86_R15] = regs->r15;

	return out[PERF_REG_X86_CS] == USER32_CS ? PERF_SAMPLE_REGS_ABI_32 :
						   PERF_SAMPLE_REGS_ABI_64;
}

static inline __u64 read_thread_pointer(struct task_struct *task)
{
	struct task_struct___x86_64 *t = (void *)task;

	return bpf_core_field_exists(t->thread.fsbase) ? t->thread.fsbase : 0;
}

static inline bool read_syscall_place(struct task_struct *task, __u64 *ip, __u64 *sp)
{
	struct pt_regs___x86_64 *regs = (void *)bpf_task_pt_regs(task);

	if (!bpf_core_field_exists(regs->r15) || (long)regs->orig_ax < 0)
		return false;

	*ip = regs->ip;
	*sp = regs->sp;
	return true;
}

static inline __u64 read_user_sp(struct task_struct *task)
{
	struct pt_regs___x86_64 *regs = (void *)bpf_task_pt_regs(task);

	return bpf_core_field_exists(regs->r15) ? regs->sp : 0;
}

static inline __u64 strip_return_address(struct task_struct *task, __u64 addr)
{
	return addr;
}

#endif /* __PERF_OFF_CPU_REGS_X86_BPF_H */
