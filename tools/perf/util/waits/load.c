// SPDX-License-Identifier: GPL-2.0
#include "waits/load.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/err.h>
#include <linux/kernel.h>
#include <linux/time64.h>

#include "off-cpu/read/command.h"
#include "off-cpu/read/object.h"
#include "off-cpu/read/sample.h"
#include "off-cpu/read/steps.h"
#include "runtime/format.h"
#include "unwinder/stats.h"
#include "util/callchain.h"
#include "util/data.h"
#include "util/debug.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/header.h"
#include "util/machine.h"
#include "util/rlimit.h"
#include "util/sample.h"
#include "util/session.h"
#include "util/srcline.h"
#include "util/symbol.h"
#include "util/thread.h"
#include "util/time-utils.h"
#include "util/tool.h"
#include "waits/model.h"
#include "waits/resolve.h"

#define MAX_WAKERS		16384

struct loader {
	struct perf_tool tool;
	struct waits_model *model;
	struct machine *machine;
	struct waits_resolver resolver;
	/* A pool of struct waker_stack. */
	struct waits_pool wakers;
	/* The one event whose samples say where a thread runs. */
	const struct evsel *cpu_event;
	/* The time of its last sample. */
	u64 last_running;
};

/* A waker's stack is recorded before the sample of the sleep that the waker ended. */
struct waker_stack {
	/* Ids are handed out in turn, so an entry is reused after MAX_WAKERS others. */
	u32 slot;
	u32 id, tid;
	const struct waits_stack *stack;
};

static struct loader *loader_of(const struct perf_tool *tool)
{
	return container_of(tool, struct loader, tool);
}

/* What the name of the variable around a futex suggests, as in "condition variable not_full". */
static enum waits_words words_of(const char *text)
{
	text = strrchr(text, ' ');
	return strstr(text, "full") ? WAITS_WORDS_WORK : waits_words__of(text + 1);
}

static const struct waits_rival *rival_of(struct waits_pool *pool, const struct off_cpu_rival *raw)
{
	struct waits_rival rival = { NULL, raw->pid, raw->tid, raw->prio, !!raw->cgroup };
	char comm[sizeof(raw->comm) + 1];

	if (*off_cpu_text(comm, raw->comm, OFF_CPU_COMM_WORDS))
		rival.comm = waits_pool__text(pool, comm);
	return rival.comm ? waits_pool__value(pool, &rival, sizeof(rival)) : NULL;
}

static u32 to_us(u64 ns)
{
	return min_t(u64, ns / NSEC_PER_USEC + !!ns, UINT32_MAX);
}

/* All epoll files are called "[eventpoll]", so their waiters would seem to share one. */
static bool is_anonymous(const struct off_cpu_object *object)
{
	return object->kind == OFF_CPU_OBJECT_FILE && (u8)object->name[0] == '[';
}

static const struct waits_stack *stack_of_waker(struct loader *loader,
						const struct off_cpu_waker *waker)
{
	u32 slot = waker->stack_id % MAX_WAKERS;
	const struct waker_stack *known = waits_pool__find(&loader->wakers, &slot, sizeof(slot));

	return known && known->id == waker->stack_id && known->tid == waker->tid ? known->stack :
										   NULL;
}

static void describe_waker(struct loader *loader, struct waits_sleep *sleep,
			   const struct off_cpu_waker *waker, struct machine *machine)
{
	char comm[sizeof(waker->comm) + 1];

	if (*off_cpu_text(comm, waker->comm, OFF_CPU_COMM_WORDS))
		sleep->waker_comm = waits_pool__text(&loader->model->pool, comm);
	sleep->waker_pid = waker->pid;
	sleep->waker_tid = waker->tid;

	sleep->waker_stack = stack_of_waker(loader, waker);
	if (!sleep->waker_stack && waker->function)
		sleep->waker_stack = waits_resolver__function(&loader->resolver, machine,
							      waker->function);
}

