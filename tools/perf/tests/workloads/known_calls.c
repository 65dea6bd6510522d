// SPDX-License-Identifier: GPL-2.0
/* Make the same system calls from the same places in each run, built with frame pointers. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <linux/compiler.h>
#include "../tests.h"

#define FAULTS	8

static int rounds = 10;

/* If libc has no frame pointers, a frame pointer walk from inside it skips these two functions. */
static noinline void known_calls_read(int fd, void *buffer, size_t size)
{
	if (read(fd, buffer, size) < 0)
		exit(1);
}

static noinline void known_calls_execv(const char **argv)
{
	execv(argv[0], (char **)argv);
}

/* A read() in which the kernel takes FAULTS page faults. */
static noinline void known_calls_faults(void)
{
	size_t size = FAULTS * sysconf(_SC_PAGESIZE);
	void *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = open("/dev/zero", O_RDONLY);

	known_calls_read(fd, buffer, size);
	close(fd);
	munmap(buffer, size);
}

static noinline void known_calls_descend(int depth)
{
	if (depth)
		known_calls_descend(depth - 1);
	else
		known_calls_faults();
}

static noinline void *known_calls_thread(void *unused __maybe_unused)
{
	for (int round = 0; round < rounds; round++)
		known_calls_descend(round % 10);
	return NULL;
}

static noinline void known_calls_exec(const char **argv)
{
	known_calls_execv(argv);
}

static int known_calls(int argc, const char **argv)
{
	pthread_t thread;

	if (argc > 0)
		rounds = atoi(argv[0]);

	if (pthread_create(&thread, NULL, known_calls_thread, NULL))
		return 1;
	known_calls_thread(NULL);
	pthread_join(thread, NULL);

	if (argc < 2)
		return 0;

	known_calls_exec(argv + 1);
	return 1;
}

DEFINE_WORKLOAD(known_calls);
