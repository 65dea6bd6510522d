// SPDX-License-Identifier: GPL-2.0
/*
 * Samples in NMI context, where those of a PMU are taken. On x86 this needs no PMU.
 *
 * Real NMIs come from SysRq-l. They land anywhere, so they rarely hit the few instructions
 * where they matter. But x86 treats a watchpoint in the kernel as an NMI too, and one on the
 * state of the deferral fires in just those places.
 *
 * On arm64 the samples are the PMU's. They are NMIs with irqchip.gicv3_pseudo_nmi=1.
 */
#define _GNU_SOURCE

#include <linux/hw_breakpoint.h>

#include "task_struct.h"
#include "user_data.h"

#define STACK_SIZE	512
#define MAX_IDS		1024
#define NR_NMIS		10
/* A watchpoint on the way out of the kernel makes the task come back, again and again. */
#define MAX_HITS	20

static struct record record;
static struct dump dump;
static struct ring ring;
static char *sp;

/* Counts of the samples and records read from a ring. */
struct tally {
	int inline_samples, deferred_samples;
	/* One dump per id. @other_stacks counts the dumps that do not show the stack at sp. */
	int dumps, other_stacks;
	struct {
		__u64 id;
		bool has_dump, has_our_stack;
		int samples;
	} ids[MAX_IDS];
	int nr_ids;
};

static int index_of(struct tally *tally, __u64 id)
{
	int i = 0;

	while (i < tally->nr_ids && tally->ids[i].id != id)
		i++;
	return i;
}

static void count_sample(struct __test_metadata *_metadata, struct tally *tally)
{
	__u64 id = VALUE(&record, USER_DATA_ID);
	int i = index_of(tally, id);

	if (!(record.header.misc & PERF_RECORD_MISC_USER_DATA)) {
		tally->inline_samples++;
		return;
	}

	ASSERT_LT(i, MAX_IDS);
	tally->nr_ids += i == tally->nr_ids;
	tally->ids[i].id = id;
	tally->ids[i].samples++;
	tally->deferred_samples++;
}

static void count_dump(struct __test_metadata *_metadata, struct tally *tally)
{
	int i = index_of(tally, dump.id);

	ASSERT_LT(i, tally->nr_ids)
		TH_LOG("no sample has asked for this record");
	ASSERT_FALSE(tally->ids[i].has_dump);
	tally->ids[i].has_dump = true;
	tally->dumps++;

	tally->ids[i].has_our_stack = dump.regs[AT_SP] == (uintptr_t)sp;
	if (tally->ids[i].has_our_stack)
		expect_stack(_metadata, &dump, sp, STACK_SIZE, 0);
	else
		tally->other_stacks++;
}

/* Read all of a ring. Each id of a sample has to have one record, and no other id may have any. */
static void join(struct ring *from, struct tally *tally)
{
	struct __test_metadata *_metadata = from->test;

	memset(tally, 0, sizeof(*tally));
	while (ring_read(from, &record)) {
		if (record.header.type == PERF_RECORD_SAMPLE) {
			count_sample(_metadata, tally);
		} else if (record.header.type != PERF_RECORD_THROTTLE &&
			   record.header.type != PERF_RECORD_UNTHROTTLE) {
			ASSERT_EQ(record.header.type, PERF_RECORD_USER_DATA);
			dump_add(from, &dump, &record);
			count_dump(_metadata, tally);
		}
	}

	TH_LOG("%d samples inline and %d deferred, %d records, %d of another stack",
	       tally->inline_samples, tally->deferred_samples, tally->dumps, tally->other_stacks);
	ASSERT_EQ(lost_records(from), 0);
	ASSERT_EQ(tally->dumps, tally->nr_ids);
}

/* What a child and the test tell each other. */
struct shared {
	__u64 task;
	int started, done;
};

static struct shared *shared;

static void prepare(struct __test_metadata *_metadata)
{
	sp = make_stack(_metadata, getpagesize(), MAP_PRIVATE) - STACK_SIZE;
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	ASSERT_NE(shared, MAP_FAILED);
}

/*
 * Make the system call @nr, or none if it is -1, until the test is done. Then exit. The
 * stack stays at sp all along, so it is known wherever a sample is taken.
 */
