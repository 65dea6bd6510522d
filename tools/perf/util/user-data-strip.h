/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_USER_DATA_STRIP_H
#define __PERF_USER_DATA_STRIP_H

#include <stdbool.h>

struct evlist;
struct machine;
struct perf_sample;
union perf_event;

void evlist__strip_user_data(struct evlist *evlist);
bool perf_event__strip_user_data(union perf_event *out, union perf_event *event,
				 struct evlist *evlist);

bool perf_sample__has_long_stack(const struct perf_sample *sample, const union perf_event *event);
int perf_event__unwind_user_stack(union perf_event *out, const union perf_event *event,
				  struct perf_sample *sample, struct machine *machine,
				  bool always);

#endif /* __PERF_USER_DATA_STRIP_H */
