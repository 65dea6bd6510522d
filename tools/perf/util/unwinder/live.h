/* SPDX-License-Identifier: GPL-2.0 */
/*
 * perf record --unwind: a thread that takes the events from the ring buffers, and gives
 * them back with callchains in place of the stack dumps. Only the main thread calls these
 * functions. They print their own error messages.
 */
#ifndef __PERF_UNWINDER_LIVE_H
#define __PERF_UNWINDER_LIVE_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/compiler.h>
#include <linux/types.h>

#include "runtime/message.h"

struct evlist;
struct evsel;
struct live_unwinder;
struct perf_session;
union perf_event;

/*
 * Takes whole events, which are not all in time order. Only if @ends_round may
 * PERF_RECORD_FINISHED_ROUND follow them. Returns 0 or a negative error.
 */
typedef int (*live_unwinder__write_t)(void *arg, void *events, size_t size, bool ends_round);

/* Rewrites a sample of this @type, which then has a period and a callchain. Negative on error. */
typedef int (*live_unwinder__publish_t)(union perf_event *out, const union perf_event *event,
					u64 type, u64 regs_mask);

struct live_unwinder_options {
	struct perf_session *session;
	/* Mark the dsos of @session that are hit, and count for live_unwinder__summarize(). */
	bool summarize;
	/* The bytes that may be queued before dumps are dropped, or 0 for the default. */
	size_t max_queued;
	/* The samples of some events get a last change, in the place where they are written. */
	bool (*can_publish)(struct evsel *evsel);
	live_unwinder__publish_t publish;
	/* Add the frames of Python, Java and Go. */
	bool runtimes;
	struct runtime_watcher watcher;
	bool (*is_waker)(struct evsel *evsel);
};

#ifdef HAVE_LIBDW_SUPPORT

bool live_unwinder__supported(void);
struct live_unwinder *live_unwinder__new(struct evlist *evlist,
					 const struct live_unwinder_options *options);
void live_unwinder__delete(struct live_unwinder *live);

struct evlist *live_unwinder__input_events(struct live_unwinder *live);
void live_unwinder__describe(struct live_unwinder *live, union perf_event *event);
void live_unwinder__set_period(struct live_unwinder *live, const struct evsel *evsel, u64 time,
			       u64 period);
int live_unwinder__timeout(struct live_unwinder *live, int timeout);
int live_unwinder__add(struct live_unwinder *live, const void *bytes, size_t size);
int live_unwinder__end_round(struct live_unwinder *live, live_unwinder__write_t write, void *arg);
int live_unwinder__flush(struct live_unwinder *live, live_unwinder__write_t write,
			 int (*drain)(void *arg), void *arg);
bool live_unwinder__summarize(struct live_unwinder *live, unsigned long long *nr_samples);

#else

static inline bool live_unwinder__supported(void) { return false; }

static inline struct live_unwinder *
live_unwinder__new(struct evlist *evlist __maybe_unused,
		   const struct live_unwinder_options *options __maybe_unused)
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

static inline void live_unwinder__set_period(struct live_unwinder *live __maybe_unused,
					     const struct evsel *evsel __maybe_unused,
					     u64 time __maybe_unused, u64 period __maybe_unused) { }

static inline int live_unwinder__timeout(struct live_unwinder *live __maybe_unused, int timeout)
{
	return timeout;
}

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

static inline bool live_unwinder__summarize(struct live_unwinder *live __maybe_unused,
					    unsigned long long *nr_samples __maybe_unused)
{
	return false;
}

#endif

#endif /* __PERF_UNWINDER_LIVE_H */
