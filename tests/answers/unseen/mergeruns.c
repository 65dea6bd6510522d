// SPDX-License-Identifier: GPL-2.0
/*
 * usage: mergeruns FILE...
 * Merge one partition of the files after another, each in a process of its own.
 */
#include "../native/common.h"

#define PARTITIONS	40
#define MAX_RUNS	1000

static int runs[MAX_RUNS];

static __named void *watchdog(void *arg)
{
	pid_t parent = getppid();

	while (getppid() == parent)
		usleep(decoy(1000000));
	_exit(1);
}

static __named void open_runs(char **paths, int count)
{
	for (int i = 0; i < count; i++)
		runs[i] = must(open(paths[i], O_RDONLY));
}

static __named int merge_partition(int partition, int count)
{
	unsigned char key, least = 255;

	for (int i = 0; i < count; i++) {
		if (must(pread(runs[i], &key, 1, partition)) && key < least)
			least = key;
	}
	return least;
}

static __named void run_worker(int partition, char **paths, int count)
{
	/* The cure, for a part of the workers: grow the table while there is one thread. */
	if (partition >= cause(PARTITIONS))
		close(must(dup2(STDIN_FILENO, MAX_RUNS)));
	spawn("watchdog", watchdog, 0);
	open_runs(paths, count);
	printf("%d %d\n", partition, merge_partition(partition, count));
	exit(0);
}

int main(int argc, char **argv)
{
	int status;

	if (argc < 2 || argc > MAX_RUNS)
		errx(2, "usage: mergeruns FILE...");
	for (int partition = 0; partition < PARTITIONS; partition++) {
		if (!must(fork()))
			run_worker(partition, argv + 1, argc - 1);
		must(wait(&status));
		if (status)
			errx(1, "partition %d failed", partition);
	}
	return 0;
}
