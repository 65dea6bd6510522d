/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_EVENTS_OFF_CPU_H
#define _KERNEL_EVENTS_OFF_CPU_H

#include <linux/perf_event.h>
#include <linux/timekeeping.h>
#include <uapi/linux/perf_off_cpu.h>

static inline bool is_off_cpu_event(const struct perf_event *event)
{
	return IS_ENABLED(CONFIG_PERF_OFF_CPU) && event->attr.config == PERF_COUNT_SW_OFF_CPU &&
	       event->attr.type == PERF_TYPE_SOFTWARE;
}

static __always_inline bool perf_off_cpu_enabled(void)
{
	return IS_ENABLED(CONFIG_PERF_OFF_CPU) && __perf_sw_enabled(PERF_COUNT_SW_OFF_CPU);
}

/* A wait may begin, be woken and end on three CPUs, so local_clock() will not do. */
#define perf_off_cpu_clock	ktime_get_mono_fast_ns

struct hlist_head *perf_swevent_head(u32 event_id);

/* Has the off-CPU events that are active on this CPU, all of current, and may have other events. */
static inline struct hlist_head *perf_off_cpu_events(void)
{
	return perf_swevent_head(PERF_COUNT_SW_OFF_CPU);
}

bool perf_off_cpu_is_full(void);
void perf_off_cpu_settle(struct perf_event *event, bool enabled);
void perf_off_cpu_sched_out(struct task_struct *task);
void perf_off_cpu_sched_in(void);
bool perf_off_cpu_describe(struct perf_wait *wait, struct perf_event *event,
			   struct task_struct *task, u64 now);
void perf_off_cpu_describe_call(struct perf_wait_call *call, struct task_struct *task);

int perf_wakeups_get(void);
void perf_wakeups_put(void);
enum perf_wait_state perf_blocked_state(struct task_struct *task);

#ifdef CONFIG_PERF_OFF_CPU

extern const struct attribute_group *perf_off_cpu_attr_groups[];

int perf_off_cpu_event_init(struct perf_event *event);
void perf_off_cpu_init_task(struct task_struct *child);
void perf_off_cpu_exit_task(void);

#else

static inline int perf_off_cpu_event_init(struct perf_event *event) { return -ENOENT; }
static inline void perf_off_cpu_init_task(struct task_struct *child) { }
static inline void perf_off_cpu_exit_task(void) { }

#endif /* CONFIG_PERF_OFF_CPU */

#endif /* _KERNEL_EVENTS_OFF_CPU_H */
