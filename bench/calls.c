// SPDX-License-Identifier: GPL-2.0
/* Make that many system calls, each from a few frames down. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static long call_beneath(int frames)
{
	return frames ? call_beneath(frames - 1) + 1 : syscall(SYS_getppid);
}

int main(int argc, char **argv)
{
	for (int i = argc > 1 ? atoi(argv[1]) : 0; i > 0; i--)
		call_beneath(i % 4);
	return 0;
}
