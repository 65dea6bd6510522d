// SPDX-License-Identifier: GPL-2.0
/*
 * The unwinding thread sorts the records of each round by time, gives them to live-pass.c,
 * and hands the result to the main thread. That touches the state of the unwinding thread
 * only while it knows it to be idle.
 */
#include "unwinder/live.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "runtime/runtimes.h"
#include "unwinder/live-pass.h"
#include "unwinder/live-queue.h"
#include "unwinder/object.h"
#include "util/debug.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/held-files.h"
#include "util/helper-thread.h"
#include "util/ordered-events.h"

#define DEFAULT_MAX_QUEUED	(64 << 20)

#define FLUSH_POLL_US		2000
#define MIN_ROUND_MS		25

/* Records that are ready to be written. */
struct live_output {
	struct strbuf events;
	/* No record so far is later than @latest, and none that follows is older than @oldest. */
	u64 latest, oldest;
	int err;
};

struct live_unwinder {
	struct live_queue queue;
	pthread_t thread;
	bool has_thread;
	/* Set by the first round. From then on, only ring buffer events update the machine. */
	bool fed;
	/* The held files as the unwinding thread was last woken for them. */
	unsigned int held_version;
	/* What live_output::latest was when a round last ended in the file. */
	u64 round_end;
	/* The buffer that was written last, to be used again. */
	struct strbuf written;

	/* Private to the unwinding thread. */
	struct ordered_events ordered;
	/* The rounds that the ordered events point into, oldest first. */
	struct list_head rounds;
	u64 latest;
	struct live_pass pass;

	/* What the main thread has yet to write. */
	struct mutex lock;
	struct live_output output;
};

static int deliver_ordered(struct ordered_events *ordered, struct ordered_event *next)
{
	struct live_unwinder *live = ordered->data;

	live->latest = max(live->latest, next->timestamp);
	return live_pass__process(&live->pass, live->pass.events[next->file_offset].evsel,
				  next->event, next->timestamp);
}

