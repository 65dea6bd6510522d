// SPDX-License-Identifier: GPL-2.0
/*
 * usage: radio
 * Send a frame of sound every 20 ms to a UDP port of its own, where a monitor listens.
 */
#include "../native/common.h"

#define FRAME_NS 20000000
#define SECOND_NS 1000000000

struct ring {
	sem_t room, frames;
};

static struct ring decoded, encoded;

static __named void ring_put(struct ring *ring)
{
	sem_wait(&ring->room);
	sem_post(&ring->frames);
}

static __named void ring_get(struct ring *ring)
{
	sem_wait(&ring->frames);
	sem_post(&ring->room);
}

static __named void *decode_playlist(void *arg)
{
	for (;;) {
		compute_us(250);
		ring_put(&decoded);
	}
	return NULL;
}

static __named void *encode_stream(void *arg)
{
	for (;;) {
		ring_get(&decoded);
		compute_us(500);
		ring_put(&encoded);
	}
	return NULL;
}

static __named void *send_frames(void *arg)
{
	struct timespec due;

	clock_gettime(CLOCK_MONOTONIC, &due);
	for (;;) {
		due.tv_nsec += FRAME_NS;
		due.tv_sec += due.tv_nsec / SECOND_NS;
		due.tv_nsec %= SECOND_NS;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		ring_get(&encoded);
		put_byte((long)arg);
	}
	return NULL;
}

static __named void *monitor_levels(void *arg)
{
	while (get_byte((long)arg))
		compute_us(30);
	return NULL;
}

int main(void)
{
	struct sockaddr_in in = { AF_INET, htons(7000), { htonl(INADDR_LOOPBACK) } };
	int monitor = must(socket(AF_INET, SOCK_DGRAM, 0));
	int out = must(socket(AF_INET, SOCK_DGRAM, 0));
	pthread_t sender;

	must(bind(monitor, (struct sockaddr *)&in, sizeof(in)));
	must(connect(out, (struct sockaddr *)&in, sizeof(in)));
	sem_init(&decoded.room, 0, 8);
	sem_init(&decoded.frames, 0, 0);
	sem_init(&encoded.room, 0, 8);
	sem_init(&encoded.frames, 0, 0);
	spawn("decoder", decode_playlist, 0);
	spawn("encoder", encode_stream, 0);
	spawn("monitor", monitor_levels, monitor);
	sender = spawn("sender", send_frames, out);
	announce_ready();
	return pthread_join(sender, NULL);
}
