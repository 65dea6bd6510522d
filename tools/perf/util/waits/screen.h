/* SPDX-License-Identifier: GPL-2.0 */
/* Print the report or the critical path on one screen. These return 0 or -ENOMEM. */
#ifndef __PERF_WAITS_SCREEN_H
#define __PERF_WAITS_SCREEN_H

#include <stdio.h>

struct waits_chains;
struct waits_filter;
struct waits_thread;

int waits_screen__report(FILE *fp, const struct waits_filter *filter,
			 const struct waits_chains *chains);
int waits_screen__path(FILE *fp, const struct waits_thread *end, const struct waits_chains *chains);

#endif /* __PERF_WAITS_SCREEN_H */
