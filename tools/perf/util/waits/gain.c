// SPDX-License-Identifier: GPL-2.0
/*
 * Replay the job with the largest part taking no time, in any thread. A thread's lead is how much
 * earlier it then gets to some point. It grows by the time that is taken out. A wait for another
 * thread ends no sooner than that thread gets there, and takes no time if it already has.
 */
#include "waits/gain.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "util/util.h"
#include "waits/path.h"
#include "waits/phrase.h"
#include "waits/rounds.h"

/* A fix gains all of the part if it gains this percentage. */
#define ALL_OF_IT	95
/* The replay knows nothing of CPUs, which matters if the path waits this much for one. */
#define MIN_RUNNABLE	10
#define MAX_HOLDERS	8
#define MAX_LOOKS	8
/* A thread finishes well before the part if it is ahead by this fraction of that. */
#define MIN_AHEAD	10
/* A wait for a lock is divided into this many pieces. */
#define NR_PIECES	8

/* The path of the replay, as a list that goes back in time. An index of 0 ends it. */
struct link {
	struct waits_leg leg;
	size_t before;
};

struct runner {
	/* It has this lead at @time. */
	u64 lead, time;
	/* Its present leg, which has no end yet. */
	struct link now;
	/* It has the name of the threads in which the part was found. */
	bool is_alike;
};

/* One thread waits for another. @wait is NULL for a birth, and for an exit that woke nobody. */
struct meeting {
	u64 time;
	const struct waits_thread *waiter, *other;
	const struct waits_wait *wait;
};

struct replay {
	const struct waits_model *model;
	const struct waits_group *part;
	struct waits_path path;
	/* By the index of a thread. */
	struct runner *runners;
	struct meeting *meetings;
	size_t nr_meetings, meetings_room;
	struct link *links;
	size_t nr_links, links_room;
	/* The last time that was taken out. */
	u64 part_end;
	/* A thread that nothing has waited for holds the job up. */
	bool has_guessed;
};

static struct runner *runner_of(const struct replay *replay, const struct waits_thread *thread)
{
	return &replay->runners[thread - replay->model->threads];
}

/* Whether @stack has the function of @place, beneath the same callers. */
static bool is_beneath(const struct waits_stack *stack, const struct waits_place *place)
{
	for (u64 depth = stack ? stack->calls->nr : 0; depth >= place->nr && depth; depth--) {
		u32 nr = 0;

		while (nr < place->nr && stack->calls->at[depth - 1 - nr].function ==
					 waits_place__call(place, nr)->function)
			nr++;
		if (nr == place->nr)
			return true;
	}
	return false;
}

static bool sleeps_at(const struct waits_wait *wait, const struct waits_place *place)
{
	const struct waits_stack *stack = waits_wait__stack(wait);

	return is_beneath(stack, place) && stack->line == place->hop->stack->line &&
	       stack->call == place->hop->stack->call;
}

/* Whether what @thread does at @time is in the part, or is a wait for a thread that is. */
static bool is_in_part(const struct replay *replay, const struct waits_thread *thread, u64 time)
{
	const struct waits_group_key *key = &replay->part->key;
	struct waits_span run, always = { 0, WAITS_END_OF_TIME };
	const struct waits_sample *sample;
	const struct waits_wait *wait;

	for (int i = 0; i < MAX_HOLDERS; i++) {
		wait = waits_thread__wait_at(thread, time, &run);
		if (wait && key->by == WAITS_BY_WAITER && sleeps_at(wait, key->place))
			return true;
		if (!wait || time > wait->woken || !wait->awaited)
			break;
		thread = wait->awaited;
	}

	if (key->by == WAITS_BY_PROCESS)
		return key->label == waits_thread__command(thread, time) ||
		       key->label == waits_thread__comm(thread, time);
	if (!runner_of(replay, thread)->is_alike)
		return false;
	if (wait || key->cause != WAITS_CAUSE_CPU)
		return wait && key->cause != WAITS_CAUSE_CPU && sleeps_at(wait, key->place);

	sample = waits_thread__sample_near(thread, WAITS_SAMPLE_RUNNING, 0, time, run) ?:
		 waits_thread__sample_near(thread, WAITS_SAMPLE_RUNNING, 0, time, always);
	return sample && is_beneath(sample->stack, key->place);
}

