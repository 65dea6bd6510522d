// SPDX-License-Identifier: GPL-2.0
/*
 * Join samples with the user state that the kernel wrote apart from them, in
 * PERF_RECORD_USER_DATA or PERF_RECORD_CALLCHAIN_DEFERRED.
 *
 * Events go in, in time order. They come out without those records, and with
 * ordinary samples in place of the deferred ones. This file matches samples with
 * states, thread by thread. queue.c keeps the order meanwhile.
 *
 * A thread has one id at a time. So a sample stops waiting for its state when the
 * thread shows another id or exits, but not at PERF_RECORD_LOST, which names no
 * thread.
 */
#include "user-data/join.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/zalloc.h>

#include "user-data/state.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/hashmap.h"
#include "util/sample.h"

#define DEFAULT_MAX_BYTES	(64 << 20)

struct join_task {
	struct list_head lru;		/* if it has states */
	struct list_head states;
	struct list_head waiting;
	u32 tid;
	u64 id;
};

struct user_join {
	struct user_join_options options;
	struct user_join_stats stats;
	struct hashmap tasks;
	struct join_queue queue;
	/* The threads that have states, and the memory that those take. */
	struct list_head lru;
	size_t kept_bytes;
	union perf_event *scratch;
	/* What the last push returned. */
	int err;
};

static bool evsel__defers(const struct evsel *evsel)
{
	return evsel->core.attr.user_data || evsel->core.attr.defer_callchain;
}

bool user_join__needed(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel__defers(evsel))
			return true;
	}
	return false;
}

static size_t tid_hash(long tid, void *ctx __maybe_unused)
{
	return tid;
}

static bool tid_equal(long a, long b, void *ctx __maybe_unused)
{
	return a == b;
}

static struct user_state *join_task__state(struct join_task *task, struct evsel *source)
{
	struct user_state *state;

	list_for_each_entry(state, &task->states, node) {
		if (state->source == source)
			return state;
	}
	return NULL;
}

static void serve_waiting(struct user_join *join, struct join_task *task, struct user_state *state)
{
	struct queued_event *q, *next;
	LIST_HEAD(late);

	list_for_each_entry_safe(q, next, &task->waiting, wait_node) {
		if (q->source == state->source) {
			join_queue__hold_state(&join->queue, q, state);
			join_queue__end_wait(&join->queue, q, &late);
		}
	}
	join_queue__put_first(&join->queue, &late);
}

/* An incomplete stack still has the innermost frames, so give it to the waiting samples. */
static void drop_states(struct user_join *join, struct join_task *task)
{
	struct user_state *state, *next;

	list_for_each_entry_safe(state, next, &task->states, node) {
		if (!user_state__complete(state))
			serve_waiting(join, task, state);

		join->kept_bytes -= state->bytes;
		list_del_init(&state->node);
		user_state__release(state);
	}
	list_del_init(&task->lru);
}

/* Older kernels send a CPU-wide event the last callchain after the EXIT. */
static bool may_follow_exit(const struct queued_event *q)
{
	return !q->source && !q->evsel->core.attr.inherit;
}

static void give_up(struct user_join *join, struct join_task *task, enum user_join_mishap why,
		    bool exited)
{
	struct queued_event *q, *next;
	LIST_HEAD(late);

	drop_states(join, task);

	list_for_each_entry_safe(q, next, &task->waiting, wait_node) {
		if (exited && may_follow_exit(q))
			continue;

		join->stats.samples[why]++;
		q->no_state = why == USER_JOIN__LOST ? STACK_END__LOST : STACK_END__UNFINISHED;
		join_queue__end_wait(&join->queue, q, &late);
	}
	join_queue__put_first(&join->queue, &late);
}

static void forget_if_idle(struct user_join *join, struct join_task *task)
{
	if (!list_empty(&task->states) || !list_empty(&task->waiting))
		return;

	hashmap__delete(&join->tasks, task->tid, NULL, NULL);
	free(task);
}

