// SPDX-License-Identifier: GPL-2.0
#include "waits/omissions.h"

#include <linux/kernel.h>

#include "unwinder/stats.h"
#include "util/debug.h"
#include "waits/summary.h"

/* Without -v, nothing is said of what touches a smaller percentage of the time. */
#define MIN_SHARE	1

static double percent(u64 part, u64 whole)
{
	return part ? 100.0 * part / max(whole, part) : 0;
}

static const struct waits_omissions *omissions_of(const struct waits_summary *summary)
{
	return &summary->chains->model->omissions;
}

static double flaw_share(const struct waits_summary *summary, int flaw)
{
	return percent(summary->flaws[flaw].ns, summary->total.ns);
}

static double lost_share(const struct waits_summary *summary)
{
	const struct waits_omissions *omissions = omissions_of(summary);

	return percent(omissions->nr_lost_records,
		       omissions->nr_samples + omissions->nr_lost_records);
}

/* It is not known whose samples these were, so assume that all of them belong to the answer. */
static double miss_share(const struct waits_summary *summary, int kind)
{
	const struct waits_model *model = summary->chains->model;
	const struct off_cpu_miss_total *total = &model->omissions.misses.of[kind];

	/* The answer has figures of its own for these. */
	if (kind == OFF_CPU_MISS_SKIPPED || kind == OFF_CPU_MISS_CUT_DUMP)
		return 0;
	/* The first has a line of its own, and a short command still has its program's name. */
	if (kind == OFF_CPU_MISS_UNPRIVILEGED || kind == OFF_CPU_MISS_SHORT_COMMAND)
		return 0;
	if (kind == OFF_CPU_MISS_STACKLESS_REMAINDER)
		return min(percent(total->ns, summary->total.ns),
			   percent(summary->stackless_ns, summary->total.ns));

	if (total->ns)
		return percent(total->ns, summary->total.ns);

	return percent(total->count,
		       kind == OFF_CPU_MISS_STEP ? model->nr_steps : model->omissions.nr_samples);
}

/* The percentage of the time that any omission touches, at most. */
double waits_omissions__share(const struct waits_summary *summary)
{
	double share = lost_share(summary);

	for (int flaw = WAITS_FLAW_NONE + 1; flaw < WAITS_NR_FLAWS; flaw++)
		share += flaw_share(summary, flaw);
	for (int kind = 0; kind < OFF_CPU_NR_MISSES; kind++)
		share += miss_share(summary, kind);

	return min(share, 100.0);
}

static bool is_told(const struct waits_omissions *omissions, double share)
{
	return share >= MIN_SHARE || (share && omissions->list_all);
}

static void warn_of_flaw(const struct waits_summary *summary, int flaw)
{
	const struct waits_hop *hop = summary->flaws[flaw].hop;
	const char *file = hop->stack ? hop->stack->flawed_file : NULL;
	double share = max(flaw_share(summary, flaw), WAITS_LEAST_SHARE);
	char name[WAITS_LABEL_SIZE];

	if (flaw == WAITS_FLAW_UNSAMPLED)
		pr_warning("%.1f%% of the time has no functions (such as in %s), as the kernel does not let perf follow a set-uid program. Record with -a to see them.\n",
			   share, waits_command__shorten(hop->actor->command ?: "an exec", name));
	else if (flaw == WAITS_FLAW_REPLACED)
		pr_warning("%.1f%% of the time has functions without names, as %s has changed since it ran. Link it with --build-id.\n",
			   share, file);
	else
		pr_warning("%.1f%% of the time has %s%s%s%s. %s.\n", share,
			   stack_end__describe(flaw), file ? " (such as " : "", file ?: "",
			   file ? ")" : "", omissions_of(summary)->remedies[flaw]);
}

/* Print a line for each omission that matters, or with -v for all. */
void waits_omissions__warn(const struct waits_summary *summary)
{
	const struct waits_omissions *omissions = omissions_of(summary);
	struct off_cpu_misses misses = omissions->misses;

	for (int flaw = WAITS_FLAW_NONE + 1; flaw < WAITS_NR_FLAWS; flaw++) {
		if (is_told(omissions, flaw_share(summary, flaw)))
			warn_of_flaw(summary, flaw);
	}

	if (is_told(omissions, lost_share(summary)))
		pr_warning("%.1f%% of the samples were lost for lack of room in a ring. Raise --mmap-pages.\n",
			   max(lost_share(summary), WAITS_LEAST_SHARE));

	for (int kind = 0; !omissions->list_all && kind < OFF_CPU_NR_MISSES; kind++) {
		if (!off_cpu_miss__is_unbounded(kind) && kind != OFF_CPU_MISS_UNPRIVILEGED &&
		    miss_share(summary, kind) < MIN_SHARE)
			misses.of[kind] = (struct off_cpu_miss_total){};
	}
	off_cpu_misses__print(&misses, /*least=*/0);
}
