// SPDX-License-Identifier: GPL-2.0
#include "waits/trace.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "off-cpu/format/ticks.h"
#include "off-cpu/read/sample.h"
#include "waits/path.h"
#include "waits/shorten.h"

/* No pid or tid is as large, so tracks that need an id of their own count from here. */
#define SPARE_ID	(4 << 20)
/* An on-CPU sample is not used for times that are more than this many periods away. */
#define MAX_PERIODS	100

struct lane {
	struct waits_track track;
	const struct waits_thread *thread;
	/* Its slices are written up to here. */
	u64 done;
	/* The samples since then, which are all in one function. */
	const struct waits_stack *stack;
	u64 last_sample;
	u32 nr_samples;
	/* The index of its first on-CPU sample that has not been read. */
	size_t next_sample;
	/* Its earliest leg of the path that is still to be filled in, or NULL. */
	const struct waits_leg *leg;
	char label[WAITS_LABEL_SIZE];
};

struct outsider {
	struct outsider_key {
		const char *comm;
		u32 pid, tid;
	} key;
	struct waits_track track;
};

struct trace {
	const struct waits_model *model;
	struct waits_json *json;
	/* One for each thread of the model. */
	struct lane *lanes;
	struct waits_pool outsiders;
	struct waits_path path;
	struct waits_track path_track;
	/* For each leg of the path, the next one of the same thread, or NULL. */
	const struct waits_leg **next_legs;
};

static struct lane *lane_of(const struct trace *trace, const struct waits_thread *thread)
{
	return thread ? &trace->lanes[thread - trace->model->threads] : NULL;
}

/* The highest level in @span. Above 0, the recorder has left out short waits. */
static u32 level_in(const struct trace *trace, struct waits_span span)
{
	const struct waits_ticks *ticks = &trace->model->ticks;
	size_t i;
	u32 level = waits_level__at(ticks->levels, ticks->nr, span.start, &i);

	for (; i < ticks->nr && ticks->levels[i].start < span.end; i++)
		level = max(level, ticks->levels[i].level);
	return level;
}

/* Copy the parts of @slice that are on the path beneath its legs. */
static void draw_on_path(struct trace *trace, struct lane *lane, struct waits_span span,
			 const struct waits_slice *slice)
{
	while (lane->leg && lane->leg->span.start < span.end) {
		waits_json__slice(trace->json, &trace->path_track,
				  waits_span__overlap(span, lane->leg->span), slice);
		if (lane->leg->span.end > span.end)
			break;

		lane->leg = trace->next_legs[lane->leg - trace->path.legs];
	}
}

static void draw(struct trace *trace, struct lane *lane, u64 end, struct waits_slice *slice)
{
	struct waits_span span = { lane->done, end };

	if (!waits_span__length(span))
		return;

	if (slice->stack)
		slice->name = slice->stack->function;
	waits_json__slice(trace->json, &lane->track, span, slice);
	draw_on_path(trace, lane, span, slice);
	lane->done = end;
}

static void draw_running(struct trace *trace, struct lane *lane, u64 end)
{
	struct waits_slice slice = {
		.cause = "cpu",
		.category = "running",
		.stack = lane->stack,
		.nr_samples = lane->nr_samples,
	};

	if (level_in(trace, (struct waits_span){ lane->done, end }))
		slice.sampled = "It may hide short waits, which were not recorded.";
	draw(trace, lane, end, &slice);

	lane->stack = NULL;
	lane->nr_samples = 0;
}

static u64 reach(const struct trace *trace, u64 time)
{
	return MAX_PERIODS * waits_model__sample_ns(trace->model, time);
}

static void end_run(struct trace *trace, struct lane *lane, u64 end)
{
	if (lane->stack)
		draw_running(trace, lane, min(end, lane->last_sample + reach(trace, end)));
	draw_running(trace, lane, end);
}

static u64 end_of(const struct waits_thread *thread)
{
	return max(thread->exit, thread->last);
}

/* The function changes half way between two samples. */
static void add_running(struct trace *trace, struct lane *lane, u64 time,
			const struct waits_stack *stack)
{
	u64 since = lane->stack ? lane->last_sample : lane->done;

	if (time <= since || !stack)
		return;

	if (time - since > (lane->stack ? 2 : 1) * reach(trace, time))
		end_run(trace, lane, time - reach(trace, time));
	else if (lane->stack && lane->stack->function != stack->function)
		draw_running(trace, lane, since + (time - since) / 2);

	lane->stack = lane->stack ?: stack;
	lane->last_sample = time;
	lane->nr_samples++;
}

/* The thread runs from its last wait until @end. */
static void draw_run(struct trace *trace, struct lane *lane, u64 end)
{
	struct waits_samples samples = lane->thread->samples[WAITS_SAMPLE_RUNNING];

	while (lane->next_sample < samples.nr && samples.at[lane->next_sample].time <= end) {
		const struct waits_sample *sample = &samples.at[lane->next_sample++];

		add_running(trace, lane, sample->time, sample->stack);
	}
	end_run(trace, lane, end);
}

