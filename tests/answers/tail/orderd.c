// SPDX-License-Identifier: GPL-2.0
/*
 * usage: orderd ADDRESS BACKEND
 *
 * Takes orders. One thread reads and writes all clients, and a pool of workers does the rest.
 */
#include "server.h"

#define WORKERS		3

static struct queue orders = EMPTY_QUEUE;
static int finished[2];

static __named void calculate_tax(void)
{
	compute_us(1200);
}

static __named void reserve_stock(int backend)
{
	put_byte(backend);
	if (!get_byte(backend))
		errx(1, "the backend is gone");
}

static __named void *worker_main(void *arg)
{
	for (;;) {
		int fd = dequeue(&orders);

		calculate_tax();
		reserve_stock((long)arg);
		must(write(finished[1], &fd, sizeof(fd)));
	}
	return NULL;
}

static __named void send_reply(void)
{
	int fd;

	must(read(finished[0], &fd, sizeof(fd)));
	put_byte(fd);
}

int main(int argc, char **argv)
{
	int listener, epoll = must(epoll_create1(0));

	must(pipe(finished));
	for (int i = 0; i < WORKERS; i++)
		spawn("worker", worker_main, connect_to(argv[2]));
	listener = listen_on(argv[1]);
	watch(epoll, listener);
	watch(epoll, finished[0]);
	for (;;) {
		int fd = next_ready(epoll);

		if (fd == listener)
			watch(epoll, accept_from(listener));
		else if (fd == finished[0])
			send_reply();
		else if (get_byte(fd))
			enqueue(&orders, fd);
		else
			close(fd);
	}
}
