// SPDX-License-Identifier: GPL-2.0
/*
 * The unwinding thread works like a small perf.data reader: it sorts the events, joins
 * the deferred ones, and keeps a machine with the threads and their maps. The main
 * thread touches that state only while it knows the unwinding thread to be idle.
 */
#include "unwinder/live.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <internal/evlist.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>
#include <perf/cpumap.h>

#include "off-cpu/publish.h"
#include "unwinder/live-queue.h"
#include "unwinder/live-tasks.h"
#include "unwinder/object.h"
#include "unwinder/stats.h"
#include "unwinder/walk.h"
#include "user-data/join.h"
#include "user-data/strip.h"
#include "util/callchain.h"
#include "util/debug.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/helper-thread.h"
#include "util/ordered-events.h"
#include "util/sample.h"
#include "util/thread.h"

#define DEFAULT_MAX_QUEUED	(64 << 20)

/* That leaves room in a sample for the kernel's frames and the other fields. */
#define MAX_FRAMES		6000

#define FLUSH_POLL_US		2000

#define DUMP_TYPES		(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

struct live_unwinder {
	/* The events as the kernel writes them. */
	struct evlist *evlist;
	struct live_queue queue;
	pthread_t thread;
	bool has_thread;
	/* Set by the first round. From then on, only ring buffer events update the machine. */
	bool fed;

	/* Private to the unwinding thread. */
	struct live_tasks tasks;
	struct ordered_events ordered;
	/* The rounds that the ordered events point into, oldest first. */
	struct list_head rounds;
	struct user_join *join;
	struct unwinder_stack stack;
	u64 dropped_until;
	struct strbuf unwound;
	u64 frames[1 + MAX_FRAMES + STACK_END__NR];
	u64 events[3][PERF_SAMPLE_MAX_SIZE / sizeof(u64)];

	/* What the main thread has yet to write. */
	struct mutex lock;
	struct strbuf output;
	bool output_ends_round;
	int err;
};

static bool has_dump(const struct evsel *evsel)
{
	u64 needed = DUMP_TYPES | PERF_SAMPLE_CALLCHAIN;

	return (evsel->core.attr.sample_type & needed) == needed;
}

/* Fill in @frames from the dump of @sample, and mark the callchain if it is incomplete. */
static int unwind(struct live_unwinder *live, struct perf_sample *sample,
		  struct ip_callchain *frames)
{
	struct thread *thread = machine__findnew_thread(&live->tasks.machine, sample->pid,
							sample->pid);
	int nr = thread ? unwinder__walk(&live->stack, thread, sample, MAX_FRAMES) : -ENOMEM;
	enum stack_end end = live->stack.end;

	thread__put(thread);
	if (nr < 0)
		return nr;

	/* For much of an exec, the registers are those of a program that is gone. */
	if (nr && !sample->user_stack.size && !live->stack.frames[0].map)
		nr = 0;

	for (frames->nr = 0; frames->nr < (u64)nr; frames->nr++)
		frames->ips[frames->nr] = live->stack.frames[frames->nr].ip;

	/* Without registers it is a kernel thread, unless its user data never came. */
	if (!nr && end != STACK_END__OTHER_ARCH)
		end = sample->user_stack.end;
	else if (nr && end && !sample->user_stack.size && sample->time <= live->dropped_until)
		end = STACK_END__NO_ROOM;

	ip_callchain__mark_end(frames, end);
	return 0;
}

static int deliver_joined(void *arg, const struct join_event *joined)
{
	struct live_unwinder *live = arg;
	struct ip_callchain *frames = (void *)live->frames;
	union perf_event *event = joined->event;
	struct perf_sample sample;
	struct splice_points at;
	struct evsel *evsel;
	int err = evlist__parse_sample(live->evlist, event, &sample);

	if (err)
		return err;

	join_event__complete_sample(joined, &sample);
	live_tasks__track(&live->tasks, event, &sample);

	/* The evlist keeps the evsel alive after perf_sample__exit(). */
	evsel = event->header.type == PERF_RECORD_SAMPLE ? sample.evsel : NULL;
	if (evsel && has_dump(evsel)) {
		err = unwind(live, &sample, frames);
		splice_points__init(&at, event, &sample);
		event = (void *)live->events[0];
		user_splice__frames(event, joined->event, &at, frames);
	}
	perf_sample__exit(&sample);

	if (perf_event__strip_user_data((void *)live->events[1], event, live->evlist))
		event = (void *)live->events[1];

	if (!err && evsel && evsel__can_publish_off_cpu(evsel)) {
		u64 type = evsel->core.attr.sample_type & ~(u64)DUMP_TYPES;

		err = min(off_cpu_sample__publish((void *)live->events[2], event, type, 0), 0);
		event = (void *)live->events[2];
	}

	return err ?: strbuf_add(&live->unwound, event, event->header.size);
}

