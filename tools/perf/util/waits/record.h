/* SPDX-License-Identifier: GPL-2.0 */
/* Build perf record's command line from the user's options, with defaults for the rest. */
#ifndef __PERF_WAITS_RECORD_H
#define __PERF_WAITS_RECORD_H

#include <stdbool.h>
#include <stddef.h>

struct option;

struct waits_record {
	/* The user's options, each as "-x", "--name", "--name=VALUE" or "--no-name". */
	char **given;
	size_t nr_given, room;
	bool failed;
	/* The caller will read perf.data, so it must not go to a pipe on standard output. */
	bool needs_file;

	/* What waits_record__complete() has made. */
	const char **argv;
	int argc;
};

struct option *waits_record__options(struct waits_record *record, const struct option *own,
				     const struct option *of_record);
const char *waits_record__given(const struct waits_record *record, const char *name);
int waits_record__complete(struct waits_record *record, int argc, const char **workload);
int waits_record__run(struct waits_record *record, int (*cmd)(int argc, const char **argv),
		      bool *recorded);
void waits_record__exit(struct waits_record *record);

#endif /* __PERF_WAITS_RECORD_H */
