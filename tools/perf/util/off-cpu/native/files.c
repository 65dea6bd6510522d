// SPDX-License-Identifier: GPL-2.0
/*
 * Find the file behind a descriptor in /proc. That is done after the wait, when the descriptor may
 * have another file. So a pipe or a socket is named only if it was there both before and after.
 * Any other file can be closed and opened again, and is named only while the wait goes on.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <api/fs/fs.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/zalloc.h>

#include "off-cpu/format/object.h"
#include "off-cpu/native/native.h"

#define ANONYMOUS	"anon_inode:"
#define EPOLL		ANONYMOUS "[eventpoll]"

#define MAX_SET_FILES	1024

/* A @name that is too long loses its end, or with @keep_end its start. */
void off_cpu_object__set_name(struct off_cpu_object *object, const char *name, bool keep_end)
{
	size_t len = strlen(name), room = sizeof(object->name);

	object->values[OFF_CPU_NAME_CUT] = len > room;
	if (len > room && keep_end)
		name += len - room;

	for (size_t i = 0; i < min(len, room); i++)
		object->name[i / sizeof(u64)] |= (u64)(u8)name[i] << (i % sizeof(u64) * 8);
}

static const char *fd_path(char path[PATH_MAX], u32 tid, const char *dir, int fd)
{
	scnprintf(path, PATH_MAX, "%s/%u/%s/%d", procfs__mountpoint(), tid, dir, fd);
	return path;
}

static bool read_link(u32 tid, int fd, char link[PATH_MAX])
{
	char path[PATH_MAX];
	ssize_t len = readlink(fd_path(path, tid, "fd", fd), link, PATH_MAX - 1);

	link[max_t(ssize_t, len, 0)] = '\0';
	return len > 0;
}

/* The hints of all the sockets in the set of the epoll @fd. */
static u64 read_set(struct native *native, u32 tid, int fd)
{
	char path[PATH_MAX], line[256], link[PATH_MAX];
	FILE *info = fopen(fd_path(path, tid, "fdinfo", fd), "re");
	u64 hints = 0;

	for (int nr = 0; info && nr < MAX_SET_FILES && fgets(line, sizeof(line), info); nr++) {
		const struct native_socket *socket = NULL;
		unsigned long long inode;
		int member;

		if (sscanf(line, "tfd: %d", &member) == 1 && read_link(tid, member, link) &&
		    sscanf(link, "socket:[%llu]", &inode) == 1)
			socket = native__socket(native, tid, inode);
		hints |= socket ? socket->hints : 0;
	}
	if (info)
		fclose(info);
	return hints;
}

/* It is not known which of its sockets has ended a wait, unless they are all of one kind. */
static void describe_epoll(struct native *native, struct native_file *file, u32 tid, int fd)
{
	u64 start = native__cpu_time();

	file->set_hints |= read_set(native, tid, fd);
	file->set_good_until = file->last_seen + NATIVE_COST_FACTOR * (native__cpu_time() - start);

	file->hints = file->set_hints & OFF_CPU_HINT_LISTENING;
	if (file->set_hints == OFF_CPU_HINT_ACCEPTED)
		file->hints = OFF_CPU_HINT_ACCEPTED;
	if (file->set_hints & OFF_CPU_HINT_CONNECTED)
		file->hints |= OFF_CPU_HINT_CLIENT;
}

/* The inode and the kind of file that @link leads to. */
static void identify(struct native_file *file, const char *link)
{
	unsigned long long inode = 0;

	if (sscanf(link, "socket:[%llu]", &inode) == 1)
		file->kind = NATIVE_SOCKET;
	else if (sscanf(link, "pipe:[%llu]", &inode) == 1)
		file->kind = NATIVE_PIPE;
	else
		file->kind = strcmp(link, EPOLL) ? NATIVE_OTHER_FILE : NATIVE_EPOLL;
	file->inode = inode;
}

