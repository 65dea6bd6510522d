// SPDX-License-Identifier: GPL-2.0
/*
 * Get the 32-bit vdso without running a 32-bit program. The kernel only maps it
 * into a process that has no vdso, so a child process unmaps its own vdso first.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <api/io.h>
#include <internal/lib.h>

#include "util/vdso.h"

#ifdef __x86_64__

/* perf's own copy of asm/unistd.h hides the C library's system call numbers. */
#define NR_CLONE		56
#define NR_ARCH_PRCTL		158

#define ARCH_MAP_VDSO_32	0x2002

/* Any free address below 4 GiB. */
#define ADDRESS_HINT		0x70000000UL

/*
 * Find a mapping whose name begins with @prefix, and return its size or 0. This
 * runs in the child of a process with threads, so it must not allocate.
 */
static size_t find_special_mapping(const char *prefix, void **start)
{
	int fd = open("/proc/self/maps", O_RDONLY);
	char buf[4096], rest[128];
	__u64 from, to;
	size_t size = 0;
	struct io io;

	io__init(&io, fd, buf, sizeof(buf));
	while (!size && io__get_hex(&io, &from) == '-' && io__get_hex(&io, &to) == ' ') {
		size_t len = 0;
		char *name;
		int ch;

		while ((ch = io__get_char(&io)) >= 0 && ch != '\n') {
			if (len < sizeof(rest) - 1)
				rest[len++] = ch;
		}
		rest[len] = '\0';

		name = strpbrk(rest, "/[");
		if (name && !strncmp(name, prefix, strlen(prefix))) {
			*start = (void *)from;
			size = to - from;
		}
	}

	close(fd);
	return size;
}

static bool write_vdso32(int fd)
{
	void *start;
	size_t size;

	while ((size = find_special_mapping("[vdso]", &start) ?:
		       find_special_mapping("[vvar", &start))) {
		if (munmap(start, size))
			return false;
	}

	if (syscall(NR_ARCH_PRCTL, ARCH_MAP_VDSO_32, ADDRESS_HINT) < 0)
		return false;

	size = find_special_mapping("[vdso]", &start);
	return size && writen(fd, start, size) == (ssize_t)size;
}

int arch__write_vdso32(int fd)
{
	/* Use no exit signal, or perf record would think that its workload has exited. */
	pid_t pid = syscall(NR_CLONE, /*flags=*/0, /*stack=*/NULL, NULL, NULL, 0);
	int status = -1;

	if (!pid)
		_exit(!write_vdso32(fd));

	while (pid > 0 && waitpid(pid, &status, __WCLONE) < 0 && errno == EINTR)
		;
	return status ? -EOPNOTSUPP : 0;
}

#endif /* __x86_64__ */
