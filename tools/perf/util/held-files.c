// SPDX-License-Identifier: GPL-2.0
/*
 * A file is held by mapping it, since there can be more files than descriptors. A
 * separate thread opens the files, since a file server or the process that maps the
 * file may hang.
 */
#include "held-files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/sizes.h>
#include <linux/zalloc.h>

#include "build-id.h"
#include "dso-open.h"
#include "event.h"
#include "hashmap.h"
#include "helper-thread.h"

/* Half of the mappings that a process may have by default. */
#define MAX_FILES	32768

/* Limits: a held file is copied to memory when used, and still takes disk space once deleted. */
#define MAX_FILE_SIZE	SZ_1G
#define MAX_TOTAL_SIZE	(16ULL * SZ_1G)

/* How long to wait for the thread to open a file. */
#define PATIENCE_S	2

struct held_file {
	struct build_id bid;
	/* MAP_FAILED until it is held. */
	void *data;
	size_t size;

	/* Where to look for the file, while it is queued or being opened. */
	struct list_head node;
	char *name;
	u32 pid;
	u64 start, end;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(queue);
/* Maps a build id to its struct held_file. The thread uses it, so nothing is ever freed. */
static struct hashmap files;
static bool running;
static int nr_held;
/* Only the thread uses this. */
static u64 total_size;
/* Set when a wait for the thread has timed out. Nobody waits again until the thread responds. */
static bool stuck;

static size_t bid_hash(long key, void *ctx __maybe_unused)
{
	size_t hash;

	memcpy(&hash, ((const struct build_id *)key)->data, sizeof(hash));
	return hash;
}

static bool bid_equal(long a, long b, void *ctx __maybe_unused)
{
	const struct build_id *x = (void *)a, *y = (void *)b;

	return x->size == y->size && !memcmp(x->data, y->data, x->size);
}

static void *map_if_same(const char *path, const struct build_id *bid, size_t *size)
{
	int fd = fd__reopen_regular(open(path, O_PATH | O_CLOEXEC));
	void *data = MAP_FAILED;
	struct stat st;

	if (fd < 0)
		return data;

	if (fd__has_build_id(fd, bid) && !fstat(fd, &st) &&
	    (u64)st.st_size <= min_t(u64, MAX_FILE_SIZE, MAX_TOTAL_SIZE - total_size)) {
		*size = st.st_size;
		data = mmap(NULL, *size, PROT_READ, MAP_SHARED, fd, 0);
	}
	close(fd);
	return data;
}

/* Try map_files last, as it needs more privileges and takes the process's mmap lock. */
static void *find_file(const struct held_file *file, size_t *size)
{
	char paths[4][PATH_MAX + 32];
	void *data = MAP_FAILED;

	snprintf(paths[0], sizeof(*paths), "/proc/%u/root%s", file->pid, file->name);
	snprintf(paths[1], sizeof(*paths), "%s", file->name);
	snprintf(paths[2], sizeof(*paths), "/proc/%u/exe", file->pid);
	snprintf(paths[3], sizeof(*paths), "/proc/%u/map_files/%llx-%llx", file->pid,
		 (unsigned long long)file->start, (unsigned long long)file->end);

	for (size_t i = 0; data == MAP_FAILED && i < ARRAY_SIZE(paths); i++)
		data = map_if_same(paths[i], &file->bid, size);
	return data;
}

static void *open_files(void *arg __maybe_unused)
{
	pthread_mutex_lock(&lock);
	while (running) {
		struct held_file *file = list_first_entry_or_null(&queue, typeof(*file), node);
		size_t size = 0;
		void *data;

		if (!file) {
			pthread_cond_wait(&changed, &lock);
			continue;
		}

		pthread_mutex_unlock(&lock);
		data = find_file(file, &size);
		pthread_mutex_lock(&lock);

		file->data = data;
		file->size = size;
		if (data != MAP_FAILED) {
			total_size += size;
			nr_held++;
		}
		list_del(&file->node);
		zfree(&file->name);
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

	hashmap__init(&files, bid_hash, bid_equal, /*ctx=*/NULL);
	running = true;
	err = helper_thread__start(&thread, open_files, NULL);
	if (err)
		running = false;
	else
		pthread_detach(thread);
	return err;
}

/* This does not wait for the thread. The files stay mapped until perf exits. */
void held_files__stop(void)
{
	pthread_mutex_lock(&lock);
	running = false;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

static struct held_file *findnew_file(const struct build_id *bid)
{
	struct held_file *file;

	if (hashmap__find(&files, bid, &file))
		return file;

	file = hashmap__size(&files) < MAX_FILES ? zalloc(sizeof(*file)) : NULL;
	if (!file)
		return NULL;

	file->bid = *bid;
	file->data = MAP_FAILED;
	if (hashmap__add(&files, &file->bid, file))
		zfree(&file);
	return file;
}

/* If @event maps code with a build id, hold that file. This does not block. */
void held_files__add(const union perf_event *event)
{
	const struct perf_record_mmap2 *map = &event->mmap2;
	struct held_file *file;
	struct build_id bid = {};

	if (event->header.type != PERF_RECORD_MMAP2 || !(map->prot & PROT_EXEC) ||
	    !(event->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) ||
	    (event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER)
		return;

	build_id__init(&bid, map->build_id, map->build_id_size);

	pthread_mutex_lock(&lock);
	file = running ? findnew_file(&bid) : NULL;

	/* If an earlier process exited before the file was opened, try again with this one. */
	if (file && file->data == MAP_FAILED && !file->name) {
		file->pid = map->pid;
		file->start = map->start;
		file->end = map->start + map->len;
		file->name = strdup(map->filename);
		if (file->name)
			list_add_tail(&file->node, &queue);
		pthread_cond_broadcast(&changed);
	}
	pthread_mutex_unlock(&lock);
}

/* How many files are held. It only grows. */
int held_files__count(void)
{
	int count;

	pthread_mutex_lock(&lock);
	count = nr_held;
	pthread_mutex_unlock(&lock);
	return count;
}

/* Returns a descriptor for a copy of the file with @bid, or -1. */
int held_files__open(const struct build_id *bid)
{
	struct timespec deadline = { .tv_sec = time(NULL) + PATIENCE_S };
	struct held_file *file = NULL;
	void *data = MAP_FAILED;
	size_t size = 0;
	int fd;

	pthread_mutex_lock(&lock);
	if (running && hashmap__find(&files, bid, &file)) {
		while (file->name && !stuck)
			stuck = pthread_cond_timedwait(&changed, &lock, &deadline) == ETIMEDOUT;
		data = file->data;
		size = file->size;
	}
	pthread_mutex_unlock(&lock);

	if (data == MAP_FAILED)
		return -1;

	/* If the file has been overwritten since, the write fails or the build id differs. */
	fd = memfd_create("perf-held-file", MFD_CLOEXEC);
	if (fd >= 0 && (writen(fd, data, size) != (ssize_t)size || !fd__has_build_id(fd, bid))) {
		close(fd);
		return -1;
	}
	return fd;
}
