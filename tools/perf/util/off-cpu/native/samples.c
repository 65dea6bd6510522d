// SPDX-License-Identifier: GPL-2.0
/*
 * Write the samples. The kernel chooses the waits, in proportion to their time. But its periods
 * are shared by all threads, so the weights are made here: a sample of a short wait takes the
 * time of those that its thread has had at that site since the last. Each thread's total is then
 * exact. What is left at the end is written with the stack of an earlier sample, its example.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/log2.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "off-cpu/format/site.h"
#include "off-cpu/native/native.h"
#include "off-cpu/recorder.h"
#include "user-data/record.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/record.h"
#include "util/sample.h"
#include "util/synthetic-events.h"

#define MAX_EVENT_SIZE		(PERF_SAMPLE_MAX_SIZE - sizeof(u64))
#define MAX_EXAMPLE_BYTES	(128 << 20)

/* Another event's record of an exit or an exec can be earlier than ours, but not by this much. */
#define EARLIER_NS		NSEC_PER_MSEC

struct native_sample {
	struct off_cpu_payload payload;
	struct off_cpu_wake wake;
	bool has_wake;
	u64 time, ip, id, user_data_id;
	u32 cpu;
};

struct native_example {
	size_t size;
	struct native_sample sample;
	struct native_user user;
	u64 words[];
};

struct native_scratch {
	/* A deferred sample is held until its user data comes, which is most often next. */
	struct native_wait held_wait;
	struct native_sample held;
	bool holds;

	__u64 payload[OFF_CPU_PAYLOAD_WORDS(1 + PERF_USER_DATA_MAX_FRAMES) + OFF_CPU_WAKE_WORDS];
	u64 callchain[1 + PERF_USER_DATA_MAX_FRAMES];
	u64 event[PERF_SAMPLE_MAX_SIZE / sizeof(u64)];
};

int native_samples__init(struct native *native)
{
	native->scratch = zalloc(sizeof(*native->scratch));
	return native->scratch ? 0 : -ENOMEM;
}

static void set_payload(struct native *native, struct perf_sample *sample,
			const struct native_sample *own, const struct native_user *user)
{
	__u64 *words = native->scratch->payload, *ips = off_cpu_payload__ips(words);
	u64 nr = own->user_data_id ? 0 : min_t(u64, user->nr_frames, PERF_USER_DATA_MAX_FRAMES);
	size_t size;

	if (nr) {
		native->misses.of[OFF_CPU_MISS_CUT_FRAMES].count += nr >= native->misses.max_frames;
		ips[0] = PERF_CONTEXT_USER;
		memcpy(ips + 1, user->frames, nr++ * sizeof(*ips));
	}

	size = off_cpu_payload__build(words, nr, &own->payload);
	if (own->has_wake)
		size = off_cpu_payload__add_wake(words, size, &own->wake);
	off_cpu_sample__set_payload(sample, words, size);
}

/* Unless @own has an id for its user data, it gets as much of @user as fits. */
static void write_sample(struct native *native, const struct native_sample *own,
			 const struct native_user *user)
{
	struct evsel *evsel = native->off_cpu->evsel;
	u64 type = evsel->core.attr.sample_type, room;
	struct ip_callchain no_frames = {};
	struct regs_dump regs = {
		.abi = user->regs ? user->regs_abi : PERF_SAMPLE_REGS_ABI_NONE,
		.mask = evsel->core.attr.sample_regs_user,
		.regs = (u64 *)user->regs,
	};
	/* The sample owns nothing that it points to, so it needs no perf_sample__exit(). */
	struct perf_sample sample = {
		.evsel = evsel,
		.misc = PERF_RECORD_MISC_USER |
			(own->user_data_id ? PERF_RECORD_MISC_USER_DATA : 0),
		.id = own->id ?: evsel->core.id[0],
		.ip = own->ip,
		.pid = own->payload.pid,
		.tid = own->payload.tid,
		.time = own->time - native->clock_offset,
		.cpu = own->cpu,
		.period = own->payload.period,
		.cgroup = own->payload.cgroup,
		.callchain = &no_frames,
		.user_regs = own->user_data_id ? NULL : &regs,
		.user_data_id = own->user_data_id,
	};

	set_payload(native, &sample, own, user);
	if (!own->user_data_id && (type & PERF_SAMPLE_STACK_USER)) {
		room = MAX_EVENT_SIZE - sizeof(u64) -
		       perf_event__sample_event_size(&sample, type, /*read_format=*/0,
						     /*branch_sample_type=*/0);
		sample.user_stack.data = (char *)user->stack;
		sample.user_stack.size = round_down(min(user->stack_size, room), sizeof(u64));
	}

	native->misses.of[OFF_CPU_MISS_UNPRIVILEGED].count++;
	native__check(native, off_cpu__write_sample(native->off_cpu, &sample,
						    (union perf_event *)native->scratch->event));
}

