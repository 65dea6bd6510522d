/* SPDX-License-Identifier: GPL-2.0 */
/* Read the steps in a record. */
#ifndef __PERF_OFF_CPU_READ_STEPS_H
#define __PERF_OFF_CPU_READ_STEPS_H

#include <stdio.h>

#include "off-cpu/format/steps.h"

union perf_event;

int off_cpu_steps__for_each(const union perf_event *event,
			    int (*visit)(void *arg, const struct off_cpu_step *step), void *arg);
size_t off_cpu_steps__fprintf_event(const union perf_event *event, FILE *fp);

#endif /* __PERF_OFF_CPU_READ_STEPS_H */
