// SPDX-License-Identifier: GPL-2.0
#include "initial-state.h"

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/resource.h>

#include <linux/kernel.h>

struct variable {
	const char *name;
	const char *value;
};

static struct variable variables[] = {
	{ .name = "DEBUGINFOD_URLS" },
	{ .name = "PERF_BUILDID_DIR" },
	{ .name = "PREFIX" },
};

static struct variable path = { .name = "PATH" };
static struct rlimit nofile, memlock;
static sigset_t blocked, ignored;
static bool saved;

/* Call this first in main(). */
void initial_state__save(void)
{
	/* setenv() does not touch the strings that a process starts with. */
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		variables[i].value = getenv(variables[i].name);
	path.value = getenv(path.name);

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	sigemptyset(&ignored);
	for (int sig = 1; sig < NSIG; sig++) {
		struct sigaction action;

		if (!sigaction(sig, NULL, &action) && action.sa_handler == SIG_IGN)
			sigaddset(&ignored, sig);
	}

	saved = !getrlimit(RLIMIT_NOFILE, &nofile) && !getrlimit(RLIMIT_MEMLOCK, &memlock);
}

static void restore_variable(const struct variable *variable)
{
	if (variable->value)
		setenv(variable->name, variable->value, /*overwrite=*/1);
	else
		unsetenv(variable->name);
}

/* Call this in the workload's process, just before the exec. */
void initial_state__restore(void)
{
	if (!saved)
		return;

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		restore_variable(&variables[i]);

	setrlimit(RLIMIT_NOFILE, &nofile);
	setrlimit(RLIMIT_MEMLOCK, &memlock);

	/* perf ends its workload with SIGTERM, so that must not be ignored. */
	for (int sig = 1; sig < NSIG; sig++)
		signal(sig, sig != SIGTERM && sigismember(&ignored, sig) ? SIG_IGN : SIG_DFL);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

/* This is apart, as "./perf record perf bench" relies on perf's own directory being in PATH. */
void initial_state__restore_path(void)
{
	restore_variable(&path);
}
