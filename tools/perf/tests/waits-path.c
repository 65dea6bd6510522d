// SPDX-License-Identifier: GPL-2.0
/* Where the critical path goes, and where it must not. */
#include <linux/kernel.h>

#include "debug.h"
#include "waits-scene.h"

#define NAP	"__nanosleep"
#define WAIT	"main __wait4 k:__do_sys_wait4"

SCENE_TEST(build)
{
	int make, gcc, cc1, other;

	scene_begin();
	make = scene_task(1, 1, "perf-exec", 0, 0);
	scene_sample(make, scene_at(2), (struct waits_sample){
		.kind = WAITS_SAMPLE_COMM, .text = scene_text("make"),
	});
	other = scene_task(2, 2, "sleep", make, 5);
	gcc = scene_task(3, 3, "gcc", make, 10);
	cc1 = scene_task(4, 4, "cc1", gcc, 100);
	scene_command(make, 2, "make -j4");
	scene_command(other, 5, "sleep 0.7");
	scene_command(gcc, 10, "gcc -c big.c");
	scene_command(cc1, 180, "/lib/cc1 -quiet -imultiarch x86_64-linux-gnu a/big.c -dumpbase b");
	scene_waits(cc1, 100, 150, RUNNABLE, NULL, NULL);
	scene_runs(cc1, 180, 700, "main optimize");
	scene_exits(cc1, 100, 700, 0);
	scene_waits(gcc, 101, 700, cc1, WAIT, NULL);
	scene_exits(gcc, 700, 750, 0);

	/* The last wait of make is short, but it has been waiting all along. */
	scene_waits(other, 5, 745, TIMER, "main " NAP, NULL);
	scene_exits(other, 5, 748, 0);
	scene_waits(make, 11, 748, other, WAIT, NULL);
	scene_waits(make, 749, 750, gcc, WAIT, NULL);
	scene_exits(make, 750, 802, 0);

	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_MS("cc1;main;optimize;[cpu]", 520);
	EXPECT_MS("gcc;", 140);
	EXPECT_MS("sleep;", 0);
	EXPECT_MS("", 800);
	EXPECT_FIRST("make -j4 took 800 ms. The largest part, 65%, is\n"
		     "cc1 big.c ..., from gcc -c big.c\n");
	/* Until its exec, the child has its parent's command line. */
	EXPECT_TEXT("220 ms  gcc -c big.c, from make -j4\n");
	EXPECT_TEXT("50 ms  (just started), waiting for a CPU  (1 wait of 50 ms)\n");
	return TEST_OK;
}

static int begin_job(const char *command)
{
	scene_begin();
	scene_command(scene_task(1, 1, command, 0, 0), -1, command);
	return 1;
}

/* The job starts a process at @start, and waits until that exits at @end. */
static int run_child(const char *comm, const char *command, int start, int end)
{
	int child = scene_task(scene.nr_threads + 1, scene.nr_threads + 1, comm, 1, start);

	scene_command(child, start, command);
	scene_waits(1, start, end, child, WAIT, NULL);
	return child;
}

static int one_compiler(int start, int end)
{
	int make = begin_job("make"), cc1 = run_child("cc1", "cc1 big.c", start, end);

	scene_exits(make, end, END, 0);
	return cc1;
}

SCENE_TEST(one_child)
{
	int cc1 = one_compiler(20, 970);

	scene_runs(cc1, 20, 970, "main optimize");
	scene_exits(cc1, 20, 970, 0);
	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_FIRST("make took 1.00 s. 95% of that is in cc1 big.c, from make.");
	EXPECT_HEADLINE(" The largest part, 95%, is\noptimize");
	return TEST_OK;
}

