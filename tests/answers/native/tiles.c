// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void render_tile(void)
{
	compute_us(cause(10000));
}

static __named void *tile_worker(void *arg)
{
	for (;;) {
		int fd = must(accept((long)arg, NULL, NULL));

		while (get_byte(fd)) {
			render_tile();
			put_byte(fd);
		}
		close(fd);
	}
	return NULL;
}

static __named void expire_tiles(void)
{
	usleep(decoy(80000));
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	for (int i = 0; i < 6; i++)
		spawn("worker", tile_worker, listener);
	announce_ready();
	for (;;)
		expire_tiles();
}
