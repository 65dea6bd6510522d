// SPDX-License-Identifier: GPL-2.0
/*
 * usage: cpucap MICROSECONDS
 * Lets an encoder run for 10 ms at a time, and stops it for that long in between.
 */
#include <signal.h>

#include "../native/common.h"

static __named void encode_frames(void)
{
	compute_us(200000);
}

static __named void limit_process(pid_t pid, long pause_us)
{
	for (;;) {
		usleep(10000);
		if (kill(pid, SIGSTOP))
			return;
		usleep(pause_us);
		kill(pid, SIGCONT);
	}
}

int main(int argc, char **argv)
{
	pid_t encoder, limiter;

	if (argc != 2)
		errx(2, "usage: cpucap MICROSECONDS");
	encoder = must(fork());
	if (!encoder) {
		prctl(PR_SET_NAME, "encoder");
		encode_frames();
		return 0;
	}
	limiter = must(fork());
	if (!limiter) {
		limit_process(encoder, atol(argv[1]));
		return 0;
	}
	must(waitpid(encoder, NULL, 0));
	kill(limiter, SIGTERM);
	must(waitpid(limiter, NULL, 0));
	return 0;
}
