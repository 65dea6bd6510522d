/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_REFUSAL_H
#define __PERF_OFF_CPU_REFUSAL_H

#include <linux/compiler.h>

/* Why the kernel refused a recorder's BPF programs. */
struct off_cpu_refusal {
	/* A negative error, or 0 if the kernel accepted the programs. */
	int err;
	/* One line, without a full stop. */
	char reason[512];
};

void off_cpu_refusal__listen(struct off_cpu_refusal *refusal);
void off_cpu_refusal__stop(struct off_cpu_refusal *refusal, int err);
void off_cpu_refusal__set(struct off_cpu_refusal *refusal, const char *fmt, ...) __printf(2, 3);

#endif /* __PERF_OFF_CPU_REFUSAL_H */
