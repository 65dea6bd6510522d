// SPDX-License-Identifier: GPL-2.0
/*
 * Walk back from the end of a thread. At a sleep that another thread has ended, the path moves
 * to that waker and stays with it, but only if the waker's past was really in the way. Otherwise
 * the sleep is part of the sleeper's leg, and its chain says who caused it.
 *
 * A sleep that covers no tick has no step. The links between turns lead across those.
 */
#include "waits/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "off-cpu/format/payload.h"
#include "util/util.h"

#define MIN_TICKS	100000
#define TICKS_PER_LEG	2
#define MAX_ANCESTORS	4096
/* How many waits of a thread are looked at for one decision. */
#define MAX_LOOKS	256
/* A thread that has worked alone for this long is not in the way of one that hardly waits. */
#define MIN_ALONE_NS	(20 * NSEC_PER_MSEC)
#define MIN_PERIODS	3
/* See is_vouched_for(). */
#define NEAR_CELLS	1024
#define NEAR_WAITS	16

struct walker {
	const struct waits_model *model;
	struct waits_path *path;
	size_t room;
	/* The path is known from this time on, at which it is with this thread. */
	const struct waits_thread *thread;
	u64 time;
	/* The last turn before that time which the recorder has found on the path, or NULL. */
	const struct waits_turn *link;
	u64 lost_ns;
};

static bool is_root(const struct waits_thread *thread)
{
	return thread->nr_turns && !thread->parent && (!thread->leader || thread->leader == thread);
}

/* Whether @thread goes on with its program after @time, and does not just die. */
static bool outlives(const struct waits_thread *thread, u64 time)
{
	struct waits_samples running = thread->samples[WAITS_SAMPLE_RUNNING];
	size_t nr = 0;

	for (size_t i = thread->nr_waits; i-- && thread->waits[i].woken > time;) {
		if (thread->waits[i].state == OFF_CPU_SLEEP && thread->waits[i].sleep &&
		    !thread->waits[i].killed &&
		    !waits_stack__has(thread->waits[i].sleep->stack, "do_exit"))
			return true;
	}

	for (size_t i = running.nr; i-- && running.at[i].time > time && nr < 2;)
		nr += !waits_stack__has(running.at[i].stack, "do_exit");
	return nr == 2;
}

/* A process goes on if its main thread calls pthread_exit(), or another one calls exec. */
static const struct waits_thread *end_of_process(const struct waits_model *model,
						 const struct waits_thread *leader)
{
	const struct waits_thread *end = leader;

	for (size_t i = 0; leader->exit && i < model->nr_threads; i++) {
		const struct waits_thread *thread = &model->threads[i];
		bool took_over = thread->tid == leader->pid && thread->birth < leader->exit;

		if (thread->pid == leader->pid && thread->last > end->last &&
		    (took_over || (thread->leader == leader && outlives(thread, leader->exit))))
			end = thread;
	}
	return end;
}

/* Whether the process of @thread has called exec while it was recorded, as perf's command does. */
bool waits_path__is_command(const struct waits_model *model, const struct waits_thread *thread)
{
	struct waits_samples commands = {};

	if (thread->leader)
		commands = thread->leader->samples[WAITS_SAMPLE_COMMAND];
	return commands.nr && commands.at[commands.nr - 1].time > model->windows[0].start;
}

/* perf forks its command before it records, so a process that is born later is less likely it. */
static bool is_likelier_job(const struct waits_thread *thread, const struct waits_thread *other)
{
	if (!thread->exit || !other)
		return thread->exit;
	if (!thread->birth != !other->birth)
		return !thread->birth;
	return thread->exit > other->exit;
}

/*
 * Return the last thread that had @tid. If @tid is 0, return the thread that ends the job. The
 * job is a process with no recorded parent: either the only such process, or the likeliest
 * of those that called exec during the recording. Returns NULL if there is no such thread.
 */
