// SPDX-License-Identifier: GPL-2.0
#include "waits/screen.h"

#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "util/utf8.h"
#include "waits/goroutines.h"
#include "waits/headline.h"
#include "waits/path.h"
#include "waits/phrase.h"
#include "waits/report.h"
#include "waits/stuck.h"

/* With the headline and the lines at the end, this many make about one screen. */
#define ENTRY_LINES	12
#define MAX_PARTS	3
#define MAX_GROUPS	4
/* The smallest percentages for which an entry, a part of an entry, and advice are printed. */
#define MIN_ENTRY	1
#define MIN_PART	5
#define MIN_ADVICE	10
/* If no place has this percentage of a process's time, the process is split by cause instead. */
#define MIN_PLACE	20

/* Time matters if it is this percentage of the recording, or if it comes in pieces this long. */
#define MIN_MATTER	5
#define MIN_BUSY	25
#define MIN_STALL_NS	(100 * NSEC_PER_MSEC)

#define PART_INDENT	4
#define SHARE_WIDTH	17
#define NAME_WIDTH	28

struct screen {
	FILE *fp;
	const struct waits_model *model;
	struct waits_summary summary;
	struct waits_goroutines goroutines;
	int lines_left;
	/* The chain of the last "through" line, so that the line is not repeated. */
	const struct waits_chain *through;
};

static double share(const struct screen *screen, u64 ns)
{
	return waits_percent(ns, screen->summary.total.ns);
}

static void begin_line(struct screen *screen, int indent, u64 ns)
{
	char time[WAITS_TIME_SIZE];

	fprintf(screen->fp, "%*s%5.1f%% %8s  ", indent, "", share(screen, ns),
		waits_time(time, ns));
	screen->lines_left--;
}

static void print_through(struct screen *screen, int indent, const struct waits_chain *last)
{
	const struct waits_chain *before;

	if (last->key.hop->doing == WAITS_DOING_OUTSIDE)
		last = last->key.before;

	before = last->key.before;
	if (!before || !before->key.before || before == screen->through || screen->lines_left <= 0)
		return;

	screen->through = before;
	fprintf(screen->fp, "%*s", indent + SHARE_WIDTH + 2, "");
	waits_phrase__through(screen->fp, &screen->summary, last);
	fputc('\n', screen->fp);
	screen->lines_left--;
}

static void print_group(struct screen *screen, int indent, const struct waits_group *group)
{
	const struct waits_summary *summary = &screen->summary;
	enum waits_by whole = group->key.whole->key.by;
	FILE *fp = screen->fp;

	begin_line(screen, indent, group->ns);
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
	fputc('\n', fp);

	if (indent && group->key.by != WAITS_BY_CALLEE)
		print_through(screen, indent, group->longest);
}

/* Returns whether there were any. */
static bool print_parts(struct screen *screen, const struct waits_group *entry, enum waits_by by)
{
	const struct waits_group *part;
	size_t cursor = 0;
	int nr = 0;

	for (; nr < MAX_PARTS && (!nr || screen->lines_left > 0); nr++) {
		part = waits_summary__part(&screen->summary, entry, by, &cursor);
		if (!part || waits_percent(part->ns, entry->ns) < MIN_PART ||
		    share(screen, part->ns) < MIN_ENTRY ||
		    (by == WAITS_BY_CALLEE && !nr && part->ns > entry->ns / 2))
			break;

		print_group(screen, PART_INDENT, part);
	}
	return nr;
}

static void print_spread(struct screen *screen, const struct waits_group *entry)
{
	bool first = true;

	for (int cause = WAITS_CAUSE_CPU; cause < WAITS_NR_CAUSES; cause++) {
		u64 ns = entry->cause_ns[cause];

		if (waits_percent(ns, entry->ns) < MIN_PART || share(screen, ns) < MIN_ENTRY ||
		    (!first && screen->lines_left <= 0))
			continue;

		begin_line(screen, PART_INDENT, ns);
		fprintf(screen->fp, "%s\n", waits_phrase__cause(cause));
		first = false;
	}
}

