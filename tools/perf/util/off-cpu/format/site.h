/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * A key for the call site at which a thread waits, cheap enough to compute for every
 * sleep.
 *
 * The key consists of the state, the system call's address and the depth of the stack.
 * Only the offsets within a page are used, which address randomisation does not change,
 * so all threads and processes of a program get the same key. Different stacks sometimes
 * have the same key. The only effect is that they share one part of the budget.
 */
#ifndef __PERF_OFF_CPU_SITE_H
#define __PERF_OFF_CPU_SITE_H

#include "payload.h"

#define SITE_OFFSET_BITS	12
#define SITE_OFFSET_MASK	((1 << SITE_OFFSET_BITS) - 1)
#define SITE_PLACE_MASK		((1 << 2 * SITE_OFFSET_BITS) - 1)

/* For all the sites of a thread that a recorder has no room for. */
#define OFF_CPU_OTHER_SITES	(~0U)

/* A stall counts as a site of its own, so a rare one keeps its stack however busy its site is. */
#define OFF_CPU_STALL_NS	8000000
#define OFF_CPU_STALL_BIT	0x80000000

static inline __u32 off_cpu_site__of_length(__u32 site, __u64 length)
{
	return length < OFF_CPU_STALL_NS ? site : site | OFF_CPU_STALL_BIT;
}

static inline __u32 site_place_of(__u64 ip, __u64 sp)
{
	return (ip & SITE_OFFSET_MASK) << SITE_OFFSET_BITS | (sp & SITE_OFFSET_MASK);
}

/* Never returns 0, because no wait has the state 0. */
static inline __u32 wait_site(__u32 place, enum off_cpu_state state)
{
	return state << (2 * SITE_OFFSET_BITS) | place;
}

static inline enum off_cpu_state site_state(__u32 site)
{
	site = (site & ~OFF_CPU_STALL_BIT) >> 2 * SITE_OFFSET_BITS;
	return site < OFF_CPU_NR_STATES ? site : OFF_CPU_UNKNOWN;
}

#endif /* __PERF_OFF_CPU_SITE_H */