/* The recorder had no memory to note who forked the helper, which is killed as the job ends. */
SCENE_TEST(orphan)
{
	int cc1 = one_compiler(20, 970), helper = scene_task(9, 9, "tail", 0, 5);

	scene_runs(cc1, 20, 970, "main optimize");
	scene_exits(cc1, 20, 970, 0);
	scene_command(1, 2, "make");
	scene_step(helper, OFF_CPU_STEP_BIRTH, 5, 5, 0);
	scene_command(helper, 6, "tail -f log");
	scene_waits(helper, 7, END, TIMER, "main " NAP, NULL);
	scene_exits(helper, END, END + 1, 0);
	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_FIRST("make took 1.00 s.");
	return TEST_OK;
}

/* No function of a compiler stands out, so the causes say more. */
SCENE_TEST(spread)
{
	int cc1 = one_compiler(200, 900);
	char name[16];

	for (int i = 0; i < 10; i++) {
		scnprintf(name, sizeof(name), "pass%d", i);
		scene_runs(cc1, 200 + 70 * i, 240 + 70 * i, name);
		scene_waits(cc1, 240 + 70 * i, 270 + 70 * i, DISK, name, NULL);
	}
	scene_exits(cc1, 200, 900, 0);

	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_TEXT("700 ms  cc1 big.c, from make\n"
		    "     40.0%   400 ms  running\n"
		    "     30.0%   300 ms  waiting for a disk\n");
	return TEST_OK;
}

SCENE_TEST(many_runs)
{
	int script = begin_job("sh");
	char command[16];

	for (int ms = 0; ms < 800; ms += 50) {
		scnprintf(command, sizeof(command), "curl %d", ms);
		scene_exits(run_child("curl", command, ms + 1, ms + 50), ms + 1, ms + 50, 0);
	}
	scene_exits(run_child("tar", "tar c", 801, 990), 801, 990, 0);
	scene_exits(script, 990, END, 0);

	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_HEADLINE("78%, is\nmany runs of curl, such as curl ");
	return TEST_OK;
}

/* The job computes until @join, and then waits for a thread that sleeps @period at a time. */
static bool helper(int join, int period)
{
	int job = begin_job("job"), other = scene_task(1, 2, "other", job, 1);

	scene_runs(job, 0, join, "main compute");
	for (int ms = 1; period && ms + period < END; ms += period)
		scene_waits(other, ms, ms + period, TIMER, "other step " NAP, NULL);
	if (!period)
		scene_runs(other, 1, 991, "other step");
	scene_exits(other, 1, 995, 0);
	scene_waits(job, join, 995, other, "main pthread_join", "exit of thread 2");
	scene_exits(job, 995, END, 0);
	return scene_answer(NULL);
}

SCENE_TEST(helpers)
{
	TEST_ASSERT_VAL("one period", helper(800, 198));
	EXPECT_MS("job;main;compute;[cpu]", 800);
	EXPECT_MS("job;main;pthread_join;--;other;", 195);

	TEST_ASSERT_VAL("a loop that is stopped", helper(980, 0));
	EXPECT_MS("job;main;compute;[cpu]", 980);

	TEST_ASSERT_VAL("many periods", helper(500, 10));
	EXPECT_MS("other;", 994);

	TEST_ASSERT_VAL("a longer computation", helper(800, 0));
	EXPECT_MS("other;", 994);
	return TEST_OK;
}

SCENE_TEST(lock)
{
	int job = begin_job("job"), other = scene_task(1, 2, "other", job, 1);

	scene_runs(job, 0, 700, "main compute");
	scene_runs(other, 1, 700, "other index");
	scene_runs(other, 700, 950, "other compact");
	scene_waits(job, 700, 950, other, "main pthread_mutex_lock", "mutex log");
	scene_exits(job, 950, END, 0);

	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_MS("job;main;compute;[cpu]", 700);
	EXPECT_MS("job;main;pthread_mutex_lock;--;other;other;compact;[cpu]", 250);
	return TEST_OK;
}

