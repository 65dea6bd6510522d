/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* The system calls of x86-64. See call_arch.bpf.h. */
#ifndef __PERF_OFF_CPU_CALL_X86_BPF_H
#define __PERF_OFF_CPU_CALL_X86_BPF_H

#include "call.bpf.h"
#include "regs_x86.bpf.h"

/* -ENOSYS, which the kernel stores as the result on entry to a system call. */
#define NO_RESULT_YET	(-38)

#define TS_COMPAT	0x0002

/* From the thread pointer to detach_state in musl's thread descriptor. */
#define MUSL_STATE_OFFSET	56

struct thread_info___call {
	__u32 status;
} __attribute__((preserve_access_index));

struct task_struct___call {
	struct thread_info___call thread_info;
} __attribute__((preserve_access_index));

/* Use a table, because with a switch the verifier would follow each number separately. */
static const __u8 call_kinds[] = {
	[0]	= CALL_FD,	/* read */
	[1]	= CALL_WRITE,	/* write */
	[7]	= CALL_POLL,
	[16]	= CALL_FD,	/* ioctl */
	[17]	= CALL_FD,	/* pread64 */
	[18]	= CALL_FD,	/* pwrite64 */
	[19]	= CALL_FD,	/* readv */
	[20]	= CALL_WRITE,	/* writev */
	[23]	= CALL_SELECT,
	[42]	= CALL_WRITE,	/* connect */
	[43]	= CALL_FD,	/* accept */
	[44]	= CALL_WRITE,	/* sendto */
	[45]	= CALL_FD,	/* recvfrom */
	[46]	= CALL_WRITE,	/* sendmsg */
	[47]	= CALL_FD,	/* recvmsg */
	[61]	= CALL_WAIT4,
	[65]	= CALL_SEMOP,
	[72]	= CALL_FCNTL,
	[73]	= CALL_FLOCK,
	[74]	= CALL_FD,	/* fsync */
	[75]	= CALL_FD,	/* fdatasync */
	[77]	= CALL_FD,	/* ftruncate */
	[187]	= CALL_FD,	/* readahead */
	[202]	= CALL_FUTEX,
	[217]	= CALL_FD,	/* getdents64 */
	[220]	= CALL_SEMOP,	/* semtimedop */
	[232]	= CALL_EPOLL,	/* epoll_wait */
	[247]	= CALL_WAITID,
	[270]	= CALL_SELECT,	/* pselect6 */
	[271]	= CALL_POLL,	/* ppoll */
	[277]	= CALL_FD,	/* sync_file_range */
	[281]	= CALL_EPOLL,	/* epoll_pwait */
	[285]	= CALL_FD,	/* fallocate */
	[288]	= CALL_FD,	/* accept4 */
	[295]	= CALL_FD,	/* preadv */
	[296]	= CALL_FD,	/* pwritev */
	[299]	= CALL_FD,	/* recvmmsg */
	[307]	= CALL_WRITE,	/* sendmmsg */
	[327]	= CALL_FD,	/* preadv2 */
	[328]	= CALL_WRITE,	/* pwritev2 */
	[441]	= CALL_EPOLL,	/* epoll_pwait2 */
};

static __always_inline enum call_kind call_kind(struct task_struct *task)
{
	struct pt_regs___x86_64 *regs = (void *)bpf_task_pt_regs(task);
	__u64 nr;

	if (!bpf_core_field_exists(regs->r15))
		return CALL_OTHER;

	/* Skip a call that already has its result, and 32-bit calls, whose numbers differ. */
	nr = regs->orig_ax;
	if (nr >= sizeof(call_kinds) || regs->ax != NO_RESULT_YET ||
	    (((struct task_struct___call *)task)->thread_info.status & TS_COMPAT))
		return CALL_OTHER;

	return call_kinds[nr];
}

/* Call this only if the kind is not CALL_OTHER. */
static __always_inline void read_call_args(struct task_struct *task, __u64 *args)
{
	struct pt_regs___x86_64 *regs = (void *)bpf_task_pt_regs(task);

	if (!bpf_core_field_exists(regs->r15))
		return;

	args[0] = regs->di;
	args[1] = regs->si;
	args[2] = regs->dx;
	args[3] = regs->r10;
}

/* The thread descriptor begins with a pointer to itself. */
static __always_inline __u64 descriptor_mark_address(struct task_struct *task)
{
	return read_thread_pointer(task);
}

static __always_inline __u64 descriptor_mark(__u64 address)
{
	return address;
}

static __always_inline __u64 musl_join_futex(struct task_struct *thread)
{
	return BPF_CORE_READ((struct task_struct___x86_64 *)thread, thread.fsbase) +
	       MUSL_STATE_OFFSET;
}

#endif /* __PERF_OFF_CPU_CALL_X86_BPF_H */
