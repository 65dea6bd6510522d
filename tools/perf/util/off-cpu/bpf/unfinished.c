// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/bpf/unfinished.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <bpf/libbpf.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "off-cpu/recorder.h"
#include "user-data/record.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/record.h"
#include "util/sample.h"
#include "util/synthetic-events.h"

#define MAX_EVENT_SIZE	(PERF_SAMPLE_MAX_SIZE - sizeof(u64))

struct unfinished_scratch {
	__u64 payload[OFF_CPU_PAYLOAD_WORDS(2 + OFF_CPU_MAX_FRAMES) + OFF_CPU_WAKE_WORDS];
	u64 regs[OFF_CPU_MAX_REGS];
	u64 callchain[1 + OFF_CPU_MAX_FRAMES];
	u64 event[PERF_SAMPLE_MAX_SIZE / sizeof(u64)];
};

/* Returns 0 or a negative error. */
int off_cpu_unfinished__init(struct off_cpu_unfinished *unfinished, struct bpf_map *stack_map)
{
	size_t room = (size_t)bpf_map__max_entries(stack_map) * OFF_CPU_STACK_PIECE;
	void *stack = mmap(NULL, room, PROT_READ, MAP_SHARED, bpf_map__fd(stack_map), 0);

	if (stack == MAP_FAILED)
		return -errno;

	unfinished->stack = stack;
	unfinished->stack_room = room;
	unfinished->scratch = malloc(sizeof(*unfinished->scratch));
	return unfinished->scratch ? 0 : -ENOMEM;
}

void off_cpu_unfinished__exit(struct off_cpu_unfinished *unfinished)
{
	if (unfinished->stack)
		munmap(unfinished->stack, unfinished->stack_room);
	zfree(&unfinished->scratch);
}

/* Returns the number of callchain entries that it has added. */
static u32 add_frames(__u64 *ips, u64 context, const __u64 *frames, u32 nr)
{
	if (!nr)
		return 0;

	ips[0] = context;
	memcpy(ips + 1, frames, nr * sizeof(*frames));
	return 1 + nr;
}

static void set_payload(struct off_cpu_unfinished *unfinished, struct perf_sample *sample)
{
	const struct off_cpu_unfinished_wait *wait = unfinished->wait;
	__u64 *words = unfinished->scratch->payload, *ips = off_cpu_payload__ips(words);
	u32 max = unfinished->config->max_frames, nr_user = 0, nr, size;
	/* Readers take the first frame for the ip, so there has to be one. */
	u32 nr_kernel = wait->nr_kernel_frames ?: 1;

	if (unfinished->config->walk_user)
		nr_user = min(wait->nr_user_frames, max - nr_kernel);
	unfinished->cut_chains += nr_kernel + nr_user == max;

	nr = add_frames(ips, PERF_CONTEXT_KERNEL, wait->kernel_frames, nr_kernel);
	nr += add_frames(ips + nr, PERF_CONTEXT_USER, wait->user_frames, nr_user);
	size = off_cpu_payload__build(words, nr, &wait->payload);
	if (unfinished->off_cpu->opts->off_cpu_wakers)
		size = off_cpu_payload__add_wake(words, size, &wait->wake);
	off_cpu_sample__set_payload(sample, words, size);
}

/* Returns the registers in @mask, one after the other. */
static u64 *pick_regs(struct off_cpu_unfinished *unfinished, u64 mask)
{
	off_cpu__pick_regs(unfinished->scratch->regs, mask, unfinished->wait->regs,
			   OFF_CPU_MAX_REGS);
	return unfinished->scratch->regs;
}

/* Call this last: the dump gets what room is left. */
static void set_user_stack(struct off_cpu_unfinished *unfinished, struct perf_sample *sample)
{
	const struct off_cpu_unfinished_wait *wait = unfinished->wait;
	u64 type = sample->evsel->core.attr.sample_type, room;

	if (!(type & PERF_SAMPLE_STACK_USER))
		return;

	room = MAX_EVENT_SIZE - sizeof(u64) -
	       perf_event__sample_event_size(sample, type, /*read_format=*/0,
					     /*branch_sample_type=*/0);
	sample->user_stack.data = unfinished->stack;
	sample->user_stack.size = round_down(min_t(u64, wait->stack_size, room), sizeof(u64));
	unfinished->cut_dumps += wait->stack_cut || wait->stack_size > room;
}

