// SPDX-License-Identifier: GPL-2.0
/*
 * PERF_EVENT_IOC_EMIT_SIDEBAND: checking the argument and walking the tasks.
 *
 * A task's exec_update_lock is held only to check access and to copy the state
 * that will be reported. No lock is held while records are formatted and
 * written.
 *
 * See Documentation/userspace-api/perf_sideband.rst.
 */

#include <linux/perf_event.h>
#include <linux/pid_namespace.h>
#include <linux/ptrace.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "internal.h"
#include "off_cpu.h"
#include "sideband.h"

#define THREAD_RECORDS	(PERF_SIDEBAND_FORK | PERF_SIDEBAND_NAMESPACES | PERF_SIDEBAND_COMM | \
			 PERF_SIDEBAND_WAIT)

static_assert(sizeof(struct perf_event_sideband) == PERF_SIDEBAND_SIZE_VER0);
static_assert(sizeof(struct sideband_cursor) == sizeof_field(struct perf_event_sideband, cursor));

struct thread_status {
	u32				tid;
	u32				parent;
	bool				kthread;
	char				comm[TASK_COMM_LEN];
	struct perf_ns_link_info	namespaces[NR_NAMESPACES];
};

struct process_status {
	struct thread_status		leader;
	struct mm_struct		*mm;
	u64				exec_id;
};

/* Call this before reading a task, so that a racing live record sorts after ours. */
static void take_time(struct sideband_scan *scan)
{
	if (!(scan->arg.flags & PERF_SIDEBAND_NO_TIME))
		scan->time = scan->event->clock();
}

static int emit_fork(struct sideband_scan *scan, struct thread_status *thread)
{
	struct {
		u32 pid, ppid, tid, ptid;
		u64 time;
	} *record;

	/* FORK_EXEC keeps perf from giving the task a copy of its parent's maps. */
	record = sideband_add_record(scan, PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC,
				     sizeof(*record), thread->tid);
	if (IS_ERR(record))
		return PTR_ERR(record);

	record->pid = scan->cursor.tgid;
	record->tid = thread->tid;
	record->ppid = thread->parent;
	record->ptid = thread->parent;
	record->time = scan->time;
	return 0;
}

static int emit_namespaces(struct sideband_scan *scan, struct thread_status *thread)
{
	struct {
		u32 pid, tid;
		u64 nr;
		struct perf_ns_link_info namespaces[NR_NAMESPACES];
	} *record;

	if (thread->kthread)
		return 0;

	record = sideband_add_record(scan, PERF_RECORD_NAMESPACES, 0, sizeof(*record), thread->tid);
	if (IS_ERR(record))
		return PTR_ERR(record);

	record->pid = scan->cursor.tgid;
	record->tid = thread->tid;
	record->nr = NR_NAMESPACES;
	memcpy(record->namespaces, thread->namespaces, sizeof(record->namespaces));
	return 0;
}

static int emit_comm(struct sideband_scan *scan, struct thread_status *thread)
{
	size_t size = strlen(thread->comm) + 1;
	struct {
		u32 pid, tid;
		char comm[];
	} *record;

	record = sideband_add_record(scan, PERF_RECORD_COMM, 0, sizeof(*record) + size,
				     thread->tid);
	if (IS_ERR(record))
		return PTR_ERR(record);

	record->pid = scan->cursor.tgid;
	record->tid = thread->tid;
	memcpy(record->comm, thread->comm, size);
	return 0;
}

/*
 * Emit a thread's FORK, NAMESPACES, COMM and WAIT records, except those that the
 * cursor has already passed. @first is the step of the FORK record.
 */
static int emit_thread(struct sideband_scan *scan, struct thread_status *thread, u32 first)
{
	u32 *step = &scan->cursor.step;
	int err = 0;

	while (*step <= first + 3) {
		if (*step == first && (scan->arg.records & PERF_SIDEBAND_FORK))
			err = emit_fork(scan, thread);
		else if (*step == first + 1 && (scan->arg.records & PERF_SIDEBAND_NAMESPACES))
			err = emit_namespaces(scan, thread);
		else if (*step == first + 2 && (scan->arg.records & PERF_SIDEBAND_COMM))
			err = emit_comm(scan, thread);
		else if (*step == first + 3 && (scan->arg.records & PERF_SIDEBAND_WAIT))
			err = sideband_emit_wait(scan, thread->tid);
		if (err)
			return err;
		++*step;
	}

	return 0;
}

/* The access check of perf_event_open(), applied to the caller and not the event's owner. */
bool sideband_may_describe(struct sideband_scan *scan, struct task_struct *task)
{
	unsigned int mode = PTRACE_MODE_READ_REALCREDS;

	lockdep_assert_held(&task->signal->exec_update_lock);

	if (scan->arg.scope == PERF_SIDEBAND_SYSTEM)
		mode |= PTRACE_MODE_NOAUDIT;

	return scan->perfmon || ptrace_may_access(task, mode);
}

