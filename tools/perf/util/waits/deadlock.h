/* SPDX-License-Identifier: GPL-2.0 */
/* Find the cycles among the threads that still waited for each other as the recording ended. */
#ifndef __PERF_WAITS_DEADLOCK_H
#define __PERF_WAITS_DEADLOCK_H

#include "waits/model.h"

/* Each of the @nr sleepers waits for an object held by the next, and the last for the first. */
typedef int (*waits_deadlock_fn)(void *arg, const struct waits_sample **cycle, size_t nr);

int waits_model__deadlocks(const struct waits_model *model, waits_deadlock_fn visit, void *arg);

#endif /* __PERF_WAITS_DEADLOCK_H */
