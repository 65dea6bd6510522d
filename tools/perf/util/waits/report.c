// SPDX-License-Identifier: GPL-2.0
#include "waits/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "util/intlist.h"
#include "util/string2.h"
#include "util/strlist.h"
#include "util/util.h"

/*
 * This many ticks are divided among the spans in proportion to their lengths, and as many again
 * are divided equally. A span gets the larger of its two shares. So the work is linear, and
 * neither many short waits nor a few long ones use up the budget.
 */
#define TICK_BUDGET	100000
#define MIN_TICKS	2

struct report {
	const struct waits_filter *filter;
	struct waits_chains *chains;

	/* The spans are gone through twice: first to measure them, then to blame them. */
	bool measuring;
	u64 nr_spans;
	double total_ns;

	/* The leg at hand, and the sleep or run of its thread. */
	const struct waits_leg *leg;
	struct waits_blame blame;
	/* The time between two sleeps that the thread is in, or was in last. */
	struct waits_span awake;
	bool shares_samples;
};

static int visit_tick(void *arg, u64 tick, u64 ns)
{
	struct report *report = arg;

	return waits_chains__blame(report->chains, &report->blame, tick, ns);
}

/* A name may be a glob, because the report shows a thread pool as "worker-*". */
static bool has_comm(struct strlist *comms, const char *comm)
{
	struct str_node *node;

	strlist__for_each_entry(node, comms) {
		if (comm && (!strcmp(comm, node->s) || strglobmatch(comm, node->s)))
			return true;
	}
	return false;
}

/* For time that is of a whole process, and of no thread. */
bool waits_filter__has_process(const struct waits_filter *filter, const struct waits_thread *leader)
{
	return !filter->tids && (!filter->pids || intlist__has_entry(filter->pids, leader->pid)) &&
	       (!filter->comms ||
		has_comm(filter->comms, waits_thread__comm(leader, leader->last)));
}

/* With -a, perf records itself too. */
static bool is_recorder(const struct waits_thread *thread, u64 time)
{
	const char *command = waits_thread__command(thread, time);
	const char *args = command ? strchr(command, ' ') : NULL, *slash;

	if (!args || (!strstarts(args, " waits ") && !strstarts(args, " record ")))
		return false;

	slash = memrchr(command, '/', args - command);
	return strstarts(slash ? slash + 1 : command, "perf");
}

static bool has_ids(const struct waits_filter *filter, const struct waits_thread *thread)
{
	return (!filter->pids || intlist__has_entry(filter->pids, thread->pid)) &&
	       (!filter->tids || intlist__has_entry(filter->tids, thread->tid));
}

/* By its last name. perf's own threads are left out. */
bool waits_filter__has_thread(const struct waits_filter *filter, const struct waits_thread *thread)
{
	return has_ids(filter, thread) && !is_recorder(thread, thread->last) &&
	       (!filter->comms ||
		has_comm(filter->comms, waits_thread__comm(thread, thread->last)));
}

/* The thread does one thing from @start to @end. Visit the part of that which is in the leg. */
static int visit_span(struct report *report, u64 start, u64 end, enum waits_standing standing,
		      enum waits_role role)
{
	const struct waits_thread *thread = report->leg->thread;
	struct waits_span span = { start, end };
	struct waits_span part = waits_span__overlap(span, report->leg->span);
	bool with_idle = report->chains->with_idle, follow = with_idle || standing != WAITS_IDLE;
	u64 length = waits_span__length(part), most = MIN_TICKS;
	struct strlist *comms = report->filter->comms;

	if (standing == WAITS_RUNNING && report->filter->longer_than)
		return 0;
	if (!length || (comms && !has_comm(comms, waits_thread__comm(thread, end))) ||
	    (!with_idle && is_recorder(thread, end)))
		return 0;

	if (report->measuring) {
		report->nr_spans += follow;
		report->total_ns += follow ? length : 0;
		return 0;
	}

	if (follow) {
		most = max(most, TICK_BUDGET / report->nr_spans);
		most = max(most, (u64)(length / report->total_ns * TICK_BUDGET));
	}
	report->blame = (struct waits_blame){
		.leg = { thread, report->shares_samples ? span : part },
		.stretch_ns = waits_span__length(standing == WAITS_RUNNING ? report->awake : span),
		.standing = standing,
		.role = with_idle ? WAITS_ROLE_FRONT : role,
		.follow = follow,
	};
	return waits_ticks__for_each(&report->chains->model->ticks, part, most, /*whole=*/false,
				     visit_tick, report);
}

