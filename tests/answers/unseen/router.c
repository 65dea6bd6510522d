// SPDX-License-Identifier: GPL-2.0
/* An event loop hands requests to workers, which spin before they sleep. */
#include "../native/common.h"

#define WORKERS	6
#define SLOTS	64
#define SPINS	200

static int queue[SLOTS];
static unsigned int head, tail, generation;
static sem_t queued;

static __named int next_task(void)
{
	int spins = 0;

	while (sem_trywait(&queued)) {
		if (++spins == SPINS) {
			while (sem_wait(&queued))
				;
			break;
		}
		__builtin_ia32_pause();
	}
	return queue[__atomic_fetch_add(&head, 1, __ATOMIC_RELAXED) % SLOTS];
}

static __named void route_request(int fd)
{
	compute_us(60);
	put_byte(fd);
}

static void *worker_loop(void *arg)
{
	for (;;)
		route_request(next_task());
	return NULL;
}

static void *watch_config(void *address)
{
	int fd = connect_to(address);

	do {
		__atomic_add_fetch(&generation, 1, __ATOMIC_RELAXED);
		put_byte(fd);
	} while (get_byte(fd));
	return NULL;
}

static void add_socket(int poller, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	must(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event));
}

int main(int argc, char **argv)
{
	int poller = must(epoll_create1(0)), listener;
	struct epoll_event event;

	if (argc != 3)
		errx(2, "usage: router PORT CONFIG_PORT");
	sem_init(&queued, 0, 0);
	for (int i = 0; i < WORKERS; i++)
		spawn("worker", worker_loop, 0);
	spawn("config", watch_config, (long)argv[2]);
	listener = listen_on(argv[1]);
	add_socket(poller, listener);
	for (;;) {
		if (epoll_wait(poller, &event, 1, -1) < 1)
			continue;
		if (event.data.fd == listener) {
			add_socket(poller, must(accept(listener, NULL, NULL)));
		} else if (get_byte(event.data.fd)) {
			queue[tail++ % SLOTS] = event.data.fd;
			sem_post(&queued);
		} else {
			close(event.data.fd);
		}
	}
}
