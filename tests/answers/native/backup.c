// SPDX-License-Identifier: GPL-2.0
#include "common.h"

int main(int argc, char **argv)
{
	int fifo = must(open(argv[1], O_RDWR));

	announce_ready();
	if (get_byte(fifo))
		compute_us(cause(270000));
	return 0;
}
