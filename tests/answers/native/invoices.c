// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static sem_t connections;

static __named void execute_statement(void)
{
	usleep(cause(12000));
}

static __named void with_connection(void (*use)(void))
{
	sem_wait(&connections);
	use();
	sem_post(&connections);
}

static __named void *serve_invoices(void *arg)
{
	int fd = (long)arg;

	while (get_byte(fd)) {
		with_connection(execute_statement);
		compute_us(200);
		put_byte(fd);
	}
	close(fd);
	return NULL;
}

static __named void *evict_unused(void *arg)
{
	for (;;)
		usleep(decoy(70000));
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	sem_init(&connections, 0, 2);
	spawn("evictor", evict_unused, 0);
	announce_ready();
	for (;;)
		spawn("request", serve_invoices, must(accept(listener, NULL, NULL)));
}
