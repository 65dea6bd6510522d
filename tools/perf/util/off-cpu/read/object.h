/* SPDX-License-Identifier: GPL-2.0 */
/* Put the object of a wait into words. */
#ifndef __PERF_OFF_CPU_READ_OBJECT_H
#define __PERF_OFF_CPU_READ_OBJECT_H

#include <stddef.h>
#include <stdio.h>

#include "off-cpu/format/object.h"

struct perf_sample;
struct thread;

/* Enough for all but a very long symbol. */
#define OFF_CPU_OBJECT_SIZE	256

int off_cpu_object__scnprintf(char *buf, size_t size, const struct off_cpu_object *object,
			      struct thread *thread);
bool off_cpu_object__is_lock(const struct off_cpu_object *object);
int off_cpu_sample__fprintf_object(struct perf_sample *sample, struct thread *thread, FILE *fp);
int off_cpu_sample__fprintf_hints(struct perf_sample *sample, FILE *fp);

#endif /* __PERF_OFF_CPU_READ_OBJECT_H */
