// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void *watch_config(void *arg)
{
	for (;;)
		usleep(decoy(200000));
	return NULL;
}

static __named void hash_block(void)
{
	compute_us(1000);
}

int main(void)
{
	spawn("watcher", watch_config, 0);
	/* Tell whoever shares the CPU that the work begins. */
	if (getenv("NOTIFY"))
		put_byte(must(open(getenv("NOTIFY"), O_WRONLY)));
	for (int block = 0; block < 120; block++)
		hash_block();
	return 0;
}
