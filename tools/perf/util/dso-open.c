// SPDX-License-Identifier: GPL-2.0
/* Open the exact file that a process had mapped, not just any file with the same name. */
#include "dso-open.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "build-id.h"
#include "dso.h"
#include "namespaces.h"
#include "symbol.h"

bool fd__has_build_id(int fd, const struct build_id *bid)
{
	struct build_id found = {};
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	/* An old perf.data pads a short id with zeros. */
	return filename__read_build_id(path, &found) > 0 && found.size <= bid->size &&
	       !memcmp(found.data, bid->data, found.size);
}

/*
 * Open what the O_PATH descriptor @path_fd refers to, if that is a regular file,
 * and close @path_fd. Opening a device or a FIFO can hang, or have side effects.
 */
int fd__reopen_regular(int path_fd)
{
	struct stat st;
	char path[32];
	int fd = -1;

	if (path_fd < 0)
		return -1;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
	if (!fstat(path_fd, &st) && S_ISREG(st.st_mode))
		fd = open(path, O_RDONLY | O_CLOEXEC);

	close(path_fd);
	return fd;
}

static bool is_mapped_file(struct dso *dso, int fd, bool in_other_namespace)
{
	const struct dso_id *id = dso__id(dso);
	struct stat st;

	if (dso__has_build_id(dso))
		return fd__has_build_id(fd, dso__bid(dso));

	/* Inode numbers can only be compared on the device that was recorded. */
	if (id->mmap2_valid && id->ino && !fstat(fd, &st) &&
	    st.st_dev == makedev(id->maj, id->min))
		return st.st_ino == id->ino;

	return !in_other_namespace;
}

static int open_candidate(struct dso *dso, const char *path, struct nsinfo *nsi)
{
	bool in_other_namespace;
	struct nscookie nsc;
	int fd;

	/* A namespace cannot be entered once its process has ended. */
	nsinfo__mountns_enter(nsi, &nsc);
	in_other_namespace = nsi && nsinfo__need_setns(nsi) && nsc.newns < 0;
	fd = open(path, O_PATH | O_CLOEXEC);
	nsinfo__mountns_exit(&nsc);

	fd = fd__reopen_regular(fd);
	if (fd >= 0 && !is_mapped_file(dso, fd, in_other_namespace)) {
		close(fd);
		return -1;
	}
	return fd;
}

/* Returns a descriptor, or -1 if neither the build-id cache nor the path has that file. */
int dso__open_as_mapped(struct dso *dso)
{
	char path[PATH_MAX], *in_root;
	struct nsinfo *nsi;
	int fd = -1;

	if (dso__build_id_filename(dso, path, sizeof(path), /*is_debug=*/false))
		fd = open_candidate(dso, path, /*nsi=*/NULL);
	if (fd >= 0)
		return fd;

	mutex_lock(dso__lock(dso));
	nsi = nsinfo__get(dso__nsinfo(dso));
	mutex_unlock(dso__lock(dso));

	symbol__join_symfs(path, dso__long_name(dso));
	fd = open_candidate(dso, path, nsi);

	in_root = fd < 0 && nsi ? dso__filename_with_chroot(dso, path) : NULL;
	if (in_root)
		fd = open_candidate(dso, in_root, /*nsi=*/NULL);

	free(in_root);
	nsinfo__put(nsi);
	return fd;
}
