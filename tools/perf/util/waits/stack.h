/* SPDX-License-Identifier: GPL-2.0 */
/* Stacks as lists of names, and which of their frames a programmer would look at. */
#ifndef __PERF_WAITS_STACK_H
#define __PERF_WAITS_STACK_H

#include <stdbool.h>
#include <linux/types.h>

#include "unwinder/end.h"
#include "waits/names.h"
#include "waits/need.h"
#include "waits/reason.h"

struct waits_pool;

#define WAITS_MAX_FRAMES	1024

/* Why a stack lacks frames or names. The values between these are those of enum stack_end. */
enum waits_flaw {
	WAITS_FLAW_NONE = STACK_END__WHOLE,
	/* Another file is now at the path of one that has no build id. */
	WAITS_FLAW_REPLACED = STACK_END__NR,
	/* The kernel has closed the thread's events. */
	WAITS_FLAW_UNSAMPLED,
	WAITS_NR_FLAWS
};

struct waits_frame {
	const char *name;
	/* As "file:line", or NULL. */
	const char *line;
	/* As from waits_runtime__flag(). It is a constant, and is not in the pool. */
	const char *flag;
	enum waits_code code;
	bool inlined, is_library;
	/* An enum waits_flaw that this frame gives its stack, and the file to blame, or NULL. */
	u8 flaw;
	/* For the innermost frame, an enum waits_need that the system call shows. */
	u8 call_need;
	const char *flawed_file;
};

/*
 * The frames of a stack that are the program's own, the outermost first. If there are none, they
 * are those of its interpreter or VM, or else the one that says most.
 */
struct waits_calls {
	/* These numbers are wide, so that there is no padding for the pool to compare. */
	u64 nr;
	struct waits_call {
		const char *function;
		u64 inlined;
	} at[];
};

/* The stack and all that it points to are kept in the pool. */
struct waits_stack {
	/* All frames, the outermost first. */
	const char * const *names;
	const struct waits_calls *calls;
	/* The last of @calls, its source line, and the runtime function that it calls. */
	const char *function;
	const char *line;
	const char *call;
	/* As in the outermost frame that has a flaw. */
	const char *flawed_file;
	u16 flaw;
	/* As in the innermost frame. */
	u16 call_need;
	u32 nr;

	/* The rest follows from those. The first stack that differs only in the kernel's frames. */
	const struct waits_stack *place;
	/* As in the first frame that has a flag. */
	const char *flag;
	/* How deep in the program it is, not counting wrappers. It is 0 within a runtime. */
	u16 nesting;
	/* An enum waits_need, an enum waits_reason, and the enum waits_words of its function. */
	u8 need, reason, words;
	/* It has no user frames. It lacks its outer frames. */
	bool in_kernel, is_cut;
	/* A VM runs the program's code here. That code has names. */
	bool is_interpreted, is_generated;
	/* It has a function of Python or Java, if only of their libraries. */
	bool is_named;
	bool takes_gil, is_go;
};

const char *waits_frames__function(const struct waits_frame *frames, u32 nr);
const struct waits_stack *waits_stack__findnew(struct waits_pool *pool,
					       const struct waits_frame *frames, u32 nr);
bool waits_stack__has(const struct waits_stack *stack, const char *function);

#endif /* __PERF_WAITS_STACK_H */
