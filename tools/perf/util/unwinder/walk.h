/* SPDX-License-Identifier: GPL-2.0 */
/* Unwind a user stack dump by the rules that unwinder/object.h keeps. */
#ifndef __PERF_UNWINDER_WALK_H
#define __PERF_UNWINDER_WALK_H

#include <stdbool.h>
#include <linux/compiler.h>
#include <linux/types.h>

#include "unwinder/arch.h"
#include "unwinder/end.h"
#include "util/unwind.h"

struct machine;
struct map;
struct maps;
struct perf_sample;
struct thread;
struct user_data;

struct unwinder_frame {
	/* For a caller, an address in its call instruction. */
	u64 ip;
	/* Valid until the maps of the process change. It may be NULL. */
	struct map *map;
};

/* A frame in code that a runtime has generated. */
struct unwinder_cursor {
	struct unwinder_regs regs;
	/* The ip is a return address. */
	bool is_caller;
	/* The stack, and the address of its first byte. */
	const char *dump;
	u64 dump_start, dump_size;

	/* Out: what to record for the frame, innermost first. There may be nothing. */
	const u64 *frames;
	int nr_frames;
	/* Out: @regs are now those of the caller. Or else, whether the dump was too short. */
	bool stepped, ran_out;
};

/* The frames of one stack, innermost first. Zero it to begin with, and reuse it. */
struct unwinder_stack {
	struct unwinder_frame *frames;
	int nr;
	int room;
	enum stack_end end;
	/* Mark the dso of each frame as hit. All walks in the same maps must agree on this. */
	bool marks_hits;
	/* The dump's stack pointer, and the last frame pointer of a stack that is not whole. */
	u64 first_sp, last_fp;
	/* Optional: step out of generated code. Returns false if it does not know that code. */
	bool (*step_generated)(void *arg, struct unwinder_cursor *cursor);
	void *arg;

	/* Private: where a dump with this abi and mask has each register of @arch. */
	const struct unwinder_arch *arch;
	struct machine *machine;
	u64 regs_abi, regs_mask, regs_valid;
	u8 regs_index[UNWINDER_MAX_REGS];
};

#ifdef HAVE_LIBDW_SUPPORT

bool unwinder__supports(struct machine *machine);
int unwinder__walk_dump(struct unwinder_stack *stack, struct maps *maps,
			const struct user_data *dump, enum stack_end dump_end, int max_frames);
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
