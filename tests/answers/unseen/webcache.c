// SPDX-License-Identifier: GPL-2.0
/*
 * usage: webcache PORT DIRECTORY_PORT LOG_PORT
 *        ldap_auth PORT, or log_daemon PORT
 * An event loop with helper processes on socket pairs. A record is a client's descriptor.
 */
#include "../native/common.h"

static int events;

/* Ask the service once for up to that many records. */
static int helper_main(const char *port, int batch, bool replying)
{
	int service = connect_to(port), records[64];

	while (read(0, records, batch * sizeof(int)) > 0) {
		put_byte(service);
		if (!get_byte(service))
			return 1;
		if (replying)
			must(write(0, records, sizeof(int)));
	}
	return 0;
}

static int start_helper(const char *name, const char *port)
{
	int pair[2];

	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair));
	if (!must(fork())) {
		must(dup2(pair[1], 0));
		execlp(name, name, port, NULL);
		err(1, "%s", name);
	}
	close(pair[1]);
	return pair[0];
}

static void watch(int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	must(epoll_ctl(events, EPOLL_CTL_ADD, fd, &event));
}

int main(int argc, char **argv)
{
	bool is_auth = !strcmp(program_invocation_short_name, "ldap_auth");
	int auth, logger, listener;

	if (argc == 2)
		return helper_main(argv[1], is_auth ? 1 : 64, is_auth);
	if (argc != 4)
		errx(2, "usage: webcache PORT DIRECTORY_PORT LOG_PORT");
	auth = start_helper("ldap_auth", argv[2]);
	logger = start_helper("log_daemon", argv[3]);
	listener = listen_on(argv[1]);
	events = must(epoll_create1(0));
	watch(auth);
	watch(listener);
	for (;;) {
		struct epoll_event event;
		int fd;

		if (epoll_wait(events, &event, 1, 1000) < 1)
			continue;
		fd = event.data.fd;
		if (fd == listener) {
			watch(must(accept(listener, NULL, NULL)));
		} else if (fd == auth) {
			if (read(auth, &fd, sizeof(fd)) != sizeof(fd))
				errx(1, "the helper is gone");
			compute_us(200);
			put_byte(fd);
			must(write(logger, &fd, sizeof(fd)));
		} else if (get_byte(fd)) {
			must(write(auth, &fd, sizeof(fd)));
		} else {
			close(fd);
		}
	}
}
