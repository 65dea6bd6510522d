/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * --off-cpu-wakers: what a task has waited on, from the arguments of its system call.
 *
 * This runs only for a wait that gets a sample: in the task itself as it comes out of the
 * scheduler, or in an iterator if the wait is not over. The two cases read user memory in
 * different ways, so all such reads are done first. The rest is in global functions,
 * which are verified only once.
 */
#ifndef __PERF_OFF_CPU_OBJECT_BPF_H
#define __PERF_OFF_CPU_OBJECT_BPF_H

#include "call_arch.bpf.h"
#include "file.bpf.h"
#include "futex.bpf.h"
#include "memory.bpf.h"
#include "owner.bpf.h"
#include "poll.bpf.h"
#include "signal.bpf.h"
#include "socket.bpf.h"
#include "state.bpf.h"
#include "user_stack.bpf.h"

#define F_SETLKW	7
#define F_OFD_SETLKW	38

#define WAIT_FOR_PID	1

#define MAX_DESCRIPTOR_SIZE	4096

/* Scratch space for the scheduler's hooks. The iterator can be preempted, so it has its own. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct call);
	__uint(max_entries, 1);
} own_call SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct call);
	__uint(max_entries, 1);
} unfinished_call SEC(".maps");

/* @other is the task if it is not the current one. Returns false, and leaves zeros, on failure. */
static __always_inline bool fetch(struct call *call, struct task_struct *other, bool is_other,
				  void *to, __u32 size, __u64 addr, bool written)
{
	long err;

	if (!is_other)
		return !bpf_probe_read_user(to, size, (void *)addr);

	err = read_memory_of(other, to, size, addr, written);
	call->busy |= err == -EBUSY;
	return !err;
}

#define FETCH(to, addr, written) ({					\
	typeof(to) *__to = &(to);					\
	fetch(call, task, is_other, __to, sizeof(*__to), addr, written);	\
})

/* Whether an offset, which may be negative, can lead from one part of a descriptor to another. */
static __always_inline bool fits_descriptor(__u64 offset)
{
	return offset + MAX_DESCRIPTOR_SIZE < 2 * MAX_DESCRIPTOR_SIZE;
}

static __always_inline void fetch_futex(struct call *call, struct task_struct *task, bool is_other)
{
	__u64 addr = call->args[0], end = (addr & -sizeof(__u64)) + sizeof(__u64);
	__u64 tid_at = (__u64)peek(task, clear_child_tid);
	__u64 offset = tid_at - descriptor_mark_address(task);
	/* glibc has the kernel clear a word of the thread's descriptor, and musl a global lock. */
	bool may_be_glibc = !tid_at || fits_descriptor(tid_at - read_thread_pointer(task));

	/* A PI futex need not be in a mutex, and can be the last word of a mapping. */
	if (is_pi_lock(call->args))
		FETCH(call->mutex.lock, addr, /*written=*/true);
	else if (may_be_lock(call->args) && may_be_glibc)
		call->has_mutex = FETCH(call->mutex, addr, /*written=*/true);
	else if ((futex_value(call->args) & FUTEX_WAITERS) && addr % sizeof(__u64))
		FETCH(call->musl, addr - sizeof(call->musl.type), /*written=*/true);

	if (may_be_condvar(call->args) &&
	    FETCH(call->cond, end - sizeof(call->cond), /*written=*/false))
		FETCH(call->before_cond, end - sizeof(call->old_cond), /*written=*/false);

	/* In a static program, musl's lock can be that close to the main thread's descriptor. */
	if (futex_is_shared(call->args) && fits_descriptor(offset) && addr != tid_at) {
		call->expected_mark = descriptor_mark(addr - offset);
		FETCH(call->mark, addr - offset, /*written=*/false);
		FETCH(call->own_tid, tid_at, /*written=*/false);
	}
}

static __always_inline void fetch_polled(struct call *call, struct task_struct *task, bool is_other)
{
	__u64 nr = (__u32)call->args[1];

	barrier_var(nr);
	if (nr > MAX_SET_FILES) {
		call->set.cut = true;
		nr = MAX_SET_FILES;
	}

	call->set.nr = nr;
	call->has_item = nr && fetch(call, task, is_other, call->polled,
				     nr * sizeof(*call->polled), call->args[0], /*written=*/false);
}

/* The kernel overwrites the sets only after the wait. */
static __always_inline void fetch_selected(struct call *call, struct task_struct *task,
					   bool is_other)
{
	__u64 words = ((__u64)(__u32)call->args[0] + 63) / 64;

	barrier_var(words);
	if (words > FD_SET_WORDS) {
		call->set.cut = true;
		words = FD_SET_WORDS;
	}
	if (!words)
		return;

	__builtin_memset(call->fd_sets, 0, sizeof(call->fd_sets));
#pragma unroll
	for (int i = 0; i < NR_FD_SETS; i++) {
		if (call->args[1 + i] &&
		    !fetch(call, task, is_other, call->fd_sets[i], words * sizeof(__u64),
			   call->args[1 + i], /*written=*/false))
			return;
	}
	call->has_item = true;
}

/* The pid of the only child of @task, or 0. A wait for any child must be for that one. */
static __always_inline __u32 only_child(struct task_struct *task)
{
	void *head = (void *)task + bpf_core_field_offset(struct task_struct___peek, children);
	void *first = peek(task, children.next);

	if (peek(task, signal, nr_threads) != 1 || first == head ||
	    read_word((__u64)first) != (__u64)head)
		return 0;

	return peek_visible_tid(first - bpf_core_field_offset(struct task_struct___peek, sibling));
}

