/* SPDX-License-Identifier: GPL-2.0 */
/* An array in a temporary file, of which one block is in memory. */
#ifndef __PERF_WAITS_SPOOL_H
#define __PERF_WAITS_SPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

struct waits_spool {
	int fd;
	size_t item_size;
	u64 nr;
	/* The block that is in memory, and the index of its first item. */
	void *block;
	u64 first;
	bool dirty;
	/* The first error, which has already been printed. All later calls fail. */
	int err;
};

int waits_spool__init(struct waits_spool *spool, size_t item_size);
void waits_spool__exit(struct waits_spool *spool);

int waits_spool__add(struct waits_spool *spool, const void *item);
const void *waits_spool__at(struct waits_spool *spool, u64 index);

#endif /* __PERF_WAITS_SPOOL_H */
