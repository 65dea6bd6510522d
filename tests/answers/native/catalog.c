// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

static __named void fetch_from_origin(void)
{
	usleep(cause(8000));
}

static __named void lookup_item(void)
{
	pthread_mutex_lock(&cache_lock);
	fetch_from_origin();
	pthread_mutex_unlock(&cache_lock);
}

static __named void *serve_client(void *arg)
{
	int fd = (long)arg;

	while (get_byte(fd)) {
		lookup_item();
		compute_us(200);
		put_byte(fd);
	}
	close(fd);
	return NULL;
}

static __named void *rotate_logs(void *arg)
{
	for (;;)
		usleep(decoy(300000));
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	spawn("rotator", rotate_logs, 0);
	announce_ready();
	for (;;)
		spawn("session", serve_client, must(accept(listener, NULL, NULL)));
}
