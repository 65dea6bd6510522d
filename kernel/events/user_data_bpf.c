// SPDX-License-Identifier: GPL-2.0
/*
 * Deferred user data: what a BPF program may ask about another task.
 *
 * Nothing here keeps the task from running, so an answer may be torn. The
 * caller has to check afterwards that the task has not been on a CPU.
 *
 * See Documentation/userspace-api/perf_user_data.rst.
 */

#include <linux/bpf.h>
#include <linux/btf.h>
#include <linux/btf_ids.h>
#include <linux/mmu_context.h>
#include <linux/perf_event.h>
#include <linux/sched/task.h>
#include <linux/sched/task_stack.h>

#include "user_data.h"

__bpf_kfunc_start_defs();

/**
 * bpf_task_user_data_id - Get the user_data_id of a task's current kernel entry
 * @task: A task that is not running
 * @event_ids: Receives the ids of the events that have deferred samples in this
 *	entry, as u64s. The rest of the buffer is zeroed.
 * @event_ids__sz: The size of @event_ids in bytes
 *
 * Return: The user_data_id of those samples, or 0 if this entry has none yet.
 */
__bpf_kfunc u64 bpf_task_user_data_id(struct task_struct *task, void *event_ids, u32 event_ids__sz)
{
	struct perf_user_data *ud = &task->perf_user_data;
	u64 id = perf_user_data_entry_id(task), armed[PERF_USER_DATA_SLOTS];
	int nr_slots = id ? READ_ONCE(ud->nr_slots) : 0, nr_armed = 0;

	for (int slot = 0; slot < nr_slots; slot++) {
		if (READ_ONCE(ud->armed[slot]))
			armed[nr_armed++] = READ_ONCE(ud->event_id[slot]);
	}

	memcpy_and_pad(event_ids, event_ids__sz, armed, nr_armed * sizeof(*armed), 0);
	return id;
}

/**
 * bpf_task_user_stack_base - Get the address at which a dump of a task's stack ends
 * @task: A task that is not running
 *
 * Return: The base of the stack that contains the task's user stack pointer, or
 * 0 if the kernel does not know it. The mapping may end below that address.
 */
__bpf_kfunc u64 bpf_task_user_stack_base(struct task_struct *task)
{
	unsigned long sp;

	/* While the task has its mm, it has not exited, and so has its kernel stack too. */
	guard(task_lock)(task);
	if (!task->mm || !is_user_task(task))
		return 0;

	sp = user_stack_pointer(task_pt_regs(task));
	return perf_user_stack_base(task, sp & mm_untag_mask(task->mm));
}

__bpf_kfunc_end_defs();

/* Only a sleepable program is sure not to have interrupted a holder of task_lock(). */
BTF_KFUNCS_START(user_data_kfunc_ids)
BTF_ID_FLAGS(func, bpf_task_user_data_id)
BTF_ID_FLAGS(func, bpf_task_user_stack_base, KF_SLEEPABLE)
BTF_KFUNCS_END(user_data_kfunc_ids)

static const struct btf_kfunc_id_set user_data_kfunc_set = {
	.owner	= THIS_MODULE,
	.set	= &user_data_kfunc_ids,
};

static int __init user_data_kfunc_init(void)
{
	return register_btf_kfunc_id_set(BPF_PROG_TYPE_TRACING, &user_data_kfunc_set);
}
late_initcall(user_data_kfunc_init);
