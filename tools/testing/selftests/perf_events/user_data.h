/* SPDX-License-Identifier: GPL-2.0 */
/* Events that defer their user data, a strict reader for it, and stacks of known content. */
#ifndef SELFTESTS_PERF_EVENTS_USER_DATA_H
#define SELFTESTS_PERF_EVENTS_USER_DATA_H

#include "task.h"

/* Seven general registers, of which the first takes a system call's result, then sp and ip. */
#ifdef __aarch64__
#define REG_MASK	(0x7f | 3ULL << 31)
#else
#define REG_MASK	0x1ff
#endif
enum { AT_AX = 0, AT_SP = 7, AT_IP = 8, NR_REGS };

#define ALL_USER_DATA	(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* The records of one id. */
struct dump {
	__u64 id, type, flags;
	__u32 pid, tid, cpu;
	__u64 nr, ips[PERF_USER_DATA_MAX_FRAMES];
	__u64 abi, regs[NR_REGS];
	int nr_records;
	size_t size;
	char stack[PERF_USER_DATA_MAX_STACK];
};

/* A disabled event that samples each page fault, in the kernel too, and defers @fields. */
static inline struct perf_event_attr deferring(struct __test_metadata *_metadata, __u64 fields,
					       __u32 stack_size)
{
	struct perf_event_attr attr = fault_attr(PERF_SAMPLE_USER_DATA_ID | PERF_SAMPLE_STACK_USER);
	int fd;

	attr.user_data = 1;
	fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	if (fd < 0)
		SKIP(exit(KSFT_SKIP), "no deferred user data: %s", strerror(errno));
	close(fd);

	attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_CPU | PERF_SAMPLE_USER_DATA_ID | fields;
	attr.sample_regs_user = fields & PERF_SAMPLE_REGS_USER ? REG_MASK : 0;
	attr.sample_stack_user = stack_size;
	attr.read_format = PERF_FORMAT_LOST;
	attr.sample_id_all = 1;
	attr.exclude_kernel = 0;
	return attr;
}

static inline bool write_number(const char *path, long number)
{
	char text[32];

	snprintf(text, sizeof(text), "%ld", number);
	return write_text(path, text);
}

static inline struct perf_event_attr undeferred(struct perf_event_attr attr)
{
	attr.user_data = 0;
	return attr;
}

/* @attr, but sampling the tracepoint @name, given as "group/event". */
static inline struct perf_event_attr on_tracepoint(struct __test_metadata *_metadata,
						   struct perf_event_attr attr, const char *name)
{
	char path[256];
	long id;

	snprintf(path, sizeof(path), TRACEFS "events/%s/id", name);
	id = read_number(path);
	if (id < 0)
		SKIP(exit(KSFT_SKIP), "cannot read %s", path);

	attr.type = PERF_TYPE_TRACEPOINT;
	attr.config = id;
	return attr;
}

/* An enabled event that defers @fields in each call of @syscall. */
#define ON_SYSCALL(syscall, fields, stack_size) ({					\
	struct perf_event_attr __attr = deferring(_metadata, fields, stack_size);	\
											\
	__attr.disabled = 0;								\
	on_tracepoint(_metadata, __attr, "syscalls/sys_enter_" #syscall);		\
})

static inline __u64 lost_records(struct ring *ring)
{
	struct __test_metadata *_metadata = ring->test;
	__u64 values[2];

	ASSERT_EQ(read(ring->fd, values, sizeof(values)), sizeof(values));
	return values[1];
}

static inline __u32 sample_tid(struct record *sample)
{
	return ((__u32 *)FIELD(sample, TID).word)[1];
}

/* Add the @body of a PERF_RECORD_USER_DATA to @dump. Returns where its sample_id begins. */
static inline __u64 *dump_add_body(struct ring *ring, struct dump *dump, __u64 *body)
{
	struct __test_metadata *_metadata = ring->test;
	__u64 *word = body + 3, type = body[1];

	if (dump->flags & PERF_USER_DATA_MORE) {
		ASSERT_EQ(body[0], dump->id);
		ASSERT_EQ(type, PERF_SAMPLE_STACK_USER);
	} else {
		memset(dump, 0, offsetof(struct dump, stack));
		dump->id = body[0];
		dump->type = type;
	}
	dump->flags = body[2];
	dump->nr_records++;

	if (type & PERF_SAMPLE_CALLCHAIN) {
		dump->nr = *word++;
		ASSERT_LE(dump->nr, PERF_USER_DATA_MAX_FRAMES);
		memcpy(dump->ips, word, dump->nr * 8);
		word += dump->nr;
	}

	if (type & PERF_SAMPLE_REGS_USER) {
		dump->abi = word[0];
		ASSERT_EQ(word[1], REG_MASK);
		memcpy(dump->regs, word + 2, sizeof(dump->regs));
		word += 2 + NR_REGS;
	}

	if (type & PERF_SAMPLE_STACK_USER) {
		char *data = (char *)(word + 2);
		__u64 size = word[1];

		ASSERT_EQ(word[0], dump->size);
		ASSERT_LE(size, 32 * KB);
		ASSERT_LE(dump->size + size, ring->attr.sample_stack_user);
		memcpy(dump->stack + dump->size, data, size);
		dump->size += size;
		for (; size % 8; size++) {
			ASSERT_EQ(data[size], 0)
				TH_LOG("in the padding");
		}
		word += 2 + size / 8;
	}
	return word;
}

