/* SPDX-License-Identifier: GPL-2.0 */
/* The options of --off-cpu, and the attributes of its event. */
#ifndef __PERF_OFF_CPU_CONFIG_H
#define __PERF_OFF_CPU_CONFIG_H

#include <stdbool.h>

struct evsel;
struct option;
struct record_opts;

/* Samples a second on each CPU. */
#define OFF_CPU_DEFAULT_RATE	1000
#define OFF_CPU_MAX_RATE	1000000

int off_cpu__parse_rate(const struct option *opt, const char *str, int unset);
int off_cpu__parse_wakers(const struct option *opt, const char *str, int unset);
int off_cpu__check_options(const struct record_opts *opts, bool off_cpu);
void evsel__config_off_cpu(struct evsel *evsel, const struct record_opts *opts);
void evsel__config_off_cpu_waker(struct evsel *evsel, const struct record_opts *opts);

#endif /* __PERF_OFF_CPU_CONFIG_H */
