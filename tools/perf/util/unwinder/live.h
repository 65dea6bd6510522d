/* SPDX-License-Identifier: GPL-2.0 */
/*
 * perf record --unwind: a thread that takes the events from the ring buffers, and gives
 * them back in time order with callchains in place of the stack dumps. Only the main
 * thread calls these functions. They print their own error messages.
 */
#ifndef __PERF_UNWINDER_LIVE_H
#define __PERF_UNWINDER_LIVE_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/compiler.h>

struct evlist;
struct live_unwinder;
struct perf_env;
union perf_event;

/* Takes whole events. If @ends_round, no later one is older. Returns 0 or a negative error. */
typedef int (*live_unwinder__write_t)(void *arg, void *events, size_t size, bool ends_round);

#ifdef HAVE_LIBDW_SUPPORT

bool live_unwinder__supported(void);
struct live_unwinder *live_unwinder__new(struct evlist *evlist, struct perf_env *env,
					 size_t max_queued);
void live_unwinder__delete(struct live_unwinder *live);

struct evlist *live_unwinder__input_events(struct live_unwinder *live);
void live_unwinder__describe(struct live_unwinder *live, union perf_event *event);
int live_unwinder__add(struct live_unwinder *live, const void *bytes, size_t size);
int live_unwinder__end_round(struct live_unwinder *live, live_unwinder__write_t write, void *arg);
int live_unwinder__flush(struct live_unwinder *live, live_unwinder__write_t write,
			 int (*drain)(void *arg), void *arg);

#else

static inline bool live_unwinder__supported(void) { return false; }

static inline struct live_unwinder *live_unwinder__new(struct evlist *evlist __maybe_unused,
						       struct perf_env *env __maybe_unused,
						       size_t max_queued __maybe_unused)
{
	return NULL;
}

static inline void live_unwinder__delete(struct live_unwinder *live __maybe_unused) { }

static inline struct evlist *live_unwinder__input_events(struct live_unwinder *live __maybe_unused)
{
	return NULL;
}

static inline void live_unwinder__describe(struct live_unwinder *live __maybe_unused,
					   union perf_event *event __maybe_unused) { }

static inline int live_unwinder__add(struct live_unwinder *live __maybe_unused,
				     const void *bytes __maybe_unused, size_t size __maybe_unused)
{
	return -1;
}

static inline int live_unwinder__end_round(struct live_unwinder *live __maybe_unused,
					   live_unwinder__write_t write __maybe_unused,
					   void *arg __maybe_unused)
{
	return -1;
}

static inline int live_unwinder__flush(struct live_unwinder *live __maybe_unused,
				       live_unwinder__write_t write __maybe_unused,
				       int (*drain)(void *arg) __maybe_unused,
				       void *arg __maybe_unused)
{
	return -1;
}

#endif

#endif /* __PERF_UNWINDER_LIVE_H */
