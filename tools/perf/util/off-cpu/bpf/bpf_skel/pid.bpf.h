/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Translate a tid from a waiting task's memory or arguments to the task, and to its id in
 * perf's pid namespace. The kernel's own lookups for BPF know only the initial namespace
 * and the caller's.
 */
#ifndef __PERF_OFF_CPU_PID_BPF_H
#define __PERF_OFF_CPU_PID_BPF_H

#include "common.bpf.h"
#include "filters.bpf.h"
#include "xarray.bpf.h"

struct list_head___peek {
	struct list_head___peek *next;
} __attribute__((preserve_access_index));

struct hlist_head___peek {
	void *first;
} __attribute__((preserve_access_index));

struct hlist_node___peek {
	void *next;
} __attribute__((preserve_access_index));

struct idr___peek {
	struct xarray___peek idr_rt;
} __attribute__((preserve_access_index));

struct pid_namespace___peek {
	struct idr___peek idr;
} __attribute__((preserve_access_index));

struct pid___peek {
	struct hlist_head___peek tasks[1];
} __attribute__((preserve_access_index));

struct signal_struct___peek {
	int nr_threads;
	struct list_head___peek thread_head;
} __attribute__((preserve_access_index));

struct task_struct___peek {
	struct hlist_node___peek pid_links[1];
	struct list_head___peek children, sibling, thread_node;
	struct signal_struct___peek *signal;
	void *files;
	void *fs;
	int *clear_child_tid;
} __attribute__((preserve_access_index));

#define peek(task, ...)	BPF_CORE_READ((struct task_struct___peek *)(task), __VA_ARGS__)

/* The id of @task in the innermost of its namespaces, or in the initial one. */
static inline struct upid *own_upid(struct task_struct *task, bool initial)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	return upid_at(pid, initial ? 0 : BPF_CORE_READ(pid, level));
}

/* Look up @tid in the pid namespace of @task, or in the initial one if @initial. NULL if none. */
static __always_inline struct task_struct *find_task(struct task_struct *task, __u32 tid,
						     bool initial)
{
	__u64 pids = bpf_core_field_offset(struct pid_namespace___peek, idr.idr_rt);
	struct upid *upid = own_upid(task, initial);
	__u64 ns = (__u64)BPF_CORE_READ(upid, ns);
	struct pid___peek *pid;
	void *link;

	pid = (void *)xarray_peek(ns + pids, tid);
	link = BPF_CORE_READ(pid, tasks[0].first);
	return link ? link - bpf_core_field_offset(struct task_struct___peek, pid_links) : NULL;
}

/* Like visible_tid(), for a task pointer that the verifier does not trust and that may be NULL. */
static __always_inline __u32 peek_visible_tid(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = upid_at(pid, pid_ns_level);

	if (!pid || BPF_CORE_READ(pid, level) < pid_ns_level ||
	    (__u64)BPF_CORE_READ(upid, ns) != pid_ns)
		return 0;

	return BPF_CORE_READ(upid, nr);
}

/* Whether @task has the same pid namespace as perf. */
static __always_inline bool shares_pid_ns(struct task_struct *task)
{
	struct upid *upid = own_upid(task, /*initial=*/false);

	return (__u64)BPF_CORE_READ(upid, ns) == pid_ns;
}

/*
 * Translate @tid from @task's pid namespace to perf's. If they are the same, the thread
 * need not exist any more.
 */
static __always_inline __u32 translate_tid(struct task_struct *task, __u32 tid)
{
	if (shares_pid_ns(task))
		return tid;

	return peek_visible_tid(find_task(task, tid, /*initial=*/false));
}

static inline bool is_live_thread(struct task_struct *task)
{
	return BPF_CORE_READ(task, mm) && !(BPF_CORE_READ(task, flags) & (PF_EXITING | PF_KTHREAD));
}

#endif /* __PERF_OFF_CPU_PID_BPF_H */
