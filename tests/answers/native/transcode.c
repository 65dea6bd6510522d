// SPDX-License-Identifier: GPL-2.0
#include "common.h"

#define CLIPS 30

static sem_t fetched, filtered;

static __named void *download_clips(void *arg)
{
	for (int i = 0; i < CLIPS; i++) {
		usleep(decoy(4000));
		sem_post(&fetched);
	}
	return NULL;
}

static __named void denoise_clip(void)
{
	compute_us(cause(11000));
}

static __named void *filter_clips(void *arg)
{
	for (int i = 0; i < CLIPS; i++) {
		sem_wait(&fetched);
		denoise_clip();
		sem_post(&filtered);
	}
	return NULL;
}

int main(void)
{
	sem_init(&fetched, 0, 0);
	sem_init(&filtered, 0, 0);
	spawn("download", download_clips, 0);
	spawn("filter", filter_clips, 0);
	for (int i = 0; i < CLIPS; i++) {
		sem_wait(&filtered);
		compute_us(200);
	}
	return 0;
}
