// SPDX-License-Identifier: GPL-2.0
/* PERF_EVENT_IOC_EMIT_SIDEBAND into a ring: nothing is lost, wherever its other writers are. */
#define _GNU_SOURCE

#include <poll.h>

#include "sideband.h"

static struct log log, expected;
static struct ring ring;

static int move_to_cpu(pid_t pid, int cpu)
{
	unsigned long mask = 1UL << cpu;

	return syscall(SYS_sched_setaffinity, pid, sizeof(mask), &mask);
}

FIXTURE(ring) {
	struct perf_event_sideband arg;
};

/* Describe a stopped child, for which the buffer gives the right answer. */
static void choose_target(struct __test_metadata *_metadata, struct perf_event_sideband *arg,
			  int mappings, int threads)
{
	int fd = status_open(_metadata, status_attr());

	make_mappings(_metadata, mappings);
	*arg = request(PROCESS, fork_with_threads(_metadata, threads), ALL_RECORDS);
	ASSERT_EQ(scan(_metadata, fd, *arg, &expected), 0);
	ASSERT_GE(count_records(&expected, PERF_RECORD_MMAP2, 0), mappings);
	ASSERT_EQ(count_records(&expected, PERF_RECORD_COMM, 0), 1 + threads);
}

FIXTURE_SETUP(ring)
{
	if (move_to_cpu(0, 1) || move_to_cpu(0, 0))
		SKIP(return, "needs CPUs 0 and 1");
	choose_target(_metadata, &self->arg, 500, 3);
}

FIXTURE_TEARDOWN_PARENT(ring)
{
	write_text(CPU1_ONLINE, "1");
}

static void expect_all_records(struct __test_metadata *_metadata, struct perf_event_sideband arg)
{
	ASSERT_EQ(scan_ring(&ring, arg, &log), 0);
	expect_same_records(_metadata, &log, &expected);
}

static __u64 lost(void)
{
	__u64 values[2] = { -1, -1 };

	return read(ring.fd, values, sizeof(values)) < 0 ? -1 : values[1];
}

static void expect_maps_of_proc(struct __test_metadata *_metadata, pid_t pid)
{
	char line[PATH_MAX], *end;
	FILE *maps;

	sprintf(line, "/proc/%d/maps", pid);
	maps = fopen(line, "r");
	for_each_status(&log) {
		if (s->header.type != PERF_RECORD_MMAP2)
			continue;
		ASSERT_NE(fgets(line, sizeof(line), maps), NULL);
		ASSERT_EQ(s->map.start, strtoull(line, &end, 16));
		ASSERT_EQ(s->map.start + s->map.len, strtoull(end + 1, NULL, 16));
	}
	ASSERT_EQ(fgets(line, sizeof(line), maps), NULL);
}

TEST_F_TIMEOUT(ring, two_pages_take_a_huge_process, 300)
{
	int threads = knob("PERF_TEST_THREADS", 10000);

	choose_target(_metadata, &self->arg, 6 * threads, threads);
	status_ring_open(_metadata, &ring, status_attr(), 0, -1, 2 * PAGE);

	expect_all_records(_metadata, self->arg);
	expect_maps_of_proc(_metadata, self->arg.pid);
	EXPECT_GE(log.nr_calls, log.size / PAGE);
	EXPECT_EQ(log.nr_live, 0);
	EXPECT_EQ(lost(), 0);
	kill_child(self->arg.pid);
}

TEST_F(ring, half_is_left_for_live_records)
{
	status_ring_open(_metadata, &ring, status_attr(), 0, -1, 2 * PAGE);
	ASSERT_EQ(emit(ring.fd, &self->arg), 1);
	EXPECT_EQ(ring.page->data_head, self->arg.written);
	EXPECT_LE(self->arg.written, PAGE);
	EXPECT_GT(self->arg.written, PAGE / 2);
	EXPECT_EQ(poll(&(struct pollfd){ .fd = ring.fd, .events = POLLIN }, 1, 0), 1);

	EXPECT_EQ(emit(ring.fd, &self->arg), -ENOSPC);
	EXPECT_EQ(self->arg.written, 0);
	EXPECT_EQ(lost(), 0);
}

TEST_F(ring, overwritable)
{
	int fd = status_open(_metadata, status_attr());

	ASSERT_NE(mmap(NULL, 3 * PAGE, PROT_READ, MAP_SHARED, fd, 0), MAP_FAILED);
	EXPECT_EQ(emit(fd, &self->arg), -EOPNOTSUPP);
}

