/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_USER_DATA_UNWIND_H
#define __PERF_USER_DATA_UNWIND_H

#include <stdbool.h>

struct machine;
struct perf_sample;
union perf_event;

bool perf_sample__has_long_stack(const struct perf_sample *sample, const union perf_event *event);
int perf_event__unwind_user_stack(union perf_event *out, const union perf_event *event,
				  struct perf_sample *sample, struct machine *machine,
				  bool always);

#endif /* __PERF_USER_DATA_UNWIND_H */
