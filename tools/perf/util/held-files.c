// SPDX-License-Identifier: GPL-2.0
/*
 * A file is kept open for as long as that is harmless (see file-pin.h), and is otherwise
 * copied to a temporary file. A separate thread does all of that, since a file server or
 * the process that maps the file may hang.
 */
#include "held-files.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/sizes.h>
#include <linux/zalloc.h>

#include "build-id.h"
#include "dso-open.h"
#include "event.h"
#include "file-pin.h"
#include "hashmap.h"
#include "helper-thread.h"
#include "rlimit.h"
#include "temp-file.h"
#include "time-utils.h"

#ifndef FS_IOC_GETVERSION
#define FS_IOC_GETVERSION	_IOR('v', 1, long)
#endif

#define MAX_FILES	32768

/* The workload may need the same disk, so the copies take only this part of what is free. */
#define COPIES_DIVISOR	10
#define MAX_COPY_SIZE	SZ_1G

/* How long to wait for the thread to open a file. */
#define PATIENCE_S	2

/* A build id, or else the other fields. It is compared as bytes. */
struct file_key {
	u64 ino, ino_generation;
	u32 maj, min;
	struct build_id bid;
};

struct held_file {
	struct file_key key;
	/* -1 unless it is held. Each change gives the file a new version. */
	int fd;
	unsigned int version;

	/* Where to look for the file, while it is queued or being opened. */
	struct list_head queued;
	char *name;
	u32 pid;
	u64 start, end;

