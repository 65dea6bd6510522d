// SPDX-License-Identifier: GPL-2.0
#include "waits/slow.h"

#include <errno.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "util/debug.h"
#include "waits/compare.h"
#include "waits/entries.h"
#include "waits/goroutines.h"
#include "waits/headline.h"
#include "waits/phrase.h"

#define ENTRY_LINES	8
#define MAX_SERVICES	4
#define MAX_SLOWEST	3
/* Threads that are in a round for this percentage of their time have requests queued up. */
#define SATURATED	90
/* A wait stands out if it is this many times its entry's median, and this long. */
#define OUTLIER		10
#define MIN_OUTLIER_NS	(10 * NSEC_PER_MSEC)

/* Returns 0 if there are rounds to speak of, and otherwise -ENOENT after saying why not. */
int waits_rounds__check(const struct waits_rounds *rounds, const char *path)
{
	const struct waits_filter *filter = rounds->filter;

	if (rounds->lead && !waits_service__is_go(rounds->lead))
		return 0;

	if (rounds->lead)
		pr_err("In Go a request is a goroutine's, so the threads in %s have no rounds of work. Use perf waits report.\n",
		       path);
	else if (filter->under || filter->comms || filter->pids || filter->tids || filter->nr_times)
		pr_err("What is selected in %s has fewer than %d rounds of work. Select more, or record for longer.\n",
		       path, WAITS_MIN_ROUNDS);
	else
		pr_err("No thread in %s has %d rounds of work, each between two idle waits. If the server is saturated and never sleeps, use perf waits record --request FUNCTION.\n",
		       path, WAITS_MIN_ROUNDS);
	return -ENOENT;
}

/* As in "[worker-*, 4 threads]". */
void waits_service__print_name(const struct waits_service *service, FILE *fp)
{
	const struct waits_thread *thread = service->thread;

	if (service->nr_threads > 1)
		fprintf(fp, "[%s, %u threads]", service->key.label, service->nr_threads);
	else
		fprintf(fp, "[%s, tid %u]", waits_thread__comm(thread, thread->last) ?: "?",
			thread->tid);
}

/* Print a line if the rounds may not be single requests. Returns whether it has. */
bool waits_service__print_doubt(const struct waits_service *service, FILE *fp)
{
	double busy = waits_percent(service->busy_ns, service->recorded_ns);

	if (service->idle && busy >= SATURATED)
		fprintf(fp,
			"Not sure: the server is saturated. It is busy %.0f%% of the time, so a round may be many requests. Record with --request FUNCTION.\n",
			min(busy, 100.0));
	else if (service->may_merge)
		fprintf(fp,
			"Not sure: this file lacks the short idle waits, so a round may be several. Record it again with perf waits record.\n");
	else
		return false;
	return true;
}

static double count_of(const struct waits_lengths *rounds, size_t first, size_t end)
{
	double count = 0;

	while (first < end)
		count += rounds->at[first++].weight;
	return count;
}

static u64 mean_of(const struct waits_lengths *rounds, size_t first, size_t end)
{
	double ns = 0;

	for (size_t i = first; i < end; i++)
		ns += rounds->at[i].weight * waits_lengths__at(rounds, i);
	return ns / count_of(rounds, first, end);
}

int waits_slow(const struct waits_rounds *rounds, struct waits_chains *chains)
{
	const struct waits_service *service = rounds->lead;
	const struct waits_lengths *all = &service->rounds;
	size_t first = waits_lengths__index(all, 25), end = waits_lengths__index(all, 75) + 1;
	struct waits_comparison comparison;
	struct waits_chains usual;
	int err;

	if (!waits_service__has_tail(service))
		return 0;

	/* --longer-than may have made the usual ones slow too. */
	end = min(end, service->first_slow);
	first = first < end ? first : 0;

	waits_chains__init(&usual, rounds->model);
	usual.per = count_of(all, first, end) ?: 1;
	chains->per = count_of(all, service->first_slow, all->nr);
	err = waits_service__blame(service, first, end, &usual) ?:
	      waits_service__blame(service, service->first_slow, all->nr, chains) ?:
	      waits_compare(&comparison, &usual, chains, WAITS_NOISE_NONE);
	waits_chains__exit(&usual);
	return err;
}

static void print_no_tail(FILE *fp, const struct waits_rounds *rounds)
{
	const struct waits_lengths *all = &rounds->lead->rounds;
	char time[WAITS_TIME_SIZE];

	if (rounds->filter->longer_than)
		fprintf(fp, "None takes %s.", waits_time(time, rounds->filter->longer_than));
	else
		fputs("There is no tail.", fp);
	fprintf(fp, " The slowest took %s.\n",
		waits_time(time, waits_lengths__at(all, all->nr - 1)));
}

