// SPDX-License-Identifier: GPL-2.0
/* usage: ticketd ADDRESS BACKEND. Sells tickets, with a thread for each connection. */
#include "server.h"

#define SLOW_US		20000

static const char *backend_address;

/* A thread waits here for its client when it is idle, and for the backend when it is not. */
static __named bool receive_message(int fd)
{
	return get_byte(fd);
}

static __named void hold_seat(int backend)
{
	put_byte(backend);
	if (!receive_message(backend))
		errx(1, "the backend is gone");
}

static __named void draw_barcode(void)
{
	compute_us(1600);
}

static __named void log_slow_request(void)
{
	compute_us(1000);
}

static __named void sell_ticket(int fd, int backend)
{
	long start = now_us();

	hold_seat(backend);
	draw_barcode();
	if (now_us() - start > SLOW_US)
		log_slow_request();
	put_byte(fd);
}

static __named void *connection_main(void *arg)
{
	int fd = (long)arg, backend = connect_to(backend_address);

	while (receive_message(fd))
		sell_ticket(fd, backend);
	close(backend);
	close(fd);
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	backend_address = argv[2];
	for (;;)
		pthread_detach(spawn("connection", connection_main, accept_from(listener)));
}
