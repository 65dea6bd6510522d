// SPDX-License-Identifier: GPL-2.0
/* One thread waits for the next task to fall due, and the others wait for their turn to do that. */
#include "common.h"

static pthread_mutex_t tasks_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t available = PTHREAD_COND_INITIALIZER;
static bool has_leader;
static long due;

static __named void take_due_task(void)
{
	long left;

	pthread_mutex_lock(&tasks_lock);
	while ((left = due - now_us()) > 0) {
		struct timespec at = deadline_in(left);

		if (has_leader) {
			pthread_cond_wait(&available, &tasks_lock);
			continue;
		}
		has_leader = true;
		pthread_cond_timedwait(&available, &tasks_lock, &at);
		has_leader = false;
	}
	due = now_us() + 30000;
	pthread_cond_signal(&available);
	pthread_mutex_unlock(&tasks_lock);
}

static __named void refresh_rates(void)
{
	compute_us(150);
}

static __named void *executor_thread(void *arg)
{
	for (;;) {
		take_due_task();
		refresh_rates();
	}
	return NULL;
}

int main(void)
{
	for (int i = 0; i < 4; i++)
		spawn("executor", executor_thread, 0);
	announce_ready();
	pause();
}
