/* SPDX-License-Identifier: GPL-2.0 */
/* Say why the slowest of a server's rounds are slow. */
#ifndef __PERF_WAITS_SLOW_H
#define __PERF_WAITS_SLOW_H

#include <stdio.h>

#include "waits/rounds.h"

int waits_rounds__check(const struct waits_rounds *rounds, const char *path);
void waits_service__print_name(const struct waits_service *service, FILE *fp);
bool waits_service__print_doubt(const struct waits_service *service, FILE *fp);

/* The caller ends each line below the title. */
#define WAITS_PERCENTILES_TITLE	"  Rounds    median       90%       99%     99.9%   slowest\n"
void waits_service__print_percentiles(const struct waits_service *service, FILE *fp);

/* These return 0 or -ENOMEM. The first leaves the extra time of the slow rounds in @chains. */
int waits_slow(const struct waits_rounds *rounds, struct waits_chains *chains);
int waits_slow__print(FILE *fp, const struct waits_rounds *rounds,
		      const struct waits_chains *chains);
int waits_slow__print_hint(FILE *fp, const struct waits_filter *filter,
			   const struct waits_summary *summary);

#endif /* __PERF_WAITS_SLOW_H */
