// SPDX-License-Identifier: GPL-2.0
/* Each process serves one connection, and waits for everything in select(). */
#include "common.h"

static __named void wait_readable(int fd)
{
	struct timeval limit = { .tv_sec = 30 };
	fd_set fds;

	FD_ZERO(&fds);
	FD_SET(fd, &fds);
	must(select(fd + 1, &fds, NULL, NULL, &limit));
}

static __named bool next_request(int fd)
{
	wait_readable(fd);
	return get_byte(fd);
}

static __named void load_profile(int db)
{
	put_byte(db);
	wait_readable(db);
	if (!get_byte(db))
		errx(1, "the database is gone");
}

static __named void child_main(int listener)
{
	int db = connect_to("5432");

	for (;;) {
		int fd = must(accept(listener, NULL, NULL));

		while (next_request(fd)) {
			load_profile(db);
			compute_us(300);
			put_byte(fd);
		}
		close(fd);
	}
}

static __named void supervise_children(void)
{
	while (waitpid(-1, NULL, WNOHANG) <= 0)
		usleep(decoy(100000));
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	for (int i = 0; i < 4; i++)
		if (!must(fork()))
			child_main(listener);
	announce_ready();
	supervise_children();
	return 1;
}
