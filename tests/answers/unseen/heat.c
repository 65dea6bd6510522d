// SPDX-License-Identifier: GPL-2.0
/* A solver on a grid of tiles. The last tiles border on data that a service keeps. */
#include "../native/common.h"

#define STEPS		12
#define TILES		16
#define LOCAL_TILES	12

static const char *store;
static sem_t stepped;

static __named void fetch_boundary(void)
{
	int fd = connect_to(store);

	put_byte(fd);
	if (!get_byte(fd))
		errx(1, "the store hung up");
	close(fd);
}

static __named void load_tile(int tile)
{
	if (tile >= LOCAL_TILES)
		fetch_boundary();
}

static __named void relax_tile(void)
{
	compute_us(200);
}

static __named void render_preview(void)
{
	compute_us(decoy(20000));
}

static void *preview_loop(void *arg)
{
	struct sched_param param = {};

	must(sched_setscheduler(0, SCHED_IDLE, &param));
	for (;;) {
		sem_wait(&stepped);
		render_preview();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: heat PORT");
	store = argv[1];
	sem_init(&stepped, 0, 0);
	spawn("preview", preview_loop, 0);
	for (int step = 0; step < STEPS; step++) {
		sem_post(&stepped);
#pragma omp parallel for schedule(static)
		for (int tile = 0; tile < TILES; tile++) {
			load_tile(tile);
			relax_tile();
		}
	}
	return 0;
}
