// SPDX-License-Identifier: GPL-2.0
/*
 * With a BPF filter a sample is prepared twice, and the filter runs in between.
 * Neither may change what is written.
 */
#define _GNU_SOURCE

#include <stddef.h>

#include <linux/bpf_perf_event.h>

#include "../../../include/linux/filter.h"
#include "user_data.h"

enum verdict { REJECT, ACCEPT };

/* A filter's memory, which the test reads afterwards. */
struct scratch {
	__u64 result;
	__u64 data[8192];
};

#define LOAD_DATA(reg)	BPF_LD_MAP_VALUE(reg, scratch_fd, offsetof(struct scratch, data))
#define DO_NOTHING	BPF_MOV64_IMM(BPF_REG_0, 0)

#define UNSET		0x5a5a5a5a

static struct record record, twin;
static struct scratch scratch;
static struct ring ring;
static int scratch_fd;

static int map_create(struct __test_metadata *_metadata, __u32 type, __u32 value_size)
{
	union bpf_attr attr = {
		.map_type = type, .key_size = 4, .value_size = value_size, .max_entries = 1,
	};
	int fd = syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr));

	skip_if_unavailable(_metadata, fd, "BPF_MAP_CREATE");
	return fd;
}

static void map_access(struct __test_metadata *_metadata, int cmd, int fd, void *value)
{
	__u32 key = 0;
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_fd = fd;
	attr.key = (uintptr_t)&key;
	attr.value = (uintptr_t)value;
	ASSERT_EQ(syscall(SYS_bpf, cmd, &attr, sizeof(attr)), 0);
}

static void scratch_create(struct __test_metadata *_metadata)
{
	scratch_fd = map_create(_metadata, BPF_MAP_TYPE_ARRAY, sizeof(scratch));
	scratch.result = UNSET;
	map_access(_metadata, BPF_MAP_UPDATE_ELEM, scratch_fd, &scratch);
}

static __s64 filter_result(struct __test_metadata *_metadata)
{
	map_access(_metadata, BPF_MAP_LOOKUP_ELEM, scratch_fd, &scratch);
	return scratch.result;
}

static void attach_filter(struct __test_metadata *_metadata, const struct bpf_insn *insns, int nr)
{
	union bpf_attr attr;
	int fd;

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_PERF_EVENT;
	attr.insns = (uintptr_t)insns;
	attr.insn_cnt = nr;
	attr.license = (uintptr_t)"GPL";
	fd = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
	skip_if_unavailable(_metadata, fd, "BPF_PROG_LOAD");
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_SET_BPF, fd), 0);
	close(fd);
}

/* Filter @ring: run the instructions, keep r0 as the result, and give @verdict. */
#define SET_FILTER(verdict, ...)						\
	do {									\
		scratch_create(_metadata);					\
		const struct bpf_insn insns[] = {				\
			__VA_ARGS__,						\
			BPF_LD_MAP_VALUE(BPF_REG_1, scratch_fd, 0),		\
			BPF_STX_MEM(BPF_DW, BPF_REG_1, BPF_REG_0, 0),		\
			BPF_MOV64_IMM(BPF_REG_0, verdict),			\
			BPF_EXIT_INSN(),					\
		};								\
		attach_filter(_metadata, insns, ARRAY_SIZE(insns));		\
	} while (0)

/* Check the fields that must differ between two events, and blank them. */
static void blank_own_fields(struct __test_metadata *_metadata, struct ring *from,
			     struct record *sample)
{
	struct field ids[] = {
		FIELD(sample, IDENTIFIER), FIELD(sample, ID), FIELD(sample, STREAM_ID),
	};

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		if (!ids[i].nr)
			continue;
		EXPECT_EQ(ids[i].word[0], from->id);
		ids[i].word[0] = 0;
	}
	if (FIELD(sample, TIME).nr) {
		EXPECT_NE(VALUE(sample, TIME), 0);
		VALUE(sample, TIME) = 0;
	}
}

static void compare_with_unfiltered(struct __test_metadata *_metadata, __u64 sample_type)
{
	struct perf_event_attr attr = fault_attr(sample_type);
	struct ring unfiltered;

	attr.sample_regs_user = SIX_REGS;
	attr.sample_regs_intr = SIX_REGS;
	attr.sample_stack_user = 512;
	ring_open(_metadata, &unfiltered, attr);
	ring_open(_metadata, &ring, attr);
	SET_FILTER(ACCEPT, DO_NOTHING);
	fault_once();
	ASSERT_NE(filter_result(_metadata), UNSET);

	ring_expect_one_sample(&ring, &record);
	ring_expect_one_sample(&unfiltered, &twin);
	blank_own_fields(_metadata, &ring, &record);
	blank_own_fields(_metadata, &unfiltered, &twin);
	EXPECT_EQ(memcmp(&record, &twin, offsetof(struct record, fields)), 0)
		TH_LOG("with sample_type %#llx", sample_type);

	ring_close(&ring);
	ring_close(&unfiltered);
	close(scratch_fd);
}

