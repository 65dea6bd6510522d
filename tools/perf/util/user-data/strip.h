/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_USER_DATA_STRIP_H
#define __PERF_USER_DATA_STRIP_H

#include <stdbool.h>

struct evlist;
union perf_event;

void evlist__strip_user_data(struct evlist *evlist);
bool perf_event__strip_user_data(union perf_event *out, union perf_event *event,
				 struct evlist *evlist);

#endif /* __PERF_USER_DATA_STRIP_H */
