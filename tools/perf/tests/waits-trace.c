// SPDX-License-Identifier: GPL-2.0
/* Write small recordings by hand, and check their timelines. Times are in ms. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "debug.h"
#include "off-cpu/format/payload.h"
#include "tests.h"
#include "waits/path.h"
#include "waits/trace.h"

#define MAX_THREADS	4
#define PATH		(4 << 20)

/* A thread's serial is its index. A cause is such a serial, or this. */
#define TIMER		0

static struct {
	struct waits_model model;
	u32 tids[MAX_THREADS], nr_steps[MAX_THREADS];
	u8 level;
	/* How far the clock of the samples is ahead of that of the steps, in ns. */
	u64 lead;
	char *json;
} scene;

static u64 at(int ms)
{
	return (u64)(5000 + ms) * NSEC_PER_MSEC;
}

static u64 new_id(int thread)
{
	return (u64)thread << 32 | ++scene.nr_steps[thread];
}

static u64 step(int thread, u64 what, int start, int woken, int end, u64 link)
{
	struct off_cpu_step new = {
		.id = thread ? new_id(thread) : 0,
		.task = (u64)scene.tids[thread] << 32 | scene.tids[thread],
		.what = what | scene.level << 8,
		.start = at(start),
		.woken = at(woken),
		.end = at(end),
		.link = link,
	};

	waits_model__add_step(&scene.model, &new);
	return new.id;
}

static u64 span(int thread, enum off_cpu_step_kind kind, int start, int end, u64 link)
{
	return step(thread, kind, start, end, end, link);
}

static void sample(int thread, u64 time, struct waits_sample new)
{
	new.time = time + scene.lead;
	new.pid = scene.tids[thread];
	new.tid = scene.tids[thread];
	waits_model__add_sample(&scene.model, &new);
}

static const char *text(const char *name)
{
	return waits_pool__text(&scene.model.pool, name);
}

static const struct waits_stack *stack(const char *function)
{
	struct waits_frame frames[] = {
		{ .name = text("main"), .code = WAITS_CODE_PROGRAM },
		{ .name = text(function), .code = WAITS_CODE_PROGRAM },
	};

	return waits_stack__findnew(&scene.model.pool, frames, ARRAY_SIZE(frames));
}

static void begin(int end)
{
	zfree(&scene.json);
	memset(&scene, 0, sizeof(scene));
	waits_model__init(&scene.model);
	span(0, OFF_CPU_STEP_WINDOW, 0, end, 0);
}

static void task(int thread, u32 tid, const char *comm, int parent, int birth)
{
	scene.tids[thread] = tid;
	if (parent)
		span(thread, OFF_CPU_STEP_BIRTH, birth, birth, parent);
	sample(thread, at(birth),
	       (struct waits_sample){ .kind = WAITS_SAMPLE_COMM, .text = text(comm) });
}

static void runs(int thread, int start, int end, const char *function)
{
	for (int ms = start; ms < end; ms++)
		sample(thread, at(ms) + NSEC_PER_MSEC / 2,
		       (struct waits_sample){ .stack = stack(function) });
}

/* With no @function, the wait has no sample. */
static void sleeps(int thread, int start, int woken, int end, int cause, const char *function)
{
	u64 what = off_cpu_step__pack(OFF_CPU_STEP_WAIT, 0,
				      cause ? OFF_CPU_CAUSE_TASK : OFF_CPU_CAUSE_TIMER,
				      OFF_CPU_SLEEP, 1);
	struct waits_sample new = { .kind = WAITS_SAMPLE_SLEEP, .site = 1 };
	struct waits_sleep sleep = {};

	new.step = step(thread, what, start, woken, end, cause);
	if (!function)
		return;

	sleep.stack = stack(function);
	sleep.object = text("mutex lock");
	new.sleep = waits_pool__value(&scene.model.pool, &sleep, sizeof(sleep));
	sample(thread, at(end), new);
}

/* This also fails if drawing has changed the model, or added to its pool. */
static bool draw_within(const struct waits_span *time)
{
	struct waits_model *model = &scene.model;
	struct waits_json json = {};
	size_t size;
	FILE *fp = open_memstream(&scene.json, &size);
	bool failed = !fp || waits_model__finish(model) ||
		      waits_json__init(&json, model, time, !!time);
	struct waits_model before;

	memcpy(&before, model, sizeof(before));
	failed = failed || waits_trace(model, waits_path__thread(model, 0), &json, fp) ||
		 memcmp(&before, model, sizeof(before));

	if (fp)
		fclose(fp);
	pr_debug("%.20000s", scene.json);
	waits_json__exit(&json);
	waits_model__exit(model);
	return !failed;
}

