// SPDX-License-Identifier: GPL-2.0
/* Set up the kernel's off-CPU event, and run the recording. See native.h. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <internal/xyarray.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>
#include <perf/threadmap.h>

#include "off-cpu/native/native.h"
#include "off-cpu/native/source.h"
#include "off-cpu/recorder.h"
#include "perf-sys.h"
#include "util/debug.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/off_cpu.h"
#include "util/record.h"
#include "util/time-utils.h"
#include "util/util.h"

/* With wakers, /proc has to be read while a command still runs, and a long wait goes on. */
#define READ_INTERVAL_MS	20
#define LOOK_INTERVAL_NS	(40 * NSEC_PER_MSEC)

/* An exit may take this long to wake the parent. */
#define REAP_NS			(2 * NSEC_PER_SEC)

#define RATE_INTERVAL_NS	(250 * NSEC_PER_MSEC)
/* A rate that tapers is halved after this many samples a CPU, and is a third after twice that. */
#define TAPER_SAMPLES		400
#define MAX_TAPER		8

bool off_cpu_native__works(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_OFF_CPU,
		/* Another kernel may use the number for something else, and take this bit. */
		.config2 = 1,
		.disabled = 1,
		.exclude_kernel = 1,
	};
	int fd = sys_perf_event_open(&attr, /*pid=*/0, /*cpu=*/-1, /*group_fd=*/-1,
				     PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0)
		close(fd);
	return fd < 0 && errno == EINVAL;
}

/* The option that only BPF can serve, or NULL. */
const char *off_cpu_native__refuses(const struct record_opts *opts)
{
	if (target__has_cpu(&opts->target) && !target__has_task(&opts->target))
		return "all tasks of a CPU, a cgroup or a user";
	if (opts->off_cpu_sum)
		return "--off-cpu-thresh";
	if (opts->off_cpu_request)
		return "--request";
	if (opts->overwrite)
		return "--overwrite";

	return opts->all_kernel || opts->kernel_callchains ? "the kernel's frames" : NULL;
}

static int check(struct native *native)
{
	if (native->err && !native->off_cpu->failed) {
		errno = -native->err;
		pr_err("off-cpu: failed to record the waits: %m\n");
	}
	return native->err;
}

/* Without this, the time in system calls and in short threads would have no samples. */
static void configure_clock(struct native *native)
{
	struct evsel *evsel;

	evlist__for_each_entry(native->off_cpu->evlist, evsel) {
		if (!evsel__is_clock(evsel) || native->clock)
			continue;

		evsel->core.attr.config1 |= PERF_CLOCK_KERNEL_AS_USER | PERF_CLOCK_SHARED_PERIOD;
		native->clock = evsel;
	}
}

/* The file has the bpf-output event that all readers know. The kernel is asked for another. */
static int native_prepare(struct off_cpu *off_cpu)
{
	const struct record_opts *opts = off_cpu->opts;
	struct native *native = off_cpu->priv;
	struct perf_event_attr *attr = &native->evsel->core.attr;

	attr->exclude_kernel = 1;
	attr->write_backward = 0;
	native->file_attr = *attr;
	native->misses.max_frames = attr->sample_max_stack ?: sysctl__max_stack();
	native->interval = NSEC_PER_SEC / opts->off_cpu_rate;

	attr->config = PERF_COUNT_SW_OFF_CPU;
	attr->config1 = PERF_OFF_CPU_RECORD_WAITS |
			(opts->off_cpu_preempt ? 0 : PERF_OFF_CPU_ONLY_BLOCKED);
	/* This is above no limit. The real rate is set once the event is open. */
	attr->freq = 1;
	attr->sample_freq = 1;
	attr->exclude_callchain_user = !!(attr->sample_type & PERF_SAMPLE_STACK_USER);
	attr->task = 1;
	attr->comm = 1;
	attr->comm_exec = 1;
	attr->watermark = 0;
	attr->wakeup_events = 0;

	if (opts->off_cpu_shared_clock)
		configure_clock(native);
	return 0;
}

static void set_interval(struct native *native, u64 interval)
{
	struct xyarray *fds = native->evsel->core.fd;

	for (size_t i = 0; i < fds->entries; i++) {
		int fd = ((int *)fds->contents)[i];

		if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_PERIOD, &interval))
			native__check(native, -errno);
	}
	native->interval = interval;
}

