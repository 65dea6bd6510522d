/* SPDX-License-Identifier: GPL-2.0 */
/* Shared by the files that drive the off-CPU BPF skeleton. */
#ifndef PERF_UTIL_BPF_OFF_CPU_H
#define PERF_UTIL_BPF_OFF_CPU_H

#include <stdbool.h>

struct btf;
struct evlist;
struct off_cpu_bpf;
struct record_opts;
struct target;

struct btf *off_cpu__check_requirements(void);
void off_cpu__explain_load_error(int err);

void off_cpu_tasks__prepare(struct off_cpu_bpf *skel, struct evlist *evlist,
			    struct target *target);
int off_cpu_tasks__mark(struct off_cpu_bpf *skel, struct evlist *evlist,
			const struct record_opts *opts);
void off_cpu_tasks__report(struct off_cpu_bpf *skel);

bool off_cpu_sleep__supported(const struct btf *btf);
void off_cpu_sleep__prepare(struct off_cpu_bpf *skel, struct record_opts *opts);
void off_cpu_sleep__report(struct off_cpu_bpf *skel);

#endif /* PERF_UTIL_BPF_OFF_CPU_H */
