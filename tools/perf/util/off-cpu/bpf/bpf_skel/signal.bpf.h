/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Whether a task is about to die of a signal. */
#ifndef __PERF_OFF_CPU_SIGNAL_BPF_H
#define __PERF_OFF_CPU_SIGNAL_BPF_H

#include "call.bpf.h"

#define SIGQUIT	3
#define SIGABRT	6
#define SIGKILL	9

#define SIGNAL_BIT(sig)	(1UL << ((sig) - 1))

struct sigpending___signal {
	struct {
		unsigned long sig[1];
	} signal;
} __attribute__((preserve_access_index));

struct signal_struct___signal {
	struct sigpending___signal shared_pending;
} __attribute__((preserve_access_index));

struct sighand_struct___signal {
	struct {
		struct {
			void *sa_handler;
		} sa;
	} action[SIGKILL];
} __attribute__((preserve_access_index));

struct task_struct___signal {
	struct signal_struct___signal *signal;
	struct sighand_struct___signal *sighand;
	struct sigpending___signal pending;
	struct {
		unsigned long sig[1];
	} blocked;
} __attribute__((preserve_access_index));

#define handler_of(task, sig)	BPF_CORE_READ(task, sighand, action[(sig) - 1].sa.sa_handler)

__noinline int check_for_kill(struct call *call)
{
	struct task_struct___signal *task;
	unsigned long own, pending;

	if (!records_names || !call)
		return 0;

	task = (void *)call->task;
	own = BPF_CORE_READ(task, pending.signal.sig[0]);
	pending = own | BPF_CORE_READ(task, signal, shared_pending.signal.sig[0]);
	if (!pending || (BPF_CORE_READ((struct task_struct *)task, flags) & PF_EXITING))
		return 0;

	/*
	 * The kernel turns a fatal signal or an exit_group() into a SIGKILL for each thread. A
	 * signal that dumps core stays as it is, and these two are sent to programs that hang.
	 */
	pending &= ~BPF_CORE_READ(task, blocked.sig[0]);
	if ((own & SIGNAL_BIT(SIGKILL)) ||
	    ((pending & SIGNAL_BIT(SIGQUIT)) && !handler_of(task, SIGQUIT)) ||
	    ((pending & SIGNAL_BIT(SIGABRT)) && !handler_of(task, SIGABRT)))
		call->hints |= OFF_CPU_HINT_KILLED;
	return 0;
}

static inline bool is_killed(const struct call *call)
{
	return call->hints & OFF_CPU_HINT_KILLED;
}

#endif /* __PERF_OFF_CPU_SIGNAL_BPF_H */
