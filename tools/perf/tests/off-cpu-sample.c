// SPDX-License-Identifier: GPL-2.0
/* Parse off-CPU samples: old ones, corrupt ones, and those of the other byte order. */
#include <byteswap.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "debug.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "memswap.h"
#include "off-cpu/format/payload.h"
#include "off-cpu/read/sample.h"
#include "off_cpu.h"
#include "sample.h"
#include "tests.h"

#define PID	0x01020304
#define TID	0x05060708
#define PERIOD	0x1112131415161718ULL
#define IP	0x2122232425262728ULL
#define CGROUP	0x3132333435363738ULL
#define LENGTH	0x4142434445464748ULL
#define FLAGS	(OFF_CPU_WEIGHTED | OFF_CPU_BEGAN_BEFORE)

struct words {
	size_t nr;
	u64 word[10];
};

/* What follows the ids. */
#define WORDS(...) \
	((struct words){ sizeof((u64[]){ __VA_ARGS__ }) / sizeof(u64), { __VA_ARGS__ } })

static struct evlist *evlist;
static u64 buffer[sizeof(union perf_event) / sizeof(u64)];

static void put32(void **pos, u32 value, bool foreign)
{
	*(u32 *)*pos = foreign ? bswap_32(value) : value;
	*pos += sizeof(value);
}

/* The sample has an empty callchain of its own, and then the raw data. */
static int parse(struct perf_sample *sample, bool foreign, struct words words)
{
	union perf_event *event = (void *)buffer;
	void *pos = &buffer[2];
	int err;

	memset(buffer, 0, sizeof(buffer));
	put32(&pos, (1 + words.nr) * sizeof(u64) + sizeof(u32), foreign);
	put32(&pos, PID, foreign);
	put32(&pos, TID, foreign);
	for (size_t i = 0; i < words.nr; i++, pos += sizeof(u64)) {
		u64 word = foreign ? bswap_64(words.word[i]) : words.word[i];

		memcpy(pos, &word, sizeof(word));
	}

	event->header.type = PERF_RECORD_SAMPLE;
	event->header.misc = PERF_RECORD_MISC_KERNEL;
	event->header.size = pos + sizeof(u32) - (void *)buffer;

	evlist__first(evlist)->needs_swap = foreign;
	if (foreign) {
		mem_bswap_64(&buffer[1], event->header.size - sizeof(event->header));
		off_cpu_sample__swap(evlist, event);
	}

	err = evsel__parse_sample(evlist__first(evlist), event, sample);
	if (!err)
		perf_sample__exit(sample);
	return err;
}

static int check_whole(bool foreign)
{
	struct perf_sample sample;

	TEST_ASSERT_VAL("refused", !parse(&sample, foreign,
					  WORDS(PERIOD, 2, PERF_CONTEXT_KERNEL, IP, CGROUP,
						OFF_CPU_IOWAIT, 1234, LENGTH, FLAGS)));
	TEST_ASSERT_VAL("ids", sample.pid == PID && sample.tid == TID);
	TEST_ASSERT_VAL("period", sample.period == PERIOD);
	TEST_ASSERT_VAL("callchain", sample.callchain->nr == 2 && sample.callchain->ips[1] == IP);
	TEST_ASSERT_VAL("ip", sample.ip == IP && sample.cpumode == PERF_RECORD_MISC_KERNEL);
	TEST_ASSERT_VAL("cgroup", sample.cgroup == CGROUP);
	TEST_ASSERT_VAL("state", sample.wait_state == OFF_CPU_IOWAIT);
	TEST_ASSERT_VAL("runnable", sample.has_runnable && sample.runnable == 1234);
	TEST_ASSERT_VAL("length", sample.has_wait_length && sample.wait_length == LENGTH);
	TEST_ASSERT_VAL("flags", sample.wait_flags == FLAGS);
	return TEST_OK;
}