static int visit_wait(struct report *report, const struct waits_wait *wait)
{
	const char *under = report->filter->under;

	if (wait->lost || wait->end - wait->start < report->filter->longer_than ||
	    (under && !waits_stack__has(waits_wait__stack(wait), under)))
		return 0;

	return visit_span(report, wait->start, wait->woken, wait->standing, wait->role) ?:
	       visit_span(report, wait->woken, wait->end, WAITS_RUNNABLE,
			  report->leg->thread->role);
}

/* The thread is awake from @start on, and wait number @i is its next. */
static void find_awake(struct report *report, u64 start, size_t i)
{
	const struct waits_thread *thread = report->leg->thread;

	if (start < report->awake.end)
		return;

	while (i < thread->nr_waits && thread->waits[i].cause == OFF_CPU_CAUSE_RUNNABLE)
		i++;
	report->awake = waits_span__overlap(report->leg->span, (struct waits_span){
		start, i < thread->nr_waits ? thread->waits[i].start : thread->last });
}

static int visit_leg(struct report *report, const struct waits_leg *leg)
{
	const struct waits_thread *thread = leg->thread;
	size_t i = (waits_thread__waits_before(thread, leg->span.start) ?: 1) - 1;
	u64 awake = i ? thread->waits[i - 1].end : thread->birth;
	int err = 0;

	report->leg = leg;
	report->shares_samples = report->filter->shares_samples &&
				 waits_ticks__weight(&report->chains->model->ticks, leg->span) != 1;
	report->awake = (struct waits_span){};
	for (; !err && i < thread->nr_waits && awake < leg->span.end; i++) {
		const struct waits_wait *wait = &thread->waits[i];

		find_awake(report, awake, i);
		err = visit_span(report, awake, wait->start, WAITS_RUNNING, thread->role) ?:
		      visit_wait(report, wait);
		awake = wait->end;
	}

	find_awake(report, awake, i);
	return err ?: visit_span(report, awake, thread->last, WAITS_RUNNING, thread->role);
}

/*
 * Drop the running time outside the function @under. This must follow waits_chains__finish(),
 * which gives stacks to the time that has no sample.
 */
static void drop_other_runs(struct waits_chains *chains, const char *under)
{
	for (size_t i = 0; i < chains->tree.nr; i++) {
		struct waits_chain *chain = waits_chains__at(chains, i);

		if (!chain->key.before && !waits_stack__has(chain->key.hop->stack, under)) {
			chain->ns = 0;
			chain->estimated_ns = 0;
		}
	}
}

/*
 * Add the time of @legs to @chains. The legs take the place of the ids and times in @filter.
 * This function and the next return 0 or -ENOMEM.
 */
int waits_report__legs(const struct waits_filter *filter, const struct waits_leg *legs, size_t nr,
		       struct waits_chains *chains)
{
	struct report report = { .filter = filter, .chains = chains, .measuring = true };
	int err = 0;

	chains->is_report = true;
	chains->with_idle = filter->all || filter->under;
	for (size_t i = 0; i < nr; i++)
		visit_leg(&report, &legs[i]);

	report.measuring = false;
	for (size_t i = 0; !err && i < nr; i++)
		err = visit_leg(&report, &legs[i]);
	if (err)
		return err;

	waits_chains__finish(chains);
	if (filter->under)
		drop_other_runs(chains, filter->under);
	return 0;
}

struct legs {
	struct waits_leg *at;
	size_t nr, room;
};

/* Add the parts of @span in which @thread was recorded. */
static int add_legs(struct legs *legs, const struct waits_model *model,
		    const struct waits_thread *thread, struct waits_span span)
{
	span = waits_span__overlap(span, (struct waits_span){ thread->birth, thread->last });

	for (size_t i = waits_model__window_after(model, span.start);
	     i < model->nr_windows && model->windows[i].start < span.end; i++) {
		if (realloc_array_as_needed(legs->at, legs->room, legs->nr, NULL))
			return -ENOMEM;

		legs->at[legs->nr++] = (struct waits_leg){
			thread, waits_span__overlap(span, model->windows[i])
		};
	}
	return 0;
}

int waits_report(const struct waits_filter *filter, struct waits_chains *chains)
{
	const struct waits_model *model = chains->model;
	struct waits_span always = { 0, WAITS_END_OF_TIME };
	struct legs legs = {};
	int err = 0;

	for (size_t i = 0; !err && i < model->nr_threads; i++) {
		const struct waits_thread *thread = &model->threads[i];

		if (!has_ids(filter, thread))
			continue;

		for (int j = 0; !err && j < max(filter->nr_times, 1); j++)
			err = add_legs(&legs, model, thread,
				       filter->nr_times ? filter->times[j] : always);
	}

	err = err ?: waits_report__legs(filter, legs.at, legs.nr, chains);
	free(legs.at);
	return err;
}
