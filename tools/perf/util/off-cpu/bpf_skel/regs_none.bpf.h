/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* For an architecture that has no header of its own. See user_stack.bpf.h. */
#ifndef __PERF_OFF_CPU_REGS_NONE_BPF_H
#define __PERF_OFF_CPU_REGS_NONE_BPF_H

#include "common.bpf.h"
#include "sleep_data.h"

#define USER_REG_IP	0
#define USER_REG_SP	0
#define USER_REG_FP	0

static inline bool read_user_regs(struct task_struct *task, struct off_cpu_unfinished_wait *wait)
{
	return false;
}

#endif /* __PERF_OFF_CPU_REGS_NONE_BPF_H */
