/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_BPF_SOURCE_H
#define __PERF_OFF_CPU_BPF_SOURCE_H

#include <stdbool.h>
#include <linux/compiler.h>

#include "util/debug.h"

struct off_cpu;

#ifdef HAVE_BPF_SKEL

bool off_cpu_bpf__may_work(void);
int off_cpu_bpf__check(const char *option);
int off_cpu_bpf__init(struct off_cpu *off_cpu);

#else

static inline bool off_cpu_bpf__may_work(void) { return false; }
static inline int off_cpu_bpf__init(struct off_cpu *off_cpu __maybe_unused) { return -1; }

static inline int off_cpu_bpf__check(const char *option)
{
	if (option)
		pr_err("--off-cpu needs BPF for %s. Build perf with BUILD_BPF_SKEL=1.\n", option);
	else
		pr_err("--off-cpu needs BPF, as the kernel's off-cpu event cannot be opened. Build perf with BUILD_BPF_SKEL=1.\n");
	return -1;
}

#endif

#endif /* __PERF_OFF_CPU_BPF_SOURCE_H */
