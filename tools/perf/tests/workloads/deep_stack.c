// SPDX-License-Identifier: GPL-2.0
/* Spend time beneath a stack of a given depth, built without frame pointers. */
#include <alloca.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <linux/compiler.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include "../tests.h"

static void spin(void)
{
	for (int i = 0; i < 100000; i++)
		barrier();
}

static void nap(void)
{
	usleep(10000);
}

static void hang(void)
{
	pause();
}

/* One system call that lasts for many sampling periods. */
static void long_read(void)
{
	const size_t size = 64 << 20;
	static char *buffer;
	int fd = open("/dev/urandom", O_RDONLY);

	buffer = buffer ?: malloc(size);
	if (read(fd, buffer, size) < 0)
		exit(1);
	close(fd);
}

static const struct {
	const char *name;
	void (*run)(void);
} activities[] = {
	{ "spin", spin },
	{ "sleep", nap },
	{ "hang", hang },
	{ "read", long_read },
};

static u64 now_ms(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * MSEC_PER_SEC + ts.tv_nsec / NSEC_PER_MSEC;
}

static noinline void deep_stack_leaf(void (*run)(void), int ms)
{
	u64 end = now_ms() + ms;

	do {
		run();
	} while (now_ms() < end);
}

/* The array is left untouched, so most of a large one is not resident. */
static noinline void deep_stack_frame(void (*run)(void), int ms, int frames, int bytes)
{
	char *array = alloca(bytes);

	if (frames > 1)
		deep_stack_frame(run, ms, frames - 1, bytes);
	else
		deep_stack_leaf(run, ms);
	asm("" : : "r" (array) : "memory");
}

static int deep_stack(int argc, const char **argv)
{
	int ms = argc > 1 ? atoi(argv[1]) : 1000;
	int frames = argc > 2 ? atoi(argv[2]) : 100;
	int bytes = argc > 3 ? atoi(argv[3]) : 2000;

	for (size_t i = 0; i < ARRAY_SIZE(activities); i++) {
		if (argc > 0 && !strcmp(argv[0], activities[i].name) && ms >= 0 && bytes >= 0) {
			deep_stack_frame(activities[i].run, ms, frames, bytes);
			return 0;
		}
	}

	fprintf(stderr, "Arguments: spin|sleep|hang|read [milliseconds [frames [bytes]]]\n");
	return 1;
}

DEFINE_WORKLOAD(deep_stack);
