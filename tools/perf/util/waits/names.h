/* SPDX-License-Identifier: GPL-2.0 */
/* What the names of functions and files say, and how people read and type them. */
#ifndef __PERF_WAITS_NAMES_H
#define __PERF_WAITS_NAMES_H

#include <stdbool.h>

#define WAITS_NAME_SIZE	128

/* Whose code a frame belongs to. Higher values are preferred when naming a stack. */
enum waits_code {
	WAITS_CODE_KERNEL,
	/* The C library, or a language's runtime, interpreter or standard library. */
	WAITS_CODE_RUNTIME,
	/* The program's own code, without a symbol. */
	WAITS_CODE_NAMELESS,
	WAITS_CODE_PROGRAM,
	/* The program's own Python or Java code, or that in a perf map or a jitdump. */
	WAITS_CODE_GENERATED,
};

enum waits_code waits_code__of(const char *symbol, const char *file, const char *line);
bool waits_code__is_library(enum waits_code code, const char *symbol, const char *file,
			    const char *line);
const char *waits_runtime__flag(const char *file);
bool waits_flag__is_python(const char *flag);
const char *waits_name__shorten(const char *name, char buf[WAITS_NAME_SIZE]);
const char *waits_name__shorten_at_line(const char *name, char buf[WAITS_NAME_SIZE]);
bool waits_name__is_stub(const char *symbol);
bool waits_name__is(const char *name, const char *typed);

#endif /* __PERF_WAITS_NAMES_H */