static int add_sleep(struct loader *loader, struct waits_sample *new, struct thread *thread,
		     const struct off_cpu_wake *wake, struct machine *machine)
{
	struct waits_pool *pool = &loader->model->pool;
	struct waits_sleep sleep = {
		.stack = new->stack,
		.rival = rival_of(pool, &wake->rival),
		.hints = wake->hints,
		.prio = wake->rival.own_prio,
		.need = waits_need__of_wake(wake),
		.is_tcp = wake->object.kind == OFF_CPU_OBJECT_TCP,
		.is_futex = wake->object.kind == OFF_CPU_OBJECT_FUTEX ||
			    wake->object.kind == OFF_CPU_OBJECT_CONDVAR,
	};
	char object[OFF_CPU_OBJECT_SIZE];

	if (!is_anonymous(&wake->object) &&
	    off_cpu_object__scnprintf(object, sizeof(object), &wake->object, thread)) {
		sleep.object = waits_pool__text(pool, object);
		sleep.words = sleep.is_futex ? words_of(object) : WAITS_WORDS_NONE;
	}
	if (wake->cause == OFF_CPU_CAUSE_UNFINISHED || (wake->hints & OFF_CPU_HINT_KILLED))
		sleep.owner = wake->object.owner;
	if (wake->cause == OFF_CPU_CAUSE_OUTSIDE)
		describe_waker(loader, &sleep, &wake->waker, machine);
	else if (sleep.need == WAITS_NEED_LOCK ||
		 (sleep.stack && sleep.stack->need == WAITS_NEED_LOCK))
		sleep.waker_stack = stack_of_waker(loader, &wake->waker);

	new->kind = WAITS_SAMPLE_SLEEP;
	new->step = wake->step;
	new->serial = wake->step >> 32;
	new->asked_us = to_us(wake->asked);
	/* A sample without a stack must not be borrowed by other waits at its call site. */
	new->site = sleep.stack ? wake->site : 0;
	new->sleep = waits_pool__value(pool, &sleep, sizeof(sleep));
	return new->sleep ? waits_model__add_sample(loader->model, new) : -ENOMEM;
}

static int add_waker(struct loader *loader, const struct waits_sample *new, u32 id)
{
	u32 slot = id % MAX_WAKERS;
	struct waker_stack *waker = waits_pool__findnew(&loader->wakers, &slot, sizeof(slot),
							sizeof(*waker));

	if (!waker)
		return -ENOMEM;

	*waker = (struct waker_stack){ slot, id, new->tid, new->stack };
	return 0;
}

/* The samples of a tracepoint or of a count of faults are not spread evenly over time. */
static bool samples_time(struct evsel *evsel)
{
	return evsel__is_clock(evsel) || evsel__match(evsel, HARDWARE, HW_CPU_CYCLES) ||
	       evsel__match(evsel, HARDWARE, HW_REF_CPU_CYCLES) ||
	       strstr(evsel__name(evsel), "cycles");
}

static bool is_cpu_event(struct loader *loader, struct evsel *evsel)
{
	const struct perf_event_attr *attr = &evsel->core.attr;
	u64 ns = 0;

	if (evsel == loader->cpu_event)
		return true;
	if (!samples_time(evsel))
		return false;

	/* A hybrid machine has one for each kind of core. */
	if (loader->cpu_event)
		return attr->type != PERF_TYPE_SOFTWARE &&
		       loader->cpu_event->core.attr.type != PERF_TYPE_SOFTWARE;

	if (attr->freq && attr->sample_freq)
		ns = NSEC_PER_SEC / attr->sample_freq;
	else if (evsel__is_clock(evsel))
		ns = attr->sample_period;
	if (ns)
		loader->model->sample_ns = clamp(ns, (u64)NSEC_PER_USEC, (u64)NSEC_PER_SEC);

	loader->cpu_event = evsel;
	return true;
}

