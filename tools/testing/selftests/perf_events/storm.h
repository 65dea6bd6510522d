/* SPDX-License-Identifier: GPL-2.0 */
/* Tasks that fork, exec and exit at random, and random calls on their off-CPU events. */
#ifndef SELFTESTS_PERF_EVENTS_STORM_H
#define SELFTESTS_PERF_EVENTS_STORM_H

#include "off_cpu.h"
#include "random.h"

static void __attribute__((constructor)) exit_at_once(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "--exit"))
		_exit(0);
}

static inline void *exec_self(void *unused)
{
	execl("/proc/self/exe", "storm", "--exit", NULL);
	_exit(1);
}

static inline void storm_of_tasks(void)
{
	pid_t pid = fork();
	pthread_t thread;

	if (!pid) {
		if (one_in(3) && !pthread_create(&thread, NULL, exec_self, NULL))
			pause();
		if (one_in(2))
			exec_self(NULL);
		_exit(0);
	}

	if (pid > 0 && one_in(4))
		kill(pid, SIGKILL);
	wait(NULL);
}

static inline void use_at_random(struct __test_metadata *_metadata, int fd)
{
	__u64 period = one_in(2) ? odd_value() : below(10 * MSEC);

	switch (below(6)) {
	case 0:
	case 1:
		enable(_metadata, fd);
		break;
	case 2:
		disable(_metadata, fd);
		break;
	case 3:
		ASSERT_TRUE(!ioctl(fd, PERF_EVENT_IOC_PERIOD, &period) || errno == EINVAL);
		break;
	case 4:
		ASSERT_EQ(ioctl(fd, PERF_EVENT_IOC_RESET, 0), 0);
		break;
	}

	/* A wait that is taken off twice would make it negative. */
	ASSERT_GE((__s64)count_of(_metadata, fd), 0);
}

#endif /* SELFTESTS_PERF_EVENTS_STORM_H */
