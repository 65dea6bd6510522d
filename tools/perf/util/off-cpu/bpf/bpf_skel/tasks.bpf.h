/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Which tasks --off-cpu follows, and their ids in perf's pid namespace.
 *
 * A target carries a mark in its task storage, and passes it on at fork. The
 * mark dies with the task, so it needs no room in a table and cannot pass to
 * the next owner of the pid.
 */
#ifndef __PERF_OFF_CPU_TASKS_BPF_H
#define __PERF_OFF_CPU_TASKS_BPF_H

#include "common.bpf.h"

#define PF_FORKNOEXEC	0x00000040

#define MAX_PENDING_MARKS	1024

struct task_struct___start {
	__u64 start_time;
} __attribute__((preserve_access_index));

struct task_mark {
	/* Until its exec, the workload is still a part of perf. */
	bool from_exec;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct task_mark);
} marks SEC(".maps");

struct task_id {
	__u64 pid;
	__u64 start_time;
};

/* Marks for which task storage could not be allocated. This table is preallocated. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, struct task_id);
	__type(value, struct task_mark);
	__uint(max_entries, MAX_PENDING_MARKS);
} pending_marks SEC(".maps");

__u64 nr_pending_marks;

/* The tids that perf asks mark_targets() to mark. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u8));
	__uint(max_entries, 1);
} task_filter SEC(".maps");

struct off_cpu_marking marking;

/* perf's pid namespace. */
__u64 pid_ns;
__u32 pid_ns_level;

static struct upid *upid_at(struct pid *pid, __u32 level)
{
	/* The verifier of v6.1 knows no bounds for a product, so give it a narrow type. */
	__u16 offset = level * bpf_core_type_size(struct upid);

	return (void *)pid + bpf_core_field_offset(pid->numbers) + offset;
}

/*
 * The id of the task at that @address, or of its @leader. This is a global function, so that it
 * is verified once. Some verifiers search all of BTF for each pointer that is read from a task.
 */
__noinline __u32 tid_in_namespace(__u64 address, bool leader)
{
	struct task_struct *task = (void *)address;
	struct upid *upid;
	struct pid *pid;

	if (leader)
		task = BPF_CORE_READ(task, group_leader);
	pid = BPF_CORE_READ(task, thread_pid);
	if (BPF_CORE_READ(pid, level) < pid_ns_level)
		return 0;

	upid = upid_at(pid, pid_ns_level);
	return (__u64)BPF_CORE_READ(upid, ns) == pid_ns ? BPF_CORE_READ(upid, nr) : 0;
}

/* A global function takes no pointer to a task. A copy of one is a plain number. */
static __always_inline __u64 address_of(struct task_struct *task)
{
	__u64 address;

	bpf_probe_read_kernel(&address, sizeof(address), &task);
	return address;
}

/* The id of @task in perf's pid namespace, or 0 if it has none there. */
static __always_inline __u32 visible_tid(struct task_struct *task)
{
	return pid_ns_level ? tid_in_namespace(address_of(task), /*leader=*/false) : task->pid;
}

static __always_inline __u32 visible_pid(struct task_struct *task)
{
	return pid_ns_level ? tid_in_namespace(address_of(task), /*leader=*/true) : task->tgid;
}

static struct task_id task_id(struct task_struct *task)
{
	return (struct task_id){ task->pid, ((struct task_struct___start *)task)->start_time };
}

/* If @task has a pending mark, try again to store it. Returns the mark, or NULL. */
static struct task_mark *retry_mark(struct task_struct *task)
{
	struct task_id id = task_id(task);
	struct task_mark *pending = bpf_map_lookup_elem(&pending_marks, &id), *mark;

	if (!pending)
		return NULL;

	mark = bpf_task_storage_get(&marks, task, pending, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (mark && !bpf_map_delete_elem(&pending_marks, &id))
		__sync_fetch_and_add(&nr_pending_marks, -1);

	return mark ?: pending;
}

static bool is_marked(struct task_struct *task)
{
	struct task_mark *mark = bpf_task_storage_get(&marks, task, NULL, 0);

	if (!mark && nr_pending_marks)
		mark = retry_mark(task);

	return mark && !(mark->from_exec && (task->flags & PF_FORKNOEXEC));
}

static void mark_task(struct task_struct *task, bool from_exec)
{
	struct task_mark pending = { from_exec }, *mark;
	struct task_id id = task_id(task);

	mark = bpf_task_storage_get(&marks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (mark)
		mark->from_exec = from_exec;
	else if (!bpf_map_update_elem(&pending_marks, &id, &pending, BPF_ANY))
		__sync_fetch_and_add(&nr_pending_marks, 1);
	else
		__sync_fetch_and_add(&marking.lost_tasks, 1);
}

/* Call this in the parent. */
static void inherit_mark(struct task_struct *child)
{
	if (marking.inherit && is_marked(bpf_get_current_task_btf()) && !is_marked(child))
		mark_task(child, false);
}

static bool is_requested(__u32 tid)
{
	return bpf_map_lookup_elem(&task_filter, &tid);
}

/* Runs once, in perf's context, for each task that perf can see. */
SEC("iter/task")
int mark_targets(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;

	if (!task)
		return 0;

	if (!pid_ns) {
		struct pid *own = bpf_get_current_task_btf()->thread_pid;
		struct upid *upid;

		pid_ns_level = BPF_CORE_READ(own, level);
		upid = upid_at(own, pid_ns_level);
		pid_ns = (__u64)BPF_CORE_READ(upid, ns);
	}

	/* A process may have started threads since perf listed them. */
	if (is_requested(visible_tid(task)) ||
	    (marking.target_is_process && marking.inherit && is_requested(visible_pid(task))))
		mark_task(task, marking.target_is_workload);

	return 0;
}

SEC("iter/task")
int list_marked(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u32 tid;

	if (!task || !is_marked(task))
		return 0;

	tid = visible_tid(task);
	bpf_seq_write(ctx->meta->seq, &tid, sizeof(tid));
	return 0;
}

/*
 * The new task has not run yet, so it is marked before its first sleep.
 *
 * The kernel skips a BPF program that is already running on the CPU. If this program were
 * on task_newtask, another task could preempt it and fork, and that child would be
 * missed. In sched_wakeup_new, interrupts are off.
 */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_newtask, struct task_struct *child)
{
	inherit_mark(child);
	return 0;
}

#endif /* __PERF_OFF_CPU_TASKS_BPF_H */
