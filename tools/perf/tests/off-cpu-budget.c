// SPDX-License-Identifier: GPL-2.0
/* Run the estimator of --off-cpu on made-up sleeps. Its random numbers are the same each time. */
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "debug.h"
#include "off-cpu/bpf/carry.h"
#include "tests.h"

#define MS		((u64)NSEC_PER_MSEC)
#define US		((u64)NSEC_PER_USEC)
#define RATE		1000
#define MAX_THREADS	4000
#define MAX_STACKS	200

struct sleeper {
	struct off_cpu_carry carry;
	int examples[OFF_CPU_ACCOUNTS];
	u64 slept, recorded;
};

struct stack {
	u64 sleeps, slept;
	u64 samples, recorded;
};

/* One CPU. */
struct world {
	struct off_cpu_budget budget;
	struct sleeper threads[MAX_THREADS];
	struct stack stacks[MAX_STACKS];
	u64 samples, examples;
	/* A thread has had more time in its samples than it had slept by then. */
	bool ahead;
};

static struct world *world;

static void start(void)
{
	free(world);
	world = calloc(1, sizeof(*world));
	if (!world)
		abort();
	off_cpu_budget__init(&world->budget, RATE, /*tapers=*/false);
}

static void credit(struct sleeper *thread, int stack, u64 ns)
{
	thread->recorded += ns;
	world->stacks[stack].recorded += ns;
	world->ahead |= thread->recorded > thread->slept;
}

static struct off_cpu_choice choose(struct sleeper *thread, u32 site, u64 now, u64 length)
{
	struct off_cpu_choice choice;

	if (!off_cpu_carry__skips(&thread->carry, site, now, length, &choice))
		off_cpu_carry__choose(&thread->carry, &world->budget, site, now, length, &choice);
	return choice;
}

static void wake(int tid, u32 site, int stack, u64 now, u64 length)
{
	struct sleeper *thread = &world->threads[tid];
	struct off_cpu_account *account;
	struct off_cpu_choice choice;
	u64 period;

	thread->slept += length;
	world->stacks[stack].slept += length;
	world->stacks[stack].sleeps++;

	choice = choose(thread, site, now, length);
	period = off_cpu_carry__weigh(&thread->carry, &world->budget, &choice, length);
	account = off_cpu_carry__account(&thread->carry, &choice);
	if (period) {
		world->samples++;
		world->stacks[stack].samples++;
		credit(thread, stack, period);
	} else if (off_cpu_account__example_is_due(account, &world->budget)) {
		world->examples++;
		thread->examples[choice.account] = stack;
	}
}

/* Take the remainders. Returns whether each thread's total is then right to the nanosecond. */
static bool totals_are_exact(void)
{
	bool exact = true;

	for (int tid = 0; tid < MAX_THREADS; tid++) {
		struct sleeper *thread = &world->threads[tid];

		for (int i = 0; i < OFF_CPU_ACCOUNTS; i++)
			credit(thread, thread->examples[i],
			       off_cpu_account__take_all(&thread->carry.accounts[i]));
		exact &= thread->recorded == thread->slept;
	}
	return exact && !world->ahead;
}

static bool is_near(const char *what, __u64 actual, __u64 expected, unsigned int percent)
{
	pr_debug("%s: %.0f, against %.0f\n", what, (double)actual, (double)expected);
	return actual * 100 >= expected * (100 - percent) &&
	       actual * 100 <= expected * (100 + percent);
}

static bool time_is_near(int stack, unsigned int percent)
{
	return is_near("time", world->stacks[stack].recorded, world->stacks[stack].slept, percent);
}

/* The number of samples is close to the budget: neither far above it nor far below. */
static bool samples_are_near(u64 seconds)
{
	return is_near("samples", world->samples, RATE * seconds, 12);
}

