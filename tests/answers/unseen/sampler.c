// SPDX-License-Identifier: GPL-2.0
/*
 * usage: sampler DATABASE_PORT DISCOVERY_PORT
 * A monitoring agent. The file "status" has the age of the last sample that it stored.
 */
#include <sys/mman.h>

#include "../native/common.h"

#define STATUS_SIZE 32

struct sample {
	struct sample *next;
	long taken;
};

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
static struct sample *head, **tail = &head;
static char *status;

static __named void *collect(void *arg)
{
	for (;;) {
		struct sample *sample = calloc(1, sizeof(*sample));

		if (!sample)
			err(1, "calloc");
		usleep((long)arg);
		compute_us(150);
		sample->taken = now_us();
		pthread_mutex_lock(&queue_lock);
		*tail = sample;
		tail = &sample->next;
		pthread_mutex_unlock(&queue_lock);
		pthread_cond_signal(&queue_filled);
	}
	return NULL;
}

static __named struct sample *dequeue(void)
{
	struct sample *sample;

	pthread_mutex_lock(&queue_lock);
	while (!head)
		pthread_cond_wait(&queue_filled, &queue_lock);
	sample = head;
	head = sample->next;
	if (!head)
		tail = &head;
	pthread_mutex_unlock(&queue_lock);
	return sample;
}

static __named void insert_sample(int database)
{
	put_byte(database);
	if (!get_byte(database))
		errx(1, "the database is gone");
}

static __named void *store_samples(void *arg)
{
	for (;;) {
		struct sample *sample = dequeue();

		insert_sample((long)arg);
		snprintf(status, STATUS_SIZE, "figure_us=%-20ld", now_us() - sample->taken);
		status[STATUS_SIZE - 2] = ' ';
		status[STATUS_SIZE - 1] = '\n';
		free(sample);
	}
	return NULL;
}

static __named void *watch_targets(void *arg)
{
	int fd = (long)arg;

	do {
		compute_us(300);
		put_byte(fd);
	} while (get_byte(fd));
	return NULL;
}

int main(int argc, char **argv)
{
	int fd;

	if (argc != 3)
		errx(2, "usage: sampler DATABASE_PORT DISCOVERY_PORT");
	fd = must(open("status", O_RDWR | O_CREAT, 0600));
	must(ftruncate(fd, STATUS_SIZE));
	status = mmap(NULL, STATUS_SIZE, PROT_WRITE, MAP_SHARED, fd, 0);
	if (status == MAP_FAILED)
		err(1, "mmap");
	spawn("sampler", store_samples, connect_to(argv[1]));
	spawn("sampler", watch_targets, connect_to(argv[2]));
	for (int i = 0; i < 3; i++)
		spawn("sampler", collect, 17000 + 3000 * i);
	for (;;)
		sleep(1);
}
