/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * A wait that is not over has no waker, so find out who holds what it waits for. A tid may
 * be left over from a thread that is gone, or from the parent of a fork, so each is checked.
 *
 * The same goes for a wait that ends as its task is killed. But the signal kills the other
 * threads too, and the owner may have died first.
 */
#ifndef __PERF_OFF_CPU_OWNER_BPF_H
#define __PERF_OFF_CPU_OWNER_BPF_H

#include "call_arch.bpf.h"
#include "file.bpf.h"
#include "futex.bpf.h"
#include "signal.bpf.h"

#define MAX_LOCK_STEPS	65536
#define MAX_HOLDER_FDS	4096
#define MAX_THREADS	65536
/* A task that is killed looks from inside the scheduler, where it cannot be preempted. */
#define MAX_THREADS_IF_KILLED	1024

struct wait_queue_head___lock {
	struct list_head___peek head;
} __attribute__((preserve_access_index));

struct wait_queue_entry___lock {
	void *private;
	struct list_head___peek entry;
} __attribute__((preserve_access_index));

struct file_lock_core___lock {
	void *flc_blocker;
	struct list_head___peek flc_list, flc_blocked_requests, flc_blocked_member;
	void *flc_owner, *flc_file;
	int flc_pid;
	struct wait_queue_head___lock flc_wait;
} __attribute__((preserve_access_index));

/* Before v6.9 these fields were in struct file_lock itself. */
struct file_lock___lock {
	void *fl_blocker;
	struct list_head___peek fl_list, fl_blocked_requests, fl_blocked_member;
	void *fl_owner, *fl_file;
	int fl_pid;
	struct wait_queue_head___lock fl_wait;
} __attribute__((preserve_access_index));

struct file_lock_context___lock {
	struct list_head___peek flc_flock, flc_posix;
} __attribute__((preserve_access_index));

static __always_inline bool has_lock_core(void)
{
	return bpf_core_type_exists(struct file_lock_core___lock);
}

