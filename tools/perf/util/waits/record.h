/* SPDX-License-Identifier: GPL-2.0 */
/* Build perf record's command line from the user's options, with defaults for the rest. */
#ifndef __PERF_WAITS_RECORD_H
#define __PERF_WAITS_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

struct option;

struct waits_record {
	/* The user's options, each as "-x", "--name", "--name=VALUE" or "--no-name". */
	char **given;
	size_t nr_given, room;
	bool failed;
	/* The caller will read perf.data, so it must not go to a pipe on standard output. */
	bool needs_file;
	/* For --keep-slow, or 0. */
	u64 keep_slow_ns;

	/* What waits_record__complete() has made. */
	const char **argv;
	int argc;
	/* With --keep-slow: the pipe for the names of finished files, and three options. */
	int names[2];
	char names_option[32], switch_option[48], output_option[32];
	unsigned long most_files;
};

struct option *waits_record__options(struct waits_record *record, const struct option *own,
				     const struct option *of_record);
const char *waits_record__given(const struct waits_record *record, const char *name);
int waits_record__complete(struct waits_record *record, int argc, const char **workload);
int waits_record__run(struct waits_record *record, int (*cmd)(int argc, const char **argv),
		      bool *recorded);
void waits_record__exit(struct waits_record *record);

#endif /* __PERF_WAITS_RECORD_H */