/* The job pauses for 100 ms at a time, and a worker ends at @finish. */
static bool polling(int finish, bool by_child)
{
	int job = begin_job("job"), worker = scene_task(20, 20, "worker", job, 1);

	scene_runs(worker, 1, finish, "import");
	scene_exits(worker, 1, finish, 0);
	for (int ms = 1; ms < 900; ms += 100) {
		int sleeper = by_child ? run_child("sleep", "sleep 0.1", ms + 1, ms + 100) : job;

		scene_waits(sleeper, ms + 1, ms + 99, TIMER, "main await " NAP, NULL);
		if (by_child)
			scene_exits(sleeper, ms + 1, ms + 100, 0);
	}
	scene_exits(job, 901, 905, 0);
	return scene_answer(NULL);
}

SCENE_TEST(polling)
{
	TEST_ASSERT_VAL("until the worker is done", polling(850, false));
	EXPECT_MS("job;main;await;" NAP ";--;worker;import;[cpu]", 8 * 98 + 48);
	EXPECT_HEADLINE(", polling");

	TEST_ASSERT_VAL("with sleep(1)", polling(850, true));
	EXPECT_MS("job;*;--;worker;import;[cpu]", 8 * 99 + 48);

	TEST_ASSERT_VAL("for something else", polling(500, false));
	EXPECT_MS("*worker", 0);
	EXPECT_HEADLINE("as if it polls");
	return TEST_OK;
}

/* Two other children end during the shell's last pause. */
SCENE_TEST(interrupted_polling)
{
	int job = begin_job("job"), worker = scene_task(20, 20, "worker", job, 1);
	int other = scene_task(21, 21, "other", job, 750), sleeper;

	for (int ms = 1; ms < 800; ms += 100) {
		sleeper = run_child("sleep", "sleep 0.1", ms + 1, ms + 100);
		scene_waits(sleeper, ms + 1, ms + 99, TIMER, "main " NAP, NULL);
		scene_exits(sleeper, ms + 1, ms + 100, 0);
	}

	sleeper = scene_task(22, 22, "sleep", job, 802);
	scene_waits(sleeper, 802, 900, TIMER, "main " NAP, NULL);
	scene_exits(sleeper, 802, 901, 0);
	scene_runs(worker, 1, 810, "import");
	scene_exits(worker, 1, 810, 0);
	scene_exits(other, 750, 820, 0);
	scene_waits(job, 802, 810, worker, WAIT, NULL);
	scene_waits(job, 810, 820, other, WAIT, NULL);
	scene_waits(job, 820, 901, sleeper, WAIT, NULL);
	scene_exits(job, 901, 905, 0);

	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_HEADLINE("import");
	return TEST_OK;
}

SCENE_TEST(last_thread)
{
	int job = begin_job("job"), worker = scene_task(1, 2, "worker", job, 1);

	scene_exits(job, 0, 6, 0);
	scene_waits(worker, 2, 800, TIMER, "late " NAP, NULL);
	scene_exits(worker, 1, 801, 0);
	TEST_ASSERT_VAL("pthread_exit() in main", scene_answer(NULL));
	EXPECT_FIRST("job took 801 ms.");

	job = begin_job("job");
	worker = scene_task(1, 2, "worker", job, 1);
	scene_runs(job, 0, 500, "main compute");
	scene_exits(job, 0, 500, 0);
	scene_runs(worker, 1, 500, "spin");
	scene_runs(worker, 500, 600, "k:do_exit k:exit_mmap");
	scene_exits(worker, 1, 600, 0);
	TEST_ASSERT_VAL("a thread that dies with it", scene_answer(NULL));
	EXPECT_MS("job;main;compute;", 500);
	EXPECT_MS("", 500);

	job = begin_job("job");
	worker = scene_task(1, 2, "worker", job, 1);
	scene_waits(job, 2, 5, worker, "main pthread_join", NULL);
	scene.threads[job].tid = 2;
	scene.threads[worker].tid = 1;
	scene_exits(job, 5, 6, 0);
	scene_waits(worker, 10, 800, TIMER, "late " NAP, NULL);
	scene_exits(worker, 6, 801, 0);
	TEST_ASSERT_VAL("an exec that swaps the tids", scene_answer(NULL));
	EXPECT_MS("*;late;", 790);
	return TEST_OK;
}