static int native_opened(struct off_cpu *off_cpu)
{
	struct native *native = off_cpu->priv;
	struct evsel *evsel = native->evsel;
	struct perf_event_attr *attr = &evsel->core.attr;
	const struct perf_event_attr *file = &native->file_attr;

	/* It is no longer in the list if it could not be opened, and tracks if no other could. */
	if (!evsel->evlist || evsel->tracking) {
		pr_err("off-cpu: cannot record without all of the events.\n");
		return -1;
	}
	if (native->clock && !native->clock->evlist)
		native->clock = NULL;

	native->kernel_evsel = evsel__new(attr);
	native__check(native, native->kernel_evsel ? 0 : -ENOMEM);
	if (!native->err)
		native__check(native, native_rings__map(&native->rings, evsel,
							2 * off_cpu->opts->mmap_pages));
	if (native->err == -EPERM) {
		pr_err("off-cpu: cannot lock memory for the ring buffers. Lower --mmap-pages, or raise \"ulimit -l\".\n");
		return -1;
	}
	if (!native->err)
		native__check(native, native_status__init(native));
	if (!native->err)
		set_interval(native, native->interval);

	attr->config = file->config;
	attr->config1 = file->config1;
	attr->freq = file->freq;
	attr->sample_period = file->sample_period;
	attr->exclude_callchain_user = file->exclude_callchain_user;
	attr->task = 0;
	attr->comm = 0;
	attr->comm_exec = 0;

	if (!native->err && !(attr->use_clockid && attr->clockid == CLOCK_MONOTONIC))
		native->clock_offset = rdclock() - native__now(native);
	return check(native);
}

static struct perf_thread_map *native_threads(struct off_cpu *off_cpu)
{
	return native__thread_map(off_cpu->priv);
}

static void start_span(struct native *native, u64 start)
{
	native->span_start = start;
	native->span_is_new = true;
}

static void want_all_commands(struct native *native)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry(&native->processes, entry, bucket)
		native__want_command(native, entry->pvalue, /*time=*/0);
}

static void read_until(struct native *native, u64 until)
{
	/* By now the output may have moved to another file. */
	if (native->span_is_new) {
		native->span_is_new = false;
		native__write_span_start(native);
		if (native->start < native->span_start)
			want_all_commands(native);
	}

	native->reading_until = until;
	native_rings__read(&native->rings, until - native->clock_offset, native__take_record,
			   native);
	native__flush_sample(native);
	native->read_until = until;
	native__read_commands(native);
}

static int native_enable(struct off_cpu *off_cpu)
{
	struct native *native = off_cpu->priv;
	struct perf_thread_map *threads = native->evsel->core.threads;
	bool is_workload = native->evsel->core.attr.enable_on_exec;

	native->start = native__now(native);
	native->end = NATIVE_NEVER;
	native->reviewed = native->start;
	native->rate_checked = native->start;
	start_span(native, native->start);

	for (int i = 0; i < perf_thread_map__nr(threads); i++) {
		u32 tid = perf_thread_map__pid(threads, i), pid = native__pid_of(native, tid);

		/* Until its exec, the workload has perf's own command line. */
		if (pid && is_workload && !native->last_serial)
			native__new_thread(native, pid, tid);
		else if (pid)
			native__thread(native, pid, tid);
	}
	return check(native);
}

/*
 * The kernel keeps to a rate for each event that perf has opened, which is one for each CPU and
 * each thread that it attached to. So slow them all down if together they take too many samples.
 */
static void adjust_rate(struct native *native, u64 now)
{
	const struct record_opts *opts = native->off_cpu->opts;
	u64 elapsed = now - native->rate_checked, nr_cpus = xyarray__max_x(native->evsel->core.fd);
	u64 least = NSEC_PER_SEC / opts->off_cpu_rate, interval = native->interval;
	u64 taken = native->misses.of[OFF_CPU_MISS_UNPRIVILEGED].count, allowed;

	if (elapsed < RATE_INTERVAL_NS)
		return;

	if (opts->off_cpu_taper)
		least *= min_t(u64, 1 + taken / (TAPER_SAMPLES * nr_cpus), MAX_TAPER);

	allowed = nr_cpus * (elapsed / least + 1);
	if (native->nr_kernel_samples > 2 * allowed)
		interval = min_t(u64, interval * native->nr_kernel_samples / allowed, NSEC_PER_SEC);
	else if (native->nr_kernel_samples < allowed / 4)
		interval /= 2;

	if (max(interval, least) != native->interval)
		set_interval(native, max(interval, least));
	native->nr_kernel_samples = 0;
	native->rate_checked = now;
}

static void taper_clock(struct native *native)
{
	const struct perf_event_attr *attr = native->clock ? &native->clock->core.attr : NULL;
	u64 period;

	if (!attr || !attr->freq || !attr->sample_freq || !native->off_cpu->opts->off_cpu_taper)
		return;

	period = NSEC_PER_SEC / attr->sample_freq << native->taper.halvings;
	native->nr_clock_samples += native->busy_ns / period;
	native->busy_ns %= period;
	off_cpu_taper__update(&native->taper, native->clock, native->nr_clock_samples);
}

