/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Describe the waits that are not over, without waking their tasks.
 *
 * A stack dump does not fit in an iterator's output. So the program fills in
 * memory that perf has mapped, and prints one byte. perf reads one byte at a
 * time, which stops the iterator after each wait.
 */
#ifndef UTIL_BPF_SKEL_OFF_CPU_OPEN_BPF_H
#define UTIL_BPF_SKEL_OFF_CPU_OPEN_BPF_H

#include "off_cpu_sleep.bpf.h"

#define EBUSY			16
#define X86_USER32_CS		0x23

/* The entry point of a program may have its arguments just above start_stack. */
#define STACK_BASE_SLACK	64

struct pt_regs___x86_64 {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	unsigned long ip, cs, flags, sp, ss;
} __attribute__((preserve_access_index));

struct vm_area_struct___stack {
	unsigned long vm_end;
	void *vm_file;
} __attribute__((preserve_access_index));

struct mm_struct___stack {
	unsigned long start_stack;
} __attribute__((preserve_access_index));

struct perf_user_data___owed {
	__u64 id;
	__u64 cookie;
	__u8 nr_slots;
	bool armed[OFF_CPU_OWED_EVENTS];
	__u64 event_id[OFF_CPU_OWED_EVENTS];
} __attribute__((preserve_access_index));

union unwind_task_id___owed {
	__u64 id;
} __attribute__((preserve_access_index));

struct unwind_task_info___owed {
	union unwind_task_id___owed id;
} __attribute__((preserve_access_index));

struct task_struct___owed {
	struct perf_user_data___owed perf_user_data;
	struct unwind_task_info___owed unwind_info;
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
} open_stack SEC(".maps");

struct off_cpu_open_wait open_wait;

/* Set by perf. Waits are counted up to cut_time, which is cut_sched_clock by that clock. */
__u64 cut_time;
__u64 cut_sched_clock;
__u32 open_dump_size;
__u32 open_user_frames;
bool last_try;

/* Waits that were put off because the address space was locked. */
__u32 busy_waits;
/* Waits that went without the user stack that they should have. */
__u64 stackless_waits;

struct user_stack {
	struct task_struct *task;
	__u64 ip, sp, fp, end;
};

/* Other architectures need their own version of this, and of follow_frame_pointer(). */
static bool read_user_regs(struct user_stack *stack)
{
	struct pt_regs___x86_64 *regs = (void *)bpf_task_pt_regs(stack->task);
	unsigned long long *out = open_wait.regs;

	if (!bpf_core_field_exists(regs->r15) || !bpf_core_field_exists(regs->bp))
		return false;

	out[0] = regs->ax;
	out[1] = regs->bx;
	out[2] = regs->cx;
	out[3] = regs->dx;
	out[4] = regs->si;
	out[5] = regs->di;
	out[6] = regs->bp;
	out[7] = regs->sp;
	out[8] = regs->ip;
	out[9] = regs->flags;
	out[10] = (__u16)BPF_CORE_READ_BITFIELD(regs, cs);
	out[11] = (__u16)BPF_CORE_READ_BITFIELD(regs, ss);
	out[16] = regs->r8;
	out[17] = regs->r9;
	out[18] = regs->r10;
	out[19] = regs->r11;
	out[20] = regs->r12;
	out[21] = regs->r13;
	out[22] = regs->r14;
	out[23] = regs->r15;

	stack->ip = regs->ip;
	stack->sp = regs->sp;
	stack->fp = regs->bp;

	/* The threads that the kernel runs for a process have never been in user space. */
	if (stack->ip)
		open_wait.regs_abi = out[10] == X86_USER32_CS ? PERF_SAMPLE_REGS_ABI_32 :
								PERF_SAMPLE_REGS_ABI_64;
	return true;
}

static long find_stack_end(struct task_struct *task, struct vm_area_struct___stack *vma,
			   struct user_stack *stack)
{
	struct mm_struct___stack *mm = (void *)task->mm;
	__u64 base = mm->start_stack + STACK_BASE_SLACK;

	/* The file's server may be what the task is waiting for. */
	if (vma->vm_file)
		return 0;

	/* That leaves out the environment. */
	stack->end = stack->sp < base && base < vma->vm_end ? base : vma->vm_end;
	return 0;
}

static long copy_stack_piece(__u32 index, struct user_stack *stack)
{
	struct stack_piece *piece = bpf_map_lookup_elem(&open_stack, &index);
	__u64 done = open_wait.stack_size, size = stack->end - stack->sp;

	if (size > open_dump_size)
		size = open_dump_size;
	if (!piece || done >= size)
		return 1;

	size -= done;
	barrier_var(size);
	if (size > sizeof(*piece))
		size = sizeof(*piece);

	if (bpf_copy_from_user_task(piece, size, (void *)(stack->sp + done), stack->task, 0))
		return 1;

	open_wait.stack_size += size;
	return 0;
}

