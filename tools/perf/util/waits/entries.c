// SPDX-License-Identifier: GPL-2.0
#include "waits/entries.h"

#include <linux/kernel.h>

#include "waits/lengths.h"
#include "waits/path.h"
#include "waits/phrase.h"

#define MAX_PARTS	3
/* The smallest percentages for which an entry, a part of an entry, and advice are printed. */
#define MIN_ENTRY	1
#define MIN_PART	5
#define MIN_ADVICE	10
/* If no place has this percentage of a process's time, the process is split by cause instead. */
#define MIN_PLACE	20

#define PART_INDENT	4
#define SHARE_WIDTH	17

struct list {
	FILE *fp;
	const struct waits_summary *summary;
	int lines_left;
	/* The chain of the last "through" line, so that the line is not repeated. */
	const struct waits_chain *through;
};

static double share(const struct list *list, u64 ns)
{
	return waits_summary__share(list->summary, ns);
}

static void begin_line(struct list *list, int indent, u64 ns)
{
	char time[WAITS_TIME_SIZE];

	fprintf(list->fp, "%*s%5.1f%% %8s  ", indent, "", share(list, ns),
		waits_time(time, ns / list->summary->chains->per));
	list->lines_left--;
}

static void print_through(struct list *list, int indent, const struct waits_chain *last)
{
	const struct waits_chain *before;

	if (last->key.hop->doing == WAITS_DOING_OUTSIDE)
		last = last->key.before;

	before = last->key.before;
	if (!before || !before->key.before || before == list->through || list->lines_left <= 0)
		return;

	list->through = before;
	fprintf(list->fp, "%*s", indent + SHARE_WIDTH + 2, "");
	waits_phrase__through(list->fp, list->summary, last);
	fputc('\n', list->fp);
	list->lines_left--;
}

/* As in "  (5 waits, median 200 ms, longest 214 ms)". Without memory it is left out. */
static void print_lengths(struct list *list, const struct waits_group *group)
{
	char median[WAITS_TIME_SIZE], longest[WAITS_TIME_SIZE];
	struct waits_lengths lengths = {};

	if (!waits_lengths__of_group(&lengths, list->summary, group) && lengths.nr) {
		waits_time(median, waits_lengths__percentile(&lengths, 50));
		waits_time(longest, waits_lengths__percentile(&lengths, 100));
		if (lengths.count < 1.5)
			fprintf(list->fp, "  (1 wait of %s)", longest);
		else
			fprintf(list->fp, "  (%s%.0f waits, median %s, longest %s)",
				lengths.is_estimate ? "about " : "", lengths.count, median,
				longest);
	}
	waits_lengths__exit(&lengths);
}

static void print_group(struct list *list, int indent, const struct waits_group *group)
{
	const struct waits_summary *summary = list->summary;
	enum waits_by whole = group->key.whole->key.by;
	FILE *fp = list->fp;

	begin_line(list, indent, group->ns);
	if (group->key.by == WAITS_BY_PROCESS) {
		waits_phrase__process(fp, group);
	} else if (group->key.by == WAITS_BY_CALLEE) {
		waits_phrase__name(fp, "in ", group->key.other);
	} else if (group->key.by == WAITS_BY_WAITER) {
		fputs(indent ? "holds up " : "", fp);
		waits_phrase__waiter(fp, summary, group);
		waits_phrase__who(fp, summary, group);
	} else {
		fputs(indent && whole == WAITS_BY_WAITER ? "behind " : "", fp);
		waits_phrase__culprit(fp, summary, group);
		if (whole != WAITS_BY_PROCESS)
			waits_phrase__who(fp, summary, group);
	}
	if (group->standing_ns[WAITS_UNSURE] > group->ns / 2 && summary->chains->is_report &&
	    !summary->chains->with_idle)
		fputs("  (may be idle)", fp);
	print_lengths(list, group);
	fputc('\n', fp);

	if (indent && group->key.by != WAITS_BY_CALLEE)
		print_through(list, indent, group->longest);
}

/* Returns whether there were any. */
static bool print_parts(struct list *list, const struct waits_group *entry, enum waits_by by)
{
	const struct waits_group *part;
	size_t cursor = 0;
	int nr = 0;

	for (; nr < MAX_PARTS && (!nr || list->lines_left > 0); nr++) {
		part = waits_summary__part(list->summary, entry, by, &cursor);
		if (!part || waits_percent(part->ns, entry->ns) < MIN_PART ||
		    share(list, part->ns) < MIN_ENTRY ||
		    (by == WAITS_BY_CALLEE && !nr && part->ns > entry->ns / 2))
			break;

		print_group(list, PART_INDENT, part);
	}
	return nr;
}

static void print_spread(struct list *list, const struct waits_group *entry)
{
	bool first = true;

	for (int cause = WAITS_CAUSE_CPU; cause < WAITS_NR_CAUSES; cause++) {
		u64 ns = entry->cause_ns[cause];

		if (waits_percent(ns, entry->ns) < MIN_PART || share(list, ns) < MIN_ENTRY ||
		    (!first && list->lines_left <= 0))
			continue;

		begin_line(list, PART_INDENT, ns);
		fprintf(list->fp, "%s\n", waits_phrase__cause(cause));
		first = false;
	}
}