/* A waker that was not recorded gets a track with just its wake-ups. */
static int draw_outsider(struct trace *trace, struct lane *lane, const struct waits_sleep *sleep,
			 u64 time)
{
	struct outsider_key key = { sleep->waker_comm, sleep->waker_pid, sleep->waker_tid };
	struct waits_slice slice = {
		.name = sleep->waker_stack ? sleep->waker_stack->function : NULL,
		.cause = "wakes",
		.category = "outside",
		.stack = sleep->waker_stack,
		.tid = key.tid,
	};
	struct outsider *outsider = waits_pool__findnew(&trace->outsiders, &key, sizeof(key),
							sizeof(*outsider));
	struct waits_track *first;

	if (!outsider)
		return -ENOMEM;

	if (!outsider->track.name) {
		first = &((struct outsider *)trace->outsiders.items[0])->track;
		outsider->track = (struct waits_track){
			.pid = 2 * SPARE_ID,
			.tid = 2 * SPARE_ID + trace->outsiders.nr,
			.name = key.comm,
			.leader = first,
			.process_name = "Not recorded",
		};
	}
	waits_json__instant(trace->json, &outsider->track, time, &slice);
	waits_json__arrow(trace->json, &outsider->track, &lane->track, time, "wakes");
	return 0;
}

static void describe(const struct trace *trace, const struct waits_wait *wait,
		     struct waits_slice *slice)
{
	const struct waits_ticks *ticks = &trace->model->ticks;
	u32 level = waits_level__at(ticks->levels, ticks->nr, wait->end, /*index=*/NULL);
	const struct waits_sleep *sleep = wait->sleep;

	slice->stack = sleep ? sleep->stack : NULL;

	/* The wait that lent its sample may have had a different object and waker. */
	if (wait->borrowed) {
		slice->sampled = "The stack is that of another wait at this call site.";
	} else if (sleep) {
		slice->object = sleep->object;
		slice->owner = sleep->owner;
		slice->waker = sleep->waker_comm;
		slice->waker_tid = sleep->waker_tid;
	}

	if (level && wait->end - wait->start < 2 * off_cpu_cell_ns(level))
		slice->sampled = "It stands for others as short, which were not recorded.";
	if (wait->waker) {
		slice->waker = waits_thread__comm(wait->waker, wait->woken);
		slice->waker_tid = wait->waker->tid;
	}
}

static int draw_wait(struct trace *trace, struct lane *lane, const struct waits_wait *wait)
{
	bool preempted = wait->cause == OFF_CPU_CAUSE_RUNNABLE;
	struct waits_slice slice = {
		.cause = off_cpu_cause__name(wait->cause),
		.category = preempted ? "runnable" : "wait",
		.state = off_cpu_state__name(wait->state),
	};

	describe(trace, wait, &slice);
	draw(trace, lane, preempted ? wait->end : wait->woken, &slice);
	draw(trace, lane, wait->end, &(struct waits_slice){
		.name = slice.stack ? slice.stack->function : NULL,
		.cause = "runnable",
		.category = "runnable",
		.sampled = slice.sampled,
	});

	if (wait->waker)
		waits_json__arrow(trace->json, &lane_of(trace, wait->waker)->track, &lane->track,
				  wait->woken, "wakes");
	else if (wait->cause == OFF_CPU_CAUSE_OUTSIDE && slice.waker)
		return draw_outsider(trace, lane, wait->sleep, wait->woken);
	return 0;
}

static int draw_lane(struct trace *trace, struct lane *lane)
{
	struct waits_slice unknown = { .cause = "unknown", .category = "unknown" };
	const struct waits_thread *thread = lane->thread;
	int err = 0;

	for (size_t i = 0; !err && i < thread->nr_waits && !ferror(trace->json->fp); i++) {
		const struct waits_wait *wait = &thread->waits[i];

		if (wait->end < lane->done)
			continue;

		draw_run(trace, lane, wait->start);
		/* If its last steps are lost, the model has no end for that time. */
		if (wait->lost)
			draw(trace, lane, thread->exit ? min(wait->end, end_of(thread)) : wait->end,
			     &unknown);
		else
			err = draw_wait(trace, lane, wait);
	}
	draw_run(trace, lane, end_of(thread));

	if (thread->parent)
		waits_json__arrow(trace->json, &lane_of(trace, thread->parent)->track, &lane->track,
				  thread->birth, "starts");
	return err;
}

