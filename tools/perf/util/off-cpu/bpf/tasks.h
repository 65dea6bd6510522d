/* SPDX-License-Identifier: GPL-2.0 */
/* Tell the BPF programs which tasks to follow. See bpf_skel/tasks.bpf.h. */
#ifndef __PERF_OFF_CPU_TASKS_H
#define __PERF_OFF_CPU_TASKS_H

#include "off-cpu/bpf/bpf_skel/target_data.h"

struct bpf_object;
struct evlist;
struct off_cpu_misses;
struct perf_thread_map;
struct record_opts;

struct off_cpu_tasks {
	struct bpf_object *obj;
	struct off_cpu_marking *marking;
	/* False if all tasks are followed. */
	bool only_marked;
};

void off_cpu_tasks__init(struct off_cpu_tasks *tasks, struct bpf_object *obj,
			 struct off_cpu_marking *marking, struct evlist *evlist,
			 const struct record_opts *opts);
int off_cpu_tasks__mark(struct off_cpu_tasks *tasks, struct evlist *evlist,
			const struct record_opts *opts);
struct perf_thread_map *off_cpu_tasks__list(struct off_cpu_tasks *tasks);
void off_cpu_tasks__read_misses(const struct off_cpu_tasks *tasks, struct off_cpu_misses *misses);

#endif /* __PERF_OFF_CPU_TASKS_H */
