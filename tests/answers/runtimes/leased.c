// SPDX-License-Identifier: GPL-2.0
/*
 * usage: leased PORT MILLISECONDS MILLISECONDS
 *
 * Grants leases. The times are those of a checkpoint, and between announcements.
 */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* As if each were in a file of its own. */
#define separate __attribute__((noipa))

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static long granted, saved;

static separate long grant_lease(void)
{
	long lease;

	pthread_mutex_lock(&table_lock);
	lease = ++granted;
	pthread_mutex_unlock(&table_lock);
	return lease;
}

static separate long checkpoint_leases(long ms)
{
	long fresh;

	pthread_mutex_lock(&table_lock);
	fresh = granted - saved;
	usleep(ms * 1000);
	saved = granted;
	pthread_mutex_unlock(&table_lock);
	return fresh;
}

static void *keep_house(void *ms)
{
	for (;;) {
		usleep(110000);
		checkpoint_leases((long)ms);
	}
	return NULL;
}

static void *announce_presence(void *ms)
{
	for (;;)
		usleep((long)ms * 1000);
	return NULL;
}

static void *converse(void *arg)
{
	int fd = (long)arg;
	char request[256];

	while (read(fd, request, sizeof(request)) > 0)
		dprintf(fd, "%ld done\n", grant_lease());
	close(fd);
	return NULL;
}

static void spawn(void *(*function)(void *), long arg)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, function, (void *)arg))
		errx(1, "cannot start a thread");
	pthread_detach(thread);
}

int main(int argc, char **argv)
{
	struct sockaddr_in at = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1, fd;

	if (argc != 4)
		errx(2, "usage: leased PORT MILLISECONDS MILLISECONDS");
	at.sin_port = htons(atoi(argv[1]));
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	if (bind(listener, (struct sockaddr *)&at, sizeof(at)) || listen(listener, 64))
		err(1, "port %s", argv[1]);

	spawn(keep_house, atol(argv[2]));
	spawn(announce_presence, atol(argv[3]));
	while ((fd = accept(listener, NULL, NULL)) >= 0)
		spawn(converse, fd);
	err(1, "accept");
}
