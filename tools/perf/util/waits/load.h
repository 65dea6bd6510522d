/* SPDX-License-Identifier: GPL-2.0 */
/* Read a perf.data into a model. */
#ifndef __PERF_WAITS_LOAD_H
#define __PERF_WAITS_LOAD_H

#include <stdbool.h>

#include "util/tool.h"
#include "util/util.h"

struct waits_model;
struct waits_span;

struct waits_input {
	const char *path;
	bool force;
	/* Leave out all samples, which is much faster. */
	bool steps_only;
	struct perf_debuginfod debuginfod;
	/* 1 lists all omissions. perf's thousands of debug messages start at 2. */
	int verbose;
	/* What to warn of while reading. An answer weighs the omissions itself. */
	enum perf_omissions omissions;
	/* As for perf report --time, or NULL. */
	const char *time;

	/* Output: the ranges in @time, converted to the model's clock. The caller frees them. */
	struct waits_span *times;
	int nr_times;
};

int waits_model__load(struct waits_model *model, struct waits_input *input);

#endif /* __PERF_WAITS_LOAD_H */
