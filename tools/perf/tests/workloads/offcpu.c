// SPDX-License-Identifier: GPL-2.0
/*
 * Programs that sleep in known places, built without frame pointers. Each prints
 * what a profile of it should show.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <linux/compiler.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include "../tests.h"

static u64 read_ns(clockid_t clock)
{
	struct timespec ts;

	clock_gettime(clock, &ts);
	return ts.tv_sec * NSEC_PER_SEC + ts.tv_nsec;
}

/* A clock that runs only while this thread does not. */
static u64 off_cpu_clock(void)
{
	return read_ns(CLOCK_MONOTONIC) - read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static long sleeps_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* Sleeps exactly once, and returns the nanoseconds that it was off the CPU. */
static noinline u64 offcpu_wait(unsigned int usecs)
{
	long before = sleeps_so_far();
	u64 start, end;

	/* On a busy host, a guest's timer can expire before the task has left the CPU. */
	do {
		start = off_cpu_clock();
		usleep(usecs);
		end = off_cpu_clock();
	} while (usecs && sleeps_so_far() == before);

	return end - start;
}

static unsigned long long long_total, short_total;

static noinline void offcpu_long(unsigned int usecs)
{
	long_total += offcpu_wait(3 * usecs);
}

static noinline void offcpu_short(unsigned int usecs)
{
	short_total += offcpu_wait(usecs);
}

/* Two call paths that take turns to sleep, one three times as long as the other. */
static int paths(int rounds, int usecs)
{
	while (rounds--) {
		offcpu_long(usecs);
		offcpu_short(usecs);
	}
	printf("offcpu_long %llu\noffcpu_short %llu\n", long_total, short_total);
	return 0;
}

static void announce(const char *role)
{
	dprintf(STDOUT_FILENO, "%s %d %d\n", role, getpid(), gettid());
}

static pthread_t start_thread(void *(*fn)(void *), void *arg)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, fn, arg);
	if (errno) {
		perror("pthread_create");
		exit(1);
	}
	return thread;
}

static int thread_usecs;

static void *long_thread(void *rounds)
{
	announce("offcpu_long");
	for (int i = 0; i < *(int *)rounds; i++)
		offcpu_long(thread_usecs);
	return NULL;
}

static void *short_thread(void *rounds)
{
	announce("offcpu_short");
	for (int i = 0; i < *(int *)rounds; i++)
		offcpu_short(thread_usecs);
	return NULL;
}

/* The two call paths in a thread each. */
static int threads(int rounds, int usecs)
{
	pthread_t first, second;

	thread_usecs = usecs;
	first = start_thread(long_thread, &rounds);
	second = start_thread(short_thread, &rounds);
	return pthread_join(first, NULL) || pthread_join(second, NULL);
}

static pthread_barrier_t barrier;

static void *offcpu_barrier(void *unused __maybe_unused)
{
	pthread_barrier_wait(&barrier);
	offcpu_wait(1000);
	return NULL;
}

/* Many threads that wake up at once. */
static int burst(int nr, int usecs)
{
	pthread_t all[nr];

	pthread_barrier_init(&barrier, NULL, nr + 1);
	for (int i = 0; i < nr; i++)
		all[i] = start_thread(offcpu_barrier, NULL);
	offcpu_wait(usecs);
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < nr; i++)
		pthread_join(all[i], NULL);
	return 0;
}

/* With small stacks, as there are thousands. */
static pthread_t *start_threads(int nr, void *(*fn)(void *))
{
	pthread_t *all = calloc(nr, sizeof(*all));
	pthread_attr_t attr;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 256 << 10);
	for (long i = 0; i < nr; i++) {
		if (!all || pthread_create(&all[i], &attr, fn, (void *)i)) {
			fprintf(stderr, "Cannot start %d threads\n", nr);
			exit(1);
		}
	}
	return all;
}

static void join_threads(pthread_t *all, int nr)
{
	for (int i = 0; i < nr; i++)
		pthread_join(all[i], NULL);
	free(all);
}

static struct {
	pid_t tid;
	unsigned long long off_cpu;
} *reports;

static bool stop_polling;

static void *offcpu_poller(void *index)
{
	u64 start = off_cpu_clock();

	while (!READ_ONCE(stop_polling))
		offcpu_wait(100000);

	reports[(long)index].off_cpu = off_cpu_clock() - start;
	reports[(long)index].tid = gettid();
	return NULL;
}

