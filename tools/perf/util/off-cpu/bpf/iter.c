// SPDX-License-Identifier: GPL-2.0
/* Run a BPF iterator. */
#include "off-cpu/bpf/iter.h"

#include <errno.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* Returns a file with the output of @prog, or a negative error. */
int off_cpu_iter__open(const struct bpf_program *prog)
{
	struct bpf_link *link = bpf_program__attach_iter(prog, /*opts=*/NULL);
	int fd;

	if (!link)
		return -errno;

	fd = bpf_iter_create(bpf_link__fd(link));
	bpf_link__destroy(link);
	return fd;
}

/*
 * Run @prog to its end. Each time that it prints a byte, it pauses while @visit,
 * if given, is called. Returns 0 or a negative error, which may be that of @visit.
 */
int off_cpu_iter__run(const struct bpf_program *prog, int (*visit)(void *arg), void *arg)
{
	int fd = off_cpu_iter__open(prog), err = 0;
	ssize_t ret;
	char byte;

	if (fd < 0)
		return fd;

	/* A read fails with EAGAIN after many objects without output, so read again. */
	while (!err && (ret = read(fd, &byte, 1))) {
		if (ret > 0 && visit)
			err = visit(arg);
		else if (ret < 0 && errno != EAGAIN && errno != EINTR)
			err = -errno;
	}

	close(fd);
	return err;
}
