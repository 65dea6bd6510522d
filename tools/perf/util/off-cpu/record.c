// SPDX-License-Identifier: GPL-2.0
/* The part of --off-cpu that is the same for all recorders. */
#include "off-cpu/record.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "off-cpu/bpf/source.h"
#include "off-cpu/format/steps.h"
#include "off-cpu/native/source.h"
#include "off-cpu/overwrite.h"
#include "off-cpu/recorder.h"
#include "util/debug.h"
#include "util/descendants.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/intlist.h"
#include "util/off_cpu.h"
#include "util/parse-events.h"
#include "util/record.h"
#include "util/sample.h"
#include "util/synthetic-events.h"
#include "util/time-utils.h"

/* How stale the counts of misses in the file may be if perf is killed. */
#define UPDATE_INTERVAL_MS	1000

#define HURRY_INTERVAL_MS	4

#define COMMAND_OFFSET		offsetof(struct perf_record_event_update, command.words)

/* Or each event would fail in turn, with advice on perf_event_paranoid that does not help. */
static int check_target(const struct target *target)
{
	struct intlist *ids = intlist__new(target->pid ?: target->tid);
	struct int_node *id;
	int err = 0;

	if (!ids)
		return 0;

	intlist__for_each_entry(id, ids) {
		if (!err && task_is_forbidden(id->i)) {
			pr_err("You may not trace task %lu. Run perf as root.\n", id->i);
			err = -EPERM;
		}
	}
	intlist__delete(ids);
	return err;
}

int off_cpu__choose_recorder(struct record_opts *opts)
{
	const char *refused = off_cpu_native__refuses(opts);

	opts->off_cpu_native = !refused && !off_cpu_bpf__may_work() && off_cpu_native__works();
	if (!opts->off_cpu_native &&
	    off_cpu_bpf__check(refused && off_cpu_native__works() ? refused : NULL))
		return -EPERM;

	pr_debug("off-cpu: recording with %s\n",
		 opts->off_cpu_native ? "the kernel's off-cpu event" : "BPF");
	return opts->off_cpu_native ? check_target(&opts->target) : 0;
}

/* Add a bpf-output event with that @name. Returns NULL after an error message. */
struct evsel *off_cpu__add_event(struct off_cpu *off_cpu, const char *name)
{
	char event[64];

	scnprintf(event, sizeof(event), "bpf-output/name=%s/", name);
	if (!parse_event(off_cpu->evlist, event))
		return evlist__last(off_cpu->evlist);

	pr_err("Failed to open off-cpu event\n");
	return NULL;
}

struct off_cpu *off_cpu__new(struct evlist *evlist, struct record_opts *opts,
			     struct off_cpu_writer writer)
{
	struct off_cpu *off_cpu = zalloc(sizeof(*off_cpu));

	if (!off_cpu) {
		pr_err("Not enough memory for --off-cpu\n");
		return NULL;
	}

	off_cpu->evlist = evlist;
	off_cpu->opts = opts;
	off_cpu->writer = writer;
	mutex_init(&off_cpu->rings_lock);
	if (!(opts->off_cpu_native ? off_cpu_native__init(off_cpu) : off_cpu_bpf__init(off_cpu)))
		return off_cpu;

	off_cpu__delete(off_cpu);
	return NULL;
}

int off_cpu__prepare(struct off_cpu *off_cpu)
{
	return off_cpu ? off_cpu->source->prepare(off_cpu) : 0;
}

int off_cpu__opened(struct off_cpu *off_cpu)
{
	return off_cpu ? off_cpu->source->opened(off_cpu) : 0;
}

struct runtime_watcher off_cpu__watcher(struct off_cpu *off_cpu)
{
	bool captures = off_cpu && off_cpu->opts->off_cpu_captures;

	return (struct runtime_watcher){ captures ? off_cpu->recorder->watch : NULL, off_cpu };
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

	off_cpu->evsel = evlist__find_evsel_by_str(formats, OFFCPU_EVENT);
	off_cpu->toggled = evsel;
	evsel->toggle.cb = toggle_recorder;
	evsel->toggle.data = off_cpu;

	if (off_cpu->opts->target.initial_delay)
		return 0;

	/* The workload's exec will enable the event. A system-wide event sees none. */
	if (evsel->core.attr.enable_on_exec && !evsel->core.system_wide) {
		toggle_recorder(off_cpu, /*enable=*/true);
		return 0;
	}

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
	return off_cpu ? off_cpu->source->threads(off_cpu) : NULL;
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

/*
 * Write the command line that @pid has from @time on, by the steps' clock. If @omitted bytes
 * are missing, they were at @cut_at.
 */
int off_cpu__write_command(struct off_cpu *off_cpu, u32 pid, u64 time, const char *text,
			   size_t size, u64 omitted, size_t cut_at)
{
	__u64 room[(COMMAND_OFFSET + OFF_CPU_COMMAND_BYTES) / sizeof(u64)] = {};
	struct perf_record_event_update *update = (void *)room;
	__u64 *words = update->command.words;

	update->header.type = PERF_RECORD_EVENT_UPDATE;
	update->header.size = COMMAND_OFFSET + PERF_ALIGN(size, sizeof(u64));
	update->type = PERF_EVENT_UPDATE__OFF_CPU_COMMAND;
	update->id = off_cpu->evsel->core.id[0];
	update->command.pid = pid;
	update->command.time = time;
	update->command.size = size;
	update->command.omitted = omitted;
	update->command.cut_at = cut_at;

	for (size_t at = 0; at < size; at++)
		words[at / sizeof(u64)] |= (u64)(u8)text[at] << (at % sizeof(u64) * 8);

	return off_cpu->writer.write(off_cpu->writer.arg, (union perf_event *)update);
}

/* For a recorder's read_misses(). Fail the recording if its losses cannot be reported. */
void off_cpu__cannot_read_misses(struct off_cpu *off_cpu)
{
	if (!off_cpu->failed)
		pr_err("off-cpu: cannot read how many samples were lost: %m\n");
	off_cpu->failed = true;
}

static void read_misses(struct off_cpu *off_cpu, struct off_cpu_misses *totals)
{
	memset(totals, 0, sizeof(*totals));
	if (off_cpu->source->read_misses)
		off_cpu->source->read_misses(off_cpu, totals);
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
	if (rdclock() < off_cpu->hurry_until)
		return HURRY_INTERVAL_MS;

	return off_cpu->interval_ms ?: UPDATE_INTERVAL_MS;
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

	if (off_cpu->recorder)
		off_cpu->recorder->release(off_cpu);
	mutex_destroy(&off_cpu->rings_lock);
	free(off_cpu);
}
