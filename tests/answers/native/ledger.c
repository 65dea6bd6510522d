// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

static __named void *post_transfer(void *arg)
{
	pthread_mutex_lock(&accounts_lock);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(&journal_lock);
	return NULL;
}

static __named void *audit_journal(void *arg)
{
	pthread_mutex_lock(&journal_lock);
	pthread_barrier_wait(&both_hold_one);
	announce_ready();
	pthread_mutex_lock(&accounts_lock);
	return NULL;
}

static __named void send_keepalive(void)
{
	usleep(decoy(50000));
	compute_us(100);
}

int main(void)
{
	pthread_barrier_init(&both_hold_one, NULL, 2);
	spawn("teller", post_transfer, 0);
	spawn("auditor", audit_journal, 0);
	for (;;)
		send_keepalive();
}