static int sort_round(struct live_unwinder *live, struct live_round *round)
{
	int err = runtimes__begin_round(live->pass.runtimes);

	for (size_t pos = 0; !err && pos < round->events.len; ) {
		union perf_event *event = (void *)round->events.buf + pos;
		struct evsel *evsel;
		u64 time = 0;

		pos += event->header.size;
		if (is_runtime_message(event)) {
			err = runtimes__read_message(live->pass.runtimes, event);
			if (err || event->header.type != RUNTIME_MESSAGE_CAPTURE)
				continue;

			evsel = live->pass.events->evsel;
			time = ((struct runtime_capture *)event)->time;
		} else {
			evsel = evlist__event2evsel(live->pass.evlist, event);
			if (!evsel)
				return -EFAULT;

			evsel__parse_sample_timestamp(evsel, event, &time);
		}

		/* There is no file, so its offset is free to say which event this is. */
		err = ordered_events__queue(&live->ordered, event, time, evsel->core.idx, NULL);
		if (err == -ETIME)
			err = live_pass__process(&live->pass, evsel, event, /*time=*/0);
		else
			round->last_time = max(round->last_time, time);
	}
	return err ?: ordered_events__flush(&live->ordered, OE_FLUSH__ROUND) ?:
	       runtimes__end_round(live->pass.runtimes);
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

static void swap_buffers(struct strbuf *a, struct strbuf *b)
{
	struct strbuf was_a = *a;

	*a = *b;
	*b = was_a;
}

/* Move what has been unwound to where the main thread takes it from. */
static void hand_over(struct live_unwinder *live, int err)
{
	struct live_output *output = &live->output;
	struct strbuf *events = &live->pass.output;

	mutex_lock(&live->lock);
	if (!output->events.len)
		swap_buffers(&output->events, events);
	else if (!err && events->len)
		err = strbuf_add(&output->events, events->buf, events->len);

	output->err = output->err ?: err;
	output->latest = live->latest;
	output->oldest = live_pass__oldest_waiting(&live->pass);
	mutex_unlock(&live->lock);
	events->len = 0;
}

static void *unwind_events(void *arg)
{
	struct live_unwinder *live = arg;
	struct dsos *dsos = &live->pass.tasks.machine.dsos;
	struct live_round *round;
	int err = 0;

	unwinder_object__survive_truncation(true);

	while ((round = live_queue__take(&live->queue))) {
		live->pass.dropped_until = round->dropped_until;
		list_add_tail(&round->node, &live->rounds);
		dsos__release_unwinder_objects(dsos);
		err = err ?: sort_round(live, round);
		dsos__release_unwinder_objects(dsos);
		recycle_rounds(live, ordered_events__first_time(&live->ordered) ?: UINT64_MAX);
		hand_over(live, err);
	}
	return NULL;
}

static int live_unwinder__init(struct live_unwinder *live, struct evlist *evlist,
			       const struct live_unwinder_options *options)
{
	int err = live_pass__init(&live->pass, evlist, options);

	mutex_init(&live->lock);
	ordered_events__init(&live->ordered, deliver_ordered, live);
	INIT_LIST_HEAD(&live->rounds);

	if (live_queue__init(&live->queue, live->pass.evlist,
			     options->max_queued ?: DEFAULT_MAX_QUEUED) || err)
		return -ENOMEM;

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
 * attributes to those of the output.
 */
struct live_unwinder *live_unwinder__new(struct evlist *evlist,
					 const struct live_unwinder_options *options)
{
	struct live_unwinder *live = zalloc(sizeof(*live));
	int err = live ? live_unwinder__init(live, evlist, options) : -ENOMEM;

	if (!err)
		return live;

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

	ordered_events__free(&live->ordered);
	recycle_rounds(live, UINT64_MAX);
	live_queue__exit(&live->queue);
	live_pass__exit(&live->pass);
	strbuf_release(&live->output.events);
	strbuf_release(&live->written);
	mutex_destroy(&live->lock);
	free(live);
}

/* The format of the events that live_unwinder__add() takes. */
struct evlist *live_unwinder__input_events(struct live_unwinder *live)
{
	return live->pass.evlist;
}

/*
 * perf writes @event itself, before the first round or right after a flush. Those before the
 * first round describe the tasks that are already running.
 */
void live_unwinder__describe(struct live_unwinder *live, union perf_event *event)
{
	if (!live)
		return;

	live_summary__add_event(&live->pass.summary, event);
	if (live->fed)
		return;

	live_tasks__track(&live->pass.tasks, event, /*time=*/0);
	live->output.err = live->output.err ?: runtimes__track(live->pass.runtimes, event);
}

/* Lower @timeout, which is in milliseconds or -1, to when the next round should end. */
int live_unwinder__timeout(struct live_unwinder *live, int timeout)
{
	int wanted = live ? runtimes__timeout(live->pass.runtimes) : -1;

	/* If it is due, the thread has just been given a round, and will set the next time. */
	return min_t(unsigned int, timeout, wanted ?: MIN_ROUND_MS);
}

/*
 * Give @period to the samples of @evsel that are later than @time. After PERF_EVENT_IOC_PERIOD,
 * the kernel may go on writing the first one. Call this before any such sample is added, with
 * increasing times, and at most LIVE_MAX_PERIODS times.
 */
void live_unwinder__set_period(struct live_unwinder *live, const struct evsel *evsel, u64 time,
			       u64 period)
{
	struct live_period change = { .origin = evsel, .time = time, .period = period };

	live_pass__add_period(&live->pass, change);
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

/*
 * At the end of a round, a reader delivers all that is not later than what it had seen at the
 * end of the round before. So a round may end once all samples that old have been written.
 */
static int write_output(struct live_unwinder *live, live_unwinder__write_t write, void *arg)
{
	struct strbuf *events = &live->written;
	bool ends_round;
	u64 latest;
	int err;

	mutex_lock(&live->lock);
	swap_buffers(events, &live->output.events);
	ends_round = live->output.oldest >= live->round_end;
	latest = live->output.latest;
	err = live->output.err;
	mutex_unlock(&live->lock);

	if (!check(err) && events->len) {
		err = write(arg, events->buf, events->len, ends_round);
		if (ends_round)
			live->round_end = latest;
	}
	events->len = 0;
	return err;
}

/* All rings have been read once. Pass what is ready to @write, without waiting for the thread. */
int live_unwinder__end_round(struct live_unwinder *live, live_unwinder__write_t write, void *arg)
{
	unsigned int held_version = held_files__last_version();

	/* The thread has to let go of a file that has been deleted, even if nothing is sampled. */
	if (held_version != live->held_version)
		live_queue__keep_next_round(&live->queue);
	/* Nor must the runtimes have to wait for a sample. */
	if (!runtimes__timeout(live->pass.runtimes) || (live->pass.runtimes && !live->fed))
		live_queue__keep_next_round(&live->queue);

	live->held_version = held_version;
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
	err = runtimes__begin_round(live->pass.runtimes) ?:
	      ordered_events__flush(&live->ordered, OE_FLUSH__FINAL) ?:
	      live_pass__finish(&live->pass);
	unwinder_object__survive_truncation(false);

	/* The final flush would let the whole of the next round through unsorted. */
	live->ordered.next_flush = 0;

	hand_over(live, err);
	err = write_output(live, write, arg);
	live->round_end = 0;

	/* A backlog leaves large buffers, and holes in the heap that glibc would otherwise keep. */
	strbuf_release(&live->written);
	strbuf_release(&live->output.events);
	strbuf_release(&live->pass.output);
#ifdef __GLIBC__
	malloc_trim(0);
#endif
	return err;
}

/*
 * After a flush, do to the session what reading its file would, and print the same warnings.
 * Returns false if @live is NULL or was not asked to, and the file has to be read.
 */
bool live_unwinder__summarize(struct live_unwinder *live, unsigned long long *nr_samples)
{
	if (!live || !live->pass.summary.session)
		return false;

	*nr_samples = live_summary__finish(&live->pass.summary);
	return true;
}
