// SPDX-License-Identifier: GPL-2.0
/*
 * Deferred user data: looking up events, and writing PERF_RECORD_USER_DATA.
 *
 * User memory is copied to a buffer first, with no lock held. That gives the
 * exact size before the ring is reserved, and lets the ring's own CPU do the
 * writing if the task has migrated since its sample.
 */

#include <linux/perf_event.h>
#include <linux/sched/cputime.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/unwind_user.h>
#include <linux/xarray.h>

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
	u32				max_unknown_stack;
	u32				max_chunk;
	bool				throttle;
	bool				signal_stack;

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

/* The top-level events with attr.user_data, by their ids, which are never reused. */
static DEFINE_XARRAY(user_data_events);

int perf_user_data_add_event(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;
	u64 type = attr->sample_type;

	if (!(type & PERF_SAMPLE_USER_DATA_ID) || attr->defer_callchain ||
	    !(type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)))
		return -EINVAL;

	/* Tasks on several CPUs would write one ring. */
	if (attr->inherit && event->cpu == -1)
		return -EINVAL;

	/* These are not in task_pt_regs(). */
	if ((type & PERF_SAMPLE_REGS_USER) &&
	    (attr->sample_simd_regs_enabled || (attr->sample_regs_user & PERF_REG_EXTENDED_MASK)))
		return -EINVAL;

	return xa_insert(&user_data_events, event->id, event, GFP_KERNEL_ACCOUNT);
}

void perf_user_data_del_event(struct perf_event *event)
{
	xa_erase(&user_data_events, event->id);
}

/*
 * RCU would keep the memory, but a writer needs a reference: its wakeup must not
 * be queued after _free_event() has waited for the irq_work.
 */
static struct perf_event *get_event_by_id(u64 event_id)
{
	struct perf_event *event;

	guard(rcu)();
	event = xa_load(&user_data_events, event_id);

	return event && atomic_long_inc_not_zero(&event->refcount) ? event : NULL;
}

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

/*
 * Only samples count towards wakeup_events. But if the last sample woke the
 * reader, the reader is now waiting for this record and needs another wakeup.
 */
static bool completes_a_wakeup(struct user_record *rec, struct perf_buffer *rb)
{
	struct perf_event_attr *attr = &rec->event->attr;

	return !attr->watermark && attr->wakeup_events && !local_read(&rb->events) &&
	       !(rec->head.flags & PERF_USER_DATA_MORE);
}

/* Called through perf_output_call(), maybe in an IPI, so current may be an unrelated task. */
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

/* Write the record, or count it as lost. If @err is set, only count the loss. */
static bool user_record_write(struct user_record *rec, int err)
{
	/* Ignore the event's state: a disabled event still gets the record. */
	struct perf_event *event = get_event_by_id(rec->event_id);

	if (!event)
		return false;

	rec->event = event;
	if (!err)
		err = perf_output_call(event, user_record_output, rec);

	/* Count the loss on the ring's CPU, or here if that CPU is offline. */
	if (err && perf_output_call(event, user_record_count_lost, event))
		perf_output_drop(event);

	put_event(event);
	return !err;
}

