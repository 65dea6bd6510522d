// SPDX-License-Identifier: GPL-2.0
/*
 * usage: client ADDRESS CONNECTIONS REQUESTS PAUSE_US
 * Send that many requests on each connection, and print their mean latency.
 */
#include "common.h"

static long requests, pause_us, total_us;
static const char *address;

static void *converse(void *arg)
{
	unsigned int seed = (long)arg + 1;
	int fd = connect_to(address);

	for (int i = 0; i < requests; i++) {
		long start;

		/* Uneven, or the requests would fall into step with the server's timers. */
		if (pause_us)
			usleep(pause_us / 2 + rand_r(&seed) % pause_us);
		start = now_us();
		put_byte(fd);
		if (!get_byte(fd))
			errx(1, "no reply");
		__atomic_add_fetch(&total_us, now_us() - start, __ATOMIC_RELAXED);
	}
	close(fd);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[64];
	int connections;

	if (argc != 5 || atoi(argv[2]) > 64)
		errx(2, "usage: client ADDRESS CONNECTIONS REQUESTS PAUSE_US");
	address = argv[1];
	connections = atoi(argv[2]);
	requests = atol(argv[3]);
	pause_us = atol(argv[4]);
	for (int i = 0; i < connections; i++)
		threads[i] = spawn("client", converse, i);
	for (int i = 0; i < connections; i++)
		pthread_join(threads[i], NULL);
	printf("figure_us=%ld\n", total_us / connections / requests);
	return 0;
}
