// SPDX-License-Identifier: GPL-2.0
#include "temp-file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include <linux/kernel.h>

#include "copyfile.h"

/* /tmp is often in memory, so it comes last. */
const char *temp_file__directory(void)
{
	const char *name = getenv("TMPDIR");

	if (name && *name)
		return name;

	return access("/var/tmp", W_OK) ? "/tmp" : "/var/tmp";
}

/* Returns a descriptor, or -1 with errno set. */
int temp_file__open(void)
{
	char path[PATH_MAX];
	int fd;

	scnprintf(path, sizeof(path), "%s/perf-XXXXXX", temp_file__directory());
	fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0)
		unlink(path);
	return fd;
}

/* Returns a descriptor for a copy of the first @size bytes of the file @from, or -1. */
int temp_file__copy(int from, u64 size)
{
	int fd = temp_file__open();

	if (fd >= 0 && copyfile_offset(from, /*off_in=*/0, fd, /*off_out=*/0, size)) {
		close(fd);
		return -1;
	}
	return fd;
}
