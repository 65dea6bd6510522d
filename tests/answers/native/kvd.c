// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void rehash_table(void)
{
	compute_us(cause(300000));
}

static __named void insert_key(void)
{
	static int keys;

	compute_us(60);
	if (++keys == 100)
		rehash_table();
}

static __named void *sync_replica(void *arg)
{
	for (;;) {
		usleep(decoy(10000));
		compute_us(30);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct pollfd fds[16] = { { listen_on(argv[1]), POLLIN } };
	int nr = 1;

	spawn("replica", sync_replica, 0);
	announce_ready();
	while (must(poll(fds, nr, -1))) {
		for (int i = 1; i < nr; i++) {
			if (!fds[i].revents)
				continue;
			if (get_byte(fds[i].fd)) {
				insert_key();
				put_byte(fds[i].fd);
			} else {
				close(fds[i].fd);
				fds[i].fd = -1;
			}
		}
		if (fds[0].revents && nr < 16) {
			fds[nr].fd = must(accept(fds[0].fd, NULL, NULL));
			fds[nr++].events = POLLIN;
		}
	}
	return 0;
}
