// SPDX-License-Identifier: GPL-2.0
/* The attributes that shape a deferred dump: sample_stack_unknown, throttle_stack, signal_stack. */
#define _GNU_SOURCE

#include "user_data.h"

#define PAGE		(4 * KB)
#define LIMIT		(8 * KB)
#define CUT		PERF_USER_DATA_TRUNCATED
#define UNKNOWN		(CUT | PERF_USER_DATA_UNKNOWN_BASE)
#define THROTTLED	(CUT | PERF_USER_DATA_THROTTLED)

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL	102
#endif

static struct dump dump;
static struct ring ring;

static int open_errno(struct perf_event_attr attr)
{
	int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

	return fd < 0 ? errno : close(fd);
}

TEST(each_takes_a_deferred_dump)
{
	for (int i = 0; i < 3; i++) {
		struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 64);

		attr.sample_stack_unknown = i == 0 ? LIMIT : 0;
		attr.throttle_stack = i == 1;
		attr.signal_stack = i == 2;
		EXPECT_EQ(open_errno(attr), 0);
		EXPECT_EQ(open_errno(undeferred(attr)), EINVAL);

		attr.sample_type &= ~PERF_SAMPLE_STACK_USER;
		EXPECT_EQ(open_errno(attr), EINVAL);
	}
}

TEST(limit_is_in_whole_words)
{
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 64);

	attr.sample_stack_unknown = 12;
	EXPECT_EQ(open_errno(attr), EINVAL);
}

static void open_limited(struct __test_metadata *_metadata, pid_t pid)
{
	struct perf_event_attr attr = ON_SYSCALL(getppid, ALL_USER_DATA, MB);

	attr.sample_stack_unknown = LIMIT;
	ring_open_on(_metadata, &ring, attr, pid, -1, 2 * MB);
}

TEST(coroutine_is_limited)
{
	char *top = make_stack(_metadata, MB, MAP_PRIVATE);

	open_limited(_metadata, 0);
	getppid_on(top - MB);
	expect_one_sample_and_dump(&ring, &dump);
	expect_stack(_metadata, &dump, top - MB, LIMIT, UNKNOWN);

	getppid_on(top - LIMIT);
	expect_one_sample_and_dump(&ring, &dump);
	expect_stack(_metadata, &dump, top - LIMIT, LIMIT, 0);
}

TEST(main_stack_is_not_limited)
{
	char *sp = memset(alloca(4 * LIMIT), 1, 4 * LIMIT);

	open_limited(_metadata, 0);
	getppid_on(sp);
	expect_one_sample_and_dump(&ring, &dump);
	EXPECT_GT(dump.size, 4 * LIMIT);
	EXPECT_EQ(dump.flags, 0);
}

FIXTURE(thread) {
};

FIXTURE_VARIANT(thread) {
	size_t above_base;
	enum { NO_GUARD, GUARD_MAPPING, GUARD_REGION } guard;
	bool known;
};

FIXTURE_VARIANT_ADD(thread, own_mapping) { PAGE, NO_GUARD, true };
FIXTURE_VARIANT_ADD(thread, large_tls_and_a_guard) { 256 * KB, GUARD_MAPPING, true };
FIXTURE_VARIANT_ADD(thread, merged_stacks) { 256 * KB, GUARD_REGION, true };
FIXTURE_VARIANT_ADD(thread, in_a_heap) { 256 * KB, NO_GUARD, false };

FIXTURE_SETUP(thread)
{
}

FIXTURE_TEARDOWN(thread)
{
}

static int stop_and_sample(void *sp)
{
	kill(getpid(), SIGSTOP);
	getppid_on(sp);
	return 0;
}

TEST_F(thread, is_limited_only_in_a_heap)
{
	char *end = make_stack(_metadata, MB, MAP_SHARED), *base = end - variant->above_base;
	pid_t pid;

	if (variant->guard != GUARD_MAPPING)
		ASSERT_EQ(munmap(end - MB - PAGE, PAGE), 0);
	if (variant->guard == GUARD_REGION)
		ASSERT_EQ(madvise(end - MB, PAGE, MADV_GUARD_INSTALL), 0);

	pid = clone(stop_and_sample, base, SIGCHLD, base - 4 * LIMIT);
	ASSERT_EQ(waitpid(pid, NULL, WUNTRACED), pid);
	open_limited(_metadata, pid);
	finish_child(_metadata, pid);

	expect_one_sample_and_dump(&ring, &dump);
	EXPECT_EQ(dump.size / LIMIT, variant->known ? 4 : 1);
	EXPECT_EQ(dump.flags, variant->known ? 0 : UNKNOWN);
}

/* The parent puts the setting back, whatever becomes of the test. */
FIXTURE(throttle) {
	long percent;
};

#define MAX_PERCENT	"/proc/sys/kernel/perf_cpu_time_max_percent"

