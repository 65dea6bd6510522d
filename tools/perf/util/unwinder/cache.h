/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the unwinder has found at the addresses that it has seen lately. One table serves
 * all address spaces, as a process unwinds in one thread at a time.
 */
#ifndef __PERF_UNWINDER_CACHE_H
#define __PERF_UNWINDER_CACHE_H

#include <linux/hash.h>
#include <linux/types.h>

#define UNWINDER_CACHE_BITS	12

struct map;
struct maps;
struct unwinder_rule;

/* It holds no references, so @map and @rule may be used only if @tag is a current one. */
struct unwinder_site {
	u64 tag;
	u64 ip;
	struct map *map;
	const struct unwinder_rule *rule;
};

extern struct unwinder_site unwinder_cache[1 << UNWINDER_CACHE_BITS];

u64 unwinder_cache__tag(struct maps *maps);
void unwinder_cache__clear(void);

/* The only place where @ip can be. The children of a server have their code at the same ips. */
static inline struct unwinder_site *unwinder_cache__slot(u64 tag, u64 ip)
{
	return &unwinder_cache[hash_32(ip + tag, UNWINDER_CACHE_BITS)];
}

#endif /* __PERF_UNWINDER_CACHE_H */
