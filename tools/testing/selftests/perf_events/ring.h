/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An event with its ring, and a reader that takes nothing on trust: it checks
 * that each record's fields add up to header.size, and that the kernel wrote
 * nothing outside the space that it reserved.
 */
#ifndef SELFTESTS_PERF_EVENTS_RING_H
#define SELFTESTS_PERF_EVENTS_RING_H

#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/perf_event.h>

#include "kselftest_harness.h"

#define RECORD_MAX	65528
#define RING_SIZE	(256 * 1024)

/* Every architecture with register samples has at least these. */
#define ONE_REG		0x1
#define SIX_REGS	0x3f

struct ring {
	struct __test_metadata *test;
	struct perf_event_attr attr;
	struct perf_event_mmap_page *page;
	char *data;
	size_t size;
	__u64 checked_head;
	__u64 id;
	int fd;
};

/* A field of a sample, as the words that it takes up in the record. */
struct field {
	__u64 *word;
	size_t nr;
};

struct record {
	struct perf_event_header header;
	__u64 body[RECORD_MAX / sizeof(__u64)];
	struct field fields[64];
};

#define FIELD(record, name)	((record)->fields[__builtin_ctzll(PERF_SAMPLE_##name)])
#define VALUE(record, name)	(FIELD(record, name).word[0])

/* A disabled event that samples every user page fault. */
static inline struct perf_event_attr fault_attr(__u64 sample_type)
{
	return (struct perf_event_attr) {
		.size		= sizeof(struct perf_event_attr),
		.type		= PERF_TYPE_SOFTWARE,
		.config		= PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period	= 1,
		.sample_type	= sample_type,
		.disabled	= 1,
		.exclude_kernel	= 1,
	};
}

/* A refusal that says nothing about the kernel's correctness skips the test. */
static inline void skip_if_unavailable(struct __test_metadata *_metadata, int fd, const char *what)
{
	if (fd < 0 && (errno == EACCES || errno == EPERM))
		SKIP(exit(KSFT_SKIP), "%s: %s", what, strerror(errno));
	ASSERT_GE(fd, 0)
		TH_LOG("%s: %s", what, strerror(errno));
}

static inline int event_open(struct __test_metadata *_metadata, struct perf_event_attr *attr,
			     pid_t pid, int cpu)
{
	int fd = syscall(SYS_perf_event_open, attr, pid, cpu, -1, 0);

	skip_if_unavailable(_metadata, fd, "perf_event_open");
	return fd;
}

static inline void ring_map(struct __test_metadata *_metadata, struct ring *ring,
			    struct perf_event_attr attr, size_t size, int fd)
{
	ring->test = _metadata;
	ring->attr = attr;
	ring->size = size;
	ring->checked_head = -1;
	ring->fd = fd;
	ring->page = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED,
			  ring->fd, 0);
	ASSERT_NE(ring->page, MAP_FAILED);
	ring->data = (char *)ring->page + getpagesize();
	ASSERT_EQ(ioctl(ring->fd, PERF_EVENT_IOC_ID, &ring->id), 0);
}

static inline void ring_open_on(struct __test_metadata *_metadata, struct ring *ring,
				struct perf_event_attr attr, pid_t pid, int cpu, size_t size)
{
	ring_map(_metadata, ring, attr, size, event_open(_metadata, &attr, pid, cpu));
}

static inline void ring_open(struct __test_metadata *_metadata, struct ring *ring,
			     struct perf_event_attr attr)
{
	ring_open_on(_metadata, ring, attr, 0, -1, RING_SIZE);
}

static inline void ring_close(struct ring *ring)
{
	munmap(ring->page, getpagesize() + ring->size);
	close(ring->fd);
}

/* The length in words of the field @bit of a sample, which starts at @word. */
static inline size_t field_words(const struct perf_event_attr *attr, __u64 bit, const __u64 *word)
{
	switch (bit) {
	case PERF_SAMPLE_READ:
		return 1 + __builtin_popcountll(attr->read_format);
	case PERF_SAMPLE_CALLCHAIN:
		return 1 + word[0];
	case PERF_SAMPLE_RAW:
		return (sizeof(__u32) + *(const __u32 *)word + 7) / 8;
	case PERF_SAMPLE_REGS_USER:
		return 1 + (word[0] ? __builtin_popcountll(attr->sample_regs_user) : 0);
	case PERF_SAMPLE_REGS_INTR:
		return 1 + (word[0] ? __builtin_popcountll(attr->sample_regs_intr) : 0);
	case PERF_SAMPLE_STACK_USER:
		return word[0] ? 2 + word[0] / 8 : 1;
	case PERF_SAMPLE_AUX:
		return 1 + word[0] / 8;
	default:
		return 1;
	}
}

