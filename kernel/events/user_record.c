// SPDX-License-Identifier: GPL-2.0
/*
 * Deferred user data: writing PERF_RECORD_USER_DATA.
 *
 * User memory is copied to a buffer first, with nothing held. That gives the
 * exact size before the ring is reserved, and lets the ring's own CPU do the
 * writing if the task has migrated since its sample.
 */

#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/unwind_user.h>

#include "internal.h"
#include "user_data.h"

#define USER_RECORD_MAX_CHUNK	SZ_32K

/* Leave room for the fixed fields, the registers and the sample_id. */
static_assert(PERF_USER_DATA_MAX_FRAMES * sizeof(u64) + USER_RECORD_MAX_CHUNK + 512 < U16_MAX);

struct user_record {
	struct task_struct		*task;
	struct perf_event		*event;		/* only while it is written */
	u64				event_id;

	/* What the event asks for. */
	u32				max_frames;
	u32				max_stack;
	u32				max_chunk;

	struct {
		u64			id;
		u64			type;
		u64			flags;
	}				head;
	struct perf_callchain_entry	*callchain;
	struct {
		u64			abi;
		u64			mask;
	}				regs;
	struct {
		u64			offset;
		u64			size;
	}				chunk;
	void				*chunk_data;
};

static u16 user_record_size(struct user_record *rec)
{
	size_t size = sizeof(struct perf_event_header) + sizeof(rec->head);

	if (rec->head.type & PERF_SAMPLE_CALLCHAIN)
		size += struct_size(rec->callchain, ip, rec->callchain->nr);
	if (rec->head.type & PERF_SAMPLE_REGS_USER)
		size += sizeof(rec->regs) + hweight64(rec->regs.mask) * sizeof(u64);
	if (rec->head.type & PERF_SAMPLE_STACK_USER)
		size += sizeof(rec->chunk) + ALIGN(rec->chunk.size, sizeof(u64));

	return size;
}

static void user_record_output_chunk(struct perf_output_handle *handle, struct user_record *rec)
{
	u64 size = rec->chunk.size, zero = 0;

	perf_output_put(handle, rec->chunk);
	if (size) {
		__output_copy(handle, rec->chunk_data, size);
		__output_copy(handle, &zero, ALIGN(size, sizeof(u64)) - size);
	}
}

/* Only samples count as wakeup_events, but a reader that has them all now waits for this. */
static bool completes_a_wakeup(struct user_record *rec, struct perf_buffer *rb)
{
	struct perf_event_attr *attr = &rec->event->attr;

	return !attr->watermark && attr->wakeup_events && !local_read(&rb->events) &&
	       !(rec->head.flags & PERF_USER_DATA_MORE);
}

/* Runs where the ring may be written, so current may be a bystander. */
static int user_record_output(void *info)
{
	struct user_record *rec = info;
	struct perf_event *event = rec->event;
	struct perf_output_handle handle;
	struct perf_event_header header;
	struct perf_sample_data sample;
	int err;

	perf_sample_data_init(&sample, 0, 0);
	perf_event_header__init(&header, &sample, PERF_RECORD_USER_DATA, PERF_RECORD_MISC_USER,
				user_record_size(rec), event);
	if (rec->task != current) {
		sample.tid_entry.pid = perf_event_pid(event, rec->task);
		sample.tid_entry.tid = perf_event_tid(event, rec->task);
	}

	err = perf_output_try_begin(&handle, event, header.size, 0);
	if (err)
		return err;

	perf_output_put(&handle, header);
	perf_output_put(&handle, rec->head);

	if (rec->head.type & PERF_SAMPLE_CALLCHAIN)
		__output_copy(&handle, rec->callchain,
			      struct_size(rec->callchain, ip, rec->callchain->nr));

	if (rec->head.type & PERF_SAMPLE_REGS_USER) {
		perf_output_put(&handle, rec->regs);
		perf_output_sample_regs(&handle, task_pt_regs(rec->task), rec->regs.mask);
	}

	if (rec->head.type & PERF_SAMPLE_STACK_USER)
		user_record_output_chunk(&handle, rec);

	perf_event__output_id_sample(event, &handle, &sample);
	if (completes_a_wakeup(rec, handle.rb))
		local_inc(&handle.rb->wakeup);
	perf_output_end(&handle);

	return 0;
}

static int user_record_count_lost(void *event)
{
	perf_output_drop(event);
	return 0;
}

/* Write the record, or count it as lost. It is lost already if @err is set. */
static bool user_record_write(struct user_record *rec, int err)
{
	/* Whatever its state: a disabled event is still owed the record. */
	struct perf_event *event = perf_user_data_get_event(rec->event_id);

	if (!event)
		return false;

	rec->event = event;
	if (!err)
		err = perf_output_call(event, user_record_output, rec);

	/* The count belongs to the ring's CPU, unless that is offline. */
	if (err && perf_output_call(event, user_record_count_lost, event))
		perf_output_drop(event);

	put_event(event);
	return !err;
}