static int join_event(struct live_unwinder *live, union perf_event *event)
{
	struct user_join_options options = {
		.deliver = deliver_joined,
		.arg = live,
		.max_bytes = callchain_param.join_size,
		.stack_apart = true,
	};
	struct join_event in = { .event = event };

	if (!live->join)
		live->join = user_join__new(&options);

	return live->join ? user_join__push(live->join, live->evlist, &in) : -ENOMEM;
}

static int deliver_ordered(struct ordered_events *ordered, struct ordered_event *next)
{
	return join_event(ordered->data, next->event);
}

static int sort_round(struct live_unwinder *live, struct live_round *round)
{
	int err = 0;

	for (size_t pos = 0; !err && pos < round->events.len; ) {
		union perf_event *event = (void *)round->events.buf + pos;
		u64 time = 0;

		pos += event->header.size;
		evlist__parse_sample_timestamp(live->evlist, event, &time);
		err = ordered_events__queue(&live->ordered, event, time, /*file_offset=*/0, NULL);
		if (err == -ETIME)
			err = join_event(live, event);
		else
			round->last_time = max(round->last_time, time);
	}
	return err ?: ordered_events__flush(&live->ordered, OE_FLUSH__ROUND);
}

/* Give back the rounds whose events are all older than @time. */
static void recycle_rounds(struct live_unwinder *live, u64 time)
{
	struct live_round *round, *next;

	list_for_each_entry_safe(round, next, &live->rounds, node) {
		if (round->last_time < time) {
			list_del(&round->node);
			live_queue__recycle(&live->queue, round);
		}
	}
}

/* Move what has been unwound to where the main thread takes it from. */
static void hand_over(struct live_unwinder *live, int err)
{
	mutex_lock(&live->lock);
	if (!live->err)
		live->err = err ?: strbuf_add(&live->output, live->unwound.buf, live->unwound.len);
	live->output_ends_round = !live->join || user_join__in_order(live->join);
	mutex_unlock(&live->lock);
	live->unwound.len = 0;
}

static void *unwind_events(void *arg)
{
	struct live_unwinder *live = arg;
	struct live_round *round;
	int err = 0;

	unwinder_object__survive_truncation(true);

	while ((round = live_queue__take(&live->queue))) {
		live->dropped_until = round->dropped_until;
		list_add_tail(&round->node, &live->rounds);
		dsos__release_unwinder_objects(&live->tasks.machine.dsos);
		err = err ?: sort_round(live, round);
		dsos__release_unwinder_objects(&live->tasks.machine.dsos);
		recycle_rounds(live, ordered_events__first_time(&live->ordered) ?: UINT64_MAX);
		hand_over(live, err);
	}
	return NULL;
}

/* Add to @evlist what it takes to parse and to synthesize the records of @evsel. */
static int copy_event(struct evlist *evlist, struct evsel *evsel)
{
	struct evsel *copy = evsel__new(&evsel->core.attr);

	if (!copy)
		return -ENOMEM;

	/* evsel__new() changes the attributes of some events, so copy them again. */
	copy->core.attr = evsel->core.attr;
	copy->sample_size = __evsel__sample_size(copy->core.attr.sample_type);
	copy->name = strdup(evsel__name(evsel));
	evsel__calc_id_pos(copy);
	evlist__add(evlist, copy);

	perf_cpu_map__put(copy->core.cpus);
	copy->core.cpus = perf_cpu_map__get(evsel->core.cpus);
	if (!copy->name ||
	    (evsel->core.ids && perf_evsel__alloc_id(&copy->core, evsel->core.ids, 1)))
		return -ENOMEM;

	for (u32 i = 0; i < evsel->core.ids; i++)
		perf_evlist__id_add(evlist__core(evlist), &copy->core, i, 0, evsel->core.id[i]);
	return 0;
}

static void describe_output(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__strip_user_data(evlist);
	evlist__for_each_entry(evlist, evsel) {
		struct perf_event_attr *attr = &evsel->core.attr;

		if (evsel__can_publish_off_cpu(evsel)) {
			evsel__set_sample_bit(evsel, PERIOD);
			evsel__set_sample_bit(evsel, CALLCHAIN);
		}

		if (has_dump(evsel)) {
			attr->sample_type &= ~(u64)DUMP_TYPES;
			attr->sample_regs_user = 0;
			attr->sample_stack_user = 0;
			attr->exclude_callchain_user = 0;
		}

		/* perf record reads its own file with these events, to find the build ids. */
		evsel->sample_size = __evsel__sample_size(attr->sample_type);
	}
}

static int live_unwinder__init(struct live_unwinder *live, struct evlist *evlist,
			       struct perf_env *env, size_t max_queued)
{
	struct evsel *evsel;
	int err;

	live->evlist = evlist__new();
	mutex_init(&live->lock);
	ordered_events__init(&live->ordered, deliver_ordered, live);
	INIT_LIST_HEAD(&live->rounds);

