/* SPDX-License-Identifier: GPL-2.0 */
/* Account for all the time of some threads, and blame each wait on what it was for. */
#ifndef __PERF_WAITS_REPORT_H
#define __PERF_WAITS_REPORT_H

#include "waits/chain.h"

struct intlist;
struct strlist;

/* Selects the time to report. A field that is 0 or NULL filters nothing out. */
struct waits_filter {
	struct strlist *comms;
	struct intlist *pids, *tids;
	/* They do not overlap. */
	const struct waits_span *times;
	int nr_times;
	/* Take the time beneath this function, running or waiting, idle or not. */
	const char *under;
	/* Take only the waits that last this long, and no running time. */
	u64 longer_than;
	/* A leg that stands for others may use the samples of those around it. */
	bool shares_samples;
	/* Take idle waits too. */
	bool all;
};

bool waits_filter__has_process(const struct waits_filter *filter,
			       const struct waits_thread *leader);
bool waits_filter__has_thread(const struct waits_filter *filter, const struct waits_thread *thread);
int waits_report__legs(const struct waits_filter *filter, const struct waits_leg *legs, size_t nr,
		       struct waits_chains *chains);
int waits_report(const struct waits_filter *filter, struct waits_chains *chains);

#endif /* __PERF_WAITS_REPORT_H */
