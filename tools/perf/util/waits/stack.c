// SPDX-License-Identifier: GPL-2.0
#include "waits/stack.h"

#include <string.h>

#include <linux/ctype.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "waits/pool.h"

static const char * const runtime_files[] = {
	"libc.so", "libc-2", "libpthread", "librt.so", "libdl.so", "libm.so", "ld-linux", "ld-2",
	"ld-musl", "libstdc++", "libc++", "libgcc_s", "libgomp", "libomp", "[vdso", "[vsyscall",
	NULL
};

/* Runtime functions that are linked or inlined into a C, C++, Rust or Go program. */
static const char * const runtime_symbols[] = {
	"__", "_start", "_IO_", "pthread_", "std::", "core::", "alloc::", "<std::", "<core::",
	"<alloc::", "runtime.", "runtime/", "syscall.", "sync.", "internal/", NULL
};

/* With _FORTIFY_SOURCE, glibc's wrappers are inlined from these. */
static const char * const runtime_lines[] = {
	"unistd.h:", "fcntl2.h:", "poll2.h:", "select2.h:", "socket2.h:", "stdio2.h:", "stdlib.h:",
	"string_fortified.h:", "strings_fortified.h:", "wchar2.h:", NULL
};

/* The frames that begin every stack of a thread, a system call or a kernel worker. */
static const char * const outermost_symbols[] = {
	"_start", "__libc_start", "clone", "__clone", "start_thread", "entry_", "asm_",
	"do_syscall", "x64_sys_call", "ret_from_fork", "kthread", "worker_thread", "process_",
	"el0_", "el0t_", "do_el0_", "invoke_syscall", "thread_start", NULL
};

static const struct {
	const char *part;
	enum waits_need need;
} telling_names[] = {
	{ "lll_lock_wait",		WAITS_NEED_LOCK },
	{ "pthread_mutex_",		WAITS_NEED_LOCK },
	{ "pthread_rwlock_",		WAITS_NEED_LOCK },
	{ "lock_contended",		WAITS_NEED_LOCK },
	{ "take_gil",			WAITS_NEED_LOCK },
	{ "PyEval_RestoreThread",	WAITS_NEED_LOCK },
	{ "barrier_wait",		WAITS_NEED_BARRIER },
	{ "sk_stream_wait_memory",	WAITS_NEED_REPLY },
	{ "pthread_join",		WAITS_NEED_EXIT },
	{ "pthread_clockjoin",		WAITS_NEED_EXIT },
	{ "sys_wait4",			WAITS_NEED_EXIT },
	{ "sys_waitid",			WAITS_NEED_EXIT },
};

static bool starts_with_any(const char *text, const char * const *prefixes)
{
	for (; *prefixes; prefixes++) {
		if (*text == **prefixes && strstarts(text, *prefixes))
			return true;
	}
	return false;
}

/* Classify a user frame. @symbol and @line may be NULL. The file names have no directory. */
enum waits_code waits_code__of(const char *symbol, const char *file, const char *line)
{
	if (starts_with_any(file, runtime_files) || (line && starts_with_any(line, runtime_lines)))
		return WAITS_CODE_RUNTIME;
	if (!symbol)
		return WAITS_CODE_NAMELESS;
	if (starts_with_any(symbol, runtime_symbols))
		return WAITS_CODE_RUNTIME;
	if (!strstarts(file, "perf-") || !strstr(file, ".map"))
		return WAITS_CODE_PROGRAM;

	/* Python's symbols include the source file, which identifies its standard library. */
	if (strstr(symbol, "/lib/python") && !strstr(symbol, "-packages/"))
		return WAITS_CODE_PROGRAM;
	return WAITS_CODE_GENERATED;
}

static enum waits_need need_of(const struct waits_frame *frames, u32 nr)
{
	for (u32 i = 0; i < nr; i++) {
		for (size_t j = 0; j < ARRAY_SIZE(telling_names); j++) {
			if (strstr(frames[i].name, telling_names[j].part))
				return telling_names[j].need;
		}
	}
	return WAITS_NEED_OTHER;
}

/*
 * Return the index of the program's innermost frame. If the stack has none, return that of the
 * outermost frame that is not in outermost_symbols[].
 */
