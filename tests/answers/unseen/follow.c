// SPDX-License-Identifier: GPL-2.0
/*
 * usage: follow PORT
 * Long-polls a remote service, and prints a line for each answer.
 */
#include "../native/common.h"

int main(int argc, char **argv)
{
	int fd;

	if (argc != 2)
		errx(2, "usage: follow PORT");
	fd = connect_to(argv[1]);
	for (;;) {
		put_byte(fd);
		if (!get_byte(fd))
			return 1;
		dprintf(STDOUT_FILENO, "updated\n");
	}
}