const struct waits_thread *waits_path__thread(const struct waits_model *model, u32 tid)
{
	const struct waits_thread *end = NULL, *root = NULL;
	size_t nr_roots = 0;

	for (size_t i = 0; i < model->nr_threads; i++) {
		const struct waits_thread *thread = &model->threads[i];

		if (tid) {
			if (thread->tid == tid && (!end || thread->last > end->last))
				end = thread;
		} else if (is_root(thread)) {
			nr_roots++;
			root = thread;
			if (is_likelier_job(thread, end) && waits_path__is_command(model, thread))
				end = thread;
		}
	}

	if (nr_roots == 1)
		end = root;
	return end && !tid ? end_of_process(model, end) : end;
}

/* Return the recording window in which the thread @end ends, cut off at the thread's exit. */
struct waits_span waits_path__span(const struct waits_model *model, const struct waits_thread *end)
{
	u64 last = end->exit ?: end->last;
	struct waits_span span;

	span = model->windows[min(waits_model__window_after(model, last - !!last),
				  model->nr_windows - 1)];
	span.end = end->exit ? min(span.end, end->exit) : span.end;
	return span;
}

/* When the oldest known ancestor of @thread began, or 0. */
static u64 origin_of(const struct waits_thread *thread)
{
	struct waits_samples comms;

	for (int i = 0; i < MAX_ANCESTORS && thread->parent; i++)
		thread = thread->parent;

	/* Until perf's command calls exec, it only waits for perf to be ready. */
	comms = thread->samples[WAITS_SAMPLE_COMM];
	for (size_t i = 1; i < comms.nr && !strcmp(comms.at[i - 1].text, "perf-exec"); i++) {
		if (comms.at[i].text != comms.at[0].text)
			return comms.at[i].time;
	}
	return thread->birth;
}

/* A lock orders two threads by chance, so what its holder did before it took it does not matter. */
static bool may_hand_over(const struct waits_wait *wait)
{
	return wait->waker && !wait->is_lock && !wait->unfinished && !wait->polled &&
	       !wait->chatter;
}

/* What a waker has done since another thread last gave it work. */
struct past {
	struct waits_span alone;
	/* The thread that gave it that work, or NULL. */
	const struct waits_thread *giver;
	/* If it has mostly been in a loop of timed sleeps, their period. Otherwise 0. */
	u64 period;
};

static bool is_timed(const struct waits_wait *wait)
{
	return wait->cause == OFF_CPU_CAUSE_TIMER || wait->polls;
}

static struct past past_of(const struct waits_thread *waker, u64 time, u64 since)
{
	size_t end = waits_thread__waits_before(waker, time), i = end;
	struct past past = { .alone = { max(since, waker->birth), time } };
	const struct waits_wait *longest = NULL;
	u64 slept = 0, nr = 0;

	for (; i && end - i < MAX_LOOKS; i--) {
		const struct waits_wait *wait = &waker->waits[i - 1];

		if (may_hand_over(wait) && !wait->polls && wait->state == OFF_CPU_SLEEP) {
			past.giver = wait->waker;
			break;
		}
		if (is_timed(wait) &&
		    (!longest || wait->woken - wait->start > longest->woken - longest->start))
			longest = wait;
	}
	if (i)
		past.alone.start = max(past.alone.start, waker->waits[i - 1].woken);

	for (; longest && i < end; i++) {
		const struct waits_wait *wait = &waker->waits[i];

		if (is_timed(wait) && wait->site == longest->site) {
			slept += wait->woken - wait->start;
			nr++;
		}
	}
	if (nr >= MIN_PERIODS && slept > waits_span__length(past.alone) / 2)
		past.period = waits_span__length(past.alone) / nr;
	return past;
}

static bool is_same_wait(const struct waits_wait *a, const struct waits_wait *b)
{
	enum waits_need need = waits_wait__need(a);

	/* The object of any other wait may be just the file that became ready. */
	return a->site == b->site && waits_wait__place(a) == waits_wait__place(b) &&
	       (a->object == b->object || (need != WAITS_NEED_OTHER && need != WAITS_NEED_EXIT));
}

/*
 * A helper that is told to stop and then joined is the last to wake its master, and yet the
 * master has hardly waited for it: for one period if it is periodic, or for one round of its loop.
 */
