/* SPDX-License-Identifier: GPL-2.0 */
/* Descendants of the -p target that started before perf attached, and so inherit no events. */
#ifndef __PERF_DESCENDANTS_H
#define __PERF_DESCENDANTS_H

#include <stdbool.h>
#include <sys/types.h>

struct evlist;

bool task_is_forbidden(pid_t pid);
void evlist__warn_descendants(struct evlist *evlist);
int evlist__add_descendants(struct evlist *evlist);
void evlist__warn_late_descendants(struct evlist *evlist);

#endif /* __PERF_DESCENDANTS_H */
