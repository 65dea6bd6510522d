/* SPDX-License-Identifier: GPL-2.0 */
/* Between the payload of an off-CPU sample and struct perf_sample. */
#ifndef __PERF_OFF_CPU_SAMPLE_H
#define __PERF_OFF_CPU_SAMPLE_H

#include <stddef.h>
#include <linux/types.h>

struct evlist;
struct perf_sample;
union perf_event;

int off_cpu_sample__parse(struct perf_sample *sample);
void off_cpu_sample__swap(struct evlist *evlist, union perf_event *event);
void off_cpu_sample__set_payload(struct perf_sample *sample, __u64 *words, size_t size);

const char *off_cpu_state__name(unsigned int state);

#endif /* __PERF_OFF_CPU_SAMPLE_H */
