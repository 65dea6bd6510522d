/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A model that does not grow with the length of the recording. It keeps the outline of each
 * thread: its names, its first and last steps, its birth and exit, and the times for which
 * steps are lost. All that is about single waits and samples is in spools instead.
 */
#ifndef __PERF_WAITS_SIEVE_H
#define __PERF_WAITS_SIEVE_H

#include "waits/model.h"
#include "waits/spool.h"

struct waits_sieve {
	/* Fill this in and finish it like any other. The ids of its steps are its own. */
	struct waits_model model;
	/* All steps of threads, as they were written. That is by their ends. */
	struct waits_spool steps;
	/* The samples of these two kinds, by time, which is that of the events. */
	struct waits_spool running, sleeps;
	/* Of struct outline. */
	struct waits_pool outlines;
};

int waits_sieve__init(struct waits_sieve *sieve);
void waits_sieve__exit(struct waits_sieve *sieve);

#endif /* __PERF_WAITS_SIEVE_H */
