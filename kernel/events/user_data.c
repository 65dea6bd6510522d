// SPDX-License-Identifier: GPL-2.0
/*
 * Deferred user data: tracking which events need a PERF_RECORD_USER_DATA.
 *
 * A task's user state does not change while it is in the kernel, so all the
 * samples of one kernel entry can share a copy that is taken on the return to
 * user space, where page faults are allowed. Taking that copy and writing the
 * records is called the flush. An event claims a slot in the task when it
 * prepares a sample, and arms the slot when the sample is written. The flush
 * serves only armed slots, so an event gets a record only if it has sampled this
 * task, in this kernel entry and while it ran this program. That is why the
 * flush needs no permission check.
 *
 * Whatever cannot be deferred is sampled inline, as without the feature.
 *
 * See Documentation/userspace-api/perf_user_data.rst.
 */

#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>
#include <linux/trace_events.h>
#include <linux/unwind_deferred.h>

#include "internal.h"
#include "user_data.h"

/*
 * There is one flush for each entry. It allocates, faults and sends IPIs, so if
 * its own samples could ask for another, the task might never leave the kernel.
 */
enum {
	USER_DATA_OPEN,		/* no slot is armed */
	USER_DATA_PENDING,	/* the flush is requested */
	USER_DATA_DONE,		/* it has begun: samples share its records or go inline */
};

static struct unwind_work user_data_work;

static int find_slot(struct perf_user_data *ud, u64 event_id)
{
	for (int slot = 0; slot < ud->nr_slots; slot++) {
		if (ud->event_id[slot] == event_id)
			return slot;
	}

	return -1;
}

static bool claim_slot(struct perf_user_data *ud, u64 event_id)
{
	if (find_slot(ud, event_id) >= 0)
		return true;

	if (ud->nr_slots == PERF_USER_DATA_SLOTS)
		return false;

	ud->event_id[ud->nr_slots] = event_id;
	ud->armed[ud->nr_slots] = false;
	ud->nr_slots++;
	return true;
}

static bool has_record(struct perf_user_data *ud, u64 event_id)
{
	int slot = find_slot(ud, event_id);

	return slot >= 0 && READ_ONCE(ud->armed[slot]);
}

/* Task work can run early, and a signal frame can be pushed after the flush. */
static bool unchanged_since_flush(struct perf_user_data *ud)
{
	struct pt_regs *regs = task_pt_regs(current);

	return ud->ip == instruction_pointer(regs) && ud->sp == user_stack_pointer(regs);
}

/* A cookie's count is never 0, so the id is above PERF_USER_DATA_MAX_TOOL_ID. */
static u64 id_from_cookie(u64 cookie)
{
	union unwind_task_id parts = { .id = cookie };

	return (u64)parts.cnt << 32 | parts.cpu;
}

static bool may_defer(struct perf_user_data *ud, u64 event_id)
{
	u64 cookie = unwind_deferred_cookie();
	u8 state = READ_ONCE(ud->state);

	/*
	 * Later samples in an execve() share the record that was written before the old
	 * program was replaced, unless the thread's tid has changed.
	 */
	if (!cookie)
		return state == USER_DATA_DONE && unwind_deferred_sealed(ud->cookie) &&
		       ud->pid == current->pid && has_record(ud, event_id);

	/* An NMI in unwind_reset_info() can see the cookie of an execve() unsealed. */
	if (cookie == ud->cookie && ud->exec_id != current->self_exec_id)
		return false;

	/* An NMI in unwind_reset_info() leaves a flush pending across two cookies. */
	if (state != USER_DATA_PENDING && cookie != ud->cookie) {
		ud->id = id_from_cookie(cookie);
		ud->cookie = cookie;
		ud->exec_id = current->self_exec_id;
		ud->nr_slots = 0;
		ud->state = USER_DATA_OPEN;
	} else if (state == USER_DATA_DONE) {
		return has_record(ud, event_id) && unchanged_since_flush(ud);
	}

	return claim_slot(ud, event_id);
}

/*
 * A uprobe's sample cannot be deferred: by the time of the flush, the registers
 * point to the single-step slot or to a trampoline.
 */
static bool is_uprobe_event(struct perf_event *event)
{
#ifdef CONFIG_UPROBE_EVENTS
	return event->tp_event && (event->tp_event->flags & TRACE_EVENT_FL_UPROBE);
#else
	return false;
#endif
}

/**
 * perf_user_data_claim - Make sure that a sample can be given its user data later
 * @event: The event that is preparing a sample of current
 *
 * Context: Any, but the task must not resume before the sample is written.
 * Return: The sample's user_data_id, or 0 if it has to carry the data itself.
 */
u64 perf_user_data_claim(struct perf_event *event)
{
	struct perf_user_data *ud = &current->perf_user_data;
	struct task_struct *target = READ_ONCE(event->ctx->task);
	u64 id = 0;

	if (!perf_user_data_type(&event->attr) || (target && target != current) ||
	    is_uprobe_event(event))
		return 0;

	if (!is_user_task(current) || (current->flags & PF_EXITING) || perf_guest_state())
		return 0;

	/* A nested sample completes before we resume, so a flag is enough to exclude it. */
	if (READ_ONCE(ud->busy))
		return 0;

	WRITE_ONCE(ud->busy, true);
	barrier();
	if (may_defer(ud, primary_event_id(event)))
		id = ud->id;
	barrier();
	WRITE_ONCE(ud->busy, false);

	return id;
}

/* A sample that a BPF program rejects, or that is lost, arms no slot and gets no record. */
void perf_user_data_arm(struct perf_event *event)
{
	struct perf_user_data *ud = &current->perf_user_data;
	int slot = find_slot(ud, primary_event_id(event));
	u64 cookie;

	if (WARN_ON_ONCE(slot < 0) || READ_ONCE(ud->state) == USER_DATA_DONE)
		return;

	WRITE_ONCE(ud->armed[slot], true);
	if (unwind_deferred_request(&user_data_work, &cookie) >= 0)
		WRITE_ONCE(ud->state, USER_DATA_PENDING);
}

static void perf_user_data_flush(struct unwind_work *work, struct unwind_stacktrace *trace,
				 u64 cookie)
{
	struct perf_user_data *ud = &current->perf_user_data;
	struct pt_regs *regs = task_pt_regs(current);

	/* Another work's request can repeat the callback. */
	if (READ_ONCE(ud->state) != USER_DATA_PENDING)
		return;

	ud->cookie = cookie ?: unwind_deferred_cookie();
	ud->ip = instruction_pointer(regs);
	ud->sp = user_stack_pointer(regs);
	ud->pid = current->pid;
	/* A sample that sees the new state sees the above, and adds no slot. */
	barrier();
	WRITE_ONCE(ud->state, USER_DATA_DONE);
	barrier();

	/* unwind_deferred_task_exec() is all that guards a setuid program's stack. */
	if (WARN_ON_ONCE(ud->exec_id != current->self_exec_id))
		return;

	for (int slot = 0; slot < ud->nr_slots; slot++) {
		if (ud->armed[slot] && !perf_user_record_emit(ud->event_id[slot], ud->id))
			WRITE_ONCE(ud->armed[slot], false);
	}
}

void perf_user_data_init_task(struct task_struct *child)
{
	memset(&child->perf_user_data, 0, sizeof(child->perf_user_data));
}

void __init perf_user_data_init(void)
{
	WARN_ON(unwind_deferred_init(&user_data_work, perf_user_data_flush));
	user_data_work.no_trace = true;
}
