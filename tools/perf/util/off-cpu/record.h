/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The calls that perf record makes for --off-cpu, in the order in which it makes them.
 * Without that option it passes a NULL struct off_cpu, and they do nothing. Those that
 * can fail print the reason.
 */
#ifndef __PERF_OFF_CPU_RECORD_H
#define __PERF_OFF_CPU_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <linux/types.h>

#include "runtime/message.h"
#include "util/tool.h"

struct evlist;
struct evsel;
struct off_cpu;
struct perf_mmap;
struct perf_thread_map;
struct record_opts;
union perf_event;

/* Callbacks for the records that perf itself writes. */
struct off_cpu_writer {
	/* Returns 0 or a negative error. */
	int (*write)(void *arg, union perf_event *event);
	/* Returns the same. Writes out the ring buffers, but lets older records still follow. */
	int (*read_rings)(void *arg);
	/* Returns the same. Writes a live thread's name, and its mappings if @with_maps. */
	int (*describe)(void *arg, pid_t tid, bool with_maps);
	/*
	 * Optional. Gives a @period to the samples of @evsel after @time. The kernel goes on
	 * writing the period that a clock was opened with.
	 */
	void (*set_period)(void *arg, const struct evsel *evsel, u64 time, u64 period);
	void *arg;
};

/*
 * Choose between BPF and the kernel's own event, or say why neither will do. Call this before
 * probing the kernel, as a refused probe looks like a missing feature.
 */
int off_cpu__choose_recorder(struct record_opts *opts);

/* Add the off-CPU event to @evlist, and load a recorder. Returns NULL if that fails. */
struct off_cpu *off_cpu__new(struct evlist *evlist, struct record_opts *opts,
			     struct off_cpu_writer writer);

/* For --runtimes. */
struct runtime_watcher off_cpu__watcher(struct off_cpu *off_cpu);

/* Follow the target. This comes before the events are opened, so that no child is missed. */
int off_cpu__prepare(struct off_cpu *off_cpu);

/* Call this once the events are open, and before any of them is enabled. */
int off_cpu__opened(struct off_cpu *off_cpu);

/*
 * Start recording, once the events are open and before the workload runs. After that the
 * recorder is enabled and disabled with its event, which is also how an initial delay
 * ends. @formats has the events in the form in which the writer expects their records.
 */
int off_cpu__enable(struct off_cpu *off_cpu, struct evlist *formats);

/* Call this before reading the ring buffers. It writes the samples that bypassed them. */
void off_cpu__read(struct off_cpu *off_cpu);

/*
 * Call this after reading the ring buffers. It periodically writes the counts of what has
 * been missed. Returns the most milliseconds until the next call, or -1 for no limit.
 */
int off_cpu__update(struct off_cpu *off_cpu);

/* Call this before an overwritable @ring is read, to note whether it has wrapped. */
void off_cpu__see_overwrite_ring(struct off_cpu *off_cpu, struct perf_mmap *ring);

/*
 * Count the waits up to now, finished or not, before the output moves to another file.
 * Returns true if the ring buffers may now hold samples for the current file.
 */
bool off_cpu__drain(struct off_cpu *off_cpu);

/* The output is about to move to another file: write what this one has missed. */
void off_cpu__end_file(struct off_cpu *off_cpu);

/* The threads of the target and its descendants. NULL if there are none, or all are followed. */
struct perf_thread_map *off_cpu__threads(struct off_cpu *off_cpu);

/* Once the events are disabled: write what is left, and say what was missed. */
int off_cpu__finish(struct off_cpu *off_cpu, enum perf_omissions omissions);

void off_cpu__delete(struct off_cpu *off_cpu);

#endif /* __PERF_OFF_CPU_RECORD_H */
