// SPDX-License-Identifier: GPL-2.0
/* Check which kinds of incomplete stack cause a warning. */
#include <stdio.h>
#include <stdlib.h>

#include "debug.h"
#include "sample.h"
#include "tests.h"
#include "unwinder/stats.h"

#define NR_SAMPLES	10000

/* Whether a warning is printed at @verbosity if @nr of the stacks have this @end. */
static bool warns(enum stack_end end, int nr, int verbosity)
{
	FILE *old_file = debug_file(), *file = tmpfile();
	int old_verbose = verbose;
	struct perf_sample sample;
	bool said;

	if (!file)
		abort();

	perf_sample__init(&sample, /*all=*/true);
	for (int i = 0; i < NR_SAMPLES; i++) {
		sample.time = i + 1;
		unwinder_stats__count_marked(/*thread=*/NULL, &sample);
		unwinder_stats__count(&sample, i < nr ? end : STACK_END__WHOLE, /*last=*/NULL);
	}
	perf_sample__exit(&sample);

	debug_set_file(file);
	verbose = verbosity;
	unwinder_stats__report(/*env=*/NULL, /*least=*/0);
	verbose = old_verbose;
	debug_set_file(old_file);

	said = ftell(file) > 0;
	fclose(file);
	return said;
}

static int test__unwinder_stats(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	TEST_ASSERT_VAL("a few that were not deferred", !warns(STACK_END__DUMP_INLINE, 99, 0));
	TEST_ASSERT_VAL("1% of them", warns(STACK_END__DUMP_INLINE, 100, 0));
	TEST_ASSERT_VAL("one with -v", warns(STACK_END__DUMP_INLINE, 1, 1));
	TEST_ASSERT_VAL("a few without a caller", !warns(STACK_END__BAD_FRAME, 9, 0));
	TEST_ASSERT_VAL("0.1% of them", warns(STACK_END__BAD_FRAME, 10, 0));
	TEST_ASSERT_VAL("one that has a remedy", warns(STACK_END__DUMP_SIZE, 1, 0));
	return TEST_OK;
}

DEFINE_SUITE("Warnings about unwinding", unwinder_stats);