/* The task @tid, which is now in the kernel entry @id. */
static struct join_task *enter_task(struct user_join *join, u32 tid, u64 id)
{
	struct join_task *task;

	if (hashmap__find(&join->tasks, tid, &task)) {
		if (task->id != id)
			give_up(join, task, USER_JOIN__LOST, /*exited=*/false);
		task->id = id;
		return task;
	}

	task = zalloc(sizeof(*task));
	if (!task || hashmap__add(&join->tasks, tid, task)) {
		free(task);
		return NULL;
	}

	INIT_LIST_HEAD(&task->lru);
	INIT_LIST_HEAD(&task->states);
	INIT_LIST_HEAD(&task->waiting);
	task->tid = tid;
	task->id = id;
	return task;
}

static void exit_task(struct user_join *join, u32 tid)
{
	struct join_task *task;

	if (hashmap__find(&join->tasks, tid, &task)) {
		give_up(join, task, USER_JOIN__LOST, /*exited=*/true);
		forget_if_idle(join, task);
	}
}

static int deliver(struct user_join *join, struct queued_event *q)
{
	static const struct user_data nothing;
	const struct user_data *data = q->state ? &q->state->data : &nothing;
	struct join_event out = q->in;
	struct splice_result result;

	if (q->evsel) {
		struct user_data in_event = *data;

		if (join->options.stack_apart)
			in_event.stack_size = 0;

		out.event = join->scratch;
		result = user_splice(out.event, q->in.event, &q->at, &in_event,
				     q->evsel->core.attr.sample_max_stack);
		if (result.cut_stack || in_event.stack_size < data->stack_size) {
			out.long_stack = data->stack;
			out.long_stack_size = data->stack_size;
		}
		join->stats.samples[USER_JOIN__CUT_BY_DEPTH] += result.cut_frames;
		out.deferred = true;
		out.dump_end = user_data__dump_end(data, q->evsel);
		if (!q->state)
			out.dump_end = q->no_state;
		user_join_stats__count_joined(&join->stats, out.dump_end);
	}

	return join->options.deliver(join->options.arg, &out);
}

static void set_aside(struct user_join *join, struct queued_event *q)
{
	join_queue__set_aside(&join->queue, q);
	join->stats.samples[USER_JOIN__OUT_OF_ORDER] += !join->options.unordered;

	if (join->queue.aside_bytes > join->options.max_bytes) {
		struct queued_event *oldest = list_first_entry(&join->queue.aside,
							       typeof(*q), node);
		struct join_task *task = oldest->waits_for;
		LIST_HEAD(late);

		join->stats.samples[USER_JOIN__NO_MEMORY]++;
		oldest->no_state = STACK_END__UNFINISHED;
		join_queue__end_wait(&join->queue, oldest, &late);
		join_queue__put_first(&join->queue, &late);
		forget_if_idle(join, task);
	}
}

static int drain(struct user_join *join)
{
	size_t max_bytes = join->options.unordered ? 0 : join->options.max_bytes;
	int err = 0;

	while (!err && !list_empty(&join->queue.events)) {
		struct queued_event *q = list_first_entry(&join->queue.events, typeof(*q), node);

		if (!q->waits_for) {
			err = deliver(join, q);
			join_queue__remove(&join->queue, q);
		} else if (join->queue.bytes > max_bytes) {
			set_aside(join, q);
		} else {
			break;
		}
	}
	return err;
}

static int pass_on(struct user_join *join, const struct join_event *in)
{
	if (list_empty(&join->queue.events))
		return join->options.deliver(join->options.arg, in);

	return join_queue__add(&join->queue, in) ? 0 : -ENOMEM;
}