/* A plain stat() may have to ask the file's server, and that may be what hangs. */
static void name_path(struct off_cpu_object *object, const char *link, u32 tid, int fd)
{
	char path[PATH_MAX];
	struct statx st;

	object->kind = OFF_CPU_OBJECT_FILE;
	if (strstarts(link, ANONYMOUS)) {
		link += strlen(ANONYMOUS);
	} else if (!statx(AT_FDCWD, fd_path(path, tid, "fd", fd), AT_STATX_DONT_SYNC,
			  STATX_TYPE | STATX_INO, &st)) {
		object->kind = S_ISFIFO(st.stx_mode) ? OFF_CPU_OBJECT_PIPE : OFF_CPU_OBJECT_FILE;
		object->values[OFF_CPU_INODE] = st.stx_ino;
	}
	off_cpu_object__set_name(object, link, /*keep_end=*/true);
}

static void look_up(struct native *native, struct native_file *file, u32 tid, int fd, bool goes_on)
{
	struct native_file found = {};
	char link[PATH_MAX];

	if (!read_link(tid, fd, link))
		return;

	identify(&found, link);
	if (found.kind != file->kind || found.inode != file->inode ||
	    found.kind == NATIVE_OTHER_FILE) {
		*file = found;
		file->first_seen = native__now(native);
		if (file->kind == NATIVE_PIPE) {
			file->object.kind = OFF_CPU_OBJECT_PIPE;
			file->object.values[OFF_CPU_INODE] = file->inode;
		} else if (file->kind == NATIVE_EPOLL || (file->kind != NATIVE_SOCKET && goes_on)) {
			name_path(&file->object, link, tid, fd);
		}
	}
	file->last_seen = native->reading_until;
}

static void describe(struct native *native, struct native_file *file, u32 tid, int fd)
{
	const struct native_socket *socket;

	if (file->kind == NATIVE_EPOLL && file->set_good_until <= file->last_seen) {
		describe_epoll(native, file, tid, fd);
	} else if (file->kind == NATIVE_SOCKET && !file->object.kind) {
		socket = native__socket(native, tid, file->inode);
		if (socket) {
			file->object = socket->object;
			file->hints = socket->hints;
		}
	}
}

/* The file that @fd had in @wait, or NULL if that is not certain. Good until the next call. */
const struct native_file *native__file(struct native *native, const struct native_wait *wait,
				       int fd, bool goes_on)
{
	struct hashmap *files = &wait->thread->process->files;
	u32 tid = wait->thread->tid;
	struct native_file *file;

	if (fd < 0)
		return NULL;

	if (!hashmap__find(files, (long)fd, &file)) {
		file = zalloc(sizeof(*file));
		if (!file || hashmap__add(files, (long)fd, file)) {
			free(file);
			return NULL;
		}
	}

	if (goes_on)
		file->last_seen = 0;
	if (goes_on || (file->last_seen < wait->end && file->last_tried != native->reading_until))
		look_up(native, file, tid, fd, goes_on);
	file->last_tried = native->reading_until;

	if (goes_on && !file->last_seen)
		return NULL;
	if (!goes_on && (file->kind == NATIVE_OTHER_FILE || file->first_seen > wait->start ||
			 file->last_seen < wait->end))
		return NULL;

	describe(native, file, tid, fd);
	return file;
}

/* The process that holds the lock on @inode for which process @pid waits, or 0. */
u32 native__lock_holder(u32 pid, u64 inode)
{
	int holder = 0, found = 0, waiter;
	char path[PATH_MAX], line[256];
	unsigned long long of;
	FILE *locks;

	scnprintf(path, sizeof(path), "%s/locks", procfs__mountpoint());
	locks = fopen(path, "re");

	/* The requests that wait for a lock follow it, each with an arrow. */
	while (locks && fgets(line, sizeof(line), locks)) {
		if (sscanf(line, "%*u: -> %*s %*s %*s %d %*x:%*x:%llu", &waiter, &of) != 2) {
			if (sscanf(line, "%*u: %*s %*s %*s %d", &holder) != 1)
				holder = -1;
		} else if (waiter == (int)pid && of == inode) {
			/* Its threads may wait for several ranges, and nothing tells them apart. */
			found = !found || found == holder ? holder : -1;
		}
	}
	if (locks)
		fclose(locks);

	return max(found, 0);
}