#define lock_offset(field)								\
	(has_lock_core() ? bpf_core_field_offset(struct file_lock_core___lock, flc_##field) : \
			   bpf_core_field_offset(struct file_lock___lock, fl_##field))

#define lock_pointer(lock, field)	((void *)read_word((__u64)(lock) + lock_offset(field)))

static __always_inline int lock_pid(void *lock)
{
	int pid;

	bpf_probe_read_kernel(&pid, sizeof(pid), lock + lock_offset(pid));
	return pid;
}

static __always_inline bool may_be_join(const struct call *call)
{
	struct task_struct *task = call->task;

	if (call->object.kind == OFF_CPU_OBJECT_JOIN)
		return true;
	if (call->object.kind != OFF_CPU_OBJECT_FUTEX)
		return false;

	/* This is how musl waits. */
	if (!futex_is_shared(call->args))
		return futex_cmd(call->args) == FUTEX_WAIT &&
		       futex_value(call->args) == MUSL_JOINABLE && !(call->args[0] % sizeof(__u64));

	/*
	 * After a fork(), glibc 2.43 has the kernel clear the main thread's tid, not its state.
	 * is_join() then has the wrong offset, and misses the joins of that thread.
	 */
	return BPF_CORE_READ(task, group_leader) == task;
}

static long check_thread(__u32 index, struct call **arg)
{
	struct call *call = *arg;
	struct task_struct *task = call->task;
	void *node = (void *)read_word((__u64)call->threads.at);
	struct task_struct *thread =
		node - bpf_core_field_offset(struct task_struct___peek, thread_node);
	__u64 futex;

	call->threads.at = node;
	if (!node || thread == task)
		return 1;
	if (node == call->threads.head)
		return 0;

	futex = (__u64)peek(thread, clear_child_tid);
	if (futex && !futex_is_shared(call->args)) {
		/* musl has the kernel clear the same lock for all threads. */
		if (futex != (__u64)peek(task, clear_child_tid))
			return 1;
		futex = musl_join_futex(thread);
	}
	if (futex != call->args[0])
		return 0;

	call->threads.found = thread;
	return 1;
}

/*
 * The value of the futex need not be a tid, so look for the thread whose exit will wake it.
 * Start after the waiter, where the threads that it has created are.
 */
__noinline int find_joined_thread(struct call *call)
{
	struct task_struct *task, *thread;
	struct call *arg = call;

	if (!records_names || !call || !may_be_join(call))
		return 0;

	if (is_killed(call) && call->object.values[OFF_CPU_JOINED_TID]) {
		call->object.owner = call->object.values[OFF_CPU_JOINED_TID];
		return 0;
	}

	task = call->task;
	call->threads.head = (void *)peek(task, signal) +
			     bpf_core_field_offset(struct signal_struct___peek, thread_head);
	call->threads.at = (void *)task +
			   bpf_core_field_offset(struct task_struct___peek, thread_node);
	call->threads.found = NULL;
	bpf_loop(is_killed(call) ? MAX_THREADS_IF_KILLED : MAX_THREADS, check_thread, &arg, 0);

	/* The list is not locked, so the walk can stray. */
	thread = call->threads.found;
	if (!is_live_thread(thread) || BPF_CORE_READ(thread, mm) != BPF_CORE_READ(task, mm))
		return 0;

	call->object.kind = OFF_CPU_OBJECT_JOIN;
	call->object.owner = peek_visible_tid(thread);
	call->object.values[OFF_CPU_JOINED_TID] = call->object.owner;
	return 0;
}

__noinline int find_futex_owner(struct call *call)
{
	struct task_struct *task, *owner;
	__u32 tid;

	if (!records_names || !call)
		return 0;

	task = call->task;
	if (call->object.kind == OFF_CPU_OBJECT_MUTEX && !call->has_mutex)
		tid = musl_mutex_owner(&call->musl);
	else if (call->object.kind == OFF_CPU_OBJECT_MUTEX || is_pi_lock(call->args))
		tid = mutex_owner(call->args, &call->mutex);
	else
		return find_joined_thread(call);

	/* The kernel takes the tid out of a robust futex as its owner dies. */
	if (!tid && is_killed(call) && (call->mutex.lock & FUTEX_OWNER_DIED))
		tid = call->mutex.owner;
	if (!tid || tid > PID_MAX_LIMIT)
		return 0;

	owner = find_task(task, tid, /*initial=*/false);
	if (!is_live_thread(owner)) {
		if (!is_killed(call))
			return 0;

		if (!owner)
			call->object.owner = shares_pid_ns(task) ? tid : 0;
		else if (futex_is_shared(call->args) || peek(owner, signal) == peek(task, signal))
			call->object.owner = shares_pid_ns(task) ? tid : peek_visible_tid(owner);
		return 0;
	}

	if (futex_is_shared(call->args) || BPF_CORE_READ(owner, mm) == BPF_CORE_READ(task, mm))
		call->object.owner = peek_visible_tid(owner);
	return 0;
}

static __always_inline bool sleeps_on(struct task_struct *task, struct file_lock_core___lock *lock)
{
	void *head = (void *)lock + lock_offset(wait.head);
	void *first = lock_pointer(lock, wait.head.next);
	struct wait_queue_entry___lock *entry =
		first - bpf_core_field_offset(struct wait_queue_entry___lock, entry);

	return first != head && BPF_CORE_READ(entry, private) == task;
}

/*
 * Each granted lock has a tree of the requests that it blocks. Take one step of a walk
 * through those trees: to the next request of the same blocker after @at, or else back up
 * to that blocker.
 */
static long walk_locks(__u32 index, struct call **arg)
{
	struct call *call = *arg;
	struct file_lock_core___lock *granted = call->locks.granted, *lock;
	void *next = (void *)read_word((__u64)call->locks.at);

	if (!next)
		return 1;

	/* The list of a blocker's requests ends at its head. */
	lock = call->locks.blocker;
	if (next == (void *)lock + lock_offset(blocked_requests)) {
		if (lock != granted) {
			call->locks.at = (void *)lock + lock_offset(blocked_member);
			call->locks.blocker = lock_pointer(lock, blocker);
			return 0;
		}

		next = lock_pointer(granted, list.next);
		if (next == call->locks.head)
			return 1;

		lock = next - lock_offset(list);
		call->locks.granted = lock;
	} else {
		lock = next - lock_offset(blocked_member);
		if (sleeps_on(call->task, lock)) {
			call->locks.found = true;
			return 1;
		}
	}

	call->locks.blocker = lock;
	call->locks.at = (void *)lock + lock_offset(blocked_requests);
	return 0;
}

/* The granted lock in the list at @head that the task waits behind, or NULL. */
static __always_inline struct file_lock_core___lock *find_blocker(struct call *call, void *head)
{
	void *first = (void *)read_word((__u64)head), *lock = first - lock_offset(list);
	struct call *arg = call;

	if (!first || first == head)
		return NULL;

	call->locks.head = head;
	call->locks.granted = lock;
	call->locks.blocker = lock;
	call->locks.at = lock + lock_offset(blocked_requests);
	call->locks.found = false;
	bpf_loop(MAX_LOCK_STEPS, walk_locks, &arg, 0);
	return call->locks.found ? call->locks.granted : NULL;
}

static long check_fd(__u32 fd, struct call **arg)
{
	struct call *call = *arg;

	if (read_word(call->fds.table + fd * sizeof(long)) != (__u64)call->fds.wanted)
		return 0;

	call->fds.found = true;
	return 1;
}

/* A lock that belongs to an open file can outlive the process that took it. */
static __always_inline bool still_holds(struct call *call, struct task_struct *task,
					struct file_lock_core___lock *lock)
{
	struct files_struct___file *files = peek(task, files);
	__u32 nr = BPF_CORE_READ(files, fdt, max_fds);
	struct call *arg = call;

	if (lock_pointer(lock, owner) == files)
		return true;

	call->fds.table = (__u64)BPF_CORE_READ(files, fdt, fd);
	call->fds.wanted = lock_pointer(lock, file);
	call->fds.found = false;
	bpf_loop(nr < MAX_HOLDER_FDS ? nr : MAX_HOLDER_FDS, check_fd, &arg, 0);
	return call->fds.found;
}

__noinline int find_lock_holder(struct call *call)
{
	struct file_lock_context___lock *context;
	struct file_lock_core___lock *lock;
	struct file___file *file;
	struct task_struct *holder;
	__u64 list;

	if (!records_names || !call || !bpf_core_type_exists(struct file_lock_context___lock))
		return 0;

	file = call->file;
	context = BPF_CORE_READ(file, f_inode, i_flctx);
	list = call->kind == CALL_FLOCK ? bpf_core_field_offset(context->flc_flock) :
					  bpf_core_field_offset(context->flc_posix);
	lock = find_blocker(call, (void *)context + list);
	if (!lock)
		return 0;

	holder = find_task(call->task, lock_pid(lock), /*initial=*/true);
	if (!is_live_thread(holder) || !still_holds(call, holder, lock))
		return 0;

	/*
	 * The kernel knows only the process. Blaming its main thread could show a false
	 * deadlock.
	 */
	call->object.values[OFF_CPU_HOLDER_PID] = peek_visible_tid(holder);
	if (peek(holder, signal, nr_threads) == 1)
		call->object.owner = call->object.values[OFF_CPU_HOLDER_PID];
	return 0;
}

#endif /* __PERF_OFF_CPU_OWNER_BPF_H */
