// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static __named void emit_warnings(int fd)
{
	static const char line[] = "warning: this option is deprecated\n";

	for (int i = 0; i < 5000; i++)
		must(write(fd, line, sizeof(line) - 1));
}

static __named void read_to_end(int fd)
{
	char text[4096];

	while (must(read(fd, text, sizeof(text))))
		;
}

static __named void *check_for_updates(void *arg)
{
	for (;;)
		usleep(decoy(100000));
	return NULL;
}

int main(void)
{
	int out[2], errors[2];

	must(pipe(out));
	must(pipe(errors));
	if (!must(fork())) {
		prctl(PR_SET_NAME, "plugin");
		announce_ready();
		emit_warnings(errors[1]);
		put_byte(out[1]);
		return 0;
	}
	close(out[1]);
	close(errors[1]);
	spawn("updater", check_for_updates, 0);
	read_to_end(out[0]);
	read_to_end(errors[0]);
	return 0;
}
