/* SPDX-License-Identifier: GPL-2.0 */
/* Read the memory of a running process. What is read may be anything, and may be half changed. */
#ifndef __PERF_RUNTIME_MEMORY_H
#define __PERF_RUNTIME_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

struct runtime_line;
struct runtime_probe;

struct runtime_memory {
	int fd;
	/* The owner counts this up as time passes. Nothing is cached from one round to the next. */
	u64 round;
	/* The last round in which the process was seen to answer, and in which it did not. */
	u64 answered, silent;
	struct runtime_probe *probe;
	struct runtime_line *lines;
};

void runtime_memory__init(struct runtime_memory *memory, int fd);
void runtime_memory__exit(struct runtime_memory *memory);
void runtime_memory__forget(struct runtime_memory *memory);
bool runtime_memory__read(struct runtime_memory *memory, void *to, size_t size, u64 address);
bool runtime_memory__read_cached(struct runtime_memory *memory, void *to, size_t size, u64 address);
u64 runtime_memory__number(struct runtime_memory *memory, u64 address, size_t size);
void runtime_memory__text(struct runtime_memory *memory, char *to, size_t size, u64 address);

#endif /* __PERF_RUNTIME_MEMORY_H */
