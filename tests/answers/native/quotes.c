// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static pthread_mutex_t work_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static int pending[64], nr_pending;

static __named int wait_for_work(void)
{
	int fd;

	pthread_mutex_lock(&work_lock);
	while (!nr_pending)
		pthread_cond_wait(&has_work, &work_lock);
	fd = pending[--nr_pending];
	pthread_mutex_unlock(&work_lock);
	return fd;
}

static __named void hand_over(int fd)
{
	pthread_mutex_lock(&work_lock);
	pending[nr_pending++] = fd;
	pthread_mutex_unlock(&work_lock);
	pthread_cond_signal(&has_work);
}

static __named void *quote_worker(void *arg)
{
	for (;;) {
		int fd = wait_for_work();

		compute_us(120);
		put_byte(fd);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]), events = must(epoll_create1(0));
	struct epoll_event event = { .events = EPOLLIN, .data.fd = listener };

	must(epoll_ctl(events, EPOLL_CTL_ADD, listener, &event));
	for (int i = 0; i < 16; i++)
		spawn("worker", quote_worker, 0);
	announce_ready();
	while (must(epoll_wait(events, &event, 1, -1))) {
		if (event.data.fd == listener) {
			event.data.fd = must(accept(listener, NULL, NULL));
			must(epoll_ctl(events, EPOLL_CTL_ADD, event.data.fd, &event));
		} else if (get_byte(event.data.fd)) {
			hand_over(event.data.fd);
		} else {
			close(event.data.fd);
		}
	}
	return 0;
}
