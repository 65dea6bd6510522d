/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Hold on to the programs and libraries that are mapped during a recording, by
 * opening them while their processes are alive. By the end of the recording, a file
 * may have been deleted or replaced, or have disappeared with its container.
 */
#ifndef __PERF_HELD_FILES_H
#define __PERF_HELD_FILES_H

struct build_id;
union perf_event;

int held_files__start(void);
void held_files__stop(void);

void held_files__add(const union perf_event *event);
int held_files__count(void);
int held_files__open(const struct build_id *bid);

#endif /* __PERF_HELD_FILES_H */
