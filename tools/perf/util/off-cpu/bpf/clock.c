// SPDX-License-Identifier: GPL-2.0
/*
 * Read BPF's clock, the scheduler's, and the one that the events use for their timestamps.
 *
 * The default clock of events, which is also the scheduler's, has no clockid, and can be
 * computed from the TSC only where the TSC is stable. With any other clock, events ignore
 * time namespaces while clock_gettime() does not. So have the kernel write a record, and
 * take the time from that record.
 */
#include "off-cpu/bpf/clock.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/perf_event.h>
#include <linux/ring_buffer.h>

#include "perf-sys.h"
#include "util/record.h"

#define CLOCK_TRIES	3

/* Only the calling thread can read @clock. Returns 0 or a negative error. */
static int perf_clock__open(struct perf_clock *clock, bool use_clockid, clockid_t clockid)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.size = sizeof(attr),
		.sample_type = PERF_SAMPLE_TIME,
		.disabled = 1,
		.exclude_kernel = 1,
		.mmap_data = 1,
		.sample_id_all = 1,
		.use_clockid = use_clockid,
		.clockid = use_clockid ? clockid : 0,
	};
	void *ring;
	int err;

	clock->fd = sys_perf_event_open(&attr, /*pid=*/0, /*cpu=*/-1, /*group_fd=*/-1,
					PERF_FLAG_FD_CLOEXEC);
	if (clock->fd < 0)
		return -errno;

	/* A read-only ring is overwritten, so it never fills up. */
	ring = mmap(NULL, 2 * page_size, PROT_READ, MAP_SHARED, clock->fd, 0);
	if (ring == MAP_FAILED) {
		err = -errno;
		close(clock->fd);
		return err;
	}

	clock->ring = ring;
	return 0;
}

static void perf_clock__close(struct perf_clock *clock)
{
	if (!clock->ring)
		return;

	munmap(clock->ring, 2 * page_size);
	close(clock->fd);
	clock->ring = NULL;
}

/* The time of the last record, which has to have been written after @old_head. */
static int last_time(struct perf_clock *clock, u64 old_head, u64 *ns)
{
	u64 head = ring_buffer_read_head(clock->ring);

	if (head == old_head)
		return -ENOMEM;

	/* The record ends with its time. */
	*ns = *(u64 *)((void *)clock->ring + page_size + (head - sizeof(*ns)) % page_size);
	return 0;
}

/* Returns 0 or a negative error. */
static int perf_clock__read(struct perf_clock *clock, u64 *ns)
{
	u64 old_head = ring_buffer_read_head(clock->ring);
	void *page;

	if (ioctl(clock->fd, PERF_EVENT_IOC_ENABLE, 0))
		return -errno;

	page = mmap(NULL, page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page != MAP_FAILED)
		munmap(page, page_size);

	ioctl(clock->fd, PERF_EVENT_IOC_DISABLE, 0);
	return last_time(clock, old_head, ns);
}

/* One mapping makes the kernel write to both rings, with no system call in between. */
static int read_offset(struct perf_clock *from, struct perf_clock *to, s64 *offset)
{
	u64 old_head = ring_buffer_read_head(from->ring), from_ns = 0, to_ns = 0;
	int err;

	if (ioctl(from->fd, PERF_EVENT_IOC_ENABLE, 0))
		return -errno;

	err = perf_clock__read(to, &to_ns) ?: last_time(from, old_head, &from_ns);
	ioctl(from->fd, PERF_EVENT_IOC_DISABLE, 0);

	*offset = to_ns - from_ns;
	return err;
}

/* Measure how far @to is ahead of @from. Returns 0 or a negative error. */
static int perf_clock__offset(struct perf_clock *from, struct perf_clock *to, s64 *offset)
{
	s64 a = 0, b = 0, c = 0, low, high;
	int err = read_offset(from, to, &a) ?: read_offset(from, to, &b) ?:
		  read_offset(from, to, &c);

	/* An interrupt may come between the two records, so take the median. */
	low = min(a, b);
	high = max(a, b);
	*offset = clamp(c, low, high);
	return err;
}

/* This and the following return 0 or a negative error. */
int off_cpu_clocks__init(struct off_cpu_clocks *clocks, const struct record_opts *opts)
{
	int err = perf_clock__open(&clocks->sched, /*use_clockid=*/false, /*clockid=*/0);

	clocks->are_one = opts->use_clockid && opts->clockid == CLOCK_MONOTONIC;
	if (err || clocks->are_one)
		return err;

	if (opts->off_cpu_wakers)
		err = perf_clock__open(&clocks->steps, /*use_clockid=*/true, CLOCK_MONOTONIC);

	if (err || !opts->use_clockid)
		return err;

	return perf_clock__open(&clocks->events, /*use_clockid=*/true, opts->clockid);
}

int off_cpu_clocks__read_bpf(struct off_cpu_clocks *clocks, __u64 *time)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts);
	int err = bpf_prog_test_run_opts(bpf_program__fd(clocks->read_clock), &opts);

	if (!err)
		WRITE_ONCE(*time, *clocks->reading);
	return err;
}

int off_cpu_clocks__read_sched(struct off_cpu_clocks *clocks, __u64 *time)
{
	return perf_clock__read(&clocks->sched, (u64 *)time);
}

static struct perf_clock *clock_of_events(struct off_cpu_clocks *clocks)
{
	return clocks->events.ring ? &clocks->events : &clocks->sched;
}

int off_cpu_clocks__read_events(struct off_cpu_clocks *clocks, u64 *time)
{
	return clocks->are_one ? off_cpu_clocks__read_bpf(clocks, (__u64 *)time) :
				 perf_clock__read(clock_of_events(clocks), time);
}

/*
 * Measure the offset from BPF's clock to the events' clock. It errs towards earlier
 * times, so that a sample is not sorted after its task's exec or exit.
 */
int off_cpu_clocks__early_offset(struct off_cpu_clocks *clocks, u64 *offset)
{
	*offset = 0;

	/* perf may be preempted between the two readings. */
	for (int try = 0; !clocks->are_one && try < CLOCK_TRIES; try++) {
		__u64 bpf_time;
		u64 time;
		int err = off_cpu_clocks__read_events(clocks, &time) ?:
			  off_cpu_clocks__read_bpf(clocks, &bpf_time);

		if (err)
			return err;
		if (!try || (s64)(time - bpf_time - *offset) > 0)
			*offset = time - bpf_time;
	}
	return 0;
}

/*
 * The same offset, as exactly as it can be measured. A thread may run for only microseconds
 * at a time, and a reader has to tell which of its samples fall within a step.
 */
int off_cpu_clocks__exact_offset(struct off_cpu_clocks *clocks, s64 *offset)
{
	*offset = 0;
	if (clocks->are_one)
		return 0;

	return perf_clock__offset(&clocks->steps, clock_of_events(clocks), offset);
}

void off_cpu_clocks__exit(struct off_cpu_clocks *clocks)
{
	perf_clock__close(&clocks->sched);
	perf_clock__close(&clocks->events);
	perf_clock__close(&clocks->steps);
}
