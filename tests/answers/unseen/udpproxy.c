// SPDX-License-Identifier: GPL-2.0
/*
 * usage: udpproxy forward | answer | ask
 * A proxy for datagrams, the servers behind it, or its client.
 */
#include "../native/common.h"

enum { PROXY = 7000, PRIMARY, SECONDARY, NOTICES };

#define QUERIES 24

static int udp_open(int port, bool listening)
{
	struct sockaddr_in in = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	int fd = must(socket(AF_INET, SOCK_DGRAM, 0));

	if (listening)
		must(bind(fd, (struct sockaddr *)&in, sizeof(in)));
	else
		must(connect(fd, (struct sockaddr *)&in, sizeof(in)));
	return fd;
}

static __named bool wait_readable(int fd, int ms)
{
	struct pollfd event = { fd, POLLIN };

	return poll(&event, 1, ms) > 0;
}

static __named bool try_server(int port)
{
	int fd = udp_open(port, false);
	bool answered;

	put_byte(fd);
	answered = wait_readable(fd, cause(30)) && get_byte(fd);
	close(fd);
	return answered;
}

static __named void forward_query(void)
{
	compute_us(100);
	if (!try_server(PRIMARY) && !try_server(SECONDARY))
		errx(1, "no server answers");
}

static __named void serve(int fd, bool forwarding)
{
	for (;;) {
		struct sockaddr_in from;
		socklen_t size = sizeof(from);
		char query;

		if (!wait_readable(fd, 1000))
			continue;
		must(recvfrom(fd, &query, 1, 0, (struct sockaddr *)&from, &size));
		if (forwarding)
			forward_query();
		must(sendto(fd, &query, 1, 0, (struct sockaddr *)&from, size));
	}
}

static __named void *worker(void *arg)
{
	serve((long)arg, true);
	return NULL;
}

static __named void *notice_listener(void *arg)
{
	int fd = (long)arg;

	while (!wait_readable(fd, decoy(40)) || get_byte(fd))
		compute_us(50);
	return NULL;
}

static void ask(void)
{
	int fd = udp_open(PROXY, false);
	long total = 0;

	for (int i = 0; i < QUERIES; i++) {
		long start;

		usleep(20000 + i * 7919 % 30000);
		start = now_us();
		put_byte(fd);
		if (!wait_readable(fd, 2000) || !get_byte(fd))
			errx(1, "no reply");
		total += now_us() - start;
	}
	printf("figure_us=%ld\n", total / QUERIES);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: udpproxy forward | answer | ask");
	if (!strcmp(argv[1], "ask")) {
		ask();
	} else if (!strcmp(argv[1], "answer")) {
		/* Bound and never read, so its queries vanish without an error. */
		udp_open(PRIMARY, true);
		serve(udp_open(SECONDARY, true), false);
	} else {
		pthread_t thread = spawn("udpproxy", worker, udp_open(PROXY, true));

		spawn("udpproxy", notice_listener, udp_open(NOTICES, true));
		announce_ready();
		pthread_join(thread, NULL);
	}
	return 0;
}
