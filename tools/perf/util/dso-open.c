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
#include <sys/utsname.h>
#include <unistd.h>

#include <linux/string.h>
#include <linux/time64.h>

#include "build-id.h"
#include "dso.h"
#include "env.h"
#include "namespaces.h"
#include "symbol.h"
#include "time-utils.h"

/* perf record reads the two clocks of its reference one after the other. */
#define CLOCK_SLACK_NS	(10 * NSEC_PER_MSEC)

/* On another host, a file is a copy that the user has put there. */
static bool is_from_other_host(const struct perf_env *env)
{
	struct utsname uts;

	return env->hostname && strcmp(env->hostname, "redacted") && !uname(&uts) &&
	       strcmp(env->hostname, uts.nodename);
}

/* The file of @dso, which a record names by its inode, was mapped at @time on the events' clock. */
void dso__note_mapping(struct dso *dso, const struct perf_env *env, u64 time)
{
	u64 *mapped_by = &RC_CHK_ACCESS(dso)->mapped_by;

	/* perf inject --jit makes its files after the recording. */
	if (*mapped_by || !env || strstarts(dso__short_name(dso), "jitted-") ||
	    is_from_other_host(env))
		return;

	if (env->clock.tod_ns && time && time != -1ULL)
		*mapped_by = env->clock.tod_ns + (time - env->clock.clockid_ns) + CLOCK_SLACK_NS;
	else
		*mapped_by = env->file_mtime ?: -1ULL;
}

/*
 * For a dso without a build id. On btrfs and overlays, stat() gives another device than
 * the record has, and may add high bits to the inode number. That number is used again,
 * so the file must also be no newer than its first mapping.
 */
static bool is_later_file(struct dso *dso, const struct stat *st)
{
	const struct dso_id *id = dso__id(dso);
	u64 mapped_by = RC_CHK_ACCESS(dso)->mapped_by;

	if (!mapped_by || symbol_conf.symfs[0])
		return false;

	return (u32)st->st_ino != (u32)id->ino || timespec_to_ns(&st->st_ctim) > mapped_by;
}

/* Whether @dso has no build id, and another file has taken its place at @path. */
bool dso__is_replaced(struct dso *dso, const char *path)
{
	struct stat st;

	return !dso__has_build_id(dso) && !stat(path, &st) && is_later_file(dso, &st);
}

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

	if (fstat(fd, &st) || is_later_file(dso, &st))
		return false;

	return !in_other_namespace ||
	       (st.st_dev == makedev(id->maj, id->min) && st.st_ino == id->ino);
}

static bool is_debug_file(struct dso *dso, int fd, bool in_other_namespace)
{
	return dso__has_build_id(dso) ? fd__has_build_id(fd, dso__bid(dso)) : !in_other_namespace;
}

typedef bool (*is_wanted_t)(struct dso *dso, int fd, bool in_other_namespace);

static int open_candidate(struct dso *dso, const char *path, struct nsinfo *nsi,
			  is_wanted_t is_wanted)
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
	if (fd >= 0 && !is_wanted(dso, fd, in_other_namespace)) {
		close(fd);
		return -1;
	}
	return fd;
}

/* Open the file of the kind @type, as the process that mapped @dso would see it. */
static int open_in_process(struct dso *dso, enum dso_binary_type type, is_wanted_t is_wanted)
{
	char path[PATH_MAX], *in_root = NULL;
	struct nscookie nsc;
	struct nsinfo *nsi;
	int fd = -1, err;

	mutex_lock(dso__lock(dso));
	nsi = nsinfo__get(dso__nsinfo(dso));
	mutex_unlock(dso__lock(dso));

	/* Following a debug link reads files. */
	nsinfo__mountns_enter(type == DSO_BINARY_TYPE__DEBUGLINK ? nsi : NULL, &nsc);
	err = dso__read_binary_type_filename(dso, type, /*root_dir=*/"", path, sizeof(path));
	nsinfo__mountns_exit(&nsc);

	if (!err)
		fd = open_candidate(dso, path, nsi, is_wanted);
	if (!err && fd < 0 && nsi)
		in_root = dso__filename_with_chroot(dso, path);
	if (in_root)
		fd = open_candidate(dso, in_root, /*nsi=*/NULL, is_wanted);

	free(in_root);
	nsinfo__put(nsi);
	return fd;
}

static int open_in_cache(struct dso *dso, bool is_debug)
{
	char path[PATH_MAX];

	if (!dso__build_id_filename(dso, path, sizeof(path), is_debug))
		return -1;

	return open_candidate(dso, path, /*nsi=*/NULL, is_mapped_file);
}

/* Returns a descriptor, or -1 if neither the build-id cache nor the path has that file. */
int dso__open_as_mapped(struct dso *dso)
{
	int fd = open_in_cache(dso, /*is_debug=*/false);

	if (fd >= 0)
		return fd;

	return open_in_process(dso, DSO_BINARY_TYPE__SYSTEM_PATH_DSO, is_mapped_file);
}

/* Returns a descriptor, or -1 if there is no matching debug file of the kind @type. */
int dso__open_debug_file(struct dso *dso, enum dso_binary_type type)
{
	if (type == DSO_BINARY_TYPE__BUILD_ID_CACHE_DEBUGINFO)
		return open_in_cache(dso, /*is_debug=*/true);

	return open_in_process(dso, type, is_debug_file);
}
