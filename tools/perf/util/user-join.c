// SPDX-License-Identifier: GPL-2.0
/*
 * Join samples with the user state that the kernel wrote apart from them, in
 * PERF_RECORD_USER_DATA or PERF_RECORD_CALLCHAIN_DEFERRED.
 *
 * Events go in, in time order. They come out without those records, and with
 * ordinary samples in place of the deferred ones. Whatever follows a waiting
 * sample waits too, so that the sample meets the maps and names of its own time.
 * Only when that takes too much memory is the sample set aside, to come out late.
 *
 * A thread has one id at a time. So the wait is over when the thread shows
 * another id or exits, but not at PERF_RECORD_LOST, which names no thread.
 */
#include "user-join.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/string.h>
#include <linux/zalloc.h>

#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "hashmap.h"
#include "sample.h"
#include "user-data.h"
#include "user-splice.h"

#define DEFAULT_MAX_BYTES	(64 << 20)

/* The most stack that the kernel puts in a sample that it cannot defer. */
#define INLINE_STACK_SIZE	8192

/* The user state of one kernel entry, for one event. */
struct user_state {
	struct list_head node;		/* in join_task::states, until the task moves on */
	struct evsel *source;		/* NULL for CALLCHAIN_DEFERRED, which serves all */
	struct user_data data;
	void *record_copy;
	char *stack_copy;		/* once there is a second chunk */
	size_t stack_room;
	size_t bytes;
	unsigned int samples;		/* that hold it, in the queue */
};

struct join_task {
	struct list_head lru;		/* if it has states */
	struct list_head states;
	struct list_head waiting;
	u32 tid;
	u64 id;
};

struct queued_event {
	struct list_head node;		/* in user_join::queue or ::aside */
	struct list_head wait_node;
	struct join_event in;
	size_t bytes;
	/* The rest is for a deferred sample. */
	struct evsel *evsel;
	struct evsel *source;
	struct join_task *waits_for;
	struct user_state *state;
	struct splice_points at;
	bool aside;
};

struct user_join {
	struct user_join_options options;
	struct user_join_stats stats;
	struct hashmap tasks;
	struct list_head queue;
	struct list_head aside;
	struct list_head lru;
	/* A state counts for the queue while a sample holds it, and as kept while its task does. */
	size_t queue_bytes;
	size_t aside_bytes;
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

static bool user_state__complete(const struct user_state *state)
{
	return !(state->data.flags & PERF_USER_DATA_MORE);
}

static void user_state__release(struct user_state *state)
{
	if (state->samples || !list_empty(&state->node))
		return;

	free(state->record_copy);
	free(state->stack_copy);
	free(state);
}

/*
 * Take what a chunk has beyond the stack so far. A thread that was sampled on
 * two CPUs sends each of them the whole stack, so one can make up for the other.
 */
static int user_state__append(struct user_state *state, const struct user_data *chunk)
{
	u64 have = state->data.stack_size, end = chunk->stack_offset + chunk->stack_size;
	size_t padded_end = round_up(end, sizeof(u64));

	if (!state->data.stack || !chunk->stack || chunk->stack_offset > have || end < have)
		return 0;

	if (padded_end > state->stack_room) {
		size_t room = max(padded_end, 2 * state->stack_room);
		char *stack = realloc(state->stack_copy, room);

		if (!stack)
			return -ENOMEM;
		if (!state->stack_copy)
			memcpy(stack, state->data.stack, round_up(have, sizeof(u64)));

		state->bytes += room - state->stack_room;
		state->stack_room = room;
		state->stack_copy = stack;
		state->data.stack = stack;
	}

	if (end > have)
		memcpy(state->stack_copy + chunk->stack_offset, chunk->stack,
		       padded_end - chunk->stack_offset);
	state->data.stack_size = end;
	state->data.flags = chunk->flags;
	return 0;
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

static void hold_state(struct user_join *join, struct queued_event *q, struct user_state *state)
{
	q->state = state;
	if (!state->samples++)
		join->queue_bytes += state->bytes;
}

/* A sample that was set aside goes to @late, for the caller to put in front of the queue. */
static void end_wait(struct user_join *join, struct queued_event *q, struct list_head *late)
{
	list_del(&q->wait_node);
	q->waits_for = NULL;

	if (q->aside) {
		join->aside_bytes -= q->bytes;
		join->queue_bytes += q->bytes;
		list_move_tail(&q->node, late);
	}
}

static void serve_waiting(struct user_join *join, struct join_task *task, struct user_state *state)
{
	struct queued_event *q, *next;
	LIST_HEAD(late);

	list_for_each_entry_safe(q, next, &task->waiting, wait_node) {
		if (q->source == state->source) {
			hold_state(join, q, state);
			end_wait(join, q, &late);
		}
	}
	list_splice(&late, &join->queue);
}

/* What there is of an incomplete stack is its innermost frames, and worth having. */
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
		end_wait(join, q, &late);
	}
	list_splice(&late, &join->queue);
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

static void count_cut_stack(struct user_join *join, const struct user_data *data,
			    const struct evsel *evsel)
{
	if (data->flags & PERF_USER_DATA_MORE)
		join->stats.samples[USER_JOIN__CUT_BY_LOSS]++;
	else if (!(data->flags & PERF_USER_DATA_TRUNCATED))
		return;
	else if (data->stack_size >= evsel->core.attr.sample_stack_user)
		join->stats.samples[USER_JOIN__CUT_BY_SIZE]++;
	else if (evsel->core.attr.write_backward)	/* it gets half a ring at most */
		join->stats.samples[USER_JOIN__CUT_BY_LOSS]++;
	else
		join->stats.samples[USER_JOIN__CUT_BY_FAULT]++;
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
		count_cut_stack(join, data, q->evsel);
	}

