// SPDX-License-Identifier: GPL-2.0
/* Entries are never removed. They go out of use with their tag, which is never given again. */
#include "unwinder/cache.h"

#include "util/maps.h"

struct unwinder_site unwinder_cache[1 << UNWINDER_CACHE_BITS];

static u64 last_tag, last_stale_tag;

/* The tag of the entries for @maps. It lasts until they change, or the cache is cleared. */
u64 unwinder_cache__tag(struct maps *maps)
{
	u64 *tag = maps__cache_tag(maps);

	if (*tag <= last_stale_tag)
		*tag = ++last_tag;
	return *tag;
}

/* Call this when rules are freed. */
void unwinder_cache__clear(void)
{
	last_stale_tag = last_tag;
}
