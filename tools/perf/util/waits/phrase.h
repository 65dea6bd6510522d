/* SPDX-License-Identifier: GPL-2.0 */
/* Put times, places, threads and causes into words. None of these prints a newline. */
#ifndef __PERF_WAITS_PHRASE_H
#define __PERF_WAITS_PHRASE_H

#include <stdio.h>

#include "waits/summary.h"

#define WAITS_TIME_SIZE		24
#define WAITS_MISSING_SIZE	48

const char *waits_time(char buf[WAITS_TIME_SIZE], u64 ns);
const char *waits_missing(char buf[WAITS_MISSING_SIZE], const struct waits_model *model);

void waits_phrase__name(FILE *fp, const char *before, const char *name);
void waits_phrase__stack_function(FILE *fp, const struct waits_stack *stack);
void waits_phrase__function(FILE *fp, const struct waits_summary *summary,
			    const struct waits_place *place);
void waits_phrase__waiter(FILE *fp, const struct waits_summary *summary,
			  const struct waits_group *group);
void waits_phrase__culprit(FILE *fp, const struct waits_summary *summary,
			   const struct waits_group *group);
const char *waits_phrase__cause(enum waits_cause cause);
void waits_phrase__who(FILE *fp, const struct waits_summary *summary,
		       const struct waits_group *group);
void waits_phrase__process(FILE *fp, const struct waits_group *group);
void waits_phrase__through(FILE *fp, const struct waits_summary *summary,
			   const struct waits_chain *hop);
void waits_phrase__callers(FILE *fp, const struct waits_calls *calls, u32 depth, u32 nr);
void waits_phrase__stack(FILE *fp, const struct waits_stack *stack);

static inline double waits_percent(u64 part, u64 whole)
{
	return whole ? 100.0 * part / whole : 0;
}

static inline const char *waits_plural(u64 nr)
{
	return nr == 1 ? "" : "s";
}

#endif /* __PERF_WAITS_PHRASE_H */
