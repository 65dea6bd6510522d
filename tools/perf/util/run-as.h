/* SPDX-License-Identifier: GPL-2.0 */
/* --run-as: root records, but the workload and the files that perf makes are another user's. */
#ifndef __PERF_RUN_AS_H
#define __PERF_RUN_AS_H

#include <stdbool.h>
#include <sys/types.h>

int run_as__set(const char *user);
bool run_as__is(uid_t uid);
int run_as__become(void);
int run_as__create(const char *path, int flags, mode_t mode);

#endif /* __PERF_RUN_AS_H */
