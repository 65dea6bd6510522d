// SPDX-License-Identifier: GPL-2.0
/* Check the ring buffer size that is chosen for stack dumps, for a range of made-up machines. */
#include <linux/kernel.h>

#include "debug.h"
#include "record.h"
#include "tests.h"

#define KB	1024ULL
#define MB	(1024 * KB)
#define GB	(1024 * MB)
#define ANY	(~0ULL)

static const struct {
	const char *name;
	u64 burst;
	int nr_rings;
	u64 memory, lockable, size;
} cases[] = {
	{ "no dumps",			200 * KB,	2,	2 * GB,		ANY,	512 * KB },
	{ "small dumps",		3 * MB,		2,	2 * GB,		ANY,	8 * MB },
	{ "large dumps",		100 * MB,	2,	2 * GB,		ANY,	16 * MB },
	{ "64 CPUs",			100 * MB,	64,	512 * GB,	ANY,	4 * MB },
	{ "256 CPUs",			100 * MB,	256,	512 * GB,	ANY,	1 * MB },
	{ "1024 CPUs",			100 * MB,	1024,	512 * GB,	ANY,	512 * KB },
	{ "little memory",		100 * MB,	16,	512 * MB,	ANY,	4 * MB },
	{ "300 threads",		100 * MB,	302,	2 * GB,		ANY,	512 * KB },
	{ "1000 threads",		100 * MB,	1002,	2 * GB,		ANY,	256 * KB },
	{ "5000 threads",		100 * MB,	5002,	2 * GB,		ANY,	128 * KB },
	{ "ulimit -l",			100 * MB,	2,	2 * GB,		8 * MB,	2 * MB },
	{ "ulimit -l, 256 CPUs",	100 * MB,	256,	512 * GB,	8 * MB,	512 * KB },
	{ "nothing to lock",		100 * MB,	2,	2 * GB,		0,	512 * KB },
};

static int test__ring_size(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct ring_limits limits = {
			.usual = 512 * KB,
			.memory = cases[i].memory,
			.lockable = cases[i].lockable,
		};
		int size = ring_limits__size(&limits, cases[i].burst, cases[i].nr_rings);

		TEST_ASSERT_EQUAL(cases[i].name, size, (int)cases[i].size);
	}
	return TEST_OK;
}

DEFINE_SUITE("Size of the rings for stack dumps", ring_size);
