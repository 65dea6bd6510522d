/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Work out whether a futex is part of a mutex or a condition variable. The kernel does not
 * know, so check whether the arguments of futex(2) and the memory around the futex are exactly
 * what glibc or musl would have there. Both BPF and perf itself include this.
 */
#ifndef __PERF_OFF_CPU_FUTEX_H
#define __PERF_OFF_CPU_FUTEX_H

#ifdef __bpf__
#include "vmlinux.h"
#include <bpf/bpf_helpers.h>
#else
#include <stdbool.h>
#include <linux/compiler.h>
#include <linux/types.h>
#endif

/* The start of glibc's pthread_mutex_t on a 64-bit machine. */
struct glibc_mutex {
	__u32 lock, count, owner, nusers, kind, spins;
};

/* The start of musl's. */
struct musl_mutex {
	__u32 type, lock, waiters;
};

/* glibc's pthread_cond_t up to its two futexes, as in 2.41 and in earlier stable branches. */
struct glibc_cond {
	__u64 wseq, g1_start;
	__u32 g_size[2], g1_orig_size, wrefs, g_signals[2];
};

/* The older layout, which glibc introduced in 2.25. */
struct glibc_cond_with_refs {
	__u64 wseq, g1_start;
	__u32 g_refs[2], g_size[2], g1_orig_size, wrefs, g_signals[2];
};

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

static inline __u32 futex_cmd(const __u64 *args)
{
	return args[1] & FUTEX_CMD_MASK;
}

static inline bool futex_is_shared(const __u64 *args)
{
	return !(args[1] & FUTEX_PRIVATE_FLAG);
}

static inline __u32 futex_value(const __u64 *args)
{
	return args[2];
}

static inline bool is_pi_lock(const __u64 *args)
{
	return futex_cmd(args) == FUTEX_LOCK_PI || futex_cmd(args) == FUTEX_LOCK_PI2;
}

/* Whether the arguments are those of a task that has marked a lock as contended. */
static inline bool may_be_lock(const __u64 *args)
{
	return is_pi_lock(args) || futex_value(args) == MUTEX_CONTENDED ||
	       (futex_value(args) & FUTEX_WAITERS);
}

/* Older glibc uses FUTEX_WAIT_BITSET only with a timeout, and always waits on the value 0. */
static inline bool may_be_condvar(const __u64 *args)
{
	return futex_cmd(args) == FUTEX_WAIT_BITSET ||
	       (futex_cmd(args) == FUTEX_WAIT && !futex_value(args));
}

/* The wait may be over, so the mutex can be free or can have a new owner by now. */
static __always_inline bool is_mutex(const __u64 *args, const struct glibc_mutex *mutex)
{
	__u32 known = MUTEX_TYPE_MASK | MUTEX_ROBUST | MUTEX_SHARED | MUTEX_ELISION_MASK;

	/* For a mutex, glibc uses FUTEX_WAIT_BITSET only with a timeout. */
	if (futex_cmd(args) == FUTEX_WAIT_BITSET && !args[3])
		return false;

	if (args[0] % sizeof(__u64) || (mutex->kind & ~known) ||
	    !!(mutex->kind & MUTEX_SHARED) != futex_is_shared(args))
		return false;

	if (mutex->kind & MUTEX_ROBUST)
		return (futex_value(args) & FUTEX_WAITERS) && futex_is_shared(args) &&
		       (futex_value(args) & FUTEX_TID_MASK) <= PID_MAX_LIMIT;

	if (mutex->count && (mutex->kind & MUTEX_TYPE_MASK) != MUTEX_RECURSIVE)
		return false;

	return futex_value(args) == MUTEX_CONTENDED && mutex->lock <= MUTEX_CONTENDED &&
	       mutex->owner <= PID_MAX_LIMIT && mutex->nusers <= PID_MAX_LIMIT &&
	       (!mutex->owner || mutex->nusers);
}

/* A waiter counts itself in the mutex until it has returned from the kernel. */
static __always_inline bool is_musl_mutex(const __u64 *args, const struct musl_mutex *mutex)
{
	__u32 tid = futex_value(args) & FUTEX_TID_MASK;

	return mutex->waiters && mutex->waiters <= PID_MAX_LIMIT &&
	       !(mutex->type & ~(MUSL_TYPE_MASK | MUSL_SHARED)) &&
	       !!(mutex->type & MUSL_SHARED) == futex_is_shared(args) &&
	       (mutex->type & MUSL_TYPE_MASK ? tid && tid <= PID_MAX_LIMIT : tid == MUSL_BUSY);
}

/* A waiter has taken a position in wseq, and holds a reference in wrefs until it returns. */
static __always_inline bool is_condvar(const __u64 *args, __u64 wseq, __u64 g1_start,
				       const __u32 *g_size, __u32 g1_orig_size, __u32 wrefs)
{
	__u32 g1_size = wseq & 1 ? g_size[0] : g_size[1];
	__u32 g2_size = wseq & 1 ? g_size[1] : g_size[0];
	__u64 places = wseq >> 1, waiters = wrefs >> COND_WREFS_SHIFT;

	return waiters && waiters <= places && waiters <= PID_MAX_LIMIT &&
	       places - g1_start < 2 * COND_MAX_GROUP && g1_orig_size >> 2 <= places - g1_start &&
	       g1_size <= g1_orig_size >> 2 && (int)g2_size <= 0 &&
	       !!(wrefs & COND_SHARED) == futex_is_shared(args);
}

/* The address of the condition variable around the futex, or 0. */
static __always_inline __u64 find_condvar(const __u64 *args, const struct glibc_cond_with_refs *old,
					  const struct glibc_cond *cond)
{
	__u64 signals = args[0] & -sizeof(__u64);
	__u32 refs = args[0] == signals ? old->g_refs[0] : old->g_refs[1];

	if (!futex_value(args) && refs >> 1 && refs >> 1 <= old->wrefs >> COND_WREFS_SHIFT &&
	    is_condvar(args, old->wseq, old->g1_start >> 1, old->g_size, old->g1_orig_size,
		       old->wrefs))
		return signals - __builtin_offsetof(struct glibc_cond_with_refs, g_signals);

	if (futex_cmd(args) == FUTEX_WAIT_BITSET &&
	    (int)(futex_value(args) - cond->g1_start) <= 0 &&
	    is_condvar(args, cond->wseq, cond->g1_start, cond->g_size, cond->g1_orig_size,
		       cond->wrefs))
		return signals - __builtin_offsetof(struct glibc_cond, g_signals);

	return 0;
}

/* The tid in a mutex or a PI futex, or 0. It may be stale. */
static __always_inline __u32 mutex_owner(const __u64 *args, const struct glibc_mutex *mutex)
{
	if (is_pi_lock(args) || (mutex->kind & MUTEX_ROBUST))
		return mutex->lock & FUTEX_TID_MASK;

	return mutex->lock ? mutex->owner : 0;
}

static __always_inline __u32 musl_mutex_owner(const struct musl_mutex *mutex)
{
	return mutex->type & MUSL_TYPE_MASK ? mutex->lock & FUTEX_TID_MASK : 0;
}

#endif /* __PERF_OFF_CPU_FUTEX_H */
