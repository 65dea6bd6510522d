/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Work out whether a futex is part of a mutex, a condition variable or a thread
 * descriptor. The kernel does not know, so check whether the arguments and the memory
 * around the futex are exactly what glibc or musl would have there. Otherwise it is reported
 * as a plain futex.
 */
#ifndef __PERF_OFF_CPU_FUTEX_BPF_H
#define __PERF_OFF_CPU_FUTEX_BPF_H

#include "call.bpf.h"
#include "pid.bpf.h"

#define FUTEX_WAIT		0
#define FUTEX_LOCK_PI		6
#define FUTEX_WAIT_BITSET	9
#define FUTEX_WAIT_REQUEUE_PI	11
#define FUTEX_LOCK_PI2		13
#define FUTEX_CMD_MASK		0x7f
#define FUTEX_PRIVATE_FLAG	0x80

#define FUTEX_WAITERS		0x80000000
#define FUTEX_OWNER_DIED	0x40000000
#define FUTEX_TID_MASK		0x3fffffff

#define PID_MAX_LIMIT		(4 << 20)

/* The futex value of a mutex that has waiters, and the bits of the mutex's kind field. */
#define MUTEX_CONTENDED		2
#define MUTEX_TYPE_MASK		0x003
#define MUTEX_RECURSIVE		0x001
#define MUTEX_ROBUST		0x010
#define MUTEX_SHARED		0x080
#define MUTEX_ELISION_MASK	0x300

/*
 * pthread_join() waits for the kernel to clear a word in the thread's descriptor. Up to glibc
 * 2.42 that word is the tid. Since then it is a state, and this is the highest.
 */
#define MAX_JOIN_STATE		3

/* musl waits on a state too, but the exiting thread clears it. This is its value until then. */
#define MUSL_JOINABLE		2

/* The bits of a musl mutex's type. A plain mutex has EBUSY in place of its owner's tid. */
#define MUSL_TYPE_MASK		0x0f
#define MUSL_SHARED		0x80
#define MUSL_BUSY		16

#define COND_SHARED		1
#define COND_WREFS_SHIFT	3
#define COND_MAX_GROUP		0x20000000

static inline __u32 futex_cmd(const struct call *call)
{
	return call->args[1] & FUTEX_CMD_MASK;
}

static inline bool futex_is_shared(const struct call *call)
{
	return !(call->args[1] & FUTEX_PRIVATE_FLAG);
}

static inline __u32 futex_value(const struct call *call)
{
	return call->args[2];
}

static inline bool is_pi_lock(const struct call *call)
{
	return futex_cmd(call) == FUTEX_LOCK_PI || futex_cmd(call) == FUTEX_LOCK_PI2;
}

/* Whether the arguments are those of a task that has marked a lock as contended. */
static inline bool may_be_lock(const struct call *call)
{
	return is_pi_lock(call) || futex_value(call) == MUTEX_CONTENDED ||
	       (futex_value(call) & FUTEX_WAITERS);
}

/* Older glibc uses FUTEX_WAIT_BITSET only with a timeout, and always waits on the value 0. */
static inline bool may_be_condvar(const struct call *call)
{
	return futex_cmd(call) == FUTEX_WAIT_BITSET ||
	       (futex_cmd(call) == FUTEX_WAIT && !futex_value(call));
}

/* The wait may be over, so the mutex can be free or can have a new owner by now. */
static __always_inline bool is_mutex(const struct call *call)
{
	const struct glibc_mutex *mutex = &call->mutex;
	__u32 known = MUTEX_TYPE_MASK | MUTEX_ROBUST | MUTEX_SHARED | MUTEX_ELISION_MASK;

	/* For a mutex, glibc uses FUTEX_WAIT_BITSET only with a timeout. */
	if (futex_cmd(call) == FUTEX_WAIT_BITSET && !call->args[3])
		return false;

	if (!call->has_mutex || call->args[0] % sizeof(__u64) || (mutex->kind & ~known) ||
	    !!(mutex->kind & MUTEX_SHARED) != futex_is_shared(call))
		return false;

	if (mutex->kind & MUTEX_ROBUST)
		return (futex_value(call) & FUTEX_WAITERS) && futex_is_shared(call) &&
		       (futex_value(call) & FUTEX_TID_MASK) <= PID_MAX_LIMIT;

	if (mutex->count && (mutex->kind & MUTEX_TYPE_MASK) != MUTEX_RECURSIVE)
		return false;

	return futex_value(call) == MUTEX_CONTENDED && mutex->lock <= MUTEX_CONTENDED &&
	       mutex->owner <= PID_MAX_LIMIT && mutex->nusers <= PID_MAX_LIMIT &&
	       (!mutex->owner || mutex->nusers);
}

