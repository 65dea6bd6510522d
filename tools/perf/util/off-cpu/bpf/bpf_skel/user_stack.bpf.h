/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Read the user registers and stack of a task that waits, without waking it. */
#ifndef __PERF_OFF_CPU_USER_STACK_BPF_H
#define __PERF_OFF_CPU_USER_STACK_BPF_H

#include "common.bpf.h"
#include "output.bpf.h"
#include "sleep_data.h"

/*
 * An architecture provides read_user_regs(), which stores the first USER_NR_REGS
 * registers and returns their ABI, and the numbers of the three USER_REG_* registers.
 * Its read_syscall_place() returns false unless the task is in a system call, and
 * its read_thread_pointer() returns the address of the thread's own data, or 0.
 * Its strip_return_address() removes whatever else is kept in a return address.
 */
#ifdef __TARGET_ARCH_x86
#include "regs_x86.bpf.h"
#elif defined(__TARGET_ARCH_arm64)
#include "regs_arm64.bpf.h"
#else
#include "regs_none.bpf.h"
#endif

/* Startup code pops its arguments, so its first frame can be above the initial stack pointer. */
#define STACK_BASE_SLACK	64

struct vm_area_struct___stack {
	unsigned long vm_end;
	void *vm_file;
} __attribute__((preserve_access_index));

struct mm_struct___stack {
	unsigned long start_stack;
} __attribute__((preserve_access_index));

struct stack_piece {
	char bytes[OFF_CPU_STACK_PIECE];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct stack_piece);
	__uint(max_entries, 1);
} unfinished_stack SEC(".maps");

struct off_cpu_unfinished_wait unfinished;

/* See Documentation/userspace-api/perf_user_data.rst. */
__u64 bpf_task_user_data_id(struct task_struct *task, void *event_ids,
			    __u32 event_ids__sz) __weak __ksym;
__u64 bpf_task_user_stack_base(struct task_struct *task) __weak __ksym;

/* The address at which the stack of @task began, if that is known. */
static __u64 stack_base(struct task_struct *task)
{
	struct mm_struct___stack *mm = (void *)task->mm;

	/* Only a kernel that can defer user data knows the stack base of every thread. */
	if (bpf_ksym_exists(bpf_task_user_stack_base))
		return bpf_task_user_stack_base(task);

	return mm->start_stack + STACK_BASE_SLACK;
}

static long find_mapping_end(struct task_struct *task, struct vm_area_struct___stack *vma,
			     void *unused)
{
	/* Do not read a file mapping: the task may be waiting for that file's server. */
	if (!BPF_CORE_READ(vma, vm_file))
		unfinished.end = vma->vm_end;
	return 0;
}

static long copy_stack_piece(__u32 index, struct task_struct **task)
{
	struct stack_piece *piece = bpf_map_lookup_elem(&unfinished_stack, &index);
	__u64 done = unfinished.stack_size, size = unfinished.end - unfinished.sp;

	if (size > stacks.dump_size)
		size = stacks.dump_size;
	if (!piece || done >= size)
		return 1;

	size -= done;
	barrier_var(size);
	if (size > sizeof(*piece))
		size = sizeof(*piece);

	if (bpf_copy_from_user_task(piece, size, (void *)(unfinished.sp + done), *task, 0))
		return 1;

	unfinished.stack_size += size;
	return 0;
}

/* A stray pointer could lead into a file whose server hangs, so read only within the stack. */
static long follow_frame_pointer(__u32 index, struct task_struct **task)
{
	bool compat = unfinished.regs_abi == PERF_SAMPLE_REGS_ABI_32;
	__u64 slot = index, fp = compat ? (__u32)unfinished.fp : unfinished.fp;
	union {
		__u32 word32[2];
		__u64 word64[2];
	} frame = {};

	barrier_var(slot);
	if (slot >= OFF_CPU_MAX_FRAMES)
		return 1;

	unfinished.user_frames[slot] = unfinished.ip;
	unfinished.nr_user_frames++;

	if (fp < unfinished.sp || fp >= unfinished.end ||
	    bpf_copy_from_user_task(&frame, compat ? sizeof(frame.word32) : sizeof(frame.word64),
				    (void *)fp, *task, 0))
		return 1;

	unfinished.fp = compat ? frame.word32[0] : frame.word64[0];
	unfinished.ip = compat ? frame.word32[1] : strip_return_address(*task, frame.word64[1]);
	return 0;
}

/*
 * Reading another task's memory takes its mmap lock, which a hung process may hold
 * forever. So call bpf_find_vma() first, which only tries the lock. Returns 0, or an
 * error if the user stack could not be read.
 */
static inline int read_user_state(struct task_struct *task)
{
	__u64 base;
	long err;

	unfinished.regs_abi = PERF_SAMPLE_REGS_ABI_NONE;
	unfinished.stack_size = 0;
	unfinished.stack_cut = false;
	unfinished.nr_user_frames = 0;

	if (!task->mm || (!stacks.dump_size && !stacks.unfinished_user_frames))
		return 0;

	unfinished.regs_abi = read_user_regs(task, unfinished.regs);
	if (!unfinished.regs_abi)
		return -1;

	unfinished.ip = unfinished.regs[USER_REG_IP];
	unfinished.sp = unfinished.regs[USER_REG_SP];
	unfinished.fp = unfinished.regs[USER_REG_FP];

	/* The threads that the kernel runs for a process have never been in user space. */
	if (!unfinished.ip) {
		unfinished.regs_abi = PERF_SAMPLE_REGS_ABI_NONE;
		return 0;
	}

	unfinished.end = unfinished.sp;
	err = bpf_find_vma(task, unfinished.sp, find_mapping_end, NULL, 0);
	if (!err && unfinished.end == unfinished.sp)
		err = -1;

	/* Above the base is the environment, which no unwinder needs. */
	base = stack_base(task);
	if (unfinished.sp < base && base < unfinished.end)
		unfinished.end = base;

	bpf_loop(stacks.unfinished_user_frames, follow_frame_pointer, &task, 0);
	bpf_loop(stacks.dump_size / OFF_CPU_STACK_PIECE + 1, copy_stack_piece, &task, 0);
	unfinished.stack_cut = stacks.dump_size &&
			       unfinished.stack_size < unfinished.end - unfinished.sp;
	return err;
}

/* Earlier samples may be waiting for user data that @task will not write before the file ends. */
static inline void read_pending_user_data(struct task_struct *task)
{
	if (bpf_ksym_exists(bpf_task_user_data_id))
		unfinished.user_data_id = bpf_task_user_data_id(task, unfinished.pending_events,
								sizeof(unfinished.pending_events));
}

#endif /* __PERF_OFF_CPU_USER_STACK_BPF_H */
