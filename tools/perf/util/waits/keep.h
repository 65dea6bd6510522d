/* SPDX-License-Identifier: GPL-2.0 */
/* --keep-slow: go through the files of a recording as they are finished, and remove the dull. */
#ifndef __PERF_WAITS_KEEP_H
#define __PERF_WAITS_KEEP_H

#include <linux/types.h>

#include "waits/pool.h"

struct waits_keeper {
	/* A round or a wait of this length is slow. */
	u64 slow_ns;
	/* Beyond this many files, the oldest is removed. */
	size_t most_files;

	/* What the stacks of earlier files have shown of each call site. */
	struct waits_pool sites;
	u64 nr_files;
	/* The file before, if it may still be wanted. Whether the next one is wanted anyway. */
	char *spare;
	bool wants_next;
	/* The oldest comes first. */
	char **kept;
	size_t nr_kept, room;
};

void waits_keeper__init(struct waits_keeper *keeper, u64 slow_ns, size_t most_files);
void waits_keeper__add(struct waits_keeper *keeper, const char *path);
void waits_keeper__exit(struct waits_keeper *keeper);

#endif /* __PERF_WAITS_KEEP_H */