static void print_entry(struct screen *screen, const struct waits_group *entry)
{
	const struct waits_group *most = waits_summary__most(&screen->summary, entry,
							     WAITS_BY_CULPRIT);

	print_group(screen, 0, entry);
	if (entry->key.by == WAITS_BY_PROCESS && waits_percent(most->ns, entry->ns) < MIN_PLACE)
		print_spread(screen, entry);
	else if (most)
		print_parts(screen, entry, WAITS_BY_CULPRIT);
	else if (!print_parts(screen, entry, WAITS_BY_WAITER) &&
		 entry->key.cause == WAITS_CAUSE_CPU)
		print_parts(screen, entry, WAITS_BY_CALLEE);
}

static void print_entries(struct screen *screen, bool by_process)
{
	const struct waits_summary *summary = &screen->summary;
	size_t cursor = 0, nr_left = by_process ? 0 : summary->nr_left;
	u64 left_ns = summary->total.ns;

	for (size_t i = 0; by_process || i < summary->nr_entries; i++) {
		const struct waits_group *entry = !by_process ? summary->entries[i] :
			waits_summary__part(summary, &summary->total, WAITS_BY_PROCESS, &cursor);

		if (!entry)
			break;

		if (!i || (screen->lines_left > 1 && share(screen, entry->ns) >= MIN_ENTRY)) {
			print_entry(screen, entry);
			left_ns -= entry->ns;
		} else {
			nr_left++;
		}
	}

	if (nr_left) {
		begin_line(screen, 0, left_ns);
		fprintf(screen->fp, "%zu more, which --folded shows\n", nr_left);
	}
	if (summary->total.ns)
		fputc('\n', screen->fp);
}

static void print_causes(struct screen *screen)
{
	const char *before = "By cause: ";

	for (int cause = WAITS_CAUSE_CPU; cause < WAITS_NR_CAUSES; cause++) {
		double part = share(screen, screen->summary.total.cause_ns[cause]);

		if (part >= MIN_ENTRY) {
			fprintf(screen->fp, "%s%s %.0f%%", before, waits_cause__name(cause), part);
			before = ", ";
		}
	}
	if (screen->summary.total.ns)
		fputs(".\n", screen->fp);
}

/* The titles of a server's processes begin alike, so a long one loses its middle. */
static void print_name(FILE *fp, const char *name)
{
	const char *end = name + strlen(name);
	int len = 0;

	if (end - name > NAME_WIDTH) {
		len = fprintf(fp, "%.*s...", (int)utf8_fit(name, NAME_WIDTH / 3), name);
		name = end - (NAME_WIDTH - len);
		while ((*name & 0xc0) == 0x80)
			name++;
	}
	fprintf(fp, "%-*s", NAME_WIDTH - len, name);
}

static void print_account(FILE *fp, const char *name, const struct waits_group *group)
{
	print_name(fp, name);
	fprintf(fp, " %7u", group->nr_threads);
	for (int standing = WAITS_NR_STANDINGS; standing--;)
		fprintf(fp, " %7.1f%%", waits_percent(group->standing_ns[standing], group->ns));
	fputc('\n', fp);
}

static u64 busy_ns(const struct waits_group *group)
{
	return group->standing_ns[WAITS_RUNNING] + group->standing_ns[WAITS_RUNNABLE] +
	       group->standing_ns[WAITS_BLOCKED] + group->standing_ns[WAITS_UNSURE] / 16;
}

