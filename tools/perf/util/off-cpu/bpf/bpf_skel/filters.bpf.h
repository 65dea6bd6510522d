/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Which waits are recorded: the filters for tasks, CPUs, users and cgroups. */
#ifndef __PERF_OFF_CPU_FILTERS_BPF_H
#define __PERF_OFF_CPU_FILTERS_BPF_H

#include "common.bpf.h"
#include "tasks.bpf.h"

#define PF_KTHREAD	0x00200000

#define MAX_CGROUP_LEVELS 64

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u8));
	__uint(max_entries, 1);
} cpu_filter SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(__u8));
	__uint(max_entries, 1);
} cgroup_filter SEC(".maps");

/* Weak, so that the compiler does not assume that it is all zeros. */
const struct off_cpu_filters filters __weak;

int perf_subsys_id = -1;

static inline struct cgroup *get_cgroup(struct task_struct *t)
{
	if (!filters.uses_cgroup_v1)
		return BPF_CORE_READ(t, cgroups, dfl_cgrp);

	if (perf_subsys_id == -1) {
#if __has_builtin(__builtin_preserve_enum_value)
		perf_subsys_id = bpf_core_enum_value(enum cgroup_subsys_id,
						     perf_event_cgrp_id);
#else
		perf_subsys_id = perf_event_cgrp_id;
#endif
	}

	return BPF_CORE_READ(t, cgroups, subsys[perf_subsys_id], cgroup);
}

/* The cgroup id for a sample of @t. */
static inline __u64 sample_cgroup(struct task_struct *t)
{
	struct cgroup *cgrp;

	if (!filters.needs_cgroup)
		return 0;

	cgrp = get_cgroup(t);
	return BPF_CORE_READ(cgrp, kn, id);
}

/* A cgroup event covers the descendants of its cgroup too. */
static __noinline bool in_target_cgroup(struct task_struct *t)
{
	struct cgroup *cgrp = get_cgroup(t);

	for (int i = 0; cgrp && i < MAX_CGROUP_LEVELS; i++) {
		__u64 id = BPF_CORE_READ(cgrp, kn, id);

		if (bpf_map_lookup_elem(&cgroup_filter, &id))
			return true;

		cgrp = BPF_CORE_READ(cgrp, self.parent, cgroup);
	}
	return false;
}

/* Once this is true of a task, it stays so. */
static inline bool is_followed(struct task_struct *t)
{
	if (filters.has_task)
		return is_marked(t);

	return visible_tid(t) && visible_pid(t) != filters.own_pid;
}

/* The filters that do not depend on where a task runs. */
static __always_inline bool passes_task_filters(struct task_struct *t)
{
	/* kernel threads don't have user stack */
	if (t->flags & PF_KTHREAD)
		return false;

	if (filters.has_uid && BPF_CORE_READ(t, cred, uid.val) != filters.uid)
		return false;

	return !filters.has_cgroup || in_target_cgroup(t);
}

/* Whether to record the wait that a followed task begins as it leaves @cpu. */
static __always_inline bool passes_filters(struct task_struct *t, __u32 cpu)
{
	if (filters.has_cpu && !bpf_map_lookup_elem(&cpu_filter, &cpu))
		return false;

	return passes_task_filters(t);
}

#endif /* __PERF_OFF_CPU_FILTERS_BPF_H */
