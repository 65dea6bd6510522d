// SPDX-License-Identifier: GPL-2.0
#include "waits/screen.h"

#include <linux/kernel.h>

#include "util/utf8.h"
#include "waits/deadlock.h"
#include "waits/path.h"
#include "waits/phrase.h"
#include "waits/report.h"

/* Together with the header and footer, this many lines fill a 24-line terminal. */
#define ENTRY_LINES	14
#define MAX_PARTS	3
#define MAX_DEADLOCKS	3
#define MAX_MEMBERS	8
/* The smallest percentages for which an entry, a part of an entry, and advice are printed. */
#define MIN_ENTRY	1
#define MIN_PART	5
#define MIN_ADVICE	10
/* If no place has this percentage of a process's time, the process is split by cause instead. */
#define MIN_PLACE	20

#define PART_INDENT	4
#define SHARE_WIDTH	17

struct screen {
	FILE *fp;
	struct waits_model *model;
	struct waits_summary summary;
	int lines_left;
	unsigned int nr_deadlocks;
	/* The chain of the last "through" line, so that the line is not repeated. */
	const struct waits_chain *through;
};

static double percent(u64 part, u64 whole)
{
	return whole ? 100.0 * part / whole : 0;
}

static double share(const struct screen *screen, u64 ns)
{
	return percent(ns, screen->summary.waiters.ns);
}

static const char *plural(u64 nr)
{
	return nr == 1 ? "" : "s";
}

static const struct waits_group *longest(const struct waits_summary *summary,
					 const struct waits_group *whole)
{
	size_t cursor = 0;

	return waits_summary__part(summary, whole, &cursor);
}

static int print_deadlock(void *arg, const struct waits_sample **cycle, size_t nr)
{
	struct screen *screen = arg;
	FILE *fp = screen->fp;

	if (screen->nr_deadlocks++ >= MAX_DEADLOCKS)
		return 0;

	if (nr == 1)
		fputs("Deadlock: a thread waits for itself.\n", fp);
	else
		fprintf(fp, "Deadlock: %zu threads wait for each other.\n", nr);

	for (size_t i = 0; i < nr && i < MAX_MEMBERS; i++) {
		const struct waits_sleep *sleep = cycle[i]->sleep;

		fprintf(fp, "  %s, tid %u, waits for %s, held by tid %u\n      ",
			waits_thread__comm(cycle[i]->thread, cycle[i]->time) ?: "a thread",
			cycle[i]->tid, sleep->object ?: "a lock", sleep->owner);
		waits_phrase__stack(fp, sleep->stack);
		fputc('\n', fp);
		screen->lines_left -= 2;
	}
	if (nr > MAX_MEMBERS)
		fprintf(fp, "  and %zu more\n", nr - MAX_MEMBERS);

	fputc('\n', fp);
	screen->lines_left -= 2;
	return 0;
}

static int print_deadlocks(struct screen *screen)
{
	int err = waits_model__deadlocks(screen->model, print_deadlock, screen);

	if (screen->nr_deadlocks > MAX_DEADLOCKS)
		fprintf(screen->fp, "There are %u deadlocks in all.\n\n", screen->nr_deadlocks);
	return err;
}

static void begin_line(struct screen *screen, int indent, u64 ns)
{
	char time[WAITS_TIME_SIZE];

	fprintf(screen->fp, "%*s%5.1f%% %8s  ", indent, "", share(screen, ns),
		waits_time(time, ns));
	screen->lines_left--;
}

static void print_culprit(struct screen *screen, int indent, const struct waits_group *group,
			  bool with_thread)
{
	const struct waits_chain *before = group->hop->key.before;

	begin_line(screen, indent, group->ns);
	waits_phrase__culprit(screen->fp, &screen->summary, group);
	if (with_thread)
		waits_phrase__who(screen->fp, &screen->summary, group);
	fputc('\n', screen->fp);

	if (before && before->key.before && before != screen->through && screen->lines_left > 0) {
		screen->through = before;
		fprintf(screen->fp, "%*s", indent + SHARE_WIDTH + 2, "");
		waits_phrase__through(screen->fp, &screen->summary, group->hop);
		fputc('\n', screen->fp);
		screen->lines_left--;
	}
}

static void print_parts(struct screen *screen, const struct waits_group *entry, bool with_thread)
{
	const struct waits_group *part;
	size_t cursor = 0;

	for (int i = 0; i < MAX_PARTS && (!i || screen->lines_left > 0); i++) {
		part = waits_summary__part(&screen->summary, entry, &cursor);
		if (!part || (i && (percent(part->ns, entry->ns) < MIN_PART ||
				    share(screen, part->ns) < MIN_ENTRY)))
			break;

		print_culprit(screen, PART_INDENT, part, with_thread);
	}
}

static void print_spread(struct screen *screen, const struct waits_group *entry)
{
	bool first = true;

	for (int cause = WAITS_CAUSE_CPU; cause < WAITS_NR_CAUSES; cause++) {
		u64 ns = entry->cause_ns[cause];

		if (percent(ns, entry->ns) < MIN_PART || share(screen, ns) < MIN_ENTRY ||
		    (!first && screen->lines_left <= 0))
			continue;

		begin_line(screen, PART_INDENT, ns);
		fprintf(screen->fp, "%s\n", waits_phrase__cause(cause));
		first = false;
	}
}

