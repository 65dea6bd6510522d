/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The table by which a Go program prints its own tracebacks. It survives stripping, and has the
 * frame size, the inlined calls and the source line at each address. Addresses are the file's.
 */
#ifndef __PERF_UNWINDER_GO_TABLE_H
#define __PERF_UNWINDER_GO_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

struct unwinder_image;

/* No part of the file is trusted, so each is read through its bounds. */
struct go_bytes {
	const u8 *at;
	size_t size;
};

struct go_table {
	struct go_bytes names, units, files, values, functions, inline_trees;
	u64 text, nr_functions;
	/* The layout since Go 1.20. */
	bool has_start_lines;
	/* The funcID of the functions that Go leaves out of its tracebacks, or 0. */
	u8 wrapper_id;
};

struct go_function {
	u64 entry, end;
	const char *name;
	/* Go's struct _func, and all that follows it. */
	struct go_bytes raw;
	/* It has no caller. It switches stacks. */
	bool is_outermost, writes_sp;
};

struct go_frame {
	const char *name, *file;
	int line;
	bool is_wrapper;
};

/* No call is inlined deeper. */
#define GO_MAX_INLINED	32

bool go_table__is_in(const struct unwinder_image *image);
bool go_table__init(struct go_table *table, const struct unwinder_image *image);
bool go_table__find(const struct go_table *table, u64 vaddr, struct go_function *function);
bool go_table__find_name(const struct go_table *table, const char *name,
			 struct go_function *function);
int go_table__frame_size(const struct go_table *table, const struct go_function *function,
			 u64 vaddr);
int go_table__frames(const struct go_table *table, u64 vaddr,
		     struct go_frame frames[GO_MAX_INLINED]);

#endif /* __PERF_UNWINDER_GO_TABLE_H */
