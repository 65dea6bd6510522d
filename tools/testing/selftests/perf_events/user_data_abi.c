// SPDX-License-Identifier: GPL-2.0
/* Who may ask for deferred user data, and what a sample and its record hold. */
#define _GNU_SOURCE

#include <link.h>

#include <linux/compiler.h>

#include "user_data.h"

#define ID		PERF_SAMPLE_USER_DATA_ID

static struct record record;
static struct dump dump;
static struct ring ring, other;

static int open_errno(struct perf_event_attr attr, pid_t pid, int cpu)
{
	int fd = syscall(SYS_perf_event_open, &attr, pid, cpu, -1, 0);

	return fd < 0 ? errno : close(fd);
}

#define EXPECT_OPEN(change, cpu, error)							\
	do {										\
		struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 64);	\
											\
		change;									\
		EXPECT_EQ(open_errno(attr, 0, cpu), error)				\
			TH_LOG("with %s", #change);					\
	} while (0)

TEST(bad_attributes)
{
	EXPECT_OPEN((void)attr, -1, 0);
	EXPECT_OPEN(attr.sample_type &= ~ID, -1, EINVAL);
	EXPECT_OPEN(attr.sample_type &= ~ALL_USER_DATA, -1, EINVAL);
	EXPECT_OPEN(attr.defer_callchain = 1, -1, EINVAL);
	EXPECT_OPEN(attr.inherit = 1, -1, EINVAL);
	EXPECT_OPEN(attr.inherit = 1, sched_getcpu(), 0);
	EXPECT_OPEN(attr.sample_stack_user = 12, -1, EINVAL);
	EXPECT_OPEN(attr.sample_stack_user = MB, -1, 0);
	EXPECT_OPEN(attr.sample_stack_user = MB + 8, -1, EINVAL);
	EXPECT_OPEN((attr.sample_stack_user = 64 * KB, attr.user_data = 0), -1, EINVAL);
	EXPECT_OPEN(attr.sample_regs_user |= 3ULL << 32, -1, EINVAL);
	EXPECT_OPEN(attr.sample_simd_regs_enabled = 1, -1, EINVAL);
}

/* The parent puts the settings back, whatever becomes of the test. */
FIXTURE(unprivileged) {
	long paranoid, ptrace_scope;
};

#define PTRACE_SCOPE	"/proc/sys/kernel/yama/ptrace_scope"

FIXTURE_SETUP(unprivileged)
{
	deferring(_metadata, ALL_USER_DATA, 0);
	self->paranoid = read_number(PARANOID);
	self->ptrace_scope = read_number(PTRACE_SCOPE);
	if (!write_number(PTRACE_SCOPE, 1) || !write_number(PARANOID, 0))
		SKIP(return, "needs root and Yama");

	ASSERT_EQ(setresgid(NOBODY, NOBODY, NOBODY), 0);
	ASSERT_EQ(setresuid(NOBODY, NOBODY, NOBODY), 0);
	ASSERT_EQ(prctl(PR_SET_DUMPABLE, 1), 0);
}

FIXTURE_TEARDOWN_PARENT(unprivileged)
{
	write_number(PARANOID, self->paranoid);
	write_number(PTRACE_SCOPE, self->ptrace_scope);
}

TEST_F(unprivileged, deep_dump_needs_ptrace_attach)
{
	struct perf_event_attr shallow = deferring(_metadata, ALL_USER_DATA, 64 * KB - 8);
	struct perf_event_attr deep = deferring(_metadata, ALL_USER_DATA, 64 * KB);
	pid_t parent = getpid(), child = fork_stopped(_metadata);

	/* Yama lets a parent attach to its child, but not the other way round. */
	if (!child)
		_exit(open_errno(shallow, parent, -1) ? 1 : open_errno(deep, parent, -1));

	EXPECT_EQ(open_errno(deep, child, -1), 0);
	start_child(child);
	expect_exit(_metadata, child, EACCES);
}

TEST_F(unprivileged, deep_dump_of_a_cpu_needs_perfmon)
{
	int cpu = sched_getcpu();

	EXPECT_EQ(open_errno(deferring(_metadata, ALL_USER_DATA, 64 * KB - 8), -1, cpu), 0);
	EXPECT_EQ(open_errno(deferring(_metadata, ALL_USER_DATA, 64 * KB), -1, cpu), EACCES);
}

