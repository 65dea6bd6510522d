// SPDX-License-Identifier: GPL-2.0
/*
 * Put made-up events through the join, and compare what comes out, as text:
 *
 *	TIME(FRAMES/REGISTER/STACK)	a sample, with K and U for context markers
 *	TIME				any other event
 *
 * The user state of id N is the frames N1 and N2, the register N3, and a stack
 * whose words hold N and their offset.
 */
#include <byteswap.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <internal/evlist.h>
#include <linux/kernel.h>

#include "debug.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "memswap.h"
#include "sample.h"
#include "strbuf.h"
#include "tests.h"
#include "user-data/join.h"

#define KERNEL_IP	9
#define MAX_STACK	(256 << 10)
#define CHUNK		(32 << 10)
#define RAW_DATA	"abcdefghijkl"
#define MORE		PERF_USER_DATA_MORE
#define TRUNCATED	PERF_USER_DATA_TRUNCATED

/* The ids of the events: two with user_data, and one with defer_callchain. */
enum { MAIN = 1, OTHER, COOKIE };

static struct fixture {
	struct evlist *evlist;
	struct user_join *join;
	struct strbuf out;
	bool swap;
	u64 time;
	size_t peak_bytes;
	/* The event that is being built. */
	size_t nr;
	u64 words[PERF_SAMPLE_MAX_SIZE / sizeof(u64)];
} t;

static u64 stack_word(u64 id, u64 offset)
{
	return id << 32 | offset;
}

static void describe_sample(const struct perf_sample *sample)
{
	const u64 *stack = (u64 *)sample->user_stack.data;
	u64 reg = sample->user_regs && sample->user_regs->abi ? sample->user_regs->regs[0] : 0;

	strbuf_addch(&t.out, '(');
	for (u64 i = 0; i < sample->callchain->nr; i++) {
		u64 ip = sample->callchain->ips[i];

		if (ip == PERF_CONTEXT_KERNEL || ip == PERF_CONTEXT_USER)
			strbuf_addch(&t.out, ip == PERF_CONTEXT_USER ? 'U' : 'K');
		else
			strbuf_addf(&t.out, "%llu,", (unsigned long long)ip);
	}
	strbuf_addf(&t.out, "/%d/%d)", (int)reg, (int)sample->user_stack.size);

	for (u64 i = 0; i < sample->user_stack.size / sizeof(u64); i++) {
		if (stack[i] != stack_word(reg / 10, i * sizeof(u64))) {
			strbuf_addstr(&t.out, "bad stack");
			break;
		}
	}

	if (sample->raw_size != strlen(RAW_DATA) || sample->weight != sample->time ||
	    memcmp(sample->raw_data, RAW_DATA, sample->raw_size) ||
	    (sample->misc & PERF_RECORD_MISC_USER_DATA))
		strbuf_addstr(&t.out, "bad fields");
}

static int describe(void *arg __maybe_unused, const struct join_event *joined)
{
	struct perf_sample sample;

	if (evlist__parse_sample(t.evlist, joined->event, &sample)) {
		strbuf_addf(&t.out, "error at %d ", (int)joined->file_offset);
		return 0;
	}

	join_event__complete_sample(joined, &sample);
	strbuf_addf(&t.out, "%d", (int)sample.time);
	if (joined->event->header.type == PERF_RECORD_SAMPLE)
		describe_sample(&sample);
	strbuf_addch(&t.out, ' ');

	perf_sample__exit(&sample);
	return 0;
}

static int add_evsel(u64 id)
{
	struct perf_event_attr attr = {
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_WEIGHT,
		.sample_id_all = 1,
		.inherit = 1,
		.sample_max_stack = id == OTHER ? 2 : 0,
		.defer_callchain = id == COOKIE,
		.user_data = id != COOKIE,
		.sample_regs_user = 1,
		.sample_stack_user = MAX_STACK,
	};
	struct evsel *evsel;

	if (attr.user_data)
		attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
				    PERF_SAMPLE_USER_DATA_ID;

	evsel = evsel__new(&attr);
	if (!evsel)
		return -ENOMEM;

	evsel->needs_swap = t.swap;
	evlist__add(t.evlist, evsel);
	if (perf_evsel__alloc_id(&evsel->core, 1, 1))
		return -ENOMEM;

	perf_evlist__id_add(evlist__core(t.evlist), &evsel->core, 0, 0, id);
	return 0;
}

static bool start_with(struct user_join_options options, bool swap)
{
	options.deliver = describe;
	t = (struct fixture){ .swap = swap, .evlist = evlist__new() };
	t.join = user_join__new(&options);

	return t.evlist && t.join && !strbuf_init(&t.out, 1024) && !strbuf_setlen(&t.out, 0) &&
	       !add_evsel(MAIN) && !add_evsel(OTHER) && !add_evsel(COOKIE);
}

