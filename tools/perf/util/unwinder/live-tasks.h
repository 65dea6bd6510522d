/* SPDX-License-Identifier: GPL-2.0 */
/* The processes and their mappings, as perf record --unwind follows them. */
#ifndef __PERF_UNWINDER_LIVE_TASKS_H
#define __PERF_UNWINDER_LIVE_TASKS_H

#include <linux/list.h>

#include "util/machine.h"

struct live_tasks {
	struct machine machine;
	struct dso *no_file;
	/* The processes that have exited but are still in the machine, oldest first. */
	struct list_head exited;
	unsigned int max_dsos;
};

int live_tasks__init(struct live_tasks *tasks, struct perf_env *env);
void live_tasks__exit(struct live_tasks *tasks);
void live_tasks__track(struct live_tasks *tasks, union perf_event *event,
		       struct perf_sample *sample);

#endif /* __PERF_UNWINDER_LIVE_TASKS_H */