static void expect_inline_sample(struct ring *from)
{
	struct __test_metadata *_metadata = from->test;

	ring_expect_one_sample(from, &record);
	ASSERT_FALSE(record.header.misc & PERF_RECORD_MISC_USER_DATA);
	ASSERT_EQ(VALUE(&record, USER_DATA_ID), 0);
}

TEST(record_has_what_the_sample_would)
{
	struct perf_event_attr attr = ON_SYSCALL(getppid, ALL_USER_DATA, 4 * KB);
	char *sp = make_stack(_metadata, 4 * KB, MAP_PRIVATE) - 1000;

	ring_open(_metadata, &ring, attr);
	ring_open(_metadata, &other, undeferred(attr));
	getppid_on(sp);

	expect_one_sample_and_dump(&ring, &dump);
	EXPECT_EQ(dump.type, ALL_USER_DATA);
	EXPECT_EQ(dump.pid, getpid());
	EXPECT_EQ(dump.tid, gettid());
	EXPECT_EQ(dump.nr, 1);
	EXPECT_EQ(dump.ips[0], syscall_ip);
	EXPECT_EQ(dump.abi, PERF_SAMPLE_REGS_ABI_64);
	EXPECT_EQ(dump.regs[AT_SP], (uintptr_t)sp);
	expect_stack(_metadata, &dump, sp, 1000, 0);

	/* Only the result of the call is new. */
	expect_inline_sample(&other);
	for (int i = AT_AX + 1; i < NR_REGS; i++) {
		EXPECT_EQ(dump.regs[i], FIELD(&record, REGS_USER).word[1 + i])
			TH_LOG("register %d", i);
	}
	EXPECT_EQ(dump.regs[AT_AX], getppid());
}

TEST(sample_in_user_mode)
{
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 64);

	attr.exclude_kernel = 1;
	ring_open(_metadata, &ring, attr);
	ring_open(_metadata, &other, undeferred(attr));
	fault_once();

	expect_one_sample_and_dump(&ring, &dump);
	expect_inline_sample(&other);
	EXPECT_EQ(memcmp(dump.regs, FIELD(&record, REGS_USER).word + 1, sizeof(dump.regs)), 0);
	expect_stack(_metadata, &dump, (char *)(FIELD(&record, STACK_USER).word + 1), 64,
		     PERF_USER_DATA_TRUNCATED);
}

TEST(samples_of_a_system_call_share_a_record)
{
	const size_t pages = 16, size = pages * getpagesize();
	char *buffer = make_stack(_metadata, size, MAP_PRIVATE) - size;
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 64);
	int zero = open("/dev/zero", O_RDONLY);
	__u64 id[2];

	attr.exclude_user = 1;
	ring_open(_metadata, &ring, attr);

	for (int call = 0; call < 2; call++) {
		ASSERT_EQ(madvise(buffer, size, MADV_DONTNEED), 0);
		ioctl(ring.fd, PERF_EVENT_IOC_ENABLE, 0);
		ASSERT_EQ(read(zero, buffer, size), size);
		ioctl(ring.fd, PERF_EVENT_IOC_DISABLE, 0);

		id[call] = expect_deferred_sample(&ring);
		for (size_t i = 1; i < pages; i++) {
			ASSERT_EQ(expect_deferred_sample(&ring), id[call])
				TH_LOG("sample %zu", i);
		}
		expect_dump(&ring, &dump, id[call]);
		ring_expect_empty(&ring);
	}
	EXPECT_NE(id[0], id[1]);
}

static __u64 recursion_ip;

static noinline void recurse(int depth)
{
	if (depth) {
		recurse(depth - 1);
	} else {
		char *frame = __builtin_frame_address(0);

		recursion_ip = (uintptr_t)__builtin_return_address(0);
		syscall_on(frame - 256, frame, SYS_getppid, 0, 0, 0);
	}
}

static struct perf_event_attr user_chain(struct __test_metadata *_metadata, int max_stack)
{
	struct perf_event_attr attr = ON_SYSCALL(getppid, PERF_SAMPLE_CALLCHAIN, 0);

	attr.exclude_callchain_kernel = 1;
	attr.sample_max_stack = max_stack;
	return attr;
}

static void expect_recursion(struct ring *from, __u64 frames)
{
	struct __test_metadata *_metadata = from->test;

	expect_one_sample_and_dump(from, &dump);
	ASSERT_EQ(dump.type, PERF_SAMPLE_CALLCHAIN);
	ASSERT_EQ(dump.nr, frames);
	ASSERT_EQ(dump.ips[0], syscall_ip);
	for (int i = 1; i < frames; i++) {
		ASSERT_EQ(dump.ips[i], recursion_ip)
			TH_LOG("frame %d", i);
	}
}

