/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Have perf write the name and mappings of a waker outside the target, which the file lacks. */
#ifndef __PERF_OFF_CPU_OUTSIDER_BPF_H
#define __PERF_OFF_CPU_OUTSIDER_BPF_H

#include "filters.bpf.h"
#include "news.bpf.h"
#include "state.bpf.h"

/* Call this before the current task's sample is taken, so that perf hears of the task first. */
__noinline int tell_outsider(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct off_cpu_topic process = { OFF_CPU_NEWS_PROCESS, visible_pid(task) };
	struct off_cpu_told thread_now = told_of(task);
	struct off_cpu_outsider_news outsider = {
		.topic = { OFF_CPU_NEWS_THREAD, visible_tid(task) },
		.pid = process.id,
	};

	/* An older verifier checks this function even if it is unused and its maps do not exist. */
	if (!records_wakers)
		return 0;

	/* Without a filter, perf describes all tasks anyway. */
	if (!filters.has_task && !filters.has_cpu && !filters.has_cgroup && !filters.has_uid)
		return 0;

	if (!outsider.pid || (task->flags & PF_EXITING) || !is_news(&outsider.topic, &thread_now))
		return 0;

	outsider.process = told_of(BPF_CORE_READ(task, group_leader));
	outsider.needs_maps = is_news(&process, &outsider.process);
	bpf_map_update_elem(&told, &process, &outsider.process, BPF_ANY);

	/*
	 * The waker may exit soon, so wake perf now. If the buffer is full, the next sample
	 * retries.
	 */
	if (!bpf_ringbuf_output(&news, &outsider, sizeof(outsider), BPF_RB_FORCE_WAKEUP))
		bpf_map_update_elem(&told, &outsider.topic, &thread_now, BPF_ANY);
	else if (outsider.needs_maps)
		bpf_map_delete_elem(&told, &process);
	return 0;
}

/* Mark an exec, so that perf does not describe a waker with the mappings of its next program. */
SEC("?tp_btf/sched_prepare_exec")
int BPF_PROG(on_outsider_exec)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct off_cpu_topic process = { OFF_CPU_NEWS_PROCESS, visible_pid(task) };
	struct off_cpu_told *last = bpf_map_lookup_elem(&told, &process);

	if (last)
		last->exec_id = ~0ULL;
	return 0;
}

#endif /* __PERF_OFF_CPU_OUTSIDER_BPF_H */
