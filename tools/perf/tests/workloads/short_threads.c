// SPDX-License-Identifier: GPL-2.0
/* Threads that run one after the other, each for 0.8, 0.4 and 0.7 ms in three functions. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <linux/compiler.h>
#include <linux/time64.h>
#include "../tests.h"

static unsigned long long cpu_time(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ts);
	return ts.tv_sec * NSEC_PER_SEC + ts.tv_nsec;
}

static void spin(unsigned int usecs)
{
	unsigned long long end = cpu_time() + usecs * NSEC_PER_USEC;

	while (cpu_time() < end) {
		for (int i = 0; i < 1000; i++)
			barrier();
	}
}

static noinline void short_first(void)
{
	spin(800);
}

static noinline void short_second(void)
{
	spin(400);
}

static noinline void short_third(void)
{
	spin(700);
}

static void *short_thread(void *arg)
{
	short_first();
	short_second();
	short_third();
	return arg;
}

/* The argument is the number of threads. */
static int short_threads(int argc, const char **argv)
{
	for (int left = argc ? atoi(argv[0]) : 200; left > 0; left--) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, short_thread, NULL) || pthread_join(thread, NULL))
			return 1;

		/* Without this, the threads could start in step with a CPU's clock. */
		spin(rand() % 1000);
	}
	return 0;
}

DEFINE_WORKLOAD(short_threads);
