/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_EVENTS_SIDEBAND_H
#define _KERNEL_EVENTS_SIDEBAND_H

#include <linux/perf_event.h>
#include <uapi/linux/perf_sideband.h>

/* A process is reported in this order. The last four repeat for each other thread. */
enum sideband_step {
	SIDEBAND_NEW_PROCESS,
	SIDEBAND_LEADER_FORK,
	SIDEBAND_LEADER_NAMESPACES,
	SIDEBAND_LEADER_COMM,
	SIDEBAND_LEADER_WAIT,
	SIDEBAND_MAPS,
	SIDEBAND_THREAD_FORK,
	SIDEBAND_THREAD_NAMESPACES,
	SIDEBAND_THREAD_COMM,
	SIDEBAND_THREAD_WAIT,
	SIDEBAND_DONE,
};

/*
 * The position of the next record. User space keeps the cursor between calls, so
 * it is not trusted: each call looks up the task and checks access again.
 */
struct sideband_cursor {
	u32 tgid;
	u32 tid;
	u32 step;
	u32 restarted;
	u64 addr;
	/* These detect that the pid was reused, or that the task has called exec. */
	u64 pid_ino;
	u64 exec_id;
	/* This detects that a task has run while its stack was read. */
	u64 switches;
};

struct sideband_batch;
struct sideband_files;

struct sideband_scan {
	struct perf_event		*event;
	struct perf_event_sideband	arg;
	struct sideband_cursor		cursor;
	bool				perfmon;
	/* The timestamp of the next record, taken before the task's state is read. */
	u64				time;
	struct sideband_batch		*batch;
	struct sideband_files		*files;
	/* The last process whose mmap lock was not to be had. */
	u32				stuck_tgid;
};

static inline int sideband_yield(void)
{
	cond_resched();
	return signal_pending(current) ? -EINTR : 0;
}

long perf_event_emit_sideband(struct perf_event *event, unsigned int cmd, void __user *uarg);
int perf_output_call_any_task(struct perf_event *event, int (*func)(void *info), void *info);
bool sideband_may_describe(struct sideband_scan *scan, struct task_struct *task);

struct sideband_batch *sideband_batch_alloc(void);
void *sideband_add_record(struct sideband_scan *scan, u32 type, u16 misc, size_t size, u32 tid);
int sideband_flush(struct sideband_scan *scan);

int sideband_emit_maps(struct sideband_scan *scan, struct mm_struct *mm);
void sideband_files_free(struct sideband_files *files);

#ifdef CONFIG_PERF_OFF_CPU
int sideband_emit_wait(struct sideband_scan *scan, u32 tid);
#else
static inline int sideband_emit_wait(struct sideband_scan *scan, u32 tid) { return 0; }
#endif

#endif /* _KERNEL_EVENTS_SIDEBAND_H */
