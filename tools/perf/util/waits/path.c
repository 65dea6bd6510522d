// SPDX-License-Identifier: GPL-2.0
#include "waits/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "util/util.h"
#include "waits/rejoin.h"

#define MIN_TICKS	100000
#define TICKS_PER_TURN	2
#define MAX_ANCESTORS	4096
/* How long the other threads of a process may take to die, once its main thread has ended it. */
#define DYING_NS	NSEC_PER_SEC

struct path {
	struct waits_chains *chains;
	/* The turns on the path, latest first. */
	const struct off_cpu_step **turns;
	size_t nr, room;
	u64 visited_ns;
	/* It is set up at the first lost turn. */
	struct waits_rejoin rejoin;
};

static bool is_root(const struct waits_thread *thread)
{
	return thread->last_turn && !thread->parent &&
	       (!thread->leader || thread->leader == thread);
}

/* A main thread that has left by pthread_exit() is not the end of its process. */
static const struct waits_thread *end_of_process(const struct waits_model *model,
						 const struct waits_thread *leader)
{
	const struct waits_thread *end = leader;

	for (size_t i = 0; leader->exit && i < model->nr_threads; i++) {
		const struct waits_thread *thread = &model->threads[i];

		if (thread->leader == leader &&
		    thread->last > max(end->last, leader->exit + DYING_NS))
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

/*
 * Return the last thread that had @tid. If @tid is 0, return the thread that ends the job. The
 * job is a process with no recorded parent: either the only such process, or the last to exit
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
			if (thread->exit > (end ? end->exit : 0) &&
			    waits_path__is_command(model, thread))
				end = thread;
		}
	}

	if (nr_roots == 1)
		end = root;
	return end && !tid ? end_of_process(model, end) : end;
}

/* The turn before @time is lost. Set @turn to the last one known to be on the path, or NULL. */
static int rejoin(struct path *path, u64 time, const struct off_cpu_step **turn)
{
	if (!path->rejoin.model && waits_rejoin__init(&path->rejoin, path->chains->model))
		return -ENOMEM;

	*turn = waits_rejoin__before(&path->rejoin, time);
	return 0;
}

/*
 * Follow the links back from @end. Returns 1 if the start of the path was reached, 0 if the
 * links broke off earlier, or -ENOMEM.
 */
static int collect_turns(struct path *path, const struct waits_thread *end)
{
	const struct off_cpu_step *turn = end->last_turn;

	/* An earlier turn of the thread need not be on the path to its exit. */
	if (end->exit && !waits_thread__has_end(end) && rejoin(path, end->exit, &turn))
		return -ENOMEM;

	while (turn) {
		const struct off_cpu_step *next = turn;

		if (realloc_array_as_needed(path->turns, path->room, path->nr, NULL))
			return -ENOMEM;

		path->turns[path->nr++] = turn;
		if (!turn->link)
			return 1;

		turn = waits_model__step(path->chains->model, turn->link);
		if (turn && !waits_turn__precedes(turn, next)) {
			path->chains->nr_broken++;
			break;
		}
		if (!turn && rejoin(path, next->start, &turn))
			return -ENOMEM;
	}
	return 0;
}

static const struct waits_thread *thread_of(const struct path *path,
					    const struct off_cpu_step *turn)
{
	return waits_model__thread(path->chains->model, off_cpu_step__serial(turn));
}

/* When the oldest known ancestor of the path's first @thread began, or 0. */
u64 waits_path__origin(const struct waits_thread *thread)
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

/* The ticks come in order, so the turns that they have passed are dropped. */
static int visit_tick(void *arg, u64 tick, u64 ns)
{
	struct path *path = arg;
	const struct off_cpu_step *turn;

	while (path->nr && path->turns[path->nr - 1]->end < tick)
		path->nr--;

	turn = path->nr ? path->turns[path->nr - 1] : NULL;
	if (!turn || turn->start >= tick)
		return 0;

	path->visited_ns += ns;
	return waits_chains__blame(path->chains, thread_of(path, turn),
				   (struct waits_span){ turn->start, turn->end }, tick, ns);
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

/*
 * Add to @chains the critical path that leads to the end of the thread @end. The path covers
 * only the recording window in which the thread ends, and its parts add up to the time covered.
 * Returns 0 or -ENOMEM.
 */
int waits_path(const struct waits_thread *end, struct waits_chains *chains)
{
	const struct waits_model *model = chains->model;
	struct path path = { .chains = chains };
	struct waits_span span = waits_path__span(model, end);
	int err;

	err = collect_turns(&path, end);
	if (err < 0)
		goto out;
	if (err)
		span.start = max(span.start,
				 waits_path__origin(thread_of(&path, path.turns[path.nr - 1])));

	err = waits_ticks__for_each(&model->ticks, span,
				    max_t(u64, MIN_TICKS, TICKS_PER_TURN * path.nr),
				    /*whole=*/true, visit_tick, &path);
	if (!err && span.start + path.visited_ns < span.end)
		err = waits_chains__add_unknown(chains, span.end - span.start - path.visited_ns);
	if (!err)
		waits_chains__finish(chains);
out:
	waits_rejoin__exit(&path.rejoin);
	free(path.turns);
	return err;
}