static void __noreturn repeat_on_our_stack(long nr, long arg1, long arg2, long arg3)
{
#ifdef __x86_64__
	asm volatile("mov %[sp], %%rsp; movl $1, %c[started](%[shared])\n"
		     "1: mov %[nr], %%rax; test %%rax, %%rax; js 2f; syscall\n"
		     "2: cmpl $0, %c[done](%[shared]); je 1b\n"
		     "mov %[exit], %%eax; xor %%edi, %%edi; syscall"
		     :
		     : [sp] "r" (sp), [shared] "r" (shared), [nr] "r" (nr),
		       [started] "i" (offsetof(struct shared, started)),
		       [done] "i" (offsetof(struct shared, done)), [exit] "i" (SYS_exit_group),
		       "D" (arg1), "S" (arg2), "d" (arg3)
		     : "rax", "rcx", "r11", "memory");
#elif defined(__aarch64__)
	asm volatile("mov sp, %[sp]; mov w8, #1; str w8, [%[started]]\n"
		     "1: mov x0, %[arg1]; mov x1, %[arg2]; mov x2, %[arg3]\n"
		     "adds x8, %[nr], #0; b.mi 2f; svc #0\n"
		     "2: ldr w8, [%[done]]; cbz w8, 1b\n"
		     "mov x8, %[exit]; mov x0, #0; svc #0"
		     :
		     : [sp] "r" (sp), [started] "r" (&shared->started), [done] "r" (&shared->done),
		       [nr] "r" (nr), [arg1] "r" (arg1), [arg2] "r" (arg2), [arg3] "r" (arg3),
		       [exit] "i" (SYS_exit_group)
		     : "x0", "x1", "x2", "x8", "cc", "memory");
#endif
	_exit(1);
}

static bool pin(pid_t pid, int cpu)
{
	unsigned long mask = 1UL << cpu;

	return !syscall(SYS_sched_setaffinity, pid, sizeof(mask), &mask);
}

FIXTURE(nmi) {
};

FIXTURE_VARIANT(nmi) {
	long syscall;
	size_t bytes;
};

FIXTURE_VARIANT_ADD(nmi, in_user_mode) { .syscall = -1 };
FIXTURE_VARIANT_ADD(nmi, in_long_calls) { .syscall = SYS_read, .bytes = 4 * MB };
FIXTURE_VARIANT_ADD(nmi, between_short_calls) { .syscall = SYS_getppid };

FIXTURE_SETUP(nmi)
{
	prepare(_metadata);
	if (!pin(0, 1) || !pin(0, 0))
		SKIP(return, "needs CPUs 0 and 1");
	if (access("/proc/sysrq-trigger", W_OK))
		SKIP(return, "needs root and SysRq");
}

FIXTURE_TEARDOWN(nmi)
{
}

static __u64 event_count(struct ring *of)
{
	struct __test_metadata *_metadata = of->test;
	__u64 values[2];

	ASSERT_EQ(read(of->fd, values, sizeof(values)), sizeof(values));
	return values[0];
}

#ifdef __aarch64__
TEST_F_TIMEOUT(nmi, each_sample_gets_its_stack, 600)
{
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, STACK_SIZE);
	const int nr_periods = 200;
	static struct tally tally;
	pid_t pid;

	attr.type = PERF_TYPE_HARDWARE;
	attr.config = PERF_COUNT_HW_CPU_CYCLES;
	attr.sample_period = 10000000;
	if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0)
		SKIP(return, "needs a PMU");

	pid = fork_stopped(_metadata);
	if (!pid)
		repeat_on_our_stack(variant->syscall, open("/dev/zero", O_RDONLY),
				    (long)malloc(variant->bytes), variant->bytes);

	ASSERT_TRUE(pin(pid, 1));
	ring_open_on(_metadata, &ring, attr, pid, -1, RING_SIZE);
	start_child(pid);
	while (!__atomic_load_n(&shared->started, __ATOMIC_RELAXED))
		usleep(1000);

	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_ENABLE, 0), 0);
	while (event_count(&ring) < nr_periods * attr.sample_period)
		usleep(100000);
	__atomic_store_n(&shared->done, 1, __ATOMIC_RELAXED);
	expect_exit(_metadata, pid, 0);

	join(&ring, &tally);
	EXPECT_GE(tally.deferred_samples, NR_NMIS);
	/* The samples that are taken during exit are inline. */
	EXPECT_GT(tally.deferred_samples, tally.inline_samples);
	EXPECT_EQ(tally.other_stacks, 0);
}
#else
TEST_F_TIMEOUT(nmi, each_sample_gets_its_stack, 600)
{
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, STACK_SIZE);
	static struct tally tally;
	pid_t pid = fork_stopped(_metadata);

	if (!pid)
		repeat_on_our_stack(variant->syscall, open("/dev/zero", O_RDONLY),
				    (long)malloc(variant->bytes), variant->bytes);

	ASSERT_TRUE(pin(pid, 1));
	ring_open_on(_metadata, &ring, on_tracepoint(_metadata, attr, "nmi/nmi_handler"), pid, -1,
		     RING_SIZE);
	start_child(pid);
	while (!__atomic_load_n(&shared->started, __ATOMIC_RELAXED))
		usleep(1000);

	/* An NMI can find another task on that CPU, and each of its handlers takes a sample. */
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_ENABLE, 0), 0);
	for (int hits = 0; hits < NR_NMIS;) {
		__u64 before = event_count(&ring);

		ASSERT_TRUE(write_text("/proc/sysrq-trigger", "l"));
		usleep(1000);
		hits += event_count(&ring) > before;
	}
	__atomic_store_n(&shared->done, 1, __ATOMIC_RELAXED);
	expect_exit(_metadata, pid, 0);

	join(&ring, &tally);
	EXPECT_EQ(tally.deferred_samples + tally.inline_samples, event_count(&ring));
	/* One that lands while the user registers are being saved cannot be deferred. */
	EXPECT_GT(tally.deferred_samples, tally.inline_samples);
	EXPECT_EQ(tally.other_stacks, 0);
}

