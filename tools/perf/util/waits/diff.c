// SPDX-License-Identifier: GPL-2.0
#include "waits/diff.h"

#include <errno.h>
#include <string.h>

#include <linux/kernel.h>

#include "util/debug.h"
#include "waits/entries.h"
#include "waits/goroutines.h"
#include "waits/headline.h"
#include "waits/path.h"
#include "waits/phrase.h"
#include "waits/slow.h"

#define ENTRY_LINES	8
#define MAX_ANCESTORS	256

static bool is_started_by(const struct waits_thread *thread, const struct waits_thread *job)
{
	for (int i = 0; thread && i < MAX_ANCESTORS; i++, thread = thread->parent) {
		if (thread->pid == job->pid)
			return true;
	}
	return false;
}

/* perf's command may be the server, or start it, or only say how long to record. */
static const struct waits_thread *job_of(const struct waits_diff *diff,
					 const struct waits_side *side)
{
	const struct waits_filter *filter = diff->filter;
	const struct waits_model *model = side->chains->model;
	const struct waits_thread *job = waits_path__thread(model, 0);
	const struct waits_service *service = side->rounds.main;

	if (diff->wants_path)
		return job;
	if (!job || !waits_path__is_command(model, job) || filter->comms || filter->under)
		return NULL;
	if (service && service->serves &&
	    (is_started_by(service->thread, job) ||
	     !strcmp(waits_thread__comm(job, job->last) ?: "", "sleep")))
		return NULL;

	return job;
}

/* The busiest threads of the second recording may be others, as when their work has grown. */
static const struct waits_service *match(const struct waits_rounds *rounds,
					 const struct waits_service *service)
{
	const struct waits_service *best = rounds->main;
	int most = 0;

	for (size_t i = 0; i < rounds->services.nr; i++) {
		const struct waits_service *other = rounds->services.items[i];
		int score = !strcmp(other->key.label, service->key.label);

		if (other->idle && service->idle)
			score += 2 * !strcmp(other->idle->function, service->idle->function);
		if (other->rounds.count >= WAITS_MIN_ROUNDS &&
		    (score > most || (score == most && other == rounds->main))) {
			most = score;
			best = other;
		}
	}
	return best;
}

static int choose(struct waits_diff *diff)
{
	struct waits_side *before = &diff->sides[WAITS_BEFORE], *after = &diff->sides[WAITS_AFTER];

	before->job = job_of(diff, before);
	after->job = job_of(diff, after);
	if (before->job && after->job)
		return 0;

	if (diff->wants_path) {
		pr_err("Cannot tell which process in %s to follow. Record one command.\n",
		       before->job ? after->path : before->path);
		return -ENOENT;
	}
	if (before->job || after->job) {
		pr_err("%s is of a job, and %s of a server. Record both in the same way.\n",
		       (before->job ? before : after)->path, (before->job ? after : before)->path);
		return -EINVAL;
	}
	if (waits_rounds__check(&before->rounds, before->path) ||
	    waits_rounds__check(&after->rounds, after->path))
		return -ENOENT;

	if (before->chains->model->has_calls != after->chains->model->has_calls) {
		pr_err("Only one of %s and %s was recorded with --request. Record both in the same way.\n",
		       before->path, after->path);
		return -EINVAL;
	}

	before->service = before->rounds.main;
	after->service = match(&after->rounds, before->service);
	return 0;
}

static int blame(struct waits_side *side)
{
	if (side->job)
		return waits_path(side->job, side->chains);

	side->chains->per = side->service->rounds.count;
	return waits_service__blame(side->service, 0, side->service->rounds.nr, side->chains);
}

/*
 * Leave the chains before with what has shrunk, and those after with what has grown. Prints a
 * message for any error other than -ENOMEM. Call waits_diff__exit() in either case.
 */
int waits_diff__compare(struct waits_diff *diff)
{
	struct waits_side *before = &diff->sides[WAITS_BEFORE], *after = &diff->sides[WAITS_AFTER];

	return waits_rounds__init(&before->rounds, before->chains->model, diff->filter) ?:
	       waits_rounds__init(&after->rounds, after->chains->model, diff->filter) ?:
	       choose(diff) ?: blame(before) ?: blame(after) ?:
	       waits_compare(&diff->result, before->chains, after->chains,
			     before->job ? WAITS_NOISE_RUNS : WAITS_NOISE_EVENTS);
}

void waits_diff__exit(struct waits_diff *diff)
{
	waits_rounds__exit(&diff->sides[WAITS_BEFORE].rounds);
	waits_rounds__exit(&diff->sides[WAITS_AFTER].rounds);
}

static const char *command_of(const struct waits_side *side)
{
	return side->job ? waits_thread__command(side->job, side->job->last) : NULL;
}

