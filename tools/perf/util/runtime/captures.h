/* SPDX-License-Identifier: GPL-2.0 */
/* Keep each thread's last capture for the samples that it was taken for, and for no others. */
#ifndef __PERF_RUNTIME_CAPTURES_H
#define __PERF_RUNTIME_CAPTURES_H

#include "runtime/message.h"
#include "runtime/table.h"

int runtime_captures__add(struct hashmap *captures, const struct runtime_capture *capture);
const struct runtime_capture *runtime_captures__claim(struct hashmap *captures, u32 tid, u64 id,
						      u64 time);
const struct runtime_capture *runtime_captures__claimed(struct hashmap *captures, u32 tid, u64 id);

#endif /* __PERF_RUNTIME_CAPTURES_H */