/* The two call paths, of 5 and 15 ms, beside threads that poll every 100 ms. */
static int crowd(int nr, int rounds)
{
	pthread_t *all;

	reports = calloc(nr, sizeof(*reports));
	if (!reports)
		return 1;

	all = start_threads(nr, offcpu_poller);
	paths(rounds, 5000);
	WRITE_ONCE(stop_polling, true);
	join_threads(all, nr);

	for (int i = 0; i < nr; i++)
		printf("poller %d %llu\n", reports[i].tid, reports[i].off_cpu);
	return 0;
}

static u64 herd_total;

static noinline void offcpu_herd(void)
{
	__sync_fetch_and_add(&herd_total, offcpu_wait(thread_usecs));
}

static void *deep_thread(void *unused __maybe_unused)
{
	char frame[20 << 10];

	memset(frame, 0, sizeof(frame));
	pthread_barrier_wait(&barrier);
	offcpu_herd();
	/* Keep the compiler from optimizing the array away. */
	asm volatile("" : : "r" (frame) : "memory");
	return NULL;
}

/* Threads with 20 KiB of stack that fall asleep together, and so wake up together. */
static int herd(int nr, int usecs)
{
	thread_usecs = usecs;
	pthread_barrier_init(&barrier, NULL, nr);
	join_threads(start_threads(nr, deep_thread), nr);
	printf("offcpu_herd %llu\n", (unsigned long long)herd_total);
	return 0;
}

static noinline pid_t start_child(int usecs)
{
	/* perf is large, so thousands of fork()s would be slow. */
	pid_t pid = vfork();

	if (!pid) {
		offcpu_wait(usecs);
		_exit(0);
	}
	return pid;
}

/* Children that sleep once, one after another. */
static int children(int nr, int usecs)
{
	while (nr--) {
		pid_t pid = start_child(usecs);

		if (pid < 0 || waitpid(pid, NULL, 0) != pid)
			return 1;
	}
	return 0;
}

static void *relative(void *role)
{
	announce(role);
	offcpu_wait(20000);
	return NULL;
}

static void *sibling(void *unused __maybe_unused)
{
	announce("sibling");
	pthread_barrier_wait(&barrier);
	offcpu_wait(20000);
	return NULL;
}

/* Start a task of each kind. Two exist from the start, and the rest follow input on stdin. */
static int family(int unused1 __maybe_unused, int unused2 __maybe_unused)
{
	pthread_t early;

	announce("main");
	pthread_barrier_init(&barrier, NULL, 2);
	early = start_thread(sibling, NULL);
	getchar();
	pthread_barrier_wait(&barrier);
	pthread_join(early, NULL);
	pthread_join(start_thread(relative, (void *)"thread"), NULL);

	if (!fork()) {
		relative((void *)(fork() ? "child" : "grandchild"));
		wait(NULL);
		_exit(0);
	}
	wait(NULL);
	offcpu_wait(20000);
	puts("done");
	return 0;
}

/* Sleep, then become sleep(1). */
static int exec(int usecs, int rounds)
{
	while (rounds--)
		offcpu_short(usecs);
	printf("offcpu_short %llu\n", short_total);
	fflush(stdout);
	return execlp("sleep", "sleep", "0.01", NULL);
}

static const struct {
	const char *name;
	int (*run)(int arg1, int arg2);
	int arg1, arg2;
} scenarios[] = {
	{ "paths",	paths,		50,	10000 },
	{ "threads",	threads,	20,	5000 },
	{ "burst",	burst,		200,	200000 },
	{ "children",	children,	6000,	3000 },
	{ "family",	family,		0,	0 },
	{ "exec",	exec,		200000,	1 },
	{ "crowd",	crowd,		1000,	500 },
	{ "herd",	herd,		5000,	1000000 },
};

static int offcpu(int argc, const char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		int arg1 = argc > 1 ? atoi(argv[1]) : scenarios[i].arg1;
		int arg2 = argc > 2 ? atoi(argv[2]) : scenarios[i].arg2;

		if (argc > 0 && !strcmp(argv[0], scenarios[i].name) && arg1 >= 0 && arg2 >= 0)
			return scenarios[i].run(arg1, arg2);
	}

	fprintf(stderr, "Arguments: paths|threads|burst|children|family|exec|crowd|herd [n [n]]\n");
	return 1;
}

DEFINE_WORKLOAD(offcpu);
