// SPDX-License-Identifier: GPL-2.0
/* Sleep at the end of many different call paths, built with frame pointers. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <linux/compiler.h>
#include <linux/futex.h>
#include "../tests.h"

static int seconds;

static long sleeps_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

static noinline void offcpu_leaf(void)
{
	struct timespec ts = { .tv_sec = seconds, .tv_nsec = 50000 };
	long before = sleeps_so_far();
	int never_woken = 0;

	/*
	 * So short a timer can expire before the task has left the CPU. And
	 * unlike libc's nanosleep(), syscall() leaves the frame pointer alone.
	 */
	do {
		syscall(__NR_futex, &never_woken, FUTEX_WAIT_PRIVATE, 0, &ts);
	} while (sleeps_so_far() == before);
}

static void offcpu_fork(unsigned int path, int depth);

/* Each is a frame that tells which way the path went. */
#define DEFINE_WAY(n)							\
static noinline void offcpu_way##n(unsigned int path, int depth)	\
{									\
	offcpu_fork(path, depth);					\
}

DEFINE_WAY(0)
DEFINE_WAY(1)
DEFINE_WAY(2)
DEFINE_WAY(3)
DEFINE_WAY(4)
DEFINE_WAY(5)
DEFINE_WAY(6)
DEFINE_WAY(7)

static __always_inline void offcpu_fork(unsigned int path, int depth)
{
	static void (* const ways[])(unsigned int, int) = {
		offcpu_way0, offcpu_way1, offcpu_way2, offcpu_way3,
		offcpu_way4, offcpu_way5, offcpu_way6, offcpu_way7,
	};

	if (depth > 0)
		ways[path % 8](path / 8, depth - 1);
	else
		offcpu_leaf();
}

/* Takes the number of paths, their depth in frames, and the seconds to sleep in each. */
static int offcpu_tree(int argc, const char **argv)
{
	int paths = argc > 0 ? atoi(argv[0]) : 1;
	int depth = argc > 1 ? atoi(argv[1]) : 1;

	seconds = argc > 2 ? atoi(argv[2]) : 0;
	for (int path = 0; path < paths; path++)
		offcpu_fork(path, depth);
	return 0;
}

DEFINE_WORKLOAD(offcpu_tree);
