/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_ITER_H
#define __PERF_OFF_CPU_ITER_H

struct bpf_program;

int off_cpu_iter__open(const struct bpf_program *prog);
int off_cpu_iter__run(const struct bpf_program *prog, int (*visit)(void *arg), void *arg);

#endif /* __PERF_OFF_CPU_ITER_H */