static void free_example(struct native *native, struct native_example *example)
{
	native->example_bytes -= example ? example->size : 0;
	free(example);
}

static const void *keep(u64 **to, const void *from, size_t size)
{
	void *copy = *to;

	*to += DIV_ROUND_UP(size, sizeof(u64));
	return from ? memcpy(copy, from, size) : NULL;
}

static void keep_example(struct native *native, struct native_site *site,
			 const struct native_sample *own, const struct native_user *user)
{
	size_t regs = hweight64(native->file_attr.sample_regs_user) * sizeof(u64);
	size_t frames = user->nr_frames * sizeof(u64);
	size_t size = sizeof(*site->example) + regs + frames + user->stack_size;
	struct native_example *example;
	u64 *next;

	/* To replace it ever more rarely keeps the cost down, and the latest is a fair pick. */
	if (!is_power_of_2(++site->nr_samples) && site->example)
		return;

	example = native->example_bytes + size <= MAX_EXAMPLE_BYTES ? malloc(size) : NULL;
	if (!example)
		return;

	*example = (struct native_example){ size, *own, *user };
	next = example->words;
	example->user.regs = keep(&next, user->regs, regs);
	example->user.frames = keep(&next, user->frames, frames);
	example->user.stack = keep(&next, user->stack, user->stack_size);

	native->example_bytes += size;
	free_example(native, site->example);
	site->example = example;
}

static struct native_site *account_of(struct native *native, const struct native_wait *wait)
{
	return native__site(native, wait->thread,
			    off_cpu_site__of_length(wait->site, wait->end - wait->start));
}

void native__skip_wait(struct native *native, const struct native_wait *wait)
{
	struct native_site *site = account_of(native, wait);
	u64 length = wait->end - wait->start;

	native->misses.of[OFF_CPU_MISS_SKIPPED].count++;
	native->misses.of[OFF_CPU_MISS_SKIPPED].ns += length;
	if (site) {
		site->carried += length;
		native_site__count_length(site, length);
	}
}

static void describe_wake(struct off_cpu_wake *wake, const struct native_wait *wait)
{
	const struct native_thread *thread = wait->thread, *waker = wait->waker;

	*wake = (struct off_cpu_wake){
		.cause = wait->cause,
		.delay = wait->end - wait->woken,
		.site = wait->site,
		.step = wait->step ?: (u64)thread->serial << 32,
		.waker.pid = waker ? waker->pid : 0,
		.waker.tid = waker ? waker->tid : 0,
	};

	if (waker && thread->woke_pid == waker->pid && thread->woke_at < wait->woken)
		wake->asked = wait->woken - thread->woke_at;
	if ((wait->call.wait.flags & PERF_WAIT_KILLED) && wait->cause != OFF_CPU_CAUSE_UNFINISHED)
		wake->hints |= OFF_CPU_HINT_KILLED;
	if (wait->call.wait.cause == PERF_WAKE_KTHREAD && wait->cause == OFF_CPU_CAUSE_OUTSIDE)
		wake->hints |= OFF_CPU_HINT_KTHREAD;
}

static void describe(struct native *native, struct native_sample *own,
		     const struct native_wait *wait, u64 weight)
{
	u64 length = wait->end - wait->start;

	*own = (struct native_sample){
		.payload = {
			.version = OFF_CPU_PAYLOAD_VERSION,
			.pid = wait->thread->pid,
			.tid = wait->thread->tid,
			.period = weight,
			.state = wait->state,
			.runnable = off_cpu_runnable__scale(wait->end - wait->woken, length,
							    weight),
			.length = length,
			.flags = wait->flags | (weight == length ? 0 : OFF_CPU_WEIGHTED),
		},
		.has_wake = native->off_cpu->opts->off_cpu_wakers,
		.time = wait->end,
		.ip = wait->call.wait.ip,
	};
	describe_wake(&own->wake, wait);
}