static struct ring trigger;
static struct tally watched, triggered;

FIXTURE(window) {
};

FIXTURE_SETUP(window)
{
	prepare(_metadata);
	shared->done = 1;
}

FIXTURE_TEARDOWN(window)
{
}

#define UNWIND_INFO(field)								\
	(kernel_offset(_metadata, "task_struct", "unwind_info") +			\
	 kernel_offset(_metadata, "unwind_task_info", #field))
#define USER_DATA(field)								\
	(kernel_offset(_metadata, "task_struct", "perf_user_data") +			\
	 kernel_offset(_metadata, "perf_user_data", #field))

/*
 * Have a child make the system call @nr, whose tracepoint @attr defers a sample. Another event
 * defers one after each write to the byte at @offset in the child's task_struct.
 */
static void watch(struct __test_metadata *_metadata, size_t offset, struct perf_event_attr attr,
		  long nr)
{
	static char * const argv[] = { "/bin/true", NULL };
	pid_t pid = fork();

	ASSERT_GE(pid, 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		shared->task = own_task_struct();
		raise(SIGSTOP);
		repeat_on_our_stack(nr, nr == SYS_execve ? (long)argv[0] : 0, (long)argv, 0);
	}

	ASSERT_EQ(waitpid(pid, NULL, WUNTRACED), pid);
	if (!shared->task)
		SKIP(exit(KSFT_SKIP), "needs root and BPF");

	ring_open_on(_metadata, &trigger, attr, pid, -1, RING_SIZE);

	attr.type = PERF_TYPE_BREAKPOINT;
	attr.config = 0;
	attr.bp_type = HW_BREAKPOINT_W;
	attr.bp_addr = shared->task + offset;
	attr.bp_len = HW_BREAKPOINT_LEN_1;
	attr.disabled = 1;
	ring_open_on(_metadata, &ring, attr, pid, -1, RING_SIZE);
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_REFRESH, MAX_HITS), 0);
	finish_child(_metadata, pid);

	join(&ring, &watched);
	join(&trigger, &triggered);
	ASSERT_EQ(triggered.deferred_samples, 1);
	ASSERT_EQ(triggered.other_stacks, 0);
	ASSERT_TRUE(watched.ids[0].has_our_stack);
}

static bool begins_with_the_same_id(void)
{
	return watched.ids[0].id == triggered.ids[0].id;
}

#define WATCH(offset, call)								\
	watch(_metadata, offset, ON_SYSCALL(call, ALL_USER_DATA, STACK_SIZE), SYS_##call)

/* The flag is set for the claim, and then cleared. */
TEST_F(window, claim_of_another_sample)
{
	WATCH(USER_DATA(busy), getppid);
	EXPECT_TRUE(begins_with_the_same_id());
	EXPECT_EQ(watched.inline_samples, 1);
	EXPECT_EQ(watched.deferred_samples, 1);
}

/* The state changes in the claim, with the request, and as the flush begins. */
TEST_F(window, flush)
{
	WATCH(USER_DATA(state), getppid);
	EXPECT_TRUE(begins_with_the_same_id());
	EXPECT_EQ(watched.inline_samples, 1);
	EXPECT_EQ(watched.deferred_samples, 2);
	EXPECT_EQ(watched.dumps, 1);
}

/* After the request and the flush, unwind_reset_info() clears the mask before the cookie. */
TEST_F(window, reset_of_the_mask)
{
	WATCH(UNWIND_INFO(unwind_mask), getppid);
	EXPECT_TRUE(begins_with_the_same_id());
	EXPECT_GE(watched.ids[0].samples, 3);
	EXPECT_EQ(watched.other_stacks, 0);
}

/* A sample after that has a new id, and no task work is left to run before user space. */
TEST_F(window, reset_of_the_cookie)
{
	WATCH(UNWIND_INFO(id), getppid);
	EXPECT_FALSE(begins_with_the_same_id());
	EXPECT_GE(watched.dumps, MAX_HITS / 2);
	EXPECT_EQ(watched.other_stacks, 0);
}

/* The mask is sealed, flushed and reset. Only a new id may stand for the new program's stack. */
TEST_F(window, exec)
{
	WATCH(UNWIND_INFO(unwind_mask), execve);
	EXPECT_TRUE(begins_with_the_same_id());
	EXPECT_GE(watched.inline_samples, 2);
	EXPECT_GE(watched.other_stacks, 1);
	EXPECT_EQ(watched.other_stacks, watched.dumps - 1);
}

/* A sample in the flush of an exiting task is inline, as is the one in the claim. */
TEST_F(window, exit)
{
	WATCH(UNWIND_INFO(unwind_mask), exit_group);
	EXPECT_TRUE(begins_with_the_same_id());
	EXPECT_GE(watched.inline_samples, 2);
	EXPECT_EQ(watched.dumps, 1);
}
#endif

TEST_HARNESS_MAIN
