// SPDX-License-Identifier: GPL-2.0
/*
 * usage: upstream PORT MILLISECONDS
 *
 * An HTTP service that takes that long over each request.
 */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static long delay_us;

static void *serve(void *arg)
{
	static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\ndone\n";
	int fd = (long)arg;
	char request[4096];

	while (read(fd, request, sizeof(request)) > 0) {
		usleep(delay_us);
		if (write(fd, reply, sizeof(reply) - 1) < 0)
			break;
	}
	close(fd);
	return NULL;
}

int main(int argc, char **argv)
{
	struct sockaddr_in at = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
	pthread_t thread;
	long fd;

	if (argc != 3)
		errx(2, "usage: upstream PORT MILLISECONDS");
	at.sin_port = htons(atoi(argv[1]));
	delay_us = atol(argv[2]) * 1000;
	signal(SIGPIPE, SIG_IGN);

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	if (bind(listener, (struct sockaddr *)&at, sizeof(at)) || listen(listener, 64))
		err(1, "port %s", argv[1]);
	while ((fd = accept(listener, NULL, NULL)) >= 0) {
		pthread_create(&thread, NULL, serve, (void *)fd);
		pthread_detach(thread);
	}
	err(1, "accept");
}
