/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* What perf and the BPF programs share to select the tasks. */
#ifndef __PERF_OFF_CPU_TARGET_DATA_H
#define __PERF_OFF_CPU_TARGET_DATA_H

#ifdef __bpf__
#include "vmlinux.h"
#else
#include <stdbool.h>
#include <linux/types.h>
#endif

/* See tasks.bpf.h. */
struct off_cpu_marking {
	/* Set by perf before it runs mark_targets(). */
	bool target_is_workload;
	bool target_is_process;
	bool inherit;
	/* Tasks that were not followed for lack of memory. */
	__u64 lost_tasks;
};

/* See filters.bpf.h. Set before loading, so that the verifier drops the unused tests. */
struct off_cpu_filters {
	bool has_task;
	bool has_cpu;
	bool has_cgroup;
	bool has_uid;
	__u32 uid;
	/* Without has_task: a process to leave out, or 0. */
	__u32 own_pid;
	bool uses_cgroup_v1;
	/* Whether samples name their cgroup. */
	bool needs_cgroup;
};

#endif /* __PERF_OFF_CPU_TARGET_DATA_H */
