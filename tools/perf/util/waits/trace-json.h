/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Write slices and arrows in the Trace Event format, as they come. Times are given by the
 * model's clock. Only what falls in the recorded and chosen times is written.
 */
#ifndef __PERF_WAITS_TRACE_JSON_H
#define __PERF_WAITS_TRACE_JSON_H

#include <stdio.h>

#include "waits/model.h"

#define WAITS_JSON_START	"{\"traceEvents\":["

struct waits_track {
	/* The ids of the track in the viewer. */
	u32 pid, tid;
	const char *name;
	/* The track that has the name of its process, which may be itself or NULL. */
	struct waits_track *leader;
	const char *process_name;
	bool named, process_named;
};

/* Only the category is required. */
struct waits_slice {
	/* The slice is labelled "name [cause]". */
	const char *name, *cause;
	const char *category;
	/* If the slice is not exact, the reason why. Otherwise NULL. */
	const char *sampled;
	const struct waits_stack *stack;
	const char *state, *object, *command, *waker;
	u32 tid, waker_tid, owner, nr_samples;
};

struct waits_json {
	FILE *fp;
	const struct waits_model *model;
	/* The periods to write. They are sorted, and do not overlap. */
	struct waits_span *shown;
	size_t nr_shown;
	/* Every time in the file is a multiple of this many nanoseconds. */
	u64 grain;
	u64 nr_events, nr_slices, nr_sampled, nr_arrows;
};

int waits_json__init(struct waits_json *json, const struct waits_model *model,
		     const struct waits_span *times, int nr_times);
void waits_json__exit(struct waits_json *json);

void waits_json__begin(struct waits_json *json, FILE *fp);
void waits_json__slice(struct waits_json *json, struct waits_track *track, struct waits_span span,
		       const struct waits_slice *slice);
void waits_json__instant(struct waits_json *json, struct waits_track *track, u64 time,
			 const struct waits_slice *slice);
void waits_json__arrow(struct waits_json *json, const struct waits_track *from,
		       const struct waits_track *to, u64 time, const char *name);
void waits_json__put_first(struct waits_json *json, const struct waits_track *track);
void waits_json__end(struct waits_json *json);

#endif /* __PERF_WAITS_TRACE_JSON_H */
