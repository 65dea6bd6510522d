// SPDX-License-Identifier: GPL-2.0
/* A deferred dump holds exactly the stack bytes in use, and never waits for user space. */
#define _GNU_SOURCE

#include <elf.h>
#include <sys/auxv.h>
#include <sys/personality.h>
#include <sys/vfs.h>

#include <linux/magic.h>
#include <linux/userfaultfd.h>

#include "user_data.h"

#define PAGE	(4 * KB)
#define CHUNK	(32 * KB)
#define CUT	PERF_USER_DATA_TRUNCATED

/* How far a dump goes past the stack pointer that a thread began with. */
#define SLACK	64

static struct dump dump;
static struct ring ring;

static void open_getppid(struct __test_metadata *_metadata, __u32 limit, size_t ring_size)
{
	ring_open_on(_metadata, &ring, ON_SYSCALL(getppid, ALL_USER_DATA, limit), 0, -1, ring_size);
}

static void dump_at(struct __test_metadata *_metadata, char *sp, __u32 limit)
{
	open_getppid(_metadata, limit, 2 * MB);
	getppid_on(sp);
	expect_one_sample_and_dump(&ring, &dump);
	ring_close(&ring);
}

FIXTURE(depth) {
};

FIXTURE_VARIANT(depth) {
	size_t in_use, limit;
	int records;
};

FIXTURE_VARIANT_ADD(depth, one_byte) { 1, MB, 1 };
FIXTURE_VARIANT_ADD(depth, unaligned) { PAGE + 13, MB, 1 };
FIXTURE_VARIANT_ADD(depth, below_a_chunk) { CHUNK - 8, MB, 1 };
FIXTURE_VARIANT_ADD(depth, a_chunk) { CHUNK, MB, 1 };
FIXTURE_VARIANT_ADD(depth, above_a_chunk) { CHUNK + 8, MB, 2 };
FIXTURE_VARIANT_ADD(depth, 64_kib) { 64 * KB, MB, 2 };
FIXTURE_VARIANT_ADD(depth, 1_mib) { MB, MB, 32 };
FIXTURE_VARIANT_ADD(depth, above_1_mib) { MB + 8, MB, 32 };
FIXTURE_VARIANT_ADD(depth, at_the_limit) { 1000, 1000, 1 };
FIXTURE_VARIANT_ADD(depth, above_the_limit) { 100 * KB + 3, 40 * KB, 2 };
FIXTURE_VARIANT_ADD(depth, limit_of_0) { 1000, 0, 1 };

FIXTURE_SETUP(depth)
{
}

FIXTURE_TEARDOWN(depth)
{
}

TEST_F(depth, bytes)
{
	char *sp = make_stack(_metadata, 2 * MB, MAP_PRIVATE) - variant->in_use;
	bool cut = variant->in_use > variant->limit;

	dump_at(_metadata, sp, variant->limit);
	expect_stack(_metadata, &dump, sp, cut ? variant->limit : variant->in_use, cut ? CUT : 0);
	EXPECT_EQ(dump.nr_records, variant->records);
}

/* The ring takes three chunks of a quarter of its size. What is missing is counted once. */
static void overflow_ring(struct __test_metadata *_metadata, size_t ring_size)
{
	char *sp = make_stack(_metadata, MB, MAP_PRIVATE) - MB;
	static struct record record;

	open_getppid(_metadata, MB, ring_size);
	getppid_on(sp);

	expect_one_sample_and_dump(&ring, &dump);
	expect_stack(_metadata, &dump, sp, ring_size / 4 * 3, PERF_USER_DATA_MORE);
	EXPECT_EQ(lost_records(&ring), 1);

	getppid_on(sp + MB - 8);
	ring_expect(&ring, &record, PERF_RECORD_LOST);
	EXPECT_EQ(record.body[1], 1);
	expect_one_sample_and_dump(&ring, &dump);
	expect_stack(_metadata, &dump, sp + MB - 8, 8, 0);
}

TEST(ring_fills_up_in_the_dump)
{
	overflow_ring(_metadata, 4 * CHUNK);
}

TEST(ring_is_smaller_than_a_chunk)
{
	overflow_ring(_metadata, 2 * PAGE);
}

