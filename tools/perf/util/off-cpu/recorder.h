/* SPDX-License-Identifier: GPL-2.0 */
/* The interface between record.c and the recorders. */
#ifndef __PERF_OFF_CPU_RECORDER_H
#define __PERF_OFF_CPU_RECORDER_H

#include "off-cpu/bpf/refusal.h"
#include "off-cpu/bpf/tasks.h"
#include "off-cpu/format/misses.h"
#include "off-cpu/record.h"
#include "util/mutex.h"

struct bpf_object_skeleton;
struct bpf_program;
struct btf;
struct evsel;
struct perf_sample;

/*
 * Where the waits come from: BPF, or the kernel's off-CPU event. Operations that return an int,
 * here and below, return 0 or a negative value after an error message.
 */
struct off_cpu_source {
	/* See the functions of the same names in record.h. */
	int (*prepare)(struct off_cpu *off_cpu);
	int (*opened)(struct off_cpu *off_cpu);
	struct perf_thread_map *(*threads)(struct off_cpu *off_cpu);
	/* Optional, and as the recorder's. */
	void (*read_misses)(struct off_cpu *off_cpu, struct off_cpu_misses *misses);
};

struct off_cpu_recorder {
	/* For BPF: pass the open skeleton to off_cpu__load(). The caller reports refusals. */
	int (*prepare)(struct off_cpu *off_cpu, const struct btf *btf);
	/* Called after the event was enabled, and before it is disabled. They alternate. */
	int (*enable)(struct off_cpu *off_cpu);
	int (*disable)(struct off_cpu *off_cpu);
	/* Optional. See off_cpu__read(). */
	int (*read)(struct off_cpu *off_cpu);
	/* Optional, and called only while enabled. See off_cpu__drain(). */
	int (*drain)(struct off_cpu *off_cpu);
	/* Optional. See off_cpu__end_file(). */
	int (*end_file)(struct off_cpu *off_cpu);
	/* Optional: write what is left, once the event is disabled. */
	int (*finish)(struct off_cpu *off_cpu);
	/* Optional. See struct runtime_watcher. It prints no message. */
	int (*watch)(void *off_cpu, const struct runtime_watch_key *key,
		     const struct runtime_watch *watch);
	/* Optional: whether nothing is missed if the kernel skips a run of @prog. */
	bool (*may_be_skipped)(struct off_cpu *off_cpu, const struct bpf_program *prog);
	/* Add the totals since the start to @misses. Called at any time, and after finish(). */
	void (*read_misses)(struct off_cpu *off_cpu, struct off_cpu_misses *misses);
	/* Free what prepare() has set up, also if that has failed. */
	void (*release)(struct off_cpu *off_cpu);
};

struct off_cpu {
	struct evlist *evlist;
	struct record_opts *opts;
	struct off_cpu_writer writer;
	/* From off_cpu__enable() on: the off-CPU event in the writer's formats, and in evlist. */
	struct evsel *evsel;
	struct evsel *toggled;
	/* With --off-cpu-wakers, the event for their stacks in evlist. */
	struct evsel *waker_evsel;
	/* With --off-cpu-shared-clock, the event in evlist that samples whole CPUs, or NULL. */
	struct evsel *shared_clock;

	/* With wakers, also record wait objects and command lines, unless the kernel refuses. */
	bool records_names;

	const struct off_cpu_source *source;
	const struct off_cpu_recorder *recorder;
	/* The recorder's own state. */
	void *priv;
	/* For the BPF recorders. */
	struct bpf_object *obj;
	struct off_cpu_tasks tasks;
	struct off_cpu_refusal refusal;

	/*
	 * The totals when this file began, this file's counts as last written, and when to
	 * update.
	 */
	struct off_cpu_misses earlier_misses;
	struct off_cpu_misses written_misses;
	u64 next_update;
	/* Until then the ring buffers are read often, as a runtime is starting. */
	u64 hurry_until;
	/* If not 0, the longest time between two readings at any other time. */
	int interval_ms;

	/* For --overwrite. The lock is needed as --threads reads ring buffers in parallel. */
	struct mutex rings_lock;
	u64 wrapped_rings;
	u64 complete_from;

	bool enabled;
	/* The recorder failed in a call that could not return an error. */
	bool failed;
};

/* Samples the sleeps above a threshold, and sums the others. In util/bpf_off_cpu.c. */
extern const struct off_cpu_recorder off_cpu_sum_recorder;

/* Takes a sample for each sleep. In sleep.c. */
extern const struct off_cpu_recorder off_cpu_sleep_recorder;

int off_cpu__load(struct off_cpu *off_cpu, struct bpf_object_skeleton *skeleton,
		  struct off_cpu_filters *filters, struct off_cpu_marking *marking);
bool off_cpu__needs_capture(struct off_cpu *off_cpu, struct evsel *evsel);

struct evsel *off_cpu__add_event(struct off_cpu *off_cpu, const char *name);
void off_cpu__cannot_read_misses(struct off_cpu *off_cpu);
int off_cpu__poll(struct off_cpu *off_cpu, int fd);
u64 off_cpu__id_on_cpu(const struct evsel *evsel, u32 cpu);
void off_cpu__pick_regs(u64 *picked, u64 mask, const __u64 *regs, unsigned int nr);
void off_cpu_sample__set_payload(struct perf_sample *sample, __u64 *words, size_t size);
int off_cpu__write_sample(struct off_cpu *off_cpu, const struct perf_sample *sample,
			  union perf_event *event);
int off_cpu__write_command(struct off_cpu *off_cpu, u32 pid, u64 time, const char *text,
			   size_t size, u64 omitted, size_t cut_at);

#endif /* __PERF_OFF_CPU_RECORDER_H */
