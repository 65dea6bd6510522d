// SPDX-License-Identifier: GPL-2.0
/*
 * PERF_EVENT_IOC_EMIT_SIDEBAND: the waits that are not over, with their user state.
 *
 * A task that hangs never takes its off-CPU sample. This gives an observer what
 * that sample would have had, without waking the task.
 */

#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/perf_event.h>
#include <linux/perf_regs.h>
#include <linux/ptrace.h>
#include <linux/sched/mm.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>

#include "internal.h"
#include "off_cpu.h"
#include "sideband.h"
#include "user_data.h"

#define CHUNK_SIZE		SZ_2K

/* The mmap lock of a process that hangs may never be free. */
#define LOCK_TIMEOUT		(HZ / 10)

struct waiter {
	struct sideband_scan	*scan;
	struct task_struct	*task;
	struct mm_struct	*mm;
	u32			tid;
	/* The task has not run as long as this is the same. */
	u64			switches;
	u64			time;
	struct perf_wait_call	call;

	u64			user_data_id;
	u64			regs_abi;
	struct pt_regs		regs;
	unsigned long		stack_base;
	unsigned long		max_stack;
	char			chunk[CHUNK_SIZE];
};

static u64 nr_switches(struct task_struct *task)
{
	return READ_ONCE(task->nvcsw) + READ_ONCE(task->nivcsw);
}

/* An enabled off-CPU event of @task, from the process that has opened @event too. */
static struct perf_event *find_observing_event(struct task_struct *task, struct perf_event *event)
{
	struct perf_event_context *ctx = READ_ONCE(task->perf_event_ctxp);
	struct perf_event *own;

	if (!ctx)
		return NULL;

	list_for_each_entry_rcu(own, &ctx->event_list, event_entry) {
		if (is_off_cpu_event(own) && READ_ONCE(own->state) >= PERF_EVENT_STATE_INACTIVE &&
		    READ_ONCE(READ_ONCE(own->group_leader)->state) >= PERF_EVENT_STATE_INACTIVE &&
		    own->hw.off_cpu.observer == event->hw.off_cpu.observer)
			return own;
	}

	return NULL;
}

/* For task_call_func(). Returns whether @task is in a wait that is to be reported. */
static int copy_wait(struct task_struct *task, void *arg)
{
	struct waiter *w = arg;
	struct perf_event *event = w->scan->event, *own;
	u64 now = perf_off_cpu_clock();

	/* Up to PF_EXITING the task keeps its stack and its mm. */
	if (READ_ONCE(task->on_cpu) || (task->flags & PF_EXITING))
		return false;

	guard(rcu)();
	own = find_observing_event(task, event);
	if (!own || !perf_off_cpu_describe(&w->call.wait, own, task, now))
		return false;

	perf_off_cpu_describe_call(&w->call, task);
	w->time = event->clock == perf_off_cpu_clock ? now : event->clock();
	w->switches = nr_switches(task);

	if (is_user_task(task)) {
		w->user_data_id = perf_user_data_entry_id(task);
		w->regs = *task_pt_regs(task);
		w->regs_abi = perf_reg_abi(task);
		w->stack_base = perf_user_stack_base(task, untagged_addr(w->call.wait.sp));
		w->mm = task->mm;
		mmget(w->mm);
	}

	return true;
}

/* Returns 1 if the task waits, 0 if it does not or may not be seen, or -EINTR. */
static int read_waiter(struct waiter *w)
{
	struct perf_event_attr *attr = &w->scan->event->attr;
	struct task_struct *task = w->task;
	int waits;

	if (down_read_killable(&task->signal->exec_update_lock))
		return -EINTR;

	waits = sideband_may_describe(w->scan, task) && task_call_func(task, copy_wait, w);

	/* The event has passed this check only for its own task. */
	if (attr->sample_type & PERF_SAMPLE_STACK_USER)
		w->max_stack = attr->sample_stack_user;
	if (waits && perf_user_data_is_deep(attr) && !w->scan->perfmon &&
	    !ptrace_may_access(task, PTRACE_MODE_ATTACH_REALCREDS | PTRACE_MODE_NOAUDIT))
		w->max_stack = SZ_64K - sizeof(u64);

	up_read(&task->signal->exec_update_lock);
	return waits;
}

static bool lock_mm(struct waiter *w)
{
	unsigned long timeout = jiffies + LOCK_TIMEOUT;

	while (!mmap_read_trylock(w->mm)) {
		if (w->scan->stuck_tgid == w->scan->cursor.tgid || time_after(jiffies, timeout) ||
		    schedule_timeout_killable(1)) {
			w->scan->stuck_tgid = w->scan->cursor.tgid;
			return false;
		}
	}

	return true;
}

/* Copy from within one page. Do not wait for a file: the task may be waiting for its server. */
static bool copy_from_stack(struct vm_area_struct *vma, void *dst, unsigned long addr, size_t size)
{
	struct page *page;

	if (get_user_pages_remote(vma->vm_mm, addr, 1, vma_is_anonymous(vma) ? 0 : FOLL_NOFAULT,
				  &page, NULL) != 1)
		return false;

	memcpy_from_page(dst, page, offset_in_page(addr), size);
	put_page(page);
	return true;
}

