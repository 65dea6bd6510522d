// SPDX-License-Identifier: GPL-2.0
/*
 * Most of the processes on a large machine do nothing during a recording. A
 * reader that looks only at samples need not build their threads and maps. So
 * keep the synthesized events of a process aside until another event names it.
 */
#include "lazy-tasks.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/zalloc.h>

#include "event.h"
#include "machine.h"
#include "sample.h"
#include "strbuf.h"

static size_t pid_hash(long pid, void *ctx __maybe_unused)
{
	return pid;
}

static bool pid_equal(long a, long b, void *ctx __maybe_unused)
{
	return a == b;
}

static void free_events(struct strbuf *events)
{
	strbuf_release(events);
	free(events);
}

void lazy_tasks__init(struct lazy_tasks *lazy, struct machine *machine)
{
	lazy->machine = machine;
	hashmap__init(&lazy->events, pid_hash, pid_equal, /*ctx=*/NULL);
}

void lazy_tasks__exit(struct lazy_tasks *lazy)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry((&lazy->events), entry, bucket)
		free_events(entry->pvalue);
	hashmap__clear(&lazy->events);
}

/* Process the events that were kept aside for @pid, if any. */
void lazy_tasks__load(struct lazy_tasks *lazy, pid_t pid)
{
	struct perf_sample sample;
	struct strbuf *events;

	if (!hashmap__delete(&lazy->events, pid, NULL, &events))
		return;

	perf_sample__init(&sample, /*all=*/true);
	sample.cpumode = PERF_RECORD_MISC_USER;
	for (size_t pos = 0; pos < events->len; ) {
		union perf_event *event = (void *)events->buf + pos;

		machine__process_event(lazy->machine, event, &sample);
		pos += event->header.size;
	}
	perf_sample__exit(&sample);
	free_events(events);
}

static int keep_event(struct lazy_tasks *lazy, pid_t pid, union perf_event *event)
{
	struct strbuf *events;

	if (!hashmap__find(&lazy->events, pid, &events)) {
		events = zalloc(sizeof(*events));
		if (!events || hashmap__add(&lazy->events, pid, events)) {
			free(events);
			return -ENOMEM;
		}
	}

	return strbuf_add(events, event, event->header.size);
}

/* As machine__process_event(), for a FORK, EXIT, COMM, NAMESPACES, or an MMAP of user space. */
int lazy_tasks__process(struct lazy_tasks *lazy, union perf_event *event,
			struct perf_sample *sample, struct machine *machine)
{
	/* All of these records begin with the pid. */
	pid_t pid = event->comm.pid;

	if (machine == lazy->machine) {
		if (!sample->time)
			return keep_event(lazy, pid, event);

		/* The child gets a copy of its parent's maps. */
		if (event->header.type == PERF_RECORD_FORK)
			lazy_tasks__load(lazy, event->fork.ppid);
		lazy_tasks__load(lazy, pid);
	}

	return machine__process_event(machine, event, sample);
}
