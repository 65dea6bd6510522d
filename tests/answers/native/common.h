/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the native programs share. All of it is inlined without a trace, so that
 * the innermost function of a program's own is one that the program names.
 */
#ifndef ANSWERS_COMMON_H
#define ANSWERS_COMMON_H

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The function keeps its name and its frame. */
#define __named __attribute__((noipa, optimize("no-optimize-sibling-calls")))

/* A macro, so that the time is the caller's. A turn is four instructions, or 4 ns. */
#define compute_us(us) do {						\
	unsigned long turns = (us) * 250UL + 1, sum = 0;		\
									\
	asm volatile("1: add %0, %1; rol %1; dec %0; jnz 1b"		\
		     : "+r" (turns), "+r" (sum) : : "cc");		\
} while (0)

#define must(call) ({							\
	__typeof__(call) result = (call);				\
									\
	if (result < 0)							\
		err(1, "%s", #call);					\
	result;								\
})

/* A request and a reply are one byte each. */
#define get_byte(fd) ({ char byte; read(fd, &byte, 1) == 1; })
#define put_byte(fd) must(write(fd, "x", 1))

static inline long scaled(const char *knob, long amount)
{
	const char *percent = getenv(knob);

	return percent ? amount * atol(percent) / 100 : amount;
}

#define cause(amount) scaled("CAUSE", amount)
#define decoy(amount) scaled("DECOY", amount)

static inline long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline struct timespec deadline_in(long us)
{
	struct timespec at;

	clock_gettime(CLOCK_REALTIME, &at);
	us += at.tv_nsec / 1000;
	at.tv_sec += us / 1000000;
	at.tv_nsec = us % 1000000 * 1000;
	return at;
}

static inline pthread_t spawn(const char *name, void *(*body)(void *), long arg)
{
	pthread_t thread;
	char own[16];

	/* A thread inherits its name. To rename it would take a write to /proc. */
	prctl(PR_GET_NAME, own);
	prctl(PR_SET_NAME, name);
	errno = pthread_create(&thread, NULL, body, (void *)arg);
	if (errno)
		err(1, "pthread_create");
	prctl(PR_SET_NAME, own);
	return thread;
}

/* An address is a port of the loopback, or else the path of a Unix socket. */
static inline int open_socket(const char *address, bool listening)
{
	struct sockaddr_in in = {};
	struct sockaddr_un un = {};
	int port = atoi(address), on = 1;
	struct sockaddr *to = port ? (struct sockaddr *)&in : (struct sockaddr *)&un;
	socklen_t size = port ? sizeof(in) : sizeof(un);
	int fd = must(socket(port ? AF_INET : AF_UNIX, SOCK_STREAM, 0));

	in.sin_family = AF_INET;
	in.sin_port = htons(port);
	in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	un.sun_family = AF_UNIX;
	snprintf(un.sun_path, sizeof(un.sun_path), "%s", address);
	if (listening) {
		must(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
		must(bind(fd, to, size));
		must(listen(fd, 64));
	} else {
		must(connect(fd, to, size));
	}
	return fd;
}

#define listen_on(address) open_socket(address, true)
#define connect_to(address) open_socket(address, false)

/* For "start" in lib.sh. */
static inline void announce_ready(void)
{
	close(must(creat("ready", 0600)));
}

#endif /* ANSWERS_COMMON_H */
