// SPDX-License-Identifier: GPL-2.0
#include "waits/report.h"

#include <errno.h>
#include <string.h>

#include <linux/kernel.h>

#include "util/intlist.h"
#include "util/string2.h"
#include "util/strlist.h"
#include "waits/idle.h"

/*
 * This many ticks are divided among the spans in proportion to their lengths, and as many again
 * are divided equally. A span gets the larger of its two shares. So the work is linear, and
 * neither many short waits nor a few long ones use up the budget.
 */
#define TICK_BUDGET	100000
#define MIN_TICKS	2

struct report {
	const struct waits_filter *filter;
	struct waits_model *model;
	struct waits_chains *chains, *idle;

	/* The spans are gone through twice: first to measure them, then to blame them. */
	bool measuring;
	u64 nr_spans;
	double total_ns;

	/* The span at hand. The wait is NULL if the thread is running. */
	const struct waits_thread *thread;
	struct waits_wait *wait;
	struct waits_span span;
	enum waits_idleness idleness;
};

static int visit_tick(void *arg, u64 tick, u64 ns)
{
	struct report *report = arg;

	if (report->idleness == WAITS_IDLE ||
	    (report->idleness == WAITS_IDLE_IF_WAKER_IS &&
	     waits_wait__waker_is_idle(report->wait, tick)))
		return waits_chains__add_wait(report->idle, report->thread, report->wait, ns);

	return waits_chains__blame(report->chains, report->thread, report->span, tick, ns);
}

static int visit_part(struct report *report, struct waits_span part)
{
	bool is_blamed = report->idleness != WAITS_IDLE;
	u64 length = waits_span__length(part), most = MIN_TICKS;

	if (!length)
		return 0;

	if (report->measuring) {
		report->nr_spans += is_blamed;
		report->total_ns += is_blamed ? length : 0;
		return 0;
	}

	if (is_blamed) {
		most = max(most, TICK_BUDGET / report->nr_spans);
		most = max(most, (u64)(length / report->total_ns * TICK_BUDGET));
	}
	return waits_ticks__for_each(&report->model->ticks, part, most, /*whole=*/false, visit_tick,
				     report);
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

/* Visit the parts of a span that were recorded and are asked for. */
static int visit_span(struct report *report, u64 start, u64 end, enum waits_idleness idleness)
{
	const struct waits_filter *filter = report->filter;
	const struct waits_model *model = report->model;
	int err = 0;

	if (start >= end)
		return 0;

	if (filter->comms && !has_comm(filter->comms, waits_thread__comm(report->thread, end)))
		return 0;

	if (waits_thread__is_recorder(report->thread, end))
		idleness = WAITS_IDLE;

	report->span = (struct waits_span){ start, end };
	report->idleness = filter->all || filter->under ? WAITS_HURTS : idleness;

	for (size_t i = waits_model__window_after(model, start);
	     !err && i < model->nr_windows && model->windows[i].start < end; i++) {
		struct waits_span part = waits_span__overlap(report->span, model->windows[i]);

		if (!filter->nr_times)
			err = visit_part(report, part);
		for (int j = 0; !err && j < filter->nr_times; j++)
			err = visit_part(report, waits_span__overlap(part, filter->times[j]));
	}
	return err;
}

static int visit_wait(struct report *report, struct waits_wait *wait)
{
	const char *under = report->filter->under;

	if (wait->lost || (under && !(wait->sleep && waits_stack__has(wait->sleep->stack, under))))
		return 0;

	report->wait = wait;
	return visit_span(report, wait->start, wait->woken, waits_wait__asleep(wait)) ?:
	       visit_span(report, wait->woken, wait->end,
			  waits_wait__runnable(wait, report->thread));
}

static bool runs_under(const struct waits_thread *thread, const char *function)
{
	struct waits_samples samples = thread->samples[WAITS_SAMPLE_RUNNING];

	for (size_t i = 0; function && i < samples.nr; i++) {
		if (waits_stack__has(samples.at[i].stack, function))
			return true;
	}
	return false;
}

static int visit_thread(struct report *report, const struct waits_thread *thread)
{
	const struct waits_filter *filter = report->filter;
	u64 awake = thread->birth;
	int err = 0;

	if ((filter->pids && !intlist__has_entry(filter->pids, thread->pid)) ||
	    (filter->tids && !intlist__has_entry(filter->tids, thread->tid)))
		return 0;

	report->thread = thread;
	for (size_t i = 0; !err && i < thread->nr_waits; i++)
		err = visit_wait(report, &thread->waits[i]);

	if (!runs_under(thread, filter->under))
		return err;

	report->wait = NULL;
	for (size_t i = 0; !err && i < thread->nr_waits; i++) {
		err = visit_span(report, awake, thread->waits[i].start, WAITS_HURTS);
		awake = thread->waits[i].end;
	}
	return err ?: visit_span(report, awake, thread->last, WAITS_HURTS);
}

static int visit_threads(struct report *report, bool measuring)
{
	int err = 0;

	report->measuring = measuring;
	for (size_t i = 0; !err && i < report->model->nr_threads; i++)
		err = visit_thread(report, &report->model->threads[i]);
	return err;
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

/* Add the waits that hurt to @chains, and the others to @idle. Returns 0 or -ENOMEM. */
int waits_report(const struct waits_filter *filter, struct waits_chains *chains,
		 struct waits_chains *idle)
{
	struct report report = {
		.filter = filter,
		.model = chains->model,
		.chains = chains,
		.idle = idle,
	};
	int err;

	err = waits_model__find_idle(report.model) ?: visit_threads(&report, true) ?:
	      visit_threads(&report, false);
	if (err)
		return err;

	waits_chains__finish(chains);
	if (filter->under)
		drop_other_runs(chains, filter->under);
	return 0;
}
