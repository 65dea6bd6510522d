// SPDX-License-Identifier: GPL-2.0
/* For a wait that is not over, write the sample that its task would take on waking. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <perf/cpumap.h>

#include "bpf_off_cpu.h"
#include "bpf_skel/off_cpu.skel.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "sample.h"
#include "synthetic-events.h"
#include "user-data.h"

#define MAX_EVENT_SIZE	(PERF_SAMPLE_MAX_SIZE - sizeof(u64))

/* See off_cpu_sample.c. The trailer follows the frames in use. */
struct raw_data {
	u32 pid;
	u32 tid;
	u64 period;
	u64 nr;
	u64 ips[2 + OFF_CPU_MAX_FRAMES + sizeof(struct off_cpu_trailer) / sizeof(u64) + 1];
};

struct scratch {
	struct raw_data raw;
	u64 regs[64];
	u64 callchain[1 + OFF_CPU_MAX_FRAMES];
	u64 event[PERF_SAMPLE_MAX_SIZE / sizeof(u64)];
};

static void add_frames(struct raw_data *raw, u64 context, const unsigned long long *frames, u32 nr)
{
	raw->ips[raw->nr++] = context;
	memcpy(&raw->ips[raw->nr], frames, nr * sizeof(u64));
	raw->nr += nr;
}

static void set_raw_data(struct off_cpu_window *window, struct perf_sample *sample,
			 struct raw_data *raw, u32 nr_user)
{
	const struct off_cpu_open_wait *wait = &window->skel->bss->open_wait;
	u32 max = window->skel->bss->max_frames;
	/* Readers take the first frame for the ip, so there has to be one. */
	u32 nr_kernel = wait->nr_kernel_frames ?: 1;

	raw->pid = wait->pid;
	raw->tid = wait->tid;
	raw->period = wait->period;

	nr_user = min(nr_user, max - nr_kernel);
	window->cut_chains += nr_kernel + nr_user == max;

	add_frames(raw, PERF_CONTEXT_KERNEL, wait->kernel_frames, nr_kernel);
	if (nr_user)
		add_frames(raw, PERF_CONTEXT_USER, wait->user_frames, nr_user);
	memcpy(&raw->ips[raw->nr], &wait->trailer, sizeof(wait->trailer));

	/* With its size, raw data fills whole words. */
	sample->raw_data = raw;
	sample->raw_size = offsetof(struct raw_data, ips) + raw->nr * sizeof(u64) +
			   sizeof(wait->trailer) + sizeof(u32);
}

/* Registers that are not saved on entry to the kernel read as 0. */
static void pick_regs(u64 *regs, const struct off_cpu_open_wait *wait, u64 mask)
{
	for (unsigned int reg = 0; reg < 64; reg++) {
		if (mask & (1ULL << reg))
			*regs++ = reg < OFF_CPU_NR_REGS ? wait->regs[reg] : 0;
	}
}

static size_t sample_size(const struct perf_sample *sample)
{
	return perf_event__sample_event_size(sample, sample->evsel->core.attr.sample_type,
					     /*read_format=*/0, /*branch_sample_type=*/0);
}

/* Call this last: the dump gets what room is left. */
static void set_user_stack(struct off_cpu_window *window, struct perf_sample *sample)
{
	const struct off_cpu_open_wait *wait = &window->skel->bss->open_wait;
	u64 room = MAX_EVENT_SIZE - sample_size(sample) - sizeof(u64);

	if (!(sample->evsel->core.attr.sample_type & PERF_SAMPLE_STACK_USER))
		return;

	sample->user_stack.data = window->stack;
	sample->user_stack.size = round_down(min_t(u64, wait->stack_size, room), sizeof(u64));
	window->cut_dumps += wait->stack_cut || wait->stack_size > room;
}

static int write_sample(struct off_cpu_window *window, struct perf_sample *sample,
			union perf_event *event)
{
	int err;

	event->header.type = PERF_RECORD_SAMPLE;
	event->header.misc = sample->misc;
	event->header.size = sample_size(sample);

	err = perf_event__synthesize_sample(event, sample->evsel->core.attr.sample_type,
					    /*read_format=*/0, /*branch_sample_type=*/0, sample);
	return err ?: window->writer.write(window->writer.arg, event);
}

static u64 id_on_cpu(const struct evsel *evsel, u32 cpu)
{
	int idx = perf_cpu_map__idx(evsel->core.cpus, (struct perf_cpu){ .cpu = cpu });

	if (!evsel->core.ids)
		return 0;

	return evsel->core.id[idx > 0 && (u32)idx < evsel->core.ids ? idx : 0];
}