/* Write the sample that is held. @user is NULL if its user data has not come. */
static void write_held(struct native *native, const struct native_user *user)
{
	struct native_wait *wait = &native->scratch->held_wait;
	struct native_sample *own = &native->scratch->held;
	struct native_site *site = user ? account_of(native, wait) : NULL;
	struct native_user none = {};

	native->scratch->holds = false;
	if (own->has_wake)
		native__name_object(native, wait, user ?: &none, /*goes_on=*/false, &own->wake);
	if (site)
		keep_example(native, site, own, user);
	write_sample(native, own, user ?: &none);
}

void native__flush_sample(struct native *native)
{
	if (native->scratch->holds)
		write_held(native, /*user=*/NULL);
}

void native__take_sample(struct native *native, const struct native_wait *wait,
			 struct perf_sample *sample)
{
	const struct ip_callchain *chain = sample->callchain;
	struct native_sample *own = &native->scratch->held;
	u64 weight = wait->end - wait->start;
	struct native_user user = {};
	struct native_site *site;

	native__flush_sample(native);
	site = sample->period == wait->call.wait.length ? NULL : account_of(native, wait);
	if (site) {
		weight += site->carried;
		site->carried = 0;
	}

	describe(native, own, wait, weight);
	own->payload.cgroup = sample->cgroup;
	own->id = sample->id;
	own->cpu = sample->cpu;
	own->user_data_id = sample->user_data_id;
	native->scratch->held_wait = *wait;
	native->scratch->holds = true;
	if (own->user_data_id) {
		wait->thread->user_data_id = own->user_data_id;
		return;
	}

	/* The first entry is PERF_CONTEXT_USER. */
	if (chain && chain->nr > 1) {
		user.frames = (const u64 *)chain->ips + 1;
		user.nr_frames = chain->nr - 1;
	}
	if (sample->user_regs && sample->user_regs->abi) {
		user.regs = sample->user_regs->regs;
		user.regs_abi = sample->user_regs->abi;
	}
	user.stack = sample->user_stack.data;
	user.stack_size = sample->user_stack.size;
	write_held(native, &user);
}

void native__take_user_data(struct native *native, struct native_thread *thread,
			    union perf_event *event)
{
	const struct off_cpu_writer *writer = &native->off_cpu->writer;
	struct native_scratch *scratch = native->scratch;
	struct user_data data;

	if (event->user_data.id != thread->user_data_id)
		return;

	if (scratch->holds && scratch->held_wait.thread == thread &&
	    !user_data__parse(&data, native->kernel_evsel, event) && !data.stack_offset)
		write_held(native, &(struct native_user){
			.frames = data.callchain ? (const u64 *)data.callchain->ips : NULL,
			.nr_frames = data.callchain ? data.callchain->nr : 0,
			.regs = data.regs,
			.regs_abi = data.regs_abi,
			.stack = data.stack,
			.stack_size = data.stack_size,
			.flags = data.flags,
		});

	native__check(native, writer->write(writer->arg, event));
}

/* Write the records that @evsel would get if the thread of @own left the kernel now. */
static void write_user_data(struct native *native, struct evsel *evsel,
			    const struct native_sample *own, const struct native_user *user, u64 id)
{
	const struct off_cpu_writer *writer = &native->off_cpu->writer;
	const struct perf_event_attr *attr = &evsel->core.attr;
	struct ip_callchain *chain = (void *)native->scratch->callchain;
	struct user_data data = {
		.id = id,
		.callchain = chain,
		.regs = user->regs,
		.regs_abi = user->regs_abi,
		.regs_mask = attr->sample_regs_user,
		.stack = user->stack,
		.stack_size = min_t(u64, user->stack_size, attr->sample_stack_user),
	};
	struct perf_sample sample = {
		.evsel = evsel,
		.id = evsel->core.id[0],
		.pid = own->payload.pid,
		.tid = own->payload.tid,
		.time = own->time - native->clock_offset,
	};

	if ((attr->sample_type & PERF_SAMPLE_STACK_USER) &&
	    (user->flags || data.stack_size < user->stack_size))
		data.flags = PERF_USER_DATA_TRUNCATED;

	chain->nr = user->nr_frames;
	if (user->nr_frames)
		memcpy(chain->ips, user->frames, user->nr_frames * sizeof(u64));
	native__check(native, user_data__write(&data, &sample, (void *)native->scratch->event,
					       writer->write, writer->arg));
}

