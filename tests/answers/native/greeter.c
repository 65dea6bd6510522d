// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named bool read_call(int fd)
{
	return get_byte(fd);
}

static __named void *serve_channel(void *arg)
{
	int fd = (long)arg;

	while (read_call(fd)) {
		compute_us(80);
		put_byte(fd);
	}
	close(fd);
	return NULL;
}

static __named void *accept_channels(void *arg)
{
	for (;;)
		spawn("channel", serve_channel, must(accept((long)arg, NULL, NULL)));
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	spawn("acceptor", accept_channels, listener);
	announce_ready();
	pause();
}
