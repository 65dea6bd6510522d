// SPDX-License-Identifier: GPL-2.0
/* Three workers share a session under a ticket lock. Each unlock wakes every waiter. */
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "../native/common.h"

#define WORKERS 3

static atomic_uint next_ticket, serving;
static int session, signed_count;
static sem_t finished;

static __named void ticket_lock(void)
{
	unsigned int ticket = next_ticket++, seen;

	while ((seen = serving) != ticket)
		syscall(SYS_futex, &serving, FUTEX_WAIT_PRIVATE, seen, NULL);
}

static __named void ticket_unlock(void)
{
	serving++;
	syscall(SYS_futex, &serving, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static __named void fetch_token(void)
{
	put_byte(session);
	if (!get_byte(session))
		errx(1, "the token service is gone");
}

static __named void *sign_documents(void *arg)
{
	for (int document = 0; document < 8; document++) {
		ticket_lock();
		fetch_token();
		signed_count++;
		ticket_unlock();
		compute_us(500);
	}
	return NULL;
}

static __named void *sample_stats(void *arg)
{
	struct timespec next;
	int count;

	do {
		ticket_lock();
		count = signed_count;
		ticket_unlock();
		printf("%d signed\n", count);
		next = deadline_in(decoy(130000));
	} while (sem_timedwait(&finished, &next));
	return NULL;
}

int main(void)
{
	pthread_t workers[WORKERS], stats;

	session = connect_to("7001");
	sem_init(&finished, 0, 0);
	stats = spawn("stats", sample_stats, 0);
	for (int i = 0; i < WORKERS; i++)
		workers[i] = spawn("signer", sign_documents, 0);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	sem_post(&finished);
	return pthread_join(stats, NULL);
}
