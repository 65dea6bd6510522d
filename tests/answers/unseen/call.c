// SPDX-License-Identifier: GPL-2.0
/*
 * usage: call PORT
 * A command that asks a remote service one question.
 */
#include "../native/common.h"

int main(int argc, char **argv)
{
	int fd;

	if (argc != 2)
		errx(2, "usage: call PORT");
	fd = connect_to(argv[1]);
	put_byte(fd);
	return !get_byte(fd);
}
