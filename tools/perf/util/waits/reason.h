/* SPDX-License-Identifier: GPL-2.0 */
/* A reason says in the user's terms why a thread was held back, and what to do about it. */
#ifndef __PERF_WAITS_REASON_H
#define __PERF_WAITS_REASON_H

#include <stdbool.h>
#include <linux/types.h>

enum waits_reason {
	WAITS_REASON_NONE,
	/* The kernel's frames tell these. Of several on one stack, the first one here wins. */
	WAITS_REASON_MEMORY_LIMIT,
	WAITS_REASON_COMPACTION,
	WAITS_REASON_RECLAIM,
	WAITS_REASON_DIRTY,
	WAITS_REASON_IO_LIMIT,
	WAITS_REASON_JOURNAL,
	WAITS_REASON_SWAP,
	WAITS_REASON_MMAP_LOCK,
	WAITS_REASON_FILE_FAULT,
	WAITS_REASON_RCU,
	WAITS_REASON_FILE_SERVER,
	/* A runtime's frames tell these. */
	WAITS_REASON_GARBAGE,
	WAITS_REASON_SAFEPOINT,
	/* The waits themselves tell these. */
	WAITS_REASON_CPU_LIMIT,
	WAITS_REASON_INVERSION,
	WAITS_REASON_NAGLE,
	WAITS_REASON_STOPPED,
	WAITS_NR_REASONS
};

struct waits_reason_text {
	/* For a thread that waits, and for one that runs. The second may be NULL. */
	const char *waiting, *running;
	const char *remedy;
	/* The wait is for a disk, whatever ends it. */
	bool is_disk;
};

enum waits_reason waits_reason__of(const char * const *frames, u32 nr);
const struct waits_reason_text *waits_reason__text(enum waits_reason reason);

#endif /* __PERF_WAITS_REASON_H */
