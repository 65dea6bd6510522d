// SPDX-License-Identifier: GPL-2.0
/*
 * usage: remote PORT MICROSECONDS
 * Stands for a service on another machine. Each answer takes that long.
 */
#include "../native/common.h"

static long delay_us;

static void *session(void *arg)
{
	int fd = (long)arg;

	while (get_byte(fd)) {
		usleep(delay_us);
		if (send(fd, "x", 1, MSG_NOSIGNAL) < 0)
			break;
	}
	close(fd);
	return NULL;
}

int main(int argc, char **argv)
{
	int listener;

	if (argc != 3)
		errx(2, "usage: remote PORT MICROSECONDS");
	delay_us = atol(argv[2]);
	listener = listen_on(argv[1]);
	for (;;)
		pthread_detach(spawn("session", session, must(accept(listener, NULL, NULL))));
}