TEST(preparing_twice_changes_nothing)
{
	/* Software events have no branch stack, and only one kind of weight at a time. */
	const __u64 types = (PERF_SAMPLE_MAX - 1) & ~PERF_SAMPLE_BRANCH_STACK;
	const __u64 together = types & ~PERF_SAMPLE_WEIGHT;

	compare_with_unfiltered(_metadata, together);
	for (__u64 bit = 1; bit < PERF_SAMPLE_MAX; bit <<= 1) {
		if (!(types & bit))
			continue;
		compare_with_unfiltered(_metadata, bit);
		/* Some fields are worked out from others that may be absent. */
		compare_with_unfiltered(_metadata, together & ~bit);
	}
}

static void open_with_callchain(struct __test_metadata *_metadata)
{
	struct perf_event_attr attr = fault_attr(PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN);

	attr.sample_max_stack = 1;
	ring_open(_metadata, &ring, attr);
}

static void expect_own_callchain(struct __test_metadata *_metadata)
{
	ring_expect_one_sample(&ring, &record);
	ASSERT_EQ(VALUE(&record, CALLCHAIN), 2);
	EXPECT_EQ(FIELD(&record, CALLCHAIN).word[1], PERF_CONTEXT_USER);
	EXPECT_EQ(FIELD(&record, CALLCHAIN).word[2], VALUE(&record, IP));
}

TEST(callchain_survives_get_task_stack)
{
	open_with_callchain(_metadata);
	SET_FILTER(ACCEPT,
		   BPF_EMIT_CALL(BPF_FUNC_get_current_task_btf),
		   BPF_MOV64_REG(BPF_REG_1, BPF_REG_0),
		   LOAD_DATA(BPF_REG_2),
		   BPF_MOV64_IMM(BPF_REG_3, 512),
		   BPF_MOV64_IMM(BPF_REG_4, 0),
		   BPF_EMIT_CALL(BPF_FUNC_get_task_stack));
	fault_once();

	expect_own_callchain(_metadata);
	/* The helper still works, and its stack is the longer. */
	EXPECT_GT(filter_result(_metadata), 16);
	EXPECT_LE(filter_result(_metadata), 512);
}

/* Have the filter of @ring send @size bytes to a new event, @output. */
static void output_from_filter(struct __test_metadata *_metadata, struct ring *output,
			       __u64 sample_type, int size)
{
	struct perf_event_attr attr = fault_attr(sample_type);
	int events = map_create(_metadata, BPF_MAP_TYPE_PERF_EVENT_ARRAY, sizeof(int));

	attr.config = PERF_COUNT_SW_BPF_OUTPUT;
	attr.read_format = PERF_FORMAT_LOST;
	attr.exclude_callchain_user = 1;
	ring_open(_metadata, output, attr);
	map_access(_metadata, BPF_MAP_UPDATE_ELEM, events, &output->fd);
	SET_FILTER(ACCEPT,
		   BPF_LD_MAP_FD(BPF_REG_2, events),
		   BPF_MOV64_IMM(BPF_REG_3, 0),
		   LOAD_DATA(BPF_REG_4),
		   BPF_MOV64_IMM(BPF_REG_5, size),
		   BPF_EMIT_CALL(BPF_FUNC_perf_event_output));
}

TEST(callchain_survives_output_to_another_event)
{
	struct ring output;

	open_with_callchain(_metadata);
	output_from_filter(_metadata, &output, PERF_SAMPLE_CALLCHAIN, 4);
	fault_once();

	expect_own_callchain(_metadata);
	ring_expect_one_sample(&output, &record);
	EXPECT_EQ(VALUE(&record, CALLCHAIN), 0);
}

#define LARGEST_PAYLOAD	(RECORD_MAX - sizeof(struct perf_event_header) - sizeof(__u32))

TEST(largest_payload_is_written)
{
	struct ring output;

	ring_open(_metadata, &ring, fault_attr(0));
	output_from_filter(_metadata, &output, PERF_SAMPLE_RAW, LARGEST_PAYLOAD);
	fault_once();

	EXPECT_EQ(filter_result(_metadata), 0);
	ring_expect_one_sample(&output, &record);
	EXPECT_EQ(record.header.size, RECORD_MAX);
}

