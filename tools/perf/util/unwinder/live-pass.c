// SPDX-License-Identifier: GPL-2.0
#include "unwinder/live-pass.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <asm/barrier.h>
#include <internal/evlist.h>
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <perf/cpumap.h>

#include "runtime/runtimes.h"
#include "unwinder/stats.h"
#include "user-data/join.h"
#include "user-data/state.h"
#include "user-data/strip.h"
#include "util/callchain.h"
#include "util/debug.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/sample.h"
#include "util/session.h"
#include "util/thread.h"

#define DUMP_TYPES	(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* The fields of one word each that come before these two in a sample. */
#define BEFORE_TIME	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID)
#define BEFORE_PERIOD	(BEFORE_TIME | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | \
			 PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)

static struct live_event *event_of(struct live_pass *pass, const struct evsel *evsel)
{
	return &pass->events[evsel->core.idx];
}

/* The first @nr frames of the last walk, with a mark unless @end says that they are all. */
static struct ip_callchain *make_frames(struct live_pass *pass, int nr, enum stack_end end)
{
	struct ip_callchain *frames = (void *)pass->frames;
	struct runtime_chain chain = { (__u64 *)frames->ips, nr, LIVE_MAX_FRAMES, end };
	const struct unwinder_frame *found = pass->stack.frames;

	for (int i = 0; i < nr; i++)
		frames->ips[i] = found[i].ip;
	if (nr && runtimes__rewrite(pass->runtimes, &chain, &pass->stack))
		return NULL;

	frames->nr = chain.nr;
	ip_callchain__mark_end(frames, chain.end);
	return frames;
}

/*
 * The frames to record for a walk that has returned @nr, or NULL if that is an error. Its dump
 * had @size bytes and was written at @time. @if_none is the reason to give for no frames.
 */
static struct ip_callchain *take_frames(struct live_pass *pass, int nr, u64 size, u64 time,
					enum stack_end if_none)
{
	enum stack_end end = pass->stack.end;

	if (nr < 0)
		return NULL;

	/* For much of an exec, the registers are those of a program that is gone. */
	if (nr && !size && !pass->stack.frames[0].map)
		nr = 0;

	if (!nr && end != STACK_END__OTHER_ARCH)
		end = if_none;
	else if (nr && end && !size && time <= pass->dropped_until)
		end = STACK_END__NO_ROOM;

	return make_frames(pass, nr, end);
}

static struct ip_callchain *unwind_sample(struct live_pass *pass, struct perf_sample *sample)
{
	struct thread *process = live_tasks__process(&pass->tasks, sample->pid);
	int nr = process ? unwinder__walk(&pass->stack, process, sample, LIVE_MAX_FRAMES) : -ENOMEM;

	/* Without registers it is a kernel thread. */
	return take_frames(pass, nr, sample->user_stack.size, sample->time, STACK_END__WHOLE);
}

static int unwind_state(void *arg, const struct user_state *state, struct ip_callchain **frames)
{
	struct live_pass *pass = arg;
	struct thread *process;
	enum stack_end end;
	int nr;

	if (!state->source || !event_of(pass, state->source)->has_dump)
		return 0;

	process = live_tasks__process(&pass->tasks, state->pid);
	if (!process)
		return -ENOMEM;

	runtimes__see_user_data(pass->runtimes, &pass->stack, state->pid, state->tid,
				state->data.id);
	end = user_data__dump_end(&state->data, state->source);
	nr = unwinder__walk_dump(&pass->stack, thread__maps(process), &state->data, end,
				 LIVE_MAX_FRAMES);
	*frames = take_frames(pass, nr, state->data.stack_size, state->time, end);
	return *frames ? 0 : -ENOMEM;
}

/* Room for a sample at the end of the output, or NULL. */
static union perf_event *begin_sample(struct live_pass *pass)
{
	struct strbuf *output = &pass->output;

	if (strbuf_avail(output) < PERF_SAMPLE_MAX_SIZE &&
	    strbuf_grow(output, PERF_SAMPLE_MAX_SIZE))
		return NULL;

	return (void *)output->buf + output->len;
}

static void correct_period(struct live_pass *pass, const struct live_event *of,
			   union perf_event *out)
{
	/* This pairs with the store in live_pass__add_period(). */
	int nr = smp_load_acquire(&pass->nr_periods);
	u64 type = of->evsel->core.attr.sample_type, time;
	__u64 *words = out->sample.array;

	if (!nr || !(type & PERF_SAMPLE_PERIOD) || !(type & PERF_SAMPLE_TIME))
		return;

