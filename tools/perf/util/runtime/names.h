/* SPDX-License-Identifier: GPL-2.0 */
/* Give each function an address, and write its name once into each output file. */
#ifndef __PERF_RUNTIME_NAMES_H
#define __PERF_RUNTIME_NAMES_H

#include "runtime/format.h"
#include "util/hashmap.h"

struct runtime_name;
struct strbuf;

struct runtime_names {
	struct hashmap known;
	/* By their numbers. The current file has the first @nr_written. */
	struct runtime_name **all;
	size_t nr, room, nr_written, bytes;
};

void runtime_names__init(struct runtime_names *names);
void runtime_names__exit(struct runtime_names *names);
u64 runtime_names__address(struct runtime_names *names, enum runtime_kind kind, const char *name,
			   const char *file);
int runtime_names__write(struct runtime_names *names, struct strbuf *output);

#endif /* __PERF_RUNTIME_NAMES_H */