static int test__exact_within_budget(struct test_suite *t __maybe_unused, int sub __maybe_unused)
{
	start();
	for (u64 now = 1100 * US; now < 10000 * MS; now += 1100 * US)
		wake(0, 1 + now % 3, 0, now, US);

	TEST_ASSERT_VAL("a sleep was skipped", world->samples == world->stacks[0].sleeps);
	TEST_ASSERT_VAL("wrong total", world->stacks[0].recorded == world->stacks[0].slept);
	return TEST_OK;
}

/* Simulate the millisecond up to @now for threads that poll every 100 ms at site 1, stack 1. */
static void poll_crowd(int threads, u64 now)
{
	for (int tid = 1 + now / MS % 100; tid <= threads; tid += 100)
		wake(tid, 1, 1, now, 100 * MS);
}

static int test__crowd(struct test_suite *t __maybe_unused, int sub __maybe_unused)
{
	start();
	for (u64 now = MS; now <= 10000 * MS; now += MS) {
		poll_crowd(500, now);
		if (now % (20 * MS) == 5 * MS)
			wake(0, 2, 2, now, 5 * MS);
		else if (now % (20 * MS) == 0)
			wake(0, 3, 3, now, 15 * MS);
	}

	TEST_ASSERT_EQUAL("samples of the 5 ms", (int)world->stacks[2].samples, 500);
	TEST_ASSERT_EQUAL("samples of the 15 ms", (int)world->stacks[3].samples, 500);
	TEST_ASSERT_VAL("budget", samples_are_near(10));
	TEST_ASSERT_VAL("totals", totals_are_exact());
	return TEST_OK;
}

/* One call site sleeps 200 times as long in total, and the other sleeps 10 times as often. */
static int test__equal_parts(struct test_suite *t __maybe_unused, int sub __maybe_unused)
{
	start();
	for (u64 now = MS; now <= 20000 * MS; now += MS) {
		poll_crowd(200, now);
		for (int i = 0; i < 20; i++)
			wake(0, 2, 2, now, 50 * US);
	}

	TEST_ASSERT_VAL("parts", is_near("samples", world->stacks[2].samples,
					 world->stacks[1].samples, 10));
	TEST_ASSERT_VAL("budget", samples_are_near(20));
	TEST_ASSERT_VAL("totals", totals_are_exact());
	return TEST_OK;
}

/* A short sleep and a long one take turns, at what looks like one site. */
static int test__same_key(struct test_suite *t __maybe_unused, int sub __maybe_unused)
{
	start();
	for (u64 now = 100 * US; now <= 20000 * MS; now += 100 * US) {
		wake(0, 1, 1, now - 90 * US, 10 * US);
		wake(0, 1, 2, now, 90 * US);
	}

	TEST_ASSERT_VAL("totals", totals_are_exact());
	TEST_ASSERT_VAL("short sleeps", time_is_near(1, 7));
	TEST_ASSERT_VAL("long sleeps", time_is_near(2, 1));
	return TEST_OK;
}

/* A crowd has raised the threshold of its site above the length of the rare stalls there. */
static int test__stalls(struct test_suite *t __maybe_unused, int sub __maybe_unused)
{
	start();
	for (u64 now = 20 * US; now <= 10000 * MS; now += 20 * US) {
		wake(1 + now / (20 * US) % 100, 1, 1, now, 2 * MS);
		if (now % (100 * MS) == 0)
			wake(1, 1, 2, now, 10 * MS);
	}

	TEST_ASSERT_EQUAL("samples of the stalls", (int)world->stacks[2].samples, 100);
	TEST_ASSERT_VAL("budget", samples_are_near(10));
	TEST_ASSERT_VAL("totals", totals_are_exact());
	TEST_ASSERT_VAL("stalls", time_is_near(2, 0));
	return TEST_OK;
}

