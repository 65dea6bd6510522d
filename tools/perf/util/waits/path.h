/* SPDX-License-Identifier: GPL-2.0 */
/* The critical path is the series of turns that led to a thread's end. See off-cpu/steps.h. */
#ifndef __PERF_WAITS_PATH_H
#define __PERF_WAITS_PATH_H

#include "waits/chain.h"

bool waits_path__is_command(const struct waits_model *model, const struct waits_thread *thread);
const struct waits_thread *waits_path__thread(const struct waits_model *model, u32 tid);
struct waits_span waits_path__span(const struct waits_model *model, const struct waits_thread *end);
u64 waits_path__origin(const struct waits_thread *thread);
int waits_path(const struct waits_thread *end, struct waits_chains *chains);

#endif /* __PERF_WAITS_PATH_H */
