// SPDX-License-Identifier: GPL-2.0
/*
 * Programs that hang, or wait in a known way, built without frame pointers. Each
 * prints the tid for each role, and those that hang then print "ready".
 */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <linux/compiler.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include "../tests.h"

#define say(...)	dprintf(STDOUT_FILENO, __VA_ARGS__)

static pthread_mutex_t locks[2] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
static pthread_barrier_t barrier;
static unsigned long long duration_ns;

static unsigned long long now(clockid_t clock)
{
	struct timespec ts;

	clock_gettime(clock, &ts);
	return ts.tv_sec * NSEC_PER_SEC + ts.tv_nsec;
}

static pthread_t start_thread(void *(*fn)(void *), const void *arg)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, fn, (void *)arg);
	if (errno) {
		perror("pthread_create");
		exit(1);
	}
	return thread;
}

/* The threads and the main one all come here before they hang. */
static void arrive(const char *role)
{
	say("%s %d\n", role, gettid());
	if (pthread_barrier_wait(&barrier))
		say("ready\n");
}

static noinline void *waits_lock_ab(void *unused __maybe_unused)
{
	pthread_mutex_lock(&locks[0]);
	arrive("ab");
	pthread_mutex_lock(&locks[1]);
	return NULL;
}

static noinline void *waits_lock_ba(void *unused __maybe_unused)
{
	pthread_mutex_lock(&locks[1]);
	arrive("ba");
	pthread_mutex_lock(&locks[0]);
	return NULL;
}

static noinline int waits_deadlock(int unused __maybe_unused)
{
	pthread_t thread;

	pthread_barrier_init(&barrier, NULL, 3);
	thread = start_thread(waits_lock_ab, NULL);
	start_thread(waits_lock_ba, NULL);
	arrive("main");
	return pthread_join(thread, NULL);
}

static noinline void *waits_for_holder(void *role)
{
	arrive(role);
	pthread_mutex_lock(&locks[0]);
	return NULL;
}

/* One thread spins with a lock held, and two wait for it. */
static noinline int waits_holder(int unused __maybe_unused)
{
	pthread_barrier_init(&barrier, NULL, 3);
	pthread_mutex_lock(&locks[0]);
	start_thread(waits_for_holder, "first");
	start_thread(waits_for_holder, "second");
	arrive("main");
	for (;;)
		barrier();
	return 0;
}

/* epoll_wait() is not restarted, so it shows if the thread has been disturbed. */
static noinline void *waits_in_epoll(void *role)
{
	struct epoll_event event;
	int fd = epoll_create1(0);

	if (strcmp(role, "late"))
		arrive(role);
	else
		say("late %d\n", gettid());

	epoll_wait(fd, &event, 1, -1);
	say("disturbed %s\n", (char *)role);
	return NULL;
}

static noinline void *waits_for_input(void *unused __maybe_unused)
{
	arrive("early");
	getchar();
	return NULL;
}

/* One thread sleeps throughout, one until there is input, and one from then on. */
static int waits_edges(int unused __maybe_unused)
{
	pthread_t early;

	pthread_barrier_init(&barrier, NULL, 3);
	start_thread(waits_in_epoll, "always");
	early = start_thread(waits_for_input, NULL);
	arrive("main");
	pthread_join(early, NULL);
	return pthread_join(start_thread(waits_in_epoll, "late"), NULL);
}

static noinline void waits_asleep(void)
{
	usleep(duration_ns / NSEC_PER_USEC);
}

static noinline void waits_uninterruptible(void)
{
	if (!vfork()) {
		waits_asleep();
		_exit(0);
	}
}

static noinline void waits_stopped(void)
{
	pid_t pid = fork();

	if (!pid) {
		say("stopped %d\n", getpid());
		raise(SIGSTOP);
		_exit(0);
	}

	waitpid(pid, NULL, WUNTRACED);
	usleep(duration_ns / NSEC_PER_USEC);
	kill(pid, SIGCONT);
	waitpid(pid, NULL, 0);
}

