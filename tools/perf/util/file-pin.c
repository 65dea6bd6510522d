// SPDX-License-Identifier: GPL-2.0
#include "file-pin.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <api/fs/fs.h>
#include <linux/kernel.h>
#include <linux/magic.h>

#include "time-utils.h"

#if !defined(__NR_open_tree) && (defined(__alpha__) || defined(__mips__))
#define __NR_open_tree	-1
#elif !defined(__NR_open_tree)
#define __NR_open_tree	428
#endif
#ifndef OPEN_TREE_CLONE
#define OPEN_TREE_CLONE	1
#endif

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC	0x65735546
#endif
#ifndef CIFS_SUPER_MAGIC
#define CIFS_SUPER_MAGIC	0xff534d42
#define SMB2_SUPER_MAGIC	0xfe534d42
#endif

/* perf keeps the mounts of these busy in any case. */
static const char * const own_paths[] = { "/", ".", "/usr", "/proc/self/exe" };
static int own_mounts[ARRAY_SIZE(own_paths)];
static u64 start_time;

/* Returns 0 if it is not known. st_dev would not tell a bind mount from its source. */
static int mount_of(int fd)
{
	char entry[32], *text, *field;
	size_t size;
	int id;

	scnprintf(entry, sizeof(entry), "self/fdinfo/%d", fd);
	if (procfs__read_str(entry, &text, &size))
		return 0;

	field = strstr(text, "mnt_id:");
	id = field ? atoi(field + strlen("mnt_id:")) : 0;
	free(text);
	return id;
}

static int mount_at(const char *path)
{
	int fd = open(path, O_PATH | O_CLOEXEC), id;

	if (fd < 0)
		return 0;

	id = mount_of(fd);
	close(fd);
	return id;
}

/* Call this before the workload starts. */
void file_pin__init(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	start_time = timespec_to_ns(&now);
	for (size_t i = 0; i < ARRAY_SIZE(own_paths); i++)
		own_mounts[i] = mount_at(own_paths[i]);
}

static bool is_own_mount(int mount)
{
	for (size_t i = 0; mount && i < ARRAY_SIZE(own_mounts); i++) {
		if (mount == own_mounts[i])
			return true;
	}
	return false;
}

/* The root of a container goes away with its mount namespace, but that of a chroot does not. */
static bool is_container_root(int mount, pid_t pid)
{
	char path[32], root[2];

	scnprintf(path, sizeof(path), "/proc/%d/root", pid);
	return mount && readlink(path, root, sizeof(root)) == 1 && mount == mount_at(path);
}

/* These only rename a file that is deleted while it is open, so its directory cannot be removed. */
static bool keeps_deleted_name(int fd)
{
	struct statfs fs;

	if (fstatfs(fd, &fs) || (fs.f_flags & ST_RDONLY))
		return false;

	switch ((u32)fs.f_type) {
	case NFS_SUPER_MAGIC:
	case FUSE_SUPER_MAGIC:
	case CIFS_SUPER_MAGIC:
	case SMB2_SUPER_MAGIC:
		return true;
	default:
		return false;
	}
}

/* What it would do to keep @fd open. @pid is a process that maps the file, or 0. */
enum file_pin file_pin__judge(int fd, pid_t pid)
{
	int mount = mount_of(fd);
	struct stat st;

	/* A workload that makes a program may well delete it, and expect the room back at once. */
	if (fstat(fd, &st) || !st.st_nlink || timespec_to_ns(&st.st_ctim) >= start_time ||
	    keeps_deleted_name(fd))
		return FILE_PIN__HARMFUL;
	if (is_own_mount(mount))
		return FILE_PIN__HARMLESS;

	return is_container_root(mount, pid) ? FILE_PIN__HARMLESS_WHILE_ALIVE : FILE_PIN__HARMFUL;
}

/*
 * With a second mount of a file system, umount returns before the data is written back.
 * That would be worse than its failing.
 */
static bool writes_nothing_back(int fd)
{
	struct statfs fs;

	return !fstatfs(fd, &fs) && ((fs.f_flags & ST_RDONLY) || fs.f_type == TMPFS_MAGIC ||
				     fs.f_type == OVERLAYFS_SUPER_MAGIC);
}

/*
 * The workload may unmount a file system while perf copies a file from it. Where perf
 * can, replace the O_PATH descriptor @path_fd by one on a mount of its own.
 */
int file_pin__avoid_mount(int path_fd)
{
	int fd = -1;

	if (!is_own_mount(mount_of(path_fd)) && writes_nothing_back(path_fd))
		fd = syscall(__NR_open_tree, path_fd, "",
			     AT_EMPTY_PATH | OPEN_TREE_CLONE | O_CLOEXEC);
	if (fd < 0)
		return path_fd;

	close(path_fd);
	return fd;
}
