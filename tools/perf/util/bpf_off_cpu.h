/* SPDX-License-Identifier: GPL-2.0 */
/* Shared by the files that drive the off-CPU BPF skeleton. */
#ifndef PERF_UTIL_BPF_OFF_CPU_H
#define PERF_UTIL_BPF_OFF_CPU_H

#include <stdbool.h>

#include "bpf_skel/off_cpu_data.h"
#include "off_cpu.h"
#include "perf-clock.h"

struct bpf_link;
struct btf;
struct evlist;
struct evsel;
struct off_cpu_bpf;
struct record_opts;
struct target;

/* The period in which waits count, and what it takes to write those that outlast it. */
struct off_cpu_window {
	struct off_cpu_bpf *skel;
	struct evsel *evsel;
	struct off_cpu_writer writer;
	struct perf_clock sched_clock;
	/* Open only if the events have another. */
	struct perf_clock event_clock;
	/* The open_stack map. */
	char *stack;
	size_t stack_room;
	/* Samples that had no room for all of their frames, or of their stack dump. */
	u64 cut_chains;
	u64 cut_dumps;
	/* The user data ids that perf has made up. */
	u64 nr_own_ids;
};

struct btf *off_cpu__check_requirements(void);
void off_cpu__explain_load_error(int err);

void off_cpu_tasks__prepare(struct off_cpu_bpf *skel, struct evlist *evlist,
			    struct target *target);
int off_cpu_tasks__mark(struct off_cpu_bpf *skel, struct evlist *evlist,
			const struct record_opts *opts);
int off_cpu_tasks__iterate(struct bpf_link *link);
struct perf_thread_map *off_cpu_tasks__list(struct off_cpu_bpf *skel);
void off_cpu_tasks__report(struct off_cpu_bpf *skel);

bool off_cpu_sleep__supported(const struct btf *btf);
void off_cpu_sleep__prepare(struct off_cpu_bpf *skel, struct record_opts *opts);
void off_cpu_sleep__report(struct off_cpu_bpf *skel, u64 more_cut_stacks);

int off_cpu_window__init(struct off_cpu_window *window, struct off_cpu_bpf *skel,
			 const struct record_opts *opts);
void off_cpu_window__exit(struct off_cpu_window *window);
int off_cpu_window__open(struct off_cpu_window *window);
int off_cpu_window__split(struct off_cpu_window *window);
int off_cpu_window__close(struct off_cpu_window *window);
void off_cpu_window__report(const struct off_cpu_window *window);

int off_cpu_open_wait__write(struct off_cpu_window *window, u64 time);

#endif /* PERF_UTIL_BPF_OFF_CPU_H */