/* Threads that end before their first sample have nothing but remainders. */
static int test__short_lives(struct test_suite *t __maybe_unused, int sub __maybe_unused)
{
	u64 now = 0;

	start();
	for (int tid = 1001; tid < MAX_THREADS; tid++) {
		now += MS;
		poll_crowd(1000, now);
		for (int round = 0; round < 20; round++) {
			wake(tid, 1, 2, now, 10 * US);
			wake(tid, 1, 3, now, 30 * US);
		}
	}

	TEST_ASSERT_VAL("too many were sampled",
			world->stacks[3].samples < world->stacks[3].sleeps / 20);
	TEST_ASSERT_VAL("too many examples", world->examples < 5 * MAX_THREADS);
	TEST_ASSERT_VAL("totals", totals_are_exact());
	TEST_ASSERT_VAL("short sleeps", time_is_near(2, 15));
	TEST_ASSERT_VAL("long sleeps", time_is_near(3, 5));
	return TEST_OK;
}

/*
 * Use more call sites than fit in the per-thread table of accounts or the per-CPU table of
 * debts.
 */
static int test__many_sites(struct test_suite *t __maybe_unused, int sub __maybe_unused)
{
	u64 nr = 0;

	start();
	for (u64 now = 50 * US; now <= 20000 * MS; now += 50 * US, nr++)
		wake(0, 1 + nr % MAX_STACKS, nr % 2, now, nr % 2 ? 10 * US : 30 * US);

	TEST_ASSERT_VAL("budget", samples_are_near(20));
	TEST_ASSERT_VAL("totals", totals_are_exact());
	TEST_ASSERT_VAL("short sleeps", time_is_near(1, 10));
	return TEST_OK;
}

static int test__wakers(struct test_suite *t __maybe_unused, int sub __maybe_unused)
{
	struct sleeper *thread;

	start();
	thread = &world->threads[0];
	for (u64 now = 20 * US; now < 20000 * MS; now += 20 * US) {
		struct off_cpu_choice choice;
		u64 period;

		/* The task gets its CPU a microsecond after it is woken. */
		choice = choose(thread, 1, now - US, 9 * US);
		if (choice.sample)
			off_cpu_budget__charge(&world->budget, choice.slot);
		world->samples += choice.sample;
		thread->slept += 10 * US;
		period = off_cpu_carry__weigh(&thread->carry, &world->budget, &choice, 10 * US);
		if (!period)
			continue;

		TEST_ASSERT_VAL("a sample without its waker's", choice.sample);
		world->samples++;
		credit(thread, 0, period);
	}

	TEST_ASSERT_VAL("budget", samples_are_near(20));
	TEST_ASSERT_VAL("totals", totals_are_exact());
	return TEST_OK;
}

/* The n-th sample takes 1 + n / 100 ms to pay for, up to 16 ms. The first 1,500 take 12.75 s. */
static int test__taper(struct test_suite *t __maybe_unused, int sub __maybe_unused)
{
	start();
	off_cpu_budget__init(&world->budget, RATE, /*tapers=*/true);
	for (u64 now = 100 * US; now <= 60000 * MS; now += 100 * US) {
		wake(0, 1, 1, now, 50 * US);
		if (now % (200 * MS) == 0)
			wake(1, 2, 2, now, 10 * US);
	}

	TEST_ASSERT_VAL("budget", is_near("samples", world->samples, 1500 + 47250 / 16, 12));
	TEST_ASSERT_EQUAL("samples of the quiet site", (int)world->stacks[2].samples, 300);
	TEST_ASSERT_VAL("totals", totals_are_exact());
	return TEST_OK;
}

static struct test_case tests__off_cpu_budget[] = {
	TEST_CASE("Exact within the budget", exact_within_budget),
	TEST_CASE("Quiet sites beside a crowd", crowd),
	TEST_CASE("Busy sites get equal parts", equal_parts),
	TEST_CASE("Stacks with the same key", same_key),
	TEST_CASE("Rare stalls at a busy site", stalls),
	TEST_CASE("Threads with short lives", short_lives),
	TEST_CASE("More sites than room", many_sites),
	TEST_CASE("Samples of wakers", wakers),
	TEST_CASE("A budget that tapers", taper),
	{ .name = NULL, }
};

struct test_suite suite__off_cpu_budget = {
	.desc = "Off-CPU sample budget",
	.test_cases = tests__off_cpu_budget,
};
