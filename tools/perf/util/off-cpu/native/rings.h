/* SPDX-License-Identifier: GPL-2.0 */
/* The ring buffers of the kernel's off-CPU event, read in the order of time. */
#ifndef __PERF_OFF_CPU_NATIVE_RINGS_H
#define __PERF_OFF_CPU_NATIVE_RINGS_H

#include <stddef.h>
#include <linux/types.h>

struct evlist;
struct evsel;
struct native_ring;
struct record_opts;
union perf_event;

struct native_rings {
	struct native_ring *at;
	/* Those that have a record to take, with the earliest first. */
	struct native_ring **heap;
	int nr;
	/* It is readable when a ring is half full. */
	int epoll_fd;
	/* Where the ids and the time are: bytes into a sample, and from the end of the rest. */
	size_t sample_ids, trailer;
};

typedef void (*native_rings_cb)(void *arg, union perf_event *event, u32 pid, u32 tid, u64 time);

void native_rings__share_memory(struct record_opts *opts, struct evlist *evlist);
int native_rings__init(struct native_rings *rings);
int native_rings__map(struct native_rings *rings, struct evsel *evsel, unsigned int pages);
void native_rings__read(struct native_rings *rings, u64 until, native_rings_cb take, void *arg);
void native_rings__exit(struct native_rings *rings);

#endif /* __PERF_OFF_CPU_NATIVE_RINGS_H */