	time = words[hweight64(type & BEFORE_TIME)];
	while (nr--) {
		const struct live_period *change = &pass->periods[nr];

		if (change->origin == of->origin && time > change->time) {
			words[hweight64(type & BEFORE_PERIOD)] = change->period;
			return;
		}
	}
}

/* Only one thread may call this. */
void live_pass__add_period(struct live_pass *pass, struct live_period period)
{
	int nr = pass->nr_periods;

	if (nr == LIVE_MAX_PERIODS) {
		pr_warning("The period has changed too often. Later samples have a wrong one.\n");
		return;
	}

	pass->periods[nr] = period;
	/* The unwinding thread must not see the new count before the entry. */
	smp_store_release(&pass->nr_periods, nr + 1);
}

/* Add the sample that has been built at @out to the output. */
static int end_sample(struct live_pass *pass, const struct live_event *of, union perf_event *out)
{
	u64 type = of->evsel->core.attr.sample_type;

	/* That field is the last. */
	if (type & PERF_SAMPLE_USER_DATA_ID)
		out->header.size -= sizeof(u64);

	correct_period(pass, of, out);
	if (of->is_published) {
		int err = pass->publish(out, out, type & ~(u64)DUMP_TYPES, /*regs_mask=*/0);

		if (err < 0)
			return err;
	}

	live_summary__add_event(&pass->summary, out);
	pass->output.len += out->header.size;
	return 0;
}