static int copy_thread_status(struct sideband_scan *scan, struct task_struct *task, u32 tid,
			      struct thread_status *thread)
{
	if (!sideband_may_describe(scan, task))
		return -EACCES;

	thread->tid = tid;
	thread->kthread = task->flags & PF_KTHREAD;
	thread->parent = tid == scan->cursor.tgid ? task_ppid_nr_ns(task, scan->event->ns) :
						    scan->cursor.tgid;
	get_task_comm(thread->comm, task);

	if (scan->arg.records & PERF_SIDEBAND_NAMESPACES) {
		memset(thread->namespaces, 0, sizeof(thread->namespaces));
		perf_fill_namespaces(thread->namespaces, task);
	}

	return 0;
}

static struct task_struct *get_thread_of(struct sideband_scan *scan, struct task_struct *leader,
					 u32 tid)
{
	struct task_struct *task;

	guard(rcu)();
	task = find_task_by_pid_ns(tid, scan->event->ns);

	return task && same_thread_group(task, leader) ? get_task_struct(task) : NULL;
}

/* Returns 0, -ESRCH if there is no such thread, -EACCES or -EINTR. */
static int read_thread(struct sideband_scan *scan, struct task_struct *leader, u32 tid,
		       struct thread_status *thread)
{
	struct task_struct *task __free(put_task) = get_thread_of(scan, leader, tid);
	int err;

	if (!task)
		return -ESRCH;

	take_time(scan);
	if (down_read_killable(&task->signal->exec_update_lock))
		return -EINTR;

	err = copy_thread_status(scan, task, tid, thread);
	up_read(&task->signal->exec_update_lock);

	return err;
}

/* The leader may have exited while other threads run. */
static struct task_struct *get_thread_with_mm(struct task_struct *leader)
{
	struct task_struct *task;

	guard(rcu)();
	for_each_thread(leader, task) {
		if (READ_ONCE(task->mm) && !(task->flags & PF_EXITING))
			return get_task_struct(task);
	}

	return NULL;
}

static int copy_process_status(struct sideband_scan *scan, struct pid *pid,
			       struct process_status *process)
{
	/* de_thread() changes the leader before exec takes the lock, so look again. */
	struct task_struct *leader __free(put_task) = get_pid_task(pid, PIDTYPE_TGID);
	int err;

	if (!leader)
		return -ESRCH;

	err = copy_thread_status(scan, leader, scan->cursor.tgid, &process->leader);
	if (err)
		return err;

	process->exec_id = leader->self_exec_id;
	if (!(scan->arg.records & PERF_SIDEBAND_MMAP) || process->leader.kthread)
		return 0;

	process->mm = get_task_mm(leader);
	while (!process->mm && !err) {
		struct task_struct *task __free(put_task) = get_thread_with_mm(leader);

		if (!task)
			break;
		if (!sideband_may_describe(scan, task))
			return -EACCES;

		process->mm = get_task_mm(task);
		err = process->mm ? 0 : sideband_yield();
	}

	return err;
}

static int read_process(struct sideband_scan *scan, struct pid *pid, struct task_struct *leader,
			struct process_status *process)
{
	int err;

	take_time(scan);
	if (down_read_killable(&leader->signal->exec_update_lock))
		return -EINTR;

	err = copy_process_status(scan, pid, process);
	up_read(&leader->signal->exec_update_lock);

	return err;
}

static int emit_other_thread(struct sideband_scan *scan, struct task_struct *leader, u32 tid)
{
	struct sideband_cursor *cursor = &scan->cursor;
	struct thread_status thread;
	int err;

	if (cursor->tid != tid) {
		cursor->tid = tid;
		cursor->step = SIDEBAND_THREAD_FORK;
		cursor->addr = 0;
	}

	err = sideband_yield() ?: read_thread(scan, leader, tid, &thread);
	if (!err)
		err = emit_thread(scan, &thread, SIDEBAND_THREAD_FORK);
	else if (scan->arg.scope == PERF_SIDEBAND_THREAD)
		return err;

	if (err == -EACCES)
		scan->arg.nr_skipped++;
	else if (err && err != -ESRCH)
		return err;

	cursor->tid = tid + 1;
	cursor->step = SIDEBAND_THREAD_FORK;
	cursor->addr = 0;
	return 0;
}

static int cmp_tid(const void *a, const void *b)
{
	return cmp_int(*(const u32 *)a, *(const u32 *)b);
}

