/* SPDX-License-Identifier: GPL-2.0 */
/* The processes and their mappings, as perf record --unwind follows them. */
#ifndef __PERF_UNWINDER_LIVE_TASKS_H
#define __PERF_UNWINDER_LIVE_TASKS_H

#include <linux/list.h>

#include "util/machine.h"

struct live_tasks {
	struct machine machine;
	/* It gets a dso for each one in @machine that was hit. It may be NULL. */
	struct machine *takes_hits;
	struct dso *no_file;
	/* The processes that have exited but are still in the machine, oldest first. */
	struct list_head exited;
	unsigned int max_dsos;
	/* The main threads that were asked for since the last FORK or EXIT, by their pids. */
	struct thread *recent[16];
};

int live_tasks__init(struct live_tasks *tasks, struct perf_env *env, struct machine *takes_hits);
void live_tasks__exit(struct live_tasks *tasks);
void live_tasks__track(struct live_tasks *tasks, union perf_event *event, u64 time);
void live_tasks__pass_on_hits(struct live_tasks *tasks);
struct thread *live_tasks__process(struct live_tasks *tasks, pid_t pid);

#endif /* __PERF_UNWINDER_LIVE_TASKS_H */