__noinline int name_object(struct call *call)
{
	struct off_cpu_object *object;
	int pid;

	if (!records_names || !call)
		return 0;

	object = &call->object;
	switch (call->kind) {
	case CALL_FUTEX:
		return name_futex(call);
	case CALL_FD:
	case CALL_WRITE:
		return name_file(call, call->args[0], /*is_lock=*/false);
	case CALL_FLOCK:
		return name_file(call, call->args[0], /*is_lock=*/true);
	case CALL_FCNTL:
		return name_file(call, call->args[0], (__u32)call->args[1] == F_SETLKW ||
						      (__u32)call->args[1] == F_OFD_SETLKW);
	case CALL_WAIT4:
	case CALL_WAITID:
		pid = call->args[0];
		if (call->kind == CALL_WAITID)
			pid = pid == WAIT_FOR_PID ? call->args[1] : 0;

		object->kind = OFF_CPU_OBJECT_CHILD;
		object->values[OFF_CPU_CHILD_PID] = pid > 0 ? translate_tid(call->task, pid) :
							      only_child(call->task);
		return 0;
	case CALL_SEMOP:
		object->kind = OFF_CPU_OBJECT_SEMAPHORE;
		object->values[OFF_CPU_SEM_ID] = (__u32)call->args[0];
		object->values[OFF_CPU_SEM_NUM] = call->has_item ? call->sem_num : OFF_CPU_SEVERAL;
		return 0;
	default:
		return 0;
	}
}

static __always_inline void read_object(struct call *call, struct task_struct *task, bool is_other,
					enum off_cpu_state state)
{
	__builtin_memset(call, 0, __builtin_offsetof(struct call, polled));
	call->task = task;
	if (is_sleep(state))
		check_for_kill(call);
	if (state == OFF_CPU_SLEEP || state == OFF_CPU_UNINTERRUPTIBLE || state == OFF_CPU_IOWAIT)
		call->kind = call_kind(task);
	if (call->kind != CALL_OTHER)
		read_call_args(task, call->args);

	/* This is a wait for the epoll's own lock or for a page, and not for its files. */
	if (state != OFF_CPU_SLEEP && call->kind == CALL_EPOLL)
		call->kind = CALL_FD;

	/*
	 * Except for those on one file, these calls sleep interruptibly on their objects. Any
	 * other sleep in them is for a page or a kernel lock.
	 */
	if (state != OFF_CPU_SLEEP && call->kind != CALL_FD && call->kind != CALL_WRITE)
		return;

	if (call->kind == CALL_FUTEX)
		fetch_futex(call, task, is_other);
	else if (call->kind == CALL_POLL)
		fetch_polled(call, task, is_other);
	else if (call->kind == CALL_SELECT)
		fetch_selected(call, task, is_other);
	else if (call->kind == CALL_SEMOP && (__u32)call->args[2] == 1)
		call->has_item = FETCH(call->sem_num, call->args[1], /*written=*/false);

	/* With name_object() above them, these would need more stack than v6.1 allows. */
	if (call->kind == CALL_POLL || call->kind == CALL_SELECT)
		name_polled_file(call);
	else if (call->kind == CALL_EPOLL)
		name_epoll_file(call);
	else
		name_object(call);

	describe_socket(call);
	if (call->kind == CALL_WRITE && state == OFF_CPU_SLEEP &&
	    (call->sk || call->object.kind == OFF_CPU_OBJECT_PIPE))
		call->hints |= OFF_CPU_HINT_WRITING;
}

static __always_inline void take_object(struct off_cpu_wake *wake, const struct call *call,
					__u64 woken)
{
	wake->object = call->object;
	wake->hints |= call->hints;
	if (call->sent && call->sent < woken)
		wake->asked = woken - call->sent;
}

/* What the current task has just waited on, in @state and up to the time @woken. */
__noinline int find_own_object(struct off_cpu_wake *wake, enum off_cpu_state state, __u64 woken)
{
	struct call *call = records_names ? this_cpu(&own_call) : NULL;

	if (call && wake) {
		read_object(call, bpf_get_current_task_btf(), /*is_other=*/false, state);
		if (call->kind == CALL_FUTEX && is_killed(call))
			find_futex_owner(call);
		take_object(wake, call, woken);
	}
	return 0;
}

/* Read what @task is waiting on. Returns false if its address space was locked. */
static __always_inline bool read_unfinished_object(struct task_struct *task,
						   enum off_cpu_state state)
{
	struct call *call = this_cpu(&unfinished_call);

	if (!records_names || !call)
		return true;

	read_object(call, task, /*is_other=*/true, state);
	if (call->kind == CALL_FUTEX)
		find_futex_owner(call);
	else if (call->object.kind == OFF_CPU_OBJECT_FILE_LOCK)
		find_lock_holder(call);

	return !call->busy;
}

/* Store what read_unfinished_object() has found. */
static __always_inline void take_unfinished_object(struct off_cpu_wake *wake, __u64 woken)
{
	struct call *call = this_cpu(&unfinished_call);

	if (!call)
		return;

	take_object(wake, call, woken);

	/*
	 * No signal has ended a sleep that goes on. And a task that was woken to take the lock
	 * waits only for a CPU, so the lock's owner is irrelevant.
	 */
	if (wake->cause == OFF_CPU_CAUSE_UNFINISHED)
		wake->hints &= ~OFF_CPU_HINT_KILLED;
	else if (!is_killed(call))
		wake->object.owner = 0;
}

#endif /* __PERF_OFF_CPU_OBJECT_BPF_H */
