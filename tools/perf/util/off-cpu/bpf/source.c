// SPDX-License-Identifier: GPL-2.0
/* What the two BPF recorders have in common. */
#include "off-cpu/bpf/source.h"

#include <errno.h>
#include <sys/ioctl.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <internal/xyarray.h>
#include <linux/time64.h>

#include "off-cpu/bpf/check.h"
#include "off-cpu/bpf/cpu-clock.h"
#include "off-cpu/bpf/filters.h"
#include "off-cpu/bpf/probes.h"
#include "off-cpu/format/wake.h"
#include "off-cpu/recorder.h"
#include "util/bpf_counter.h"
#include "util/debug.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/off_cpu.h"
#include "util/record.h"

static int add_event(struct off_cpu *off_cpu, const char *name)
{
	struct evsel *evsel = off_cpu__add_event(off_cpu, name);

	if (!evsel)
		return -1;

	/* A task can wake anywhere, whatever -C or --per-thread say. */
	perf_cpu_map__put(evsel->core.cpus);
	evsel->core.cpus = NULL;
	perf_evlist__go_system_wide(evlist__core(off_cpu->evlist), &evsel->core);
	return 0;
}

/* Drop the next optional feature after a refusal. Returns false if there is none to drop. */
static bool fall_back(struct off_cpu *off_cpu)
{
	struct record_opts *opts = off_cpu->opts;

	if (off_cpu->refusal.err == -EPERM || opts->off_cpu_sum)
		return false;

	if (opts->off_cpu_captures)
		opts->off_cpu_captures = false;
	else if (off_cpu->records_names)
		off_cpu->records_names = false;
	else if (opts->off_cpu_wakers)
		opts->off_cpu_wakers = false;
	else
		opts->off_cpu_sum = true;
	return true;
}

static void warn_of_fallback(const struct off_cpu *off_cpu, bool wanted_wakers, const char *reason)
{
	const struct record_opts *opts = off_cpu->opts;

	if (opts->off_cpu_sum)
		pr_warning("off-cpu: sleeps are summed as with --off-cpu-thresh %llu, without %s%skernel frames, DWARF stacks or unfinished sleeps.\n",
			   OFFCPU_THRESH / NSEC_PER_MSEC, wanted_wakers ? "wakers, " : "",
			   opts->off_cpu_preempt ? "preemptions, " : "");
	else if (off_cpu->records_names == wanted_wakers)
		pr_warning("off-cpu: recording without the frames of Python, and some of Go.\n");
	else if (opts->off_cpu_wakers)
		pr_warning("off-cpu: recording the wakers without the objects of waits, their owners or command lines.\n");
	else
		pr_warning("off-cpu: recording without --off-cpu-wakers, so no wait says what ended it or what it was for.\n");

	pr_warning("off-cpu: the reason is that the kernel refused a BPF program: %s. -v shows the whole log.\n",
		   reason);
}

/* Prepare a recorder with as many of the options as the kernel accepts, and clear the others. */
static int prepare_recorder(struct off_cpu *off_cpu, const struct btf *btf)
{
	struct record_opts *opts = off_cpu->opts;
	bool wanted_wakers = opts->off_cpu_wakers;
	struct off_cpu_refusal last = {};

	off_cpu->records_names = wanted_wakers;
	off_cpu->shared_clock = off_cpu_clock__find(off_cpu->evlist, opts);
	for (;;) {
		off_cpu->recorder = opts->off_cpu_sum ? &off_cpu_sum_recorder :
							&off_cpu_sleep_recorder;
		if (!off_cpu->recorder->prepare(off_cpu, btf))
			break;
		if (!off_cpu->refusal.err)
			return -1;

		if (!fall_back(off_cpu)) {
			off_cpu__explain_load_error(&off_cpu->refusal);
			return -1;
		}

		last = off_cpu->refusal;
		off_cpu->refusal.err = 0;
		off_cpu->recorder->release(off_cpu);
		off_cpu->priv = NULL;
	}

	if (last.err)
		warn_of_fallback(off_cpu, wanted_wakers, last.reason);

	/* The recorder that sums has no program for the clock. */
	if (opts->off_cpu_sum)
		off_cpu->shared_clock = NULL;
	return 0;
}

/* Select the target in a recorder's @skeleton, which has @filters and @marking, and attach it. */
int off_cpu__load(struct off_cpu *off_cpu, struct bpf_object_skeleton *skeleton,
		  struct off_cpu_filters *filters, struct off_cpu_marking *marking)
{
	struct bpf_object *obj = *skeleton->obj;
	int err;

	off_cpu->obj = obj;
	off_cpu_tasks__init(&off_cpu->tasks, obj, marking, off_cpu->evlist, off_cpu->opts);
	off_cpu_filters__init(filters, obj, off_cpu->evlist, off_cpu->opts);
	filters->has_task = off_cpu->tasks.only_marked;

	set_max_rlimit();

	off_cpu_refusal__listen(&off_cpu->refusal);
	err = bpf_object__load_skeleton(skeleton);
	off_cpu_refusal__stop(&off_cpu->refusal, err);
	if (err || off_cpu_filters__fill(filters, obj, off_cpu->evlist))
		return -1;

	off_cpu_refusal__listen(&off_cpu->refusal);
	err = bpf_object__attach_skeleton(skeleton) ?:
	      off_cpu_probes__attach(skeleton, &off_cpu->refusal);
	off_cpu_refusal__stop(&off_cpu->refusal, err);
	return err;
}

