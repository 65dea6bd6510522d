// SPDX-License-Identifier: GPL-2.0
/*
 * A read takes the process's mmap lock, and a hung process may hold that for ever. So in each
 * round another thread reads first, and the process is left alone until that has returned.
 */
#include "runtime/memory.h"

#include <endian.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "util/helper-thread.h"

#define LINE_SIZE	1024
#define NR_LINES	512

#define PATIENCE_NS	(200 * NSEC_PER_MSEC)

struct runtime_line {
	u64 address, round;
	char bytes[LINE_SIZE];
};

/* The thread frees this, as it may outlive the reader. */
struct runtime_probe {
	int fd;
	u64 address;
	sem_t asked, answered, closed;
	bool is_waiting;
};

static void *probe_on_request(void *arg)
{
	struct runtime_probe *probe = arg;
	char byte;

	while (!sem_wait(&probe->asked) && sem_trywait(&probe->closed)) {
		ssize_t size __maybe_unused = pread(probe->fd, &byte, 1, probe->address);

		sem_post(&probe->answered);
	}
	close(probe->fd);
	free(probe);
	return NULL;
}

static struct runtime_probe *new_probe(int fd)
{
	struct runtime_probe *probe = zalloc(sizeof(*probe));
	pthread_t thread;

	if (!probe)
		return NULL;

	probe->fd = fd;
	sem_init(&probe->asked, /*pshared=*/0, /*value=*/0);
	sem_init(&probe->answered, /*pshared=*/0, /*value=*/0);
	sem_init(&probe->closed, /*pshared=*/0, /*value=*/0);
	if (helper_thread__start(&thread, probe_on_request, probe))
		zfree(&probe);
	else
		pthread_detach(thread);
	return probe;
}

/* @address should be mapped. Otherwise the kernel takes the lock for writing, to grow a stack. */
static bool ask(struct runtime_probe *probe, u64 address)
{
	struct timespec until;

	if (probe->is_waiting && sem_trywait(&probe->answered))
		return false;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += PATIENCE_NS;
	until.tv_sec += until.tv_nsec / NSEC_PER_SEC;
	until.tv_nsec %= NSEC_PER_SEC;

	probe->address = address;
	sem_post(&probe->asked);
	probe->is_waiting = sem_timedwait(&probe->answered, &until);
	return !probe->is_waiting;
}

/* This takes over @fd, which is of /proc/PID/mem. It may be negative. */
void runtime_memory__init(struct runtime_memory *memory, int fd)
{
	*memory = (struct runtime_memory){ .fd = fd, .round = 1 };
}

void runtime_memory__exit(struct runtime_memory *memory)
{
	struct runtime_probe *probe = memory->probe;

	free(memory->lines);
	if (probe) {
		sem_post(&probe->closed);
		sem_post(&probe->asked);
	} else if (memory->fd >= 0) {
		close(memory->fd);
	}
}

/* Have what is read next come from the process, and not from the cache. */
void runtime_memory__forget(struct runtime_memory *memory)
{
	zfree(&memory->lines);
}

/* Whether it is safe to read in this round. */
static bool answers(struct runtime_memory *memory, u64 address)
{
	if (memory->answered == memory->round || memory->silent == memory->round || memory->fd < 0)
		return memory->answered == memory->round;

	memory->probe = memory->probe ?: new_probe(memory->fd);
	if (memory->probe && ask(memory->probe, address))
		memory->answered = memory->round;
	else
		memory->silent = memory->round;
	return memory->answered == memory->round;
}

bool runtime_memory__read(struct runtime_memory *memory, void *to, size_t size, u64 address)
{
	return address && answers(memory, address) &&
	       pread(memory->fd, to, size, address) == (ssize_t)size;
}

static const char *find_line(struct runtime_memory *memory, u64 address)
{
	struct runtime_line *line;

	memory->lines = memory->lines ?: calloc(NR_LINES, sizeof(*memory->lines));
	if (!memory->lines)
		return NULL;

	line = &memory->lines[address / LINE_SIZE % NR_LINES];
	if (line->address != address || line->round != memory->round) {
		line->address = address;
		line->round = runtime_memory__read(memory, line->bytes, LINE_SIZE, address) ?
			      memory->round : 0;
	}
	return line->round ? line->bytes : NULL;
}

/* For data that does not change, and is read in small pieces. */
bool runtime_memory__read_cached(struct runtime_memory *memory, void *to, size_t size, u64 address)
{
	while (size) {
		size_t offset = address % LINE_SIZE, part = min_t(size_t, size, LINE_SIZE - offset);
		const char *line = find_line(memory, address - offset);

		if (!line)
			return false;

		memcpy(to, line + offset, part);
		to += part;
		address += part;
		size -= part;
	}
	return true;
}

/* The little-endian number of @size bytes at @address, from the cache. It is 0 on failure. */
u64 runtime_memory__number(struct runtime_memory *memory, u64 address, size_t size)
{
	u64 value = 0;

	return runtime_memory__read_cached(memory, &value, size, address) ? le64toh(value) : 0;
}

/* As much of a C string as fits and can be read. */
void runtime_memory__text(struct runtime_memory *memory, char *to, size_t size, u64 address)
{
	size_t len = 0;

	while (len + 1 < size) {
		size_t in_line = LINE_SIZE - (address + len) % LINE_SIZE;
		size_t part = min(size - 1 - len, in_line);

		if (!runtime_memory__read_cached(memory, to + len, part, address + len))
			break;
		if (memchr(to + len, 0, part))
			return;
		len += part;
	}
	to[len] = '\0';
}
