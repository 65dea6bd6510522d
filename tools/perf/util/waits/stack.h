/* SPDX-License-Identifier: GPL-2.0 */
/* Stacks as lists of names, and which of their frames a programmer would look at. */
#ifndef __PERF_WAITS_STACK_H
#define __PERF_WAITS_STACK_H

#include <stdbool.h>
#include <linux/types.h>

struct waits_pool;

#define WAITS_MAX_FRAMES	1024

/* Whose code a frame is. The later ones say more about the program. */
enum waits_code {
	WAITS_CODE_KERNEL,
	/* The C library, or that of a language. */
	WAITS_CODE_RUNTIME,
	/* The program's, but with no symbol. */
	WAITS_CODE_NAMELESS,
	WAITS_CODE_PROGRAM,
	/* From a perf map. The code around that is an interpreter or a virtual machine. */
	WAITS_CODE_GENERATED,
};

struct waits_frame {
	const char *name;
	/* As "file:line", or NULL. */
	const char *line;
	enum waits_code code;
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

/* All of its texts are in the pool, as it is itself. */
struct waits_stack {
	/* The program's own function, the line in it, and the runtime's function below it. */
	const char *function;
	const char *line;
	const char *call;
	/* The function above it, if that is the program's too. */
	const char *caller;
	/* The number of frames down to that function. */
	u16 depth;
	/* The enum waits_need that the names below it suggest. */
	u8 need;
	/* It has no user frame. */
	bool in_kernel;
	u32 nr;
	/* The outermost comes first. */
	const char *names[];
};

enum waits_code waits_code__of(const char *symbol, const char *file, const char *line);
const char *waits_frames__function(const struct waits_frame *frames, u32 nr);
const struct waits_stack *waits_stack__findnew(struct waits_pool *pool,
					       const struct waits_frame *frames, u32 nr);
bool waits_stack__has(const struct waits_stack *stack, const char *function);

#endif /* __PERF_WAITS_STACK_H */