#define START(...) \
	TEST_ASSERT_VAL("no memory", start_with((struct user_join_options){ __VA_ARGS__ }, false))

static void word(u64 value)
{
	t.words[++t.nr] = value;
}

/* Add pid and tid as the reader delivers them: byte-swapped as one u64 in a cross-endian file. */
static void tid_word(u32 tid)
{
	u32 pair[2] = { t.swap ? bswap_32(1) : 1, t.swap ? bswap_32(tid) : tid };
	u64 value;

	memcpy(&value, pair, sizeof(value));
	word(t.swap ? bswap_64(value) : value);
}

static void raw_words(void)
{
	struct { u32 size; char data[12]; } raw = { .size = t.swap ? bswap_32(12) : 12 };

	memcpy(raw.data, RAW_DATA, sizeof(raw.data));
	if (t.swap)
		mem_bswap_64(&raw, sizeof(raw));
	memcpy(&t.words[t.nr + 1], &raw, sizeof(raw));
	t.nr += sizeof(raw) / sizeof(u64);
}

/* An event's time and file offset are both its sequence number. Its buffer is then reused. */
static void push(u32 type, u16 misc)
{
	struct join_event in = { .event = (union perf_event *)t.words, .file_offset = ++t.time };

	in.event->header = (struct perf_event_header){ type, misc, (1 + t.nr) * sizeof(u64) };
	if (user_join__push(t.join, t.evlist, &in))
		strbuf_addstr(&t.out, "refused ");

	t.peak_bytes = max(t.peak_bytes, user_join__bytes(t.join));
	memset(t.words, 0xee, (1 + t.nr) * sizeof(u64));
	t.nr = 0;
}

static void push_with_sample_id(u32 type, u64 event, u32 tid)
{
	tid_word(tid);
	word(t.time + 1);
	word(event);
	push(type, 0);
}

static void sample(u64 event, u32 tid, u64 id)
{
	word(event);
	tid_word(tid);
	word(t.time + 1);
	word(event == COOKIE ? 4 : 2);
	word(PERF_CONTEXT_KERNEL);
	word(KERNEL_IP);
	if (event == COOKIE) {
		word(PERF_CONTEXT_USER_DEFERRED);
		word(id);
	}
	raw_words();
	if (event != COOKIE) {
		word(PERF_SAMPLE_REGS_ABI_NONE);
		word(0);
	}
	word(t.time + 1);
	if (event != COOKIE)
		word(id);
	push(PERF_RECORD_SAMPLE, id && event != COOKIE ? PERF_RECORD_MISC_USER_DATA : 0);
}

static void frame_words(u64 id)
{
	word(2);
	word(id * 10 + 1);
	word(id * 10 + 2);
}

static void chunk_words(u64 id, u64 offset, u64 size, u64 flags)
{
	word(id);
	word(PERF_SAMPLE_STACK_USER | (offset ? 0 : PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER));
	word(flags);
	if (!offset) {
		frame_words(id);
		word(PERF_SAMPLE_REGS_ABI_64);
		word(1);
		word(id * 10 + 3);
	}
	word(offset);
	word(size);
	for (u64 pos = 0; pos < size; pos += sizeof(u64))
		word(stack_word(id, offset + pos));
}

static void chunk(u64 event, u32 tid, u64 id, u64 offset, u64 size, u64 flags)
{
	chunk_words(id, offset, size, flags);
	push_with_sample_id(PERF_RECORD_USER_DATA, event, tid);
}

static void record(u32 tid, u64 id)
{
	chunk(MAIN, tid, id, 0, 16, 0);
}

static void deferred_callchain(u32 tid, u64 id)
{
	word(id);
	frame_words(id);
	push_with_sample_id(PERF_RECORD_CALLCHAIN_DEFERRED, MAIN, tid);
}

/* COMM, EXIT or LOST. Zeroes will do for all but the tid. */
static void sideband(u32 type, u32 tid)
{
	word(0);
	word((u64)tid << 32 | tid);
	word(0);
	push_with_sample_id(type, MAIN, tid);
}

/* Compare what has come out since the last call. */
static bool came_out(const char *expected)
{
	bool same = !strcmp(t.out.buf, expected);

	if (!same)
		pr_debug("expected '%s', got '%.400s'\n", expected, t.out.buf);
	strbuf_setlen(&t.out, 0);
	return same;
}

#define EXPECT(text)	TEST_ASSERT_VAL("wrong events", came_out(text))