	return join->options.deliver(join->options.arg, &out);
}

static void dequeue(struct user_join *join, struct queued_event *q)
{
	if (q->state && !--q->state->samples) {
		join->queue_bytes -= q->state->bytes;
		user_state__release(q->state);
	}

	join->queue_bytes -= q->bytes;
	list_del(&q->node);
	free(q);
}

static struct queued_event *enqueue(struct user_join *join, const struct join_event *in)
{
	size_t copy_size = in->stable ? 0 : in->event->header.size;
	struct queued_event *q = malloc(sizeof(*q) + copy_size);

	if (!q)
		return NULL;

	*q = (struct queued_event){ .in = *in, .bytes = sizeof(*q) + copy_size };
	if (copy_size)
		q->in.event = memcpy(q + 1, in->event, copy_size);

	list_add_tail(&q->node, &join->queue);
	join->queue_bytes += q->bytes;
	return q;
}

static void set_aside(struct user_join *join, struct queued_event *q)
{
	q->aside = true;
	list_move_tail(&q->node, &join->aside);
	join->queue_bytes -= q->bytes;
	join->aside_bytes += q->bytes;
	join->stats.samples[USER_JOIN__OUT_OF_ORDER] += !join->options.unordered;

	if (join->aside_bytes > join->options.max_bytes) {
		struct queued_event *oldest = list_first_entry(&join->aside, typeof(*q), node);
		struct join_task *task = oldest->waits_for;
		LIST_HEAD(late);

		join->stats.samples[USER_JOIN__NO_MEMORY]++;
		end_wait(join, oldest, &late);
		list_splice(&late, &join->queue);
		forget_if_idle(join, task);
	}
}

static int drain(struct user_join *join)
{
	size_t max_bytes = join->options.unordered ? 0 : join->options.max_bytes;
	int err = 0;

	while (!err && !list_empty(&join->queue)) {
		struct queued_event *q = list_first_entry(&join->queue, typeof(*q), node);

		if (!q->waits_for) {
			err = deliver(join, q);
			dequeue(join, q);
		} else if (join->queue_bytes > max_bytes) {
			set_aside(join, q);
		} else {
			break;
		}
	}
	return err;
}

static int pass_on(struct user_join *join, const struct join_event *in)
{
	if (list_empty(&join->queue))
		return join->options.deliver(join->options.arg, in);

	return enqueue(join, in) ? 0 : -ENOMEM;
}

static int push_deferred_sample(struct user_join *join, const struct join_event *in,
				const union perf_event *parsed, struct perf_sample *sample)
{
	bool cookie = sample->deferred_callchain;
	u64 id = cookie ? sample->deferred_cookie : sample->user_data_id;
	struct join_task *task = enter_task(join, sample->tid, id);
	struct queued_event *q = task ? enqueue(join, in) : NULL;
	struct user_state *state;

	if (!q)
		return -ENOMEM;

	q->evsel = sample->evsel;
	q->source = cookie ? NULL : sample->evsel;
	splice_points__init(&q->at, parsed, sample);

	/* Task work can run long before the task leaves the kernel. */
	state = join_task__state(task, q->source);
	if (state && user_state__complete(state)) {
		hold_state(join, q, state);
	} else {
		q->waits_for = task;
		list_add_tail(&q->wait_node, &task->waiting);
	}
	return 0;
}

/*
 * An off-CPU sample that could not be deferred has its user frames in its own
 * callchain, after a marker, while readers look only in the raw data.
 */