/* The arguments of the matching slice, or "" if there is none. */
static const char *slice(u32 tid, const char *name, int start, int end)
{
	static char line[512];
	const char *found;

	scnprintf(line, sizeof(line),
		  "\"tid\":%u,\"name\":\"%s\",\"ts\":%d000.000,\"dur\":%d000.000,",
		  tid, name, 5000 + start, end - start);
	found = strstr(scene.json, line) ?: "";
	scnprintf(line, sizeof(line), "%.*s", (int)strcspn(found, "\n"), found);
	return line;
}

static int count(const char *part)
{
	int nr = 0;

	for (const char *line = scene.json, *end; (end = strchr(line, '\n')); line = end + 1)
		nr += !!memmem(line, end - line, part, strlen(part));
	return nr;
}

/* The line number in the failure message identifies the check. */
#define EXPECT_SLICE(...)	TEST_ASSERT_VAL("no such slice", *slice(__VA_ARGS__))
#define EXPECT_ARG(arg, ...)	TEST_ASSERT_VAL("no such argument", strstr(slice(__VA_ARGS__), arg))
#define EXPECT_COUNT(part, nr)	TEST_ASSERT_EQUAL("events", count(part), nr)

/* The main thread starts a worker, and waits until that has worked and slept. */
static void hand_over(bool lose_turn)
{
	u64 turn;

	task(1, 101, "main", 0, 0);
	runs(1, 0, 10, "prepare");
	turn = lose_turn ? new_id(1) : span(1, OFF_CPU_STEP_TURN, 0, 10, 0);
	task(2, 102, "worker", 1, 10);
	runs(2, 10, 30, "parse");
	runs(2, 30, 40, "sort");
	sleeps(2, 40, 70, 70, TIMER, "nap");
	turn = span(2, OFF_CPU_STEP_EXIT, 10, 80, turn);
	sleeps(1, 12, 80, 85, 2, "join");
	runs(1, 85, 100, "finish");
	span(1, OFF_CPU_STEP_EXIT, 80, 100, turn);
}

static int test__slices(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	begin(100);
	hand_over(/*lose_turn=*/false);
	TEST_ASSERT_VAL("no timeline", draw_within(NULL));

	EXPECT_SLICE(101, "prepare [cpu]", 0, 12);
	EXPECT_ARG("\"object\":\"mutex lock\",\"waker\":\"worker\",\"waker_tid\":102,",
		   101, "join [task]", 12, 80);
	EXPECT_ARG("\"stack\":[\"join\",\"main\"]", 101, "join [task]", 12, 80);
	EXPECT_SLICE(101, "join [runnable]", 80, 85);
	EXPECT_SLICE(101, "finish [cpu]", 85, 100);
	EXPECT_ARG("\"samples\":20,", 102, "parse [cpu]", 10, 30);
	EXPECT_SLICE(102, "sort [cpu]", 30, 40);
	EXPECT_SLICE(102, "nap [timer]", 40, 70);
	EXPECT_SLICE(102, "[cpu]", 70, 80);

	EXPECT_COUNT("\"ph\":\"s\"", 2);
	EXPECT_COUNT("\"s\",\"pid\":101,\"tid\":101,\"name\":\"starts\",\"ts\":5010000.000", 1);
	EXPECT_COUNT("\"s\",\"pid\":102,\"tid\":102,\"name\":\"wakes\",\"ts\":5080000.000", 1);
	EXPECT_COUNT("\"f\",\"pid\":101,\"tid\":101,\"name\":\"wakes\",\"ts\":5080000.125", 1);

	EXPECT_SLICE(PATH, "main", 0, 10);
	EXPECT_SLICE(PATH, "prepare [cpu]", 0, 10);
	EXPECT_SLICE(PATH, "worker", 10, 80);
	EXPECT_SLICE(PATH, "nap [timer]", 40, 70);
	EXPECT_SLICE(PATH, "main", 80, 100);
	EXPECT_SLICE(PATH, "join [runnable]", 80, 85);
	EXPECT_COUNT("join [task]", 1);
	EXPECT_COUNT("\"ph\":\"X\"", 8 + 3 + 7);
	EXPECT_COUNT("sampled]", 0);
	return TEST_OK;
}

static int test__time(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	begin(100);
	hand_over(/*lose_turn=*/false);
	TEST_ASSERT_VAL("no timeline", draw_within(&(struct waits_span){ at(35), at(50) }));

	EXPECT_SLICE(101, "join [task]", 35, 50);
	EXPECT_SLICE(102, "sort [cpu]", 35, 40);
	EXPECT_SLICE(102, "nap [timer]", 40, 50);
	EXPECT_SLICE(PATH, "worker", 35, 50);
	EXPECT_COUNT("\"ph\":\"X\"", 3 + 1 + 2);
	EXPECT_COUNT("\"ph\":\"s\"", 0);
	return TEST_OK;
}