TEST(dump_does_not_overwrite_itself)
{
	const size_t ring_size = 4 * CHUNK;
	char *sp = make_stack(_metadata, MB, MAP_PRIVATE) - MB;
	static struct perf_event_mmap_page header;
	struct perf_event_mmap_page *page;

	ring = (struct ring){
		.test = _metadata,
		.attr = ON_SYSCALL(getppid, ALL_USER_DATA, MB),
		.size = ring_size,
	};
	ring.fd = event_open(_metadata, &ring.attr, 0, -1);
	page = mmap(NULL, PAGE + ring_size, PROT_READ, MAP_SHARED, ring.fd, 0);
	ASSERT_NE(page, MAP_FAILED);
	getppid_on(sp);

	/* The reader needs a data_tail that it can write. */
	header = *page;
	ring.page = &header;
	ring.data = (char *)page + PAGE;
	expect_one_sample_and_dump(&ring, &dump);
	expect_stack(_metadata, &dump, sp, ring_size / 2, CUT);
}

TEST(pages_that_are_not_mapped_in)
{
	const size_t size = 16 * PAGE;
	char *shared = make_stack(_metadata, size, MAP_SHARED) - size;
	char *private = make_stack(_metadata, size, MAP_PRIVATE) - size;

	/* Shared memory keeps its contents, as a swapped page does. The other reads as zeroes. */
	ASSERT_EQ(madvise(shared, size, MADV_DONTNEED), 0);
	ASSERT_EQ(madvise(private + PAGE, size - 2 * PAGE, MADV_DONTNEED), 0);

	dump_at(_metadata, shared, MB);
	expect_stack(_metadata, &dump, shared, size, 0);
	dump_at(_metadata, private, MB);
	expect_stack(_metadata, &dump, private, size, 0);
}

/* Make a page whose fault would never be served. */
static void make_missing(struct __test_metadata *_metadata, char *start, size_t size, char *page)
{
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = {
		.range = { (uintptr_t)start, size },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	int fd = syscall(SYS_userfaultfd, 0);

	skip_if_unavailable(_metadata, fd, "userfaultfd");
	ASSERT_EQ(ioctl(fd, UFFDIO_API, &api), 0);
	ASSERT_EQ(ioctl(fd, UFFDIO_REGISTER, &range), 0);
	ASSERT_EQ(madvise(page, PAGE, MADV_DONTNEED), 0);
}

TEST(userfaultfd_without_a_handler)
{
	const size_t size = 2 * CHUNK;
	char *start = make_stack(_metadata, size, MAP_PRIVATE) - size;
	char *missing = start + CHUNK + PAGE;

	make_missing(_metadata, start, size, missing);
	open_getppid(_metadata, MB, RING_SIZE);

	/* The frame pointer leads there too. */
	syscall_on(start + 8, missing, SYS_getppid, 0, 0, 0);
	expect_one_sample_and_dump(&ring, &dump);
	expect_stack(_metadata, &dump, start + 8, missing - start - 8, CUT);
	EXPECT_EQ(dump.nr, 1);

	/* A chunk has promised more, so an empty one has to end the dump. */
	getppid_on(missing - CHUNK);
	expect_one_sample_and_dump(&ring, &dump);
	expect_stack(_metadata, &dump, missing - CHUNK, CHUNK, CUT);
	EXPECT_EQ(dump.nr_records, 2);
}

TEST(file_is_not_read)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	char *file = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);
	struct statfs fs;

	ASSERT_NE(file, MAP_FAILED);
	ASSERT_EQ(fstatfs(fd, &fs), 0);
	if (fs.f_type == TMPFS_MAGIC)
		SKIP(return, "the test is on tmpfs");

	dump_at(_metadata, file, 64);
	expect_stack(_metadata, &dump, file, 0, CUT);

	ASSERT_EQ(file[1], 'E');
	dump_at(_metadata, file, 64);
	expect_stack(_metadata, &dump, file, 64, CUT);
}

TEST(stack_pointer_is_not_in_a_stack)
{
	char *below_stack = (char *)(((uintptr_t)__builtin_frame_address(0) - MB) & -PAGE);
	char *guard = make_stack(_metadata, PAGE, MAP_PRIVATE) - PAGE - 8;
	void *nowhere[] = { NULL, guard, guard + 8 + PAGE, below_stack, (char *)-PAGE };
	unsigned char resident;

	for (size_t i = 0; i < ARRAY_SIZE(nowhere); i++) {
		dump_at(_metadata, nowhere[i], MB);
		EXPECT_EQ(dump.regs[AT_SP], (uintptr_t)nowhere[i]);
		expect_stack(_metadata, &dump, "", 0, CUT);
	}

	EXPECT_EQ(mincore(below_stack, PAGE, &resident), -1)
		TH_LOG("the stack has grown");
}

