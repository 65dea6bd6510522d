// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static pthread_mutex_t bus_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t on_the_bus;

static void set_priority(int priority)
{
	struct sched_param param = { .sched_priority = priority };

	must(sched_setscheduler(0, SCHED_FIFO, &param));
}

static __named void *log_weather(void *arg)
{
	set_priority(10);
	pthread_mutex_lock(&bus_lock);
	sem_post(&on_the_bus);
	compute_us(decoy(5000));
	pthread_mutex_unlock(&bus_lock);
	return NULL;
}

static __named void *compress_images(void *arg)
{
	set_priority(20);
	compute_us(cause(300000));
	return NULL;
}

static __named void *kick_watchdog(void *arg)
{
	for (;;)
		usleep(decoy(25000));
	return NULL;
}

static __named void steer(void)
{
	pthread_mutex_lock(&bus_lock);
	compute_us(1000);
	pthread_mutex_unlock(&bus_lock);
}

int main(void)
{
	set_priority(30);
	sem_init(&on_the_bus, 0, 0);
	spawn("watchdog", kick_watchdog, 0);
	spawn("weather", log_weather, 0);
	sem_wait(&on_the_bus);
	spawn("camera", compress_images, 0);
	steer();
	return 0;
}