static void print_entry(struct screen *screen, const struct waits_group *entry)
{
	struct waits_summary *summary = &screen->summary;
	const struct waits_group *most = longest(summary, entry);
	bool is_waiter = entry->key.whole == &summary->waiters, is_plain;

	if (entry->key.whole == &summary->culprits) {
		print_culprit(screen, 0, entry, true);
		return;
	}

	/* One cause, with no other thread to name, needs no line of its own. */
	is_plain = is_waiter && !most->key.label && percent(most->ns, entry->ns) > 100 - MIN_PART;

	begin_line(screen, 0, entry->ns);
	if (is_waiter)
		waits_phrase__waiter(screen->fp, entry);
	else
		waits_phrase__process(screen->fp, entry);
	if (is_plain) {
		fputs(", ", screen->fp);
		waits_phrase__culprit(screen->fp, summary, most);
	}
	if (is_waiter)
		waits_phrase__who(screen->fp, summary, entry);
	fputc('\n', screen->fp);

	if (!is_waiter && percent(most->ns, entry->ns) < MIN_PLACE)
		print_spread(screen, entry);
	else if (!is_plain)
		print_parts(screen, entry, is_waiter);
}

static void print_causes(struct screen *screen)
{
	const char *before = "By cause: ";

	for (int cause = WAITS_CAUSE_CPU; cause < WAITS_NR_CAUSES; cause++) {
		double part = share(screen, screen->summary.cause_ns[cause]);

		if (part >= MIN_ENTRY) {
			fprintf(screen->fp, "%s%s %.0f%%", before, waits_cause__name(cause), part);
			before = ", ";
		}
	}
	fputs(".\n", screen->fp);
}

static void print_entries(struct screen *screen, const struct waits_group *whole)
{
	const struct waits_group *entry;
	size_t cursor = 0, nr_left = 0;
	u64 left_ns = 0;

	for (int i = 0; (entry = waits_summary__part(&screen->summary, whole, &cursor)); i++) {
		if (!i || (screen->lines_left > 1 && share(screen, entry->ns) >= MIN_ENTRY)) {
			print_entry(screen, entry);
		} else {
			nr_left++;
			left_ns += entry->ns;
		}
	}

	if (nr_left) {
		begin_line(screen, 0, left_ns);
		fprintf(screen->fp, "%zu more, which --folded shows\n", nr_left);
	}
	fputc('\n', screen->fp);
	print_causes(screen);
}

static void print_worst(struct screen *screen)
{
	const struct waits_group *worst = longest(&screen->summary, &screen->summary.culprits);

	fprintf(screen->fp, " The largest part, %.0f%%, is\n", share(screen, worst->ns));
	waits_phrase__culprit(screen->fp, &screen->summary, worst);
	waits_phrase__who(screen->fp, &screen->summary, worst);
	fputs("\n\n", screen->fp);
}

/* A kernel thread cannot be recorded. A worker without a stack has just its function. */
static bool is_process(const struct waits_chain *outsider)
{
	const struct waits_stack *stack = outsider->key.hop->stack;

	if (stack && stack->in_kernel && (stack->nr == 1 || waits_stack__has(stack, "kthread")))
		return false;

	return outsider->pid;
}

static void print_advice(struct screen *screen)
{
	const struct waits_summary *summary = &screen->summary;
	const struct waits_thread *job = waits_path__thread(screen->model, 0);
	const struct waits_group *group;
	size_t cursor = 0;

	if (share(screen, summary->cause_ns[WAITS_CAUSE_OUTSIDE]) < MIN_ADVICE)
		return;

	while ((group = waits_summary__part(summary, &summary->culprits, &cursor))) {
		const struct waits_chain *end = group->longest;

		if (!group->key.outsider || !is_process(end))
			continue;

		fprintf(screen->fp, "The chain leaves the recording at %s. To follow it: ",
			end->key.hop->actor->comm);
		if (job && waits_path__is_command(screen->model, job))
			fputs("perf waits -a -- COMMAND\n", screen->fp);
		else if (job && !job->exit)
			fprintf(screen->fp, "perf waits -p %u,%u\n", job->pid, end->pid);
		else
			fputs("perf waits -a\n", screen->fp);
		return;
	}
}

static void print_doubts(struct screen *screen)
{
	const struct waits_summary *summary = &screen->summary;
	unsigned long long lost = screen->model->nr_lost + screen->model->nr_damaged;
	unsigned long long broken = summary->chains->nr_broken;
	double omitted = waits_omissions__share(summary);

	fprintf(screen->fp, "%.1f%% is unexplained, %.1f%% is estimated, and %.1f%% has no stack.",
		share(screen, summary->cause_ns[WAITS_CAUSE_UNKNOWN]),
		share(screen, summary->estimated_ns), share(screen, summary->stackless_ns));
	if (omitted)
		fprintf(screen->fp, " Up to %.1f%% is incomplete; see -v.",
			max(omitted, WAITS_LEAST_SHARE));
	if (lost)
		fprintf(screen->fp, " %llu step%s lost or damaged.", lost,
			lost == 1 ? " is" : "s are");
	if (broken)
		fprintf(screen->fp, " %llu chain%s could not be followed.", broken, plural(broken));
	fputc('\n', screen->fp);
	print_advice(screen);
}

