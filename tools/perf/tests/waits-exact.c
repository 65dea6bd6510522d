// SPDX-License-Identifier: GPL-2.0
/* Compare the path and the report of made-up programs with the exact ones. */
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "debug.h"
#include "tests.h"
#include "waits-sim.h"
#include "waits/path.h"
#include "waits/report.h"

#define NR_SEEDS	3

struct answer {
	struct sim_truth truth, found;
	/* The time of chains that cannot be followed, and of those with a wrong name. */
	u64 path_unknown, report_unknown, misnamed;
	u64 nr_lost, nr_broken;
};

static struct answer answer;

/* The index of the thread at @hop, or -1 if that is not known. */
static int index_of(const struct waits_chain *hop)
{
	const char *comm = hop->key.hop->actor->comm;

	return comm[0] == 't' ? comm[1] - '0' : -1;
}

/* Returns the time that is unknown. */
static u64 sum_chains(const struct waits_chains *chains, struct sim_blame *sums, bool by_waiter)
{
	u64 unknown = 0;

	for (size_t i = 0; i < chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(chains, i);
		const struct waits_stack *stack = chain->key.hop->stack;
		int last = index_of(chain), first = index_of(waits_chain__root(chain));
		struct sim_blame *sum;

		/* The truth has only the waits of each thread. */
		if (by_waiter && chain->key.standing == WAITS_RUNNING)
			continue;

		if (last < 0 || first < 0 || chain->key.cause == WAITS_CAUSE_UNKNOWN) {
			unknown += chain->ns;
			continue;
		}

		if (chain->tid != (u32)(SIM_TID + last))
			answer.misnamed += chain->ns;

		sum = &sums[by_waiter ? first : 0];
		sum->ns[last][chain->key.cause][stack ? stack->function[1] - '0' : 0] += chain->ns;
		sum->total += chain->ns;
	}
	answer.nr_broken += chains->nr_broken;
	return unknown;
}

static int analyse(const struct sim_config *config)
{
	struct waits_chains path, report;
	struct waits_filter all = { .all = true };
	const struct waits_thread *end;
	struct waits_model model;
	int err;

	answer = (struct answer){};
	waits_model__init(&model);
	waits_chains__init(&path, &model);
	waits_chains__init(&report, &model);

	err = sim_record(config, &model, &answer.truth) ?: waits_report(&all, &report);
	end = err ? NULL : waits_path__thread(&model, SIM_TID);
	if (end)
		err = waits_path(end, &path);

	answer.path_unknown = sum_chains(&path, &answer.found.path, false);
	answer.report_unknown = sum_chains(&report, answer.found.report, true);
	answer.nr_lost = waits_model__nr_missing(&model);

	waits_chains__exit(&path);
	waits_chains__exit(&report);
	waits_model__exit(&model);
	return err;
}

/*
 * The largest amount by which a part of @found is above the truth, or below it if @above is
 * false, as a percentage of the total.
 */
static double worst_error(const struct sim_blame *found, const struct sim_blame *truth, bool above)
{
	s64 worst = 0;

	for (int i = 0; i < SIM_THREADS; i++) {
		for (int cause = 0; cause < WAITS_NR_CAUSES; cause++) {
			const u64 *is = found->ns[i][cause], *ought = truth->ns[i][cause];
			s64 all = is[0] - ought[0];

			for (int function = 1; function <= SIM_FUNCTIONS; function++) {
				s64 error = is[function] - ought[function];

				worst = max(worst, above ? error : -error);
				all += error;
			}
			worst = max(worst, above ? all : -all);
		}
	}
	pr_debug("%.2f%% too %s\n", 100.0 * worst / truth->total, above ? "much" : "little");
	return 100.0 * worst / truth->total;
}

static bool is_near(const struct sim_blame *found, const struct sim_blame *truth, double percent)
{
	return worst_error(found, truth, true) <= percent &&
	       worst_error(found, truth, false) <= percent;
}

static int check_levels(u32 min_level, u32 max_level, double percent)
{
	struct sim_config config = { 0, 3 * NSEC_PER_SEC, min_level, max_level, NULL };

	for (config.seed = 1; config.seed <= NR_SEEDS; config.seed++) {
		TEST_ASSERT_VAL("analysis", !analyse(&config));
		TEST_ASSERT_VAL("nothing is lost", !answer.nr_lost && !answer.nr_broken);
		TEST_ASSERT_VAL("all is known", !answer.path_unknown && !answer.report_unknown);
		TEST_ASSERT_VAL("names", !answer.misnamed);
		TEST_ASSERT_VAL("wall time", answer.found.path.total == answer.truth.path.total);
		TEST_ASSERT_VAL("path", is_near(&answer.found.path, &answer.truth.path, percent));

		for (int i = 0; i < SIM_THREADS; i++)
			TEST_ASSERT_VAL("report", is_near(&answer.found.report[i],
							  &answer.truth.report[i], percent));
	}
	return TEST_OK;
}

static int test__lowest_level(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	return check_levels(0, 0, 1);
}

/* At level 6 a cell is 1 ms, and most spans are far shorter than that. */
static int test__high_level(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	return check_levels(6, 6, 3);
}

static int test__changing_levels(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	return check_levels(0, 6, 2.5);
}

static bool lose_some(struct off_cpu_step *step, u64 random)
{
	return off_cpu_step__kind(step) == OFF_CPU_STEP_CLOCK || random % 5;
}