static bool finish(const char *expected, struct user_join_stats mishaps)
{
	bool good = !user_join__finish(t.join) && (!expected || came_out(expected));

	for (int i = 0; i < USER_JOIN__NR_MISHAPS; i++) {
		int samples = user_join__stats(t.join)->samples[i];

		if (samples != (int)mishaps.samples[i]) {
			pr_debug("mishap %d: %d samples\n", i, samples);
			good = false;
		}
	}

	good = good && !user_join__bytes(t.join);
	user_join__delete(t.join);
	evlist__put(t.evlist);
	strbuf_release(&t.out);
	return good;
}

/* Check the events that come out at the end of the file, and the final statistics. */
#define FINISH(text, ...) \
	(finish(text, (struct user_join_stats){ { __VA_ARGS__ } }) ? TEST_OK : TEST_FAIL)

static int test__order(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	START();
	sample(MAIN, 1, 0);
	EXPECT("1(K9,/0/0) ");

	sample(MAIN, 1, 5);
	sideband(PERF_RECORD_LOST, 1);
	sample(MAIN, 2, 6);
	record(2, 6);
	sample(MAIN, 1, 5);
	EXPECT("");

	record(1, 5);
	EXPECT("2(K9,U51,52,/53/16) 3 4(K9,U61,62,/63/16) 6(K9,U51,52,/53/16) ");
	return FINISH("");
}

static int test__late(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	START();
	chunk(MAIN, 1, 5, 0, 16, MORE);
	sample(MAIN, 1, 5);
	EXPECT("");

	chunk(MAIN, 1, 5, 16, 8, 0);
	sample(MAIN, 1, 5);
	EXPECT("2(K9,U51,52,/53/24) 4(K9,U51,52,/53/24) ");
	return FINISH("");
}

static int test__lost_record(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	START();
	/* A sample must not match its thread's previous or next record, or another thread's. */
	record(1, 4);
	sample(MAIN, 1, 5);
	record(2, 5);
	sample(MAIN, 1, 6);
	EXPECT("2(K9,/0/0) ");

	sideband(PERF_RECORD_EXIT, 1);
	EXPECT("4(K9,/0/0) 5 ");

	sample(MAIN, 3, 7);
	sideband(PERF_RECORD_COMM, 3);
	return FINISH("6(K9,/0/0) 7 ", [USER_JOIN__LOST] = 2, [USER_JOIN__UNFINISHED] = 1);
}

static int test__lost_chunk(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	START();
	sample(MAIN, 1, 5);
	chunk(MAIN, 1, 5, 0, 16, MORE);
	chunk(MAIN, 1, 5, 32, 16, 0);
	sample(MAIN, 1, 6);
	EXPECT("1(K9,U51,52,/53/16) ");

	/* Without its beginning, a stack is of no use. */
	chunk(MAIN, 1, 6, 16, 16, 0);
	sample(MAIN, 1, 7);
	EXPECT("4(K9,/0/0) ");

	/* A complete copy for a second CPU replaces the incomplete first one. */
	chunk(MAIN, 1, 7, 0, 16, MORE);
	chunk(MAIN, 1, 7, 0, 24, MORE);
	chunk(MAIN, 1, 7, 24, 8, 0);
	EXPECT("6(K9,U71,72,/73/32) ");
	return FINISH("", [USER_JOIN__CUT_BY_LOSS] = 1, [USER_JOIN__LOST] = 1);
}

static int test__long_stack(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	START();
	sample(MAIN, 1, 5);
	for (int offset = 0; offset < MAX_STACK; offset += CHUNK)
		chunk(MAIN, 1, 5, offset, CHUNK, offset + CHUNK < MAX_STACK ? MORE : TRUNCATED);
	EXPECT("1(K9,U51,52,/53/262144) ");

	sample(MAIN, 1, 6);
	chunk(MAIN, 1, 6, 0, 16, MORE);
	chunk(MAIN, 1, 6, 16, 0, TRUNCATED);
	EXPECT("10(K9,U61,62,/63/16) ");
	return FINISH("", [USER_JOIN__CUT_BY_SIZE] = 1, [USER_JOIN__CUT_BY_FAULT] = 1);
}

static int test__own_event(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	START();
	sample(OTHER, 1, 5);
	sample(COOKIE, 1, 5);
	sample(MAIN, 1, 5);
	record(1, 5);
	EXPECT("");

	/* OTHER has a limit of two frames. */
	chunk(OTHER, 1, 5, 0, 8, 0);
	EXPECT("1(K9,U51,/53/8) ");
	deferred_callchain(1, 5);
	EXPECT("2(K9,U51,52,/0/0) 3(K9,U51,52,/53/16) ");

	/* The cookie must not stay behind as a frame. */
	sample(COOKIE, 1, 6);
	return FINISH("7(K9,/0/0) ", [USER_JOIN__CUT_BY_DEPTH] = 1, [USER_JOIN__UNFINISHED] = 1);
}