/* A thread that times out while it waits for work would have woken for that work at once. */
static bool is_slack(const struct waits_wait *wait)
{
	return wait && wait->cause == OFF_CPU_CAUSE_TIMER && wait->standing == WAITS_IDLE &&
	       waits_wait__need(wait) != WAITS_NEED_TIME;
}

/* Bring @thread to @time. It has no meeting on the way. */
static struct runner *advance(struct replay *replay, const struct waits_thread *thread, u64 time)
{
	struct runner *runner = runner_of(replay, thread);
	u64 from = runner->time;

	while (runner->time < min(time, thread->last)) {
		u64 piece = waits_model__sample_ns(replay->model, runner->time), end;
		const struct waits_wait *wait;
		struct waits_span run;

		wait = waits_thread__wait_at(thread, runner->time + 1, &run);
		if (!wait)
			run = waits_span__overlap(run, (struct waits_span){ from, time });

		/* More pieces than samples would tell no more. */
		if (wait)
			piece = max(piece, (wait->end - wait->start) / NR_PIECES);
		else
			piece = max(piece, waits_span__length(run) /
					   (thread->samples[WAITS_SAMPLE_RUNNING].nr + 1));

		end = min(runner->time + piece, time);
		end = min(end, wait ? wait->end : run.end);
		if (is_in_part(replay, thread, end - (end - runner->time) / 2)) {
			runner->lead += end - runner->time;
			replay->part_end = max(replay->part_end, end);
		} else if (is_slack(wait)) {
			runner->lead += end - runner->time;
		}
		runner->time = end;
	}
	return runner;
}

/* Returns the index of a copy of the runner's leg that stops at @end, or 0 without memory. */
static size_t close_leg(struct replay *replay, const struct runner *runner, u64 end)
{
	if (realloc_array_as_needed(replay->links, replay->links_room, replay->nr_links + 1, NULL))
		return 0;

	replay->links[++replay->nr_links] = runner->now;
	replay->links[replay->nr_links].leg.span.end = end;
	return replay->nr_links;
}

static int meet(struct replay *replay, const struct meeting *meeting)
{
	const struct waits_wait *wait = meeting->wait;
	u64 time = meeting->time, from = wait ? wait->start : time, until = time;
	struct runner *waiter = advance(replay, meeting->waiter, from);
	struct runner *other = advance(replay, meeting->other, time);
	u64 own = waiter->lead, theirs = other->lead;
	size_t before;

	if (wait) {
		struct waits_span asleep = { wait->start, wait->woken };
		double weight = waits_ticks__weight(&replay->model->ticks, asleep);

		/* Waits as short as this one are mostly missing, so the other's lead is stale. */
		own += weight * waits_span__length(asleep);
		theirs = weight == 1 ? theirs : max(theirs, waiter->lead);
	} else if (time == meeting->waiter->birth) {
		own = WAITS_END_OF_TIME;
	} else {
		until = meeting->other->exit;
		theirs += time - until;
		replay->has_guessed |= theirs < own;
	}

	before = theirs < own ? close_leg(replay, other, until) : close_leg(replay, waiter, from);
	waiter->lead = min(own, theirs);
	waiter->time = time;
	waiter->now = (struct link){ { meeting->waiter, { time, time } }, before };
	return before ? 0 : -ENOMEM;
}

static int add_meeting(struct replay *replay, u64 time, const struct waits_thread *waiter,
		       const struct waits_thread *other, const struct waits_wait *wait)
{
	if (time <= replay->path.span.start || time > replay->path.span.end)
		return 0;
	if (realloc_array_as_needed(replay->meetings, replay->meetings_room, replay->nr_meetings,
				    NULL))
		return -ENOMEM;

	replay->meetings[replay->nr_meetings++] = (struct meeting){ time, waiter, other, wait };
	return 0;
}

/* Whether @wait of @parent is ended by the exit of a child. */
static bool is_join(const struct waits_thread *parent, const struct waits_wait *wait)
{
	const struct waits_thread *child = wait->waker;

	return child && child->exit && child->parent == parent &&
	       waits_thread__waits_before(child, wait->woken) + 1 >= child->nr_waits;
}

/* A thread that is killed was not needed. */
static bool has_finished(const struct waits_thread *thread)
{
	return thread->exit && !thread->dismissed &&
	       !(thread->nr_waits && thread->waits[thread->nr_waits - 1].killed);
}

/*
 * To join a thread that has ended already is no wait. Take it that the parent does so right after
 * the next join for which it has to wait.
 */
