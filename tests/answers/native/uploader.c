// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void run_receiver(int listener)
{
	int fd = must(accept(listener, NULL, NULL));
	char message[72];

	prctl(PR_SET_NAME, "receiver");
	while (must(recv(fd, message, sizeof(message), MSG_WAITALL)))
		put_byte(fd);
}

static __named void call_remote(int fd, bool header_apart)
{
	static char message[72];
	int first = header_apart ? 8 : 0;

	if (first)
		must(write(fd, message, first));
	must(write(fd, message + first, sizeof(message) - first));
	if (!get_byte(fd))
		errx(1, "no reply");
}

static __named void *renew_lease(void *arg)
{
	for (;;)
		usleep(decoy(40000));
	return NULL;
}

int main(void)
{
	int listener = listen_on("7100"), fd;

	if (!must(fork())) {
		run_receiver(listener);
		return 0;
	}
	spawn("lease", renew_lease, 0);
	fd = connect_to("7100");
	for (int i = 0; i <= 24; i++) {
		compute_us(300);
		call_remote(fd, i <= cause(24));
	}
	return 0;
}
