/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* The system calls of arm64. See call_arch.bpf.h. */
#ifndef __PERF_OFF_CPU_CALL_ARM64_BPF_H
#define __PERF_OFF_CPU_CALL_ARM64_BPF_H

#include "call.bpf.h"
#include "regs_arm64.bpf.h"

/* From the list entry in a pthread_mutex_t to its futex. */
#define GLIBC_ROBUST_FUTEX_OFFSET	(-32)

/* From the thread pointer to detach_state in musl's thread descriptor. */
#define MUSL_STATE_OFFSET		(-160)

/* Newer kernels have moved robust_list into the member futex. */
struct task_struct___robust {
	void *robust_list;
} __attribute__((preserve_access_index));

struct task_struct___futex {
	struct {
		void *robust_list;
	} futex;
} __attribute__((preserve_access_index));

static const __u8 call_kinds[] = {
	[22]	= CALL_EPOLL,	/* epoll_pwait */
	[25]	= CALL_FCNTL,
	[29]	= CALL_FD,	/* ioctl */
	[32]	= CALL_FLOCK,
	[46]	= CALL_FD,	/* ftruncate */
	[47]	= CALL_FD,	/* fallocate */
	[61]	= CALL_FD,	/* getdents64 */
	[63]	= CALL_FD,	/* read */
	[64]	= CALL_WRITE,	/* write */
	[65]	= CALL_FD,	/* readv */
	[66]	= CALL_WRITE,	/* writev */
	[67]	= CALL_FD,	/* pread64 */
	[68]	= CALL_FD,	/* pwrite64 */
	[69]	= CALL_FD,	/* preadv */
	[70]	= CALL_FD,	/* pwritev */
	[72]	= CALL_SELECT,	/* pselect6 */
	[73]	= CALL_POLL,	/* ppoll */
	[82]	= CALL_FD,	/* fsync */
	[83]	= CALL_FD,	/* fdatasync */
	[84]	= CALL_FD,	/* sync_file_range */
	[95]	= CALL_WAITID,
	[98]	= CALL_FUTEX,
	[192]	= CALL_SEMOP,	/* semtimedop */
	[193]	= CALL_SEMOP,
	[202]	= CALL_FD,	/* accept */
	[203]	= CALL_WRITE,	/* connect */
	[206]	= CALL_WRITE,	/* sendto */
	[207]	= CALL_FD,	/* recvfrom */
	[211]	= CALL_WRITE,	/* sendmsg */
	[212]	= CALL_FD,	/* recvmsg */
	[213]	= CALL_FD,	/* readahead */
	[242]	= CALL_FD,	/* accept4 */
	[243]	= CALL_FD,	/* recvmmsg */
	[260]	= CALL_WAIT4,
	[269]	= CALL_WRITE,	/* sendmmsg */
	[286]	= CALL_FD,	/* preadv2 */
	[287]	= CALL_WRITE,	/* pwritev2 */
	[441]	= CALL_EPOLL,	/* epoll_pwait2 */
};

static __always_inline enum call_kind call_kind(struct task_struct *task)
{
	struct pt_regs___aarch64 *regs = (void *)bpf_task_pt_regs(task);
	__u64 nr = (__u32)regs->syscallno;

	/* Skip a call that is over (x0 has its result), and 32-bit calls, whose numbers differ. */
	barrier_var(nr);
	if (nr >= sizeof(call_kinds) || regs->regs[0] != regs->orig_x0 ||
	    (regs->pstate & USER_IS_32_BIT))
		return CALL_OTHER;

	return call_kinds[nr];
}

/* Call this only if the kind is not CALL_OTHER. */
static __always_inline void read_call_args(struct task_struct *task, __u64 *args)
{
	struct pt_regs___aarch64 *regs = (void *)bpf_task_pt_regs(task);

	args[0] = regs->orig_x0;
	args[1] = regs->regs[1];
	args[2] = regs->regs[2];
	args[3] = regs->regs[3];
}

/* The thread descriptor holds the head of the robust mutex list. The mark is its futex_offset. */
static __always_inline __u64 descriptor_mark_address(struct task_struct *task)
{
	void *head = bpf_core_field_exists(struct task_struct___robust, robust_list) ?
		     BPF_CORE_READ((struct task_struct___robust *)task, robust_list) :
		     BPF_CORE_READ((struct task_struct___futex *)task, futex.robust_list);

	return (__u64)head + sizeof(head);
}

static __always_inline __u64 descriptor_mark(__u64 address)
{
	return GLIBC_ROBUST_FUTEX_OFFSET;
}

static __always_inline __u64 musl_join_futex(struct task_struct *thread)
{
	return BPF_CORE_READ((struct task_struct___aarch64 *)thread, thread.uw.tp_value) +
	       MUSL_STATE_OFFSET;
}

#endif /* __PERF_OFF_CPU_CALL_ARM64_BPF_H */
