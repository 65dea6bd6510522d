/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A sieve is a model that does not grow with the length of the recording. It keeps only an
 * outline of each thread: its names, its first and last steps, its birth and exit, and the
 * periods in which steps were lost. The individual waits and samples go to spools instead.
 */
#ifndef __PERF_WAITS_SIEVE_H
#define __PERF_WAITS_SIEVE_H

#include "waits/model.h"
#include "waits/spool.h"

struct waits_sieve {
	/* Fill this in and finish it like any other model. Its steps are renumbered. */
	struct waits_model model;
	/* All steps of threads in the order of writing, which is that of their end times. */
	struct waits_spool steps;
	/* The on-CPU and off-CPU samples in time order. They use the clock of the perf events. */
	struct waits_spool running, sleeps;
	/* A pool of struct outline. */
	struct waits_pool outlines;
};

int waits_sieve__init(struct waits_sieve *sieve);
void waits_sieve__exit(struct waits_sieve *sieve);

#endif /* __PERF_WAITS_SIEVE_H */