	/* Only the thread uses the rest. A file that is held is in originals or in copies. */
	struct list_head node;
	u64 mtime, copy_size;
	/* The process for whose life the original may stay open, or 0 for no limit. */
	pid_t owner;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(queue);
/* Maps a key to its struct held_file. The thread uses it, so nothing is ever freed. */
static struct hashmap files;
static bool running;
static unsigned int last_version;
/* Set when a wait for the thread has timed out. Nobody waits again until the thread responds. */
static bool stuck;

/* Only the thread uses these. The oldest copy comes first. */
static LIST_HEAD(originals);
static LIST_HEAD(copies);
static u64 copied_size, fds_left;

static size_t key_hash(long key, void *ctx __maybe_unused)
{
	const struct file_key *file = (void *)key;
	size_t hash;

	memcpy(&hash, file->bid.data, sizeof(hash));
	return hash ^ file->ino;
}

static bool key_equal(long a, long b, void *ctx __maybe_unused)
{
	return !memcmp((void *)a, (void *)b, sizeof(struct file_key));
}

static void key_init(struct file_key *key, const struct dso_id *id)
{
	memset(key, 0, sizeof(*key));
	if (build_id__is_defined(&id->build_id)) {
		build_id__init(&key->bid, id->build_id.data, id->build_id.size);
	} else {
		key->maj = id->maj;
		key->min = id->min;
		key->ino = id->ino;
		key->ino_generation = id->ino_generation;
	}
}

static bool is_same(int fd, const struct file_key *key)
{
	char magic[SELFMAG];
	long generation = 0;
	struct stat st;

	if (key->bid.size)
		return fd__has_build_id(fd, &key->bid);

	/* On btrfs and overlays, stat() gives another device than the record has. */
	if (fstat(fd, &st) || st.st_ino != key->ino)
		return false;
	if (key->ino_generation && !ioctl(fd, FS_IOC_GETVERSION, &generation) &&
	    (u32)generation != key->ino_generation)
		return false;

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

static int open_if_same(const char *path, const struct file_key *key)
{
	int fd = open(path, O_PATH | O_CLOEXEC);

	if (fd >= 0)
		fd = fd__reopen_regular(file_pin__avoid_mount(fd));
	if (fd >= 0 && !is_same(fd, key)) {
		close(fd);
		return -1;
	}
	return fd;
}

/*
 * Try perf's own view first, where a file is most often harmless to keep open. Try
 * map_files last, as it needs more privileges and takes the process's mmap lock.
 */
static int find_file(const struct held_file *file)
{
	char paths[4][PATH_MAX + 32];
	int fd = -1;

	snprintf(paths[0], sizeof(*paths), "%s", file->name);
	snprintf(paths[1], sizeof(*paths), "/proc/%u/root%s", file->pid, file->name);
	snprintf(paths[2], sizeof(*paths), "/proc/%u/exe", file->pid);
	snprintf(paths[3], sizeof(*paths), "/proc/%u/map_files/%llx-%llx", file->pid,
		 (unsigned long long)file->start, (unsigned long long)file->end);

	for (size_t i = 0; fd < 0 && i < ARRAY_SIZE(paths); i++)
		fd = open_if_same(paths[i], &file->key);
	return fd;
}

/* Hold @file by @fd, which is a copy if it has a @copy_size. Let go of it if @fd is -1. */
static void set_fd(struct held_file *file, int fd, u64 copy_size)
{
	int old_fd = file->fd;

	list_del_init(&file->node);
	if (fd >= 0)
		list_add_tail(&file->node, copy_size ? &copies : &originals);
	copied_size += copy_size - file->copy_size;
	file->copy_size = copy_size;
	fds_left += (old_fd >= 0) - (fd >= 0);

	pthread_mutex_lock(&lock);
	file->fd = fd;
	file->version = ++last_version;
	pthread_mutex_unlock(&lock);

	if (old_fd >= 0)
		close(old_fd);
}

/* Drop the oldest copies until there is room for @size more bytes. Returns whether there is. */
static bool make_room(u64 size)
{
	struct held_file *file, *next;
	struct statvfs fs;
	u64 limit;

	if (statvfs(temp_file__directory(), &fs))
		return false;

	limit = ((u64)fs.f_bavail * fs.f_frsize + copied_size) / COPIES_DIVISOR;
	if (size > min_t(u64, limit, MAX_COPY_SIZE))
		return false;

	list_for_each_entry_safe(file, next, &copies, node) {
		if (copied_size + size <= limit && (fds_left || !size))
			break;
		set_fd(file, /*fd=*/-1, /*copy_size=*/0);
	}
	return true;
}

/* Hold @file by a copy of @fd, or not at all. */
static void hold_copy(struct held_file *file, int fd, u64 size)
{
	int copy = make_room(size) && (fds_left || file->fd >= 0) ? temp_file__copy(fd, size) : -1;

	/* The file may have been written over meanwhile. */
	if (copy >= 0 && file->key.bid.size && !fd__has_build_id(copy, &file->key.bid)) {
		close(copy);
		copy = -1;
	}
	set_fd(file, copy, copy < 0 ? 0 : size);
}

static void hold(struct held_file *file)
{
	int fd = find_file(file);
	enum file_pin pin;
	struct stat st;

	if (fd < 0)
		return;

	if (!fstat(fd, &st) && (file->fd < 0 || file->mtime != timespec_to_ns(&st.st_mtim))) {
		pin = file_pin__judge(fd, file->pid);
		file->mtime = timespec_to_ns(&st.st_mtim);
		file->owner = pin == FILE_PIN__HARMLESS_WHILE_ALIVE ? file->pid : 0;
		if (pin != FILE_PIN__HARMFUL && fds_left) {
			set_fd(file, fd, /*copy_size=*/0);
			return;
		}
		hold_copy(file, fd, st.st_size);
	}
	close(fd);
}

/* Give back the space of deleted files and stopped containers, and of copies on a full disk. */
static void review(void)
{
	struct held_file *file, *next;
	struct stat st;

	list_for_each_entry_safe(file, next, &originals, node) {
		if (fstat(file->fd, &st))
			set_fd(file, /*fd=*/-1, /*copy_size=*/0);
		else if (!st.st_nlink || (file->owner && kill(file->owner, 0) && errno == ESRCH))
			hold_copy(file, file->fd, st.st_size);
	}
	if (copied_size)
		make_room(/*size=*/0);
}

static void *open_files(void *arg __maybe_unused)
{
	struct timespec next_review = { .tv_sec = time(NULL) + 1 };

	pthread_mutex_lock(&lock);
	while (running) {
		struct held_file *file = list_first_entry_or_null(&queue, typeof(*file), queued);

		if (!file && pthread_cond_timedwait(&changed, &lock, &next_review) != ETIMEDOUT)
			continue;

		pthread_mutex_unlock(&lock);
		if (file) {
			hold(file);
		} else {
			review();
			clock_gettime(CLOCK_REALTIME, &next_review);
			next_review.tv_sec++;
		}
		pthread_mutex_lock(&lock);

		if (file) {
			list_del(&file->queued);
			zfree(&file->name);
		}
		stuck = false;
		pthread_cond_broadcast(&changed);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* Returns 0 or a negative error. */
int held_files__start(void)
{
	pthread_t thread;
	int err;

	file_pin__init();
	hashmap__init(&files, key_hash, key_equal, /*ctx=*/NULL);
	fds_left = rlimit__nofile_left() / 2;
	running = true;
	err = helper_thread__start(&thread, open_files, NULL);
	if (err)
		running = false;
	else
		pthread_detach(thread);
	return err;
}

/* This does not wait for the thread. The files stay open until perf exits. */
void held_files__stop(void)
{
	pthread_mutex_lock(&lock);
	running = false;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

/* Call these two with the lock held. */
static struct held_file *find(const struct dso_id *id)
{
	struct held_file *file;
	struct file_key key;

	key_init(&key, id);
	return running && hashmap__find(&files, &key, &file) ? file : NULL;
}

static struct held_file *add(const struct dso_id *id)
{
	struct held_file *file;

	file = running && hashmap__size(&files) < MAX_FILES ? zalloc(sizeof(*file)) : NULL;
	if (!file)
		return NULL;

	key_init(&file->key, id);
	file->fd = -1;
	INIT_LIST_HEAD(&file->node);
	if (hashmap__add(&files, &file->key, file))
		zfree(&file);
	return file;
}

/* If @event maps code from a file, hold that file. This does not block. */
void held_files__add(const union perf_event *event)
{
	const struct perf_record_mmap2 *map = &event->mmap2;
	struct held_file *file;
	struct dso_id id = {};

	if (event->header.type != PERF_RECORD_MMAP2 || !(map->prot & PROT_EXEC) ||
	    (event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER)
		return;

	if (event->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		build_id__init(&id.build_id, map->build_id, map->build_id_size);
	} else if (map->ino) {
		id.maj = map->maj;
		id.min = map->min;
		id.ino = map->ino;
		id.ino_generation = map->ino_generation;
	} else {
		return;
	}

	pthread_mutex_lock(&lock);
	file = find(&id) ?: add(&id);

	/*
	 * If an earlier process exited before the file was opened, try again with this one.
	 * A file without a build id may have been written over since.
	 */
	if (file && (file->fd < 0 || id.ino) && !file->name) {
		file->pid = map->pid;
		file->start = map->start;
		file->end = map->start + map->len;
		file->name = strdup(map->filename);
		/* The newest process is the most likely to be short-lived, so it comes first. */
		if (file->name)
			list_add(&file->queued, &queue);
		pthread_cond_broadcast(&changed);
	}
	pthread_mutex_unlock(&lock);
}

/*
 * Returns a descriptor for the file with @id, or -1. The caller may keep the file open or
 * mapped until held_files__version() differs from @version.
 */
int held_files__open(const struct dso_id *id, unsigned int *version)
{
	struct timespec deadline = { .tv_sec = time(NULL) + PATIENCE_S };
	struct held_file *file;
	int fd;

	pthread_mutex_lock(&lock);
	file = find(id);
	while (file && file->name && !stuck)
		stuck = pthread_cond_timedwait(&changed, &lock, &deadline) == ETIMEDOUT;

	fd = file && file->fd >= 0 ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1;
	*version = file ? file->version : 0;
	pthread_mutex_unlock(&lock);

	if (fd >= 0 && file->key.bid.size && !fd__has_build_id(fd, &file->key.bid)) {
		close(fd);
		return -1;
	}
	return fd;
}

/* Returns a descriptor for a private copy of the file with @id, or -1. */
int held_files__copy(const struct dso_id *id)
{
	unsigned int version;
	int fd = held_files__open(id, &version), copy = -1;
	struct stat st;

	if (fd < 0)
		return -1;

	if (!fstat(fd, &st) && st.st_size <= MAX_COPY_SIZE)
		copy = temp_file__copy(fd, st.st_size);
	close(fd);
	return copy;
}

unsigned int held_files__version(const struct dso_id *id)
{
	struct held_file *file;
	unsigned int version;

	pthread_mutex_lock(&lock);
	file = find(id);
	version = file ? file->version : 0;
	pthread_mutex_unlock(&lock);
	return version;
}

/* This changes whenever the version of any file does. */
unsigned int held_files__last_version(void)
{
	unsigned int version;

	pthread_mutex_lock(&lock);
	version = last_version;
	pthread_mutex_unlock(&lock);
	return version;
}

/* Whether a file that the caller has opened by itself may stay open. */
bool held_files__may_keep(int fd)
{
	return !READ_ONCE(running) || file_pin__judge(fd, /*pid=*/0) == FILE_PIN__HARMLESS;
}
