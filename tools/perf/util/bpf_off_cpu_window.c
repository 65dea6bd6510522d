// SPDX-License-Identifier: GPL-2.0
/* Open and close the window in which waits count. See off_cpu_wait.bpf.h. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <linux/compiler.h>

#include "bpf_off_cpu.h"
#include "bpf_skel/off_cpu.skel.h"
#include "debug.h"
#include "record.h"

/* How long to wait for a process that has its address space locked. */
#define BUSY_TRIES	20
#define BUSY_PAUSE_US	5000

#define NEVER	(~0ULL)

/* Call this before the rings use up the locked memory. Returns 0 or a negative error. */
int off_cpu_window__init(struct off_cpu_window *window, struct off_cpu_bpf *skel,
			 const struct record_opts *opts)
{
	struct bpf_map *map = skel->maps.open_stack;
	size_t room = (size_t)bpf_map__max_entries(map) * OFF_CPU_STACK_PIECE;
	void *stack = mmap(NULL, room, PROT_READ, MAP_SHARED, bpf_map__fd(map), 0);
	int err;

	if (stack == MAP_FAILED)
		return -errno;

	window->skel = skel;
	window->stack = stack;
	window->stack_room = room;

	err = perf_clock__open(&window->sched_clock, /*use_clockid=*/false, /*clockid=*/0);
	if (err || !opts->use_clockid)
		return err;

	return perf_clock__open(&window->event_clock, /*use_clockid=*/true, opts->clockid);
}

void off_cpu_window__exit(struct off_cpu_window *window)
{
	perf_clock__close(&window->sched_clock);
	perf_clock__close(&window->event_clock);
	if (window->stack)
		munmap(window->stack, window->stack_room);
	window->stack = NULL;
}

static int read_clock(struct off_cpu_bpf *skel, __u64 *time)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts);
	int err = bpf_prog_test_run_opts(bpf_program__fd(skel->progs.read_clock), &opts);

	if (!err)
		WRITE_ONCE(*time, skel->bss->clock_ns);
	return err;
}

/* Call this once the event is enabled. Returns 0 or a negative error. */
int off_cpu_window__open(struct off_cpu_window *window)
{
	struct off_cpu_bpf *skel = window->skel;
	int err;

	/* Nothing counts until every new wait is seen, and the time is known. */
	WRITE_ONCE(skel->bss->window_start, NEVER);
	WRITE_ONCE(skel->bss->window_end, NEVER);
	WRITE_ONCE(skel->bss->enabled, 1);

	err = read_clock(skel, &skel->bss->window_start);
	return err ?: off_cpu_tasks__iterate(skel->links.find_waits);
}

static int write_open_waits(struct off_cpu_window *window, u64 time)
{
	int fd = bpf_iter_create(bpf_link__fd(window->skel->links.cut_waits)), err = 0;
	ssize_t ret;
	char c;

	if (fd < 0)
		return fd;

	while (!err && (ret = read(fd, &c, 1))) {
		if (ret > 0)
			err = off_cpu_open_wait__write(window, time);
		else if (errno != EAGAIN && errno != EINTR)
			err = -errno;
	}

	close(fd);
	return err;
}

/* The time for the samples. It is read after cut_time, so it lies within each of the waits. */
static int read_sample_time(struct off_cpu_window *window, u64 *time)
{
	int err = perf_clock__read(&window->sched_clock, time);

	if (err)
		return err;

	window->skel->bss->cut_sched_clock = *time;
	return window->event_clock.ring ? perf_clock__read(&window->event_clock, time) : 0;
}

/* Write a sample for each wait that is open, up to cut_time. */
static int cut_waits(struct off_cpu_window *window)
{
	struct off_cpu_bpf *skel = window->skel;
	u64 time;
	int err = read_sample_time(window, &time);

	/* A wait that has been counted is passed over the next time. */
	for (int try = 1; !err; try++) {
		skel->bss->last_try = try == BUSY_TRIES;
		skel->bss->busy_waits = 0;

		err = write_open_waits(window, time);
		if (!skel->bss->busy_waits)
			break;

		usleep(BUSY_PAUSE_US);
	}
	return err;
}

/* Count the open waits up to now, and go on. Returns 0 or a negative error. */
int off_cpu_window__split(struct off_cpu_window *window)
{
	return read_clock(window->skel, &window->skel->bss->cut_time) ?: cut_waits(window);
}

/*
 * Call this while the event is still enabled, for the tasks that wake before
 * their turn. Returns 0 or a negative error.
 */
int off_cpu_window__close(struct off_cpu_window *window)
{
	struct off_cpu_bpf *skel = window->skel;
	int err = read_clock(skel, &skel->bss->window_end);

	WRITE_ONCE(skel->bss->enabled, 0);
	skel->bss->cut_time = skel->bss->window_end;
	return err ?: cut_waits(window);
}

void off_cpu_window__report(const struct off_cpu_window *window)
{
	unsigned long long stackless = window->skel->bss->stackless_waits;

	if (stackless)
		pr_warning("off-cpu: %llu unfinished sleeps lack their user stack. That takes x86-64, a stack in anonymous memory, and a process that does not keep its mappings locked.\n",
			   stackless);
	if (window->cut_dumps)
		pr_warning("off-cpu: %llu unfinished sleeps have more stack than was dumped. If their callers are missing, raise the size in --call-graph.\n",
			   (unsigned long long)window->cut_dumps);
}
