// SPDX-License-Identifier: GPL-2.0
/*
 * A process to attach to. It prints "ready" and runs until it is killed. On
 * SIGUSR1 it maps the file "memfd:late" below all else, and prints "mapped".
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <linux/compiler.h>
#include <linux/kernel.h>
#include "../tests.h"

static void say(const char *line)
{
	if (write(STDOUT_FILENO, line, strlen(line)) < 0)
		_exit(1);
}

static void map_late(int signal __maybe_unused)
{
	int fd = memfd_create("late", 0);

	if (mmap((void *)0x100000, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED)
		say("mapped\n");
}

static void *target_sleep(void *unused __maybe_unused)
{
	for (;;)
		pause();
	return NULL;
}

/* Spin in libc, which lies above all the mappings that are made here. */
static void *target_spin(void *unused __maybe_unused)
{
	unsigned int seed = 0;

	for (;;)
		rand_r(&seed);
	return NULL;
}

static void *target_nap(void *unused __maybe_unused)
{
	usleep(20000);
	return NULL;
}

static void start_thread(void *(*run)(void *))
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attr, 256 << 10);
	if (pthread_create(&thread, &attr, run, NULL))
		exit(1);
}

/* The main thread leaves the work to another. */
static void *target_orphan(void *unused __maybe_unused)
{
	start_thread(target_spin);
	pthread_exit(NULL);
}

static void *target_churn(void *unused __maybe_unused)
{
	for (;;) {
		start_thread(target_nap);
		usleep(1000);
	}
	return NULL;
}

static const struct {
	const char *name;
	void *(*run)(void *unused);
} activities[] = {
	{ "sleep",	target_sleep },
	{ "spin",	target_spin },
	{ "orphan",	target_orphan },
	{ "churn",	target_churn },
};

/* Their protections alternate, so that they do not merge. */
static void make_mappings(long nr)
{
	long page = sysconf(_SC_PAGESIZE);
	char *start = mmap(NULL, (nr + 1) * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long i = 1; i <= nr; i += 2) {
		if (mprotect(start + i * page, page, PROT_READ | PROT_WRITE))
			exit(1);
	}
}

static void make_children(int nr)
{
	while (nr-- > 0) {
		if (!fork()) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			target_sleep(NULL);
		}
	}
}

static int target(int argc, const char **argv)
{
	for (size_t i = 0; argc > 0 && i < ARRAY_SIZE(activities); i++) {
		if (strcmp(argv[0], activities[i].name))
			continue;

		make_children(argc > 3 ? atoi(argv[3]) : 0);
		make_mappings(argc > 1 ? atoi(argv[1]) : 0);
		for (int threads = argc > 2 ? atoi(argv[2]) : 0; threads > 0; threads--)
			start_thread(target_sleep);

		signal(SIGUSR1, map_late);
		say("ready\n");
		activities[i].run(NULL);
	}

	fprintf(stderr, "Arguments: sleep|spin|orphan|churn [mappings [threads [children]]]\n");
	return 1;
}

DEFINE_WORKLOAD(target);
