/* SPDX-License-Identifier: GPL-2.0 */
/* The first paragraph of an answer: the largest part, what to do about it, and any doubt. */
#ifndef __PERF_WAITS_HEADLINE_H
#define __PERF_WAITS_HEADLINE_H

#include <stdio.h>

#include "waits/summary.h"

/* Each ends the line that the caller has begun. The caller ends the paragraph. */
void waits_headline__entry(FILE *fp, const struct waits_summary *summary);
void waits_headline__nothing(FILE *fp, const struct waits_summary *summary);
void waits_headline__job(FILE *fp, const struct waits_summary *summary, const char *job);

#endif /* __PERF_WAITS_HEADLINE_H */
