/* SPDX-License-Identifier: GPL-2.0 */
/* Stacks as lists of names, and which of their frames a programmer would look at. */
#ifndef __PERF_WAITS_STACK_H
#define __PERF_WAITS_STACK_H

#include <stdbool.h>
#include <linux/types.h>

#include "unwinder/end.h"

struct waits_pool;

#define WAITS_MAX_FRAMES	1024

/* Whose code a frame belongs to. Higher values are preferred when naming a stack. */
enum waits_code {
	WAITS_CODE_KERNEL,
	/* The C library, or the runtime of a language. */
	WAITS_CODE_RUNTIME,
	/* The program's own code, without a symbol. */
	WAITS_CODE_NAMELESS,
	WAITS_CODE_PROGRAM,
	/* Code from a perf map. The frames around it are those of an interpreter or a VM. */
	WAITS_CODE_GENERATED,
};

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
	enum waits_code code;
	/* An enum waits_flaw that this frame gives its stack, and the file to blame, or NULL. */
	u8 flaw;
	const char *flawed_file;
};

/* What a sleep was for, as far as that decides whether it was idle. */
enum waits_need {
	WAITS_NEED_OTHER,
	WAITS_NEED_LOCK,
	WAITS_NEED_BARRIER,
	/* Data, at the client's end of a connection. */
	WAITS_NEED_REPLY,
	/* A connection, or data at the server's end of one. */
	WAITS_NEED_REQUEST,
	/* The end of a thread or a child. */
	WAITS_NEED_EXIT,
};

/* The stack and all of its strings are kept in the pool. */
struct waits_stack {
	/* The program's own function, its source line, and the runtime function that it calls. */
	const char *function;
	const char *line;
	const char *call;
	/* The caller of @function, if that is the program's own code too. */
	const char *caller;
	/* As in the outermost frame that has a flaw. */
	const char *flawed_file;
	u32 flaw;
	/* The number of frames from the outermost one to @function, inclusive. */
	u16 depth;
	/* An enum waits_need, guessed from the names of @function and its callees. */
	u8 need;
	/* The stack has no user frames. */
	bool in_kernel;
	/* It is wide, so that there is no padding for the pool to compare. */
	u64 nr;
	/* The outermost comes first. */
	const char *names[];
};

enum waits_code waits_code__of(const char *symbol, const char *file, const char *line);
const char *waits_frames__function(const struct waits_frame *frames, u32 nr);
const struct waits_stack *waits_stack__findnew(struct waits_pool *pool,
					       const struct waits_frame *frames, u32 nr);
bool waits_stack__has(const struct waits_stack *stack, const char *function);

#endif /* __PERF_WAITS_STACK_H */