static int add_join(struct replay *replay, const struct waits_thread *child)
{
	const struct waits_thread *parent = child->parent;
	size_t first = parent ? waits_thread__waits_before(parent, child->exit) : 0;

	if (!parent || !has_finished(child))
		return 0;

	for (size_t i = first - min_t(size_t, first, MAX_LOOKS);
	     i < parent->nr_waits && i < first + MAX_LOOKS; i++) {
		const struct waits_wait *wait = &parent->waits[i];

		if (wait->waker == child && is_join(parent, wait))
			break;
		if (wait->woken > child->exit && is_join(parent, wait))
			return add_meeting(replay, wait->end + 1, parent, child, /*wait=*/NULL);
	}
	return 0;
}

static int add_meetings(struct replay *replay, const struct waits_thread *thread)
{
	u64 start = max(thread->birth, replay->path.span.start);
	char label[WAITS_COMM_SIZE], wanted[WAITS_COMM_SIZE];
	struct runner *runner = runner_of(replay, thread);
	int err = add_join(replay, thread);

	runner->is_alike = !strcmp(waits_thread__label(thread, label),
				   waits_thread__label(replay->part->hop->thread, wanted));
	runner->time = start;
	runner->now.leg = (struct waits_leg){ thread, { start, start } };
	if (!err && thread->parent)
		err = add_meeting(replay, thread->birth, thread, thread->parent, /*wait=*/NULL);

	for (const struct waits_wait *wait = thread->waits;
	     !err && wait < thread->waits + thread->nr_waits; wait++) {
		if (waits_path__moves_on(&replay->path, thread, wait))
			err = add_meeting(replay, wait->woken, thread, wait->waker, wait);
	}
	return err;
}

static int meeting_cmp(const void *a, const void *b)
{
	const struct meeting *x = a, *y = b;

	return waits_cmp(x->time, y->time) ?: waits_cmp(x->waiter->serial, y->waiter->serial);
}

static int run(struct replay *replay)
{
	int err = 0;

	for (size_t i = 0; !err && i < replay->model->nr_threads; i++)
		err = add_meetings(replay, &replay->model->threads[i]);
	if (replay->nr_meetings)
		qsort(replay->meetings, replay->nr_meetings, sizeof(struct meeting), meeting_cmp);

	for (size_t i = 0; !err && i < replay->nr_meetings; i++)
		err = meet(replay, &replay->meetings[i]);
	return err;
}

/*
 * A stage of a pipeline that keeps ahead is never waited for, and yet is needed. Take that to be
 * so of all that finish well before the part does. One that finishes later may have been told to.
 */
static int meet_the_finished(struct replay *replay, const struct waits_thread *end)
{
	struct meeting meeting = { .time = replay->path.span.end, .waiter = end };
	u64 part_end;
	int err = 0;

	advance(replay, end, meeting.time);
	part_end = replay->part_end - min(replay->part_end, replay->part->ns / MIN_AHEAD);
	for (size_t i = 0; !err && i < replay->model->nr_threads; i++) {
		const struct waits_thread *root = &replay->model->threads[i];

		meeting.other = root;
		for (int j = 0; root->parent && root->pid != end->pid && j < MAX_LOOKS; j++)
			root = root->parent;
		if (root->pid == end->pid && meeting.other != end && has_finished(meeting.other) &&
		    meeting.other->exit < part_end)
			err = meet(replay, &meeting);
	}
	return err;
}

/* Add to @chains the legs of the replay that end at @last, and that were not on the path. */
static int blame_new_legs(struct replay *replay, size_t last, struct waits_chains *chains)
{
	struct waits_leg *legs = calloc(replay->nr_links + 1, sizeof(*legs));
	const struct waits_path *path = &replay->path;
	size_t nr = 0, old = path->nr;
	int err;

	for (size_t i = last; legs && i; i = replay->links[i].before) {
		struct waits_leg leg = replay->links[i].leg;
		u64 middle = leg.span.end - waits_span__length(leg.span) / 2;

		while (old && path->legs[old - 1].span.start >= middle)
			old--;
		if (!old || path->legs[old - 1].thread != leg.thread)
			legs[nr++] = leg;
	}

	err = legs ? waits_report__legs(&(struct waits_filter){ .all = true }, legs, nr, chains) :
		     -ENOMEM;
	free(legs);
	return err;
}

