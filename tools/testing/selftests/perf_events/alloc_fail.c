// SPDX-License-Identifier: GPL-2.0
/* Fail each allocation and user copy of the sideband ioctl and of deferred user data in turn. */
#define _GNU_SOURCE

#include "sideband.h"
#include "user_data.h"

#define DEBUGFS		"/sys/kernel/debug/"

static struct log log, expected;
static struct dump dump;

/* The fault injection settings that let failures reach this test without logging them. */
static const char * const settings[][2] = {
	{ DEBUGFS "failslab/ignore-gfp-wait", "N" },
	{ DEBUGFS "failslab/verbose", "0" },
	{ DEBUGFS "fail_page_alloc/ignore-gfp-wait", "N" },
	{ DEBUGFS "fail_page_alloc/min-order", "0" },
	{ DEBUGFS "fail_page_alloc/verbose", "0" },
	{ DEBUGFS "fail_usercopy/verbose", "0" },
	/* A task that has set make-it-fail gets no slab object or page at all. */
	{ DEBUGFS "failslab/task-filter", "Y" },
	{ DEBUGFS "failslab/probability", "100" },
	{ DEBUGFS "failslab/times", "-1" },
	{ DEBUGFS "fail_page_alloc/task-filter", "Y" },
	{ DEBUGFS "fail_page_alloc/probability", "100" },
	{ DEBUGFS "fail_page_alloc/times", "-1" },
};

FIXTURE(faults) {
	char old[ARRAY_SIZE(settings)][32];
	int nth;
};

FIXTURE_SETUP(faults)
{
	self->nth = open("/proc/thread-self/fail-nth", O_RDWR);
	if (self->nth < 0 || access(settings[0][0], W_OK))
		SKIP(return, "needs root, and CONFIG_FAILSLAB with its debugfs files");

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		int fd = open(settings[i][0], O_RDONLY);

		ASSERT_GT(read(fd, self->old[i], sizeof(self->old[i]) - 1), 0);
		ASSERT_TRUE(write_text(settings[i][0], settings[i][1]));
		close(fd);
	}

	/* Touch the log now, or our own page faults would fail and raise a signal. */
	memset(log.data, 0, 200 * KB);
}

FIXTURE_TEARDOWN_PARENT(faults)
{
	/* Restore in reverse order, or every task's allocations would fail for a moment. */
	for (size_t i = ARRAY_SIZE(settings); i--;)
		write_text(settings[i][0], self->old[i]);
}

static void fail_nth(int fd, int n)
{
	char text[16];

	if (pwrite(fd, text, sprintf(text, "%d", n), 0) < 0)
		exit(KSFT_FAIL);
}

/*
 * Stop injecting, and return whether a fault was injected. The read and the
 * write here can be hit by the fault too.
 */
static bool has_failed(int fd)
{
	char text[16] = "";

	if (pread(fd, text, sizeof(text) - 1, 0) < 0)
		return false;

	while (pwrite(fd, "0", 1, 0) < 0)
		;
	return text[0] == '0';
}

TEST_F_TIMEOUT(faults, sideband, 600)
{
	pid_t child = fork_with_threads(_metadata, 2);
	int fd = status_open(_metadata, status_attr()), no_memory = 0, n = 0, ret;
	struct perf_event_sideband whole = request(PROCESS, child, ALL_RECORDS), arg;
	bool failed;

	ASSERT_EQ(scan(_metadata, fd, whole, &expected), 0);
	do {
		arg = whole;
		log_reset(&log);
		fail_nth(self->nth, ++n);
		/*
		 * Scan in pieces, because a call that has written records does not
		 * return its error.
		 */
		do {
			size_t start = log.size;

			arg.buf = (uintptr_t)log.data + start;
			arg.buf_size = KB;
			arg.nr_skipped = 1;
			ret = emit(fd, &arg);
			if (ret == -EFAULT)
				break;

			/* The counts are this call's, and the cursor is good for the rest. */
			ASSERT_TRUE(ret >= 0 || ret == -ENOMEM);
			ASSERT_EQ(arg.nr_skipped, 0);
			no_memory += ret == -ENOMEM;
			while (log.size < start + arg.written)
				log_accept(_metadata, &log);
		} while (ret);
		failed = has_failed(self->nth);

		if (!ret)
			expect_same_records(_metadata, &log, &expected);
	} while (failed);

	TH_LOG("%d faults, %d of them ENOMEM", n - 1, no_memory);
	EXPECT_GT(no_memory, 0);
	kill_child(child);
}

/* kvmalloc() survives one failure, so the batch allocation fails only if all allocations do. */
TEST_F(faults, sideband_without_any_memory)
{
	struct perf_event_sideband whole = request(PROCESS, 0, PERF_SIDEBAND_COMM), arg = whole;
	int starve = open("/proc/thread-self/make-it-fail", O_WRONLY), ret;
	int fd = status_open(_metadata, status_attr());

	ASSERT_EQ(scan(_metadata, fd, whole, &expected), 0);
	arg.buf = (uintptr_t)log.data;
	arg.buf_size = KB;

	ASSERT_EQ(pwrite(starve, "1", 1, 0), 1);
	ret = emit(fd, &arg);
	ASSERT_EQ(pwrite(starve, "0", 1, 0), 1);

	EXPECT_EQ(ret, -ENOMEM);
	EXPECT_EQ(arg.written, 0);
	ASSERT_EQ(scan(_metadata, fd, arg, &log), 0);
	expect_same_records(_metadata, &log, &expected);
}

TEST_F_TIMEOUT(faults, open_event, 600)
{
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 128 * KB);
	int no_memory = 0, n = 0, fd, err;
	bool failed;

	do {
		fail_nth(self->nth, ++n);
		fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
		err = fd < 0 ? errno : 0;
		failed = has_failed(self->nth);

		ASSERT_TRUE(!err || err == ENOMEM || err == EFAULT)
			TH_LOG("fault %d gave %s", n, strerror(err));
		no_memory += err == ENOMEM;
		close(fd);
	} while (failed);

	TH_LOG("%d faults, %d of them ENOMEM", n - 1, no_memory);
	EXPECT_GT(no_memory, 0);
}

/* A dump is whole, or marked as cut, or counted as lost. */
TEST_F_TIMEOUT(faults, flush, 600)
{
	struct perf_event_attr attr = ON_SYSCALL(getppid, ALL_USER_DATA, 128 * KB);
	const size_t size = 40 * KB;
	char *sp = make_stack(_metadata, size, MAP_PRIVATE) - size;
	int lost = 0, n = 0;
	bool failed;

	do {
		struct ring ring;
		__u64 id;

		ring_open(_metadata, &ring, attr);
		fail_nth(self->nth, ++n);
		getppid_on(sp);
		failed = has_failed(self->nth);

		id = expect_deferred_sample(&ring);
		if (lost_records(&ring)) {
			lost++;
		} else {
			expect_dump(&ring, &dump, id);
			expect_stack(_metadata, &dump, sp, dump.size,
				     dump.size < size ? PERF_USER_DATA_TRUNCATED : 0);
		}
		ring_close(&ring);
	} while (failed);

	TH_LOG("%d faults, %d of them lost the record", n - 1, lost);
	EXPECT_GT(lost, 0);
	EXPECT_EQ(dump.size, size);
}

TEST_HARNESS_MAIN
