/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_NATIVE_SOURCE_H
#define __PERF_OFF_CPU_NATIVE_SOURCE_H

#include <stdbool.h>

struct off_cpu;
struct record_opts;

bool off_cpu_native__works(void);
const char *off_cpu_native__refuses(const struct record_opts *opts);
int off_cpu_native__init(struct off_cpu *off_cpu);

#endif /* __PERF_OFF_CPU_NATIVE_SOURCE_H */
