// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named bool try_reserve(int attempt)
{
	compute_us(100);
	return attempt == 2;
}

static __named void reserve_with_backoff(void)
{
	for (int attempt = 0; !try_reserve(attempt); attempt++)
		usleep(cause(8000) << attempt);
}

static __named void *booking_worker(void *arg)
{
	for (;;) {
		int fd = must(accept((long)arg, NULL, NULL));

		while (get_byte(fd)) {
			reserve_with_backoff();
			put_byte(fd);
		}
		close(fd);
	}
	return NULL;
}

static __named void *sample_gauges(void *arg)
{
	for (;;) {
		usleep(decoy(24000));
		compute_us(50);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	for (int i = 0; i < 3; i++) {
		spawn("worker", booking_worker, listener);
		spawn("gauges", sample_gauges, 0);
	}
	announce_ready();
	pause();
}
