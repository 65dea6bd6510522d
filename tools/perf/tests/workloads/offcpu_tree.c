// SPDX-License-Identifier: GPL-2.0
/* Sleep at the end of many different call paths, built with frame pointers. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <linux/compiler.h>
#include "../tests.h"

static void offcpu_descend(unsigned int path, int depth);

static long sleeps_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

static noinline void offcpu_leaf(void)
{
	struct timespec ts = { .tv_nsec = 50000 };
	long before = sleeps_so_far();

	/*
	 * So short a timer can expire before the task has left the CPU. And
	 * unlike libc's nanosleep(), syscall() leaves the frame pointer alone.
	 */
	do {
		syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &ts, NULL);
	} while (sleeps_so_far() == before);
}

static noinline void offcpu_left(unsigned int path, int depth)
{
	offcpu_descend(path, depth);
}

static noinline void offcpu_right(unsigned int path, int depth)
{
	offcpu_descend(path, depth);
}

static noinline void offcpu_descend(unsigned int path, int depth)
{
	if (depth <= 0)
		offcpu_leaf();
	else if (path & 1)
		offcpu_left(path >> 1, depth - 1);
	else
		offcpu_right(path >> 1, depth - 1);
}

/* Takes the number of paths, and their depth in forks. A fork is two frames. */
static int offcpu_tree(int argc, const char **argv)
{
	int paths = argc > 0 ? atoi(argv[0]) : 1;
	int depth = argc > 1 ? atoi(argv[1]) : 1;

	for (int path = 0; path < paths; path++)
		offcpu_descend(path, depth);
	return 0;
}

DEFINE_WORKLOAD(offcpu_tree);