/* A stray pointer could lead into a file whose server hangs, so keep to the stack. */
static long follow_frame_pointer(__u32 index, struct user_stack *stack)
{
	bool compat = open_wait.regs_abi == PERF_SAMPLE_REGS_ABI_32;
	__u64 slot = index, fp = compat ? (__u32)stack->fp : stack->fp;
	union {
		__u32 word32[2];
		__u64 word64[2];
	} frame = {};

	barrier_var(slot);
	if (slot >= OFF_CPU_MAX_FRAMES)
		return 1;

	open_wait.user_frames[slot] = stack->ip;
	open_wait.nr_user_frames++;

	if (fp < stack->sp || fp >= stack->end ||
	    bpf_copy_from_user_task(&frame, compat ? sizeof(frame.word32) : sizeof(frame.word64),
				    (void *)fp, stack->task, 0))
		return 1;

	stack->fp = compat ? frame.word32[0] : frame.word64[0];
	stack->ip = compat ? frame.word32[1] : frame.word64[1];
	return 0;
}

/*
 * Reading another task's memory takes its mmap lock, which a hung process may
 * hold for ever. So try the lock first. Returns 0, or an error if the user stack
 * is missing.
 */
static int read_user_state(struct task_struct *task)
{
	struct user_stack stack = { .task = task };
	long err;

	open_wait.regs_abi = PERF_SAMPLE_REGS_ABI_NONE;
	open_wait.stack_size = 0;
	open_wait.stack_cut = false;
	open_wait.nr_user_frames = 0;

	if (!task->mm || (!open_dump_size && !open_user_frames))
		return 0;
	if (!read_user_regs(&stack))
		return -1;
	if (!open_wait.regs_abi)
		return 0;

	stack.end = stack.sp;
	err = bpf_find_vma(task, stack.sp, find_stack_end, &stack, 0);
	if (!err && stack.end == stack.sp)
		err = -1;

	bpf_loop(open_user_frames, follow_frame_pointer, &stack, 0);
	bpf_loop(open_dump_size / OFF_CPU_STACK_PIECE + 1, copy_stack_piece, &stack, 0);
	open_wait.stack_cut = open_dump_size && open_wait.stack_size < stack.end - stack.sp;
	return err;
}

/* The task owes its user data to earlier samples, and will not pay before the file ends. */
static void read_debts(struct task_struct *task)
{
	struct task_struct___owed *t = (void *)task;
	bool armed[OFF_CPU_OWED_EVENTS];
	__u8 nr_slots;

	open_wait.user_data_id = 0;
	if (!bpf_core_field_exists(t->perf_user_data.cookie) || !t->perf_user_data.cookie ||
	    t->perf_user_data.cookie != t->unwind_info.id.id)
		return;

	open_wait.user_data_id = t->perf_user_data.id;
	nr_slots = t->perf_user_data.nr_slots;
	bpf_core_read(armed, sizeof(armed), &t->perf_user_data.armed);
	bpf_core_read(open_wait.owed_events, sizeof(open_wait.owed_events),
		      &t->perf_user_data.event_id);

	for (int slot = 0; slot < OFF_CPU_OWED_EVENTS; slot++)
		open_wait.owed_events[slot] *= slot < nr_slots && armed[slot];
}

SEC("iter.s/task")
int cut_waits(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u64 from, switches, length, delay;
	struct task_waits *w;
	struct wait *wait;
	int err;

	w = task ? task_waits(task) : NULL;
	if (!w)
		return 0;

	/* A task that is on a CPU has counted its wait, or is about to. */
	from = __sync_fetch_and_add(&w->counted_until, 0);
	if (is_on_cpu(task))
		return 0;

	switches = nr_switches(task);
	wait = last_wait(w, switches);
	length = wait ? wait_length(wait, from, cut_time) : 0;
	if (!wait || !length)
		return 0;

	delay = run_delay(task) - wait->run_delay + queued_for(task, cut_sched_clock);

	open_wait.pid = visible_pid(task);
	open_wait.tid = visible_tid(task);
	open_wait.cpu = task_cpu(task);
	open_wait.period = length;
	open_wait.trailer.cgroup = needs_cgroup ? get_cgroup_id(task) : 0;
	open_wait.trailer.state = wait->state;
	open_wait.trailer.runnable = runnable_part(wait->state, length, delay);

	open_wait.nr_kernel_frames =
		nr_frames(bpf_get_task_stack(task, open_wait.kernel_frames,
					     sizeof(open_wait.kernel_frames), 0),
			  walk_kernel_stack ? max_frames : 1);

	read_debts(task);
	err = read_user_state(task);
	if (err == -EBUSY && !last_try) {
		busy_waits++;
		return 0;
	}

	/* If it has run meanwhile, it has taken its own sample, and this one is torn. */
	if (is_on_cpu(task) || nr_switches(task) != switches ||
	    __sync_val_compare_and_swap(&w->counted_until, from, cut_time) != from)
		return 0;

	stackless_waits += err != 0;
	bpf_seq_write(ctx->meta->seq, &open_wait, 1);
	return 0;
}

#endif /* UTIL_BPF_SKEL_OFF_CPU_OPEN_BPF_H */
