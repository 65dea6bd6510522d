/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A function of Python, Java or Go has no address that a reader could look up in a file. So a
 * callchain has a made-up one, where nothing can be mapped, and a record gives the name.
 */
#ifndef __PERF_RUNTIME_FORMAT_H
#define __PERF_RUNTIME_FORMAT_H

#include <stdbool.h>
#include <stdio.h>
#include <linux/types.h>

union perf_event;

/* These numbers are in perf.data. */
enum runtime_kind {
	RUNTIME_PYTHON,
	RUNTIME_JAVA,
	RUNTIME_GO,
	RUNTIME_NR_KINDS
};

/* An address has the kind in its top byte, then the number of a function, and then a line. */
#define RUNTIME_FIRST_ADDRESS	(0x70ULL << RUNTIME_KIND_SHIFT)
#define RUNTIME_KIND_SHIFT	56
#define RUNTIME_LINE_BITS	24
#define RUNTIME_LINE_MASK	((1ULL << RUNTIME_LINE_BITS) - 1)

static inline u64 runtime_address(enum runtime_kind kind, u32 number)
{
	return RUNTIME_FIRST_ADDRESS + ((u64)kind << RUNTIME_KIND_SHIFT) +
	       ((u64)number << RUNTIME_LINE_BITS);
}

static inline u64 runtime_address__kind(u64 address)
{
	return (address - RUNTIME_FIRST_ADDRESS) >> RUNTIME_KIND_SHIFT;
}

static inline bool is_runtime_address(u64 address)
{
	return runtime_address__kind(address) < RUNTIME_NR_KINDS;
}

/* The line 0 is an unknown one. The highest is not used. */
static inline u64 runtime_address__at_line(u64 function, s64 line)
{
	return line > 0 && (u64)line < RUNTIME_LINE_MASK ? function | line : function;
}

/* The room for a name or a path. Longer ones are cut. */
#define RUNTIME_TEXT_SIZE	1024

struct runtime_function {
	u64 address;
	char name[RUNTIME_TEXT_SIZE];
	char file[RUNTIME_TEXT_SIZE];
};

/* The most bytes that runtime_function__build() writes. */
#define RUNTIME_FUNCTION_RECORD_SIZE	(48 + 2 * RUNTIME_TEXT_SIZE)

void runtime_function__build(union perf_event *event, u64 address, const char *name,
			     const char *file);
int runtime_function__parse(const union perf_event *event, struct runtime_function *function);
int runtime_function__redact(union perf_event *event);

/* The flags of a record of goroutines. What their code does is read from its calls. */
enum goroutine_flag {
	GOROUTINE_MAIN		= 1 << 0,
	/* One of the frames is after a Lock(), and before the next Unlock(). */
	GOROUTINE_HOLDS_LOCK	= 1 << 1,
	/* One of them is after a receive from a channel. */
	GOROUTINE_HAS_RECEIVED	= 1 << 2,
};

int goroutines__nr_frames(const union perf_event *event);

size_t runtime__fprintf_event(const union perf_event *event, FILE *fp);

#endif /* __PERF_RUNTIME_FORMAT_H */
