// SPDX-License-Identifier: GPL-2.0
/* usage: metricd ADDRESS. Answers queries in one event loop, and ships old data from a thread. */
#include <sched.h>

#include "server.h"

static __named void aggregate_series(void)
{
	compute_us(1500);
}

static __named void answer_query(int fd)
{
	aggregate_series();
	put_byte(fd);
}

/* Even an idle task gets a turn now and then. A chunk is too short to matter to a request. */
static __named void pack_chunk(void)
{
	compute_us(20);
}

static __named void ship_segment(int chunks)
{
	while (chunks--) {
		pack_chunk();
		usleep(4000);
	}
}

static __named void *shipper_main(void *arg)
{
	struct sched_param param = {};
	unsigned int seed = 7;

	must(sched_setscheduler(0, SCHED_IDLE, &param));
	for (int job = 1;; job++) {
		usleep(20000 + rand_r(&seed) % 60000);
		ship_segment(job % 20 ? 1 + rand_r(&seed) % 10 : 200);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]), epoll = must(epoll_create1(0));

	spawn("shipper", shipper_main, 0);
	watch(epoll, listener);
	for (;;) {
		int fd = next_ready(epoll);

		if (fd == listener)
			watch(epoll, accept_from(listener));
		else if (get_byte(fd))
			answer_query(fd);
		else
			close(fd);
	}
}
