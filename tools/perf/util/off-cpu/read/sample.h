/* SPDX-License-Identifier: GPL-2.0 */
/* Convert between the payload of an off-CPU sample and struct perf_sample. */
#ifndef __PERF_OFF_CPU_SAMPLE_H
#define __PERF_OFF_CPU_SAMPLE_H

#include <stddef.h>
#include <stdio.h>
#include <linux/types.h>

struct evlist;
struct evsel;
struct machine;
struct off_cpu_wake;
struct perf_sample;
union perf_event;

int off_cpu_sample__parse(struct perf_sample *sample);
void off_cpu_sample__swap(struct evlist *evlist, union perf_event *event);

bool evsel__is_off_cpu_waker(struct evsel *evsel);
bool off_cpu_sample__wake(struct perf_sample *sample, struct off_cpu_wake *wake);
bool off_cpu_sample__stack_id(struct perf_sample *sample, u64 *stack_id);
void off_cpu_sample__fprintf_waker(struct perf_sample *sample, struct machine *machine, FILE *fp);

const char *off_cpu_state__name(unsigned int state);
const char *off_cpu_cause__name(unsigned int cause);
char *off_cpu_text(char *buf, const __u64 *words, size_t nr_words);

/* The name of the flag 1 << @bit, or NULL if @bit is beyond the flags that this perf knows. */
const char *off_cpu_flag__name(unsigned int bit);

#define OFF_CPU_FLAGS_SIZE	64
const char *off_cpu_sample__flags(const struct perf_sample *sample, char buf[OFF_CPU_FLAGS_SIZE]);

#endif /* __PERF_OFF_CPU_SAMPLE_H */
