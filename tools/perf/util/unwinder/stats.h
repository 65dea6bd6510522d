/* SPDX-License-Identifier: GPL-2.0 */
/* Count the stacks that do not reach their outermost frame, and say why. */
#ifndef __PERF_UNWINDER_STATS_H
#define __PERF_UNWINDER_STATS_H

#include <stdbool.h>
#include <linux/types.h>

#include "unwinder/end.h"

struct ip_callchain;
struct map;
struct perf_env;
struct perf_sample;
struct thread;

void unwinder_stats__count(const struct perf_sample *sample, enum stack_end end, struct map *last);
enum stack_end unwinder_stats__end_of(const struct perf_sample *sample);
bool unwinder_stats__report(struct perf_env *env, u64 least);

const char *stack_end__describe(enum stack_end end);
const char *stack_end__remedy(enum stack_end end, struct perf_env *env, bool unwound);

void ip_callchain__mark_end(struct ip_callchain *user_frames, enum stack_end end);
enum stack_end ip_callchain__marked_end(const struct ip_callchain *user_frames, u64 *last_ip);
void unwinder_stats__count_unwound(enum stack_end end, struct map *last);
void unwinder_stats__count_marked(struct thread *thread, const struct perf_sample *sample);

#endif /* __PERF_UNWINDER_STATS_H */
