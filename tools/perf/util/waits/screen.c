// SPDX-License-Identifier: GPL-2.0
#include "waits/screen.h"

#include <errno.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "util/utf8.h"
#include "waits/entries.h"
#include "waits/gain.h"
#include "waits/goroutines.h"
#include "waits/headline.h"
#include "waits/path.h"
#include "waits/phrase.h"
#include "waits/report.h"
#include "waits/slow.h"
#include "waits/stuck.h"

#define MAX_GROUPS	4

/* Time matters if it is this percentage of the recording, or if it comes in pieces this long. */
#define MIN_MATTER	5
#define MIN_BUSY	25
#define MIN_STALL_NS	(100 * NSEC_PER_MSEC)

#define NAME_WIDTH	28

struct screen {
	FILE *fp;
	const struct waits_model *model;
	struct waits_summary summary;
	struct waits_goroutines goroutines;
	int lines_left;
};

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
	if (total->ns && (summary->chains->with_idle || has_stopped || filter->longer_than ||
			  waits_matter(summary, recorded) ||
			  has_busy_entry(summary, recorded, MIN_BUSY))) {
		fprintf(fp, "%u thread%s ", total->nr_threads, waits_plural(total->nr_threads));
		if (filter->under)
			fprintf(fp, "spent %s under %s.", time, filter->under);
		else if (filter->longer_than)
			fprintf(fp, "spent %s in long waits.", time);
		else
			fprintf(fp, "ran or waited for %s.", time);
		waits_headline__entry(fp, summary);
	} else if (filter->longer_than) {
		fprintf(fp, "no wait of %s or more held up any work.\n",
			waits_time(time, filter->longer_than));
	} else if (has_busy_entry(summary, recorded, MIN_MATTER)) {
		fprintf(fp, "no wait held up any work. The threads were busy for %s.", time);
		waits_headline__entry(fp, summary);
	} else {
		fprintf(fp, "no wait held up any work. The threads were busy for only %s.", time);
		waits_headline__nothing(fp, summary);
	}
	fputc('\n', fp);
}

int waits_screen__report(FILE *fp, const struct waits_filter *filter,
			 const struct waits_chains *chains)
{
	struct screen screen = { fp, chains->model, .lines_left = WAITS_ENTRY_LINES };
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
		waits_entries__print(fp, summary, screen.lines_left, /*by_process=*/false);
		waits_goroutines__print_table(&screen.goroutines, fp);
		if (!filter->under && !filter->longer_than)
			print_accounts(&screen);
		waits_entries__print_causes(fp, summary);
		print_unranked(&screen, "Unsure", &summary->aside, "That may be idle or not.");
		print_unranked(&screen, "Idle", &summary->idle, "--all shows that too.");
		waits_entries__print_doubts(fp, summary);
	}
	if (!ret && !filter->longer_than)
		ret = waits_slow__print_hint(fp, filter, summary);
	waits_goroutines__exit(&screen.goroutines);
	waits_summary__exit(summary);
	return min(ret, 0);
}

/* Returns 0 or -ENOMEM. */
static int print_path(struct screen *screen, const struct waits_thread *end, bool is_job)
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
		return 0;
	}

	waits_headline__job(screen->fp, summary, command);
	fputc('\n', screen->fp);
	if (waits_gain__print(screen->fp, end, summary))
		return -ENOMEM;

	waits_entries__print(screen->fp, summary, screen->lines_left, summary->by_command);
	waits_goroutines__print_table(&screen->goroutines, screen->fp);
	waits_entries__print_causes(screen->fp, summary);
	return 0;
}

int waits_screen__path(FILE *fp, const struct waits_thread *end, const struct waits_chains *chains)
{
	struct screen screen = { fp, chains->model, .lines_left = WAITS_ENTRY_LINES + 2 };
	const struct waits_group *total = &screen.summary.total;
	const struct waits_filter all = {};
	int ret = waits_summary__init(&screen.summary, chains, WAITS_ROLE_BACKGROUND);

	ret = ret ?: find_goroutines(&screen, &all, recorded_ns(screen.model, &all));
	if (!ret) {
		waits_omissions__warn(&screen.summary);
		ret = print_stop(&screen, total->cause_ns[WAITS_CAUSE_UNFINISHED] > total->ns / 4);
	}
	if (ret >= 0)
		ret = print_path(&screen, end,
				 end->leader == end || end == waits_path__thread(screen.model, 0));
	if (!ret)
		waits_entries__print_doubts(fp, &screen.summary);
	waits_goroutines__exit(&screen.goroutines);
	waits_summary__exit(&screen.summary);
	return min(ret, 0);
}
