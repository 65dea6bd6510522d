/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where goroutines wait. That comes from polls of the runtime's list, which show places and no
 * wakers, so these waits are in no chain.
 */
#ifndef __PERF_WAITS_GOROUTINES_H
#define __PERF_WAITS_GOROUTINES_H

#include <stdio.h>

#include "waits/model.h"

enum waits_go_wait {
	WAITS_GO_LOCK,
	WAITS_GO_SEND,
	WAITS_GO_TIME,
	WAITS_GO_NETWORK,
	WAITS_GO_SYSCALL,
	WAITS_GO_RECEIVE,
	/* For other goroutines to end or to signal, or for a connection. */
	WAITS_GO_IDLE,
};

struct waits_go_place {
	struct waits_go_key {
		const struct waits_calls *calls;
		const char *line, *call;
		u32 pid, flags;
	} key;
	const struct waits_thread *leader;
	const struct waits_stack *stack;
	enum waits_go_wait wait;
	/* The time of all of its goroutines, and that in which it had any. */
	u64 ns, busy_ns;
};

struct waits_goroutines {
	const struct waits_model *model;
	/* Of struct waits_go_place, the longest first. */
	struct waits_pool places;
	u64 recorded;
	/* A lock or a channel that holds goroutines up, and who is most likely behind it. */
	const struct waits_go_place *queue, *behind, *rival;
};

struct waits_filter;

int waits_goroutines__init(struct waits_goroutines *goroutines, const struct waits_model *model,
			   const struct waits_filter *filter, u64 recorded);
void waits_goroutines__exit(struct waits_goroutines *goroutines);

bool waits_goroutines__are_seen(const struct waits_goroutines *goroutines, u32 pid);
void waits_goroutines__print_queue(const struct waits_goroutines *goroutines, FILE *fp);
bool waits_goroutines__print_doubt(const struct waits_goroutines *goroutines, FILE *fp, u32 pid,
				   u64 least_ns);
void waits_goroutines__print_table(const struct waits_goroutines *goroutines, FILE *fp);

#endif /* __PERF_WAITS_GOROUTINES_H */