static bool is_in_the_way(const struct waits_path *path, const struct waits_thread *thread,
			  const struct waits_wait *wait)
{
	struct past past = past_of(wait->waker, wait->woken, path->span.start);
	u64 alone = waits_span__length(past.alone), lost = 0, most;
	const char *command = waits_thread__command(thread, wait->woken);
	const struct waits_wait *earlier = wait;

	/*
	 * An event loop was waiting for a child that it kills only if it had given that work. A
	 * pool's worker, which runs the same program, may have found its work without a wait.
	 */
	if (wait->waker->dismissed && waits_wait__stack(wait) &&
	    wait->sleep->stack->need == WAITS_NEED_EVENTS &&
	    !(command && command == waits_thread__command(wait->waker, wait->woken)) &&
	    !(past.giver && past.giver->pid == thread->pid))
		return false;

	if (past.period)
		most = max(past.period + past.period / 4, alone / 10);
	else
		most = alone >= MIN_ALONE_NS ? alone / 20 : 0;

	for (; lost <= most && earlier->woken > past.alone.start; earlier--) {
		if (is_same_wait(earlier, wait) && (!earlier->polls || wait->polls))
			lost += earlier->woken - earlier->start;
		if (earlier == thread->waits)
			break;
		if (wait - earlier >= MAX_LOOKS) {
			most = most * ((double)(wait->woken - earlier->start) / alone);
			break;
		}
	}
	return !most || lost > most || thread->birth > past.alone.start + alone / 2;
}

/* Whether a path that comes to @wait of @thread goes on with its waker. */
bool waits_path__moves_on(const struct waits_path *path, const struct waits_thread *thread,
			  const struct waits_wait *wait)
{
	return wait->waker != thread && may_hand_over(wait) && is_in_the_way(path, thread, wait);
}

/* A sleep without a step is taken to be like those around it that have one. */
static bool is_vouched_for(const struct walker *walker, u64 time)
{
	const struct waits_thread *thread = walker->thread;
	u64 near = NEAR_CELLS * waits_ticks__cell_ns(&walker->model->ticks, time);
	size_t at = waits_thread__waits_before(thread, time);
	int votes = 0;

	for (size_t i = at - min_t(size_t, at, NEAR_WAITS);
	     i < min(at + NEAR_WAITS, thread->nr_waits); i++) {
		const struct waits_wait *wait = &thread->waits[i];

		if (wait->waker && wait->woken + near > time && wait->start < time + near)
			votes += may_hand_over(wait) ? 1 : -1;
	}
	return votes > 0;
}

/* The path has been with the walker's thread since @start. */
static int add_leg(struct walker *walker, u64 start)
{
	struct waits_path *path = walker->path;
	struct waits_leg *next = path->nr ? &path->legs[path->nr - 1] : NULL;
	struct waits_span span = waits_span__overlap(path->span,
						     (struct waits_span){ start, walker->time });

	walker->time = start;
	if (!waits_span__length(span))
		return 0;

	if (next && next->thread == walker->thread && next->span.start == span.end) {
		next->span.start = span.start;
		return 0;
	}

	if (realloc_array_as_needed(path->legs, walker->room, path->nr, NULL))
		return -ENOMEM;

	path->legs[path->nr++] = (struct waits_leg){ walker->thread, span };
	return 0;
}

/* The last sleep from @floor on at which the path may have come to the walker's thread. */
static const struct waits_wait *last_woken(struct walker *walker, u64 floor)
{
	const struct waits_thread *thread = walker->thread;
	struct waits_path *path = walker->path;

	for (size_t i = waits_thread__waits_before(thread, walker->time);
	     i-- && thread->waits[i].woken >= floor;) {
		const struct waits_wait *wait = &thread->waits[i];

		if (wait->waker && wait->woken < walker->time)
			return wait;
		if (!wait->lost || walker->link)
			continue;

		/* The true path may have left here, but it is longer than ours by no more. */
		walker->lost_ns += min(wait->end, walker->time) - max(wait->start, floor);
		if (!path->sure_from && walker->lost_ns > waits_span__length(path->span) / 100)
			path->sure_from = wait->start;
	}
	return NULL;
}