static bool user_record_configure(struct user_record *rec)
{
	struct perf_event *event = get_event_by_id(rec->event_id);
	struct perf_buffer *rb;

	if (!event)
		return false;

	rec->head.type = perf_user_data_type(&event->attr);
	rec->regs.mask = event->attr.sample_regs_user;
	rec->max_frames = min(event->attr.sample_max_stack, PERF_USER_DATA_MAX_FRAMES);
	rec->max_stack = event->attr.sample_stack_user;
	rec->max_unknown_stack = event->attr.sample_stack_unknown;
	rec->throttle = event->attr.throttle_stack;
	rec->signal_stack = event->attr.signal_stack;

	/*
	 * A ring that is too small for the dump still gets its innermost frames. In an
	 * overwrite ring, the outer frames must not overwrite the inner ones.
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

/* Profiling must not cause heavy reclaim or invoke the OOM killer. */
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

/* The parts of a stack dump, and how many of their bytes will be written. */
struct user_dump {
	struct perf_user_stack	stack;
	/* Written after a signal stack: PERF_USER_DATA_NEXT_STACK and the sp of @next. */
	u64			mark[2];
	struct perf_user_stack	next;
	/* The total size of the parts above, or negative if there is no stack. */
	long			whole_size;
	size_t			size;
	/* The flags for a dump that is truncated at @size. */
	u64			limit_flags;
};

static void user_dump_limit(struct user_dump *dump, size_t size, u64 flags)
{
	if (size < dump->size) {
		dump->size = size;
		dump->limit_flags = flags;
	}
}

static void user_dump_plan(struct user_dump *dump, struct user_record *rec)
{
	unsigned long sp = user_stack_pointer(task_pt_regs(current));
	struct perf_user_stack *last = &dump->stack;

	dump->stack = perf_user_stack_find(sp);
	dump->whole_size = dump->stack.size;

	/* The size is negative if the signal stack wraps around the address space. */
	if (rec->signal_stack && dump->stack.base && dump->stack.size >= 0 && on_sig_stack(sp))
		dump->next = perf_user_stack_find(current->perf_user_data.signal_sp);

	if (dump->next.size > 0) {
		dump->stack.size = round_down(dump->stack.size, sizeof(u64));
		dump->mark[0] = PERF_USER_DATA_NEXT_STACK;
		dump->mark[1] = dump->next.sp;
		dump->whole_size = dump->stack.size + sizeof(dump->mark) + dump->next.size;
		last = &dump->next;
	}

	dump->size = clamp_t(long, dump->whole_size, 0, rec->max_stack);

	if (rec->max_unknown_stack && last->size > rec->max_unknown_stack &&
	    !perf_user_stack_is_known(last))
		user_dump_limit(dump, dump->whole_size - last->size + rec->max_unknown_stack,
				PERF_USER_DATA_UNKNOWN_BASE);

	if (rec->throttle && perf_user_throttled())
		user_dump_limit(dump, PERF_USER_DATA_INLINE_STACK, PERF_USER_DATA_THROTTLED);
}

/* Copy up to @size bytes from @offset in the dump. Returns the number of bytes copied. */
static size_t user_dump_copy(struct user_dump *dump, void *dst, size_t offset, size_t size)
{
	size_t mark_at = dump->stack.size, next_at = mark_at + sizeof(dump->mark);
	size_t pos = offset, end = offset + size;

	if (pos < mark_at)
		pos += perf_user_stack_copy(dst, dump->stack.sp + pos, min(end, mark_at) - pos);

	for (; pos >= mark_at && pos < min(end, next_at); pos += sizeof(u64))
		memcpy(dst + pos - offset, (void *)dump->mark + pos - mark_at, sizeof(u64));

	if (pos >= next_at && pos < end)
		pos += perf_user_stack_copy(dst + pos - offset, dump->next.sp + pos - next_at,
					    end - pos);

	return pos - offset;
}

/* Write the record with the first chunk of the stack, then the other chunks. */
static bool user_record_write_dump(struct user_record *rec, struct user_dump *dump)
{
	int err = user_record_alloc_chunk(rec, dump->size);
	size_t done = 0;

	if (err)
		return user_record_write(rec, err);

	do {
		size_t wanted = min_t(size_t, dump->size - done, rec->max_chunk);

		rec->chunk.offset = done;
		rec->chunk.size = user_dump_copy(dump, rec->chunk_data, done, wanted);
		done += rec->chunk.size;

		if (rec->chunk.size < wanted)
			rec->head.flags = PERF_USER_DATA_TRUNCATED;
		else if (done < dump->size)
			rec->head.flags = PERF_USER_DATA_MORE;
		else if (done != dump->whole_size)
			rec->head.flags = PERF_USER_DATA_TRUNCATED | dump->limit_flags;
		else
			rec->head.flags = 0;

		/* Nothing after a gap is of use to an unwinder. */
		if (!user_record_write(rec, 0))
			return rec->chunk.offset;

		rec->head.type = PERF_SAMPLE_STACK_USER;
		cond_resched();
	} while (rec->head.flags & PERF_USER_DATA_MORE);

	return true;
}

static bool user_record_write_stack(struct user_record *rec)
{
	struct user_dump dump = {};
	bool written;
	u64 start;

	user_dump_plan(&dump, rec);

	/* A short dump costs no more than an inline one, so it is not charged. */
	if (!rec->throttle || dump.size <= PERF_USER_DATA_INLINE_STACK)
		return user_record_write_dump(rec, &dump);

	start = task_sched_runtime(current);
	written = user_record_write_dump(rec, &dump);
	perf_user_throttle_charge(task_sched_runtime(current) - start);
	return written;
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
