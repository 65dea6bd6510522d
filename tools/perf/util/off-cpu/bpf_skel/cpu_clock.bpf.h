/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* --off-cpu-shared-clock: keep only the target's samples of a clock that samples a whole CPU. */
#ifndef __PERF_OFF_CPU_CPU_CLOCK_BPF_H
#define __PERF_OFF_CPU_CPU_CLOCK_BPF_H

#include "common.bpf.h"
#include "state.bpf.h"
#include "tasks.bpf.h"

struct task_struct___exit {
	int exit_state;
} __attribute__((preserve_access_index));

SEC("?perf_event")
int keep_sample(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();

	/* A dead task may have lost its ids already. */
	if (((struct task_struct___exit *)task)->exit_state)
		return 0;

	return (has_storage(task) || nr_pending_marks) && is_marked(task);
}

#endif /* __PERF_OFF_CPU_CPU_CLOCK_BPF_H */
