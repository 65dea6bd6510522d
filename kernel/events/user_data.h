/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_EVENTS_USER_DATA_H
#define _KERNEL_EVENTS_USER_DATA_H

#include <linux/perf_event.h>
#include <linux/sizes.h>

/* The most stack that a sample carries itself when it cannot be deferred. */
#define PERF_USER_DATA_INLINE_STACK	SZ_8K

/* Start-up code pops its arguments, and then calls from above where it began. */
#define PERF_USER_STACK_BASE_SLACK	64

/* The PERF_SAMPLE_* fields that an event with @attr defers. */
static inline u64 perf_user_data_type(const struct perf_event_attr *attr)
{
	u64 fields = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;

	if (!attr->exclude_callchain_user)
		fields |= PERF_SAMPLE_CALLCHAIN;

	return attr->user_data ? attr->sample_type & fields : 0;
}

/* Whether the event's dumps can show more of a task's memory than a sample can hold. */
static inline bool perf_user_data_is_deep(const struct perf_event_attr *attr)
{
	return (perf_user_data_type(attr) & PERF_SAMPLE_STACK_USER) &&
	       attr->sample_stack_user >= SZ_64K;
}

/* The attributes that shape a deferred stack dump are valid only if the event has such a dump. */
static inline bool perf_user_data_valid_dump(const struct perf_event_attr *attr)
{
	if (perf_user_data_type(attr) & PERF_SAMPLE_STACK_USER)
		return IS_ALIGNED(attr->sample_stack_unknown, sizeof(u64));

	return !attr->sample_stack_unknown && !attr->throttle_stack && !attr->signal_stack;
}

extern int sysctl_perf_cpu_time_max_percent;

/* The part of a user stack that is in use. */
struct perf_user_stack {
	unsigned long	sp;
	/* Negative if @sp is in no mapping that can be read. */
	long		size;
	/* Where the stack began, if @size reaches that. Otherwise 0. */
	unsigned long	base;
};

#ifdef CONFIG_PERF_USER_DATA

/* The id that samples of @task have had in this kernel entry, or 0. */
static inline u64 perf_user_data_entry_id(struct task_struct *task)
{
	struct perf_user_data *ud = &task->perf_user_data;
	u64 cookie = READ_ONCE(ud->cookie);

	return cookie && cookie == READ_ONCE(task->unwind_info.id.id) ? READ_ONCE(ud->id) : 0;
}

void __init perf_user_data_init(void);
void perf_user_data_init_task(struct task_struct *child);
int perf_user_data_add_event(struct perf_event *event);
void perf_user_data_del_event(struct perf_event *event);
u64 perf_user_data_claim(struct perf_event *event);
void perf_user_data_arm(struct perf_event *event);

u64 bpf_task_user_data_id(struct task_struct *task, void *event_ids, u32 event_ids__sz);
u64 bpf_task_user_stack_base(struct task_struct *task);

bool perf_user_record_emit(u64 event_id, u64 id);

void perf_user_stack_fork(struct task_struct *child);
void perf_user_stack_exec(void);
unsigned long perf_user_stack_base(struct task_struct *task, unsigned long sp);
struct perf_user_stack perf_user_stack_find(unsigned long sp);
bool perf_user_stack_is_known(const struct perf_user_stack *stack);
size_t perf_user_stack_copy(void *dst, unsigned long addr, size_t size);

bool perf_user_throttled(void);
void perf_user_throttle_charge(u64 runtime);

#else

static inline void perf_user_data_init(void) { }
static inline void perf_user_data_init_task(struct task_struct *child) { }
static inline int perf_user_data_add_event(struct perf_event *event) { return -EOPNOTSUPP; }
static inline void perf_user_data_del_event(struct perf_event *event) { }
static inline u64 perf_user_data_claim(struct perf_event *event) { return 0; }
static inline void perf_user_data_arm(struct perf_event *event) { }
static inline void perf_user_stack_fork(struct task_struct *child) { }
static inline void perf_user_stack_exec(void) { }

#endif /* CONFIG_PERF_USER_DATA */

static inline bool perf_sample_is_deferred(const struct perf_sample_data *data)
{
	return (data->sample_flags & PERF_SAMPLE_USER_DATA_ID) && data->user_data_id;
}

/*
 * Decide whether the sample leaves its user state to PERF_RECORD_USER_DATA.
 * The first call decides: a driver may take the callchain before the rest.
 */
static inline bool perf_sample_defer(struct perf_sample_data *data, struct perf_event *event)
{
	if (likely(!(event->attr.sample_type & PERF_SAMPLE_USER_DATA_ID)))
		return false;

	if (!(data->sample_flags & PERF_SAMPLE_USER_DATA_ID)) {
		data->user_data_id = perf_user_data_claim(event);
		data->sample_flags |= PERF_SAMPLE_USER_DATA_ID;
	}

	return data->user_data_id;
}

#endif /* _KERNEL_EVENTS_USER_DATA_H */
