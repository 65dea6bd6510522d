/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* --off-cpu-shared-clock: keep only the target's samples of a clock that samples a whole CPU. */
#ifndef __PERF_OFF_CPU_CPU_CLOCK_BPF_H
#define __PERF_OFF_CPU_CPU_CLOCK_BPF_H

#include "common.bpf.h"
#include "filters.bpf.h"
#include "runtime.bpf.h"
#include "state.bpf.h"

struct task_struct___exit {
	int exit_state;
} __attribute__((preserve_access_index));

/* For --off-cpu-taper. */
__u64 kept_samples;

static __always_inline bool is_sampled(struct task_struct *task)
{
	/* A dead task may have lost its ids already. */
	if (((struct task_struct___exit *)task)->exit_state)
		return false;

	if (!filters.has_task)
		return visible_pid(task) != filters.own_pid;

	return (has_storage(task) || nr_pending_marks) && is_marked(task);
}

SEC("?perf_event")
int keep_sample(void *ctx)
{
	if (!is_sampled(bpf_get_current_task_btf()))
		return 0;

	__sync_fetch_and_add(&kept_samples, 1);
	capture_for_event(ctx, CAPTURE_CLOCK);
	return 1;
}

#endif /* __PERF_OFF_CPU_CPU_CLOCK_BPF_H */
