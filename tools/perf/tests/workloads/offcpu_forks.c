// SPDX-License-Identifier: GPL-2.0
/*
 * On one CPU, a real-time task that forks whenever its timer wakes it, beside one
 * that forks all the time. So one often preempts the other in the middle of a fork.
 * Each child of the first is called "timely", and sleeps once.
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <linux/compiler.h>

#include "../tests.h"

#define CHILD_STACK	(64 << 10)

static int sleep_once(void *name)
{
	struct rusage usage;

	prctl(PR_SET_NAME, name);

	/* In a guest, the timer can expire before the task has left the CPU. */
	do {
		usleep(100);
		getrusage(RUSAGE_SELF, &usage);
	} while (!usage.ru_nvcsw);
	return 0;
}

static int exit_at_once(void *unused __maybe_unused)
{
	return 0;
}

/* CLONE_VM avoids copying the address space, so a preemption is more likely to hit the race. */
static pid_t start(int (*fn)(void *), const char *name)
{
	static char stack[CHILD_STACK] __aligned(16);

	return clone(fn, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, (void *)name);
}

static int offcpu_forks(int argc, const char **argv)
{
	struct sched_param param = { .sched_priority = 10 };
	int nr = argc > 0 ? atoi(argv[0]) : 1500, err;
	cpu_set_t cpus;
	pid_t other;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	signal(SIGCHLD, SIG_IGN);

	other = fork();
	while (!other)
		start(exit_at_once, NULL);

	err = other < 0 || sched_setscheduler(0, SCHED_FIFO, &param);
	while (!err && nr-- > 0) {
		usleep(100 + rand() % 200);
		err = start(sleep_once, "timely") < 0;
	}

	if (err)
		perror("offcpu_forks");
	if (other > 0)
		kill(other, SIGKILL);
	return err;
}

DEFINE_WORKLOAD(offcpu_forks);
