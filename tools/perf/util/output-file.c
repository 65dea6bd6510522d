// SPDX-License-Identifier: GPL-2.0
#include "output-file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data.h"
#include "debug.h"
#include "path.h"
#include "run-as.h"

/* Whether @path is the same file as @input, which may be "-" for standard input. */
bool output_file__is(const char *path, const char *input)
{
	struct stat in, out;

	return !(strcmp(input, "-") ? stat(input, &in) : fstat(STDIN_FILENO, &in)) &&
	       !stat(path, &out) && in.st_dev == out.st_dev && in.st_ino == out.st_ino;
}

/* A file system such as FAT has no modes to change, so only that failure is no error. */
static int make_private(int fd)
{
	struct stat st;

	if (fstat(fd, &st))
		return -1;
	if (!S_ISREG(st.st_mode))
		return 0;
	if ((st.st_mode & 077) && fchmod(fd, st.st_mode & 0700) && st.st_uid != geteuid())
		return -1;

	return ftruncate(fd, 0);
}

/* Open @path for its owner alone, as perf.data is. Returns -1 after an error message. */
int output_file__open(const char *path, bool replace)
{
	int fd;

	if (replace && is_regular_file(path) && is_perf_data(path)) {
		pr_err("%s is a recording. Give the output another name.\n", path);
		return -1;
	}

	fd = run_as__create(path, O_WRONLY | O_CLOEXEC | (replace ? 0 : O_EXCL), 0600);
	if (fd >= 0 && !make_private(fd))
		return fd;

	if (errno == EEXIST)
		pr_err("%s exists. Use --force to overwrite it.\n", path);
	else
		pr_err("Failed to create %s: %m. Give the output another name.\n", path);
	if (fd >= 0)
		close(fd);
	return -1;
}

FILE *output_file__fopen(const char *path, bool replace)
{
	int fd = output_file__open(path, replace);
	FILE *fp = fd < 0 ? NULL : fdopen(fd, "w");

	if (fd >= 0 && !fp) {
		pr_err("Failed to create %s: %m\n", path);
		close(fd);
	}
	return fp;
}
