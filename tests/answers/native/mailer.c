// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void respect_rate_limit(void)
{
	usleep(cause(40000));
}

static __named void *deliver_batch(void *arg)
{
	for (int mail = 0; mail < 20; mail++) {
		compute_us(500);
		respect_rate_limit();
	}
	return NULL;
}

static __named void *resolve_hosts(void *arg)
{
	usleep(decoy(300000));
	return NULL;
}

static __named void read_recipients(void)
{
	compute_us(6000);
}

int main(void)
{
	read_recipients();
	spawn("resolver", resolve_hosts, 0);
	spawn("sender", deliver_batch, 0);
	pthread_exit(NULL);
}