TEST(main_stack_ends_where_it_began)
{
	char *sp = (char *)(((uintptr_t)alloca(4 * PAGE) + PAGE) & -PAGE);
	long *argc = (long *)environ - 2;

	/* The first stack pointer is at argc, which comes before argv and the environment. */
	for (long args = 0; *argc != args; args++)
		argc--;

	fill_pattern(sp, 2 * PAGE);
	dump_at(_metadata, sp, MB);
	EXPECT_EQ(dump.size, (char *)argc + SLACK - sp);
	EXPECT_EQ(dump.flags, 0);

	/* This splits the mapping in three. */
	ASSERT_EQ(madvise(sp + PAGE, PAGE, MADV_DONTFORK), 0);
	dump_at(_metadata, sp, MB);
	EXPECT_EQ(dump.size, (char *)argc + SLACK - sp);
	EXPECT_EQ(memcmp(dump.stack, sp, 2 * PAGE), 0);
}

static int stop_and_sample(void *sp)
{
	kill(getpid(), SIGSTOP);
	getppid_on(sp);
	return 0;
}

TEST(cloned_stack_ends_where_it_began)
{
	char *top = make_stack(_metadata, 16 * PAGE, MAP_SHARED) - 2 * PAGE;
	pid_t pid = clone(stop_and_sample, top, SIGCHLD, top - 1000);

	ASSERT_EQ(waitpid(pid, NULL, WUNTRACED), pid);
	ring_open_on(_metadata, &ring, ON_SYSCALL(getppid, ALL_USER_DATA, MB), pid, -1, RING_SIZE);
	finish_child(_metadata, pid);

	/* The C library may pass its arguments on the new stack. */
	expect_one_sample_and_dump(&ring, &dump);
	EXPECT_GE(dump.size, 1000);
	EXPECT_LE(dump.size, 1000 + SLACK);
	EXPECT_EQ(dump.flags, 0);
}

TEST(signal_stack_ends_where_it_began)
{
	char *start = make_stack(_metadata, 16 * PAGE, MAP_PRIVATE) - 16 * PAGE;
	stack_t altstack = { .ss_sp = start, .ss_size = 8 * PAGE };

	ASSERT_EQ(sigaltstack(&altstack, NULL), 0);
	dump_at(_metadata, start + 7 * PAGE, MB);
	expect_stack(_metadata, &dump, start + 7 * PAGE, PAGE, 0);
}

TEST(killed_in_its_sleep)
{
	const size_t size = 32 * PAGE;
	char *sp = make_stack(_metadata, size, MAP_PRIVATE) - size;
	pid_t pid;

	/* Like a buffer that read() has yet to fill. */
	ASSERT_EQ(madvise(sp + PAGE, size - 2 * PAGE, MADV_DONTNEED), 0);
	pid = fork_stopped(_metadata);
	if (!pid)
		_exit(syscall_on(sp, NULL, SYS_rt_sigsuspend, (long)&(sigset_t){}, 8, 0));

	ring_open_on(_metadata, &ring, ON_SYSCALL(rt_sigsuspend, ALL_USER_DATA, MB), pid, -1,
		     RING_SIZE);
	start_child(pid);
	wait_for_sleep(pid, SYS_rt_sigsuspend);
	kill_child(pid);

	expect_one_sample_and_dump(&ring, &dump);
	expect_stack(_metadata, &dump, sp, size, 0);
}

TEST(killed_during_the_copy)
{
	char *sp = make_stack(_metadata, MB, MAP_SHARED) - MB;

	for (int round = 0; round < 5; round++) {
		pid_t pid = fork_stopped(_metadata);

		if (!pid) {
			getppid_on(sp);
			pause();
		}

		ring_open_on(_metadata, &ring, ON_SYSCALL(getppid, ALL_USER_DATA, MB), pid, -1,
			     2 * MB);
		start_child(pid);
		while (__atomic_load_n(&ring.page->data_head, __ATOMIC_RELAXED) <= round * CHUNK)
			sched_yield();
		kill_child(pid);

		/* It may be cut short, but then it says so. */
		expect_one_sample_and_dump(&ring, &dump);
		expect_stack(_metadata, &dump, sp, dump.size, dump.size < MB ? CUT : 0);
		ring_close(&ring);
	}
}

