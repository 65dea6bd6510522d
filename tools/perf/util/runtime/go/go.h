/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_RUNTIME_GO_GO_H
#define __PERF_RUNTIME_GO_GO_H

#include "runtime/runtime.h"
#include "runtime/table.h"
#include "unwinder/go-table.h"

struct go_program {
	struct runtime_process *process;
	/* Of struct go_site. */
	struct hashmap sites;

	/* For goroutines.c. The address of runtime.allgs is 0 if it was not found. */
	u64 all_goroutines, last_poll;
	u32 status_offset, next_part;
};

/* What is known of one address in the program. That of a call is one within the instruction. */
struct go_site {
	u64 ip;
	/* The bytes of its frame below the return address, or -1. */
	int frame_size;
	bool is_outermost;
	/* Bits of enum goroutine_flag, once they are needed. */
	bool has_flags;
	u8 flags;
	/* Its functions, the innermost first. Those that Go does not show are left out. */
	int nr_frames;
	u64 frames[];
};

struct go_site *go_program__site(struct go_program *program, u64 ip);

/* goroutines.c */
void go_program__find_goroutines(struct go_program *program, const struct unwinder_image *image,
				 const struct go_table *table);
int go_program__poll(struct go_program *program, struct strbuf *output);

/* calls.c */
u8 go_table__flags_at(const struct go_table *table, const struct unwinder_image *image, u64 vaddr);

#endif /* __PERF_RUNTIME_GO_GO_H */