/* How each group of threads has spent its time. The busiest come first. */
static void print_accounts(struct screen *screen)
{
	const struct waits_summary *summary = &screen->summary;
	const struct waits_group *busiest[MAX_GROUPS + 1] = {}, *group;
	struct waits_group others = {};
	char buf[WAITS_LABEL_SIZE];
	size_t cursor = 0;

	while ((group = waits_summary__part(summary, &summary->everything, WAITS_BY_THREADS,
					    &cursor))) {
		int at = MAX_GROUPS;

		for (; at && (!busiest[at - 1] || busy_ns(busiest[at - 1]) < busy_ns(group)); at--)
			busiest[at] = busiest[at - 1];
		busiest[at] = group;

		group = busiest[MAX_GROUPS];
		for (int i = 0; group && i < WAITS_NR_STANDINGS; i++)
			others.standing_ns[i] += group->standing_ns[i];
		others.ns += group ? group->ns : 0;
		others.nr_threads += group ? group->nr_threads : 0;
	}

	if (busiest[0])
		fprintf(screen->fp, "%-*s threads  running runnable  blocked   unsure     idle\n",
			NAME_WIDTH, "Name");
	for (int i = 0; i < MAX_GROUPS && (group = busiest[i]); i++) {
		const struct waits_actor *actor = group->hop->key.hop->actor;

		print_account(screen->fp, group->key.label == actor->command ?
			      waits_summary__name(summary, actor, buf) : group->key.label, group);
	}
	if (others.ns)
		print_account(screen->fp, "(others)", &others);
	if (busiest[0])
		fputc('\n', screen->fp);
}

static void print_unranked(struct screen *screen, const char *what, const struct waits_group *whole,
			   const char *then)
{
	const struct waits_group *most = waits_summary__most(&screen->summary, whole,
							     WAITS_BY_WAITER);
	char time[WAITS_TIME_SIZE];

	if (!most)
		return;

	fprintf(screen->fp, "%s: %s in %u thread%s, most of all in ", what,
		waits_time(time, whole->ns), whole->nr_threads, waits_plural(whole->nr_threads));
	waits_phrase__function(screen->fp, &screen->summary, most->key.place);
	fprintf(screen->fp, ". %s\n", then);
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
	const struct waits_chains *chains = screen->summary.chains;
	const struct waits_thread *job = waits_path__thread(screen->model, 0);
	const struct waits_chain *end = NULL;

	if (share(screen, screen->summary.total.cause_ns[WAITS_CAUSE_OUTSIDE]) < MIN_ADVICE)
		return;

	for (size_t i = 0; i < chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(chains, i);

		if (waits_chains__counts(chains, chain) && (!end || chain->ns > end->ns) &&
		    chain->key.hop->doing == WAITS_DOING_OUTSIDE && is_process(chain))
			end = chain;
	}
	if (!end)
		return;

	fprintf(screen->fp, "The chain leaves the recording at %s. To follow it: ",
		end->key.hop->actor->comm);
	if (job && waits_path__is_command(screen->model, job))
		fputs("perf waits -a -- COMMAND\n", screen->fp);
	else if (job && !job->exit)
		fprintf(screen->fp, "perf waits -p %u,%u\n", job->pid, end->pid);
	else
		fputs("perf waits -a\n", screen->fp);
}

static void print_doubts(struct screen *screen)
{
	const struct waits_summary *summary = &screen->summary;
	unsigned long long broken = summary->chains->nr_broken;
	double omitted = waits_omissions__share(summary);
	char missing[WAITS_MISSING_SIZE];

	fprintf(screen->fp, "%.1f%% is unexplained, %.1f%% is estimated, and %.1f%% has no stack.",
		share(screen, summary->total.cause_ns[WAITS_CAUSE_UNKNOWN]),
		share(screen, summary->estimated_ns), share(screen, summary->stackless_ns));
	if (omitted)
		fprintf(screen->fp, " Up to %.1f%% is incomplete; see -v.",
			max(omitted, WAITS_LEAST_SHARE));
	if (waits_model__nr_missing(screen->model))
		fprintf(screen->fp, " %s.", waits_missing(missing, screen->model));
	if (broken)
		fprintf(screen->fp, " %llu chain%s could not be followed.", broken,
			waits_plural(broken));
	fputc('\n', screen->fp);
	print_advice(screen);
}

