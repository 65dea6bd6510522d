/* SPDX-License-Identifier: GPL-2.0 */
/* Chains for flame graph tools: comm;outer;...;inner;--;comm;outer;...;inner;[cause] NS */
#ifndef __PERF_WAITS_FOLDED_H
#define __PERF_WAITS_FOLDED_H

#include <stdio.h>

#include "waits/chain.h"

/* The names of a chain, one at a time. */
struct waits_names {
	const struct waits_hop *hops[WAITS_MAX_HOPS];
	int nr;
	/* 0 for the comm, then the frames, then the separator. */
	u32 at;
};

void waits_names__init(struct waits_names *names, const struct waits_chain *chain);
const char *waits_names__next(struct waits_names *names);

int waits_chains__fold(const struct waits_chains *chains, bool with_idle,
		       void (*visit)(void *arg, const struct waits_chain *chain, u64 ns),
		       void *arg);
int waits_chains__fprintf_folded(const struct waits_chains *chains, FILE *fp);

#endif /* __PERF_WAITS_FOLDED_H */