/* The frames of the inline sample in @from must be those of the last dump. */
static void expect_same_frames(struct ring *from)
{
	struct __test_metadata *_metadata = from->test;

	expect_inline_sample(from);
	ASSERT_EQ(VALUE(&record, CALLCHAIN), 1 + dump.nr);
	ASSERT_EQ(FIELD(&record, CALLCHAIN).word[1], PERF_CONTEXT_USER);
	ASSERT_EQ(memcmp(FIELD(&record, CALLCHAIN).word + 2, dump.ips, dump.nr * 8), 0);
}

TEST(callchain_equals_the_inline_one)
{
	ring_open(_metadata, &ring, user_chain(_metadata, 52));
	ring_open(_metadata, &other, undeferred(user_chain(_metadata, 52)));
	recurse(50);

	expect_one_sample_and_dump(&ring, &dump);
	ASSERT_EQ(dump.nr, 52);
	EXPECT_EQ(dump.ips[50], recursion_ip);
	EXPECT_NE(dump.ips[51], recursion_ip);
	expect_same_frames(&other);
}

TEST(each_event_gets_its_own_depth)
{
	struct perf_event_attr no_chain = user_chain(_metadata, 40), regs_only = no_chain;
	struct ring third, fourth;

	no_chain.exclude_callchain_user = 1;
	regs_only.exclude_callchain_user = 1;
	regs_only.sample_type |= PERF_SAMPLE_REGS_USER;
	regs_only.sample_regs_user = REG_MASK;

	ring_open(_metadata, &ring, user_chain(_metadata, 5));
	ring_open(_metadata, &other, user_chain(_metadata, 40));
	ring_open(_metadata, &third, no_chain);
	ring_open(_metadata, &fourth, regs_only);
	recurse(50);

	expect_recursion(&ring, 5);
	expect_recursion(&other, 40);
	expect_inline_sample(&third);
	EXPECT_EQ(VALUE(&record, CALLCHAIN), 0);
	expect_one_sample_and_dump(&fourth, &dump);
	EXPECT_EQ(dump.type, PERF_SAMPLE_REGS_USER);
}

static noinline void probed(void)
{
	recurse(1);
}

/* Turn an address in the program, which comes first, into an offset in its file. */
static int to_file_offset(struct dl_phdr_info *info, size_t size, void *data)
{
	__u64 *address = data, vaddr = *address - info->dlpi_addr;

	for (int i = 0; i < info->dlpi_phnum; i++) {
		typeof(info->dlpi_phdr) p = &info->dlpi_phdr[i];

		if (p->p_type == PT_LOAD && vaddr - p->p_vaddr < p->p_filesz)
			*address = vaddr - p->p_vaddr + p->p_offset;
	}
	return 1;
}

/* @attr, but on the entry of probed() or on its return. */
static struct perf_event_attr on_probe(struct perf_event_attr attr, bool on_return)
{
	attr.type = read_number("/sys/bus/event_source/devices/uprobe/type");
	attr.config = on_return;
	attr.uprobe_path = (uintptr_t)"/proc/self/exe";
	attr.probe_offset = (uintptr_t)probed;
	dl_iterate_phdr(to_file_offset, &attr.probe_offset);
	return attr;
}

TEST(uprobe_is_not_deferred)
{
	ring_open(_metadata, &ring, on_probe(user_chain(_metadata, 1), false));
	probed();

	expect_inline_sample(&ring);
	ASSERT_EQ(VALUE(&record, CALLCHAIN), 2);
	EXPECT_EQ(FIELD(&record, CALLCHAIN).word[2], (uintptr_t)probed);
}

TEST(uretprobe_does_not_show_in_the_callchain)
{
	struct perf_event_attr uretprobe = { .size = sizeof(uretprobe) };
	__u64 returns;
	int fd;

	ring_open(_metadata, &ring, user_chain(_metadata, 4));
	ring_open(_metadata, &other, undeferred(user_chain(_metadata, 4)));
	uretprobe = on_probe(uretprobe, true);
	fd = event_open(_metadata, &uretprobe, 0, -1);
	probed();

	ASSERT_EQ(read(fd, &returns, sizeof(returns)), sizeof(returns));
	ASSERT_EQ(returns, 1);
	expect_one_sample_and_dump(&ring, &dump);
	ASSERT_EQ(dump.nr, 4);
	expect_same_frames(&other);
}

TEST_HARNESS_MAIN
