/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_PUBLISH_H
#define __PERF_OFF_CPU_PUBLISH_H

#include <stdbool.h>
#include <linux/perf_event.h>
#include <linux/types.h>

struct evsel;
union perf_event;

/* A published sample has these fields, even if it was recorded without them. */
#define OFF_CPU_PUBLISHED_TYPES	(PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN)

bool evsel__can_publish_off_cpu(struct evsel *evsel);
int off_cpu_sample__publish(union perf_event *out, const union perf_event *event, u64 type,
			    u64 regs_mask);

#endif /* __PERF_OFF_CPU_PUBLISH_H */