static int push_deferred_sample(struct user_join *join, const struct join_event *in,
				const union perf_event *parsed, struct perf_sample *sample)
{
	bool cookie = sample->deferred_callchain;
	u64 id = cookie ? sample->deferred_cookie : sample->user_data_id;
	struct join_task *task = enter_task(join, sample->tid, id);
	struct queued_event *q = task ? join_queue__add(&join->queue, in) : NULL;
	struct user_state *state;

	if (!q)
		return -ENOMEM;

	q->evsel = sample->evsel;
	q->source = cookie ? NULL : sample->evsel;
	splice_points__init(&q->at, parsed, sample);

	/* Task work can run long before the task leaves the kernel. */
	state = join_task__state(task, q->source);
	if (state && user_state__complete(state)) {
		join_queue__hold_state(&join->queue, q, state);
	} else {
		q->waits_for = task;
		list_add_tail(&q->wait_node, &task->waiting);
	}
	return 0;
}

/* A sample that could not be deferred has its user frames, after a marker, in the usual field. */
static bool has_hidden_frames(const struct perf_sample *sample)
{
	return sample->hidden_callchain && sample->hidden_callchain->nr > 1 &&
	       !sample->evsel->core.attr.exclude_callchain_user;
}

/* Move those frames to the callchain that readers see, as if they had been deferred. */
static int push_hidden_frames(struct user_join *join, const struct join_event *in,
			      const union perf_event *parsed, struct perf_sample *sample)
{
	struct user_state *state = user_state__from_frames(sample->hidden_callchain);
	struct queued_event *q;

	if (!state)
		return -ENOMEM;

	q = join_queue__add(&join->queue, in);
	if (!q) {
		user_state__release(state);
		return -ENOMEM;
	}

	q->evsel = sample->evsel;
	splice_points__init(&q->at, parsed, sample);
	join_queue__hold_state(&join->queue, q, state);
	return 0;
}

static int push_sample(struct user_join *join, struct evsel *evsel, const struct join_event *in)
{
	union perf_event *parsed = in->event;
	struct perf_sample sample;
	int err;

	/* Parsing swaps some fields in place, and the consumer will parse the event again. */
	if (evsel->needs_swap)
		parsed = memcpy(join->scratch, in->event, in->event->header.size);

	if (evsel__parse_sample(evsel, parsed, &sample))
		return pass_on(join, in);

	if (sample.deferred_callchain || sample.user_data_id) {
		err = push_deferred_sample(join, in, parsed, &sample);
	} else if (has_hidden_frames(&sample)) {
		err = push_hidden_frames(join, in, parsed, &sample);
	} else {
		user_join_stats__count_inline(&join->stats, &sample);
		err = pass_on(join, in);
	}

	perf_sample__exit(&sample);
	return err;
}

/* A late sample follows its record closely, so drop the oldest states first. */
static void keep_within_limit(struct user_join *join, struct join_task *newest)
{
	list_move_tail(&newest->lru, &join->lru);

	while (join->kept_bytes > join->options.max_bytes && !list_is_singular(&join->lru)) {
		struct join_task *oldest = list_first_entry(&join->lru, typeof(*oldest), lru);

		drop_states(join, oldest);
		forget_if_idle(join, oldest);
	}
}

static int add_record(struct user_join *join, struct join_task *task, struct evsel *evsel,
		      const struct join_event *in, const struct user_data *data)
{
	struct evsel *source = in->event->header.type == PERF_RECORD_USER_DATA ? evsel : NULL;
	struct user_state *state = join_task__state(task, source);
	size_t old_bytes = state ? state->bytes : 0;

	/* Ignore a duplicate, or the rest of a stack whose first chunk is missing. */
	if (state ? user_state__complete(state) : data->stack_offset != 0)
		return 0;

	if (state) {
		if (user_state__append(state, data))
			return -ENOMEM;
	} else {
		state = user_state__new(evsel, in->event, /*copy=*/!in->stable);
		if (!state)
			return -ENOMEM;

		state->source = source;
		list_add(&state->node, &task->states);
	}

	join->kept_bytes += state->bytes - old_bytes;
	if (user_state__complete(state))
		serve_waiting(join, task, state);

	keep_within_limit(join, task);
	return 0;
}

