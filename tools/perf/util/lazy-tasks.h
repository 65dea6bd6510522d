/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_LAZY_TASKS_H
#define __PERF_LAZY_TASKS_H

#include <sys/types.h>

#include "hashmap.h"

struct machine;
struct perf_sample;
union perf_event;

/* The processes for which only synthesized events have been seen so far. */
struct lazy_tasks {
	struct machine *machine;
	/* Maps a pid to a strbuf with those events. */
	struct hashmap events;
};

void lazy_tasks__init(struct lazy_tasks *lazy, struct machine *machine);
void lazy_tasks__exit(struct lazy_tasks *lazy);
void lazy_tasks__load(struct lazy_tasks *lazy, pid_t pid);
int lazy_tasks__process(struct lazy_tasks *lazy, union perf_event *event,
			struct perf_sample *sample, struct machine *machine);

#endif /* __PERF_LAZY_TASKS_H */
