// SPDX-License-Identifier: GPL-2.0
/*
 * usage: load PORT MILLISECONDS PERIOD REQUEST [PERIOD REQUEST]...
 *
 * Each pair is a client that sends its request every PERIOD milliseconds. A request that begins
 * with a slash is HTTP, and any other is a line. The schedule is fixed and latency counts from it,
 * so two runs agree and a stall is not hidden by the requests that it put off.
 */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MS		1000000L
#define SECOND		(1000 * MS)
#define MAX_CLIENTS	16

struct client {
	pthread_t thread;
	int fd;
	char request[256];
	long first, period, total, count;
};

static long end;

static long now(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * SECOND + ts.tv_nsec;
}

static int dial(int port)
{
	struct sockaddr_in to = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (connect(fd, (struct sockaddr *)&to, sizeof(to)))
		err(1, "port %d", port);
	return fd;
}

/* Every good reply has the word "done" in its last piece. */
static void ask(struct client *client)
{
	char reply[4096] = "";
	ssize_t have = 0, got;

	if (write(client->fd, client->request, strlen(client->request)) < 0)
		err(1, "write");
	while (!strstr(reply, "done")) {
		got = read(client->fd, reply + have, sizeof(reply) - 1 - have);
		if (got <= 0)
			errx(1, "a bad reply to %s%s", client->request, reply);
		have += got;
	}
}

static void *run_client(void *arg)
{
	struct client *client = arg;

	for (long due = client->first; due < end; due += client->period) {
		struct timespec ts = { due / SECOND, due % SECOND };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &ts, NULL);
		ask(client);
		client->total += now() - due;
		client->count++;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static struct client clients[MAX_CLIENTS];
	long start = now() + 50 * MS, total = 0, count = 0;
	int nr = (argc - 3) / 2;

	if (nr < 1 || nr > MAX_CLIENTS || argc % 2 == 0)
		errx(2, "usage: load PORT MILLISECONDS PERIOD REQUEST [PERIOD REQUEST]...");
	end = start + atol(argv[2]) * MS;

	for (int i = 0; i < nr; i++) {
		struct client *client = &clients[i];
		const char *what = argv[4 + 2 * i];

		snprintf(client->request, sizeof(client->request),
			 *what == '/' ? "GET %s HTTP/1.1\r\nHost: test\r\n\r\n" : "%s\r\n", what);
		client->fd = dial(atoi(argv[1]));
		client->period = atol(argv[3 + 2 * i]) * MS;
		/* Clients that came at once would wait for each other. */
		client->first = start + i * 7 * MS;
		pthread_create(&client->thread, NULL, run_client, client);
	}
	for (int i = 0; i < nr; i++) {
		pthread_join(clients[i].thread, NULL);
		total += clients[i].total;
		count += clients[i].count;
	}
	if (!count)
		errx(1, "no request was due");
	printf("figure_us=%ld\n", total / count / 1000);
	return 0;
}
