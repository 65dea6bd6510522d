// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void *report_rate(void *arg)
{
	for (;;)
		usleep(decoy(200000));
	return NULL;
}

static __named void write_extent(int fd)
{
	static char extent[65536];

	must(write(fd, extent, sizeof(extent)));
}

int main(int argc, char **argv)
{
	int fd = must(open(argv[1], O_WRONLY));
	long start = now_us();

	spawn("rate", report_rate, 0);
	for (int i = cause(256); i; i--)
		write_extent(fd);
	printf("figure_us=%ld\n", now_us() - start);
	return 0;
}