/* Returns 1 if the program has come to a stop, 0 if it has not, or -ENOMEM. */
static int print_stop(struct screen *screen, bool may_hang)
{
	int lines = waits_model__fprintf_deadlocks(screen->model, screen->fp);

	if (!lines && may_hang)
		lines = waits_model__fprintf_hang(screen->model, screen->fp);

	screen->lines_left -= lines;
	return min(lines, 1);
}

/* Returns 0 or -ENOMEM. */
static int find_goroutines(struct screen *screen, const struct waits_filter *filter, u64 recorded)
{
	screen->summary.goroutines = &screen->goroutines;
	return waits_goroutines__init(&screen->goroutines, screen->model, filter, recorded);
}

/* A queue of goroutines leads, unless the threads have an answer that is much larger. */
static void print_queue(struct screen *screen)
{
	const struct waits_go_place *queue = screen->goroutines.queue;
	const struct waits_summary *summary = &screen->summary;

	if (queue && (!summary->nr_entries || queue->ns > summary->entries[0]->weight / 2))
		waits_goroutines__print_queue(&screen->goroutines, screen->fp);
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

/* A quiet server may wait for little of the recording, and yet for most of each request. */
static bool waits_matter(const struct waits_summary *summary, u64 recorded)
{
	return waits_percent(summary->waiting_weight, recorded) >= MIN_MATTER ||
	       summary->longest_wait_ns >= MIN_STALL_NS ||
	       (summary->blocked_ns > summary->total.weight / 2 &&
		10 * waits_percent(summary->blocked_ns, recorded) >= MIN_MATTER);
}

static bool has_busy_entry(const struct waits_summary *summary, u64 recorded, int least)
{
	const struct waits_group *entry = summary->nr_entries ? summary->entries[0] : NULL;

	return entry && (waits_percent(entry->weight, recorded) >= least ||
			 (entry->longest_ns >= MIN_STALL_NS && entry->weight > entry->ns / 4));
}

static void print_verdict(struct screen *screen, const struct waits_filter *filter, u64 recorded,
			  bool has_stopped)
{
	const struct waits_summary *summary = &screen->summary;
	const struct waits_group *total = &summary->total;
	char time[WAITS_TIME_SIZE];
	FILE *fp = screen->fp;

	if (has_stopped && !total->ns)
		return;

	fprintf(fp, "In %s, ", waits_time(time, recorded));
	waits_time(time, total->ns);
	if (total->ns && (summary->chains->with_idle || has_stopped ||
			  waits_matter(summary, recorded) ||
			  has_busy_entry(summary, recorded, MIN_BUSY))) {
		fprintf(fp, "%u thread%s ", total->nr_threads, waits_plural(total->nr_threads));
		if (filter->under)
			fprintf(fp, "spent %s under %s.", time, filter->under);
		else
			fprintf(fp, "ran or waited for %s.", time);
		waits_headline__entry(fp, summary);
	} else if (has_busy_entry(summary, recorded, MIN_MATTER)) {
		fprintf(fp, "no wait held up any work. The threads were busy for %s.", time);
		waits_headline__entry(fp, summary);
	} else {
		fprintf(fp, "no wait held up any work. The threads were busy for only %s.", time);
		waits_headline__nothing(fp, summary);
	}
}

int waits_screen__report(FILE *fp, const struct waits_filter *filter,
			 const struct waits_chains *chains)
{
	struct screen screen = { .fp = fp, .model = chains->model, .lines_left = ENTRY_LINES };
	bool is_whole = !filter->comms && !filter->pids && !filter->tids && !filter->nr_times;
	struct waits_summary *summary = &screen.summary;
	u64 recorded = recorded_ns(chains->model, filter);
	int ret = waits_summary__init(summary, chains, WAITS_ROLE_BACKGROUND);

	/* If nothing else matters, the waits that could not be judged may. */
	if (!ret && summary->aside.ns && !waits_matter(summary, recorded) &&
	    !has_busy_entry(summary, recorded, MIN_MATTER)) {
		waits_summary__exit(summary);
		ret = waits_summary__init(summary, chains, WAITS_ROLE_ASIDE);
	}

	ret = ret ?: find_goroutines(&screen, filter, recorded);
	if (!ret) {
		waits_omissions__warn(summary);
		ret = print_stop(&screen, is_whole && !filter->under);
	}
	if (ret >= 0) {
		print_queue(&screen);
		print_verdict(&screen, filter, recorded, ret);
		print_entries(&screen, /*by_process=*/false);
		waits_goroutines__print_table(&screen.goroutines, fp);
		if (!filter->under)
			print_accounts(&screen);
		print_causes(&screen);
		print_unranked(&screen, "Unsure", &summary->aside, "That may be idle or not.");
		print_unranked(&screen, "Idle", &summary->idle, "--all shows that too.");
		print_doubts(&screen);
	}
	waits_goroutines__exit(&screen.goroutines);
	waits_summary__exit(summary);
	return min(ret, 0);
}

/* If one child has nearly all of the path, the entries are its places, and do not name it. */
static void print_child(struct screen *screen, const struct waits_group *process, const char *job)
{
	const char *command = process->hop->key.hop->actor->command;

	if (!job || !command || command == job)
		return;

	fprintf(screen->fp, " %.0f%% of that is in ", share(screen, process->ns));
	waits_phrase__process(screen->fp, process);
	fputc('.', screen->fp);
}

static void print_path(struct screen *screen, const struct waits_thread *end, bool is_job)
{
	const struct waits_summary *summary = &screen->summary;
	const struct waits_group *worst = waits_summary__most(summary, &summary->total,
							      WAITS_BY_PROCESS);
	const char *command = is_job ? waits_thread__command(end, end->last) : NULL;
	char time[WAITS_TIME_SIZE], name[WAITS_LABEL_SIZE];

	/* With -a, a queue may be in a process that has nothing to do with the job. */
	if (screen->goroutines.queue &&
	    (screen->goroutines.queue->key.pid == end->pid ||
	     (worst && worst->hop->thread &&
	      screen->goroutines.queue->key.pid == worst->hop->thread->pid)))
		print_queue(screen);

	if (command)
		fputs(waits_command__shorten(command, name), screen->fp);
	else
		fprintf(screen->fp, "%s, tid %u,", waits_thread__comm(end, end->last) ?: "A thread",
			end->tid);
	fprintf(screen->fp, " %s %s.", end->exit ? "took" : "had not ended after",
		waits_time(time, summary->total.ns));

	if (!worst) {
		fputc('\n', screen->fp);
		return;
	}

	if (summary->by_command) {
		waits_headline__process(screen->fp, summary, worst);
	} else {
		print_child(screen, worst, command);
		waits_headline__entry(screen->fp, summary);
	}
	print_entries(screen, summary->by_command);
	waits_goroutines__print_table(&screen->goroutines, screen->fp);
	print_causes(screen);
}

int waits_screen__path(FILE *fp, const struct waits_thread *end, const struct waits_chains *chains)
{
	struct screen screen = { .fp = fp, .model = chains->model, .lines_left = ENTRY_LINES + 2 };
	const struct waits_group *total = &screen.summary.total;
	const struct waits_filter all = {};
	int ret = waits_summary__init(&screen.summary, chains, WAITS_ROLE_BACKGROUND);

	ret = ret ?: find_goroutines(&screen, &all, recorded_ns(screen.model, &all));
	if (!ret) {
		waits_omissions__warn(&screen.summary);
		ret = print_stop(&screen, total->cause_ns[WAITS_CAUSE_UNFINISHED] > total->ns / 4);
	}
	if (ret >= 0) {
		print_path(&screen, end,
			   end->leader == end || end == waits_path__thread(screen.model, 0));
		print_doubts(&screen);
	}
	waits_goroutines__exit(&screen.goroutines);
	waits_summary__exit(&screen.summary);
	return min(ret, 0);
}
