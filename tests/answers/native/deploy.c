// SPDX-License-Identifier: GPL-2.0
#include <sys/file.h>

#include "common.h"

static __named void *scrub_cache(void *arg)
{
	struct sched_param param = {};

	must(sched_setscheduler(0, SCHED_IDLE, &param));
	compute_us(decoy(330000));
	return NULL;
}

static __named void restart_service(void)
{
	usleep(cause(100000));
}

static __named void deploy_host(void)
{
	must(flock(must(creat("deploy.lock", 0600)), LOCK_EX));
	restart_service();
}

int main(void)
{
	for (int host = 0; host < 5; host++) {
		if (!must(fork())) {
			deploy_host();
			return 0;
		}
	}
	spawn("scrubber", scrub_cache, 0);
	while (wait(NULL) > 0)
		;
	return 0;
}
