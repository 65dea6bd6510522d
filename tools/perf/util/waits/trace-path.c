// SPDX-License-Identifier: GPL-2.0
#include "waits/trace-path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/zalloc.h>

#include "waits/path.h"
#include "waits/rejoin.h"
#include "waits/shorten.h"

/* Consecutive turns of one thread are merged into one of these. */
struct turn {
	struct waits_span span;
	/* Where the thread's next one is in the spool, plus one. */
	u64 next;
};

static void put_turn(struct waits_path_track *path, const struct waits_thread *thread,
		     struct waits_span span)
{
	struct turn *pending = &path->pending[thread - path->model->threads];
	struct waits_slice slice = {
		.name = waits_thread__comm(thread, span.end),
		.category = "turn",
		.tid = thread->tid,
		.command = waits_thread__command(thread, span.end),
	};
	char label[WAITS_LABEL_SIZE];

	if (!waits_span__length(span))
		return;

	/* As in the report, use the command line unless the thread has renamed itself. */
	if (slice.command && (!slice.name || strstr(slice.command, slice.name)))
		slice.name = waits_command__shorten(slice.command, label);
	slice.name = slice.name ?: "a thread";
	waits_json__slice(path->json, &path->track, span, &slice);

	if (pending->span.end)
		waits_spool__add(&path->turns, pending);
	*pending = (struct turn){ span, pending->span.end ? path->turns.nr : 0 };
}

static void put_gap(struct waits_path_track *path, struct waits_span span, bool is_lost)
{
	static const struct waits_slice lost = { .cause = "unknown", .category = "unknown" };
	static const struct waits_slice skipped = {
		.name = "short turns",
		.category = "turn",
		.sampled = "They fell between two ticks, and were not recorded.",
	};

	waits_json__slice(path->json, &path->track, span, is_lost ? &lost : &skipped);
}

/* A turn is written before any that links to it, so one pass from the end finds them all. */
static bool find_link(struct waits_spool *steps, u64 *index, struct off_cpu_step *turn)
{
	const struct off_cpu_step *step;

	while (*index && (step = waits_spool__at(steps, --*index))) {
		if (step->id != turn->link)
			continue;
		if (!waits_turn__precedes(step, turn))
			return false;

		*turn = *step;
		return true;
	}
	return false;
}

/* If the recording was cut short, the model has dropped the last turn of the thread. */
static bool find_last(struct waits_spool *steps, u64 *index, const struct waits_thread *end,
		      struct off_cpu_step *turn)
{
	const struct off_cpu_step *step = waits_thread__has_end(end) ? end->last_turn : NULL;

	while (!step && !end->exit && *index) {
		step = waits_spool__at(steps, --*index);
		if (step && (off_cpu_step__serial(step) != end->serial ||
			     !waits_step__is_turn(step)))
			step = NULL;
	}
	if (step)
		*turn = *step;
	return step;
}

static void follow(struct waits_path_track *path, struct waits_spool *steps,
		   const struct waits_thread *end)
{
	struct waits_span whole = waits_path__span(path->model, end), span;
	const struct waits_thread *thread = end;
	struct off_cpu_step turn;
	u64 index = steps->nr;

	if (!find_last(steps, &index, end, &turn)) {
		put_gap(path, whole, /*is_lost=*/true);
		return;
	}
	put_gap(path, (struct waits_span){ max_t(u64, whole.start, turn.end), whole.end },
		/*is_lost=*/true);

	span = (struct waits_span){ turn.start, turn.end };
	while (turn.link && find_link(steps, &index, &turn)) {
		const struct waits_thread *before;

		before = waits_model__thread(path->model, off_cpu_step__serial(&turn));
		if (before != thread || turn.end != span.start) {
			put_turn(path, thread, waits_span__overlap(span, whole));
			span = (struct waits_span){ turn.end, span.start };
			put_gap(path, waits_span__overlap(span, whole), /*is_lost=*/false);
			span.end = turn.end;
			thread = before;
		}
		span.start = turn.start;
	}

	if (!turn.link)
		whole.start = max(whole.start, waits_path__origin(thread));
	put_turn(path, thread, waits_span__overlap(span, whole));
	put_gap(path, waits_span__overlap((struct waits_span){ 0, span.start }, whole), turn.link);
}

/* Write the turns that led to the end of the thread @end. If @end is NULL, there is no track. */
int waits_path_track__init(struct waits_path_track *path, struct waits_sieve *sieve,
			   const struct waits_thread *end, struct waits_json *json)
{
	int err;

	*path = (struct waits_path_track){
		.json = json,
		.model = &sieve->model,
		.track = {
			.pid = WAITS_SPARE_ID,
			.tid = WAITS_SPARE_ID,
			.name = "critical path",
			.leader = &path->track,
			.process_name = "Critical path",
		},
		.pending = calloc(sieve->model.nr_threads, sizeof(*path->pending)),
	};
	err = path->pending ? waits_spool__init(&path->turns, sizeof(struct turn)) : -ENOMEM;
	if (err || !end)
		return err;

	follow(path, &sieve->steps, end);
	if (path->track.named)
		waits_json__put_first(json, &path->track);
	return path->turns.err;
}

void waits_path_track__exit(struct waits_path_track *path)
{
	waits_spool__exit(&path->turns);
	zfree(&path->pending);
}

/* Copy the parts of @slice that are on the path. A thread's slices must come in time order. */
void waits_path_track__offer(struct waits_path_track *path, const struct waits_thread *thread,
			     struct waits_span span, const struct waits_slice *slice)
{
	struct turn *turn = &path->pending[thread - path->model->threads];

	while (turn->span.end && turn->span.start < span.end) {
		const struct turn *next;

		waits_json__slice(path->json, &path->track, waits_span__overlap(span, turn->span),
				  slice);
		if (turn->span.end > span.end)
			break;

		next = turn->next ? waits_spool__at(&path->turns, turn->next - 1) : NULL;
		*turn = next ? *next : (struct turn){};
	}
}
