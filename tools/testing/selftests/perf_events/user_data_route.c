// SPDX-License-Identifier: GPL-2.0
/* A record goes to the ring of the event that took the sample, and to no other. */
#define _GNU_SOURCE

#include <poll.h>
#include <sys/select.h>

#include "user_data.h"

#define STACK_SIZE	512
#define CGROUP_ROOT	"/sys/fs/cgroup"
#define CGROUP		CGROUP_ROOT "/user_data_test"
#define KPROBE		"user_data_test/probe"

static struct record record;
static struct dump dump;
static struct ring ring, other;
static char *sp;

static long move_to_cpu(int cpu)
{
	unsigned long mask = 1UL << cpu;

	return syscall_on(sp, NULL, SYS_sched_setaffinity, 0, sizeof(mask), (long)&mask);
}

FIXTURE(route) {
};

FIXTURE_SETUP(route)
{
	sp = make_stack(_metadata, getpagesize(), MAP_PRIVATE) - STACK_SIZE;
	if (move_to_cpu(1) || move_to_cpu(0))
		SKIP(return, "needs CPUs 0 and 1");
}

FIXTURE_TEARDOWN_PARENT(route)
{
	rmdir(CGROUP);
	write_text(TRACEFS "kprobe_events", "-:" KPROBE);
	write_text(CPU1_ONLINE, "1");
}

#define ON(syscall)	ON_SYSCALL(syscall, ALL_USER_DATA, STACK_SIZE)

static void expect_our_dump(struct ring *from, pid_t tid)
{
	struct __test_metadata *_metadata = from->test;

	expect_one_sample_and_dump(from, &dump);
	expect_stack(_metadata, &dump, sp, STACK_SIZE, 0);
	EXPECT_EQ(dump.pid, tid);
	EXPECT_EQ(dump.tid, tid);
}

/* Enter the kernel on CPU 0 and leave it on CPU 1, where another event is listening. */
static void migrate(struct __test_metadata *_metadata, pid_t pid)
{
	ring_open_on(_metadata, &ring, ON(sched_setaffinity), pid, 0, RING_SIZE);
	ring_open_on(_metadata, &other, ON(sched_setaffinity), pid, 1, RING_SIZE);
	ASSERT_EQ(move_to_cpu(1), 0);

	expect_our_dump(&ring, getpid());
	EXPECT_EQ(dump.cpu, 0);
	ring_expect_empty(&other);
}

TEST_F(route, migration_with_task_events)
{
	migrate(_metadata, 0);
}

TEST_F(route, migration_with_cpu_events)
{
	migrate(_metadata, -1);
}

TEST_F(route, sampled_on_two_cpus)
{
	struct perf_event_attr on_exit = on_tracepoint(_metadata, ON(getppid),
						       "syscalls/sys_exit_sched_setaffinity");
	__u64 id;

	ring_open_on(_metadata, &ring, ON(sched_setaffinity), 0, 0, RING_SIZE);
	ring_open_on(_metadata, &other, on_exit, 0, 1, RING_SIZE);
	ASSERT_EQ(move_to_cpu(1), 0);

	expect_our_dump(&ring, getpid());
	id = dump.id;
	expect_our_dump(&other, getpid());
	EXPECT_EQ(dump.id, id);
}

TEST_F(route, leaving_the_cgroup)
{
	struct perf_event_attr attr = ON(write);
	int root = open(CGROUP_ROOT "/cgroup.procs", O_WRONLY), fd;

	if (root < 0 || mkdir(CGROUP, 0700))
		SKIP(return, "needs root and cgroup v2 at " CGROUP_ROOT);
	ASSERT_TRUE(write_text(CGROUP "/cgroup.procs", "0"));

	fd = syscall(SYS_perf_event_open, &attr, open(CGROUP, O_RDONLY), 0, -1,
		     PERF_FLAG_PID_CGROUP);
	if (fd < 0 && errno == ENOENT)
		SKIP(return, "the perf_event controller is not in use on cgroup v2");

	ring_map(_metadata, &ring, attr, RING_SIZE, fd);
	ASSERT_EQ(syscall_on(sp, NULL, SYS_write, root, (long)"0", 1), 1);

	expect_our_dump(&ring, getpid());
}

TEST_F(route, disabled_after_the_sample)
{
	ring_open(_metadata, &ring, ON(prctl));
	syscall_on(sp, NULL, SYS_prctl, PR_TASK_PERF_EVENTS_DISABLE, 0, 0);
	expect_our_dump(&ring, getpid());
}

