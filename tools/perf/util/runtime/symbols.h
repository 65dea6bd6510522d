/* SPDX-License-Identifier: GPL-2.0 */
/* For readers: a map and a dso for each runtime, with the functions that the file has named. */
#ifndef __PERF_RUNTIME_SYMBOLS_H
#define __PERF_RUNTIME_SYMBOLS_H

#include "runtime/format.h"

struct dso;
struct machine;
struct map;

int machine__add_runtime_function(struct machine *machine, const union perf_event *event);
struct map *machine__runtime_map(struct machine *machine, u64 address);
const char *dso__runtime_source(struct dso *dso, u64 address, unsigned int *line);

#endif /* __PERF_RUNTIME_SYMBOLS_H */
