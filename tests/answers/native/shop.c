// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void query_orders(int db)
{
	put_byte(db);
	if (!get_byte(db))
		errx(1, "the database is gone");
}

static __named void show_basket(int fd, int db)
{
	query_orders(db);
	compute_us(400);
	put_byte(fd);
}

static __named void *worker_main(void *arg)
{
	int db = connect_to("store.sock");

	for (;;) {
		int fd = must(accept((long)arg, NULL, NULL));

		while (get_byte(fd))
			show_basket(fd, db);
		close(fd);
	}
	return NULL;
}

static __named void reap_sessions(void)
{
	usleep(decoy(60000));
	compute_us(100);
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	for (int i = 0; i < 8; i++)
		spawn("worker", worker_main, listener);
	announce_ready();
	for (;;)
		reap_sessions();
}