/* The part of the slow rounds' time that is from before this file. */
static double share_before(const struct waits_rounds *rounds)
{
	const struct waits_lengths *all = &rounds->lead->rounds;
	struct waits_span before = { 0, rounds->model->windows[0].start };
	u64 ns = 0, whole = 0;

	for (size_t i = rounds->lead->first_slow; i < all->nr; i++) {
		ns += waits_span__length(waits_span__overlap(all->at[i].leg.span, before));
		whole += waits_lengths__at(all, i);
	}
	return waits_percent(ns, whole);
}

/* Whether the slow rounds of an event loop run the same code as the others, only more of it. */
static bool look_like_batches(const struct waits_service *service,
			      const struct waits_summary *summary)
{
	struct waits_samples running = service->thread->samples[WAITS_SAMPLE_RUNNING];
	const struct waits_place *place = summary->entries[0]->key.place;
	u64 slow = waits_lengths__at(&service->rounds, service->first_slow);
	size_t nr = 0, nr_same = 0;

	if (!service->is_event_loop || !place || !place->nr ||
	    summary->entries[0]->key.cause != WAITS_CAUSE_CPU)
		return false;

	for (size_t i = 0; i < running.nr; i++) {
		const struct waits_calls *calls = running.at[i].stack->calls;
		struct waits_span run = {};

		waits_thread__wait_at(service->thread, running.at[i].time, &run);
		if (waits_span__length(run) >= slow / 2)
			continue;

		nr++;
		for (u64 j = 0; j < calls->nr; j++) {
			if (calls->at[j].function == waits_place__call(place, 0)->function) {
				nr_same++;
				break;
			}
		}
	}
	return nr_same > nr / 3;
}

static void print_tail(FILE *fp, const struct waits_rounds *rounds,
		       const struct waits_summary *summary)
{
	const struct waits_service *service = rounds->lead;
	const struct waits_lengths *all = &service->rounds;
	char time[WAITS_TIME_SIZE];

	waits_time(time, mean_of(all, service->first_slow, all->nr));
	if (summary->chains->per < 1.5)
		fprintf(fp, "The slowest took %s.", time);
	else
		fprintf(fp, "The slowest %.0f took %s on average.", summary->chains->per, time);

	if (!summary->nr_entries) {
		fputs("\nNot sure: nothing is known of their extra time.\n", fp);
		return;
	}

	fprintf(fp, "\nThat is %s more than usual.",
		waits_time(time, summary->total.ns / summary->chains->per));
	waits_headline__entry(fp, summary);

	if (share_before(rounds) > 50)
		fprintf(fp,
			"Not sure: most of that time is in the file before this one. Read that too.\n");
	else if (look_like_batches(service, summary))
		fprintf(fp,
			"Not sure: this is an event loop, and they look like batches of ordinary requests. Record with --request FUNCTION.\n");
	else if (service != rounds->main && !service->serves)
		fprintf(fp,
			"Not sure: these threads may delay no request. The busiest, %s, have less of a tail.\n",
			rounds->main->key.label);
}

static void print_headline(FILE *fp, const struct waits_rounds *rounds,
			   const struct waits_summary *summary)
{
	const struct waits_service *service = rounds->lead;
	char time[WAITS_TIME_SIZE];

	waits_service__print_name(service, fp);
	fprintf(fp, rounds->model->has_calls ? " made %.0f calls, with a median of %s. " :
		" did %.0f rounds of work, with a median of %s. ", service->rounds.count,
		waits_time(time, waits_lengths__percentile(&service->rounds, 50)));

	if (waits_service__has_tail(service))
		print_tail(fp, rounds, summary);
	else
		print_no_tail(fp, rounds);
	waits_service__print_doubt(service, fp);
	fputc('\n', fp);
}

void waits_service__print_percentiles(const struct waits_service *service, FILE *fp)
{
	static const double percentiles[] = { 50, 90, 99, 99.9, 100 };
	char time[WAITS_TIME_SIZE];

	fprintf(fp, "%8.0f", service->rounds.count);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++) {
		waits_time(time, waits_lengths__percentile(&service->rounds, percentiles[i]));
		fprintf(fp, " %9s", time);
	}
	fputs("  ", fp);
}

static void print_service(FILE *fp, const struct waits_service *service)
{
	waits_service__print_percentiles(service, fp);
	waits_service__print_name(service, fp);
	if (service->idle)
		waits_phrase__name(fp, ", idle in ", service->idle->function);
	fputc('\n', fp);
}

/* The lead comes first, and then the busiest of the others. */
static void print_services(FILE *fp, const struct waits_rounds *rounds)
{
	const struct waits_service *next = rounds->lead, *last = NULL;

	fputs(WAITS_PERCENTILES_TITLE, fp);
	for (int nr = 0; next && nr < MAX_SERVICES; nr++) {
		print_service(fp, next);
		last = nr ? next : NULL;
		next = NULL;
		for (size_t i = 0; i < rounds->services.nr; i++) {
			const struct waits_service *other = rounds->services.items[i];

			if (other != rounds->lead && other->rounds.count >= WAITS_MIN_ROUNDS &&
			    (!last || other->busy_ns < last->busy_ns) &&
			    (!next || other->busy_ns > next->busy_ns))
				next = other;
		}
	}
	fputc('\n', fp);
}