/* Read the chunk at @offset of the dump. Returns its size, and sets @flags. */
static size_t read_chunk(struct waiter *w, u64 offset, u64 *flags)
{
	unsigned long sp = untagged_addr(w->call.wait.sp), max = w->max_stack, whole, end;
	u32 max_unknown = w->scan->event->attr.sample_stack_unknown;
	u64 limit_flags = PERF_USER_DATA_TRUNCATED;
	struct vm_area_struct *vma;
	size_t size = 0;

	*flags = PERF_USER_DATA_TRUNCATED;
	if (!lock_mm(w))
		return 0;

	vma = vma_lookup(w->mm, sp);
	if (!vma)
		goto unlock;

	whole = vma->vm_end - sp;
	if (w->stack_base && w->stack_base <= vma->vm_end + PERF_USER_STACK_BASE_SLACK) {
		whole = min(whole, w->stack_base - sp);
	} else if (max_unknown && max_unknown < max) {
		max = max_unknown;
		limit_flags |= PERF_USER_DATA_UNKNOWN_BASE;
	}

	end = min(whole, max);
	while (offset < end && size < CHUNK_SIZE) {
		size_t part = min3(end - offset, CHUNK_SIZE - size,
				   PAGE_SIZE - offset_in_page(sp + offset));

		if (!copy_from_stack(vma, w->chunk + size, sp + offset, part))
			goto unlock;
		size += part;
		offset += part;
	}

	*flags = offset < end ? PERF_USER_DATA_MORE : end < whole ? limit_flags : 0;
unlock:
	mmap_read_unlock(w->mm);
	return size;
}

static int has_run(struct task_struct *task, void *switches)
{
	return READ_ONCE(task->on_cpu) || nr_switches(task) != *(u64 *)switches;
}

/* Emit the chunk at @offset, which is empty unless the task still @waits. */
static int emit_user_data(struct waiter *w, u64 offset, bool waits, u64 *flags)
{
	struct perf_event_attr *attr = &w->scan->event->attr;
	u64 type = attr->sample_type & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
	unsigned long mask = attr->sample_regs_user;
	size_t size = 0, words = 3;
	u64 *word;
	int reg;

	if (offset || !waits)
		type &= ~PERF_SAMPLE_REGS_USER;
	*flags = 0;
	if (!type)
		return 0;

	if (type & PERF_SAMPLE_STACK_USER) {
		if (waits)
			size = read_chunk(w, offset, flags);
		if (!waits || task_call_func(w->task, has_run, &w->switches)) {
			size = 0;
			*flags = PERF_USER_DATA_TRUNCATED;
		}
		words += 2;
	}
	if (type & PERF_SAMPLE_REGS_USER)
		words += 2 + hweight_long(mask);

	word = sideband_add_record(w->scan, PERF_RECORD_USER_DATA, PERF_RECORD_MISC_USER,
				   words * sizeof(u64) + size, w->tid);
	if (IS_ERR(word))
		return PTR_ERR(word);

	*word++ = w->user_data_id;
	*word++ = type;
	*word++ = *flags;
	if (type & PERF_SAMPLE_REGS_USER) {
		*word++ = w->regs_abi;
		*word++ = mask;
		for_each_set_bit(reg, &mask, BITS_PER_LONG) {
			*word = perf_reg_value(&w->regs, reg);
			word++;
		}
	}
	if (type & PERF_SAMPLE_STACK_USER) {
		*word++ = offset;
		*word++ = size;
		memcpy(word, w->chunk, size);
	}

	return 0;
}

/* cursor.addr is 0 before the wait's record, and then one more than the offset in the dump. */
static int emit_waiter(struct waiter *w, bool waits)
{
	struct sideband_cursor *cursor = &w->scan->cursor;
	u64 flags;
	int err;

	if (waits && !(w->scan->arg.flags & PERF_SIDEBAND_NO_TIME))
		w->scan->time = w->time;

	if (!cursor->addr) {
		void *record;

		if (!waits)
			return 0;

		record = sideband_add_record(w->scan, PERF_RECORD_WAIT, 0, sizeof(w->call), w->tid);
		if (IS_ERR(record))
			return PTR_ERR(record);

		memcpy(record, &w->call, sizeof(w->call));
		if (!w->mm)
			return 0;

		cursor->switches = w->switches;
		cursor->addr = 1;
	}

	waits = waits && w->mm && cursor->switches == w->switches;
	do {
		err = sideband_yield() ?: emit_user_data(w, cursor->addr - 1, waits, &flags);
		if (err)
			return err;
		cursor->addr += CHUNK_SIZE;
	} while (flags & PERF_USER_DATA_MORE);

	return 0;
}

/* Emit the wait of thread @tid of the cursor's process, if it is in one. */
int sideband_emit_wait(struct sideband_scan *scan, u32 tid)
{
	struct task_struct *task __free(put_task) = NULL;
	u64 time = scan->time;
	int ret = 0;

	scoped_guard(rcu) {
		task = find_task_by_pid_ns(tid, scan->event->ns);
		if (task && task_tgid_nr_ns(task, scan->event->ns) == scan->cursor.tgid &&
		    find_observing_event(task, scan->event))
			get_task_struct(task);
		else
			task = NULL;
	}
	if (!task && !scan->cursor.addr)
		return 0;

	struct waiter *w __free(kfree) = kzalloc_obj(*w, GFP_KERNEL_ACCOUNT);
	if (!w)
		return -ENOMEM;

	w->scan = scan;
	w->task = task;
	w->tid = tid;
	if (task)
		ret = read_waiter(w);
	if (ret >= 0)
		ret = emit_waiter(w, ret);
	if (w->mm)
		mmput(w->mm);

	/* The mappings that follow need the time from before their process was read. */
	scan->time = time;
	if (!ret) {
		scan->cursor.addr = 0;
		scan->cursor.switches = 0;
	}
	return ret;
}