/* Write the records that @evsel would get if the task of @sample left the kernel now. */
static int write_user_data(struct off_cpu_window *window, struct evsel *evsel,
			   struct perf_sample sample, struct scratch *scratch)
{
	const struct off_cpu_open_wait *wait = &window->skel->bss->open_wait;
	const struct perf_event_attr *attr = &evsel->core.attr;
	struct user_data data = {
		.id = sample.user_data_id,
		.callchain = (struct ip_callchain *)scratch->callchain,
		.regs = scratch->regs,
		.regs_abi = wait->regs_abi,
		.regs_mask = attr->sample_regs_user,
		.stack = window->stack,
		.stack_size = min(wait->stack_size, attr->sample_stack_user),
	};

	if ((attr->sample_type & PERF_SAMPLE_STACK_USER) &&
	    (wait->stack_cut || data.stack_size < wait->stack_size))
		data.flags = PERF_USER_DATA_TRUNCATED;

	data.callchain->nr = wait->nr_user_frames;
	memcpy(data.callchain->ips, wait->user_frames, wait->nr_user_frames * sizeof(u64));
	pick_regs(scratch->regs, wait, data.regs_mask);

	sample.evsel = evsel;
	sample.id = id_on_cpu(evsel, wait->cpu);
	return user_data__write(&data, &sample, (union perf_event *)scratch->event,
				window->writer.write, window->writer.arg);
}

/* Complete @sample if it is deferred, and the task's earlier samples from this kernel entry. */
static int write_all_user_data(struct off_cpu_window *window, const struct perf_sample *sample,
			       struct scratch *scratch)
{
	const struct off_cpu_open_wait *wait = &window->skel->bss->open_wait;
	struct evlist *evlist = window->evsel->evlist;
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		bool owed = evsel == window->evsel;
		int err;

		for (int i = 0; wait->user_data_id && i < OFF_CPU_OWED_EVENTS; i++)
			owed |= evlist__id2evsel_strict(evlist, wait->owed_events[i]) == evsel;

		if (!owed || !evsel->core.attr.user_data)
			continue;

		err = write_user_data(window, evsel, *sample, scratch);
		if (err)
			return err;
	}
	return 0;
}

/* The upper half of the kernel's ids is odd. */
static u64 user_data_id(struct off_cpu_window *window)
{
	return window->skel->bss->open_wait.user_data_id ?: ++window->nr_own_ids << 33;
}

/* Write the wait that the iterator has stopped at. Returns 0 or a negative error. */
int off_cpu_open_wait__write(struct off_cpu_window *window, u64 time)
{
	const struct off_cpu_open_wait *wait = &window->skel->bss->open_wait;
	struct scratch *scratch = malloc(sizeof(*scratch));
	struct evsel *evsel = window->evsel;
	struct ip_callchain no_frames = {};
	struct regs_dump regs = {
		.abi = wait->regs_abi,
		.mask = evsel->core.attr.sample_regs_user,
	};
	/* It owns none of what it points to, so there is no perf_sample__exit(). */
	struct perf_sample sample = {
		.evsel = evsel,
		.misc = PERF_RECORD_MISC_KERNEL,
		.id = id_on_cpu(evsel, wait->cpu),
		.ip = wait->kernel_frames[0],
		.pid = wait->pid,
		.tid = wait->tid,
		.time = time,
		.cpu = wait->cpu,
		.period = wait->period,
		.cgroup = wait->trailer.cgroup,
		.callchain = &no_frames,
		.user_regs = &regs,
	};
	int err;

	if (!scratch)
		return -ENOMEM;

	memset(&scratch->raw, 0, sizeof(scratch->raw));
	set_raw_data(window, &sample, &scratch->raw,
		     window->skel->bss->walk_user_stack ? wait->nr_user_frames : 0);

	if (wait->regs_abi)
		sample.user_data_id = user_data_id(window);

	if (sample.user_data_id && evsel->core.attr.user_data) {
		sample.misc |= PERF_RECORD_MISC_USER_DATA;
		sample.user_regs = NULL;
	} else {
		regs.regs = scratch->regs;
		pick_regs(regs.regs, wait, regs.mask);
		set_user_stack(window, &sample);
	}

	err = write_sample(window, &sample, (union perf_event *)scratch->event);
	if (!err && sample.user_data_id)
		err = write_all_user_data(window, &sample, scratch);

	free(scratch);
	return err;
}