static int check_sparse(bool foreign)
{
	struct perf_sample sample;

	TEST_ASSERT_VAL("refused with user frames",
			!parse(&sample, foreign, WORDS(PERIOD, 2, PERF_CONTEXT_USER, IP, CGROUP)));
	TEST_ASSERT_VAL("user ip", sample.ip == IP && sample.cpumode == PERF_RECORD_MISC_USER);
	TEST_ASSERT_VAL("no state", !sample.wait_state && !sample.has_runnable);
	TEST_ASSERT_VAL("no length in version 0", !sample.has_wait_length && !sample.wait_flags);

	TEST_ASSERT_VAL("refused without frames",
			!parse(&sample, foreign, WORDS(PERIOD, 1, PERF_CONTEXT_USER, CGROUP)));
	TEST_ASSERT_VAL("no ip", sample.ip == 0 && sample.cgroup == CGROUP);

	TEST_ASSERT_VAL("refused with a new state",
			!parse(&sample, foreign,
			       WORDS(PERIOD, 0, CGROUP, 256 + OFF_CPU_SLEEP, OFF_CPU_NO_RUNNABLE)));
	TEST_ASSERT_VAL("unknown state", !sample.wait_state && !sample.has_runnable);
	TEST_ASSERT_VAL("no length in version 1", !sample.has_wait_length && !sample.wait_flags);

	TEST_ASSERT_VAL("refused without flags",
			!parse(&sample, foreign, WORDS(PERIOD, 0, CGROUP, 0, 1234, LENGTH)));
	TEST_ASSERT_VAL("no length without flags", !sample.has_wait_length && !sample.wait_length);
	return TEST_OK;
}

/* A later version appends words, which have to be ignored. */
static int check_later_version(bool foreign)
{
	struct perf_sample sample;

	TEST_ASSERT_VAL("refused", !parse(&sample, foreign,
					  WORDS(PERIOD, 0, CGROUP, OFF_CPU_STOPPED, 1234, LENGTH,
						FLAGS, 5, 6)));
	TEST_ASSERT_VAL("cgroup", sample.cgroup == CGROUP);
	TEST_ASSERT_VAL("state", sample.wait_state == OFF_CPU_STOPPED && sample.runnable == 1234);
	TEST_ASSERT_VAL("length", sample.wait_length == LENGTH && sample.wait_flags == FLAGS);
	return TEST_OK;
}

static int check_corrupt(bool foreign)
{
	struct perf_sample sample;

	TEST_ASSERT_EQUAL("no callchain", parse(&sample, foreign, WORDS(PERIOD)), -EFAULT);
	TEST_ASSERT_EQUAL("no cgroup", parse(&sample, foreign, WORDS(PERIOD, 1, IP)), -EFAULT);
	TEST_ASSERT_EQUAL("overflow",
			  parse(&sample, foreign, WORDS(PERIOD, 1ULL << 61, IP, CGROUP)), -EFAULT);
	return TEST_OK;
}

/* This layout is the file format, so a change to the builder must not alter it. */
static int check_builder(void)
{
	struct off_cpu_payload payload = {
		.pid = PID,
		.tid = TID,
		.period = PERIOD,
		.cgroup = CGROUP,
		.state = OFF_CPU_IOWAIT,
		.runnable = 1234,
		.length = LENGTH,
		.flags = FLAGS,
	};
	const __u64 after_ids[] = { PERIOD, 1, IP, CGROUP, OFF_CPU_IOWAIT, 1234, LENGTH, 5 };
	__u64 words[OFF_CPU_PAYLOAD_WORDS(1)];
	const u32 ids[] = { PID, TID };

	off_cpu_payload__ips(words)[0] = IP;
	TEST_ASSERT_VAL("size", off_cpu_payload__build(words, 1, &payload) == 5 * sizeof(u64));
	payload.version = 1;
	TEST_ASSERT_VAL("size", off_cpu_payload__build(words, 1, &payload) == 7 * sizeof(u64));
	payload.version = 2;
	TEST_ASSERT_VAL("size", off_cpu_payload__build(words, 1, &payload) == 9 * sizeof(u64));
	TEST_ASSERT_VAL("ids", !memcmp(words, ids, sizeof(ids)));
	TEST_ASSERT_VAL("the rest", !memcmp(words + 1, after_ids, sizeof(after_ids)));
	return TEST_OK;
}

static int test__off_cpu_sample(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
	};
	struct evsel *evsel = evsel__new(&attr);
	int err = check_builder();

	evlist = evlist__new();
	TEST_ASSERT_VAL("no memory", evsel && evlist);

	evsel->name = strdup(OFFCPU_EVENT);
	evsel->core.attr.sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
	evsel->sample_size = 0;
	evlist__add(evlist, evsel);

	for (int foreign = 0; !err && foreign <= 1; foreign++)
		err = check_whole(foreign) ?: check_sparse(foreign) ?: check_corrupt(foreign) ?:
		      check_later_version(foreign);

	evlist__put(evlist);
	return err;
}

DEFINE_SUITE("Off-CPU sample parsing", off_cpu_sample);
