// SPDX-License-Identifier: GPL-2.0
/* Asks a second store when the first takes over 10 ms, and takes the first answer. */
#include "../native/common.h"

static sem_t answered;

static __named void *read_primary(void *arg)
{
	int fd = (long)arg;

	put_byte(fd);
	if (get_byte(fd))
		sem_post(&answered);
	return NULL;
}

static __named void *read_fallback(void *arg)
{
	int fd = (long)arg;

	if (send(fd, "x", 1, MSG_NOSIGNAL) == 1 && get_byte(fd))
		sem_post(&answered);
	return NULL;
}

static __named void restore_chunk(void)
{
	struct timespec hedge_at = deadline_in(10000);
	pthread_t threads[2];
	int fds[2], asked = 1;

	sem_init(&answered, 0, 0);
	fds[0] = connect_to("7001");
	threads[0] = spawn("read", read_primary, fds[0]);
	if (sem_timedwait(&answered, &hedge_at)) {
		fds[1] = connect_to("7002");
		threads[1] = spawn("read", read_fallback, fds[1]);
		asked++;
		sem_wait(&answered);
	}
	for (int i = 0; i < asked; i++) {
		shutdown(fds[i], SHUT_RDWR);
		pthread_join(threads[i], NULL);
		close(fds[i]);
	}
	sem_destroy(&answered);
}

int main(void)
{
	for (int chunk = 0; chunk < 8; chunk++)
		restore_chunk();
	return 0;
}