/* Add a PERF_RECORD_USER_DATA to @dump, as its first record or as its next chunk. */
static inline void dump_add(struct ring *ring, struct dump *dump, struct record *record)
{
	struct __test_metadata *_metadata = ring->test;
	__u64 *word;

	ASSERT_EQ(record->header.misc, PERF_RECORD_MISC_USER);
	ASSERT_NE(record->body[0], 0);

	word = dump_add_body(ring, dump, record->body);
	dump->pid = ((__u32 *)word)[0];
	dump->tid = ((__u32 *)word)[1];
	dump->cpu = ((__u32 *)word)[2];
	ASSERT_EQ((char *)(word + 2) - (char *)record, record->header.size)
		TH_LOG("the fields do not add up to header.size");
}

/* Take a sample that has nothing of user space in it, and return its id. */
static inline __u64 expect_deferred_sample(struct ring *ring)
{
	struct __test_metadata *_metadata = ring->test;
	static struct record sample;
	struct field chain;

	ring_expect(ring, &sample, PERF_RECORD_SAMPLE);
	ASSERT_TRUE(sample.header.misc & PERF_RECORD_MISC_USER_DATA);
	ASSERT_NE(VALUE(&sample, USER_DATA_ID), 0);

	chain = FIELD(&sample, CALLCHAIN);
	for (size_t i = 1; i < chain.nr; i++) {
		ASSERT_TRUE(chain.word[i] == PERF_CONTEXT_KERNEL ||
			    ((__s64)chain.word[i] < 0 && chain.word[i] < PERF_CONTEXT_MAX));
	}
	ASSERT_LE(FIELD(&sample, REGS_USER).nr, 1);
	ASSERT_LE(FIELD(&sample, STACK_USER).nr, 1);

	return VALUE(&sample, USER_DATA_ID);
}

/* Take the records of @id, as far as they are there. */
static inline void expect_dump(struct ring *ring, struct dump *dump, __u64 id)
{
	struct __test_metadata *_metadata = ring->test;
	static struct record record;

	dump->flags = 0;
	ring_expect(ring, &record, PERF_RECORD_USER_DATA);
	dump_add(ring, dump, &record);
	ASSERT_GT(id, PERF_USER_DATA_MAX_TOOL_ID);
	ASSERT_EQ(dump->id, id);

	while ((dump->flags & PERF_USER_DATA_MORE) && ring_read(ring, &record)) {
		ASSERT_EQ(record.header.type, PERF_RECORD_USER_DATA);
		dump_add(ring, dump, &record);
	}
}

static inline void expect_one_sample_and_dump(struct ring *ring, struct dump *dump)
{
	expect_dump(ring, dump, expect_deferred_sample(ring));
	ring_expect_empty(ring);
}

static inline void expect_stack(struct __test_metadata *_metadata, struct dump *dump,
				const char *bytes, size_t size, __u64 flags)
{
	ASSERT_EQ(dump->size, size);
	ASSERT_EQ(dump->flags, flags);
	ASSERT_EQ(memcmp(dump->stack, bytes, size), 0);
}

/* No two words are alike, so a chunk in the wrong place shows. */
static inline void fill_pattern(char *start, size_t size)
{
	for (size_t i = 0; i < size / 8; i++)
		((__u64 *)start)[i] = (i + 1) * 0x9e3779b97f4a7c15ULL;
}

/* A mapping of @size bytes of pattern, between two guard pages. Returns its end. */
static inline char *make_stack(struct __test_metadata *_metadata, size_t size, int sharing)
{
	size_t page = getpagesize();
	char *start = mmap(NULL, size + 2 * page, PROT_NONE, sharing | MAP_ANONYMOUS, -1, 0);

	ASSERT_NE(start, MAP_FAILED);
	start += page;
	ASSERT_EQ(mprotect(start, size, PROT_READ | PROT_WRITE), 0);
	fill_pattern(start, size);
	return start + size;
}

/* Where the last syscall_on() returned to. */
static __u64 syscall_ip;

/* Make a system call with the stack pointer at @sp and the frame pointer at @fp. */
static inline long syscall_on(void *sp, void *fp, long nr, long arg1, long arg2, long arg3)
{
#ifdef __x86_64__
	asm volatile("lea 1f(%%rip), %%rcx; mov %%rcx, %[ip]\n"
		     "mov %[sp], %%rcx; mov %[fp], %%r11\n"
		     "mov %%rsp, %%r12; mov %%rbp, %%r13\n"
		     "mov %%rcx, %%rsp; mov %%r11, %%rbp\n"
		     "syscall\n"
		     "1: mov %%r12, %%rsp; mov %%r13, %%rbp"
		     : "+a" (nr), [ip] "=m" (syscall_ip)
		     : "D" (arg1), "S" (arg2), "d" (arg3), [sp] "r" (sp), [fp] "r" (fp)
		     : "rcx", "r11", "r12", "r13", "memory");
#elif defined(__aarch64__)
	asm volatile("adr x9, 1f; str x9, %[ip]\n"
		     "mov x8, %[nr]; mov x0, %[arg1]; mov x1, %[arg2]; mov x2, %[arg3]\n"
		     "mov x9, sp; mov x10, x29; mov x11, %[sp]; mov x29, %[fp]; mov sp, x11\n"
		     "svc #0\n"
		     "1: mov sp, x9; mov x29, x10; mov %[nr], x0"
		     : [nr] "+r" (nr), [ip] "=Q" (syscall_ip)
		     : [arg1] "r" (arg1), [arg2] "r" (arg2), [arg3] "r" (arg3),
		       [sp] "r" (sp), [fp] "r" (fp)
		     : "x0", "x1", "x2", "x8", "x9", "x10", "x11", "memory");
#endif
	return nr;
}

static inline void getppid_on(void *sp)
{
	syscall_on(sp, NULL, SYS_getppid, 0, 0, 0);
}

#endif /* SELFTESTS_PERF_EVENTS_USER_DATA_H */
