/* SPDX-License-Identifier: GPL-2.0 */
/* Turn the addresses in a sample into a stack of names, which outlives the session. */
#ifndef __PERF_WAITS_RESOLVE_H
#define __PERF_WAITS_RESOLVE_H

#include "waits/stack.h"

struct addr_location;
struct callchain_cursor;
struct machine;
struct perf_sample;
struct thread;

struct waits_resolver {
	struct waits_pool *pool;
	struct waits_frame *frames;
	struct waits_known_frame *known;
};

int waits_resolver__init(struct waits_resolver *resolver, struct waits_pool *pool);
void waits_resolver__exit(struct waits_resolver *resolver);

/* These return NULL if nothing is known. If memory runs out, they also set pool->failed. */
const struct waits_stack *waits_resolver__stack(struct waits_resolver *resolver,
						struct thread *thread, struct perf_sample *sample,
						enum waits_need call_need);
const char *waits_resolver__site(struct waits_resolver *resolver,
				 const struct callchain_cursor *cursor);
const char *waits_resolver__name(struct waits_resolver *resolver, const struct addr_location *al);
const struct waits_stack *waits_resolver__function(struct waits_resolver *resolver,
						   struct machine *machine, u64 addr);
const struct waits_stack *waits_resolver__goroutine(struct waits_resolver *resolver,
						    struct machine *machine, const __u64 *ips,
						    u32 nr);

#endif /* __PERF_WAITS_RESOLVE_H */