/* A clock may slow down in the course of a recording. */
static void note_period(struct loader *loader, const struct perf_sample *sample)
{
	struct waits_model *model = loader->model;
	u64 last = waits_model__sample_ns(model, WAITS_END_OF_TIME);

	if (evsel__is_clock(sample->evsel) && sample->period > last &&
	    sample->period <= NSEC_PER_SEC && model->nr_periods < WAITS_MAX_PERIODS)
		model->periods[model->nr_periods++] = (struct waits_period){
			min(loader->last_running, WAITS_END_OF_TIME - 1), sample->period,
		};
	loader->last_running = sample->time;
	model->omissions.running_ns += waits_model__sample_ns(model, WAITS_END_OF_TIME);
}

static int process_sample(const struct perf_tool *tool, union perf_event *event __maybe_unused,
			  struct perf_sample *sample, struct machine *machine)
{
	struct waits_sample new = { .time = sample->time, .pid = sample->pid, .tid = sample->tid };
	struct loader *loader = loader_of(tool);
	struct off_cpu_wake wake;
	struct thread *thread;
	bool is_sleep, is_waker;
	u64 stack_id = 0;
	int err = 0;

	is_sleep = off_cpu_sample__wake(sample, &wake);
	is_waker = !is_sleep && off_cpu_sample__stack_id(sample, &stack_id);
	if (!is_sleep && !is_waker && (!sample->tid || !is_cpu_event(loader, sample->evsel)))
		return 0;

	if (!is_sleep && !is_waker)
		note_period(loader, sample);

	thread = machine__findnew_thread(machine, sample->pid, sample->tid);
	if (!thread)
		return -ENOMEM;

	new.stack = waits_resolver__stack(&loader->resolver, thread, sample,
					  is_sleep ? waits_need__of_call(&wake) : WAITS_NEED_OTHER);
	new.length_us = to_us(sample->has_wait_length ? sample->wait_length : 0);
	if (is_sleep)
		err = add_sleep(loader, &new, thread, &wake, machine);
	else if (is_waker)
		err = add_waker(loader, &new, stack_id);
	else if (new.stack)
		err = waits_model__add_sample(loader->model, &new);

	thread__put(thread);
	return err;
}

static int add_name(struct loader *loader, struct waits_sample new, const char *text)
{
	if (text) {
		new.text = waits_pool__text(&loader->model->pool, text);
		if (!new.text)
			return -ENOMEM;
	}
	return waits_model__add_sample(loader->model, &new);
}

static int add_comm(struct loader *loader, struct machine *machine, u32 pid, u32 tid, u64 time)
{
	struct waits_sample new = { .kind = WAITS_SAMPLE_COMM, .pid = pid, .tid = tid };
	struct thread *thread = machine__find_thread(machine, pid, tid);
	int err = 0;

	new.time = time == -1ULL ? 0 : time;
	if (thread && thread__comm_set(thread) && *thread__comm_str(thread))
		err = add_name(loader, new, thread__comm_str(thread));

	thread__put(thread);
	return err;
}

static int process_comm(const struct perf_tool *tool, union perf_event *event,
			struct perf_sample *sample, struct machine *machine)
{
	struct waits_sample exec = {
		.kind = WAITS_SAMPLE_COMMAND,
		.time = sample->time,
		.pid = event->comm.pid,
		.tid = event->comm.pid,
	};
	int err = perf_event__process_comm(tool, event, sample, machine);

	if (!err && (event->header.misc & PERF_RECORD_MISC_COMM_EXEC) && sample->time &&
	    sample->time != -1ULL)
		err = add_name(loader_of(tool), exec, NULL);

	return err ?: add_comm(loader_of(tool), machine, event->comm.pid, event->comm.tid,
			       sample->time);
}

static int process_fork(const struct perf_tool *tool, union perf_event *event,
			struct perf_sample *sample, struct machine *machine)
{
	return perf_event__process_fork(tool, event, sample, machine) ?:
	       add_comm(loader_of(tool), machine, event->fork.pid, event->fork.tid, sample->time);
}

static int process_exit(const struct perf_tool *tool, union perf_event *event,
			struct perf_sample *sample, struct machine *machine)
{
	struct waits_sample new = {
		.kind = WAITS_SAMPLE_EXIT,
		.time = sample->time,
		.pid = event->fork.pid,
		.tid = event->fork.tid,
	};