/* Have the ip of the sample @out name the function too, if only a runtime can. */
static void replace_ip(struct live_pass *pass, u64 type, union perf_event *out, u32 pid, u64 ip)
{
	if ((type & PERF_SAMPLE_IP) &&
	    (out->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER &&
	    runtimes__replaces_ip(pass->runtimes, pid))
		out->sample.array[!!(type & PERF_SAMPLE_IDENTIFIER)] = ip;
}

static int write_unwound(struct live_pass *pass, const struct live_event *of, u32 pid,
			 const union perf_event *event, const struct splice_points *at,
			 const struct ip_callchain *frames)
{
	union perf_event *out = begin_sample(pass);

	if (!out || !frames)
		return -ENOMEM;

	live_summary__add_unwound(&pass->summary, pid, frames);
	user_splice__frames(out, event, at, frames);
	if (pass->runtimes && frames->nr && is_runtime_address(frames->ips[0]))
		replace_ip(pass, of->evsel->core.attr.sample_type, out, pid, frames->ips[0]);
	return end_sample(pass, of, out);
}

/* The wait of a deferred sample is over. */
static int write_joined(void *arg, const struct queued_event *q)
{
	struct live_pass *pass = arg;
	const struct live_event *of = event_of(pass, q->evsel);
	union perf_event *out;
	struct user_data user;

	if (of->has_dump)
		return write_unwound(pass, of, q->pid, q->in.event, &q->at,
				     q->state && q->state->unwound ? q->state->data.callchain :
				     make_frames(pass, /*nr=*/0, q->no_state));

	out = begin_sample(pass);
	if (!out)
		return -ENOMEM;

	user = q->state ? q->state->data : (struct user_data){};
	user.stack_size = 0;
	if (user.callchain)
		live_summary__add_frames(&pass->summary, q->pid, user.callchain);
	user_splice(out, q->in.event, &q->at, &user, q->evsel->core.attr.sample_max_stack);
	return end_sample(pass, of, out);
}

static int write_other(void *arg, const struct join_event *in)
{
	struct live_pass *pass = arg;

	live_summary__add_event(&pass->summary, in->event);
	return strbuf_add(&pass->output, in->event, in->event->header.size);
}

static int process_sample(struct live_pass *pass, const struct join_event *in,
			  struct perf_sample *sample)
{
	const struct live_event *of = event_of(pass, sample->evsel);
	struct splice_points at;
	union perf_event *out;

	live_summary__add_sample(&pass->summary, sample);
	if (of->has_dump)
		runtimes__see_sample(pass->runtimes, &pass->stack, sample, of->is_waker);
	if (user_join__takes(sample))
		return user_join__push_sample(pass->join, in, sample);

	if (of->has_dump) {
		splice_points__init(&at, in->event, sample);
		return write_unwound(pass, of, sample->pid, in->event, &at,
				     unwind_sample(pass, sample));
	}

	out = begin_sample(pass);
	return out ? end_sample(pass, of, memcpy(out, in->event, in->event->header.size)) : -ENOMEM;
}

/* Take the next record, which is of @evsel. @time is 0 if it has none. Returns 0 or an error. */
int live_pass__process(struct live_pass *pass, struct evsel *evsel, union perf_event *event,
		       u64 time)
{
	struct join_event in = { .event = event };
	struct perf_sample sample;
	int err;

	if (is_runtime_message(event))
		return runtimes__add_capture(pass->runtimes, event);

	if (event->header.type != PERF_RECORD_SAMPLE) {
		/* The join may have a dump left of a thread that exits, and that needs the maps. */
		err = user_join__push_event(pass->join, evsel, &in);
		live_tasks__track(&pass->tasks, event, time);
		return err ?: runtimes__track(pass->runtimes, event);
	}

	err = evsel__parse_sample(evsel, event, &sample);
	if (err)
		return err;

	err = process_sample(pass, &in, &sample);
	perf_sample__exit(&sample);
	return err;
}

/* The time of the oldest sample that has yet to come out, or UINT64_MAX. */
u64 live_pass__oldest_waiting(const struct live_pass *pass)
{
	return user_join__oldest_aside(pass->join);
}

/* Write the samples that still wait, without their user stacks. More records may follow. */
int live_pass__finish(struct live_pass *pass)
{
	return user_join__finish(pass->join) ?: runtimes__end_file(pass->runtimes);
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

static bool has_dump(const struct evsel *evsel)
{
	u64 needed = DUMP_TYPES | PERF_SAMPLE_CALLCHAIN;

	return (evsel->core.attr.sample_type & needed) == needed;
}

static void describe_output(struct live_pass *pass, struct evlist *evlist)
{
	const struct live_event *of = pass->events;
	struct evsel *evsel;

	evlist__strip_user_data(evlist);
	evlist__for_each_entry(evlist, evsel) {
		struct perf_event_attr *attr = &evsel->core.attr;

		if (of->is_published) {
			evsel__set_sample_bit(evsel, PERIOD);
			evsel__set_sample_bit(evsel, CALLCHAIN);
		}

		if (has_dump(evsel)) {
			attr->sample_type &= ~(u64)DUMP_TYPES;
			attr->sample_regs_user = 0;
			attr->sample_stack_user = 0;
			attr->exclude_callchain_user = 0;
		}

		/* perf record may read its own file with these events, to find the build ids. */
		evsel->sample_size = __evsel__sample_size(attr->sample_type);
		of++;
	}
}

/*
 * @pass has to be zeroed. This changes the attributes in @evlist to those of the output.
 * Returns 0 or -ENOMEM. Call live_pass__exit() in both cases.
 */
int live_pass__init(struct live_pass *pass, struct evlist *evlist,
		    const struct live_unwinder_options *options)
{
	struct user_join_options join_options = {
		.deliver = write_other,
		.deliver_apart = write_joined,
		.unwind = unwind_state,
		.arg = pass,
		.max_bytes = callchain_param.join_size,
		.unordered = true,
	};
	struct perf_session *session = options->session;
	struct live_event *event;
	struct evsel *evsel;

	pass->summary.session = options->summarize ? session : NULL;
	pass->summary.tasks = &pass->tasks;
	pass->stack.marks_hits = options->summarize;
	pass->publish = options->publish;
	pass->evlist = evlist__new();
	pass->events = calloc(evlist__nr_entries(evlist), sizeof(*pass->events));
	pass->join = user_join__new(&join_options);
	if (live_tasks__init(&pass->tasks, perf_session__env(session),
			     options->summarize ? &session->machines.host : NULL) ||
	    !pass->evlist || !pass->events || !pass->join)
		return -ENOMEM;

	if (options->runtimes) {
		pass->runtimes = runtimes__new(&pass->tasks, options->watcher, &pass->output);
		if (!pass->runtimes)
			return -ENOMEM;
	}

	event = pass->events;
	evlist__for_each_entry(evlist, evsel) {
		if (copy_event(pass->evlist, evsel))
			return -ENOMEM;

		*event++ = (struct live_event){
			.evsel = evlist__last(pass->evlist),
			.origin = evsel,
			.has_dump = has_dump(evsel),
			.is_published = options->can_publish(evsel),
			.is_waker = options->is_waker && options->is_waker(evsel),
		};
	}
	evlist__set_id_pos(pass->evlist);
	describe_output(pass, evlist);
	return 0;
}

void live_pass__exit(struct live_pass *pass)
{
	user_join__delete(pass->join);
	runtimes__delete(pass->runtimes);
	unwinder_stack__exit(&pass->stack);
	live_tasks__exit(&pass->tasks);
	strbuf_release(&pass->output);
	evlist__put(pass->evlist);
	free(pass->events);
}