	err = live_queue__init(&live->queue, live->evlist, max_queued ?: DEFAULT_MAX_QUEUED);
	if (live_tasks__init(&live->tasks, env) || err || !live->evlist)
		return -ENOMEM;

	evlist__for_each_entry(evlist, evsel) {
		if (copy_event(live->evlist, evsel))
			return -ENOMEM;
	}
	evlist__set_id_pos(live->evlist);

	err = helper_thread__start(&live->thread, unwind_events, live);
	live->has_thread = !err;
	return err;
}

bool live_unwinder__supported(void)
{
	struct machine host = {};

	return unwinder__supports(&host);
}

/*
 * Call this once the events in @evlist are open and mapped. It changes their
 * attributes to those of the output. @max_queued is 0 for the default.
 */
struct live_unwinder *live_unwinder__new(struct evlist *evlist, struct perf_env *env,
					 size_t max_queued)
{
	struct live_unwinder *live = zalloc(sizeof(*live));
	int err = live ? live_unwinder__init(live, evlist, env, max_queued) : -ENOMEM;

	if (!err) {
		describe_output(evlist);
		return live;
	}

	pr_err("Failed to start the unwinder: %s\n", strerror(-err));
	live_unwinder__delete(live);
	return NULL;
}

void live_unwinder__delete(struct live_unwinder *live)
{
	if (!live)
		return;

	live_queue__close(&live->queue);
	if (live->has_thread)
		pthread_join(live->thread, NULL);

	user_join__delete(live->join);
	ordered_events__free(&live->ordered);
	recycle_rounds(live, UINT64_MAX);
	unwinder_stack__exit(&live->stack);
	live_tasks__exit(&live->tasks);
	live_queue__exit(&live->queue);
	strbuf_release(&live->unwound);
	strbuf_release(&live->output);
	mutex_destroy(&live->lock);
	evlist__put(live->evlist);
	free(live);
}

/* The format of the events that live_unwinder__add() takes. */
struct evlist *live_unwinder__input_events(struct live_unwinder *live)
{
	return live->evlist;
}

/* Learn of a task that is already running, from an event that perf has synthesized. */
void live_unwinder__describe(struct live_unwinder *live, union perf_event *event)
{
	struct perf_sample sample;

	if (!live || live->fed)
		return;

	perf_sample__init(&sample, /*all=*/true);
	sample.cpumode = event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	live_tasks__track(&live->tasks, event, &sample);
	perf_sample__exit(&sample);
}

static int check(int err)
{
	if (err)
		pr_err("Failed to unwind while recording: %s\n", strerror(-err));
	return err;
}

/* Take the bytes of a ring, or an event that perf has made itself. */
int live_unwinder__add(struct live_unwinder *live, const void *bytes, size_t size)
{
	return check(live_queue__add(&live->queue, bytes, size));
}

static int write_output(struct live_unwinder *live, live_unwinder__write_t write, void *arg)
{
	struct strbuf output;
	bool ends_round;
	int err;

	mutex_lock(&live->lock);
	output = live->output;
	ends_round = live->output_ends_round;
	err = live->err;
	live->output = (struct strbuf)STRBUF_INIT;
	mutex_unlock(&live->lock);

	if (!check(err) && output.len)
		err = write(arg, output.buf, output.len, ends_round);
	strbuf_release(&output);
	return err;
}

/* All rings have been read once. Pass what is ready to @write, without waiting for the thread. */
int live_unwinder__end_round(struct live_unwinder *live, live_unwinder__write_t write, void *arg)
{
	live->fed = true;
	return check(live_queue__end_round(&live->queue, /*hold=*/false)) ?:
	       write_output(live, write, arg);
}

/*
 * At the end of an output file, pass all events added so far to @write. Samples that
 * are still waiting for their user data get no user stack. Meanwhile @drain, if given,
 * adds the events for the next file.
 */
int live_unwinder__flush(struct live_unwinder *live, live_unwinder__write_t write,
			 int (*drain)(void *arg), void *arg)
{
	int err = live_unwinder__end_round(live, write, arg);

	while (!err && !live_queue__is_done(&live->queue)) {
		usleep(FLUSH_POLL_US);
		if (drain)
			err = drain(arg) ?:
			      check(live_queue__end_round(&live->queue, /*hold=*/true));
	}
	if (err)
		return err;

	/* The remaining events are unwound by this thread. */
	unwinder_object__survive_truncation(true);
	err = ordered_events__flush(&live->ordered, OE_FLUSH__FINAL);
	if (!err && live->join)
		err = user_join__finish(live->join);
	unwinder_object__survive_truncation(false);

	/* The final flush would let the whole of the next round through unsorted. */
	live->ordered.next_flush = 0;

	user_join__delete(live->join);
	live->join = NULL;
	hand_over(live, err);

#ifdef __GLIBC__
	/* A backlog leaves holes in the heap, which glibc would otherwise keep. */
	malloc_trim(0);
#endif
	return write_output(live, write, arg);
}