/* Walk the threads in tid order: a position in the list of threads would shift as others exit. */
static int emit_other_threads(struct sideband_scan *scan, struct task_struct *leader)
{
	/* New threads join at the end of the list, so only they can fail to fit. */
	int room = get_nr_threads(leader), nr = 0, err = 0;
	struct task_struct *task;

	if (room <= 1)
		return 0;

	u32 *tids __free(kvfree) = kvmalloc_array(room, sizeof(*tids), GFP_KERNEL_ACCOUNT);
	if (!tids)
		return -ENOMEM;

	scoped_guard(rcu) {
		for_each_thread(leader, task) {
			u32 tid = task_pid_nr_ns(task, scan->event->ns);

			if (tid && tid >= scan->cursor.tid && tid != scan->cursor.tgid)
				tids[nr++] = tid;
			if (nr == room)
				break;
		}
	}
	sort_nonatomic(tids, nr, sizeof(*tids), cmp_tid, NULL);

	for (int i = 0; i < nr && !err; i++)
		err = emit_other_thread(scan, leader, tids[i]);

	return err;
}

/*
 * If the pid was reused or the process has called exec since the last call, the
 * records emitted so far are stale, so start the process again. Do that only
 * once, or an exec loop could stall the scan. Return false the second time.
 */
static bool resume_process(struct sideband_cursor *cursor, u64 pid_ino, u64 exec_id)
{
	bool begun = cursor->step != SIDEBAND_NEW_PROCESS;

	if (begun && cursor->pid_ino == pid_ino && cursor->exec_id == exec_id)
		return true;
	if (begun && cursor->restarted)
		return false;

	*cursor = (struct sideband_cursor){
		.tgid		= cursor->tgid,
		.step		= SIDEBAND_LEADER_FORK,
		.restarted	= begun,
		.pid_ino	= pid_ino,
		.exec_id	= exec_id,
	};
	return true;
}

static int emit_leader_and_maps(struct sideband_scan *scan, struct process_status *process)
{
	int err = emit_thread(scan, &process->leader, SIDEBAND_LEADER_FORK);

	if (err || scan->cursor.step != SIDEBAND_MAPS)
		return err;

	if (process->mm)
		err = sideband_emit_maps(scan, process->mm);
	if (!err)
		scan->cursor.step = SIDEBAND_THREAD_FORK;

	return err;
}

/* Emit the records of process @pid. If @thread is set, leave out its other non-leader threads. */
static int emit_process(struct sideband_scan *scan, struct pid *pid, struct pid *thread)
{
	struct task_struct *leader __free(put_task) = get_pid_task(pid, PIDTYPE_TGID);
	u32 tid = thread ? pid_nr_ns(thread, scan->event->ns) : 0;
	struct process_status process = {};
	int err = 0;

	if (!leader)
		return -ESRCH;

	/* If access to the thread is denied, do not report its leader either. */
	if (thread && thread != pid)
		err = read_thread(scan, leader, tid, &process.leader);

	err = err ?: read_process(scan, pid, leader, &process);
	if (err)
		return err;

	if (resume_process(&scan->cursor, (thread ?: pid)->ino, process.exec_id))
		err = emit_leader_and_maps(scan, &process);
	else
		err = -ESTALE;

	if (process.mm)
		mmput(process.mm);

	if (err == -ESTALE) {
		scan->arg.nr_skipped++;
		return 0;
	}

	if (err || !(scan->arg.records & THREAD_RECORDS) || thread == pid)
		return err;

	return thread ? emit_other_thread(scan, leader, tid) : emit_other_threads(scan, leader);
}

/* Move the cursor to the first process at or after it. */
static struct pid *get_next_process(struct sideband_scan *scan)
{
	struct pid_namespace *ns = scan->event->ns;
	u32 tgid = scan->cursor.tgid;
	struct pid *pid;

	guard(rcu)();
	while ((pid = find_ge_pid(tgid, ns))) {
		tgid = pid_nr_ns(pid, ns);
		if (pid_has_task(pid, PIDTYPE_TGID))
			break;
		tgid++;
	}

	if (pid && tgid != scan->cursor.tgid)
		scan->cursor = (struct sideband_cursor){ .tgid = tgid };

	return get_pid(pid);
}

static int emit_system(struct sideband_scan *scan)
{
	struct pid *pid;
	int err;

	while ((pid = get_next_process(scan))) {
		err = emit_process(scan, pid, NULL);
		put_pid(pid);

		if (err == -EACCES)
			scan->arg.nr_skipped++;
		else if (err && err != -ESRCH)
			return err;

		scan->cursor = (struct sideband_cursor){ .tgid = scan->cursor.tgid + 1 };
		err = sideband_yield();
		if (err)
			return err;
	}

	return 0;
}

