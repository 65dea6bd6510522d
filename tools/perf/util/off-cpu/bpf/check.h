/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_CHECK_H
#define __PERF_OFF_CPU_CHECK_H

struct btf;
struct off_cpu_refusal;

struct btf *off_cpu__check_requirements(void);
void off_cpu__explain_load_error(const struct off_cpu_refusal *refusal);

#endif /* __PERF_OFF_CPU_CHECK_H */