static bool user_record_configure(struct user_record *rec)
{
	struct perf_event *event = perf_user_data_get_event(rec->event_id);
	struct perf_buffer *rb;

	if (!event)
		return false;

	rec->head.type = perf_user_data_type(&event->attr);
	rec->regs.mask = event->attr.sample_regs_user;
	rec->max_frames = min(event->attr.sample_max_stack, PERF_USER_DATA_MAX_FRAMES);
	rec->max_stack = event->attr.sample_stack_user;

	/*
	 * A ring that is too small for the dump still gets its innermost frames.
	 * If it never fills up, the outer ones must not overwrite them.
	 */
	scoped_guard(rcu) {
		rb = READ_ONCE(event->rb);
		if (rb)
			rec->max_chunk = min(perf_data_size(rb) / 4, USER_RECORD_MAX_CHUNK);
		if (rb && rb->overwrite)
			rec->max_stack = min(perf_data_size(rb) / 2, rec->max_stack);
	}

	put_event(event);
	return rec->max_chunk;
}

static int user_record_unwind(struct user_record *rec)
{
	struct unwind_stacktrace trace;

	rec->callchain = kmalloc_flex(*rec->callchain, ip, rec->max_frames,
				      GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN);
	if (!rec->callchain)
		return -ENOMEM;

	trace.entries = (unsigned long *)rec->callchain->ip;
	unwind_user(&trace, rec->max_frames);
	rec->callchain->nr = trace.nr;
	fixup_uretprobe_trampoline_entries(rec->callchain, 0);

	return 0;
}

/* Being profiled is no reason to reclaim hard, let alone to kill. */
static int user_record_alloc_chunk(struct user_record *rec, size_t dump_size)
{
	const gfp_t gfp = GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN;

	rec->max_chunk = min_t(size_t, rec->max_chunk, dump_size);
	rec->chunk_data = kmalloc(rec->max_chunk, gfp);
	if (!rec->chunk_data && rec->max_chunk > PAGE_SIZE) {
		rec->max_chunk = PAGE_SIZE;
		rec->chunk_data = kmalloc(rec->max_chunk, gfp);
	}

	return rec->chunk_data ? 0 : -ENOMEM;
}

/* Write the record with the first chunk of the stack, then the other chunks. */
static bool user_record_write_stack(struct user_record *rec)
{
	unsigned long sp = user_stack_pointer(task_pt_regs(current));
	long stack_size = perf_user_stack_size(sp);
	size_t dump_size = clamp_t(long, stack_size, 0, rec->max_stack);
	int err = user_record_alloc_chunk(rec, dump_size);
	size_t done = 0;

	if (err)
		return user_record_write(rec, err);

	do {
		size_t wanted = min_t(size_t, dump_size - done, rec->max_chunk);

		rec->chunk.offset = done;
		rec->chunk.size = perf_user_stack_copy(rec->chunk_data, sp + done, wanted);
		done += rec->chunk.size;

		if (rec->chunk.size == wanted && done < dump_size)
			rec->head.flags = PERF_USER_DATA_MORE;
		else
			rec->head.flags = done == stack_size ? 0 : PERF_USER_DATA_TRUNCATED;

		/* Nothing after a gap is of use to an unwinder. */
		if (!user_record_write(rec, 0))
			return rec->chunk.offset;

		rec->head.type = PERF_SAMPLE_STACK_USER;
		cond_resched();
	} while (rec->head.flags & PERF_USER_DATA_MORE);

	return true;
}

/**
 * perf_user_record_emit - Write the user state of current to an event's ring
 * @event_id: The id of a top-level event, which may be gone
 * @id: The user_data_id of its samples
 *
 * Return: True if at least the first record was written.
 */
bool perf_user_record_emit(u64 event_id, u64 id)
{
	struct user_record rec = {
		.task		= current,
		.event_id	= event_id,
		.head.id	= id,
		.regs.abi	= perf_reg_abi(current),
	};
	bool written;
	int err = 0;

	might_fault();

	if (!user_record_configure(&rec))
		return false;

	if (rec.head.type & PERF_SAMPLE_CALLCHAIN)
		err = user_record_unwind(&rec);

	if (!err && (rec.head.type & PERF_SAMPLE_STACK_USER))
		written = user_record_write_stack(&rec);
	else
		written = user_record_write(&rec, err);

	kfree(rec.callchain);
	kfree(rec.chunk_data);

	return written;
}
