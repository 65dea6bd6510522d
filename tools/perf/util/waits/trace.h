/* SPDX-License-Identifier: GPL-2.0 */
/* The timeline: read back the spools of a sieve, and write a track of slices for each thread. */
#ifndef __PERF_WAITS_TRACE_H
#define __PERF_WAITS_TRACE_H

#include "waits/sieve.h"
#include "waits/trace-json.h"

int waits_trace(struct waits_sieve *sieve, const struct waits_thread *path_end,
		struct waits_json *json, FILE *fp);

#endif /* __PERF_WAITS_TRACE_H */
