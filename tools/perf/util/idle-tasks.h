/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_IDLE_TASKS_H
#define __PERF_IDLE_TASKS_H

#include <sys/types.h>

#include "hashmap.h"

struct machine;
struct perf_sample;
union perf_event;

/* The processes of which there are only synthesized events so far. */
struct idle_tasks {
	struct machine *machine;
	/* From a pid to a strbuf with those events. */
	struct hashmap events;
};

void idle_tasks__init(struct idle_tasks *idle, struct machine *machine);
void idle_tasks__exit(struct idle_tasks *idle);
void idle_tasks__wake(struct idle_tasks *idle, pid_t pid);
int idle_tasks__process(struct idle_tasks *idle, union perf_event *event,
			struct perf_sample *sample, struct machine *machine);

#endif /* __PERF_IDLE_TASKS_H */
