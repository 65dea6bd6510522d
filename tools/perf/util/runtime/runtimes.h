/* SPDX-License-Identifier: GPL-2.0 */
/*
 * perf record --runtimes: find the processes that run Python, Java or Go, and put their own
 * functions into the callchains. The unwinding thread makes these calls. Without that option
 * it passes a NULL struct runtimes. Those that return an int return 0 or -ENOMEM.
 */
#ifndef __PERF_RUNTIME_RUNTIMES_H
#define __PERF_RUNTIME_RUNTIMES_H

#include "runtime/runtime.h"

struct live_tasks;
struct perf_sample;
struct runtimes;

struct runtimes *runtimes__new(struct live_tasks *tasks, struct runtime_watcher watcher,
			       struct strbuf *output);
void runtimes__delete(struct runtimes *runtimes);

/* @event may be of any type, and the tasks have seen it. Any one thread may call this. */
int runtimes__track(struct runtimes *runtimes, const union perf_event *event);

int runtimes__begin_round(struct runtimes *runtimes);
int runtimes__end_round(struct runtimes *runtimes);
int runtimes__end_file(struct runtimes *runtimes);
/* In how many milliseconds there should be another round, or -1. Any thread may ask. */
int runtimes__timeout(const struct runtimes *runtimes);

static inline bool is_runtime_message(const union perf_event *event)
{
	const struct perf_event_header *header = (void *)event;

	return header->type == RUNTIME_MESSAGE_CAPTURE || header->type == RUNTIME_MESSAGE_CODE;
}

/* Take messages in the order in which they were sent. A capture then has to be sorted in. */
int runtimes__read_message(struct runtimes *runtimes, union perf_event *event);
int runtimes__add_capture(struct runtimes *runtimes, const union perf_event *event);

/* Call one of these before a dump is unwound into @stack, and runtimes__rewrite() after. */
void runtimes__see_sample(struct runtimes *runtimes, struct unwinder_stack *stack,
			  const struct perf_sample *sample, bool is_waker);
void runtimes__see_user_data(struct runtimes *runtimes, struct unwinder_stack *stack, u32 pid,
			     u32 tid, u64 id);
int runtimes__rewrite(struct runtimes *runtimes, struct runtime_chain *chain,
		      const struct unwinder_stack *stack);
bool runtimes__replaces_ip(struct runtimes *runtimes, u32 pid);

#endif /* __PERF_RUNTIME_RUNTIMES_H */
