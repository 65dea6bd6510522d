// SPDX-License-Identifier: GPL-2.0
/* Time the kernel paths that the series touches, and print the ns that each takes. */
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];
static char *self, *page;

static void system_call(void)
{
	syscall(SYS_getppid);
}

static void round_trip(void)
{
	char byte = 0;

	if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
		err(1, "pipe");
}

static void fork_and_exit(void)
{
	pid_t pid = fork();

	if (!pid)
		_exit(0);
	waitpid(pid, NULL, 0);
}

static void fork_and_exec(void)
{
	pid_t pid = fork();

	if (!pid)
		_exit(execl(self, self, "exit", NULL));
	waitpid(pid, NULL, 0);
}

static void page_fault(void)
{
	madvise(page, 1, MADV_DONTNEED);
	*page = 1;
}

static double time_of(void (*work)(void), int loops)
{
	struct timespec start, end;

	work();
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < loops; i++)
		work();
	clock_gettime(CLOCK_MONOTONIC, &end);

	return ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / loops;
}

static void start_echo(void)
{
	char byte;

	if (pipe(there) || pipe(back))
		err(1, "pipe");
	if (fork())
		return;

	close(there[1]);
	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		;
	_exit(0);
}

/* What a sample adds to a page fault. The ring is overwritten, so nobody reads it. */
static double sample_cost(__u64 more_fields)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.size = sizeof(attr),
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | more_fields,
	};
	double bare = time_of(page_fault, 20000), sampled;
	int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	size_t size = 129 * getpagesize();
	void *ring = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED)
		err(1, "perf_event_open");

	sampled = time_of(page_fault, 20000);
	munmap(ring, size);
	close(fd);
	return sampled - bare;
}

int main(int argc, char **argv)
{
	if (argc > 1)
		return 0;

	self = argv[0];
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	start_echo();

	printf("%f system call\n", time_of(system_call, 100000));
	printf("%f context switch\n", time_of(round_trip, 10000) / 2);
	printf("%f fork and exit\n", time_of(fork_and_exit, 300));
	printf("%f fork, exec and exit\n", time_of(fork_and_exec, 100));
	printf("%f plain sample\n", sample_cost(0));
	printf("%f sample with a callchain\n", sample_cost(PERF_SAMPLE_CALLCHAIN));
	return 0;
}
