// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void generate_page(void)
{
	compute_us(cause(64000));
}

static __named void run_upstream(int fd)
{
	prctl(PR_SET_NAME, "upstream");
	while (get_byte(fd)) {
		generate_page();
		put_byte(fd);
	}
}

static __named void flush_metrics(void)
{
	compute_us(20);
}

static __named void run_event_loop(int fd)
{
	struct epoll_event event = { .events = EPOLLIN };
	int loop = must(epoll_create1(0)), pages = 5;

	must(epoll_ctl(loop, EPOLL_CTL_ADD, fd, &event));
	put_byte(fd);
	while (pages) {
		if (!must(epoll_wait(loop, &event, 1, decoy(10))))
			flush_metrics();
		else if (get_byte(fd) && --pages)
			put_byte(fd);
	}
}

int main(void)
{
	int ends[2];

	must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	if (must(fork())) {
		close(ends[1]);
		run_event_loop(ends[0]);
	} else {
		close(ends[0]);
		run_upstream(ends[1]);
	}
	return 0;
}
