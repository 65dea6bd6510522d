/* SPDX-License-Identifier: GPL-2.0 */
/* How much sooner a job could end without its largest part, and what would then hold it up. */
#ifndef __PERF_WAITS_GAIN_H
#define __PERF_WAITS_GAIN_H

#include <stdio.h>

#include "waits/summary.h"

/* @summary is of the path to @end. Prints a paragraph or nothing, and returns 0 or -ENOMEM. */
int waits_gain__print(FILE *fp, const struct waits_thread *end,
		      const struct waits_summary *summary);

#endif /* __PERF_WAITS_GAIN_H */
