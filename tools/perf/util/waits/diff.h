/* SPDX-License-Identifier: GPL-2.0 */
/* Say what has grown and what has shrunk between two recordings. */
#ifndef __PERF_WAITS_DIFF_H
#define __PERF_WAITS_DIFF_H

#include <stdio.h>

#include "waits/compare.h"
#include "waits/rounds.h"

enum { WAITS_BEFORE, WAITS_AFTER };

struct waits_diff {
	/* The caller sets these. Each side's chains are empty at first. */
	const struct waits_filter *filter;
	bool wants_path;
	struct waits_side {
		const char *path;
		struct waits_chains *chains;

		struct waits_rounds rounds;
		/* One of these is compared, and the other is NULL. */
		const struct waits_thread *job;
		const struct waits_service *service;
	} sides[2];

	struct waits_comparison result;
};

int waits_diff__compare(struct waits_diff *diff);
int waits_diff__print(const struct waits_diff *diff, FILE *fp);
void waits_diff__exit(struct waits_diff *diff);

#endif /* __PERF_WAITS_DIFF_H */
