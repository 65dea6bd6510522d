/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_UTIL_OFF_CPU_SAMPLE_H
#define PERF_UTIL_OFF_CPU_SAMPLE_H

struct evlist;
struct perf_sample;
union perf_event;

int off_cpu_sample__parse(struct perf_sample *sample);
void off_cpu_sample__swap(struct evlist *evlist, union perf_event *event);

const char *off_cpu_state__name(unsigned int state);

#endif /* PERF_UTIL_OFF_CPU_SAMPLE_H */
