/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* What the scheduler knows about a task's wait. */
#ifndef __PERF_OFF_CPU_STATE_BPF_H
#define __PERF_OFF_CPU_STATE_BPF_H

#include "common.bpf.h"
#include "../../format/payload.h"

#define __TASK_STOPPED		0x0004
#define __TASK_TRACED		0x0008
#define TASK_DEAD		0x0080
#define TASK_NOLOAD		0x0400
#define TASK_FROZEN		0x8000

#define MAX_RT_PRIO		100

struct sched_info___wait {
	unsigned long long run_delay;
	unsigned long long last_arrival;
	unsigned long long last_queued;
} __attribute__((preserve_access_index));

struct rq___wait {
	struct task_struct *curr;
	__u64 clock;
	__u64 clock_pelt;
	unsigned long lost_idle_time;
} __attribute__((preserve_access_index));

struct cfs_rq___wait {
	struct rq___wait *rq;
	int runtime_enabled;
	int throttle_count;
	__u64 throttled_clock_self;
	__u64 throttled_clock_self_time;
	__u64 throttled_clock_pelt;
	__u64 throttled_clock_pelt_time;
} __attribute__((preserve_access_index));

struct sched_entity___wait {
	struct cfs_rq___wait *cfs_rq;
	__u64 nr_migrations;
	unsigned char sched_delayed;
} __attribute__((preserve_access_index));

struct thread_info___wait {
	__u32 cpu;
} __attribute__((preserve_access_index));

/* Most of these depend on the kernel's configuration. */
struct task_struct___wait {
	struct thread_info___wait thread_info;
	struct sched_entity___wait se;
	int on_rq;
	int prio;
	void *blocked_on;
	void *bpf_storage;
	struct sched_info___wait sched_info;
	/* Unsigned, so that libbpf can adjust the size of the load. */
	unsigned int on_cpu;
	unsigned long nvcsw;
	unsigned long nivcsw;
	unsigned int in_iowait:1;
	unsigned int frozen:1;
	bool throttled;
} __attribute__((preserve_access_index));

#define task_has(field)		bpf_core_field_exists(struct task_struct___wait, field)
#define task_field(task, field)	\
	BPF_CORE_READ_BITFIELD((struct task_struct___wait *)(task), field)
#define cfs_rq_has(field)	bpf_core_field_exists(struct cfs_rq___wait, field)

const bool records_preemption __weak;
const bool records_wakers __weak;

/* A cheap test that saves a helper call for most of the tasks that are not followed. */
static inline bool has_storage(struct task_struct *task)
{
	return ((struct task_struct___wait *)task)->bpf_storage;
}

static inline __u64 nr_switches(struct task_struct *task)
{
	struct task_struct___wait *t = (void *)task;

	return t->nvcsw + t->nivcsw;
}

static inline bool is_on_cpu(struct task_struct *task)
{
	struct task_struct___wait *t = (void *)task;

	return task_has(on_cpu) ? t->on_cpu : task == bpf_get_current_task_btf();
}

/* Delayed dequeueing came with v6.12. */
static inline bool is_delayed(struct task_struct___wait *t)
{
	return task_has(se.sched_delayed) && t->se.sched_delayed;
}

/* The state in which @task left its CPU. A preempted task is runnable, whatever state it set. */
static inline unsigned int effective_state(struct task_struct *task)
{
	struct task_struct___wait *t = (void *)task;

	/* Delayed dequeueing and proxy execution leave a sleeper on its run queue. */
	if (task_field(task, on_rq) && !is_delayed(t) &&
	    !(task_has(blocked_on) && t->blocked_on))
		return TASK_RUNNING;

	return get_task_state(task);
}

/*
 * With proxy execution, a task that is blocked on a mutex stays on a run queue and
 * follows the owner from CPU to CPU. The scheduler counts that as run delay.
 */
static inline bool lends_its_turn(struct task_struct *task)
{
	struct task_struct___wait *t = (void *)task;

	return task_has(blocked_on) && t->blocked_on && task_field(task, on_rq) &&
	       !is_delayed(t);
}

/* The CPU that @task ran on last, or is queued on. */
static inline __u32 task_cpu(struct task_struct *task)
{
	struct task_struct___wait *t = (void *)task;

	return task_has(thread_info.cpu) ? t->thread_info.cpu : 0;
}

/* Whether a task that leaves the CPU in this state begins a wait that counts. */
static inline bool is_wait(unsigned int task_state)
{
	return task_state == TASK_RUNNING ? records_preemption : !(task_state & TASK_DEAD);
}

static inline bool is_sleep(enum off_cpu_state state)
{
	return state != OFF_CPU_PREEMPTED && state != OFF_CPU_THROTTLED;
}

/* Whether the cpu.max of a cgroup keeps the runnable @task from running. */
static __always_inline bool is_throttled(struct task_struct *task)
{
	struct task_struct___wait *t = (void *)task;

	if (task_has(throttled))
		return task_field(task, throttled);

	/* Before v6.18, a whole queue stopped at once. Real-time tasks are not on it. */
	return cfs_rq_has(throttle_count) && t->se.cfs_rq->throttle_count &&
	       t->prio >= MAX_RT_PRIO;
}

static __always_inline enum off_cpu_state wait_state(struct task_struct *task,
						     unsigned int task_state)
{
	if (task_state == TASK_RUNNING)
		return is_throttled(task) ? OFF_CPU_THROTTLED : OFF_CPU_PREEMPTED;

	if (task_state & (__TASK_STOPPED | __TASK_TRACED | TASK_FROZEN))
		return OFF_CPU_STOPPED;

	/* The cgroup freezer leaves its tasks interruptible. vfork() sets the flag too. */
	if ((task_state & TASK_INTERRUPTIBLE) && task_has(frozen) && task_field(task, frozen))
		return OFF_CPU_STOPPED;

	if (task_field(task, in_iowait))
		return OFF_CPU_IOWAIT;

	if (task_state & (TASK_INTERRUPTIBLE | TASK_NOLOAD))
		return OFF_CPU_SLEEP;

	return OFF_CPU_UNINTERRUPTIBLE;
}

/* The time that @task has spent on run queues, up to when it last left one. */
static inline __u64 run_delay(struct task_struct *task)
{
	struct task_struct___wait *t = (void *)task;

	return task_has(sched_info.run_delay) ? t->sched_info.run_delay : 0;
}

/* How long @task has been waiting on a run queue at the time @sched_clock. */
static inline __u64 queued_for(struct task_struct *task, __u64 sched_clock)
{
	struct task_struct___wait *t = (void *)task;
	__u64 since = task_has(sched_info.last_queued) ? t->sched_info.last_queued : 0;

	return since && since < sched_clock ? sched_clock - since : 0;
}

#endif /* __PERF_OFF_CPU_STATE_BPF_H */