static int flush(struct native *native)
{
	native__check(native, off_cpu_step_batch__flush(&native->batch));
	return check(native);
}

static int native_read(struct off_cpu *off_cpu)
{
	struct native *native = off_cpu->priv;
	u64 now = native__now(native);

	read_until(native, now);
	native__reap(native, now - min_t(u64, now, REAP_NS));
	if (off_cpu->enabled) {
		if (off_cpu->opts->off_cpu_wakers && now >= native->next_look) {
			native->next_look = now + LOOK_INTERVAL_NS;
			native__look_at_long_waits(native, now);
		}
		adjust_rate(native, now);
		taper_clock(native);
	}
	return flush(native);
}

/* Count all waits up to now, finished or not, and end the paths there. */
static void end_span(struct native *native, bool is_last)
{
	u64 until = native__now(native);
	struct native_thread *thread, *next;

	if (is_last)
		native->end = until;

	read_until(native, until);
	native__scan_statuses(native, native__take_unfinished);
	/* These are the waits that have ended in the meantime. */
	read_until(native, native__now(native));
	read_until(native, native__now(native));

	list_for_each_entry_safe(thread, next, &native->live, node) {
		/* Its exit was lost, or came while the event was disabled. */
		if (thread->counted_until < until && kill(thread->tid, 0) && errno == ESRCH) {
			native__exit(native, thread,
				     max(thread->counted_until, native->span_start));
			continue;
		}

		native__write_remainders(native, thread, native->read_until);
		native__end_path(native, thread, OFF_CPU_STEP_LAST_TURN, until);
	}

	native__reap(native, NATIVE_NEVER);
	native__write_span_end(native, until);
}

static int native_disable(struct off_cpu *off_cpu)
{
	end_span(off_cpu->priv, /*is_last=*/true);
	return flush(off_cpu->priv);
}

static int native_drain(struct off_cpu *off_cpu)
{
	struct native *native = off_cpu->priv;

	end_span(native, /*is_last=*/false);
	start_span(native, native->read_until);
	return flush(native);
}

static void native_read_misses(struct off_cpu *off_cpu, struct off_cpu_misses *misses)
{
	*misses = ((struct native *)off_cpu->priv)->misses;
}

static void native_release(struct off_cpu *off_cpu)
{
	struct native *native = off_cpu->priv;

	native__free_threads(native);
	native_map__empty(&native->sockets);
	native_status__exit(native);
	native_rings__exit(&native->rings);
	off_cpu_step_batch__exit(&native->batch);
	evsel__put(native->kernel_evsel);
	free(native->scratch);
	free(native);
}

static const struct off_cpu_source native_source = {
	.prepare	= native_prepare,
	.opened		= native_opened,
	.threads	= native_threads,
};

static const struct off_cpu_recorder native_recorder = {
	.enable		= native_enable,
	.disable	= native_disable,
	.read		= native_read,
	.drain		= native_drain,
	.finish		= native_read,
	.read_misses	= native_read_misses,
	.release	= native_release,
};

/* Add the event. Returns 0, or a negative value after an error message. */
int off_cpu_native__init(struct off_cpu *off_cpu)
{
	struct native *native = zalloc(sizeof(*native));
	struct record_opts *opts = off_cpu->opts;

	if (!native) {
		pr_err("Not enough memory for --off-cpu\n");
		return -1;
	}

	off_cpu->source = &native_source;
	off_cpu->recorder = &native_recorder;
	off_cpu->priv = native;
	off_cpu->interval_ms = opts->off_cpu_wakers ? READ_INTERVAL_MS : 0;
	opts->off_cpu_captures = false;

	native->off_cpu = off_cpu;
	native->probe_fd = -1;
	native->start = NATIVE_NEVER;
	native->step_rate = off_cpu__step_rate(opts);
	native_map__init(&native->threads);
	native_map__init(&native->processes);
	native_map__init(&native->sockets);
	INIT_LIST_HEAD(&native->live);
	INIT_LIST_HEAD(&native->exited);
	INIT_LIST_HEAD(&native->commands);
	native__check(native, native_rings__init(&native->rings) ?: native_samples__init(native) ?:
			      off_cpu_step_batch__init(&native->batch, off_cpu) ?:
			      off_cpu__poll(off_cpu, native->rings.epoll_fd));
	if (check(native))
		return -1;

	native->evsel = off_cpu__add_event(off_cpu, OFFCPU_EVENT);
	if (!native->evsel)
		return -1;

	native->evsel->core.own_mmaps = true;
	native_rings__share_memory(opts, off_cpu->evlist);
	return 0;
}
