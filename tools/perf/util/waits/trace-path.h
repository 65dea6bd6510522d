/* SPDX-License-Identifier: GPL-2.0 */
/* The track of the critical path. It has the turns, and beneath each what its thread did. */
#ifndef __PERF_WAITS_TRACE_PATH_H
#define __PERF_WAITS_TRACE_PATH_H

#include "waits/sieve.h"
#include "waits/trace-json.h"

/* No pid or tid is as large, so tracks that need an id of their own count from here. */
#define WAITS_SPARE_ID	(4 << 20)

struct waits_path_track {
	struct waits_json *json;
	struct waits_model *model;
	struct waits_track track;
	/* A spool of struct turn, latest first. */
	struct waits_spool turns;
	/* For each thread of the model, its earliest turn that is still to be filled in. */
	struct turn *pending;
};

int waits_path_track__init(struct waits_path_track *path, struct waits_sieve *sieve,
			   const struct waits_thread *end, struct waits_json *json);
void waits_path_track__exit(struct waits_path_track *path);
void waits_path_track__offer(struct waits_path_track *path, const struct waits_thread *thread,
			     struct waits_span span, const struct waits_slice *slice);

#endif /* __PERF_WAITS_TRACE_PATH_H */