	return perf_event__process_exit(tool, event, sample, machine) ?:
	       waits_model__add_sample(loader_of(tool)->model, &new);
}

static int add_step(void *model, const struct off_cpu_step *step)
{
	return waits_model__add_step(model, step);
}

static int add_goroutines(struct loader *loader, const union perf_event *event,
			  struct machine *machine)
{
	const struct perf_record_event_update_goroutines *raw = &event->event_update.goroutines;
	int nr = goroutines__nr_frames(event);
	struct waits_sighting new;

	if (nr <= 0)
		return nr;
	if (raw->period > raw->time || raw->time >= WAITS_END_OF_TIME || raw->count > UINT32_MAX)
		return -EFAULT;

	new = (struct waits_sighting){
		.span = { raw->time - raw->period, raw->time },
		.stack = waits_resolver__goroutine(&loader->resolver, machine, raw->frames, nr),
		.pid = raw->pid,
		.count = raw->count,
		.flags = raw->flags,
	};
	return new.stack ? waits_model__add_sighting(loader->model, &new) : 0;
}

static int process_update(const struct perf_tool *tool, union perf_event *event,
			  struct evlist **evlist)
{
	struct loader *loader = loader_of(tool);
	struct off_cpu_command command;
	int err = off_cpu_steps__for_each(event, add_step, loader->model) ?:
		  add_goroutines(loader, event, loader->machine);

	if (err == -EFAULT)
		loader->model->nr_damaged++;
	else if (err)
		return err;

	if (off_cpu_command__parse(event, &command) == 1 && *command.text) {
		struct waits_sample new = {
			.kind = WAITS_SAMPLE_COMMAND,
			.time = command.time,
			.pid = command.pid,
			.tid = command.pid,
		};

		return add_name(loader, new, command.text);
	}
	return perf_event__process_event_update(tool, event, evlist);
}

/* A file that was recorded without --unwind has stack dumps, which are unwound here. */
static void prepare_unwinding(struct evlist *evlist)
{
	callchain_param_setup(__evlist__combined_sample_type(evlist),
			      perf_session__e_machine(evlist__session(evlist), /*e_flags=*/NULL));
}

static int process_attr(const struct perf_tool *tool, union perf_event *event,
			struct evlist **evlist)
{
	int err = perf_event__process_attr(tool, event, evlist);

	if (!err)
		prepare_unwinding(*evlist);
	return err;
}

static void init_tool(struct perf_tool *tool, bool steps_only)
{
	perf_tool__init(tool, /*ordered_events=*/true);
	if (!steps_only) {
		tool->sample = process_sample;
		tool->mmap = perf_event__process_mmap;
		tool->mmap2 = perf_event__process_mmap2;
	}
	tool->comm = process_comm;
	tool->fork = process_fork;
	tool->exit = process_exit;
	tool->event_update = process_update;
	tool->attr = process_attr;
	tool->namespaces = perf_event__process_namespaces;
	tool->build_id = perf_event__process_build_id;
	tool->id_index = perf_event__process_id_index;
	tool->feature = perf_event__process_feature;
#ifdef HAVE_LIBTRACEEVENT
	tool->tracing_data = perf_event__process_tracing_data;
#endif
	tool->ordering_requires_timestamps = true;
	tool->merge_deferred_callchains = true;
}

static int parse_times(struct waits_input *input, const struct waits_model *model,
		       struct perf_session *session)
{
	u64 first = model->windows[0].start, last = model->windows[model->nr_windows - 1].end;
	struct perf_time_interval *ranges;
	int room, nr, err;

	/* Percentages are of the time for which waits were recorded. */
	evlist__set_first_sample_time(session->evlist, waits_model__event_time(model, first));
	evlist__set_last_sample_time(session->evlist, waits_model__event_time(model, last));

	err = perf_time__parse_for_ranges(input->time, session, &ranges, &room, &nr);
	if (err) {
		pr_err("Give --time as START,END in seconds, or as in 10%%-50%%.\n");
		return err;
	}

