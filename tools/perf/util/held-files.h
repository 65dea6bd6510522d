/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keep the programs and libraries that are mapped during a recording, while their
 * processes live. By its end, one may have been deleted or replaced, or have gone
 * with its container.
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
