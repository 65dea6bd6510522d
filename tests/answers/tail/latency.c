// SPDX-License-Identifier: GPL-2.0
/*
 * usage: latency ADDRESS CONNECTIONS REQUESTS THINK_US [COMMAND EVERY RARE_COMMAND]
 *
 * The connections take turns, so no request queues behind another. With 0 connections, each
 * request opens its own. A request is one byte, or else a line with the command. The rare command
 * has a connection to itself.
 */
#include "../native/common.h"

#define MAX_CONNECTIONS	16

static void ask(int fd, const char *command)
{
	char text[256] = "x";
	ssize_t got;

	if (command)
		snprintf(text, sizeof(text), "%s\r\n", command);
	must(write(fd, text, strlen(text)));

	/* Every reply is small, and is sent in one piece. An error of redis begins with a dash. */
	got = must(read(fd, text, sizeof(text)));
	if (!got || text[0] == '-')
		errx(1, "a bad reply: %.*s", (int)got, text);
}

static int ascending(const void *left, const void *right)
{
	long a = *(const long *)left, b = *(const long *)right;

	return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
	long connections, requests, think_us, every = 0, *took;
	int fds[MAX_CONNECTIONS], rare_fd = -1;
	const char *command = NULL;
	unsigned int seed = 1;

	if (argc != 5 && argc != 8)
		errx(2, "give ADDRESS CONNECTIONS REQUESTS THINK_US [COMMAND EVERY RARE_COMMAND]");
	connections = atol(argv[2]);
	requests = atol(argv[3]);
	think_us = atol(argv[4]);
	if (connections < 0 || connections > MAX_CONNECTIONS || requests < 1 || think_us < 1)
		errx(2, "a number is out of range");
	took = calloc(requests, sizeof(*took));
	if (!took)
		err(1, "calloc");

	for (long i = 0; i < connections; i++)
		fds[i] = connect_to(argv[1]);
	if (argc == 8) {
		command = argv[5];
		every = atol(argv[6]);
		rare_fd = connect_to(argv[1]);
	}

	for (long i = 0; i < requests; i++) {
		long start;
		int fd;

		/* An even pace could fall into step with a timer of the server. */
		usleep(think_us / 2 + rand_r(&seed) % think_us);
		start = now_us();
		fd = connections ? fds[i % connections] : connect_to(argv[1]);
		if (every && i % every == every / 2)
			ask(rare_fd, argv[7]);
		else
			ask(fd, command);
		took[i] = now_us() - start;
		if (!connections)
			close(fd);
	}

	qsort(took, requests, sizeof(*took), ascending);
	printf("requests=%ld p50_us=%ld p99_us=%ld max_us=%ld\n", requests, took[requests / 2],
	       took[requests * 99 / 100], took[requests - 1]);
	return 0;
}
