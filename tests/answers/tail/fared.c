// SPDX-License-Identifier: GPL-2.0
/* usage: fared ADDRESS. Quotes fares. An acceptor hands each connection to a pool of workers. */
#include "server.h"

#define WORKERS		4

static pthread_mutex_t fares_lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue accepted = EMPTY_QUEUE;

static __named void look_up_fare(void)
{
	pthread_mutex_lock(&fares_lock);
	compute_us(30);
	pthread_mutex_unlock(&fares_lock);
}

static __named void plan_route(void)
{
	compute_us(1400);
}

static __named void quote_trip(int fd)
{
	look_up_fare();
	plan_route();
	put_byte(fd);
}

static __named void *worker_main(void *arg)
{
	for (;;) {
		int fd = dequeue(&accepted);

		if (get_byte(fd))
			quote_trip(fd);
		close(fd);
	}
	return NULL;
}

static __named void rebuild_fare_table(void)
{
	pthread_mutex_lock(&fares_lock);
	compute_us(30000);
	pthread_mutex_unlock(&fares_lock);
}

static __named void *refresher_main(void *arg)
{
	for (;;) {
		usleep(620000);
		rebuild_fare_table();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	for (int i = 0; i < WORKERS; i++)
		spawn("worker", worker_main, 0);
	spawn("refresher", refresher_main, 0);
	for (;;)
		enqueue(&accepted, accept_from(listener));
}
