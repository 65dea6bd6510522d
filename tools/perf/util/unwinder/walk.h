/* SPDX-License-Identifier: GPL-2.0 */
/* Unwind a user stack dump by the rules that unwinder/object.h keeps. */
#ifndef __PERF_UNWINDER_WALK_H
#define __PERF_UNWINDER_WALK_H

#include <stdbool.h>
#include <linux/compiler.h>
#include <linux/types.h>

#include "unwinder/end.h"
#include "util/unwind.h"

struct machine;
struct map;
struct perf_sample;
struct thread;

struct unwinder_frame {
	/* For a caller, an address in its call instruction. */
	u64 ip;
	/* A reference, or NULL. */
	struct map *map;
};

/* The frames of one stack, innermost first. Zero it to begin with, and reuse it. */
struct unwinder_stack {
	struct unwinder_frame *frames;
	int nr;
	int room;
	enum stack_end end;
};

#ifdef HAVE_LIBDW_SUPPORT

bool unwinder__supports(struct machine *machine);
int unwinder__walk(struct unwinder_stack *stack, struct thread *thread, struct perf_sample *sample,
		   int max_frames);
void unwinder_stack__exit(struct unwinder_stack *stack);

int unwinder__get_entries(unwind_entry_cb_t cb, void *arg, struct thread *thread,
			  struct perf_sample *sample, int max_stack, bool best_effort);

#else

static inline int unwinder__get_entries(unwind_entry_cb_t cb __maybe_unused,
					void *arg __maybe_unused,
					struct thread *thread __maybe_unused,
					struct perf_sample *sample __maybe_unused,
					int max_stack __maybe_unused,
					bool best_effort __maybe_unused)
{
	return 0;
}

#endif

#endif /* __PERF_UNWINDER_WALK_H */
