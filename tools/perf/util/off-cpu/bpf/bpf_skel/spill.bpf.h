/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * The spill buffer passes perf the samples that cannot go through the off-CPU event,
 * because the CPU's ring buffer is full or the CPU has none. All CPUs share it. As it
 * fills up, the stack dumps get shorter, so that it can hold thousands of waits with
 * their innermost frames.
 */
#ifndef __PERF_OFF_CPU_SPILL_BPF_H
#define __PERF_OFF_CPU_SPILL_BPF_H

#include "capture.bpf.h"
#include "common.bpf.h"
#include "output.bpf.h"
#include "sleep_data.h"
#include "user_stack.bpf.h"

#define SPILL_LONG_DUMP		16384
#define SPILL_SHORT_DUMP	512

/* perf sets the size, here and in spill_state. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} spill SEC(".maps");

struct off_cpu_spill_state spill_state;

struct spill_buffer {
	struct off_cpu_spill_head head;
	__u64 regs[OFF_CPU_MAX_REGS];
	/* The verifier has to assume that a whole piece is read at the very end. */
	char stack[SPILL_LONG_DUMP + OFF_CPU_STACK_PIECE];
};

/* Used only in the scheduler, like sleep_buffer. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct spill_buffer);
	__uint(max_entries, 1);
} spill_buffer SEC(".maps");

static inline __u64 spill_eighths_used(void)
{
	return bpf_ringbuf_query(&spill, BPF_RB_AVAIL_DATA) * 8 / spill_state.size;
}

/* Let examples pile up before waking perf. Other records have times, and must be read promptly. */
static inline __u64 spill_wakeup(bool example)
{
	if (example && bpf_ringbuf_query(&spill, BPF_RB_AVAIL_DATA) < spill_state.size / 64)
		return BPF_RB_NO_WAKEUP;

	return BPF_RB_FORCE_WAKEUP;
}

/* @size bytes of a message follow @head. The last eighth of the buffer is for remainders. */
static __always_inline bool spill_message(struct off_cpu_spill_head *head, __u64 size)
{
	head->flags = OFF_CPU_SPILL_MESSAGE;
	return spill_eighths_used() < 7 &&
	       !bpf_ringbuf_output(&spill, head, sizeof(*head) + size, spill_wakeup(true));
}

/*
 * An upper bound for the stack that contains @sp, or 0. stack_base() cannot be called in
 * the scheduler, so rely on C libraries keeping a thread's local data above its stack.
 */
static inline __u64 stack_limit(struct task_struct *task, __u64 sp)
{
	struct mm_struct___stack *mm = (void *)task->mm;
	__u64 thread = read_thread_pointer(task), process = mm->start_stack + STACK_BASE_SLACK;

	if (sp < thread && (thread < process || process <= sp))
		return thread;

	return sp < process ? process : 0;
}

/*
 * Copy up to @max bytes of the current stack, as far as its limit or its first absent
 * page. This is a global function, so that it is verified once and not for each path to
 * it.
 */
__noinline int copy_spilled_stack(__u64 max)
{
	struct spill_buffer *buffer = this_cpu(&spill_buffer);
	__u64 sp, limit;
	bool whole;

	if (!buffer)
		return 0;

	sp = buffer->regs[USER_REG_SP];
	limit = stack_limit(bpf_get_current_task_btf(), sp);
	whole = limit && limit - sp <= max;
	if (whole)
		max = limit - sp;

	/* Keep the size in the buffer, so that all iterations look the same to the verifier. */
	for (int i = 0; i <= SPILL_LONG_DUMP / OFF_CPU_STACK_PIECE; i++) {
		__u64 done = buffer->head.stack_size;
		__u64 size = OFF_CPU_STACK_PIECE - (sp + done) % OFF_CPU_STACK_PIECE;

		if (size > max - done)
			size = max - done;
		barrier_var(size);
		if (done > SPILL_LONG_DUMP || size > OFF_CPU_STACK_PIECE ||
		    bpf_probe_read_user(buffer->stack + done, size, (void *)(sp + done)))
			return 0;

		buffer->head.stack_size += size;
		barrier();
	}

	/* The kernel too dumps little of a stack whose end it does not know, as a goroutine's. */
	buffer->head.stack_cut = !whole && max < stacks.dump_size &&
				 (max < SPILL_LONG_DUMP || limit - sp <= stacks.dump_size);
	return 0;
}

/* Spill what has been @built. Not static, for the same reason. */
__noinline bool spill_payload(struct sleep_buffer *built, struct capture_space *space,
			      __u32 example_of)
{
	__u64 max = spill_eighths_used() ? SPILL_SHORT_DUMP : SPILL_LONG_DUMP;
	struct spill_buffer *buffer = this_cpu(&spill_buffer);
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 head_size, size, capture_size, stack_size;
	struct bpf_dynptr record;

	if (!built || !buffer)
		return false;

	buffer->head = (struct off_cpu_spill_head){
		.time = bpf_ktime_get_ns(),
		.flags = example_of ? OFF_CPU_SPILL_EXAMPLE : 0,
		.tid = task->pid,
		.site = example_of,
		.cpu = bpf_get_smp_processor_id(),
		.payload_size = built->size,
		.frames_cut = built->frames_cut,
		.capture_size = space ? space->capture.header.size : 0,
	};
	if (stacks.dump_size && task->mm)
		buffer->head.regs_abi = read_user_regs(task, buffer->regs);
	if (buffer->head.regs_abi) {
		buffer->head.nr_regs = USER_NR_REGS;
		copy_spilled_stack(max < stacks.dump_size ? max : stacks.dump_size);
	}

	head_size = at_most(sizeof(buffer->head) + buffer->head.nr_regs * sizeof(__u64),
			    offsetof(struct spill_buffer, stack));
	size = at_most(built->size, MAX_PAYLOAD_SIZE);
	stack_size = at_most(buffer->head.stack_size, SPILL_LONG_DUMP);
	capture_size = at_most(buffer->head.capture_size, sizeof(space->capture));
	if (bpf_ringbuf_reserve_dynptr(&spill, head_size + size + capture_size + stack_size, 0,
				       &record)) {
		bpf_ringbuf_discard_dynptr(&record, 0);
		return false;
	}

	bpf_dynptr_write(&record, 0, buffer, head_size, 0);
	bpf_dynptr_write(&record, head_size, payload_words(built), size, 0);
	if (space)
		bpf_dynptr_write(&record, head_size + size, &space->capture, capture_size, 0);
	bpf_dynptr_write(&record, head_size + size + capture_size, buffer->stack, stack_size, 0);
	bpf_ringbuf_submit_dynptr(&record, spill_wakeup(example_of));
	return true;
}

/*
 * Spill @payload with the stacks of the current task, and any capture in @space. It is a sample,
 * unless @example_of has the site of an account. Returns false if there is no room.
 */
static __always_inline bool spill_wait(void *ctx, const struct off_cpu_payload *payload,
				       const struct off_cpu_wake *wake,
				       struct capture_space *space, __u32 example_of)
{
	struct sleep_buffer *built = this_cpu(&sleep_buffer);

	/* Reserve the last eighth for remainders, whose time would otherwise be lost. */
	if (!built || spill_eighths_used() >= 7)
		return false;

	build_payload(ctx, built, payload, wake, stacks.walk_spilled);
	return spill_payload(built, space, example_of);
}

#endif /* __PERF_OFF_CPU_SPILL_BPF_H */
