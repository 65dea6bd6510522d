/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Choose the waits that get a sample. See carry.h. */
#ifndef __PERF_OFF_CPU_CHOICE_BPF_H
#define __PERF_OFF_CPU_CHOICE_BPF_H

#include "common.bpf.h"
#include "wait.bpf.h"

/* Set by perf. */
const __u32 sample_rate __weak;
const bool tapers __weak;

/* Use it with interrupts off. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct off_cpu_budget);
	__uint(max_entries, 1);
} sleep_budget SEC(".maps");

/* Not static, so that the verifier goes through it only once. */
__noinline int ask_budget(struct task_waits *w, __u32 site, __u64 now, __u64 length)
{
	struct off_cpu_budget *budget = this_cpu(&sleep_budget);

	if (!w || !budget)
		return 0;

	if (!budget->cost_ns)
		off_cpu_budget__init(budget, sample_rate, tapers);
	off_cpu_carry__choose(&w->carry, budget, site, now, length, &w->note.choice);
	return 0;
}

/* Fill in w->note.choice for a wait at @site. */
static __always_inline void choose_wait(struct task_waits *w, __u32 site, __u64 now, __u64 length)
{
	if (!off_cpu_carry__skips(&w->carry, site, now, length, &w->note.choice))
		ask_budget(w, site, now, length);
}

/* The waker of that wait takes a sample too. */
__noinline int charge_waker(struct task_waits *w)
{
	struct off_cpu_budget *budget = this_cpu(&sleep_budget);

	if (w && budget)
		off_cpu_budget__charge(budget, w->note.choice.slot);
	return 0;
}

#endif /* __PERF_OFF_CPU_CHOICE_BPF_H */
