// SPDX-License-Identifier: GPL-2.0
#include "common.h"

#define CAPACITY 4

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_full = PTHREAD_COND_INITIALIZER;
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER;
static sem_t admin_jobs;
static int queued;

static __named void queue_push(void)
{
	pthread_mutex_lock(&queue_lock);
	while (queued == CAPACITY)
		pthread_cond_wait(&not_full, &queue_lock);
	queued++;
	pthread_mutex_unlock(&queue_lock);
	pthread_cond_signal(&not_empty);
}

static __named void queue_pop(void)
{
	pthread_mutex_lock(&queue_lock);
	while (!queued)
		pthread_cond_wait(&not_empty, &queue_lock);
	queued--;
	pthread_mutex_unlock(&queue_lock);
	pthread_cond_signal(&not_full);
}

static __named void store_event(void)
{
	usleep(cause(8000));
}

static __named void *drain_events(void *arg)
{
	for (;;) {
		queue_pop();
		store_event();
	}
	return NULL;
}

static __named void *accept_events(void *arg)
{
	for (;;) {
		int fd = must(accept((long)arg, NULL, NULL));

		while (get_byte(fd)) {
			compute_us(100);
			queue_push();
			put_byte(fd);
		}
		close(fd);
	}
	return NULL;
}

static __named void *admin_worker(void *arg)
{
	sem_wait(&admin_jobs);
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	sem_init(&admin_jobs, 0, 0);
	for (int i = decoy(12); i; i--)
		spawn("admin", admin_worker, 0);
	for (int i = 0; i < 4; i++)
		spawn("handler", accept_events, listener);
	spawn("writer", drain_events, 0);
	announce_ready();
	pause();
}
