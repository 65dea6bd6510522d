/* SPDX-License-Identifier: GPL-2.0 */
/* The critical path is the series of threads whose work led to a thread's end. */
#ifndef __PERF_WAITS_PATH_H
#define __PERF_WAITS_PATH_H

#include "waits/chain.h"

struct waits_path {
	struct waits_span span;
	/* The earliest comes first. Between two legs there may be turns that covered no tick. */
	struct waits_leg *legs;
	size_t nr;
	/* Before this time the path is a guess, as too many steps after it were lost. */
	u64 sure_from;
};

bool waits_path__is_command(const struct waits_model *model, const struct waits_thread *thread);
const struct waits_thread *waits_path__thread(const struct waits_model *model, u32 tid);
struct waits_span waits_path__span(const struct waits_model *model, const struct waits_thread *end);

int waits_path__init(struct waits_path *path, const struct waits_model *model,
		     const struct waits_thread *end);
void waits_path__exit(struct waits_path *path);
bool waits_path__moves_on(const struct waits_path *path, const struct waits_thread *thread,
			  const struct waits_wait *wait);
int waits_path(const struct waits_thread *end, struct waits_chains *chains);

#endif /* __PERF_WAITS_PATH_H */