/* Write the records that @evsel would get if the task of @sample left the kernel now. */
static int write_user_data(struct off_cpu_unfinished *unfinished, struct evsel *evsel,
			   struct perf_sample sample)
{
	const struct off_cpu_writer *writer = &unfinished->off_cpu->writer;
	const struct off_cpu_unfinished_wait *wait = unfinished->wait;
	const struct perf_event_attr *attr = &evsel->core.attr;
	struct user_data data = {
		.id = sample.user_data_id,
		.callchain = (struct ip_callchain *)unfinished->scratch->callchain,
		.regs = pick_regs(unfinished, attr->sample_regs_user),
		.regs_abi = wait->regs_abi,
		.regs_mask = attr->sample_regs_user,
		.stack = unfinished->stack,
		.stack_size = min(wait->stack_size, attr->sample_stack_user),
	};

	if ((attr->sample_type & PERF_SAMPLE_STACK_USER) &&
	    (wait->stack_cut || data.stack_size < wait->stack_size))
		data.flags = PERF_USER_DATA_TRUNCATED;

	data.callchain->nr = wait->nr_user_frames;
	memcpy(data.callchain->ips, wait->user_frames, wait->nr_user_frames * sizeof(u64));

	sample.evsel = evsel;
	sample.id = off_cpu__id_on_cpu(evsel, wait->cpu);
	return user_data__write(&data, &sample, (union perf_event *)unfinished->scratch->event,
				writer->write, writer->arg);
}

/* Complete @sample if it is deferred, and the task's earlier samples from this kernel entry. */
static int write_all_user_data(struct off_cpu_unfinished *unfinished,
			       const struct perf_sample *sample)
{
	const struct off_cpu_unfinished_wait *wait = unfinished->wait;
	struct evlist *evlist = sample->evsel->evlist;
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		bool wanted = evsel == sample->evsel;
		int err;

		for (int i = 0; wait->user_data_id && i < OFF_CPU_PENDING_EVENTS; i++)
			wanted |= evlist__id2evsel_strict(evlist, wait->pending_events[i]) == evsel;

		if (!wanted || !evsel->core.attr.user_data)
			continue;

		err = write_user_data(unfinished, evsel, *sample);
		if (err)
			return err;
	}
	return 0;
}

/* If no sample has given this kernel entry an id, use one from the range reserved for tools. */
static u64 user_data_id(struct off_cpu_unfinished *unfinished)
{
	if (unfinished->wait->user_data_id)
		return unfinished->wait->user_data_id;

	unfinished->last_tool_id = unfinished->last_tool_id % PERF_USER_DATA_MAX_TOOL_ID + 1;
	return unfinished->last_tool_id;
}

/* Write the wait that the iterator has stopped at. Returns 0 or a negative error. */
int off_cpu_unfinished__write(struct off_cpu_unfinished *unfinished)
{
	const struct off_cpu_unfinished_wait *wait = unfinished->wait;
	union perf_event *event = (void *)unfinished->scratch->event;
	struct evsel *evsel = unfinished->off_cpu->evsel;
	struct ip_callchain no_frames = {};
	struct regs_dump regs = {
		.abi = wait->regs_abi,
		.mask = evsel->core.attr.sample_regs_user,
		.regs = pick_regs(unfinished, evsel->core.attr.sample_regs_user),
	};
	/* The sample owns nothing that it points to, so it needs no perf_sample__exit(). */
	struct perf_sample sample = {
		.evsel = evsel,
		.misc = PERF_RECORD_MISC_KERNEL,
		.id = off_cpu__id_on_cpu(evsel, wait->cpu),
		.ip = wait->kernel_frames[0],
		.pid = wait->payload.pid,
		.tid = wait->payload.tid,
		.time = unfinished->time,
		.cpu = wait->cpu,
		.period = wait->payload.period,
		.cgroup = wait->payload.cgroup,
		.callchain = &no_frames,
		.user_regs = &regs,
	};
	int err;

	set_payload(unfinished, &sample);

	if (wait->regs_abi)
		sample.user_data_id = user_data_id(unfinished);

	if (sample.user_data_id && evsel->core.attr.user_data) {
		sample.misc |= PERF_RECORD_MISC_USER_DATA;
		sample.user_regs = NULL;
	} else {
		set_user_stack(unfinished, &sample);
	}

	err = off_cpu__write_sample(unfinished->off_cpu, &sample, event);
	if (err || !sample.user_data_id)
		return err;

	return write_all_user_data(unfinished, &sample);
}