static void print_pole(FILE *fp, const struct replay *replay, const struct waits_summary *pole)
{
	const struct waits_group *entry = pole->entries[0];
	bool is_process = replay->part->key.by == WAITS_BY_PROCESS;

	if (is_process)
		waits_phrase__process(fp, waits_summary__most(pole, &pole->total,
							      WAITS_BY_PROCESS));
	else if (entry->key.by == WAITS_BY_WAITER)
		waits_phrase__waiter(fp, pole, entry);
	else
		waits_phrase__culprit(fp, pole, entry);
	if (!is_process)
		waits_phrase__who(fp, pole, entry);

	if (replay->has_guessed || pole->total.nr_threads > 1 ||
	    entry->hop->pid != replay->part->hop->pid ||
	    !strcmp(entry->key.label, replay->part->key.label))
		fputs("\nIt may save more if the job can do without that, or share it out.", fp);
}

static double runnable_share(const struct waits_summary *summary)
{
	return waits_summary__share(summary, summary->total.cause_ns[WAITS_CAUSE_RUNNABLE]);
}

/* The replay may leave some of the part in, as where a thread polls for it. */
static bool is_another(const struct replay *replay, const struct waits_summary *pole)
{
	const struct waits_hop *hop = pole->nr_entries ? pole->entries[0]->hop->key.hop : NULL;
	const struct waits_group_key *part = &replay->part->key;

	if (part->by == WAITS_BY_PROCESS)
		return hop && hop->actor->command != part->label;

	return hop && hop != part->place->hop;
}

static void print_gain(FILE *fp, const struct replay *replay, u64 gain,
		       const struct waits_summary *summary, const struct waits_summary *pole)
{
	double runnable = runnable_share(summary);
	u64 ns = replay->part->ns;
	char time[WAITS_TIME_SIZE];

	if (waits_percent(gain, ns) >= ALL_OF_IT || !is_another(replay, pole)) {
		fprintf(fp, "A fix for that can save up to %s, which is all of it.",
			waits_time(time, ns));
	} else {
		fprintf(fp, "A fix for that can save %s ", waits_time(time, gain));
		fprintf(fp, "of its %s before the long pole is\n", waits_time(time, ns));
		print_pole(fp, replay, pole);
		runnable = max(runnable, runnable_share(pole));
	}
	if (runnable >= MIN_RUNNABLE)
		fprintf(fp,
			"\nThat bound does not hold, as threads wait for a CPU %.0f%% of the time. A fix that frees one may save more.",
			runnable);
	fputs("\n\n", fp);
}

static int answer(FILE *fp, struct replay *replay, const struct waits_thread *end,
		  const struct waits_summary *summary)
{
	struct runner *runner = advance(replay, end, replay->path.span.end);
	size_t last = close_leg(replay, runner, replay->path.span.end);
	struct waits_summary pole;
	struct waits_chains chains;
	int err;

	waits_chains__init(&chains, replay->model);
	err = last ? blame_new_legs(replay, last, &chains) : -ENOMEM;
	err = waits_summary__init(&pole, &chains, WAITS_ROLE_DORMANT) ?: err;
	if (!err)
		print_gain(fp, replay, runner->lead, summary, &pole);

	waits_summary__exit(&pole);
	waits_chains__exit(&chains);
	return err;
}

int waits_gain__print(FILE *fp, const struct waits_thread *end, const struct waits_summary *summary)
{
	struct replay replay = { .model = summary->chains->model, .part = summary->entries[0] };
	int err;

	if (summary->by_command)
		replay.part = waits_summary__most(summary, &summary->total, WAITS_BY_PROCESS);
	if (!end->exit || !replay.part || !replay.part->hop->thread)
		return 0;

	/* Goroutines wait for each other unseen. */
	if (!summary->by_command && (end->leader ?: end)->has_goroutines)
		return 0;

	if (replay.part->key.cause == WAITS_CAUSE_RUNNABLE)
		fprintf(fp,
			"The path waits for a CPU, so it gives no bound on what a fix can save.\n\n");
	if (!summary->by_command && !(replay.part->key.place && replay.part->key.place->nr))
		return 0;

	replay.runners = calloc(replay.model->nr_threads, sizeof(*replay.runners));
	err = waits_path__init(&replay.path, replay.model, end) ?: !replay.runners ? -ENOMEM :
	      run(&replay) ?: meet_the_finished(&replay, end) ?: answer(fp, &replay, end, summary);

	waits_path__exit(&replay.path);
	free(replay.runners);
	free(replay.meetings);
	free(replay.links);
	return err;
}
