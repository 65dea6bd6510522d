// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static pthread_mutex_t status_lock = PTHREAD_MUTEX_INITIALIZER;

static __named void *send_heartbeats(void *arg)
{
	for (;;) {
		pthread_mutex_lock(&status_lock);
		usleep(decoy(18000));
		pthread_mutex_unlock(&status_lock);
		usleep(100);
	}
	return NULL;
}

static __named void relax_grid(void)
{
	compute_us(cause(3700));
}

static __named void publish_status(void)
{
	pthread_mutex_lock(&status_lock);
	pthread_mutex_unlock(&status_lock);
}

int main(void)
{
	spawn("heartbeat", send_heartbeats, 0);
	for (int step = 0; step < 100; step++) {
		relax_grid();
		if (step == 92)
			publish_status();
	}
	return 0;
}
