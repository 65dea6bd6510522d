// SPDX-License-Identifier: GPL-2.0
/*
 * usage: stockd ADDRESS EVERY MILLISECONDS
 *
 * A backend with a thread for each connection. One update in EVERY meets a conflict, and backs off.
 */
#include "server.h"

static long conflict_every, backoff_us;
static _Atomic long updates;

static __named void back_off_after_conflict(void)
{
	usleep(backoff_us);
}

static __named void update_row(void)
{
	if (++updates % conflict_every == 0)
		back_off_after_conflict();
	compute_us(150);
}

static __named void *session_main(void *arg)
{
	int fd = (long)arg;

	while (get_byte(fd)) {
		update_row();
		put_byte(fd);
	}
	close(fd);
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	conflict_every = atol(argv[2]);
	backoff_us = atol(argv[3]) * 1000;
	for (;;)
		pthread_detach(spawn("session", session_main, accept_from(listener)));
}