void native__write_unfinished(struct native *native, const struct native_wait *wait,
			      const struct native_status *status)
{
	struct evsel *own_evsel = native->off_cpu->evsel, *evsel;
	const struct perf_event_attr *attr = &own_evsel->core.attr;
	const struct native_user *user = &status->user;
	struct native_site *site = account_of(native, wait);
	u64 id = status->user_data_id;
	struct native_sample own;

	describe(native, &own, wait, wait->end - wait->start);
	if (own.has_wake)
		native__name_object(native, wait, user, wait->cause == OFF_CPU_CAUSE_UNFINISHED,
				    &own.wake);
	if (site && !site->example && user->stack_size)
		keep_example(native, site, &own, user);

	if (user->regs && !user->stack_size)
		native->misses.of[OFF_CPU_MISS_STACKLESS_UNFINISHED].count++;
	else if (user->flags && (attr->sample_type & PERF_SAMPLE_STACK_USER))
		native->misses.of[OFF_CPU_MISS_CUT_DUMP].count++;

	/* If no sample has given this kernel entry an id, use one from the range for tools. */
	if (!id) {
		id = native->last_tool_id % PERF_USER_DATA_MAX_TOOL_ID + 1;
		native->last_tool_id = id;
	}
	if (user->regs && attr->user_data)
		own.user_data_id = id;
	write_sample(native, &own, user);

	/* Earlier samples of this entry may be of any event. */
	evlist__for_each_entry(own_evsel->evlist, evsel) {
		if (user->regs && evsel->core.attr.user_data &&
		    !(evsel->core.attr.sample_regs_user ^ attr->sample_regs_user) &&
		    (evsel == own_evsel || status->user_data_id))
			write_user_data(native, evsel, &own, user, id);
	}
}

static void write_remainder(struct native *native, struct native_thread *thread,
			    struct native_site *site, u64 time)
{
	struct native_example *example = site->example;
	struct native_sample own = {};
	struct native_user none = {};

	/* A short thread may have had no sample. One that has exited before it is a fair pick. */
	if (!example && site->key != OFF_CPU_OTHER_SITES)
		hashmap__find(&thread->process->examples, (long)site->key, &example);

	if (example) {
		own = example->sample;
		own.payload.runnable = off_cpu_runnable__scale(own.payload.runnable,
							       own.payload.period, site->carried);
		own.wake.step = (u64)thread->serial << 32;
		own.wake.hints &= ~OFF_CPU_HINT_KILLED;
		own.wake.object.owner = 0;
		own.user_data_id = 0;
	} else {
		own.payload.version = OFF_CPU_PAYLOAD_VERSION;
		own.payload.state = site_state(site->key);
		own.payload.runnable = OFF_CPU_NO_RUNNABLE;
		native->misses.of[OFF_CPU_MISS_STACKLESS_REMAINDER].count++;
		native->misses.of[OFF_CPU_MISS_STACKLESS_REMAINDER].ns += site->carried;
	}

	own.payload.pid = thread->pid;
	own.payload.tid = thread->tid;
	own.payload.period = site->carried;
	own.payload.length = 0;
	own.payload.flags = OFF_CPU_WEIGHTED | OFF_CPU_REMAINDER;
	if (example && (example->user.flags & PERF_USER_DATA_MORE))
		own.payload.flags |= OFF_CPU_SHORTENED;
	own.time = time;
	write_sample(native, &own, example ? &example->user : &none);
	site->carried = 0;
}

/* Write the time that @thread still carries, while it has the mappings of before @time. */
void native__write_remainders(struct native *native, struct native_thread *thread, u64 time)
{
	native__flush_sample(native);
	time = max_t(u64, time - EARLIER_NS, thread->counted_until);
	time = max(time, native->read_until);

	for (size_t i = 0; i < thread->nr_sites; i++) {
		native__write_lengths(native, thread, &thread->sites[i]);
		if (thread->sites[i].carried)
			write_remainder(native, thread, &thread->sites[i], time);
	}
}

/* With @bequeath, the examples go to the thread's process. */
void native__drop_sites(struct native *native, struct native_thread *thread, bool bequeath)
{
	for (size_t i = 0; i < thread->nr_sites; i++) {
		struct native_example *example = thread->sites[i].example, *old = NULL;

		if (example && bequeath &&
		    !hashmap__set(&thread->process->examples, (long)thread->sites[i].key, example,
				  (long *)NULL, &old))
			example = old;
		free_example(native, example);
	}

	zfree(&thread->sites);
	thread->nr_sites = 0;
	thread->sites_room = 0;
}

void native__drop_examples(struct native *native, struct native_process *process)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry(&process->examples, entry, bucket)
		free_example(native, entry->pvalue);
	hashmap__clear(&process->examples);
}