/* A thread whose wait is lost must not seem to have run. */
static int test__lost_steps(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	struct sim_config config = { 0, NSEC_PER_SEC, 0, 2, lose_some };

	for (config.seed = 1; config.seed <= NR_SEEDS; config.seed++) {
		TEST_ASSERT_VAL("analysis", !analyse(&config));
		TEST_ASSERT_VAL("counted", answer.nr_lost > 1000);
		TEST_ASSERT_VAL("unknown", answer.path_unknown && answer.report_unknown);
		TEST_ASSERT_VAL("names", !answer.misnamed);
		TEST_ASSERT_VAL("path",
				worst_error(&answer.found.path, &answer.truth.path, true) < 0.5);

		for (int i = 0; i < SIM_THREADS; i++)
			TEST_ASSERT_VAL("report", worst_error(&answer.found.report[i],
							      &answer.truth.report[i], true) < 0.5);
	}
	return TEST_OK;
}

static bool lose_none(struct off_cpu_step *step __maybe_unused, u64 random __maybe_unused)
{
	return true;
}

static bool lose_few(struct off_cpu_step *step, u64 random)
{
	return !off_cpu_step__serial(step) || off_cpu_step__count(step) == 1 || random % 500;
}

static u64 ns_of(const struct sim_blame *blame, int thread, int cause)
{
	u64 ns = 0;

	for (int function = 0; function <= SIM_FUNCTIONS; function++)
		ns += blame->ns[thread][cause][function];
	return ns;
}

/* Every tick is visited here, so a loss must not add a nanosecond to any part of the path. */
static int test__lost_turns(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	struct sim_config config = { 0, NSEC_PER_SEC / 4, 0, 0, NULL };
	struct sim_blame whole;

	for (config.seed = 1; config.seed <= 3 * NR_SEEDS; config.seed++) {
		config.tamper = lose_none;
		TEST_ASSERT_VAL("analysis", !analyse(&config));
		whole = answer.found.path;

		config.tamper = lose_few;
		TEST_ASSERT_VAL("analysis", !analyse(&config));
		pr_debug("%.1f%% unknown\n", 100.0 * answer.path_unknown / whole.total);
		TEST_ASSERT_VAL("counted", answer.nr_lost && answer.path_unknown);
		TEST_ASSERT_VAL("found", answer.path_unknown < whole.total / 4);

		for (int i = 0; i < SIM_THREADS * WAITS_NR_CAUSES; i++) {
			int thread = i % SIM_THREADS, cause = i / SIM_THREADS;

			TEST_ASSERT_VAL("no guess", ns_of(&answer.found.path, thread, cause) <=
						    ns_of(&whole, thread, cause));
		}
	}
	return TEST_OK;
}

static bool link_to_self(struct off_cpu_step *step, u64 random __maybe_unused)
{
	u8 kind = off_cpu_step__kind(step);

	if (kind == OFF_CPU_STEP_WAIT || kind == OFF_CPU_STEP_BIRTH)
		step->link = off_cpu_step__serial(step);
	else
		step->link = step->id;
	return true;
}

static int test__cycles(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	struct sim_config config = { 1, NSEC_PER_SEC / 10, 0, 0, link_to_self };

	TEST_ASSERT_VAL("analysis", !analyse(&config));
	TEST_ASSERT_VAL("counted", answer.nr_broken);
	TEST_ASSERT_VAL("wall time",
			answer.found.path.total + answer.path_unknown == answer.truth.path.total);
	TEST_ASSERT_VAL("path", answer.path_unknown);
	for (int i = 1; i < SIM_THREADS; i++)
		TEST_ASSERT_VAL("no link leads to another thread",
				!ns_of(&answer.found.path, i, WAITS_CAUSE_CPU));

	for (int i = 0; i < SIM_THREADS; i++) {
		const u64 *ran = answer.found.report[i].ns[i][WAITS_CAUSE_CPU];

		TEST_ASSERT_VAL("no thread waits for itself", !ran[0] && !ran[1] && !ran[2]);
	}
	return TEST_OK;
}

static bool damage(struct off_cpu_step *step, u64 random)
{
	__u64 *word = (__u64 *)step + (random >> 8) % (sizeof(*step) / sizeof(*word));
	u64 bit = 1ULL << (random >> 16) % 64;

	if (random % 8 == 0)
		*word = random & 8 ? *word ^ bit : random & 16 ? -bit : bit - 1;
	return true;
}

static int test__damage(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	struct sim_config config = { 0, NSEC_PER_SEC / 50, 0, 4, damage };

	for (config.seed = 1; config.seed <= 10 * NR_SEEDS; config.seed++) {
		TEST_ASSERT_VAL("analysis", !analyse(&config));
		TEST_ASSERT_VAL("counted", answer.nr_lost);
	}
	return TEST_OK;
}

static struct test_case tests__waits_exact[] = {
	TEST_CASE("Graphs at the lowest level", lowest_level),
	TEST_CASE("Graphs at a high level", high_level),
	TEST_CASE("Graphs at changing levels", changing_levels),
	TEST_CASE("Lost steps are unknown", lost_steps),
	TEST_CASE("The path goes on before a lost turn", lost_turns),
	TEST_CASE("Cycles are unknown", cycles),
	TEST_CASE("Damaged steps are counted", damage),
	{ .name = NULL, }
};

struct test_suite suite__waits_exact = {
	.desc = "Waits against exact answers",
	.test_cases = tests__waits_exact,
};
