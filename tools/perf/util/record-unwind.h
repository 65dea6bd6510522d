/* SPDX-License-Identifier: GPL-2.0 */
/* What perf record does for DWARF stacks: holding their files, and setting up --unwind. */
#ifndef __PERF_RECORD_UNWIND_H
#define __PERF_RECORD_UNWIND_H

#include <stdbool.h>
#include <linux/types.h>

#include "runtime/message.h"

struct evlist;
struct live_unwinder;
struct option;
struct perf_session;
struct record_opts;

/* perf has to see a new mapping this soon, while its process is probably still alive. */
#define HOLD_FILES_POLL_MS	100

struct record_unwind {
	bool enabled;
	/* Do without --unwind where it cannot work. */
	bool automatic;
	u64 queue_size;
	/* For --runtimes, which is off in the end unless @enabled. */
	bool runtimes;
	struct runtime_watcher watcher;
};

int record_unwind__parse_option(const struct option *opt, const char *str, int unset);
int record_unwind__check(struct record_unwind *unwind, struct evlist *evlist,
			 const struct record_opts *opts);
struct live_unwinder *record_unwind__start(const struct record_unwind *unwind,
					   struct perf_session *session, struct evlist *evlist,
					   bool wants_hits);

int evlist__hold_files(struct evlist *evlist);

#endif /* __PERF_RECORD_UNWIND_H */