#ifdef __x86_64__
TEST(task_in_32_bit_mode)
{
	/* mov $1, %eax; xor %ebx, %ebx; int $0x80: that is exit(0). */
	static const char code[] = "\xb8\x01\0\0\0\x31\xdb\xcd\x80";
	char *low = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, MB);
	__u32 *sp = (__u32 *)(low + PAGE) - 5;
	pid_t pid;

	ASSERT_NE(low, MAP_FAILED);
	ASSERT_EQ(mprotect(low + PAGE, PAGE, PROT_NONE), 0);
	memcpy(low, code, sizeof(code));
	/* Two frames, of a saved frame pointer and a return address each. */
	memcpy(sp, (__u32[]){ (uintptr_t)(sp + 2), 0x1111, 0, 0x2222, 0x3333 }, 20);

	pid = fork_stopped(_metadata);
	if (!pid) {
		/* iretq to the 32-bit code segment. */
		asm volatile("push $0x2b; push %0; pushf; push $0x23; push %1; mov %0, %%rbp; iretq"
			     :: "D" (sp), "S" (low));
	}

	attr = on_tracepoint(_metadata, attr, "raw_syscalls/sys_enter");
	ring_open_on(_metadata, &ring, attr, pid, -1, RING_SIZE);
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_SET_FILTER, "id == 1"), 0);
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_ENABLE, 0), 0);
	finish_child(_metadata, pid);

	expect_one_sample_and_dump(&ring, &dump);
	EXPECT_EQ(dump.abi, PERF_SAMPLE_REGS_ABI_32);
	expect_stack(_metadata, &dump, (char *)sp, 20, 0);
	ASSERT_EQ(dump.nr, 3);
	EXPECT_EQ(dump.ips[1], 0x1111);
	EXPECT_EQ(dump.ips[2], 0x2222);
}
#elif defined(__aarch64__)
TEST(task_in_32_bit_mode)
{
	enum { START = 0x10000, END = 0x11000, SP = END - 32 };
	static const struct program {
		Elf32_Ehdr file;
		Elf32_Phdr segment;
		__u32 code[6];
	} head = {
		.file = {
			.e_ident = ELFMAG "\1\1\1", .e_type = ET_EXEC, .e_machine = EM_ARM,
			.e_entry = START + offsetof(struct program, code),
			.e_phoff = sizeof(Elf32_Ehdr), .e_phentsize = sizeof(Elf32_Phdr),
			.e_phnum = 1, .e_flags = EF_ARM_EABI_VER5,
		},
		.segment = {
			.p_type = PT_LOAD, .p_vaddr = START, .p_flags = PF_R | PF_X,
			.p_filesz = END - START, .p_memsz = END - START,
		},
		.code = {
			0xe3a0da11,	/* mov sp, #END */
			0xe24dd020,	/* sub sp, sp, #32 */
			0xe28db00c,	/* add fp, sp, #12 */
			0xe3a07001,	/* mov r7, #1: that is exit() */
			0xe3a00000,	/* mov r0, #0 */
			0xef000000,	/* svc #0 */
		},
	};
	/* Two frames of fp, sp, lr and pc. */
	static const __u32 stack[] = { SP + 28, 0, 0x1111, 0, 0, 0, 0x2222, 0 };
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, MB);
	int fd = memfd_create("32-bit", 0);
	pid_t pid;

	if (getpagesize() != END - START || personality(PER_LINUX32) < 0)
		SKIP(return, "needs AArch32, and pages of 4 KiB");

	ASSERT_EQ(pwrite(fd, &head, sizeof(head), 0), sizeof(head));
	ASSERT_EQ(pwrite(fd, stack, sizeof(stack), SP - START), sizeof(stack));
	pid = fork_stopped(_metadata);
	if (!pid)
		_exit(fexecve(fd, (char *[]){ "32-bit", NULL }, environ));

	attr = on_tracepoint(_metadata, attr, "raw_syscalls/sys_enter");
	ring_open_on(_metadata, &ring, attr, pid, -1, RING_SIZE);
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_SET_FILTER, "id == 1"), 0);
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_ENABLE, 0), 0);
	finish_child(_metadata, pid);

	expect_one_sample_and_dump(&ring, &dump);
	EXPECT_EQ(dump.abi, PERF_SAMPLE_REGS_ABI_32);
	expect_stack(_metadata, &dump, (char *)stack, sizeof(stack), 0);
	ASSERT_EQ(dump.nr, 3);
	EXPECT_EQ(dump.ips[1], 0x1111);
	EXPECT_EQ(dump.ips[2], 0x2222);
}

TEST(signed_return_address)
{
	/* A frame record. Whatever the width of an address, these bits are in the signature. */
	_Alignas(16) __u64 frame[2] = { 0, 0x1110 | 7ULL << 52 };

	if (!(getauxval(AT_HWCAP) & HWCAP_PACA))
		SKIP(return, "needs pointer authentication");

	ring_open(_metadata, &ring, ON_SYSCALL(getppid, PERF_SAMPLE_CALLCHAIN, 0));
	syscall_on(frame, frame, SYS_getppid, 0, 0, 0);

	expect_one_sample_and_dump(&ring, &dump);
	ASSERT_EQ(dump.nr, 2);
	EXPECT_EQ(dump.ips[1], 0x1110);
}
#endif

TEST_HARNESS_MAIN
