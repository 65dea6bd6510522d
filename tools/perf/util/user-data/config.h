/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_USER_DATA_CONFIG_H
#define __PERF_USER_DATA_CONFIG_H

#include <stdbool.h>
#include <sys/types.h>

struct callchain_param;
struct evlist;
struct evsel;
struct record_opts;

bool perf_can_defer_user_data(void);
void record_opts__config_user_data(struct record_opts *opts, struct callchain_param *callchain);
void record_opts__size_user_data_rings(struct record_opts *opts, struct evlist *evlist,
				       const struct callchain_param *callchain);

void evsel__config_user_data(struct evsel *evsel, const struct record_opts *opts);
void evlist__check_user_data(struct evlist *evlist, const struct record_opts *opts);
bool evsel__user_data_fallback(struct evsel *evsel, pid_t pid, int cpu);

#endif /* __PERF_USER_DATA_CONFIG_H */
