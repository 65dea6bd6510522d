// SPDX-License-Identifier: GPL-2.0
/* Read the record of what an off-CPU recording has missed, in either byte order. */
#include <byteswap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/err.h>
#include <linux/kernel.h>

#include "data.h"
#include "debug.h"
#include "event.h"
#include "header.h"
#include "off-cpu/format/misses.h"
#include "session.h"
#include "tests.h"
#include "tool.h"

#define MAGIC		0x32454c4946524550ULL
#define ID		7
#define SLEEPS		0x0102030405060708ULL
#define MAX_FRAMES	127
#define COMPLETE_FROM	0x1112131415161718ULL

static bool foreign;

static void put(FILE *file, u64 value, size_t size)
{
	u16 half = foreign ? bswap_16(value) : value;
	u32 word = foreign ? bswap_32(value) : value;
	u64 whole = foreign ? bswap_64(value) : value;

	fwrite(size == 2 ? (void *)&half : size == 4 ? (void *)&word : &whole, size, 1, file);
}

static void put_header(FILE *file, u32 type, size_t words)
{
	put(file, type, 4);
	put(file, 0, 2);
	put(file, (1 + words) * sizeof(u64), 2);
}

/* The header of a pipe, and an event whose attributes are all 0. */
static void put_start(FILE *file)
{
	put(file, MAGIC, 8);
	put(file, 2 * sizeof(u64), 8);
	put_header(file, PERF_RECORD_HEADER_ATTR, sizeof(struct perf_event_attr) / sizeof(u64) + 1);
	put(file, 0, 4);
	put(file, sizeof(struct perf_event_attr), 4);
	for (size_t i = 1; i < sizeof(struct perf_event_attr) / sizeof(u64); i++)
		put(file, 0, 8);
	put(file, ID, 8);
}

/* Write a record that claims @nr entries but has @present. This layout is the file format. */
static void put_misses(FILE *file, u64 nr, u64 present)
{
	put_header(file, PERF_RECORD_EVENT_UPDATE, 6 + 2 * present);
	put(file, 4, 8);
	put(file, ID, 8);
	put(file, SLEEPS, 8);
	put(file, MAX_FRAMES, 8);
	put(file, COMPLETE_FROM, 8);
	put(file, nr, 8);
	for (u64 kind = 0; kind < present; kind++) {
		put(file, 100 + kind, 8);
		put(file, 1000 + kind, 8);
	}
}

/* Read a file with a valid record of three entries, followed by one made from @nr and @present. */
static int read_file(struct off_cpu_misses *misses, u64 nr, u64 present)
{
	char path[] = "/tmp/perf-test-off-cpu-XXXXXX";
	struct perf_data data = { .path = path, .mode = PERF_DATA_MODE_READ };
	FILE *file = fdopen(mkstemp(path), "w");
	struct perf_session *session;
	struct perf_tool tool;
	int err;

	if (!file)
		return -1;

	put_start(file);
	put_misses(file, 3, 3);
	put_misses(file, nr, present);
	fclose(file);

	perf_tool__init(&tool, /*ordered_events=*/false);
	tool.attr = perf_event__process_attr;
	tool.event_update = perf_event__process_event_update;
	session = perf_session__new(&data, &tool);
	unlink(path);
	if (IS_ERR(session))
		return -1;

	err = perf_session__process_events(session);
	*misses = session->off_cpu_misses;
	perf_session__delete(session);
	return err;
}

/* Whether @misses has the first @nr kinds of put_misses(), and no others. */
static bool has_kinds(const struct off_cpu_misses *misses, u64 nr)
{
	for (u64 kind = 0; kind < OFF_CPU_NR_MISSES; kind++) {
		if (misses->of[kind].count != (kind < nr ? 100 + kind : 0) ||
		    misses->of[kind].ns != (kind < nr ? 1000 + kind : 0))
			return false;
	}
	return misses->sleeps == SLEEPS && misses->max_frames == MAX_FRAMES &&
	       misses->complete_from == COMPLETE_FROM;
}

static int check_files(void)
{
	const u64 nr = OFF_CPU_NR_MISSES;
	struct off_cpu_misses misses;

	TEST_ASSERT_VAL("refused", !read_file(&misses, nr, nr));
	TEST_ASSERT_VAL("all kinds", has_kinds(&misses, nr) && !misses.unknown.count);

	TEST_ASSERT_VAL("refused with fewer kinds", !read_file(&misses, 2, 2));
	TEST_ASSERT_VAL("only the last record counts", has_kinds(&misses, 2));

	TEST_ASSERT_VAL("refused with more kinds", !read_file(&misses, nr + 2, nr + 2));
	TEST_ASSERT_VAL("the known kinds", has_kinds(&misses, nr));
	TEST_ASSERT_VAL("the unknown kinds",
			misses.unknown.count == 201 + 2 * nr && misses.unknown.ns == 2001 + 2 * nr);

	TEST_ASSERT_VAL("refused with more words", !read_file(&misses, 1, 2));
	TEST_ASSERT_VAL("the words after the entries", has_kinds(&misses, 1));

	TEST_ASSERT_VAL("refused when cut", !read_file(&misses, 5, 4));
	TEST_ASSERT_VAL("the record before the cut one", has_kinds(&misses, 3));

	TEST_ASSERT_VAL("refused with an overflow", !read_file(&misses, 1ULL << 60, 4));
	TEST_ASSERT_VAL("the record before the overflow", has_kinds(&misses, 3));
	return TEST_OK;
}

static int check_share(void)
{
	struct off_cpu_misses earlier = { .of = { { 2, 30 }, { 5, 50 } }, .sleeps = 10 };
	struct off_cpu_misses share = { .of = { { 7, 100 }, { 4, 40 } }, .sleeps = 25 }, parsed;
	union perf_event *event;
	int err;

	share.max_frames = MAX_FRAMES;
	share.complete_from = COMPLETE_FROM;
	off_cpu_misses__subtract(&share, &earlier);
	TEST_ASSERT_VAL("share",
			share.sleeps == 15 && share.of[0].count == 5 && share.of[0].ns == 70);
	TEST_ASSERT_VAL("a counter that went back", !share.of[1].count && !share.of[1].ns);

	event = off_cpu_misses__new_event(&share, ID);
	TEST_ASSERT_VAL("no memory", event);
	err = off_cpu_misses__parse(&parsed, event);
	free(event);
	TEST_ASSERT_VAL("written and read", !err && !memcmp(&parsed, &share, sizeof(share)));
	return TEST_OK;
}

static int test__off_cpu_misses(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	int err = check_share();

	for (int other = 0; !err && other <= 1; other++) {
		foreign = other;
		err = check_files();
	}
	return err;
}

DEFINE_SUITE("Off-CPU record of misses", off_cpu_misses);
