// SPDX-License-Identifier: GPL-2.0
/* usage: paged ADDRESS. Serves pages from forked workers, and lists them in the file "workers". */
#include "server.h"

#define WORKERS		3

static __named void parse_headers(void)
{
	compute_us(150);
}

static __named void render_page(void)
{
	compute_us(1500);
}

static __named void worker_main(int listener)
{
	for (;;) {
		int fd = accept_from(listener);

		if (get_byte(fd)) {
			parse_headers();
			render_page();
			put_byte(fd);
		}
		close(fd);
	}
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]), list = must(creat("workers.new", 0600));

	for (int i = 0; i < WORKERS; i++) {
		pid_t pid = must(fork());

		if (!pid)
			worker_main(listener);
		dprintf(list, ",%d", pid);
	}
	must(rename("workers.new", "workers"));
	wait(NULL);
	errx(1, "a worker died");
}
