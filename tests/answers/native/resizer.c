// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void scale_image(void)
{
	compute_us(6000);
}

static __named void *prefetch_worker(void *arg)
{
	for (;;)
		poll(NULL, 0, decoy(400));
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]), fd;

	for (int i = 0; i < 4; i++)
		spawn("prefetch", prefetch_worker, 0);
	announce_ready();
	for (;;) {
		fd = must(accept(listener, NULL, NULL));
		while (get_byte(fd)) {
			scale_image();
			put_byte(fd);
		}
		close(fd);
	}
}
