// SPDX-License-Identifier: GPL-2.0
/*
 * Steps are ordered by their end times, and samples by their timestamps. Before a wait is
 * drawn, the on-CPU samples of all threads are read up to its start. This is safe for the other
 * threads too, because a thread writes the step for a wait before it runs again.
 */
#include "waits/trace.h"

#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/time64.h>

#include "off-cpu/sample.h"
#include "off-cpu/ticks.h"
#include "waits/shorten.h"
#include "waits/trace-path.h"

/* The sample of a wait is taken as it ends, or soon after if it was not over. */
#define SLEEP_MARGIN_NS	NSEC_PER_SEC
/* An on-CPU sample is not used for times that are more than this many periods away. */
#define MAX_PERIODS	100

/* The sample of a wait that has not been drawn yet. */
struct early_sleep {
	struct list_head node;
	u64 step;
	const struct waits_sleep *sleep;
};

struct lane {
	struct waits_track track;
	const struct waits_thread *thread;
	/* Its slices are written up to here. */
	u64 done;
	/* The samples since then, which are all in one function. */
	const struct waits_stack *stack;
	u64 last_sample;
	u32 nr_samples;
	/* A list of struct early_sleep, ordered by step id. */
	struct list_head sleeps;
};

/* The latest sample of a thread at a call site, for its waits there that have none. */
struct example {
	struct example_key {
		const char *command;
		u32 serial, site;
	} key;
	const struct waits_sleep *sleep;
};

struct outsider {
	struct outsider_key {
		const char *comm;
		u32 pid, tid;
	} key;
	struct waits_track track;
};

struct trace {
	struct waits_sieve *sieve;
	struct waits_model *model;
	struct waits_json *json;
	struct waits_path_track path;
	/* One for each thread of the model. */
	struct lane *lanes;
	u64 next_running, next_sleep;
	struct waits_pool examples, outsiders;
};

static struct lane *lane_of(const struct trace *trace, const struct waits_thread *thread)
{
	return thread ? &trace->lanes[thread - trace->model->threads] : NULL;
}

static struct lane *lane_of_serial(const struct trace *trace, u64 serial)
{
	return serial >> 32 ? NULL : lane_of(trace, waits_model__thread(trace->model, serial));
}

