/* SPDX-License-Identifier: GPL-2.0 */
/* The timeline: a track of slices for each thread, and one for the critical path. */
#ifndef __PERF_WAITS_TRACE_H
#define __PERF_WAITS_TRACE_H

#include "waits/model.h"
#include "waits/trace-json.h"

int waits_trace(const struct waits_model *model, const struct waits_thread *path_end,
		struct waits_json *json, FILE *fp);

#endif /* __PERF_WAITS_TRACE_H */
