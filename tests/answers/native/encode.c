// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static bool finished;

static __named void *show_progress(void *arg)
{
	while (!__atomic_load_n(&finished, __ATOMIC_RELAXED)) {
		usleep(decoy(20000));
		fputc('.', stderr);
	}
	return NULL;
}

static __named void encode_frame(void)
{
	compute_us(cause(7100));
}

int main(void)
{
	pthread_t meter = spawn("meter", show_progress, 0);

	for (int frame = 0; frame < 47; frame++)
		encode_frame();
	__atomic_store_n(&finished, true, __ATOMIC_RELAXED);
	pthread_join(meter, NULL);
	return 0;
}
