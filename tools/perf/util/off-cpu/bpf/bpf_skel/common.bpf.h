/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Definitions that all BPF programs of --off-cpu share. */
#ifndef __PERF_OFF_CPU_COMMON_BPF_H
#define __PERF_OFF_CPU_COMMON_BPF_H

#include "vmlinux.h"
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <bpf/bpf_core_read.h>

#include "target_data.h"

#define TASK_RUNNING		0x0000
#define TASK_INTERRUPTIBLE	0x0001
#define TASK_UNINTERRUPTIBLE	0x0002

#define PF_EXITING	0x00000004

#define MAX_CPUS	4096

/* The off-CPU event of each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(int));
	__uint(value_size, sizeof(int));
	__uint(max_entries, MAX_CPUS);
} offcpu_output SEC(".maps");

/* new kernel task_struct definition */
struct task_struct___new {
	unsigned int __state;
} __attribute__((preserve_access_index));

/* old kernel task_struct definition */
struct task_struct___old {
	long state;
} __attribute__((preserve_access_index));

/*
 * Old kernel used to call it task_struct->state and now it's '__state'.
 * Use BPF CO-RE "ignored suffix rule" to deal with it like below:
 *
 * https://nakryiko.com/posts/bpf-core-reference-guide/#handling-incompatible-field-and-type-changes
 */
static inline int get_task_state(struct task_struct *t)
{
	struct task_struct___new *t_new = (void *)t;
	struct task_struct___old *t_old = (void *)t;

	if (bpf_core_field_exists(t_new->__state))
		return BPF_CORE_READ(t_new, __state);

	return BPF_CORE_READ(t_old, state);
}

/* The value in a per-CPU array of one element. */
static inline void *this_cpu(void *map)
{
	__u32 key = 0;

	return bpf_map_lookup_elem(map, &key);
}

#endif /* __PERF_OFF_CPU_COMMON_BPF_H */
