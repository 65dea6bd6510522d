// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/native/rings.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <internal/lib.h>
#include <internal/mmap.h>
#include <internal/xyarray.h>
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/log2.h>
#include <linux/zalloc.h>
#include <perf/mmap.h>
#include <perf/threadmap.h>

#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/record.h"

/* The most that a ring of the other events gets. The off-CPU event's is twice as large. */
#define MAX_RING_BYTES	(2 << 20)

struct native_ring {
	struct perf_mmap map;
	/* The next record, which stays in the ring until it is taken, or NULL. */
	union perf_event *event;
	const struct {
		u32 pid, tid;
		u64 time;
	} *ids;
};

/* A user may lock only so much. Leave two thirds of it to the off-CPU event. */
void native_rings__share_memory(struct record_opts *opts, struct evlist *evlist)
{
	struct perf_evlist *core = evlist__core(evlist);
	u64 nr_cpus = sysconf(_SC_NPROCESSORS_ONLN), nr_rings = nr_cpus, pages;
	struct rlimit limit = {};

	if (opts->mmap_pages != UINT_MAX)
		return;

	if (perf_cpu_map__has_any_cpu_or_is_empty(core->user_requested_cpus))
		nr_rings = perf_thread_map__nr(core->threads);

	getrlimit(RLIMIT_MEMLOCK, &limit);
	pages = (limit.rlim_cur / page_size + nr_cpus * perf_event_mlock_kb_in_pages()) / nr_rings;
	pages = min_t(u64, pages / 3 ?: 1, MAX_RING_BYTES / page_size);
	opts->mmap_pages = rounddown_pow_of_two(pages);
}

/* Returns 0 or a negative error. Call native_rings__exit() in both cases. */
int native_rings__init(struct native_rings *rings)
{
	rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return rings->epoll_fd < 0 ? -errno : 0;
}

static void unmap(struct native_rings *rings)
{
	while (rings->nr)
		perf_mmap__munmap(&rings->at[--rings->nr].map);
}

static int add_ring(struct native_rings *rings, int fd, unsigned int pages)
{
	struct perf_mmap_param param = { PROT_READ | PROT_WRITE, pages * page_size - 1 };
	struct perf_mmap *map = &rings->at[rings->nr].map;

	perf_mmap__init(map, /*prev=*/NULL, /*overwrite=*/false, /*unmap_cb=*/NULL);
	if (perf_mmap__mmap(map, &param, fd, (struct perf_cpu){ -1 }))
		return -errno;

	refcount_set(&map->refcnt, 2);
	rings->nr++;
	return 0;
}

/* The events of a CPU share a ring. One that has no CPU needs its own. */
static int map_all(struct native_rings *rings, struct evsel *evsel, unsigned int pages)
{
	bool shares = !perf_cpu_map__has_any_cpu_or_is_empty(evsel->core.cpus);
	struct xyarray *fds = evsel->core.fd;

	for (int x = 0; x < xyarray__max_x(fds); x++) {
		int first = -1;

		for (int y = 0; y < perf_thread_map__nr(evsel->core.threads); y++) {
			int fd = *(int *)xyarray__entry(fds, x, y), err = 0;

			if (first < 0 || !shares)
				err = add_ring(rings, first = fd, pages);
			else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, first))
				err = -errno;
			if (err)
				return err;
		}
	}
	return 0;
}

/* Map rings of that many @pages, or as many as may be locked. Returns 0 or a negative error. */
int native_rings__map(struct native_rings *rings, struct evsel *evsel, unsigned int pages)
{
	u64 type = evsel->core.attr.sample_type;
	size_t most = evsel->core.fd->entries;
	int err;

	rings->sample_ids = sizeof(struct perf_event_header) + sizeof(u64) *
			    hweight64(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP));
	rings->trailer = evsel__id_hdr_size(evsel);
	if (!perf_cpu_map__has_any_cpu_or_is_empty(evsel->core.cpus))
		most = xyarray__max_x(evsel->core.fd);

	rings->at = calloc(most, sizeof(*rings->at));
	rings->heap = calloc(most, sizeof(*rings->heap));
	if (!rings->at || !rings->heap)
		return -ENOMEM;

	pages = roundup_pow_of_two(pages);
	while ((err = map_all(rings, evsel, pages)) == -EPERM && (pages /= 2))
		unmap(rings);

	/* The event that has a ring hangs up with its task. Others still write to the ring. */
	for (int i = 0; !err && i < rings->nr; i++) {
		struct epoll_event event = { .events = EPOLLIN | EPOLLET };

		if (epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, rings->at[i].map.fd, &event))
			err = -errno;
	}
	return err;
}

void native_rings__exit(struct native_rings *rings)
{
	unmap(rings);
	if (rings->epoll_fd >= 0)
		close(rings->epoll_fd);
	zfree(&rings->at);
	zfree(&rings->heap);
}

/* Whether @ring has a record from before @until. */
static bool is_due(struct native_rings *rings, struct native_ring *ring, u64 until)
{
	union perf_event *event = ring->event ?: perf_mmap__read_event(&ring->map);

	if (!event)
		return false;

	ring->event = event;
	ring->ids = (void *)event + (event->header.type == PERF_RECORD_SAMPLE ? rings->sample_ids :
				     event->header.size - rings->trailer);
	return ring->ids->time <= until;
}

static void sift_down(struct native_ring **heap, int nr, int at)
{
	for (int child; (child = 2 * at + 1) < nr; at = child) {
		struct native_ring *ring = heap[at];

		if (child + 1 < nr && heap[child + 1]->ids->time < heap[child]->ids->time)
			child++;
		if (ring->ids->time <= heap[child]->ids->time)
			break;

		heap[at] = heap[child];
		heap[child] = ring;
	}
}

/*
 * Take the records up to the event time @until, which must have been read before this call. A
 * thread's records then come in order, as each is in its ring before the thread runs on.
 */
void native_rings__read(struct native_rings *rings, u64 until, native_rings_cb take, void *arg)
{
	struct native_ring **heap = rings->heap;
	struct epoll_event ready[64];
	int nr = 0;

	while (epoll_wait(rings->epoll_fd, ready, ARRAY_SIZE(ready), 0) == ARRAY_SIZE(ready))
		;

	for (int i = 0; i < rings->nr; i++) {
		if (is_due(rings, &rings->at[i], until))
			heap[nr++] = &rings->at[i];
	}
	for (int i = nr / 2; i--;)
		sift_down(heap, nr, i);

	while (nr) {
		struct native_ring *ring = heap[0];

		take(arg, ring->event, ring->ids->pid, ring->ids->tid, ring->ids->time);
		ring->event = NULL;
		perf_mmap__consume(&ring->map);
		if (!is_due(rings, ring, until))
			heap[0] = heap[--nr];
		sift_down(heap, nr, 0);
	}
}