/* The wakeup for the sample is used up before there is a record. */
TEST_F(route, record_wakes_the_reader)
{
	struct perf_event_attr attr = ON(ppoll);
	struct timespec patience = { .tv_sec = 5 };
	fd_set readers;

	attr.wakeup_events = 1;
	ring_open(_metadata, &ring, attr);
	ASSERT_EQ(ppoll(&(struct pollfd){ .fd = ring.fd, .events = POLLIN }, 1, NULL, NULL), 1);

	FD_ZERO(&readers);
	FD_SET(ring.fd, &readers);
	EXPECT_EQ(pselect(ring.fd + 1, &readers, NULL, NULL, &patience, NULL), 1);
	expect_one_sample_and_dump(&ring, &dump);
}

TEST_F(route, more_events_than_slots)
{
	const size_t size = 64 * KB, inline_size = 8 * KB;
	char *deep_sp = make_stack(_metadata, size, MAP_PRIVATE) - size;
	struct ring rings[10];
	int deferred = 0;

	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		ring_open(_metadata, &rings[i], ON_SYSCALL(getppid, ALL_USER_DATA, size));
	getppid_on(deep_sp);

	for (size_t i = 0; i < ARRAY_SIZE(rings); i++) {
		ring_expect(&rings[i], &record, PERF_RECORD_SAMPLE);
		if (VALUE(&record, USER_DATA_ID)) {
			expect_dump(&rings[i], &dump, VALUE(&record, USER_DATA_ID));
			expect_stack(_metadata, &dump, deep_sp, size, 0);
			deferred++;
		} else {
			EXPECT_FALSE(record.header.misc & PERF_RECORD_MISC_USER_DATA);
			EXPECT_EQ(FIELD(&record, REGS_USER).word[1 + AT_SP], (uintptr_t)deep_sp);
			ASSERT_EQ(VALUE(&record, STACK_USER), inline_size);
			EXPECT_EQ(memcmp(FIELD(&record, STACK_USER).word + 1, deep_sp, inline_size),
				  0);
		}
		ring_expect_empty(&rings[i]);
	}
	EXPECT_EQ(deferred, 8);
}

/* A stopped child that is going to read from a pipe, on @cpu. Returns the other end. */
static int fork_reader(struct __test_metadata *_metadata, int cpu, pid_t *pid)
{
	int fds[2];
	char byte;

	ASSERT_EQ(pipe(fds), 0);
	*pid = fork_stopped(_metadata);
	if (!*pid)
		_exit(move_to_cpu(cpu) ||
		      syscall_on(sp, NULL, SYS_read, fds[0], (long)&byte, 1) != 1);

	return fds[1];
}

static void wake_reader(struct __test_metadata *_metadata, pid_t pid, int fd)
{
	ASSERT_EQ(write(fd, "", 1), 1);
	expect_exit(_metadata, pid, 0);
}

TEST_F(route, sleeper_does_not_pin_the_event)
{
	pid_t pid;
	int fd = fork_reader(_metadata, 0, &pid);

	if (!write_text(TRACEFS "kprobe_events", "p:" KPROBE " vfs_read"))
		SKIP(return, "needs root and kprobe events");

	ring_open_on(_metadata, &ring, on_tracepoint(_metadata, ON(read), KPROBE), pid, -1,
		     RING_SIZE);
	start_child(pid);
	wait_for_sleep(pid, SYS_read);
	expect_deferred_sample(&ring);
	ring_expect_empty(&ring);

	ring_close(&ring);
	EXPECT_TRUE(write_text(TRACEFS "kprobe_events", "-:" KPROBE));
	wake_reader(_metadata, pid, fd);
}

TEST_F(route, cpu_of_the_ring_goes_offline)
{
	pid_t pid;
	int fd = fork_reader(_metadata, 1, &pid);

	ring_open_on(_metadata, &ring, ON(read), pid, 1, RING_SIZE);
	start_child(pid);
	wait_for_sleep(pid, SYS_read);
	if (!write_text(CPU1_ONLINE, "0"))
		SKIP(return, "cannot take CPU 1 offline");
	wake_reader(_metadata, pid, fd);

	expect_deferred_sample(&ring);
	ring_expect_empty(&ring);
	EXPECT_EQ(lost_records(&ring), 1);
}

TEST_F(route, inherited_event_outlives_its_task)
{
	struct perf_event_attr attr = ON(getppid);
	pid_t parent, child;
	int go[2];
	char byte;

	ASSERT_EQ(pipe(go), 0);
	ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	parent = fork_stopped(_metadata);
	if (!parent) {
		if (!fork() && read(go[0], &byte, 1) == 1)
			getppid_on(sp);
		_exit(0);
	}

	attr.inherit = 1;
	ring_open_on(_metadata, &ring, attr, parent, 0, RING_SIZE);
	finish_child(_metadata, parent);
	ASSERT_EQ(write(go[1], "", 1), 1);
	child = wait(NULL);

	expect_our_dump(&ring, child);
}

TEST_HARNESS_MAIN