static struct lane *lane_of_sample(const struct trace *trace, const struct waits_sample *sample,
				   u64 time)
{
	const struct waits_thread *thread = waits_model__thread_at(trace->model, sample->tid, time);

	return thread && thread->pid == sample->pid ? lane_of(trace, thread) : NULL;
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

static void draw(struct trace *trace, struct lane *lane, u64 end, struct waits_slice *slice)
{
	struct waits_span span = { lane->done, end };

	if (!waits_span__length(span))
		return;

	if (slice->stack)
		slice->name = slice->stack->function;
	waits_json__slice(trace->json, &lane->track, span, slice);
	waits_path_track__offer(&trace->path, lane->thread, span, slice);
	lane->done = end;
}

/* A thread runs when it does not wait, except where the model knows that steps are lost. */
static void draw_running(struct trace *trace, struct lane *lane, u64 end)
{
	while (lane->done < end) {
		struct waits_slice slice = { .cause = "unknown", .category = "unknown" };
		struct waits_span span;
		struct waits_wait *wait;

		wait = waits_thread__wait_at(lane->thread, lane->done + 1, &span);
		span = (struct waits_span){ lane->done, min(end, wait ? wait->end : span.end) };
		if (!wait) {
			slice.cause = "cpu";
			slice.category = "running";
			slice.stack = lane->stack;
			slice.nr_samples = lane->nr_samples;
			if (level_in(trace, span))
				slice.sampled = "It may hide short waits, which were not recorded.";
		}
		draw(trace, lane, span.end, &slice);
	}
	lane->stack = NULL;
	lane->nr_samples = 0;
}

static u64 reach(const struct trace *trace)
{
	return MAX_PERIODS * trace->model->sample_ns;
}

static void end_run(struct trace *trace, struct lane *lane, u64 end)
{
	if (lane->stack)
		draw_running(trace, lane, min(end, lane->last_sample + reach(trace)));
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
	struct waits_span running;

	if (time <= since || time > end_of(lane->thread) ||
	    waits_thread__wait_at(lane->thread, time, &running))
		return;

	if (time - since > (lane->stack ? 2 : 1) * reach(trace))
		end_run(trace, lane, time - reach(trace));
	else if (lane->stack && lane->stack->function != stack->function)
		draw_running(trace, lane, since + (time - since) / 2);

	lane->stack = lane->stack ?: stack;
	lane->last_sample = time;
	lane->nr_samples++;
}

/* The next sample of @spool, if that is no later than @limit. */
static const struct waits_sample *next_sample(const struct trace *trace, struct waits_spool *spool,
					      u64 *index, u64 limit, u64 *time)
{
	const struct waits_sample *sample = waits_spool__at(spool, *index);

	*time = sample ? waits_model__step_time(trace->model, sample->time) : 0;
	if (!sample || *time > limit)
		return NULL;

	++*index;
	return sample;
}

static void read_running(struct trace *trace, u64 limit)
{
	struct waits_spool *spool = &trace->sieve->running;
	const struct waits_sample *sample;
	u64 time;

	while ((sample = next_sample(trace, spool, &trace->next_running, limit, &time))) {
		struct lane *lane = lane_of_sample(trace, sample, time);

		if (lane)
			add_running(trace, lane, time, sample->stack);
	}
}

static struct example_key example_key(const struct lane *lane, u32 site, u64 time)
{
	return (struct example_key){
		waits_thread__command(lane->thread, time), lane->thread->serial, site
	};
}

static int add_sleep(struct lane *lane, const struct waits_sample *sample)
{
	struct early_sleep *early = malloc(sizeof(*early));

	if (!early)
		return -ENOMEM;

	*early = (struct early_sleep){ .step = sample->step, .sleep = sample->sleep };
	list_add_tail(&early->node, &lane->sleeps);
	return 0;
}

/* The sample of @step, or NULL. Those of earlier steps, which must be lost, are dropped. */
static const struct waits_sleep *take_sleep(struct lane *lane, u64 step)
{
	const struct waits_sleep *sleep = NULL;
	struct early_sleep *early, *next;

	list_for_each_entry_safe(early, next, &lane->sleeps, node) {
		if (early->step > step)
			break;
		if (early->step == step)
			sleep = early->sleep;
		list_del(&early->node);
		free(early);
	}
	return sleep;
}

/*
 * Read the off-CPU samples up to @limit. With @preview, only note the first sample at each call
 * site, so that earlier waits without a sample can borrow its stack.
 */
static int read_sleeps(struct trace *trace, u64 *index, u64 limit, bool preview)
{
	const struct waits_sample *sample;
	u64 time;

	while ((sample = next_sample(trace, &trace->sieve->sleeps, index, limit, &time))) {
		struct lane *lane = lane_of_sample(trace, sample, time);
		struct example_key key;
		struct example *example;

		if (!lane)
			continue;

		key = example_key(lane, sample->site, time);
		example = waits_pool__findnew(&trace->examples, &key, sizeof(key),
					      sizeof(*example));
		if (!example)
			return -ENOMEM;
		if (!preview || !example->sleep)
			example->sleep = sample->sleep;

		if (!preview && sample->step >> 32 == lane->thread->serial &&
		    add_sleep(lane, sample))
			return -ENOMEM;
	}
	return 0;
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
			.pid = 2 * WAITS_SPARE_ID,
			.tid = 2 * WAITS_SPARE_ID + trace->outsiders.nr,
			.name = key.comm,
			.leader = first,
			.process_name = "Not recorded",
		};
	}
	waits_json__instant(trace->json, &outsider->track, time, &slice);
	waits_json__arrow(trace->json, &outsider->track, &lane->track, time, "wakes");
	return 0;
}

/* Returns the wait's own sample, if it has one. */
static const struct waits_sleep *describe(struct trace *trace, struct lane *lane,
					  const struct off_cpu_step *step,
					  struct waits_slice *slice)
{
	struct example_key key = example_key(lane, off_cpu_step__site(step), step->end);
	const struct waits_sleep *sleep = take_sleep(lane, step->id);
	const struct example *example;

	if (sleep) {
		slice->stack = sleep->stack;
		slice->object = sleep->object;
		slice->owner = sleep->owner;
		slice->waker = sleep->waker_comm;
		slice->waker_tid = sleep->waker_tid;
		return sleep;
	}

	/* Borrow only the stack, as the other wait may have had a different object and waker. */
	example = key.site ? waits_pool__find(&trace->examples, &key, sizeof(key)) : NULL;
	if (example) {
		slice->stack = example->sleep->stack;
		slice->sampled = "The stack is that of another wait at this call site.";
	}
	return NULL;
}

static int draw_wait(struct trace *trace, struct lane *lane, const struct off_cpu_step *step)
{
	u8 cause = off_cpu_step__cause(step), level = off_cpu_step__level(step);
	struct lane *waker = cause == OFF_CPU_CAUSE_TASK ? lane_of_serial(trace, step->link) : NULL;
	u64 woken = min(max(step->woken, step->start), step->end);
	struct waits_slice slice = {
		.cause = off_cpu_cause__name(cause),
		.category = cause == OFF_CPU_CAUSE_RUNNABLE ? "runnable" : "wait",
		.state = off_cpu_state__name(off_cpu_step__state(step)),
	};
	int err = read_sleeps(trace, &trace->next_sleep, step->end + SLEEP_MARGIN_NS, false);
	const struct waits_sleep *sleep = describe(trace, lane, step, &slice);

	if (err)
		return err;
	if (step->end < lane->done) {
		trace->model->nr_damaged++;
		return 0;
	}

	read_running(trace, step->start);
	end_run(trace, lane, step->start);

	if (level && step->end - step->start < 2 * off_cpu_cell_ns(level))
		slice.sampled = "It stands for others as short, which were not recorded.";
	if (waker) {
		slice.waker = waits_thread__comm(waker->thread, woken);
		slice.waker_tid = waker->thread->tid;
	}
	draw(trace, lane, cause == OFF_CPU_CAUSE_RUNNABLE ? step->end : woken, &slice);
	draw(trace, lane, step->end, &(struct waits_slice){
		.name = slice.stack ? slice.stack->function : NULL,
		.cause = "runnable",
		.category = "runnable",
		.sampled = slice.sampled,
	});

	if (waker)
		waits_json__arrow(trace->json, &waker->track, &lane->track, woken, "wakes");
	else if (cause == OFF_CPU_CAUSE_OUTSIDE && sleep && sleep->waker_comm)
		return draw_outsider(trace, lane, sleep, woken);
	return 0;
}