static int push_record(struct user_join *join, struct evsel *evsel, const struct join_event *in)
{
	struct perf_sample sample;
	struct join_task *task;
	struct user_data data;
	int err;

	if (evsel__parse_sample(evsel, in->event, &sample))
		return pass_on(join, in);

	user_state__parse_record(&data, evsel, in->event);
	task = enter_task(join, sample.tid, data.id);
	perf_sample__exit(&sample);
	if (!task)
		return -ENOMEM;

	err = add_record(join, task, evsel, in, &data);
	forget_if_idle(join, task);
	return err;
}

/**
 * user_join__push - Take the next event, and deliver those that are ready
 *
 * An event that cannot be parsed is passed on, for the reader to complain about.
 *
 * Return: 0, -ENOMEM, or what a delivery has failed with.
 */
int user_join__push(struct user_join *join, struct evlist *evlist, const struct join_event *in)
{
	struct evsel *evsel = evlist__event2evsel(evlist, in->event);
	u32 type = in->event->header.type;
	int err;

	if (type == PERF_RECORD_EXIT)
		exit_task(join, in->event->fork.tid);

	if (evsel && type == PERF_RECORD_SAMPLE && evsel__defers(evsel))
		err = push_sample(join, evsel, in);
	else if (evsel && (type == PERF_RECORD_USER_DATA || type == PERF_RECORD_CALLCHAIN_DEFERRED))
		err = push_record(join, evsel, in);
	else
		err = pass_on(join, in);

	join->err = err ?: drain(join);
	return join->err;
}

static void give_up_on_all(struct user_join *join)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry(&join->tasks, entry, bucket) {
		give_up(join, entry->pvalue, USER_JOIN__UNFINISHED, /*exited=*/false);
		free(entry->pvalue);
	}
	hashmap__clear(&join->tasks);
}

/* At the end of the input, deliver the events that still wait, unless the last push failed. */
int user_join__finish(struct user_join *join)
{
	if (join->err)
		return join->err;

	give_up_on_all(join);
	return drain(join);
}

/* False while a sample is set aside, and later events may have overtaken it. @join may be NULL. */
bool user_join__in_order(const struct user_join *join)
{
	return !join || list_empty(&join->queue.aside);
}

size_t user_join__bytes(const struct user_join *join)
{
	return join->queue.bytes + join->queue.aside_bytes + join->kept_bytes;
}

const struct user_join_stats *user_join__stats(const struct user_join *join)
{
	return &join->stats;
}

struct user_join *user_join__new(const struct user_join_options *options)
{
	struct user_join *join = zalloc(sizeof(*join));

	if (!join)
		return NULL;

	join->scratch = malloc(PERF_SAMPLE_MAX_SIZE);
	if (!join->scratch) {
		free(join);
		return NULL;
	}

	join->options = *options;
	if (!options->max_bytes)
		join->options.max_bytes = DEFAULT_MAX_BYTES;

	hashmap__init(&join->tasks, tid_hash, tid_equal, /*ctx=*/NULL);
	join_queue__init(&join->queue);
	INIT_LIST_HEAD(&join->lru);
	return join;
}

/* This does not look at the events, so stable ones may be gone already. */
void user_join__delete(struct user_join *join)
{
	struct queued_event *q, *next;

	if (!join)
		return;

	give_up_on_all(join);
	list_for_each_entry_safe(q, next, &join->queue.events, node)
		join_queue__remove(&join->queue, q);

	free(join->scratch);
	free(join);
}

/* Add to @sample, which was parsed from a delivered @event, what did not fit in the event. */
void join_event__complete_sample(const struct join_event *event, struct perf_sample *sample)
{
	sample->user_stack.deferred = event->deferred;
	sample->user_stack.end = event->dump_end;
	if (event->long_stack) {
		sample->user_stack.data = (char *)event->long_stack;
		sample->user_stack.size = event->long_stack_size;
	}
}