static int print_idle(struct screen *screen, const struct waits_chains *idle)
{
	struct waits_summary summary;
	int err = waits_summary__init(&summary, idle);
	const struct waits_group *most = err ? NULL : longest(&summary, &summary.waiters);
	char time[WAITS_TIME_SIZE];

	if (most) {
		const char *name = most->key.function ?: "(no stack)";

		fprintf(screen->fp,
			"Idle: %s in %u thread%s, most of all in %.*s. --all shows that too.\n",
			waits_time(time, summary.waiters.ns), summary.waiters.nr_threads,
			plural(summary.waiters.nr_threads), utf8_fit(name, 60), name);
	}
	waits_summary__exit(&summary);
	return err;
}

static int screen__init(struct screen *screen, FILE *fp, const struct waits_chains *chains)
{
	int err;

	*screen = (struct screen){ .fp = fp, .model = chains->model, .lines_left = ENTRY_LINES };
	err = waits_summary__init(&screen->summary, chains);
	if (!err)
		waits_omissions__warn(&screen->summary);
	return err ?: print_deadlocks(screen);
}

static u64 recorded_ns(const struct waits_model *model, const struct waits_filter *filter)
{
	u64 ns = 0;

	for (size_t i = 0; i < model->nr_windows; i++) {
		if (!filter->nr_times)
			ns += waits_span__length(model->windows[i]);
		for (int j = 0; j < filter->nr_times; j++)
			ns += waits_span__length(waits_span__overlap(model->windows[i],
								     filter->times[j]));
	}
	return ns;
}

static void print_report(struct screen *screen, const struct waits_filter *filter)
{
	const struct waits_group *all = &screen->summary.waiters;
	char recorded[WAITS_TIME_SIZE], time[WAITS_TIME_SIZE];

	fprintf(screen->fp, "In %s, ", waits_time(recorded, recorded_ns(screen->model, filter)));
	if (!all->ns) {
		fputs("no wait held up any work.\n", screen->fp);
		return;
	}

	fprintf(screen->fp, "%u thread%s ", all->nr_threads, plural(all->nr_threads));
	if (filter->under)
		fprintf(screen->fp, "spent %s under %s.", waits_time(time, all->ns), filter->under);
	else
		fprintf(screen->fp, "waited for %s.", waits_time(time, all->ns));

	print_worst(screen);
	print_entries(screen, all);
}

int waits_screen__report(FILE *fp, const struct waits_filter *filter,
			 const struct waits_chains *chains, const struct waits_chains *idle)
{
	struct screen screen;
	int err = screen__init(&screen, fp, chains);

	if (!err) {
		print_report(&screen, filter);
		err = print_idle(&screen, idle);
	}
	if (!err)
		print_doubts(&screen);

	waits_summary__exit(&screen.summary);
	return err;
}

/* If one child has nearly all of the path, the entries are its places, and do not name it. */
static void print_child(struct screen *screen, const struct waits_group *process, const char *job)
{
	const char *command = process->hop->key.hop->actor->command;

	if (!job || !command || command == job)
		return;

	fprintf(screen->fp, "%.0f%% of the path is in ", share(screen, process->ns));
	waits_phrase__process(screen->fp, process);
	fputs("\n\n", screen->fp);
	screen->lines_left -= 2;
}

static void print_path(struct screen *screen, const struct waits_thread *end)
{
	const struct waits_summary *summary = &screen->summary;
	const struct waits_group *worst = longest(summary, &summary->processes);
	const char *command = end->leader == end ? waits_thread__command(end, end->last) : NULL;
	char time[WAITS_TIME_SIZE], name[WAITS_LABEL_SIZE];

	if (command)
		fputs(waits_command__shorten(command, name), screen->fp);
	else
		fprintf(screen->fp, "%s, tid %u,", waits_thread__comm(end, end->last) ?: "A thread",
			end->tid);
	fprintf(screen->fp, " %s %s.", end->exit ? "took" : "had not ended after",
		waits_time(time, summary->waiters.ns));

	if (!worst) {
		fputc('\n', screen->fp);
	} else if (summary->by_command) {
		fprintf(screen->fp, " The largest part, %.0f%%, is\n", share(screen, worst->ns));
		waits_phrase__process(screen->fp, worst);
		fputs("\n\n", screen->fp);
		print_entries(screen, &summary->processes);
	} else {
		print_worst(screen);
		print_child(screen, worst, command);
		print_entries(screen, &summary->culprits);
	}
}

int waits_screen__path(FILE *fp, const struct waits_thread *end, const struct waits_chains *chains)
{
	struct screen screen;
	int err = screen__init(&screen, fp, chains);

	if (!err) {
		print_path(&screen, end);
		print_doubts(&screen);
	}
	waits_summary__exit(&screen.summary);
	return err;
}
