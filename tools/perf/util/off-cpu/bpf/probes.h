/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_PROBES_H
#define __PERF_OFF_CPU_PROBES_H

#include <stdbool.h>

struct bpf_object;
struct bpf_object_skeleton;
struct bpf_program;
struct btf;
struct off_cpu_refusal;

void off_cpu_probes__prepare(struct bpf_object *obj, const struct btf *btf);
bool off_cpu_probes__is_probe(const struct bpf_program *prog);
int off_cpu_probes__attach(struct bpf_object_skeleton *skeleton, struct off_cpu_refusal *refusal);

#endif /* __PERF_OFF_CPU_PROBES_H */
