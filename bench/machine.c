// SPDX-License-Identifier: GPL-2.0
/*
 * usage: machine PROCESSES THREADS DATA_MAPPINGS CODE_MAPPINGS
 *
 * Make that many idle processes, and threads and mappings in this one. Print
 * "ready". Then, between a SIGUSR1 and a SIGUSR2, call mmap() over and over, and
 * print the longest that one call took, in ns.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static void *idle(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static long long now(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * 1000000000LL + ts.tv_nsec;
}

static void make_processes(int nr)
{
	while (nr--) {
		pid_t pid = fork();

		if (pid < 0)
			err(1, "fork");
		if (!pid) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			idle(NULL);
		}
	}
}

static void make_threads(int nr)
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 65536);
	while (nr--) {
		if (pthread_create(&thread, &attr, idle, NULL))
			errx(1, "cannot create a thread");
	}
}

/* Their protections alternate, so they do not merge. */
static void make_data_mappings(int nr)
{
	while (nr--) {
		int prot = nr % 2 ? PROT_READ : PROT_READ | PROT_WRITE;

		if (mmap(NULL, 1, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
			err(1, "mmap");
	}
}

/* They are all of the file's first page, so they do not merge. */
static void make_code_mappings(int nr)
{
	int fd = open("/proc/self/exe", O_RDONLY);

	while (nr--) {
		if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
			err(1, "mmap");
	}
}

static long long longest_mmap(const sigset_t *signals)
{
	const struct timespec interval = { .tv_nsec = 200000 };
	long long longest = 0;

	while (sigtimedwait(signals, NULL, &interval) < 0) {
		long long start = now(), took;

		munmap(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
		took = now() - start;
		if (took > longest)
			longest = took;
	}
	return longest;
}

int main(int argc, char **argv)
{
	sigset_t signals;

	if (argc != 5)
		errx(1, "give the numbers of processes, threads, and data and code mappings");

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	make_processes(atoi(argv[1]));
	make_threads(atoi(argv[2]));
	make_data_mappings(atoi(argv[3]));
	make_code_mappings(atoi(argv[4]));
	dprintf(STDOUT_FILENO, "ready\n");

	while (sigwaitinfo(&signals, NULL) > 0)
		dprintf(STDOUT_FILENO, "%lld\n", longest_mmap(&signals));
	return 1;
}
