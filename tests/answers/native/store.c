// SPDX-License-Identifier: GPL-2.0
/* A database that takes its time over each query. */
#include "common.h"

static __named void *backend(void *arg)
{
	int fd = (long)arg;

	while (get_byte(fd)) {
		usleep(cause(25000));
		put_byte(fd);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	announce_ready();
	for (;;)
		spawn("backend", backend, must(accept(listener, NULL, NULL)));
}
