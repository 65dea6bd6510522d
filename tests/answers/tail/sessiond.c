// SPDX-License-Identifier: GPL-2.0
/* usage: sessiond ADDRESS. Keeps sessions, in one event loop. */
#include "server.h"

#define SPARE_SLOTS	330

static int free_slots = SPARE_SLOTS;

static __named void verify_signature(void)
{
	compute_us(1200);
}

static __named void rehash_sessions(void)
{
	compute_us(40000);
	free_slots = SPARE_SLOTS;
}

static __named void insert_session(void)
{
	if (!--free_slots)
		rehash_sessions();
	compute_us(40);
}

static __named void handle_login(int fd)
{
	verify_signature();
	insert_session();
	put_byte(fd);
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]), epoll = must(epoll_create1(0));

	watch(epoll, listener);
	for (;;) {
		int fd = next_ready(epoll);

		if (fd == listener)
			watch(epoll, accept_from(listener));
		else if (get_byte(fd))
			handle_login(fd);
		else
			close(fd);
	}
}
