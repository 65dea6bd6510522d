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

/* A thread's next state is made of its last one, if that has no more than this much room. */
#define MAX_SPARE_ROOM		1024

struct join_task {
	struct list_head lru;		/* if it has states */
	struct list_head states;
	struct list_head waiting;
	struct user_state *spare;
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

/* No more of @state will come. */
static int unwind(struct user_join *join, struct user_state *state)
{
	struct ip_callchain *frames = NULL;
	int err = 0;

	if (join->options.unwind)
		err = join->options.unwind(join->options.arg, state, &frames);
	if (err || !frames)
		return err;

	err = user_state__set_frames(state, frames->ips, frames->nr);
	state->unwound = !err;
	return err;
}

/* An incomplete stack still has the innermost frames, so give it to the waiting samples. */
static void drop_states(struct user_join *join, struct join_task *task)
{
	struct user_state *state, *next;

	list_for_each_entry_safe(state, next, &task->states, node) {
		join->kept_bytes -= state->bytes;
		if (!user_state__complete(state) && !unwind(join, state))
			serve_waiting(join, task, state);

		list_del_init(&state->node);
		if (state->unwound && state->copy_room <= MAX_SPARE_ROOM && !state->samples &&
		    !task->spare)
			task->spare = state;
		else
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

static void join_task__delete(struct join_task *task)
{
	if (task->spare)
		user_state__release(task->spare);
	free(task);
}

static void forget_if_idle(struct user_join *join, struct join_task *task)
{
	if (!list_empty(&task->states) || !list_empty(&task->waiting))
		return;

	hashmap__delete(&join->tasks, task->tid, NULL, NULL);
	join_task__delete(task);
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
		out.event = join->scratch;
		result = user_splice(out.event, q->in.event, &q->at, data,
				     q->evsel->core.attr.sample_max_stack);
		if (result.cut_stack) {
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
			if (q->evsel && join->options.deliver_apart)
				err = join->options.deliver_apart(join->options.arg, q);
			else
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

static struct queued_event *queue_sample(struct user_join *join, const struct join_event *in,
					 const union perf_event *parsed,
					 const struct perf_sample *sample)
{
	struct queued_event *q = join_queue__add(&join->queue, in);

	if (q) {
		q->evsel = sample->evsel;
		q->time = sample->time;
		q->pid = sample->pid;
		splice_points__init(&q->at, parsed, sample);
	}
	return q;
}

static int push_deferred_sample(struct user_join *join, const struct join_event *in,
				const union perf_event *parsed, struct perf_sample *sample)
{
	bool cookie = sample->deferred_callchain;
	u64 id = cookie ? sample->deferred_cookie : sample->user_data_id;
	struct join_task *task = enter_task(join, sample->tid, id);
	struct queued_event *q = task ? queue_sample(join, in, parsed, sample) : NULL;
	struct user_state *state;

	if (!q)
		return -ENOMEM;

	q->source = cookie ? NULL : sample->evsel;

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
	const struct ip_callchain *marked = sample->hidden_callchain;
	struct user_state *state = user_state__new(/*spare=*/NULL, &(struct user_data){});
	struct queued_event *q = NULL;

	if (!state)
		return -ENOMEM;

	if (!user_state__set_frames(state, marked->ips + 1, marked->nr - 1))
		q = queue_sample(join, in, parsed, sample);
	if (!q) {
		user_state__release(state);
		return -ENOMEM;
	}

	join_queue__hold_state(&join->queue, q, state);
	return 0;
}

static bool is_deferred(const struct perf_sample *sample)
{
	return sample->deferred_callchain || sample->user_data_id;
}

/* Whether the join has anything to add to @sample. */
bool user_join__takes(const struct perf_sample *sample)
{
	return is_deferred(sample) || (has_hidden_frames(sample) && evsel__defers(sample->evsel));
}

static int push_taken(struct user_join *join, const struct join_event *in,
		      const union perf_event *parsed, struct perf_sample *sample)
{
	return is_deferred(sample) ? push_deferred_sample(join, in, parsed, sample) :
				     push_hidden_frames(join, in, parsed, sample);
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

	if (user_join__takes(&sample)) {
		err = push_taken(join, in, parsed, &sample);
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

/* A state that needs no more chunks is unwound where it lies, and then not copied. */
static int begin_state(struct user_join *join, struct user_state *state,
		       const struct join_event *in)
{
	int err = user_state__complete(state) ? unwind(join, state) : 0;

	if (err || state->unwound || in->stable)
		return err;

	return user_state__copy_record(state, in->event);
}

static int add_record(struct user_join *join, struct join_task *task, struct evsel *evsel,
		      const struct join_event *in, const struct user_data *data,
		      const struct perf_sample *id)
{
	struct evsel *source = in->event->header.type == PERF_RECORD_USER_DATA ? evsel : NULL;
	struct user_state *state = join_task__state(task, source);
	int err;

	/* Ignore a duplicate, or the rest of a stack whose first chunk is missing. */
	if (state ? user_state__complete(state) : data->stack_offset != 0)
		return 0;

	if (state) {
		join->kept_bytes -= state->bytes;
		err = user_state__append(state, data);
		if (!err && user_state__complete(state))
			err = unwind(join, state);
	} else {
		state = user_state__new(task->spare, data);
		if (!state)
			return -ENOMEM;

		task->spare = NULL;
		state->source = source;
		state->pid = id->pid;
		state->tid = id->tid;
		state->time = id->time;
		err = begin_state(join, state, in);
		if (err) {
			user_state__release(state);
			return err;
		}
		list_add(&state->node, &task->states);
	}

	join->kept_bytes += state->bytes;
	if (!err && user_state__complete(state))
		serve_waiting(join, task, state);

	keep_within_limit(join, task);
	return err;
}

static int push_record(struct user_join *join, struct evsel *evsel, const struct join_event *in)
{
	struct join_task *task;
	struct perf_sample id;
	struct user_data data;
	int err;

	if (user_state__parse_record(&data, &id, evsel, in->event))
		return pass_on(join, in);

	task = enter_task(join, id.tid, data.id);
	if (!task)
		return -ENOMEM;

	err = add_record(join, task, evsel, in, &data, &id);
	forget_if_idle(join, task);
	return err;
}

/* As user_join__push(), for an event of @evsel. That is NULL if it is not known. */
int user_join__push_event(struct user_join *join, struct evsel *evsel, const struct join_event *in)
{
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

/* The same for a @sample in our byte order that user_join__takes(). */
int user_join__push_sample(struct user_join *join, const struct join_event *in,
			   struct perf_sample *sample)
{
	join->err = push_taken(join, in, in->event, sample) ?: drain(join);
	return join->err;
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
	return user_join__push_event(join, evlist__event2evsel(evlist, in->event), in);
}

static void give_up_on_all(struct user_join *join)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry(&join->tasks, entry, bucket) {
		give_up(join, entry->pvalue, USER_JOIN__UNFINISHED, /*exited=*/false);
		join_task__delete(entry->pvalue);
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

/* The time of the sample that was set aside first and still waits, or UINT64_MAX. */
u64 user_join__oldest_aside(const struct user_join *join)
{
	struct queued_event *q = list_first_entry_or_null(&join->queue.aside, typeof(*q), node);

	return q ? q->time : UINT64_MAX;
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
	if (!join)
		return;

	give_up_on_all(join);
	join_queue__exit(&join->queue);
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
