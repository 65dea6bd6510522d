/* SPDX-License-Identifier: GPL-2.0 */
/* What the servers share. These are macros, so that each wait is in the server's own function. */
#ifndef ANSWERS_TAIL_SERVER_H
#define ANSWERS_TAIL_SERVER_H

#include "../native/common.h"

#define accept_from(listener) must(accept(listener, NULL, NULL))

#define QUEUE_SIZE	64

/* It cannot fill, as the load has one request in flight. */
struct queue {
	pthread_mutex_t lock;
	pthread_cond_t filled;
	unsigned int head, tail;
	int fds[QUEUE_SIZE];
};

#define EMPTY_QUEUE { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER }

#define enqueue(which, fd) do {						\
	struct queue *to = (which);					\
	int added = (fd);						\
									\
	pthread_mutex_lock(&to->lock);					\
	to->fds[to->tail++ % QUEUE_SIZE] = added;			\
	pthread_mutex_unlock(&to->lock);				\
	pthread_cond_signal(&to->filled);				\
} while (0)

#define dequeue(which) ({						\
	struct queue *from = (which);					\
	int taken;							\
									\
	pthread_mutex_lock(&from->lock);				\
	while (from->head == from->tail)				\
		pthread_cond_wait(&from->filled, &from->lock);		\
	taken = from->fds[from->head++ % QUEUE_SIZE];			\
	pthread_mutex_unlock(&from->lock);				\
	taken;								\
})

#define watch(epoll, source) do {					\
	struct epoll_event wanted = { EPOLLIN, { .fd = (source) } };	\
									\
	must(epoll_ctl(epoll, EPOLL_CTL_ADD, wanted.data.fd, &wanted));	\
} while (0)

#define next_ready(epoll) ({						\
	struct epoll_event event;					\
									\
	while (epoll_wait(epoll, &event, 1, -1) != 1)			\
		if (errno != EINTR)					\
			err(1, "epoll_wait");				\
	event.data.fd;							\
})

#endif /* ANSWERS_TAIL_SERVER_H */
