// SPDX-License-Identifier: GPL-2.0
/*
 * Most of the processes on a large machine do nothing during a recording. A
 * reader that looks only at samples need not build their threads and maps. So
 * keep the synthesized events of a process aside until another event names it.
 */
#include "idle-tasks.h"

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

void idle_tasks__init(struct idle_tasks *idle, struct machine *machine)
{
	idle->machine = machine;
	hashmap__init(&idle->events, pid_hash, pid_equal, /*ctx=*/NULL);
}

void idle_tasks__exit(struct idle_tasks *idle)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry((&idle->events), entry, bucket)
		free_events(entry->pvalue);
	hashmap__clear(&idle->events);
}

/* Give the machine what has been kept of @pid, if anything. */
void idle_tasks__wake(struct idle_tasks *idle, pid_t pid)
{
	struct perf_sample sample;
	struct strbuf *events;

	if (!hashmap__delete(&idle->events, pid, NULL, &events))
		return;

	perf_sample__init(&sample, /*all=*/true);
	sample.cpumode = PERF_RECORD_MISC_USER;
	for (size_t pos = 0; pos < events->len; ) {
		union perf_event *event = (void *)events->buf + pos;

		machine__process_event(idle->machine, event, &sample);
		pos += event->header.size;
	}
	perf_sample__exit(&sample);
	free_events(events);
}

static int keep_event(struct idle_tasks *idle, pid_t pid, union perf_event *event)
{
	struct strbuf *events;

	if (!hashmap__find(&idle->events, pid, &events)) {
		events = zalloc(sizeof(*events));
		if (!events || hashmap__add(&idle->events, pid, events)) {
			free(events);
			return -ENOMEM;
		}
	}

	return strbuf_add(events, event, event->header.size);
}

/* As machine__process_event(), for a FORK, EXIT, COMM, NAMESPACES, or an MMAP of user space. */
int idle_tasks__process(struct idle_tasks *idle, union perf_event *event,
			struct perf_sample *sample, struct machine *machine)
{
	/* They all begin with it. */
	pid_t pid = event->comm.pid;

	if (machine == idle->machine) {
		if (!sample->time)
			return keep_event(idle, pid, event);

		/* The child gets a copy of its parent's maps. */
		if (event->header.type == PERF_RECORD_FORK)
			idle_tasks__wake(idle, event->fork.ppid);
		idle_tasks__wake(idle, pid);
	}

	return machine__process_event(machine, event, sample);
}