static void end_lane(struct trace *trace, struct lane *lane)
{
	const struct waits_thread *thread = lane->thread;

	take_sleep(lane, UINT64_MAX);
	end_run(trace, lane, end_of(thread));

	/* Its last steps are lost. */
	if (!thread->exit && thread->nr_waits && thread->waits[thread->nr_waits - 1].lost)
		draw_running(trace, lane, thread->waits[thread->nr_waits - 1].end);
	if (thread->parent)
		waits_json__arrow(trace->json, &lane_of(trace, thread->parent)->track, &lane->track,
				  thread->birth, "starts");
}

static void init_lane(struct trace *trace, struct lane *lane, const struct waits_thread *thread)
{
	const char *command = waits_thread__command(thread, end_of(thread));
	size_t window = waits_model__window_after(trace->model, thread->first);
	char label[WAITS_LABEL_SIZE];

	INIT_LIST_HEAD(&lane->sleeps);
	lane->thread = thread;
	lane->done = thread->birth ?: thread->first;
	if (!thread->birth && window < trace->model->nr_windows)
		lane->done = min(lane->done, trace->model->windows[window].start);

	lane->track.tid = WAITS_SPARE_ID + 1 + (lane - trace->lanes);
	lane->track.name = waits_thread__comm(thread, end_of(thread));
	lane->track.process_name = lane->track.name;
	if (command)
		lane->track.process_name = waits_pool__text(&trace->model->pool,
							    waits_command__shorten(command, label));
}

/* A viewer would merge the threads that have had the same tid. The first of them keeps it. */
static void number_tracks(struct trace *trace)
{
	const struct waits_model *model = trace->model;
	u32 taken = 0;

	for (size_t i = 0; i < model->nr_tenures; i++) {
		const struct waits_tenure *tenure = &model->tenures[i];

		if (tenure->tid == tenure->thread->tid && tenure->tid != taken &&
		    tenure->tid < WAITS_SPARE_ID) {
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

static int play(struct trace *trace)
{
	struct waits_sieve *sieve = trace->sieve;
	const struct off_cpu_step *step;
	u64 preview = 0;
	int err;

	for (size_t i = 0; i < trace->model->nr_threads; i++)
		init_lane(trace, &trace->lanes[i], &trace->model->threads[i]);
	number_tracks(trace);

	err = read_sleeps(trace, &preview, WAITS_END_OF_TIME, true);
	for (u64 i = 0; !err && !ferror(trace->json->fp) &&
	     (step = waits_spool__at(&sieve->steps, i)); i++) {
		struct lane *lane = lane_of_serial(trace, off_cpu_step__serial(step));

		if (off_cpu_step__kind(step) == OFF_CPU_STEP_WAIT)
			err = draw_wait(trace, lane, step);
	}

	read_running(trace, WAITS_END_OF_TIME);
	for (size_t i = 0; i < trace->model->nr_threads; i++)
		end_lane(trace, &trace->lanes[i]);

	return err ?: sieve->steps.err ?: sieve->running.err ?: sieve->sleeps.err ?:
	       trace->path.turns.err ?: trace->model->pool.failed ? -ENOMEM : 0;
}

/*
 * Write the timeline of @sieve, whose model must be finished. Include the critical path to
 * @path_end unless that is NULL. Prints a message for any error other than -ENOMEM. The caller
 * checks @fp for write errors.
 */
int waits_trace(struct waits_sieve *sieve, const struct waits_thread *path_end,
		struct waits_json *json, FILE *fp)
{
	struct trace trace = { .sieve = sieve, .model = &sieve->model, .json = json };
	int err;

	waits_pool__init(&trace.examples);
	waits_pool__init(&trace.outsiders);
	trace.lanes = calloc(sieve->model.nr_threads, sizeof(*trace.lanes));

	waits_json__begin(json, fp);
	err = waits_path_track__init(&trace.path, sieve, path_end, json) ?:
	      trace.lanes ? play(&trace) : -ENOMEM;
	if (!err)
		waits_json__end(json);

	waits_path_track__exit(&trace.path);
	free(trace.lanes);
	waits_pool__exit(&trace.outsiders);
	waits_pool__exit(&trace.examples);
	return err;
}
