/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Hold on to the programs and libraries that are mapped during a recording. By its end, a
 * file may have been deleted or replaced, or have disappeared with its container.
 */
#ifndef __PERF_HELD_FILES_H
#define __PERF_HELD_FILES_H

#include <stdbool.h>

struct dso_id;
union perf_event;

int held_files__start(void);
void held_files__stop(void);

void held_files__add(const union perf_event *event);
int held_files__open(const struct dso_id *id, unsigned int *version);
int held_files__copy(const struct dso_id *id);
unsigned int held_files__version(const struct dso_id *id);
unsigned int held_files__last_version(void);
bool held_files__may_keep(int fd);

#endif /* __PERF_HELD_FILES_H */
