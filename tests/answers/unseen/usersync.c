// SPDX-License-Identifier: GPL-2.0
/* Looks up users, and logs each one through a bounded queue. */
#include "../native/common.h"

#define USERS 36
#define SLOTS 8

static sem_t filled, vacant;
static int records[SLOTS];

static __named void audit_log(int user)
{
	static int head;

	sem_wait(&vacant);
	records[head++ % SLOTS] = user;
	sem_post(&filled);
}

static __named void ship_record(int fd)
{
	put_byte(fd);
	if (!get_byte(fd))
		errx(1, "the audit service is gone");
}

static __named void *audit_writer(void *arg)
{
	int fd = connect_to("7002");

	for (int tail = 0;; tail++) {
		sem_wait(&filled);
		if (records[tail % SLOTS] < 0)
			return NULL;
		sem_post(&vacant);
		ship_record(fd);
	}
}

static __named void lookup_user(int fd)
{
	put_byte(fd);
	if (!get_byte(fd))
		errx(1, "the directory is gone");
}

int main(void)
{
	int fd = connect_to("7001");
	pthread_t writer;

	sem_init(&filled, 0, 0);
	sem_init(&vacant, 0, SLOTS);
	writer = spawn("audit", audit_writer, 0);
	for (int user = 0; user < USERS; user++) {
		/* A log line before the lookup, and one after the last. */
		audit_log(user);
		lookup_user(fd);
	}
	audit_log(USERS);
	audit_log(-1);
	return pthread_join(writer, NULL);
}
