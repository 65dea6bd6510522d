// SPDX-License-Identifier: GPL-2.0
/* Use the sideband ioctl and deferred user data in a memory cgroup that is full. */
#define _GNU_SOURCE

#include "sideband.h"
#include "user_data.h"

#define CGROUPS		"/sys/fs/cgroup/"
#define CGROUP		CGROUPS "perf_events_memory_limit/"

static struct log log, expected;
static struct dump dump;

FIXTURE(full_cgroup) {
	int limit;
};

FIXTURE_SETUP(full_cgroup)
{
	if (!write_text(CGROUPS "cgroup.subtree_control", "+memory"))
		SKIP(return, "needs root, and the memory controller of cgroup v2");

	/*
	 * With no task for the OOM killer to kill, a charge fails. A page fault of our
	 * own would then be retried forever, so lock our memory.
	 */
	ASSERT_TRUE(write_text("/proc/self/oom_score_adj", "-1000"));
	ASSERT_EQ(mlockall(MCL_CURRENT), 0);

	/* Stay on one CPU: a new limit drains the precharged pages of other CPUs only later. */
	pin_to_this_cpu(_metadata);

	ASSERT_EQ(mkdir(CGROUP, 0755), 0);
	self->limit = open(CGROUP "memory.max", O_WRONLY);
	ASSERT_GE(self->limit, 0);
	ASSERT_TRUE(write_text(CGROUP "cgroup.procs", "0"));
}

FIXTURE_TEARDOWN_PARENT(full_cgroup)
{
	rmdir(CGROUP);
}

static void set_limit(int fd, const char *limit)
{
	if (pwrite(fd, limit, strlen(limit), 0) < 0)
		_exit(KSFT_FAIL);
}

/* The call's memory is charged to the caller, and its cursor is still good afterwards. */
TEST_F(full_cgroup, sideband)
{
	struct perf_event_sideband whole = request(PROCESS, 0, ALL_RECORDS), arg = whole;
	int fd = status_open(_metadata, status_attr()), ret;

	ASSERT_EQ(scan(_metadata, fd, whole, &expected), 0);
	arg.buf = (uintptr_t)log.data;
	arg.buf_size = KB;

	set_limit(self->limit, "0");
	ret = emit(fd, &arg);
	set_limit(self->limit, "max");

	EXPECT_EQ(ret, -ENOMEM);
	EXPECT_EQ(arg.written, 0);
	ASSERT_EQ(scan(_metadata, fd, arg, &log), 0);
	expect_same_records(_metadata, &log, &expected);
}

/*
 * Reading a hole in shared memory takes new pages. The CPU can have up to 64 of them charged
 * in advance, so the dump ends somewhere in the first half of this hole, and says so.
 */
TEST_F(full_cgroup, flush)
{
	struct perf_event_attr attr = ON_SYSCALL(getppid, ALL_USER_DATA, MB);
	const size_t hole = 3 * PAGE, size = hole + 130 * PAGE;
	char *sp = make_stack(_metadata, size, MAP_SHARED) - size;
	struct ring ring;

	ring_open_on(_metadata, &ring, attr, 0, -1, 2 * MB);
	ASSERT_EQ(madvise(sp + hole, size - hole, MADV_REMOVE), 0);
	/* Lock the other pages, or the new limit would swap them out. */
	ASSERT_EQ(mlock2(sp, size, MLOCK_ONFAULT), 0);

	set_limit(self->limit, "0");
	getppid_on(sp);
	set_limit(self->limit, "max");

	expect_one_sample_and_dump(&ring, &dump);
	TH_LOG("the dump has %zu pages of the hole", (dump.size - hole) / PAGE);
	ASSERT_GE(dump.size, hole);
	ASSERT_LE(dump.size, hole + 64 * PAGE);
	expect_stack(_metadata, &dump, sp, dump.size, PERF_USER_DATA_TRUNCATED);

	getppid_on(sp);
	expect_one_sample_and_dump(&ring, &dump);
	expect_stack(_metadata, &dump, sp, size, 0);
}

TEST_HARNESS_MAIN
