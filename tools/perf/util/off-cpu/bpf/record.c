// SPDX-License-Identifier: GPL-2.0
/* The part of --off-cpu that is the same for all recorders. */
#include "off-cpu/record.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <internal/xyarray.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "off-cpu/bpf/check.h"
#include "off-cpu/bpf/cpu-clock.h"
#include "off-cpu/bpf/filters.h"
#include "off-cpu/bpf/overwrite.h"
#include "off-cpu/bpf/probes.h"
#include "off-cpu/bpf/recorder.h"
#include "off-cpu/format/wake.h"
#include "util/bpf_counter.h"
#include "util/debug.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/off_cpu.h"
#include "util/parse-events.h"
#include "util/record.h"
#include "util/sample.h"
#include "util/synthetic-events.h"
#include "util/time-utils.h"

/* How stale the counts of misses in the file may be if perf is killed. */
#define UPDATE_INTERVAL_MS	1000

#define HURRY_INTERVAL_MS	4

static int add_event(struct evlist *evlist, const char *event)
{
	struct evsel *evsel;

	if (parse_event(evlist, event)) {
		pr_err("Failed to open off-cpu event\n");
		return -1;
	}

	/* A task can wake anywhere, whatever -C or --per-thread say. */
	evsel = evlist__last(evlist);
	perf_cpu_map__put(evsel->core.cpus);
	evsel->core.cpus = NULL;
	perf_evlist__go_system_wide(evlist__core(evlist), &evsel->core);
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

struct off_cpu *off_cpu__new(struct evlist *evlist, struct record_opts *opts,
			     struct off_cpu_writer writer)
{
	struct off_cpu *off_cpu = NULL;
	struct btf *btf;

	if (add_event(evlist, "bpf-output/name=" OFFCPU_EVENT "/"))
		return NULL;

	btf = off_cpu__check_requirements();
	if (!btf)
		return NULL;

	off_cpu = zalloc(sizeof(*off_cpu));
	if (!off_cpu) {
		pr_err("Not enough memory for --off-cpu\n");
		goto out;
	}

	off_cpu->evlist = evlist;
	off_cpu->opts = opts;
	off_cpu->writer = writer;
	mutex_init(&off_cpu->rings_lock);
	if (prepare_recorder(off_cpu, btf) ||
	    (opts->off_cpu_wakers &&
	     add_event(evlist, "bpf-output/name=" OFF_CPU_WAKER_EVENT "/")) ||
	    (off_cpu->shared_clock && off_cpu_clock__share(evlist, off_cpu->shared_clock, opts))) {
		off_cpu__delete(off_cpu);
		off_cpu = NULL;
	}
out:
	btf__free(btf);
	return off_cpu;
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

int off_cpu__prepare(struct off_cpu *off_cpu)
{
	return off_cpu ? off_cpu_tasks__mark(&off_cpu->tasks, off_cpu->evlist, off_cpu->opts) : 0;
}

struct runtime_watcher off_cpu__watcher(struct off_cpu *off_cpu)
{
	bool captures = off_cpu && off_cpu->opts->off_cpu_captures;

	return (struct runtime_watcher){ captures ? off_cpu->recorder->watch : NULL, off_cpu };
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

int off_cpu__opened(struct off_cpu *off_cpu)
{
	if (off_cpu && off_cpu__watcher(off_cpu).watch)
		capture_other_events(off_cpu);
	if (!off_cpu || !off_cpu->shared_clock)
		return 0;

	/* It could not be opened, and is no longer in the list. */
	if (!off_cpu->shared_clock->evlist) {
		off_cpu->shared_clock = NULL;
		return 0;
	}

	return off_cpu_clock__filter(off_cpu->shared_clock,
				     bpf_object__find_program_by_name(off_cpu->obj, "keep_sample"));
}

static void toggle_recorder(void *arg, bool enable)
{
	struct off_cpu *off_cpu = arg;

	if (enable == off_cpu->enabled)
		return;

	/* The waker event gets no samples while the recorder is disabled, so it can stay on. */
	if (enable && off_cpu->waker_evsel && evsel__enable(off_cpu->waker_evsel)) {
		pr_err("Failed to enable " OFF_CPU_WAKER_EVENT ": %m\n");
		off_cpu->failed = true;
	}

	off_cpu->enabled = enable;
	if (enable ? off_cpu->recorder->enable(off_cpu) : off_cpu->recorder->disable(off_cpu))
		off_cpu->failed = true;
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

int off_cpu__enable(struct off_cpu *off_cpu, struct evlist *formats)
{
	struct evsel *evsel;

	if (!off_cpu)
		return 0;

	evsel = evlist__find_evsel_by_str(off_cpu->evlist, OFFCPU_EVENT);
	if (!evsel) {
		pr_err("%s evsel not found\n", OFFCPU_EVENT);
		return -1;
	}

	if (off_cpu->opts->off_cpu_wakers)
		off_cpu->waker_evsel = evlist__find_evsel_by_str(off_cpu->evlist,
								 OFF_CPU_WAKER_EVENT);

	if (connect_output(off_cpu, evsel, "offcpu_output") ||
	    (off_cpu->waker_evsel && connect_output(off_cpu, off_cpu->waker_evsel, "waker_output")))
		return -1;

	off_cpu->evsel = evlist__find_evsel_by_str(formats, OFFCPU_EVENT);
	off_cpu->toggled = evsel;
	evsel->toggle.cb = toggle_recorder;
	evsel->toggle.data = off_cpu;

	/* A system-wide event sees no exec that could enable it. */
	if (off_cpu->opts->target.initial_delay)
		return 0;

	if (off_cpu->shared_clock && evsel__enable(off_cpu->shared_clock)) {
		pr_err("Failed to enable %s: %m\n", evsel__name(off_cpu->shared_clock));
		return -1;
	}

	evlist__enable_evsel(off_cpu->evlist, (char *)OFFCPU_EVENT);
	return 0;
}

void off_cpu__see_overwrite_ring(struct off_cpu *off_cpu, struct perf_mmap *ring)
{
	u64 oldest;

	/* Other events may be in overwrite mode while the off-CPU event is not. */
	if (!off_cpu || !off_cpu->evsel || !off_cpu->evsel->core.attr.write_backward ||
	    !overwrite_ring__wrapped(ring))
		return;

	oldest = overwrite_ring__oldest_time(ring, off_cpu->evlist);

	mutex_lock(&off_cpu->rings_lock);
	off_cpu->wrapped_rings++;
	off_cpu->complete_from = max(off_cpu->complete_from, oldest);
	mutex_unlock(&off_cpu->rings_lock);
}

void off_cpu__read(struct off_cpu *off_cpu)
{
	if (off_cpu && off_cpu->recorder->read && off_cpu->recorder->read(off_cpu))
		off_cpu->failed = true;
}

bool off_cpu__drain(struct off_cpu *off_cpu)
{
	if (!off_cpu || !off_cpu->enabled || !off_cpu->recorder->drain)
		return false;

	if (off_cpu->recorder->drain(off_cpu))
		off_cpu->failed = true;
	return true;
}

struct perf_thread_map *off_cpu__threads(struct off_cpu *off_cpu)
{
	return off_cpu ? off_cpu_tasks__list(&off_cpu->tasks) : NULL;
}

/* Have perf wake up when @fd has something to read. Returns 0 or a negative error. */
int off_cpu__poll(struct off_cpu *off_cpu, int fd)
{
	int ret = perf_evlist__add_pollfd(evlist__core(off_cpu->evlist), fd, NULL, POLLIN,
					  fdarray_flag__nonfilterable |
					  fdarray_flag__non_perf_event);

	return min(ret, 0);
}

u64 off_cpu__id_on_cpu(const struct evsel *evsel, u32 cpu)
{
	int idx = perf_cpu_map__idx(evsel->core.cpus, (struct perf_cpu){ .cpu = cpu });

	if (!evsel->core.ids)
		return 0;

	return evsel->core.id[idx > 0 && (u32)idx < evsel->core.ids ? idx : 0];
}

/* Store the registers in @mask one after the other. Those beyond the @nr in @regs are 0. */
void off_cpu__pick_regs(u64 *picked, u64 mask, const __u64 *regs, unsigned int nr)
{
	for (unsigned int reg = 0; mask; reg++, mask >>= 1) {
		if (mask & 1)
			*picked++ = reg < nr ? regs[reg] : 0;
	}
}

/* Give a sample that is to be written the payload of @size bytes that was built in @words. */
void off_cpu_sample__set_payload(struct perf_sample *sample, __u64 *words, size_t size)
{
	/* Together with its 32-bit size, raw data has to fill whole words. */
	words[size / sizeof(*words)] = 0;
	sample->raw_data = words;
	sample->raw_size = size + sizeof(u32);
}

/* Write @sample of the off-CPU event, using @event as scratch space. */
int off_cpu__write_sample(struct off_cpu *off_cpu, const struct perf_sample *sample,
			  union perf_event *event)
{
	u64 type = off_cpu->evsel->core.attr.sample_type;
	int err;

	event->header.type = PERF_RECORD_SAMPLE;
	event->header.misc = sample->misc;
	event->header.size = perf_event__sample_event_size(sample, type, /*read_format=*/0,
							   /*branch_sample_type=*/0);

	err = perf_event__synthesize_sample(event, type, /*read_format=*/0,
					    /*branch_sample_type=*/0, sample);
	return err ?: off_cpu->writer.write(off_cpu->writer.arg, event);
}

/* For a recorder's read_misses(). Fail the recording if its losses cannot be reported. */
void off_cpu__cannot_read_misses(struct off_cpu *off_cpu)
{
	if (!off_cpu->failed)
		pr_err("off-cpu: cannot read how many samples were lost: %m\n");
	off_cpu->failed = true;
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

static void read_misses(struct off_cpu *off_cpu, struct off_cpu_misses *totals)
{
	memset(totals, 0, sizeof(*totals));
	off_cpu_tasks__read_misses(&off_cpu->tasks, totals);
	read_skipped_runs(off_cpu, totals);
	off_cpu->recorder->read_misses(off_cpu, totals);

	mutex_lock(&off_cpu->rings_lock);
	totals->of[OFF_CPU_MISS_WRAPPED_RING].count = off_cpu->wrapped_rings;
	totals->complete_from = off_cpu->complete_from;
	mutex_unlock(&off_cpu->rings_lock);
}

/* Write the current file's share of @totals, if it has changed or this is the @last time. */
static void write_misses(struct off_cpu *off_cpu, const struct off_cpu_misses *totals, bool last)
{
	struct off_cpu_misses share = *totals;
	union perf_event *event;

	off_cpu_misses__subtract(&share, &off_cpu->earlier_misses);
	if (!share.of[OFF_CPU_MISS_WRAPPED_RING].count)
		share.complete_from = 0;
	if (!last && !memcmp(share.of, off_cpu->written_misses.of, sizeof(share.of)))
		return;

	event = off_cpu_misses__new_event(&share, off_cpu->evsel->core.id[0]);
	if (!event || off_cpu->writer.write(off_cpu->writer.arg, event)) {
		pr_err("off-cpu: failed to write what was missed: %m\n");
		off_cpu->failed = true;
	}
	free(event);
	off_cpu->written_misses = share;
}

int off_cpu__update(struct off_cpu *off_cpu)
{
	struct off_cpu_misses totals;

	/* With --overwrite nothing is written until it is asked for. */
	if (!off_cpu || off_cpu->opts->overwrite)
		return -1;

	if (rdclock() >= off_cpu->next_update) {
		read_misses(off_cpu, &totals);
		write_misses(off_cpu, &totals, /*last=*/false);
		off_cpu->next_update = rdclock() + UPDATE_INTERVAL_MS * NSEC_PER_MSEC;
	}
	return rdclock() < off_cpu->hurry_until ? HURRY_INTERVAL_MS : UPDATE_INTERVAL_MS;
}

void off_cpu__end_file(struct off_cpu *off_cpu)
{
	struct off_cpu_misses totals;

	if (!off_cpu)
		return;

	if (off_cpu->recorder->end_file && off_cpu->recorder->end_file(off_cpu))
		off_cpu->failed = true;

	read_misses(off_cpu, &totals);
	write_misses(off_cpu, &totals, /*last=*/true);
	off_cpu->earlier_misses = totals;
	memset(&off_cpu->written_misses, 0, sizeof(off_cpu->written_misses));
}

int off_cpu__finish(struct off_cpu *off_cpu, enum perf_omissions omissions)
{
	const struct off_cpu_misses *misses;
	u64 sampled;

	/* Nothing was recorded if the events could not be opened. */
	if (!off_cpu || !off_cpu->evsel)
		return 0;

	off_cpu->toggled->toggle.cb = NULL;
	if (off_cpu->recorder->finish && off_cpu->recorder->finish(off_cpu))
		off_cpu->failed = true;

	off_cpu__end_file(off_cpu);
	misses = &off_cpu->earlier_misses;
	sampled = misses->sleeps - min(misses->sleeps, misses->of[OFF_CPU_MISS_SKIPPED].count);
	off_cpu_misses__print(misses, perf_omissions__least(omissions, sampled));
	return off_cpu->failed ? -1 : 0;
}

void off_cpu__delete(struct off_cpu *off_cpu)
{
	if (!off_cpu)
		return;

	off_cpu->recorder->release(off_cpu);
	mutex_destroy(&off_cpu->rings_lock);
	free(off_cpu);
}