static int push_inline_offcpu_sample(struct user_join *join, const struct join_event *in,
				     const union perf_event *parsed, struct perf_sample *sample)
{
	const struct ip_callchain *own = (void *)parsed->sample.array + sample->evsel->sample_size;
	struct ip_callchain *frames;
	struct queued_event *q;
	struct user_state *state;

	if (own->nr < 2)
		return pass_on(join, in);

	frames = memdup(own->ips, own->nr * sizeof(u64));
	state = zalloc(sizeof(*state));
	q = frames && state ? enqueue(join, in) : NULL;
	if (!q) {
		free(frames);
		free(state);
		return -ENOMEM;
	}

	frames->nr = own->nr - 1;
	INIT_LIST_HEAD(&state->node);
	state->data.callchain = frames;
	state->record_copy = frames;
	state->bytes = sizeof(*state) + own->nr * sizeof(u64);

	q->evsel = sample->evsel;
	splice_points__init(&q->at, parsed, sample);
	hold_state(join, q, state);
	return 0;
}

static bool evsel__defers_offcpu_frames(struct evsel *evsel)
{
	u64 type = evsel->core.attr.sample_type;

	return !evsel->core.attr.exclude_callchain_user && evsel__is_offcpu_event(evsel) &&
	       (type & (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN)) == PERF_SAMPLE_CALLCHAIN;
}

static int push_sample(struct user_join *join, struct evsel *evsel, const struct join_event *in)
{
	union perf_event *parsed = in->event;
	struct perf_sample sample;
	int err;

	/* Parsing swaps some fields in place, and our reader has yet to do so. */
	if (evsel->needs_swap)
		parsed = memcpy(join->scratch, in->event, in->event->header.size);

	if (evsel__parse_sample(evsel, parsed, &sample))
		return pass_on(join, in);

	if (sample.deferred_callchain || sample.user_data_id) {
		err = push_deferred_sample(join, in, parsed, &sample);
	} else if (evsel__defers_offcpu_frames(evsel)) {
		err = push_inline_offcpu_sample(join, in, parsed, &sample);
	} else {
		if (evsel->core.attr.sample_stack_user > INLINE_STACK_SIZE &&
		    evsel->core.attr.user_data && sample.user_stack.size == INLINE_STACK_SIZE)
			join->stats.samples[USER_JOIN__NOT_DEFERRED]++;

		err = pass_on(join, in);
	}

	perf_sample__exit(&sample);
	return err;
}

static void parse_record(struct user_data *data, struct evsel *evsel, union perf_event *event)
{
	if (event->header.type == PERF_RECORD_USER_DATA) {
		user_data__parse(data, evsel, event);
		return;
	}

	*data = (struct user_data){
		.id = event->callchain_deferred.cookie,
		.callchain = (struct ip_callchain *)&event->callchain_deferred.nr,
	};
}

static struct user_state *user_state__new(struct evsel *evsel, const struct join_event *in)
{
	struct user_state *state = zalloc(sizeof(*state));
	union perf_event *event = in->event;

	if (!state)
		return NULL;

	state->bytes = sizeof(*state);
	if (!in->stable) {
		event = memdup(event, event->header.size);
		if (!event) {
			free(state);
			return NULL;
		}
		state->record_copy = event;
		state->bytes += event->header.size;
	}

	parse_record(&state->data, evsel, event);
	return state;
}

/* A late sample follows its record closely, so the oldest are the ones to let go. */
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

	/* A repetition, or the rest of a stack whose beginning is gone. */
	if (state ? user_state__complete(state) : data->stack_offset != 0)
		return 0;

	if (state) {
		if (user_state__append(state, data))
			return -ENOMEM;
	} else {
		state = user_state__new(evsel, in);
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

	parse_record(&data, evsel, in->event);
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

/* There are no more events: deliver those that still wait, unless that has just failed. */
int user_join__finish(struct user_join *join)
{
	if (join->err)
		return join->err;

	give_up_on_all(join);
	return drain(join);
}

/* False while a sample is missing from the time that has been delivered. */
bool user_join__in_order(const struct user_join *join)
{
	return list_empty(&join->aside);
}

size_t user_join__bytes(const struct user_join *join)
{
	return join->queue_bytes + join->aside_bytes + join->kept_bytes;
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
	INIT_LIST_HEAD(&join->queue);
	INIT_LIST_HEAD(&join->aside);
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
	list_for_each_entry_safe(q, next, &join->queue, node)
		dequeue(join, q);

	free(join->scratch);
	free(join);
}

/* Give a sample that was parsed from a delivered event what did not fit in that. */
void join_event__complete_sample(const struct join_event *event, struct perf_sample *sample)
{
	if (event->long_stack) {
		sample->user_stack.data = (char *)event->long_stack;
		sample->user_stack.size = event->long_stack_size;
	}
}
