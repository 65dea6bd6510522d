// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static pthread_mutex_t leader_lock = PTHREAD_MUTEX_INITIALIZER;
static int events, listener;

static void watch(int op, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.fd = fd };

	must(epoll_ctl(events, op, fd, &event));
}

static __named int take_next_event(void)
{
	struct epoll_event event;

	pthread_mutex_lock(&leader_lock);
	while (epoll_wait(events, &event, 1, -1) != 1)
		;
	pthread_mutex_unlock(&leader_lock);
	return event.data.fd;
}

static __named void dispatch(int fd)
{
	if (fd == listener) {
		watch(EPOLL_CTL_ADD, must(accept(fd, NULL, NULL)));
	} else if (get_byte(fd)) {
		compute_us(100);
		put_byte(fd);
	} else {
		close(fd);
		return;
	}
	watch(EPOLL_CTL_MOD, fd);
}

static __named void *pool_thread(void *arg)
{
	for (;;)
		dispatch(take_next_event());
	return NULL;
}

int main(int argc, char **argv)
{
	listener = listen_on(argv[1]);
	events = must(epoll_create1(0));
	watch(EPOLL_CTL_ADD, listener);
	for (int i = 0; i < 6; i++)
		spawn("pool", pool_thread, 0);
	announce_ready();
	pause();
}
