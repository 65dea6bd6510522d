/* SPDX-License-Identifier: GPL-2.0 */
/* Write a small recording step by step, and see what perf waits prints for it. Times are in ms. */
#ifndef __PERF_TESTS_WAITS_SCENE_H
#define __PERF_TESTS_WAITS_SCENE_H

#include <string.h>

#include <linux/string.h>

#include "off-cpu/format/payload.h"
#include "tests.h"
#include "waits/report.h"

#define MAX_THREADS	32
#define END		1000

/* A thread's serial is its index. A cause is such a serial, or one of these. */
#define TIMER		(-OFF_CPU_CAUSE_TIMER)
#define DISK		(-OFF_CPU_CAUSE_DISK)
#define NETWORK		(-OFF_CPU_CAUSE_NETWORK)
#define OUTSIDE		(-OFF_CPU_CAUSE_OUTSIDE)
#define RUNNABLE	(-OFF_CPU_CAUSE_RUNNABLE)
#define UNFINISHED	(-OFF_CPU_CAUSE_UNFINISHED)

struct scene {
	struct waits_model model;
	struct {
		u32 pid, tid, nr_steps;
		bool exited;
	} threads[MAX_THREADS];
	int nr_threads;
	/* For the next sleep alone, unless they are 0. */
	u8 state;
	u32 site, asked_ms;
	char *folded, *screen;
};

extern struct scene scene;

u64 scene_at(int ms);
const char *scene_text(const char *name);
const struct waits_stack *scene_stack(const char *names);

void scene_begin(void);
u64 scene_step(int thread, u64 what, int start, int end, u64 link);
void scene_sample(int thread, u64 time, struct waits_sample new);
int scene_task(u32 pid, u32 tid, const char *comm, int parent, int birth);
int scene_thread(const char *comm);
void scene_command(int thread, int ms, const char *line);
u64 scene_exits(int thread, int turn_start, int ms, u64 link);
void scene_runs(int thread, int start, int end, const char *names);
void scene_sleeps(int thread, int start, int end, int cause, const char *names,
		  struct waits_sleep sleep);
void scene_waits(int thread, int start, int end, int cause, const char *names, const char *object);

bool scene_answer(const struct waits_filter *filter);
bool scene_report(void);
int scene_ms(const char *start);
bool scene_headline_has(const char *text);

#define SLEEP(...)	((struct waits_sleep){ __VA_ARGS__ })

#define SCENE_TEST(name) \
	static int test__##name(struct test_suite *test __maybe_unused, int subtest __maybe_unused)

/* The line number in the failure message identifies the check. */
#define EXPECT_MS(start, ms)	TEST_ASSERT_EQUAL("milliseconds", scene_ms(start), ms)
#define EXPECT_TEXT(text)	TEST_ASSERT_VAL("the screen", strstr(scene.screen, text))
#define EXPECT_NO_TEXT(text)	TEST_ASSERT_VAL("the screen", !strstr(scene.screen, text))
#define EXPECT_FIRST(text)	TEST_ASSERT_VAL("the screen's start", strstarts(scene.screen, text))
#define EXPECT_HEADLINE(text)	TEST_ASSERT_VAL("the headline", scene_headline_has(text))

#endif /* __PERF_TESTS_WAITS_SCENE_H */