static int test__exec(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	START();
	sample(MAIN, 1, 5);
	record(1, 5);
	sideband(PERF_RECORD_COMM, 1);
	sample(MAIN, 1, 5);
	sample(MAIN, 1, 6);
	record(1, 6);
	EXPECT("1(K9,U51,52,/53/16) 3 4(K9,U51,52,/53/16) 5(K9,U61,62,/63/16) ");
	return FINISH("");
}

static int test__memory(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	const size_t limit = 64 << 10;

	/* One thread sleeps while many others come and go, without their EXIT. */
	START(.max_bytes = limit);
	sample(MAIN, 1, 5);
	for (u32 tid = 2; tid < 50000; tid++) {
		sample(MAIN, tid, 6);
		chunk(MAIN, tid, 6, 0, 256, 0);
	}
	TEST_ASSERT_VAL("held up", !strncmp(t.out.buf, "2(K9,U61,62,/63/256) 4(", 23));
	TEST_ASSERT_VAL("in order", !user_join__in_order(t.join));
	TEST_ASSERT_VAL("too much memory", t.peak_bytes < 2 * limit + 4096);
	strbuf_setlen(&t.out, 0);

	record(1, 5);
	EXPECT("1(K9,U51,52,/53/16) ");
	TEST_ASSERT_VAL("out of order", user_join__in_order(t.join));
	return FINISH("", [USER_JOIN__OUT_OF_ORDER] = 1);
}

static int test__all_asleep(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	const int threads = 50000, limit = 64 << 10;
	int given_up = 0;

	START(.max_bytes = limit, .unordered = true);
	for (int tid = 1; tid <= threads; tid++)
		sample(MAIN, tid, 5);
	for (char *pos = t.out.buf; (pos = strchr(pos, ' ')); pos++)
		given_up++;
	TEST_ASSERT_VAL("too much memory", t.peak_bytes <= (size_t)limit);
	strbuf_setlen(&t.out, 0);

	sideband(PERF_RECORD_COMM, 1);
	record(threads, 5);
	EXPECT("50001 50000(K9,U51,52,/53/16) ");
	return FINISH(NULL, [USER_JOIN__NO_MEMORY] = given_up,
		      [USER_JOIN__UNFINISHED] = threads - 1 - given_up);
}

static int test__byte_swap(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	TEST_ASSERT_VAL("no memory", start_with((struct user_join_options){}, /*swap=*/true));
	sample(MAIN, 1, 0);
	sample(MAIN, 1, 5);
	sample(COOKIE, 2, 6);
	deferred_callchain(2, 6);
	record(1, 5);
	EXPECT("1(K9,/0/0) 2(K9,U51,52,/53/16) 3(K9,U61,62,/0/0) ");
	return FINISH("");
}

static int test__corrupt(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	/* Which word of a first chunk gets which value. */
	static const struct { int word; u64 value; } damage[] = {
		{ 1, 0 }, { 2, 0 }, { 2, PERF_SAMPLE_RAW }, { 3, 4 }, { 4, 3 }, { 4, 1ULL << 61 },
		{ 7, 0 }, { 8, 2 }, { 10, 4 }, { 10, -8ULL }, { 11, 8 }, { 11, 24 }, { 11, -1ULL },
	};
	char expected[32];

	START();
	for (size_t i = 0; i < ARRAY_SIZE(damage) + 13; i++) {
		chunk_words(5, 0, 16, 0);
		if (i < ARRAY_SIZE(damage))
			t.words[damage[i].word] = damage[i].value;
		else
			t.nr = i - ARRAY_SIZE(damage);
		push_with_sample_id(PERF_RECORD_USER_DATA, MAIN, 1);

		snprintf(expected, sizeof(expected), "error at %zu ", i + 1);
		EXPECT(expected);
	}

	word(5);
	word(100);
	push_with_sample_id(PERF_RECORD_CALLCHAIN_DEFERRED, MAIN, 1);
	return FINISH("error at 27 ");
}

static struct test_case tests__user_join[] = {
	TEST_CASE("Time order", order),
	TEST_CASE("Late sample", late),
	TEST_CASE("Lost record", lost_record),
	TEST_CASE("Lost chunk", lost_chunk),
	TEST_CASE("Long stack", long_stack),
	TEST_CASE("Own event", own_event),
	TEST_CASE("Exec", exec),
	TEST_CASE("Memory limit", memory),
	TEST_CASE("All threads asleep", all_asleep),
	TEST_CASE("Byte swap", byte_swap),
	TEST_CASE("Corrupt records", corrupt),
	{ .name = NULL, }
};

struct test_suite suite__user_join = {
	.desc = "Join deferred user data",
	.test_cases = tests__user_join,
};