/* A pool gives a worker a long task, polls for the results, and then kills its workers. */
SCENE_TEST(killed_pool)
{
	int pool = begin_job("pool"), worker = scene_task(2, 2, "worker", pool, 1);

	scene_waits(worker, 1, 10, pool, "main work __read", NULL);
	scene_waits(worker, 10, 900, TIMER, "main work upload " NAP, NULL);
	scene_sleeps(worker, 901, 910, pool, "main work __read",
		     SLEEP(.hints = OFF_CPU_HINT_KILLED));
	scene_exits(worker, 910, 911, 0);
	scene_runs(pool, 11, 500, "main other");
	scene_waits(pool, 500, 901, worker, "main results __epoll_wait", NULL);
	scene_exits(pool, 910, END, 0);

	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_MS("worker;main;work;upload;", 890);
	EXPECT_MS("pool;main;other;", 0);
	return TEST_OK;
}

/* The same, but the worker is a fork of the pool, and finds its task without a wait. */
SCENE_TEST(killed_fork)
{
	int pool = begin_job("pool"), worker = scene_task(2, 2, "worker", pool, 1);

	scene_waits(worker, 10, 900, TIMER, "main work upload " NAP, NULL);
	scene_sleeps(worker, 901, 910, pool, "main work __read",
		     SLEEP(.hints = OFF_CPU_HINT_KILLED));
	scene_exits(worker, 910, 911, 0);
	scene_runs(pool, 11, 500, "main other");
	scene_waits(pool, 500, 901, worker, "main results __epoll_wait", NULL);
	scene_exits(pool, 910, END, 0);

	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_MS("worker;main;work;upload;", 890);
	return TEST_OK;
}

SCENE_TEST(killed)
{
	int job = begin_job("job");

	scene_sleeps(job, 1, 990, OUTSIDE, "main fetch __read",
		     SLEEP(.hints = OFF_CPU_HINT_KILLED, .waker_comm = "kworker/u4:0"));
	scene_exits(job, 990, END, 0);
	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_MS("job;main;fetch;__read;[unfinished]", 989);
	EXPECT_NO_TEXT("kworker");
	return TEST_OK;
}

/* The job's own last steps are lost, so the path may have left it. */
SCENE_TEST(lost_exit)
{
	int job = begin_job("job");

	scene_step(job, OFF_CPU_STEP_TURN, 0, 300, 0);
	scene.threads[job].exited = true;
	scene_sample(job, scene_at(900), (struct waits_sample){ .kind = WAITS_SAMPLE_EXIT });

	TEST_ASSERT_VAL("path", scene_answer(NULL));
	EXPECT_MS("job;[unknown]", 600);
	EXPECT_HEADLINE("\nNot sure: ");
	EXPECT_TEXT("66.7% is unexplained, 33.3% is estimated");
	return TEST_OK;
}

static struct test_case tests__waits_path[] = {
	TEST_CASE("The path of a build", build),
	TEST_CASE("A path that is nearly all in one child", one_child),
	TEST_CASE("A child whose parent is unknown is not the job", orphan),
	TEST_CASE("A process with no hot function", spread),
	TEST_CASE("Many runs of one program", many_runs),
	TEST_CASE("A helper that is hardly waited for", helpers),
	TEST_CASE("A lock does not take the path over", lock),
	TEST_CASE("A job that polls", polling),
	TEST_CASE("A shell that polls, and has other children", interrupted_polling),
	TEST_CASE("The job ends with its last thread", last_thread),
	TEST_CASE("A pool that kills its workers", killed_pool),
	TEST_CASE("A worker that has never waited for its task", killed_fork),
	TEST_CASE("A fatal signal is no waker", killed),
	TEST_CASE("A job whose exit is lost", lost_exit),
	{ .name = NULL, }
};

struct test_suite suite__waits_path = {
	.desc = "Critical paths",
	.test_cases = tests__waits_path,
};