FIXTURE_SETUP(throttle)
{
	self->percent = read_number(MAX_PERCENT);
	if (!write_number(MAX_PERCENT, 1))
		SKIP(return, "cannot write " MAX_PERCENT);
}

FIXTURE_TEARDOWN_PARENT(throttle)
{
	write_number(MAX_PERCENT, self->percent);
}

/* Take up to @tries dumps of 1 MiB, and stop at the first that is not whole. */
static void dump_until_cut(struct __test_metadata *_metadata, char *sp, bool throttle, int tries)
{
	struct perf_event_attr attr = ON_SYSCALL(getppid, ALL_USER_DATA, MB);

	attr.throttle_stack = throttle;
	ring_open_on(_metadata, &ring, attr, 0, -1, 2 * MB);
	do {
		getppid_on(sp);
		expect_one_sample_and_dump(&ring, &dump);
	} while (!dump.flags && --tries);
	ring_close(&ring);
}

TEST_F_TIMEOUT(throttle, limits_dumps_until_they_are_paid_for, 300)
{
	char *sp = make_stack(_metadata, MB, MAP_PRIVATE) - MB;

	dump_until_cut(_metadata, sp, true, 1);
	expect_stack(_metadata, &dump, sp, MB, 0);

	dump_until_cut(_metadata, sp, true, 2000);
	expect_stack(_metadata, &dump, sp, 8 * KB, THROTTLED);

	/* An event that has not asked for it is not throttled. */
	dump_until_cut(_metadata, sp, false, 1);
	expect_stack(_metadata, &dump, sp, MB, 0);

	do {
		usleep(100000);
		dump_until_cut(_metadata, sp, true, 1);
	} while (dump.flags == THROTTLED);
	expect_stack(_metadata, &dump, sp, MB, 0);
}

static char *handler_sp;

static void sample_in_handler(int signal)
{
	getppid_on(handler_sp);
}

/* Have a signal interrupt the stack at @sp, and sample with @in_use bytes of the signal stack. */
static void dump_handler(struct __test_metadata *_metadata, bool both, char *sp, size_t in_use)
{
	struct sigaction action = { .sa_handler = sample_in_handler, .sa_flags = SA_ONSTACK };
	struct perf_event_attr attr = ON_SYSCALL(getppid, ALL_USER_DATA, MB);
	char *top = make_stack(_metadata, 64 * KB, MAP_PRIVATE);
	stack_t altstack = { .ss_sp = top - 64 * KB, .ss_size = 64 * KB };

	ASSERT_EQ(sigaltstack(&altstack, NULL), 0);
	ASSERT_EQ(sigaction(SIGUSR1, &action, NULL), 0);
	handler_sp = top - in_use;

	attr.signal_stack = both;
	ring_open_on(_metadata, &ring, attr, 0, -1, 2 * MB);
	syscall_on(sp, NULL, SYS_kill, getpid(), SIGUSR1, 0);
	expect_one_sample_and_dump(&ring, &dump);
	ring_close(&ring);
}

TEST(signal_stack_is_followed_by_the_interrupted_one)
{
	char *sp = make_stack(_metadata, 40 * KB, MAP_PRIVATE) - 40 * KB;
	__u64 mark[] = { PERF_USER_DATA_NEXT_STACK, (uintptr_t)sp };

	dump_handler(_metadata, false, sp, 32 * KB);
	EXPECT_EQ(dump.size, 32 * KB);

	/* The mark comes before, across and after the end of the first chunk. */
	for (size_t in_use = 32 * KB - 16; in_use <= 32 * KB; in_use += 8) {
		dump_handler(_metadata, true, sp, in_use);
		ASSERT_EQ(dump.size, in_use + sizeof(mark) + 40 * KB);
		EXPECT_EQ(dump.flags, 0);
		EXPECT_EQ(memcmp(dump.stack, handler_sp, PAGE), 0);
		EXPECT_EQ(memcmp(dump.stack + in_use, mark, sizeof(mark)), 0);
		EXPECT_EQ(memcmp(dump.stack + in_use + sizeof(mark), sp, 40 * KB), 0);
	}
}

TEST(signal_stack_that_wraps_is_not_dumped)
{
	char *sp = make_stack(_metadata, 4 * KB, MAP_PRIVATE) - 4 * KB;
	struct perf_event_attr attr = ON_SYSCALL(getppid, ALL_USER_DATA, MB);
	stack_t wrapping = { .ss_sp = sp + 2 * KB, .ss_size = -8 };

	dump_handler(_metadata, true, sp, 4 * KB);

	ASSERT_EQ(sigaltstack(&wrapping, NULL), 0);
	attr.signal_stack = 1;
	ring_open_on(_metadata, &ring, attr, 0, -1, 2 * MB);
	getppid_on(sp + 2 * KB + 8);
	expect_one_sample_and_dump(&ring, &dump);
	EXPECT_EQ(dump.size, 0);
}

TEST_HARNESS_MAIN