/* The number of times in the file that a viewer gets wrong, if it reads them as Perfetto does. */
static int count_inexact(void)
{
	int nr = 0;

	for (const char *ts = scene.json; (ts = strstr(ts, "\"ts\":"));) {
		char *end;
		u64 ns;

		ts += strlen("\"ts\":");
		ns = strtoull(ts, &end, 10) * NSEC_PER_USEC;
		if (*end == '.')
			nr += (u64)(strtod(ts, NULL) * 1000) != ns + atoi(end + 1);
	}
	return nr;
}

/* Draw hand_over() with the samples' clock at @start when it begins. */
static bool draw_from(u64 start)
{
	struct off_cpu_step clock = { .what = OFF_CPU_STEP_CLOCK, .start = at(0), .end = start };

	begin(100);
	waits_model__add_step(&scene.model, &clock);
	scene.lead = start - at(0);
	hand_over(/*lose_turn=*/false);
	return draw_within(NULL);
}

static int test__late(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	const u64 day = 24ULL * 3600 * NSEC_PER_SEC;

	TEST_ASSERT_VAL("no timeline", draw_from(104 * day + 380));
	TEST_ASSERT_EQUAL("inexact times", count_inexact(), 0);
	EXPECT_COUNT("\"join [task]\",\"ts\":8985600012000.375,\"dur\":68000.000,", 1);

	/* The clock passes 2^53 ns during the recording. */
	TEST_ASSERT_VAL("no timeline", draw_from((1ULL << 53) - 50 * NSEC_PER_MSEC));
	TEST_ASSERT_EQUAL("inexact times", count_inexact(), 0);
	EXPECT_COUNT("\"join [task]\",\"ts\":9007199216740,\"dur\":68000,", 1);

	/* CLOCK_REALTIME */
	TEST_ASSERT_VAL("no timeline", draw_from(20000 * day + 1380));
	TEST_ASSERT_EQUAL("inexact times", count_inexact(), 0);
	EXPECT_COUNT("\"join [task]\",\"ts\":1728000000012001,\"dur\":68000,", 1);
	EXPECT_COUNT("\"tid\":102,\"name\":\"wakes\",\"ts\":1728000000080001,", 1);
	EXPECT_COUNT("\"tid\":101,\"name\":\"wakes\",\"ts\":1728000000080002,", 1);
	EXPECT_COUNT("\"ph\":\"X\"", 8 + 3 + 7);
	return TEST_OK;
}

static int test__lost(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	begin(100);
	task(1, 101, "main", 0, 0);
	for (int ms = 0; ms < 100; ms += 10) {
		if (ms == 50)
			scene.nr_steps[1]++;
		else
			sleeps(1, ms, ms + 5, ms + 5, TIMER, "nap");
		runs(1, ms + 5, ms + 10, ms % 20 ? "odd" : "even");
	}
	span(1, OFF_CPU_STEP_LAST_TURN, 0, 100, 0);
	TEST_ASSERT_VAL("no timeline", draw_within(NULL));

	EXPECT_SLICE(101, "odd [cpu]", 35, 40);
	EXPECT_SLICE(101, "[unknown]", 45, 60);
	EXPECT_SLICE(101, "nap [timer]", 60, 65);
	EXPECT_COUNT("\"lost_steps\":1,\"damaged_steps\":0", 1);

	begin(100);
	hand_over(/*lose_turn=*/true);
	TEST_ASSERT_VAL("no timeline", draw_within(NULL));
	/* The worker's birth says where the path was before it. */
	EXPECT_SLICE(PATH, "main", 0, 10);
	EXPECT_SLICE(PATH, "worker", 10, 80);
	return TEST_OK;
}

static int test__lost_turn(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	u64 turn;

	begin(100);
	task(1, 101, "main", 0, 0);
	sample(1, at(0), (struct waits_sample){
		.kind = WAITS_SAMPLE_COMMAND, .text = text("/bin/main -v"),
	});
	runs(1, 0, 30, "prepare");
	turn = span(1, OFF_CPU_STEP_TURN, 0, 30, 0);
	span(1, OFF_CPU_STEP_TURN, 30, 40, turn);
	turn = span(1, OFF_CPU_STEP_TURN, 60, 70, new_id(1));
	span(1, OFF_CPU_STEP_EXIT, 70, 100, turn);
	TEST_ASSERT_VAL("no timeline", draw_within(NULL));

	EXPECT_SLICE(PATH, "main -v", 0, 100);
	EXPECT_SLICE(PATH, "prepare [cpu]", 0, 40);
	EXPECT_SLICE(PATH, "[unknown]", 40, 70);
	EXPECT_COUNT("short turns", 0);
	return TEST_OK;
}