static u32 own_frame(const struct waits_frame *frames, u32 nr)
{
	u32 own = 0;

	while (own + 1 < nr && frames[own].code <= WAITS_CODE_RUNTIME &&
	       starts_with_any(frames[own].name, outermost_symbols))
		own++;

	for (u32 i = own + 1; i < nr; i++) {
		if (frames[i].code >= frames[own].code && frames[i].code > WAITS_CODE_RUNTIME)
			own = i;
	}
	return own;
}

/* Return the program's own function in @frames, without adding a stack to the pool. */
const char *waits_frames__function(const struct waits_frame *frames, u32 nr)
{
	return nr ? frames[own_frame(frames, nr)].name : NULL;
}

/* Return the index of the runtime function that the program called, or @nr if there is none. */
static u32 call_frame(const struct waits_frame *frames, u32 nr)
{
	u32 call = nr;

	while (call && frames[call - 1].code <= WAITS_CODE_RUNTIME)
		call--;

	/* A frame of the runtime with no symbol is named after its file, in brackets. */
	for (; call < nr && frames[call].code == WAITS_CODE_RUNTIME; call++) {
		if (frames[call].name[0] != '[')
			return call;
	}
	return nr;
}

/*
 * Find or add the stack for @frames. The outermost frame comes first, and the names must be in
 * @pool. Returns NULL if there are no frames or too many, or if there is no memory.
 */
const struct waits_stack *waits_stack__findnew(struct waits_pool *pool,
					       const struct waits_frame *frames, u32 nr)
{
	union {
		struct waits_stack stack;
		char room[sizeof(struct waits_stack) + WAITS_MAX_FRAMES * sizeof(char *)];
	} new;
	struct waits_stack *stack = &new.stack;
	u32 own, call;
	size_t size;

	if (!nr || nr > WAITS_MAX_FRAMES)
		return NULL;

	own = own_frame(frames, nr);
	call = call_frame(frames, nr);
	*stack = (struct waits_stack){
		.function = frames[own].name,
		.line = frames[own].line ? waits_pool__text(pool, frames[own].line) : NULL,
		.call = call < nr && call > own ? frames[call].name : NULL,
		.caller = own && frames[own - 1].code >= WAITS_CODE_PROGRAM &&
			  frames[own - 1].name != frames[own].name ? frames[own - 1].name : NULL,
		.depth = own + 1,
		.need = need_of(frames + own, nr - own),
		.in_kernel = frames[0].code == WAITS_CODE_KERNEL,
		.nr = nr,
	};
	for (u32 i = 0; i < nr; i++) {
		stack->names[i] = frames[i].name;
		if (!stack->flaw) {
			stack->flaw = frames[i].flaw;
			stack->flawed_file = frames[i].flawed_file;
		}
	}

	size = sizeof(*stack) + nr * sizeof(stack->names[0]);
	return waits_pool__findnew(pool, stack, size, size);
}

/* A function's name may be followed by a compiler suffix, arguments, a version or a file. */
static bool ends_name(const char *rest)
{
	static const char * const suffixes[] = {
		".cold", ".constprop.", ".isra.", ".llvm.", ".localalias", ".lto_priv.",
		".part.", NULL
	};

	if (*rest == '.')
		return isdigit(rest[1]) || starts_with_any(rest, suffixes);

	return strchr("(<@", *rest) || (*rest == ':' && rest[1] != ':');
}

/* @name may begin with a namespace, class or package, as in "Server::" or "main.(*Server).". */
static bool is_function(const char *name, const char *function)
{
	size_t len = strlen(function);
	int nesting = 0;

	for (const char *at = name; *at && len; at++) {
		bool begins = at == name || at[-1] == '.' || at[-1] == ':';

		if (begins && !nesting && !strncmp(at, function, len) && ends_name(at + len))
			return true;

		/* The rest is a suffix or a file. */
		if (!nesting && *at != '(' && *at != '<' && ends_name(at) &&
		    (at == name || at[-1] != ':'))
			break;

		nesting += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
	}
	return false;
}

bool waits_stack__has(const struct waits_stack *stack, const char *function)
{
	for (u32 i = 0; stack && i < stack->nr; i++) {
		if (is_function(stack->names[i], function))
			return true;
	}
	return false;
}
