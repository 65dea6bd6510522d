/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A place is a part of the program that the answer names: a function, together with those of its
 * callers that all of the place's stacks have in common. Which stacks make up a place depends on
 * how the time is spread over them.
 */
#ifndef __PERF_WAITS_PLACE_H
#define __PERF_WAITS_PLACE_H

#include "waits/chain.h"

#define WAITS_MAX_SHOWN	3

struct waits_place {
	/* The thread's name or command line. */
	const char *label;
	/* The hop that has most of the time. If it has no stack, the next two are 0. */
	const struct waits_hop *hop;
	/* The place is the function at this depth of the hop's calls, and nr - 1 of its callers. */
	u32 depth, nr;
	u64 ns;
};

struct waits_places {
	/* A pool of the hops that were added. */
	struct waits_pool spots;
	struct waits_place *at;
	size_t nr;
};

void waits_places__init(struct waits_places *places);
void waits_places__exit(struct waits_places *places);
void waits_places__add(struct waits_places *places, const struct waits_hop *hop, const char *label,
		       u64 ns);
int waits_places__finish(struct waits_places *places);

const struct waits_place *waits_places__of(const struct waits_places *places,
					   const struct waits_hop *hop);
int waits_places__callers(const struct waits_places *places, const struct waits_place *place,
			  u32 shown[WAITS_MAX_SHOWN]);

/* The place's function for an @index of 0, its caller for 1, and so on. */
static inline const struct waits_call *waits_place__call(const struct waits_place *place, u32 index)
{
	return &place->hop->stack->calls->at[place->depth - 1 - index];
}

#endif /* __PERF_WAITS_PLACE_H */