static int test__sampled(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	u64 turn;

	begin(100);
	task(1, 101, "main", 0, 0);
	sleeps(1, 5, 10, 10, TIMER, NULL);
	sleeps(1, 15, 20, 20, TIMER, "nap");
	turn = span(1, OFF_CPU_STEP_TURN, 0, 50, 0);

	/* At this level a cell is 1 ms. */
	scene.level = 6;
	span(0, OFF_CPU_STEP_LEVEL, 50, 50, 0);
	sleeps(1, 60, 61, 61, TIMER, "nap");
	sleeps(1, 70, 80, 80, TIMER, "nap");
	span(1, OFF_CPU_STEP_EXIT, 51, 100, turn);
	TEST_ASSERT_VAL("no timeline", draw_within(NULL));

	EXPECT_ARG("another wait", 101, "nap [timer, sampled]", 5, 10);
	TEST_ASSERT_VAL("another's object",
			!strstr(slice(101, "nap [timer, sampled]", 5, 10), "object"));
	EXPECT_SLICE(101, "[cpu]", 10, 15);
	EXPECT_SLICE(101, "nap [timer]", 15, 20);
	EXPECT_ARG("\"cat\":\"wait,sampled\"", 101, "nap [timer, sampled]", 60, 61);
	EXPECT_SLICE(101, "[cpu, sampled]", 61, 70);
	EXPECT_SLICE(101, "nap [timer]", 70, 80);
	EXPECT_SLICE(PATH, "short turns [sampled]", 50, 51);
	return TEST_OK;
}

static int test__threads(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	begin(1000);
	span(0, OFF_CPU_STEP_WINDOW, 2000, 3000, 0);
	task(1, 101, "main", 0, 0);
	task(2, 102, "first", 1, 100);
	span(2, OFF_CPU_STEP_EXIT, 100, 200, 0);
	task(3, 102, "second", 1, 800);
	span(3, OFF_CPU_STEP_EXIT, 800, 900, 0);
	span(1, OFF_CPU_STEP_LAST_TURN, 0, 1000, 0);
	span(1, OFF_CPU_STEP_LAST_TURN, 2000, 3000, 0);
	TEST_ASSERT_VAL("no timeline", draw_within(NULL));

	EXPECT_SLICE(101, "[cpu]", 0, 1000);
	EXPECT_SLICE(101, "[cpu]", 2000, 3000);
	EXPECT_SLICE(102, "[cpu]", 100, 200);
	EXPECT_SLICE(PATH + 3, "[cpu]", 800, 900);
	EXPECT_COUNT("\"args\":{\"name\":\"first\"}", 2);
	EXPECT_COUNT("\"args\":{\"name\":\"second\"}", 2);
	return TEST_OK;
}

static bool ping_pong(int rounds)
{
	u64 turn = 0;

	begin(2 * rounds);
	task(1, 101, "ping", 0, 0);
	task(2, 102, "pong", 1, 0);
	for (int ms = 0; ms < 2 * rounds; ms++) {
		int thread = 1 + ms % 2;

		if (ms)
			sleeps(thread, ms - 1, ms, ms, 3 - thread, "take");
		runs(thread, ms, ms + 1, "work");
		turn = span(thread, OFF_CPU_STEP_TURN, ms, ms + 1, turn);
	}
	span(2, OFF_CPU_STEP_EXIT, 2 * rounds, 2 * rounds, turn);
	sleeps(1, 2 * rounds - 1, 2 * rounds, 2 * rounds, 2, "take");
	span(1, OFF_CPU_STEP_EXIT, 2 * rounds, 2 * rounds, turn);
	return draw_within(NULL);
}

static int test__many_turns(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	TEST_ASSERT_VAL("no timeline", ping_pong(1000));

	EXPECT_COUNT("\"tid\":101,\"name\":\"work [cpu]\"", 1000);
	EXPECT_COUNT("\"tid\":102,\"name\":\"take [task]\"", 1000);
	EXPECT_COUNT("\"tid\":4194304,\"name\":\"pong\"", 1000);
	EXPECT_COUNT("\"tid\":4194304,\"name\":\"work [cpu]\"", 2000);
	EXPECT_COUNT("\"lost_steps\":0,\"damaged_steps\":0,\"sampled_slices\":0", 1);
	return TEST_OK;
}

static struct test_case tests__waits_trace[] = {
	TEST_CASE("Slices and arrows", slices),
	TEST_CASE("A chosen time", time),
	TEST_CASE("Late times are exact", late),
	TEST_CASE("Lost steps are unknown", lost),
	TEST_CASE("The path goes on before a lost turn", lost_turn),
	TEST_CASE("Sampled slices say so", sampled),
	TEST_CASE("Pauses and reused tids", threads),
	TEST_CASE("Two threads take many turns", many_turns),
	{ .name = NULL, }
};

struct test_suite suite__waits_trace = {
	.desc = "Timeline of perf waits",
	.test_cases = tests__waits_trace,
};