TEST(larger_payload_is_counted_as_lost)
{
	struct { __u64 value, lost; } count;
	struct ring output;

	ring_open(_metadata, &ring, fault_attr(0));
	output_from_filter(_metadata, &output, PERF_SAMPLE_RAW, LARGEST_PAYLOAD + 1);
	fault_once();

	EXPECT_EQ(filter_result(_metadata), -EMSGSIZE);
	ring_expect_empty(&output);
	ASSERT_EQ(read(output.fd, &count, sizeof(count)), sizeof(count));
	EXPECT_EQ(count.lost, 1);
}

/* Fails only if the stack is not zeroed, e.g. with CONFIG_INIT_STACK_ALL_PATTERN. */
TEST(address_is_zero_if_there_is_none)
{
	struct perf_event_attr attr = fault_attr(0);

	attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	attr.exclude_kernel = 0;
	attr.disabled = 0;
	ring_open(_metadata, &ring, attr);
	SET_FILTER(REJECT,
		   BPF_LDX_MEM(BPF_DW, BPF_REG_0, BPF_REG_1,
			       offsetof(struct bpf_perf_event_data, addr)));
	while (filter_result(_metadata) == UNSET)
		usleep(1000);

	EXPECT_EQ(filter_result(_metadata), 0);
}

static void open_deferred(struct __test_metadata *_metadata)
{
	struct perf_event_attr attr = fault_attr(PERF_SAMPLE_CALLCHAIN);

	attr.defer_callchain = 1;
	attr.defer_output = 1;
	ring_open(_metadata, &ring, attr);

	/* Architectures without deferred unwinding ignore the bit. */
	fault_once();
	ring_expect(&ring, &record, PERF_RECORD_SAMPLE);
	if (FIELD(&record, CALLCHAIN).word[1] != PERF_CONTEXT_USER_DEFERRED)
		SKIP(exit(KSFT_SKIP), "no deferred callchains");
	ring_expect(&ring, &record, PERF_RECORD_CALLCHAIN_DEFERRED);
}

TEST(accepted_sample_gets_its_deferred_callchain)
{
	__u64 cookie = 0;

	open_deferred(_metadata);
	SET_FILTER(ACCEPT, DO_NOTHING);

	for (int i = 0; i < 2; i++) {
		fault_once();
		ring_expect(&ring, &record, PERF_RECORD_SAMPLE);
		ASSERT_EQ(VALUE(&record, CALLCHAIN), 2);
		EXPECT_NE(FIELD(&record, CALLCHAIN).word[2], cookie);
		cookie = FIELD(&record, CALLCHAIN).word[2];

		ring_expect(&ring, &record, PERF_RECORD_CALLCHAIN_DEFERRED);
		EXPECT_EQ(record.body[0], cookie);
		ring_expect_empty(&ring);
	}
}

/* The size of the stack that a filter gets for a deferred sample in user mode. */
static __s64 deferred_stack_size(struct __test_metadata *_metadata, int flags)
{
	open_deferred(_metadata);
	SET_FILTER(REJECT,
		   LOAD_DATA(BPF_REG_2),
		   BPF_MOV64_IMM(BPF_REG_3, 512),
		   BPF_MOV64_IMM(BPF_REG_4, flags),
		   BPF_EMIT_CALL(BPF_FUNC_get_stack));
	fault_once();
	return filter_result(_metadata);
}

TEST(cookie_is_no_kernel_frame)
{
	EXPECT_EQ(deferred_stack_size(_metadata, 0), 0);
}

TEST(cookie_is_no_user_frame)
{
	EXPECT_EQ(deferred_stack_size(_metadata, BPF_F_USER_STACK), 0);
}

TEST(rejected_sample_gets_no_deferred_callchain)
{
	open_deferred(_metadata);
	SET_FILTER(REJECT, DO_NOTHING);
	fault_once();
	ring_expect_empty(&ring);
}

TEST(rejected_sample_has_no_user_data)
{
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 64);

	attr.exclude_kernel = 1;
	ring_open(_metadata, &ring, attr);
	SET_FILTER(REJECT, DO_NOTHING);
	fault_once();

	ASSERT_EQ(filter_result(_metadata), 0);
	ring_expect_empty(&ring);
}

TEST(accepted_sample_has_user_data)
{
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 64);
	static struct dump dump;

	attr.exclude_kernel = 1;
	ring_open(_metadata, &ring, attr);
	SET_FILTER(ACCEPT, DO_NOTHING);
	fault_once();

	expect_one_sample_and_dump(&ring, &dump);
	EXPECT_EQ(dump.size, 64);
}

TEST_HARNESS_MAIN