static void print_instant(FILE *fp, char before, u64 ns)
{
	fprintf(fp, "%c%llu.%06llu", before, (unsigned long long)ns / NSEC_PER_SEC,
		(unsigned long long)ns % NSEC_PER_SEC / NSEC_PER_USEC);
}

static void print_slowest(FILE *fp, const struct waits_rounds *rounds)
{
	const struct waits_lengths *all = &rounds->lead->rounds;
	char time[WAITS_TIME_SIZE];

	fputs("To see one, give its --time to perf waits timeline:\n", fp);
	for (size_t i = all->nr; i-- > rounds->lead->first_slow && all->nr - i <= MAX_SLOWEST;) {
		const struct waits_leg *leg = &all->at[i].leg;

		fprintf(fp, "%9s  --time", waits_time(time, waits_span__length(leg->span)));
		print_instant(fp, ' ', waits_model__event_time(rounds->model, leg->span.start));
		print_instant(fp, ',', waits_model__event_time(rounds->model, leg->span.end) +
				       NSEC_PER_USEC);
		fprintf(fp, "  [%s, tid %u]", waits_thread__comm(leg->thread, leg->span.end) ?: "?",
			leg->thread->tid);
		if (leg->span.end >= leg->thread->last && !leg->thread->exit)
			fputs("  (not over)", fp);
		fputc('\n', fp);
	}
	fputc('\n', fp);
}

int waits_slow__print(FILE *fp, const struct waits_rounds *rounds,
		      const struct waits_chains *chains)
{
	const struct waits_service *service = rounds->lead;
	struct waits_goroutines none = {};
	struct waits_summary summary;
	int err = waits_summary__init(&summary, chains, WAITS_ROLE_DORMANT);

	summary.goroutines = &none;
	if (!err) {
		waits_omissions__warn(&summary);
		print_headline(fp, rounds, &summary);
		waits_entries__print(fp, &summary, ENTRY_LINES, /*by_process=*/false);
		print_services(fp, rounds);
		if (waits_service__has_tail(service))
			print_slowest(fp, rounds);
		if (service->nr_chores > service->rounds.count / 100)
			fprintf(fp,
				"Left out: %.0f wakeups after which a thread did next to nothing.\n",
				service->nr_chores);
		if (rounds->filter->under && !rounds->model->has_calls)
			fprintf(fp,
				"The file does not have each call. For that: perf waits record --request '%s'\n",
				rounds->filter->under);
		else if (service->is_event_loop)
			fprintf(fp,
				"This is an event loop. A round may be several requests, or a part of one.\n");
		waits_entries__print_causes(fp, &summary);
		if (summary.total.ns)
			waits_entries__print_doubts(fp, &summary);
	}
	waits_summary__exit(&summary);
	return err;
}

/* The longest wait of an entry that is far beyond that entry's others, or 0. */
static int find_outlier(const struct waits_summary *summary, u64 *longest)
{
	int err = 0;

	for (size_t i = 0; !err && i < summary->nr_entries; i++) {
		struct waits_lengths lengths = {};

		err = waits_lengths__of_group(&lengths, summary, summary->entries[i]);
		if (!err && lengths.count >= WAITS_MIN_ROUNDS &&
		    waits_lengths__percentile(&lengths, 100) >=
		    OUTLIER * waits_lengths__percentile(&lengths, 75))
			*longest = max(*longest, waits_lengths__percentile(&lengths, 100));
		waits_lengths__exit(&lengths);
	}
	return err;
}

/* For the end of a report: the command that explains the long rounds or waits, if there are any. */
int waits_slow__print_hint(FILE *fp, const struct waits_filter *filter,
			   const struct waits_summary *summary)
{
	char time[WAITS_TIME_SIZE];
	struct waits_rounds rounds;
	u64 longest = 0;
	int err = waits_rounds__init(&rounds, summary->chains->model, filter);
	const struct waits_service *lead = err ? NULL : rounds.lead;

	if (lead && waits_service__has_tail(lead) && !waits_service__is_go(lead) &&
	    waits_lengths__percentile(&lead->rounds, 100) >= MIN_OUTLIER_NS) {
		fprintf(fp, "A few rounds of work take up to %s, ",
			waits_time(time, waits_lengths__percentile(&lead->rounds, 100)));
		fprintf(fp, "and most %s. To see why: perf waits slow\n",
			waits_time(time, waits_lengths__percentile(&lead->rounds, 50)));
	} else if (!err) {
		err = find_outlier(summary, &longest);
	}

	if (longest >= MIN_OUTLIER_NS)
		fprintf(fp,
			"A few waits take up to %s. To see only those: perf waits report --longer-than %llums\n",
			waits_time(time, longest), (unsigned long long)longest / 2 / NSEC_PER_MSEC);

	waits_rounds__exit(&rounds);
	return err;
}
