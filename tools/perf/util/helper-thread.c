// SPDX-License-Identifier: GPL-2.0
/* Start a thread that does not get in the way of perf record's main one. */
#include "helper-thread.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>

struct start {
	void *(*run)(void *arg);
	void *arg;
	sem_t started;
};

static void *begin(void *arg)
{
	struct start *start = arg, copy = { .run = start->run, .arg = start->arg };

	/* No thread can enter a mount namespace while it shares its fs_struct with another. */
	unshare(CLONE_FS);
	sem_post(&start->started);
	return copy.run(copy.arg);
}

/* Returns 0 or a negative error. */
int helper_thread__start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
	struct start start = { .run = run, .arg = arg };
	sigset_t all, old;
	int err;

	/* Block all signals in the new thread: they must interrupt the main thread's poll(). */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);

	sem_init(&start.started, /*pshared=*/0, /*value=*/0);
	err = pthread_create(thread, /*attr=*/NULL, begin, &start);
	if (!err)
		sem_wait(&start.started);
	sem_destroy(&start.started);

	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return -err;
}
