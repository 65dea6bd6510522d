// SPDX-License-Identifier: GPL-2.0
/* A sample with a stack dump is exactly as long as its header says. */
#define _GNU_SOURCE

#include "ring.h"

static struct record record;
static struct ring ring;

/* The field after the dump has a known value, so a shift shows. */
static struct perf_event_attr stack_attr(__u32 size, __u64 more_fields)
{
	struct perf_event_attr attr = fault_attr(PERF_SAMPLE_STACK_USER |
						 PERF_SAMPLE_CODE_PAGE_SIZE | more_fields);

	attr.sample_stack_user = size;
	if (more_fields & PERF_SAMPLE_REGS_INTR)
		attr.sample_regs_intr = SIX_REGS;
	return attr;
}

/* Returns the size of the dump. */
static __u64 expect_dump(struct __test_metadata *_metadata)
{
	ring_expect_one_sample(&ring, &record);
	EXPECT_GE(VALUE(&record, CODE_PAGE_SIZE), getpagesize());
	EXPECT_EQ(VALUE(&record, CODE_PAGE_SIZE) % getpagesize(), 0);
	return VALUE(&record, STACK_USER);
}

TEST(dump_of_size_zero)
{
	ring_open(_metadata, &ring, stack_attr(0, 0));
	fault_once();
	EXPECT_EQ(expect_dump(_metadata), 0);
}

/* With this much stack in use, only the size of a record limits the dump. */
static void fault_deep_in_stack(void)
{
	char in_use[2 * RECORD_MAX];

	memset(in_use, 0xa5, sizeof(in_use));
	fault_once();
	asm volatile("" : : "r" (in_use) : "memory");
}

TEST(largest_dump_fills_the_record)
{
	ring_open(_metadata, &ring, stack_attr(RECORD_MAX, 0));
	fault_deep_in_stack();
	/* header, size, dyn_size, page size */
	EXPECT_EQ(expect_dump(_metadata), RECORD_MAX - 4 * 8);
}

TEST(largest_dump_leaves_room_for_interrupt_registers)
{
	ring_open(_metadata, &ring, stack_attr(RECORD_MAX, PERF_SAMPLE_REGS_INTR));
	fault_deep_in_stack();
	EXPECT_EQ(expect_dump(_metadata), RECORD_MAX - (4 + 7) * 8);
	EXPECT_NE(VALUE(&record, REGS_INTR), PERF_SAMPLE_REGS_ABI_NONE);
}

TEST(largest_dump_leaves_room_for_aux_size)
{
	ring_open(_metadata, &ring, stack_attr(RECORD_MAX, PERF_SAMPLE_AUX));
	fault_deep_in_stack();
	EXPECT_EQ(expect_dump(_metadata), RECORD_MAX - (4 + 1) * 8);
	EXPECT_EQ(VALUE(&record, AUX), 0);
}

#ifdef __x86_64__
static void touch_with_sp(char *page, unsigned long sp)
{
	asm volatile("xchg %0, %%rsp; movb $1, (%1); xchg %0, %%rsp"
		     : "+&r" (sp) : "r" (page) : "memory");
}

static unsigned long task_size(void)
{
	unsigned long four_levels = (1UL << 47) - 4096, five_levels = (1UL << 56) - 4096;
	void *high = mmap((void *)(1UL << 48), 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return (unsigned long)high > four_levels ? five_levels : four_levels;
}

static __u64 dump_size_at(struct __test_metadata *_metadata, unsigned long sp)
{
	ring_open(_metadata, &ring, stack_attr(8192, 0));
	fault_in(touch_with_sp, sp);
	return expect_dump(_metadata);
}

TEST(stack_pointer_of_zero)
{
	EXPECT_EQ(dump_size_at(_metadata, 0), 0);
}

TEST(stack_pointer_above_user_space)
{
	EXPECT_EQ(dump_size_at(_metadata, -4096UL), 0);
}

TEST(unaligned_stack_pointer_near_the_top)
{
	EXPECT_EQ(dump_size_at(_metadata, task_size() - 1003), 1000);
}

TEST(stack_pointer_less_than_a_word_from_the_top)
{
	EXPECT_EQ(dump_size_at(_metadata, task_size() - 4), 0);
}
#endif

TEST_HARNESS_MAIN