static int step_back(struct walker *walker)
{
	const struct waits_thread *thread = walker->thread;
	const struct waits_turn *turn = waits_thread__turn_before(thread, walker->time), *link;
	const struct waits_wait *wait;
	u64 floor;
	int err;

	if (turn && turn->span.end >= min(walker->time, walker->path->span.end)) {
		walker->link = turn->before;
		floor = turn->span.start;
	} else if (walker->link) {
		floor = walker->link->span.end;
	} else {
		floor = turn ? turn->span.end : 0;
	}
	floor = max(floor, thread->birth);
	floor = max(floor, walker->path->span.start);

	wait = last_woken(walker, floor);
	if (wait && waits_path__moves_on(walker->path, thread, wait)) {
		err = add_leg(walker, wait->woken);
		walker->thread = wait->waker;
		return err;
	}

	link = walker->link;
	walker->link = NULL;
	if (wait)
		return add_leg(walker, wait->start);

	err = add_leg(walker, min(floor, walker->time));
	if (floor == thread->birth) {
		walker->link = link;
		walker->thread = thread->parent && thread->parent->birth < floor ? thread->parent :
										   NULL;
	} else if (link && (link->thread == thread || is_vouched_for(walker, floor))) {
		walker->thread = link->thread;
		walker->time = min(link->span.end, walker->time);
	}
	return err;
}

/*
 * Find the path that leads to the end of the thread @end. It covers only the recording window in
 * which the thread ends. Returns 0 or -ENOMEM. Call waits_path__exit() in either case.
 */
int waits_path__init(struct waits_path *path, const struct waits_model *model,
		     const struct waits_thread *end)
{
	struct walker walker = { .model = model, .path = path, .thread = end };
	int err = 0;

	*path = (struct waits_path){ .span = waits_path__span(model, end) };
	path->span.start = clamp(origin_of(end), path->span.start, path->span.end);

	walker.time = path->span.end + 1;
	while (!err && walker.thread && walker.time > path->span.start)
		err = step_back(&walker);
	err = err ?: add_leg(&walker, path->span.start);

	for (size_t i = 0; i < path->nr / 2; i++) {
		struct waits_leg later = path->legs[i];

		path->legs[i] = path->legs[path->nr - 1 - i];
		path->legs[path->nr - 1 - i] = later;
	}
	return err;
}

void waits_path__exit(struct waits_path *path)
{
	zfree(&path->legs);
}

struct visit {
	struct waits_chains *chains;
	const struct waits_path *path;
	size_t at;
	u64 ns;
};

/* The ticks come in order. */
static int visit_tick(void *arg, u64 tick, u64 ns)
{
	struct visit *visit = arg;
	const struct waits_path *path = visit->path;
	struct waits_blame blame = { .standing = WAITS_BLOCKED, .follow = true };

	while (visit->at < path->nr && path->legs[visit->at].span.end < tick)
		visit->at++;
	if (visit->at == path->nr)
		return 0;

	blame.leg = path->legs[visit->at];
	if (!blame.leg.thread || blame.leg.span.start >= tick)
		return 0;

	blame.estimated = tick <= path->sure_from;
	visit->ns += ns;
	return waits_chains__blame(visit->chains, &blame, tick, ns);
}

/* Add the path to @chains. Its parts add up to the time that it covers. Returns 0 or -ENOMEM. */
int waits_path(const struct waits_thread *end, struct waits_chains *chains)
{
	struct waits_path path;
	struct visit visit = { .chains = chains, .path = &path };
	int err = waits_path__init(&path, chains->model, end);

	err = err ?: waits_ticks__for_each(&chains->model->ticks, path.span,
					   max_t(u64, MIN_TICKS, TICKS_PER_LEG * path.nr),
					   /*whole=*/true, visit_tick, &visit);
	if (!err && visit.ns < waits_span__length(path.span))
		err = waits_chains__add_unknown(chains, waits_span__length(path.span) - visit.ns);
	if (!err)
		waits_chains__finish(chains);

	waits_path__exit(&path);
	return err;
}