static int waits_states(int unused __maybe_unused)
{
	say("main %d\n", gettid());
	waits_asleep();
	waits_uninterruptible();
	waits_stopped();
	return 0;
}

/* Prints its wall time, its CPU time and its start. With @naps, it sleeps now and then. */
static noinline void *waits_busy(void *naps)
{
	unsigned long long start = now(CLOCK_MONOTONIC), cpu = now(CLOCK_THREAD_CPUTIME_ID), wall;

	do {
		for (int i = 0; i < 1000000; i++)
			barrier();
		if (naps)
			usleep(1000);
		wall = now(CLOCK_MONOTONIC) - start;
	} while (wall < duration_ns);

	cpu = now(CLOCK_THREAD_CPUTIME_ID) - cpu;
	say("busy %d %llu %llu %llu\n", gettid(), wall, cpu, start);
	return NULL;
}

static int waits_crowd(int nr)
{
	pthread_t all[nr];

	for (int i = 0; i < nr; i++)
		all[i] = start_thread(waits_busy, i % 2 ? "naps" : NULL);
	for (int i = 0; i < nr; i++)
		pthread_join(all[i], NULL);
	return 0;
}

/* waitpid() sets the task's state while it looks, though with WNOHANG it does not sleep. */
static noinline void *waits_poll(void *unused __maybe_unused)
{
	unsigned long long end = now(CLOCK_MONOTONIC) + duration_ns;
	struct rusage usage;

	while (now(CLOCK_MONOTONIC) < end) {
		for (int i = 0; i < 1000; i++)
			waitpid(-1, NULL, WNOHANG);
	}

	getrusage(RUSAGE_THREAD, &usage);
	say("poll %d %ld\n", gettid(), usage.ru_nvcsw);
	return NULL;
}

static int waits_preempted(int unused __maybe_unused)
{
	pthread_t thread = start_thread(waits_poll, NULL);

	waits_busy((void *)"naps");
	return pthread_join(thread, NULL);
}

static pid_t napper;
static bool napping;

static void move_to(pid_t tid, int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	sched_setaffinity(tid, sizeof(cpus), &cpus);
}

static noinline void *waits_mover(void *unused __maybe_unused)
{
	move_to(0, 0);
	for (;;) {
		if (__atomic_exchange_n(&napping, false, __ATOMIC_SEQ_CST))
			move_to(napper, 1);
	}
	return NULL;
}

/*
 * A task that has had more than its share of the CPU stays on the runqueue for a while after it
 * blocks. Migrate it during that time.
 */
static int waits_moved(int rounds)
{
	napper = gettid();
	say("main %d\n", napper);
	start_thread(waits_mover, NULL);
	setpriority(PRIO_PROCESS, napper, 19);

	while (rounds--) {
		move_to(0, 0);
		__atomic_store_n(&napping, true, __ATOMIC_SEQ_CST);
		waits_asleep();
	}
	return 0;
}

static const struct {
	const char *name;
	int (*run)(int nr);
} scenarios[] = {
	{ "deadlock",	waits_deadlock },
	{ "holder",	waits_holder },
	{ "edges",	waits_edges },
	{ "states",	waits_states },
	{ "crowd",	waits_crowd },
	{ "preempted",	waits_preempted },
	{ "moved",	waits_moved },
};

static int offcpu_waits(int argc, const char **argv)
{
	int ms = argc > 1 ? atoi(argv[1]) : 300;
	int nr = argc > 2 ? atoi(argv[2]) : 8;

	duration_ns = (unsigned long long)ms * NSEC_PER_MSEC;
	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		if (argc > 0 && !strcmp(argv[0], scenarios[i].name) && ms >= 0 && nr > 0)
			return scenarios[i].run(nr);
	}

	fprintf(stderr, "Arguments: deadlock|holder|edges|states|crowd|preempted|moved [ms [n]]\n");
	return 1;
}

DEFINE_WORKLOAD(offcpu_waits);
