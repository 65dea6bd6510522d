/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Name a futex, or the mutex, condition variable or thread descriptor that it is part of. */
#ifndef __PERF_OFF_CPU_FUTEX_BPF_H
#define __PERF_OFF_CPU_FUTEX_BPF_H

#include "call.bpf.h"
#include "pid.bpf.h"

/* A thread descriptor has a known mark, at the same offset from the futex in every thread. */
static inline bool is_join(const struct call *call)
{
	return call->expected_mark && call->mark == call->expected_mark;
}

/* The tid that the joined thread has in the waiter's namespace, or 0. */
static __always_inline __u32 joined_tid(const struct call *call)
{
	struct upid *upid = own_upid(call->task, /*initial=*/false);

	/* In a pid namespace, the waiter's tid can equal its state by chance. */
	if (futex_value(call->args) <= MAX_JOIN_STATE)
		return 0;

	return call->own_tid == BPF_CORE_READ(upid, nr) ? futex_value(call->args) : 0;
}

__noinline int name_futex(struct call *call)
{
	struct off_cpu_object *object;
	__u64 condvar = 0;
	__u32 cmd;

	if (!records_names || !call)
		return 0;

	object = &call->object;
	cmd = futex_cmd(call->args);
	if (cmd != FUTEX_WAIT && cmd != FUTEX_WAIT_BITSET && cmd != FUTEX_WAIT_REQUEUE_PI &&
	    !is_pi_lock(call->args))
		return 0;

	if (call->args[3])
		call->hints |= OFF_CPU_HINT_TIMED;

	if (may_be_condvar(call->args))
		condvar = find_condvar(call->args, &call->old_cond, &call->cond);

	object->values[OFF_CPU_FUTEX_ADDR] = condvar ?: call->args[0];
	if (is_pi_lock(call->args)) {
		object->kind = OFF_CPU_OBJECT_PI_FUTEX;
	} else if (is_join(call)) {
		__u32 tid = joined_tid(call);

		object->kind = OFF_CPU_OBJECT_JOIN;
		object->values[OFF_CPU_JOINED_TID] = tid ? translate_tid(call->task, tid) : 0;
	} else if (condvar) {
		object->kind = OFF_CPU_OBJECT_CONDVAR;
	} else if (cmd != FUTEX_WAIT_REQUEUE_PI && call->has_mutex &&
		   is_mutex(call->args, &call->mutex)) {
		object->kind = OFF_CPU_OBJECT_MUTEX;
	} else if (is_musl_mutex(call->args, &call->musl)) {
		object->kind = OFF_CPU_OBJECT_MUTEX;
		object->values[OFF_CPU_FUTEX_ADDR] -= __builtin_offsetof(struct musl_mutex, lock);
	} else {
		object->kind = OFF_CPU_OBJECT_FUTEX;
	}
	return 0;
}

#endif /* __PERF_OFF_CPU_FUTEX_BPF_H */