static void print_totals(const struct waits_diff *diff, FILE *fp)
{
	const struct waits_side *after = &diff->sides[WAITS_AFTER];
	const double *ns = diff->result.ns;
	char time[WAITS_TIME_SIZE], name[WAITS_LABEL_SIZE];

	if (after->service) {
		fputs(after->chains->model->has_calls ? "A call in " : "A round of work in ", fp);
		waits_service__print_name(after->service, fp);
	} else {
		fputs(waits_command__shorten(command_of(after) ?: "The job", name), fp);
	}
	fprintf(fp, " took %s before, ", waits_time(time, ns[WAITS_BEFORE]));
	fprintf(fp, "and %s after", waits_time(time, ns[WAITS_AFTER]));
}

static double moved_ns(const struct waits_summary *summary)
{
	return summary->total.ns / summary->chains->per;
}

/* @larger is the side that has moved more. */
static void print_headline(const struct waits_diff *diff, FILE *fp, int larger,
			   const struct waits_summary summaries[2])
{
	const struct waits_comparison *result = &diff->result;
	const struct waits_summary *summary = &summaries[larger];
	char time[WAITS_TIME_SIZE];

	print_totals(diff, fp);
	if (!result->totals_differ && moved_ns(&summaries[!larger]) >= moved_ns(summary) / 2) {
		fputs(": no difference beyond the noise.\n", fp);
		if (summary->total.ns)
			fputs("But some time has moved from one place to another.\n", fp);
		return;
	}

	fprintf(fp, " (%+.0f%%).\n",
		waits_percent(result->ns[WAITS_AFTER], result->ns[WAITS_BEFORE]) - 100);
	if (!summary->total.ns) {
		fprintf(fp,
			"Not sure: no part stands out. A busier machine changes them all alike.\n");
		return;
	}

	fprintf(fp, "What %s adds up to %s.", larger == WAITS_AFTER ? "grew" : "shrank",
		waits_time(time, moved_ns(summary)));
	if (diff->sides[larger].job)
		waits_headline__job(fp, summary, command_of(&diff->sides[larger]));
	else
		waits_headline__entry(fp, summary);

	if (result->is_vague)
		fprintf(fp,
			"Not sure: the running time differs, but no one function does. Record for longer, or with a higher -F.\n");
	else if (result->may_be_chance)
		fprintf(fp,
			"Not sure: that is so rare that one recording may lack it by chance. Record for longer.\n");
}

static void print_part(const struct waits_diff *diff, FILE *fp, int side,
		       const struct waits_summary *summary)
{
	char time[WAITS_TIME_SIZE];

	if (!summary->total.ns)
		return;

	fprintf(fp, "%s by %s%s:\n", side == WAITS_AFTER ? "Grew" : "Shrank",
		waits_time(time, moved_ns(summary)), diff->sides[side].job ? "" : " a round");
	waits_entries__print(fp, summary, ENTRY_LINES,
			     diff->sides[side].job && summary->by_command);
}

static void print_screen(const struct waits_diff *diff, FILE *fp,
			 const struct waits_summary summaries[2])
{
	const struct waits_side *before = &diff->sides[WAITS_BEFORE];
	const struct waits_side *after = &diff->sides[WAITS_AFTER];
	int larger = moved_ns(&summaries[WAITS_AFTER]) >= moved_ns(&summaries[WAITS_BEFORE]);

	print_headline(diff, fp, larger, summaries);
	if (after->service && !waits_service__print_doubt(after->service, fp))
		waits_service__print_doubt(before->service, fp);
	if (after->job && !(before->job->exit && after->job->exit))
		fputs("Not sure: the job had not ended when a recording did.\n", fp);
	fputc('\n', fp);

	print_part(diff, fp, larger, &summaries[larger]);
	print_part(diff, fp, !larger, &summaries[!larger]);
	if (after->service) {
		fputs(WAITS_PERCENTILES_TITLE, fp);
		waits_service__print_percentiles(before->service, fp);
		fprintf(fp, "before, in %s\n", before->path);
		waits_service__print_percentiles(after->service, fp);
		fprintf(fp, "after, in %s\n\n", after->path);
	}
	if (summaries[larger].total.ns)
		waits_entries__print_doubts(fp, &summaries[larger]);
}

/* Returns 0 or -ENOMEM. */
int waits_diff__print(const struct waits_diff *diff, FILE *fp)
{
	struct waits_goroutines goroutines[2] = {};
	struct waits_summary summaries[2];
	int err = 0;

	for (int side = WAITS_BEFORE; side <= WAITS_AFTER; side++) {
		const struct waits_chains *chains = diff->sides[side].chains;

		err = waits_summary__init(&summaries[side], chains, WAITS_ROLE_DORMANT) ?: err;
		err = waits_goroutines__init(&goroutines[side], chains->model, diff->filter,
					     diff->result.ns[side]) ?: err;
		summaries[side].goroutines = &goroutines[side];
		if (!err)
			waits_omissions__warn(&summaries[side]);
	}
	if (!err)
		print_screen(diff, fp, summaries);

	for (int side = WAITS_BEFORE; side <= WAITS_AFTER; side++) {
		waits_goroutines__exit(&goroutines[side]);
		waits_summary__exit(&summaries[side]);
	}
	return err;
}