static int emit_one(struct sideband_scan *scan)
{
	bool one_thread = scan->arg.scope == PERF_SIDEBAND_THREAD;
	struct sideband_cursor *cursor = &scan->cursor;
	struct pid *target, *process;
	struct task_struct *task;
	int err;

	scoped_guard(rcu) {
		if (scan->arg.pid)
			target = find_vpid(scan->arg.pid);
		else
			target = one_thread ? task_pid(current) : task_tgid(current);

		task = pid_task(target, one_thread ? PIDTYPE_PID : PIDTYPE_TGID);
		if (!task)
			return -ESRCH;
		if (cursor->step != SIDEBAND_NEW_PROCESS && cursor->pid_ino != target->ino)
			return -ESRCH;

		process = get_pid(task_tgid(task));
		if (!process)
			return -ESRCH;
		get_pid(target);
	}

	cursor->tgid = pid_nr_ns(process, scan->event->ns);
	err = emit_process(scan, process, one_thread ? target : NULL);

	/* Don't leak the tgid to a caller that was denied. The next call looks it up. */
	if (err)
		cursor->tgid = 0;

	put_pid(process);
	put_pid(target);
	return err;
}

static u32 enabled_records(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;

	return (perf_event_task_match(event) ? PERF_SIDEBAND_FORK : 0) |
	       (attr->namespaces ? PERF_SIDEBAND_NAMESPACES : 0) |
	       (attr->comm ? PERF_SIDEBAND_COMM : 0) |
	       (is_off_cpu_event(event) ? PERF_SIDEBAND_WAIT : 0) |
	       (attr->mmap || attr->mmap2 || attr->mmap_data ? PERF_SIDEBAND_MMAP : 0);
}

static bool valid_request(struct sideband_scan *scan)
{
	struct perf_event_sideband *arg = &scan->arg;
	struct sideband_cursor *cursor = &scan->cursor;

	if (arg->scope > PERF_SIDEBAND_SYSTEM || arg->pid < 0 ||
	    (arg->scope == PERF_SIDEBAND_SYSTEM && arg->pid))
		return false;

	if (!arg->records || (arg->records & ~enabled_records(scan->event)) ||
	    (arg->flags & ~(PERF_SIDEBAND_NO_TIME | PERF_SIDEBAND_BUILD_ID_IO)) ||
	    !arg->buf != !arg->buf_size)
		return false;

	return cursor->tgid <= PID_MAX_LIMIT && cursor->tid <= PID_MAX_LIMIT &&
	       cursor->step <= SIDEBAND_DONE && cursor->restarted <= 1 &&
	       (!cursor->switches || (arg->records & PERF_SIDEBAND_WAIT));
}

static int run_scan(struct sideband_scan *scan)
{
	int err = 0;

	if (scan->cursor.step != SIDEBAND_DONE) {
		err = sideband_yield();
		if (!err)
			err = scan->arg.scope == PERF_SIDEBAND_SYSTEM ? emit_system(scan) :
									emit_one(scan);
		if (!err)
			scan->cursor = (struct sideband_cursor){ .step = SIDEBAND_DONE };
	}

	/* A failed flush moves the cursor back to an earlier record, so its error wins. */
	return sideband_flush(scan) ?: err;
}

/* The caller must not hold ctx->mutex, which nests inside exec_update_lock. */
long perf_event_emit_sideband(struct perf_event *event, unsigned int cmd, void __user *uarg)
{
	struct sideband_scan scan = { .event = event };
	int err;

	if (_IOC_SIZE(cmd) < PERF_SIDEBAND_SIZE_VER0)
		return -EINVAL;

	err = copy_struct_from_user(&scan.arg, sizeof(scan.arg), uarg, _IOC_SIZE(cmd));
	if (err)
		return err;

	memcpy(&scan.cursor, scan.arg.cursor, sizeof(scan.cursor));
	if (!valid_request(&scan))
		return -EINVAL;

	if (READ_ONCE(event->state) <= PERF_EVENT_STATE_REVOKED)
		return -ENODEV;

	/* Records use the event's pid namespace, and the caller may see only its own. */
	if (event->ns != task_active_pid_ns(current))
		return -EXDEV;

	scan.batch = sideband_batch_alloc();
	scan.perfmon = perfmon_capable();
	scan.arg.written = 0;
	scan.arg.nr_records = 0;
	scan.arg.nr_skipped = 0;
	err = scan.batch ? run_scan(&scan) : -ENOMEM;

	sideband_files_free(scan.files);
	kvfree(scan.batch);

	memcpy(scan.arg.cursor, &scan.cursor, sizeof(scan.cursor));
	if (copy_to_user(uarg, &scan.arg, sizeof(scan.arg)))
		return -EFAULT;

	/* Return the records that were written. The next call will hit the error again. */
	return err && scan.arg.written ? 1 : err;
}