static void init_lane(struct trace *trace, struct lane *lane, const struct waits_thread *thread)
{
	const char *command = waits_thread__command(thread, end_of(thread));
	size_t window = waits_model__window_after(trace->model, thread->first);

	lane->thread = thread;
	lane->done = thread->birth ?: thread->first;
	if (!thread->birth && window < trace->model->nr_windows)
		lane->done = min(lane->done, trace->model->windows[window].start);

	lane->track.tid = SPARE_ID + 1 + (lane - trace->lanes);
	lane->track.name = waits_thread__comm(thread, end_of(thread));
	lane->track.process_name = lane->track.name;
	if (command)
		lane->track.process_name = waits_command__shorten(command, lane->label);
}

/* A viewer would merge the threads that have had the same tid. The first of them keeps it. */
static void number_tracks(struct trace *trace)
{
	const struct waits_model *model = trace->model;
	u32 taken = 0;

	for (size_t i = 0; i < model->nr_tenures; i++) {
		const struct waits_tenure *tenure = &model->tenures[i];

		if (tenure->tid == tenure->thread->tid && tenure->tid != taken &&
		    tenure->tid < SPARE_ID) {
			taken = tenure->tid;
			lane_of(trace, tenure->thread)->track.tid = taken;
		}
	}

	for (size_t i = 0; i < model->nr_threads; i++) {
		struct lane *lane = &trace->lanes[i];
		struct lane *leader = lane_of(trace, lane->thread->leader);

		lane->track.leader = leader ? &leader->track : NULL;
		lane->track.pid = leader ? leader->track.tid : lane->thread->pid;
	}
}

static void draw_leg(struct trace *trace, const struct waits_leg *leg)
{
	struct waits_slice slice = { .cause = "unknown", .category = "unknown" };
	char label[WAITS_LABEL_SIZE];

	if (leg->thread) {
		slice = (struct waits_slice){
			.name = waits_thread__comm(leg->thread, leg->span.end),
			.category = "turn",
			.tid = leg->thread->tid,
			.command = waits_thread__command(leg->thread, leg->span.end),
		};

		/* As in the report, use the command line unless the thread has renamed itself. */
		if (slice.command && (!slice.name || strstr(slice.command, slice.name)))
			slice.name = waits_command__shorten(slice.command, label);
		slice.name = slice.name ?: "a thread";
	}
	waits_json__slice(trace->json, &trace->path_track, leg->span, &slice);
}

static void draw_gap(struct trace *trace, u64 start, u64 end)
{
	static const struct waits_slice skipped = {
		.name = "short turns",
		.category = "turn",
		.sampled = "They fell between two ticks, and were not recorded.",
	};

	waits_json__slice(trace->json, &trace->path_track, (struct waits_span){ start, end },
			  &skipped);
}

/* Draw the legs of the path, and hand each to its thread's lane to be filled in. */
static int draw_path(struct trace *trace, const struct waits_thread *end)
{
	const struct waits_path *path = &trace->path;
	u64 done;

	if (waits_path__init(&trace->path, trace->model, end))
		return -ENOMEM;

	trace->next_legs = calloc(path->nr + 1, sizeof(*trace->next_legs));
	if (!trace->next_legs)
		return -ENOMEM;

	done = path->span.end;
	for (size_t i = path->nr; i--;) {
		const struct waits_leg *leg = &path->legs[i];
		struct lane *lane = lane_of(trace, leg->thread);

		draw_gap(trace, leg->span.end, done);
		draw_leg(trace, leg);
		done = leg->span.start;
		if (lane) {
			trace->next_legs[i] = lane->leg;
			lane->leg = leg;
		}
	}
	draw_gap(trace, path->span.start, done);

	if (trace->path_track.named)
		waits_json__put_first(trace->json, &trace->path_track);
	return 0;
}

/*
 * Write the timeline of @model, which must be finished. Include the critical path to @path_end
 * unless that is NULL. Returns 0 or -ENOMEM. The caller checks @fp for write errors.
 */
int waits_trace(const struct waits_model *model, const struct waits_thread *path_end,
		struct waits_json *json, FILE *fp)
{
	struct trace trace = {
		.model = model,
		.json = json,
		.lanes = calloc(model->nr_threads, sizeof(*trace.lanes)),
		.path_track = {
			.pid = SPARE_ID,
			.tid = SPARE_ID,
			.name = "critical path",
			.leader = &trace.path_track,
			.process_name = "Critical path",
		},
	};
	int err;

	if (!trace.lanes)
		return -ENOMEM;

	waits_pool__init(&trace.outsiders);
	for (size_t i = 0; i < model->nr_threads; i++)
		init_lane(&trace, &trace.lanes[i], &model->threads[i]);
	number_tracks(&trace);

	waits_json__begin(json, fp);
	err = path_end ? draw_path(&trace, path_end) : 0;
	for (size_t i = 0; !err && i < model->nr_threads; i++)
		err = draw_lane(&trace, &trace.lanes[i]);
	if (!err)
		waits_json__end(json);

	free(trace.next_legs);
	waits_path__exit(&trace.path);
	waits_pool__exit(&trace.outsiders);
	free(trace.lanes);
	return err;
}
