// SPDX-License-Identifier: GPL-2.0
#include "waits/spool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "util/debug.h"
#include "util/temp-file.h"

#define BLOCK_ITEMS	256

static int fail(struct waits_spool *spool)
{
	spool->err = -errno ?: -EIO;
	pr_err("Failed to keep a temporary file in %s: %m. Set TMPDIR to another directory.\n",
	       temp_file__directory());
	return spool->err;
}

int waits_spool__init(struct waits_spool *spool, size_t item_size)
{
	*spool = (struct waits_spool){ .fd = -1, .item_size = item_size };
	spool->block = calloc(BLOCK_ITEMS, item_size);
	if (!spool->block)
		return -ENOMEM;

	spool->fd = temp_file__open();
	return spool->fd < 0 ? fail(spool) : 0;
}

/* @spool may also be all zeros. */
void waits_spool__exit(struct waits_spool *spool)
{
	if (spool->block && spool->fd >= 0)
		close(spool->fd);
	zfree(&spool->block);
}

static void *fetch(struct waits_spool *spool, u64 index)
{
	size_t size = BLOCK_ITEMS * spool->item_size;
	u64 first = index - index % BLOCK_ITEMS;

	if (spool->err)
		return NULL;

	if (first != spool->first) {
		errno = 0;
		if ((spool->dirty &&
		     (lseek(spool->fd, spool->first * spool->item_size, SEEK_SET) < 0 ||
		      writen(spool->fd, spool->block, size) <= 0)) ||
		    (first < spool->nr &&
		     preadn(spool->fd, spool->block, size, first * spool->item_size) <= 0)) {
			fail(spool);
			return NULL;
		}
		spool->first = first;
		spool->dirty = false;
	}
	return spool->block + (index - first) * spool->item_size;
}

int waits_spool__add(struct waits_spool *spool, const void *item)
{
	void *place = fetch(spool, spool->nr);

	if (!place)
		return spool->err;

	memcpy(place, item, spool->item_size);
	spool->dirty = true;
	spool->nr++;
	return 0;
}

/* The pointer is valid until the next call. Returns NULL beyond the end, or after a failure. */
const void *waits_spool__at(struct waits_spool *spool, u64 index)
{
	return index < spool->nr ? fetch(spool, index) : NULL;
}