/* A waiter counts itself in the mutex until it has returned from the kernel. */
static __always_inline bool is_musl_mutex(const struct call *call)
{
	const struct musl_mutex *mutex = &call->musl;
	__u32 tid = futex_value(call) & FUTEX_TID_MASK;

	return mutex->waiters && mutex->waiters <= PID_MAX_LIMIT &&
	       !(mutex->type & ~(MUSL_TYPE_MASK | MUSL_SHARED)) &&
	       !!(mutex->type & MUSL_SHARED) == futex_is_shared(call) &&
	       (mutex->type & MUSL_TYPE_MASK ? tid && tid <= PID_MAX_LIMIT : tid == MUSL_BUSY);
}

/* A waiter has taken a position in wseq, and holds a reference in wrefs until it returns. */
static __always_inline bool is_condvar(const struct call *call, __u64 wseq, __u64 g1_start,
				       const __u32 *g_size, __u32 g1_orig_size, __u32 wrefs)
{
	__u32 g1_size = wseq & 1 ? g_size[0] : g_size[1];
	__u32 g2_size = wseq & 1 ? g_size[1] : g_size[0];
	__u64 places = wseq >> 1, waiters = wrefs >> COND_WREFS_SHIFT;

	return waiters && waiters <= places && waiters <= PID_MAX_LIMIT &&
	       places - g1_start < 2 * COND_MAX_GROUP && g1_orig_size >> 2 <= places - g1_start &&
	       g1_size <= g1_orig_size >> 2 && (int)g2_size <= 0 &&
	       !!(wrefs & COND_SHARED) == futex_is_shared(call);
}

/* The address of the condition variable around the futex, or 0. */
static __always_inline __u64 find_condvar(const struct call *call)
{
	const struct glibc_cond_with_refs *old = &call->old_cond;
	const struct glibc_cond *cond = &call->cond;
	__u64 signals = call->args[0] & -sizeof(__u64);
	__u32 refs = call->args[0] == signals ? old->g_refs[0] : old->g_refs[1];

	if (!futex_value(call) && refs >> 1 && refs >> 1 <= old->wrefs >> COND_WREFS_SHIFT &&
	    is_condvar(call, old->wseq, old->g1_start >> 1, old->g_size, old->g1_orig_size,
		       old->wrefs))
		return signals - __builtin_offsetof(struct glibc_cond_with_refs, g_signals);

	if (futex_cmd(call) == FUTEX_WAIT_BITSET &&
	    (int)(futex_value(call) - cond->g1_start) <= 0 &&
	    is_condvar(call, cond->wseq, cond->g1_start, cond->g_size, cond->g1_orig_size,
		       cond->wrefs))
		return signals - __builtin_offsetof(struct glibc_cond, g_signals);

	return 0;
}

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
	if (futex_value(call) <= MAX_JOIN_STATE)
		return 0;

	return call->own_tid == BPF_CORE_READ(upid, nr) ? futex_value(call) : 0;
}

__noinline int name_futex(struct call *call)
{
	struct off_cpu_object *object;
	__u64 condvar = 0;
	__u32 cmd;

	if (!records_names || !call)
		return 0;

	object = &call->object;
	cmd = futex_cmd(call);
	if (cmd != FUTEX_WAIT && cmd != FUTEX_WAIT_BITSET && cmd != FUTEX_WAIT_REQUEUE_PI &&
	    !is_pi_lock(call))
		return 0;

	if (call->args[3])
		call->hints |= OFF_CPU_HINT_TIMED;

	if (may_be_condvar(call))
		condvar = find_condvar(call);

	object->values[OFF_CPU_FUTEX_ADDR] = condvar ?: call->args[0];
	if (is_pi_lock(call)) {
		object->kind = OFF_CPU_OBJECT_PI_FUTEX;
	} else if (is_join(call)) {
		__u32 tid = joined_tid(call);

		object->kind = OFF_CPU_OBJECT_JOIN;
		object->values[OFF_CPU_JOINED_TID] = tid ? translate_tid(call->task, tid) : 0;
	} else if (condvar) {
		object->kind = OFF_CPU_OBJECT_CONDVAR;
	} else if (cmd != FUTEX_WAIT_REQUEUE_PI && is_mutex(call)) {
		object->kind = OFF_CPU_OBJECT_MUTEX;
	} else if (is_musl_mutex(call)) {
		object->kind = OFF_CPU_OBJECT_MUTEX;
		object->values[OFF_CPU_FUTEX_ADDR] -= __builtin_offsetof(struct musl_mutex, lock);
	} else {
		object->kind = OFF_CPU_OBJECT_FUTEX;
	}
	return 0;
}

#endif /* __PERF_OFF_CPU_FUTEX_BPF_H */