static inline void parse_sample(struct ring *ring, struct record *record)
{
	static const __u64 order[] = {
		PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP, PERF_SAMPLE_TID, PERF_SAMPLE_TIME,
		PERF_SAMPLE_ADDR, PERF_SAMPLE_ID, PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_CPU,
		PERF_SAMPLE_PERIOD, PERF_SAMPLE_READ, PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_RAW,
		PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER, PERF_SAMPLE_WEIGHT,
		PERF_SAMPLE_WEIGHT_STRUCT, PERF_SAMPLE_DATA_SRC, PERF_SAMPLE_TRANSACTION,
		PERF_SAMPLE_REGS_INTR, PERF_SAMPLE_PHYS_ADDR, PERF_SAMPLE_CGROUP,
		PERF_SAMPLE_DATA_PAGE_SIZE, PERF_SAMPLE_CODE_PAGE_SIZE, PERF_SAMPLE_AUX,
		PERF_SAMPLE_USER_DATA_ID,
	};
	struct __test_metadata *_metadata = ring->test;
	size_t words = (record->header.size - sizeof(record->header)) / 8, used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		struct field *field = &record->fields[__builtin_ctzll(order[i])];

		if (!(ring->attr.sample_type & order[i]))
			continue;
		ASSERT_LT(used, words)
			TH_LOG("the record ends before field %#llx", order[i]);
		field->word = &record->body[used];
		field->nr = field_words(&ring->attr, order[i], field->word);
		used += field->nr;
	}
	ASSERT_EQ(used, words)
		TH_LOG("the fields do not add up to header.size");
}

/* Take the next record, if there is one. The event must be idle. */
static inline bool ring_read(struct ring *ring, struct record *record)
{
	__u64 head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	struct __test_metadata *_metadata = ring->test;
	__u64 tail = ring->page->data_tail, untouched = head;

	/* User space cannot poison the ring, but its pages start out as zeroes. */
	if (head == ring->checked_head)
		untouched = ring->size;
	ring->checked_head = head;
	while (untouched < ring->size && !ring->data[untouched])
		untouched++;
	ASSERT_GE(untouched, ring->size)
		TH_LOG("the kernel wrote to data_head + %llu", untouched - head);
	if (tail == head)
		return false;

	memset(record, 0, sizeof(*record));
	memcpy(&record->header, ring->data + tail % ring->size, sizeof(record->header));
	ASSERT_EQ(record->header.size % 8, 0);
	ASSERT_GE(record->header.size, sizeof(record->header));
	ASSERT_LE(tail + record->header.size, head);
	for (size_t i = 0; i < record->header.size; i++)
		((char *)record)[i] = ring->data[(tail + i) % ring->size];
	__atomic_store_n(&ring->page->data_tail, tail + record->header.size, __ATOMIC_RELEASE);

	if (record->header.type == PERF_RECORD_SAMPLE)
		parse_sample(ring, record);
	return true;
}

static inline void ring_expect(struct ring *ring, struct record *record, __u32 type)
{
	struct __test_metadata *_metadata = ring->test;

	ASSERT_TRUE(ring_read(ring, record));
	ASSERT_EQ(record->header.type, type);
}

static inline void ring_expect_empty(struct ring *ring)
{
	struct __test_metadata *_metadata = ring->test;
	static struct record record;

	ASSERT_FALSE(ring_read(ring, &record))
		TH_LOG("unexpected record of type %u", record.header.type);
}

static inline void ring_expect_one_sample(struct ring *ring, struct record *record)
{
	ring_expect(ring, record, PERF_RECORD_SAMPLE);
	ring_expect_empty(ring);
}

static inline int pin_to_this_cpu(struct __test_metadata *_metadata)
{
	int cpu = sched_getcpu();
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	ASSERT_EQ(sched_setaffinity(0, sizeof(set), &set), 0);
	return cpu;
}

static inline void touch(char *page, unsigned long unused)
{
	__atomic_store_n(page, 1, __ATOMIC_RELAXED);
}

/*
 * Take exactly one page fault, in @access(page, @arg), with all the caller's
 * events enabled. Returns the address.
 */
static inline __u64 fault_in(void (*access)(char *, unsigned long), unsigned long arg)
{
	char *page = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	/* The first round faults in the code and the stack, and is not sampled. */
	for (int round = 0; round < 2; round++) {
		madvise(page, getpagesize(), MADV_DONTNEED);
		prctl(round ? PR_TASK_PERF_EVENTS_ENABLE : PR_TASK_PERF_EVENTS_DISABLE);
		access(page, arg);
		prctl(PR_TASK_PERF_EVENTS_DISABLE);
	}
	munmap(page, getpagesize());
	return (uintptr_t)page;
}

static inline __u64 fault_once(void)
{
	return fault_in(touch, 0);
}

#endif /* SELFTESTS_PERF_EVENTS_RING_H */