static void print_entry(struct list *list, const struct waits_group *entry)
{
	const struct waits_group *most = waits_summary__most(list->summary, entry,
							     WAITS_BY_CULPRIT);

	print_group(list, 0, entry);
	if (entry->key.by == WAITS_BY_PROCESS && waits_percent(most->ns, entry->ns) < MIN_PLACE)
		print_spread(list, entry);
	else if (most)
		print_parts(list, entry, WAITS_BY_CULPRIT);
	else if (!print_parts(list, entry, WAITS_BY_WAITER) &&
		 entry->key.cause == WAITS_CAUSE_CPU)
		print_parts(list, entry, WAITS_BY_CALLEE);
}

/* Print about that many @lines, and an empty one. */
void waits_entries__print(FILE *fp, const struct waits_summary *summary, int lines, bool by_process)
{
	struct list list = { .fp = fp, .summary = summary, .lines_left = lines };
	size_t cursor = 0, nr_left = by_process ? 0 : summary->nr_left;
	u64 left_ns = summary->total.ns;

	for (size_t i = 0; by_process || i < summary->nr_entries; i++) {
		const struct waits_group *entry = !by_process ? summary->entries[i] :
			waits_summary__part(summary, &summary->total, WAITS_BY_PROCESS, &cursor);

		if (!entry)
			break;

		if (!i || (list.lines_left > 1 && share(&list, entry->ns) >= MIN_ENTRY)) {
			print_entry(&list, entry);
			left_ns -= entry->ns;
		} else {
			nr_left++;
		}
	}

	if (nr_left) {
		begin_line(&list, 0, left_ns);
		fprintf(fp, "%zu more, which --folded shows\n", nr_left);
	}
	if (summary->total.ns)
		fputc('\n', fp);
}

void waits_entries__print_causes(FILE *fp, const struct waits_summary *summary)
{
	const char *before = "By cause: ";

	for (int cause = WAITS_CAUSE_CPU; cause < WAITS_NR_CAUSES; cause++) {
		double part = waits_summary__share(summary, summary->total.cause_ns[cause]);

		if (part >= MIN_ENTRY) {
			fprintf(fp, "%s%s %.0f%%", before, waits_cause__name(cause), part);
			before = ", ";
		}
	}
	if (summary->total.ns)
		fputs(".\n", fp);
}

/* A kernel thread cannot be recorded. A worker without a stack has just its function. */
static bool is_process(const struct waits_chain *outsider)
{
	const struct waits_stack *stack = outsider->key.hop->stack;

	if (stack && stack->in_kernel && (stack->nr == 1 || waits_stack__has(stack, "kthread")))
		return false;

	return outsider->pid;
}

static void print_advice(FILE *fp, const struct waits_summary *summary)
{
	const struct waits_chains *chains = summary->chains;
	const struct waits_model *model = chains->model;
	const struct waits_thread *job = waits_path__thread(model, 0);
	const struct waits_chain *end = NULL;

	if (waits_percent(summary->total.cause_ns[WAITS_CAUSE_OUTSIDE], summary->total.ns) <
	    MIN_ADVICE)
		return;

	for (size_t i = 0; i < chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(chains, i);

		if (waits_chains__counts(chains, chain) && (!end || chain->ns > end->ns) &&
		    chain->key.hop->doing == WAITS_DOING_OUTSIDE && is_process(chain))
			end = chain;
	}
	if (!end)
		return;

	fprintf(fp, "The chain leaves the recording at %s. To follow it: ",
		end->key.hop->actor->comm);
	if (job && waits_path__is_command(model, job))
		fputs("perf waits -a -- COMMAND\n", fp);
	else if (job && !job->exit)
		fprintf(fp, "perf waits -p %u,%u\n", job->pid, end->pid);
	else
		fputs("perf waits -a\n", fp);
}

/* How far the answer can be trusted. */
void waits_entries__print_doubts(FILE *fp, const struct waits_summary *summary)
{
	const struct waits_model *model = summary->chains->model;
	unsigned long long broken = summary->chains->nr_broken;
	double omitted = waits_omissions__share(summary);
	char missing[WAITS_MISSING_SIZE];

	fprintf(fp, "%.1f%% is unexplained, %.1f%% is estimated, and %.1f%% has no stack.",
		waits_summary__share(summary, summary->total.cause_ns[WAITS_CAUSE_UNKNOWN]),
		waits_summary__share(summary, summary->estimated_ns),
		waits_summary__share(summary, summary->stackless_ns));
	if (omitted)
		fprintf(fp, " Up to %.1f%% is incomplete; see -v.",
			max(omitted, WAITS_LEAST_SHARE));
	if (waits_model__nr_missing(model))
		fprintf(fp, " %s.", waits_missing(missing, model));
	if (broken)
		fprintf(fp, " %llu chain%s could not be followed.", broken, waits_plural(broken));
	fputc('\n', fp);
	print_advice(fp, summary);
}
