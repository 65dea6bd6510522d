// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static char entry[4096];
static int log_pipe[2];

static __named void compress_entry(void)
{
	compute_us(cause(1000));
	usleep(cause(7000));
}

static __named void run_logger(void)
{
	prctl(PR_SET_NAME, "logger");
	while (must(read(log_pipe[0], entry, sizeof(entry))))
		compress_entry();
}

static __named void log_access(void)
{
	must(write(log_pipe[1], entry, sizeof(entry)));
}

static __named void *handle_connection(void *arg)
{
	int fd = (long)arg;

	while (get_byte(fd)) {
		compute_us(150);
		log_access();
		put_byte(fd);
	}
	close(fd);
	return NULL;
}

static __named void *renew_certificates(void *arg)
{
	for (;;)
		usleep(decoy(450000));
	return NULL;
}

int main(int argc, char **argv)
{
	int listener;

	must(pipe(log_pipe));
	must(fcntl(log_pipe[1], F_SETPIPE_SZ, 2 * sizeof(entry)));
	if (!must(fork())) {
		run_logger();
		return 0;
	}
	listener = listen_on(argv[1]);
	spawn("renewer", renew_certificates, 0);
	announce_ready();
	for (;;)
		spawn("handler", handle_connection, must(accept(listener, NULL, NULL)));
}