	input->times = calloc(nr + 1, sizeof(*input->times));
	for (int i = 0; input->times && i < nr; i++)
		input->times[input->nr_times++] = (struct waits_span){
			waits_model__step_time(model, ranges[i].start),
			/* An end before the recording can convert to 0, but it is still an end. */
			ranges[i].end ? waits_model__step_time(model, ranges[i].end) ?: 1 :
					WAITS_END_OF_TIME,
		};

	free(ranges);
	return input->times ? 0 : -ENOMEM;
}

static void note_omissions(struct waits_omissions *omissions, struct perf_session *session)
{
	const struct events_stats *stats = evlist__stats(session->evlist);
	struct perf_env *env = perf_session__env(session);
	bool unwound = !(__evlist__combined_sample_type(session->evlist) & PERF_SAMPLE_STACK_USER);

	omissions->misses = session->off_cpu_misses;
	omissions->nr_samples = stats->nr_events[PERF_RECORD_SAMPLE];
	omissions->nr_lost_records = stats->total_lost;
	omissions->nr_cpus = env->nr_cpus_online;
	for (int end = STACK_END__WHOLE + 1; end < STACK_END__NR; end++)
		omissions->remedies[end] = stack_end__remedy(end, env, unwound);
}

static int read_session(struct loader *loader, struct perf_session *session,
			struct waits_input *input)
{
	struct waits_model *model = loader->model;
	int err;

	if (symbol__init(perf_session__env(session)) < 0)
		return -EINVAL;

	prepare_unwinding(session->evlist);
	err = perf_session__process_events(session);
	if (err) {
		/* Those two are not the file's fault, and are reported elsewhere. */
		if (err != -ENOMEM && err != -ENOSPC)
			pr_err("Failed to read %s. Record it again.\n", input->path);
		return err;
	}

	note_omissions(&model->omissions, session);
	model->nr_lost = session->off_cpu_misses.of[OFF_CPU_MISS_STEP].count;
	err = waits_model__finish(model);
	if (err == -ENODATA && model->nr_steps)
		pr_err("No thread was recorded in %s. Choose a target that has some.\n",
		       input->path);
	else if (err == -ENODATA)
		pr_err("%s does not say who waited for whom. Record with perf waits record.\n",
		       input->path);

	return err ?: input->time ? parse_times(input, model, session) : 0;
}

/* Fill in and finish @model. Prints a message for any error other than -ENOMEM. */
int waits_model__load(struct waits_model *model, struct waits_input *input)
{
	struct perf_data data = {
		.path = input->path,
		.mode = PERF_DATA_MODE_READ,
		.force = input->force,
	};
	struct loader loader = { .model = model };
	enum rlimit_action nofile = NO_CHANGE;
	struct perf_session *session;
	int err;

	verbose = max(verbose, input->verbose - 1);
	model->omissions.list_all = input->verbose > 0;

	/* Otherwise libdw sends build ids to $DEBUGINFOD_URLS, and waits in silence. */
	perf_debuginfod_setup(&input->debuginfod);

	/* Each file with debug information stays open. */
	rlimit__increase_nofile(&nofile);

	symbol_conf.use_callchain = true;
	/* A thread can wait after its EXIT record. */
	symbol_conf.keep_exited_threads = true;
	callchain_param.order = ORDER_CALLEE;
	/* The directory tells the headers of a library from those of the program. */
	srcline_full_filename = true;
	init_tool(&loader.tool, input->steps_only);
	loader.tool.omissions = input->omissions;
	symbol_conf.quiet_if_replaced = input->omissions == PERF_OMISSIONS_NONE;

	session = perf_session__new(&data, &loader.tool);
	if (IS_ERR(session))
		return PTR_ERR(session);

	loader.machine = &session->machines.host;
	waits_pool__init(&loader.wakers);
	err = waits_resolver__init(&loader.resolver, &model->pool) ?:
	      read_session(&loader, session, input);

	waits_resolver__exit(&loader.resolver);
	waits_pool__exit(&loader.wakers);
	perf_session__delete(session);
	return err;
}
