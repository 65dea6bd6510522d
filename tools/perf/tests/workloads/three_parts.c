// SPDX-License-Identifier: GPL-2.0
/*
 * One wait of 2 s, a hundred of 2 ms and half a second of CPU time, each in a
 * function of its own. A tool that counts samples gets their order wrong.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <linux/compiler.h>
#include <linux/time64.h>
#include "../tests.h"

static noinline unsigned long long read_ns(clockid_t clock)
{
	struct timespec ts;

	clock_gettime(clock, &ts);
	return ts.tv_sec * NSEC_PER_SEC + ts.tv_nsec;
}

/* A clock that runs only while this thread does not. */
static unsigned long long off_cpu_clock(void)
{
	return read_ns(CLOCK_MONOTONIC) - read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static noinline unsigned long long one_long_wait(unsigned int msecs)
{
	unsigned long long start = off_cpu_clock();

	usleep(msecs * USEC_PER_MSEC);
	return off_cpu_clock() - start;
}

static noinline unsigned long long many_short_waits(void)
{
	unsigned long long start = off_cpu_clock();

	for (int i = 0; i < 100; i++)
		usleep(2 * USEC_PER_MSEC);
	return off_cpu_clock() - start;
}

static noinline unsigned long long spin_on_cpu(void)
{
	unsigned long long start = read_ns(CLOCK_THREAD_CPUTIME_ID), used;

	do {
		for (int i = 0; i < 200000; i++)
			asm volatile("");
		used = read_ns(CLOCK_THREAD_CPUTIME_ID) - start;
	} while (used < 500 * NSEC_PER_MSEC);

	return used;
}

/* Prints the nanoseconds that each part took. The argument is the long wait's milliseconds. */
static int three_parts(int argc, const char **argv)
{
	printf("one_long_wait %llu\n", one_long_wait(argc ? atoi(argv[0]) : 2000));
	printf("many_short_waits %llu\n", many_short_waits());
	printf("spin_on_cpu %llu\n", spin_on_cpu());
	return 0;
}

DEFINE_WORKLOAD(three_parts);