static int bpf_prepare(struct off_cpu *off_cpu)
{
	return off_cpu_tasks__mark(&off_cpu->tasks, off_cpu->evlist, off_cpu->opts);
}

/* An event that cannot take the program has samples without captures, and those are counted. */
static void capture_other_events(struct off_cpu *off_cpu)
{
	int prog = bpf_program__fd(bpf_object__find_program_by_name(off_cpu->obj,
								    "capture_sample"));
	struct evsel *evsel;

	evlist__for_each_entry(off_cpu->evlist, evsel) {
		struct xyarray *fds = evsel->core.fd;

		if (!off_cpu__needs_capture(off_cpu, evsel))
			continue;

		for (size_t i = 0; i < fds->entries; i++)
			ioctl(((int *)fds->contents)[i], PERF_EVENT_IOC_SET_BPF, prog);
	}
}

/* Whether @evsel needs a program of its own to capture frames. */
bool off_cpu__needs_capture(struct off_cpu *off_cpu, struct evsel *evsel)
{
	return off_cpu->opts->off_cpu_captures && evsel != off_cpu->shared_clock &&
	       !evsel__is_bpf_output(evsel) && !evsel__is_dummy_event(evsel) &&
	       evsel->core.attr.type != PERF_TYPE_TRACEPOINT && list_empty(&evsel->bpf_filters);
}

static int connect_output(struct off_cpu *off_cpu, struct evsel *evsel, const char *map_name)
{
	struct bpf_map *map = bpf_object__find_map_by_name(off_cpu->obj, map_name);
	struct perf_cpu cpu;
	unsigned int i;

	perf_cpu_map__for_each_cpu(cpu, i, evsel->core.cpus) {
		int key = cpu.cpu, *fd = xyarray__entry(evsel->core.fd, i, 0);

		if (bpf_map__update_elem(map, &key, sizeof(key), fd, sizeof(*fd), BPF_ANY)) {
			pr_err("Failed to update perf event map for direct off-cpu dumping\n");
			return -1;
		}
	}
	return 0;
}

static int connect_outputs(struct off_cpu *off_cpu)
{
	struct evsel *evsel = evlist__find_evsel_by_str(off_cpu->evlist, OFFCPU_EVENT);

	if (off_cpu->opts->off_cpu_wakers)
		off_cpu->waker_evsel = evlist__find_evsel_by_str(off_cpu->evlist,
								 OFF_CPU_WAKER_EVENT);

	if (evsel && connect_output(off_cpu, evsel, "offcpu_output"))
		return -1;

	if (!off_cpu->waker_evsel)
		return 0;

	return connect_output(off_cpu, off_cpu->waker_evsel, "waker_output");
}

static int bpf_opened(struct off_cpu *off_cpu)
{
	if (connect_outputs(off_cpu))
		return -1;
	if (off_cpu__watcher(off_cpu).watch)
		capture_other_events(off_cpu);
	if (!off_cpu->shared_clock)
		return 0;

	/* It could not be opened, and is no longer in the list. */
	if (!off_cpu->shared_clock->evlist) {
		off_cpu->shared_clock = NULL;
		return 0;
	}

	return off_cpu_clock__filter(off_cpu->shared_clock,
				     bpf_object__find_program_by_name(off_cpu->obj, "keep_sample"));
}

static struct perf_thread_map *bpf_threads(struct off_cpu *off_cpu)
{
	return off_cpu_tasks__list(&off_cpu->tasks);
}

/* The kernel does not run a program on a CPU where another task is in the middle of it. */
static void read_skipped_runs(struct off_cpu *off_cpu, struct off_cpu_misses *misses)
{
	const struct off_cpu_recorder *recorder = off_cpu->recorder;
	struct bpf_program *prog;

	bpf_object__for_each_program(prog, off_cpu->obj) {
		struct bpf_prog_info info = {};
		__u32 size = sizeof(info);

		if (!bpf_program__autoload(prog) ||
		    (recorder->may_be_skipped && recorder->may_be_skipped(off_cpu, prog)))
			continue;

		if (bpf_obj_get_info_by_fd(bpf_program__fd(prog), &info, &size))
			off_cpu__cannot_read_misses(off_cpu);
		misses->of[OFF_CPU_MISS_PROGRAM].count += info.recursion_misses;
	}
}

static void bpf_read_misses(struct off_cpu *off_cpu, struct off_cpu_misses *misses)
{
	off_cpu_tasks__read_misses(&off_cpu->tasks, misses);
	read_skipped_runs(off_cpu, misses);
}

static const struct off_cpu_source bpf_source = {
	.prepare	= bpf_prepare,
	.opened		= bpf_opened,
	.threads	= bpf_threads,
	.read_misses	= bpf_read_misses,
};

/* Add the events, and load a recorder. Returns 0, or -1 after an error message. */
int off_cpu_bpf__init(struct off_cpu *off_cpu)
{
	struct record_opts *opts = off_cpu->opts;
	struct btf *btf;
	int err;

	off_cpu->source = &bpf_source;
	if (add_event(off_cpu, OFFCPU_EVENT))
		return -1;

	btf = off_cpu__check_requirements();
	err = !btf || prepare_recorder(off_cpu, btf) ||
	      (opts->off_cpu_wakers && add_event(off_cpu, OFF_CPU_WAKER_EVENT)) ||
	      (off_cpu->shared_clock &&
	       off_cpu_clock__share(off_cpu->evlist, off_cpu->shared_clock, opts));
	btf__free(btf);
	return err ? -1 : 0;
}