TEST_F(ring, paused)
{
	status_ring_open(_metadata, &ring, status_attr(), 0, -1, 2 * PAGE);
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1), 0);
	EXPECT_EQ(emit(ring.fd, &self->arg), -EBUSY);
	EXPECT_EQ(lost(), 0);

	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0), 0);
	expect_all_records(_metadata, self->arg);
}

/* A child that keeps faulting, on CPU 1 or on each in turn. */
static pid_t fork_faulter(struct __test_metadata *_metadata, bool migrate)
{
	char *page = mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pid_t pid = fork_stopped(_metadata);

	if (pid) {
		start_child(pid);
		return pid;
	}

	for (int i = 0; ; i++) {
		move_to_cpu(0, migrate ? i / 10 % 2 : 1);
		madvise(page, PAGE, MADV_DONTNEED);
		touch(page, 0);
	}
}

/* Our records and the samples share the ring, and neither damages the other. */
static void scan_among_samples(struct __test_metadata *_metadata, struct perf_event_sideband arg,
			       pid_t pid, int cpu)
{
	struct perf_event_attr attr = status_attr();
	int samples = 0;

	attr.config = PERF_COUNT_SW_PAGE_FAULTS;
	attr.sample_period = 1;
	attr.disabled = 0;
	status_ring_open(_metadata, &ring, attr, pid, cpu, 16 * PAGE);

	for (int scans = 0; scans < 10 || samples < 1000; scans++) {
		expect_all_records(_metadata, arg);
		samples += log.nr_live;
	}
}

TEST_F_TIMEOUT(ring, of_another_cpu, 300)
{
	fork_faulter(_metadata, false);
	scan_among_samples(_metadata, self->arg, -1, 1);
	EXPECT_EQ(sample_id((void *)log.data)->cpu, 1);
}

TEST_F_TIMEOUT(ring, of_a_task_that_migrates_and_exits, 300)
{
	pid_t pid = fork_faulter(_metadata, true);

	scan_among_samples(_metadata, self->arg, pid, -1);
	kill_child(pid);
	ring_drain(&ring, &log);
	EXPECT_EQ(emit(ring.fd, &self->arg), -ENODEV);
}

TEST_F(ring, of_a_sleeping_task)
{
	status_ring_open(_metadata, &ring, status_attr(), self->arg.pid, -1, 2 * PAGE);
	expect_all_records(_metadata, self->arg);
}

TEST_F_TIMEOUT(ring, of_a_task_on_one_cpu, 300)
{
	pid_t pid = fork_faulter(_metadata, true);

	scan_among_samples(_metadata, self->arg, pid, 1);
	kill_child(pid);
	expect_all_records(_metadata, self->arg);

	if (!write_text(CPU1_ONLINE, "0"))
		SKIP(return, "cannot take CPU 1 offline");
	EXPECT_EQ(emit(ring.fd, &self->arg), -ENXIO);
	ASSERT_TRUE(write_text(CPU1_ONLINE, "1"));
	expect_all_records(_metadata, self->arg);
}

static int changes;

static void *change_the_output(void *fd_ptr)
{
	int fd = *(int *)fd_ptr;

	move_to_cpu(0, 1);
	for (;;) {
		void *own = mmap(NULL, 65 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		ioctl(fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
		usleep(1000);
		ioctl(fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
		usleep(1000);
		munmap(own, 65 * PAGE);
		ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring.fd);
		usleep(1000);
		ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, -1);
		__atomic_add_fetch(&changes, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

TEST_F_TIMEOUT(ring, comes_and_goes, 300)
{
	int fd = status_open(_metadata, status_attr()), written = 0, refused = 0;

	status_ring_open(_metadata, &ring, status_attr(), 0, -1, 16 * PAGE);
	start_thread(_metadata, change_the_output, &fd);

	while (__atomic_load_n(&changes, __ATOMIC_RELAXED) < 30 || !written || !refused) {
		struct perf_event_sideband arg = self->arg;
		int ret = emit(fd, &arg);

		ASSERT_TRUE(ret >= 0 || ret == -EINVAL || ret == -EBUSY || ret == -ENOSPC)
			TH_LOG("%s", strerror(-ret));
		refused += ret < 0;
		log_reset(&log);
		ring_drain(&ring, &log);
		written += log.nr_records;
	}
}

TEST_HARNESS_MAIN
