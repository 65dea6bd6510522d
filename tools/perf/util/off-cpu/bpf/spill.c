// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/bpf/spill.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/libbpf.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "off-cpu/bpf/carry.h"
#include "off-cpu/bpf/clock.h"
#include "off-cpu/recorder.h"
#include "runtime/message.h"
#include "util/event.h"
#include "util/evsel.h"
#include "util/record.h"
#include "util/sample.h"
#include "util/time-utils.h"

/* NTP can slew BPF's clock by 50 us in this time. */
#define OFFSET_LIFETIME_NS	(100 * NSEC_PER_MSEC)

/* More records than the buffer holds. */
#define MAX_AT_ONCE	100000

#define MAX_UNASKED	4096

/* The dynamic linker has mapped a runtime's library by then. */
#define HURRY_NS	(40 * NSEC_PER_MSEC)

struct spill_scratch {
	__u64 payload[OFF_CPU_PAYLOAD_WORDS(2 + OFF_CPU_MAX_FRAMES) + OFF_CPU_WAKE_WORDS];
	u64 regs[OFF_CPU_MAX_REGS];
	u64 event[PERF_SAMPLE_MAX_SIZE / sizeof(u64)];
};

static __u64 *spilled_regs(struct off_cpu_spill_head *head)
{
	return (__u64 *)(head + 1);
}

static void *spilled_payload(struct off_cpu_spill_head *head)
{
	return spilled_regs(head) + head->nr_regs;
}

static void *spilled_capture(struct off_cpu_spill_head *head)
{
	return spilled_payload(head) + head->payload_size;
}

static char *spilled_stack(struct off_cpu_spill_head *head)
{
	return spilled_capture(head) + head->capture_size;
}

static int event_time(struct off_cpu_spill *spill, u64 bpf_time, u64 *time)
{
	if (bpf_time >= spill->offset_good_until) {
		int err = off_cpu_clocks__early_offset(spill->clocks, &spill->clock_offset);

		if (err)
			return err;
		spill->offset_good_until = bpf_time + OFFSET_LIFETIME_NS;
	}

	/*
	 * A task can be preempted between reading the time and spilling. Keep its sample
	 * out of a round that has already ended.
	 */
	*time = max(bpf_time, spill->last_reading) + spill->clock_offset;
	return 0;
}

/* Pass on a copy of the @capture, for a sample at @time. */
static int write_capture(struct off_cpu_spill *spill, const struct runtime_capture *capture,
			 u64 time)
{
	const struct off_cpu_writer *writer = &spill->off_cpu->writer;
	void *copy = memcpy(spill->scratch->event, capture, capture->header.size);

	((struct runtime_capture *)copy)->time = time;
	return writer->write(writer->arg, copy);
}

static int write_message(struct off_cpu_spill *spill, struct off_cpu_spill_head *head)
{
	const struct off_cpu_writer *writer = &spill->off_cpu->writer;
	void *message = head + 1;
	u64 time;

	if (!head->time)
		return writer->write(writer->arg, message);

	return event_time(spill, head->time, &time) ?: write_capture(spill, message, time);
}

/* Write @payload and @frames as a sample, with the user state of the record at @head. */
static int write_sample(struct off_cpu_spill *spill, struct off_cpu_payload *payload,
			const struct ip_callchain *frames, struct off_cpu_spill_head *head,
			u64 bpf_time)
{
	struct spill_scratch *scratch = spill->scratch;
	struct evsel *evsel = spill->off_cpu->evsel;
	struct ip_callchain no_frames = {};
	struct regs_dump regs = {
		.abi = head->regs_abi,
		.mask = evsel->core.attr.sample_regs_user,
		.regs = scratch->regs,
	};
	/* The sample owns nothing that it points to, so it needs no perf_sample__exit(). */
	struct perf_sample sample = {
		.evsel = evsel,
		.misc = PERF_RECORD_MISC_KERNEL,
		.id = off_cpu__id_on_cpu(evsel, head->cpu),
		.ip = frames->nr > 1 ? frames->ips[1] : 0,
		.pid = payload->pid,
		.tid = payload->tid,
		.cpu = head->cpu,
		.period = payload->period,
		.cgroup = payload->cgroup,
		.callchain = &no_frames,
		.user_regs = &regs,
		.user_stack.data = spilled_stack(head),
		.user_stack.size = round_down(head->stack_size, sizeof(u64)),
	};
	struct off_cpu_wake wake;
	size_t size;
	int err;

	spill->cut_chains += head->frames_cut;
	if (head->stack_cut) {
		payload->flags |= OFF_CPU_SHORTENED;
		spill->shortened.count++;
		spill->shortened.ns += payload->period;
	}

	off_cpu__pick_regs(regs.regs, regs.mask, spilled_regs(head), head->nr_regs);
	memcpy(off_cpu_payload__ips(scratch->payload), frames->ips, frames->nr * sizeof(u64));
	size = off_cpu_payload__build(scratch->payload, frames->nr, payload);
	if (off_cpu_payload__parse_wake(&wake, spilled_payload(head), head->payload_size)) {
		/*
		 * The step, the waker's stack and a fatal signal belong to the example's
		 * wait, not to the remainder.
		 */
		if (payload->flags & OFF_CPU_REMAINDER) {
			wake.step &= ~(u64)UINT32_MAX;
			wake.waker.stack_id = 0;
			wake.hints &= ~OFF_CPU_HINT_KILLED;
			wake.object.owner = 0;
		}
		size = off_cpu_payload__add_wake(scratch->payload, size, &wake);
	}
	off_cpu_sample__set_payload(&sample, scratch->payload, size);

	err = event_time(spill, bpf_time, &sample.time);
	if (!err && head->capture_size)
		err = write_capture(spill, spilled_capture(head), sample.time);

	return err ?:
	       off_cpu__write_sample(spill->off_cpu, &sample, (union perf_event *)scratch->event);
}

/* The remainder at @head takes everything except its thread and its time from the example. */
static int write_remainder(struct off_cpu_spill *spill, struct off_cpu_payload *payload,
			   struct ip_callchain *frames, struct off_cpu_spill_head *head)
{
	struct off_cpu_spill_head *example = NULL;
	struct off_cpu_payload wait;

	if (head->flags & OFF_CPU_SPILL_HAS_EXAMPLE)
		example = off_cpu_examples__find(&spill->examples, head);

	if (!example) {
		spill->stackless.count++;
		spill->stackless.ns += payload->period;
		return write_sample(spill, payload, frames, head, head->time);
	}

	if (off_cpu_payload__parse(&wait, &frames, spilled_payload(example), example->payload_size))
		return -EFAULT;

	payload->state = wait.state;
	payload->runnable = off_cpu_runnable__scale(wait.runnable, wait.length, payload->period);
	return write_sample(spill, payload, frames, example, head->time);
}

/*
 * With --overwrite, limit how much the file grows before a snapshot is requested.
 * Remainders without OFF_CPU_SPILL_LAST are part of a snapshot, so they are always kept.
 */
static bool drop_unasked(struct off_cpu_spill *spill, const struct off_cpu_spill_head *head,
			 u64 period)
{
	bool asked = (head->flags & OFF_CPU_SPILL_REMAINDER) && !(head->flags & OFF_CPU_SPILL_LAST);

	if (!spill->off_cpu->opts->overwrite || asked || !period ||
	    ++spill->unasked <= MAX_UNASKED)
		return false;

	spill->dropped.count++;
	spill->dropped.ns += period;
	return true;
}

static int take_record(void *arg, void *record, size_t size)
{
	struct off_cpu_spill_head *head = record;
	struct off_cpu_spill *spill = arg;
	struct off_cpu_payload payload;
	struct ip_callchain *frames;
	int err;

	if (head->flags & OFF_CPU_SPILL_MESSAGE)
		return write_message(spill, head);

	if (head->flags & OFF_CPU_SPILL_HURRY) {
		spill->off_cpu->hurry_until = rdclock() + HURRY_NS;
		return 0;
	}

	if (head->flags & OFF_CPU_SPILL_EXAMPLE) {
		off_cpu_examples__add(&spill->examples, head, size);
		return 0;
	}

	if (off_cpu_payload__parse(&payload, &frames, spilled_payload(head), head->payload_size))
		return -EFAULT;

	if (drop_unasked(spill, head, payload.period))
		payload.period = 0;
	else if (!(head->flags & OFF_CPU_SPILL_REMAINDER))
		return write_sample(spill, &payload, frames, head, head->time);

	err = payload.period ? write_remainder(spill, &payload, frames, head) : 0;
	if (head->flags & OFF_CPU_SPILL_LAST)
		off_cpu_examples__remove(&spill->examples, head);
	return err;
}

/* Many CPUs can spill as fast as perf writes, so stop in time to read the ring buffers too. */
static int take_while_there_is_time(void *arg, void *record, size_t size)
{
	struct off_cpu_spill *spill = arg;

	return take_record(spill, record, size) ?: ++spill->taken == MAX_AT_ONCE ? -ETIME : 0;
}

/* Read @map, and have it wake perf. Returns 0 or a negative error. */
int off_cpu_spill__init(struct off_cpu_spill *spill, struct bpf_map *map)
{
	off_cpu_examples__init(&spill->examples);
	spill->scratch = malloc(sizeof(*spill->scratch));
	if (!spill->scratch)
		return -ENOMEM;

	spill->ring = ring_buffer__new(bpf_map__fd(map), take_while_there_is_time, spill,
				       /*opts=*/NULL);
	return spill->ring ? off_cpu__poll(spill->off_cpu, bpf_map__fd(map)) : -errno;
}

void off_cpu_spill__exit(struct off_cpu_spill *spill)
{
	ring_buffer__free(spill->ring);
	off_cpu_examples__exit(&spill->examples);
	zfree(&spill->scratch);
}

/* Returns 0 or a negative error. */
int off_cpu_spill__read(struct off_cpu_spill *spill)
{
	__u64 now;
	int ret = off_cpu_clocks__read_bpf(spill->clocks, &now);

	if (ret)
		return ret;

	spill->taken = 0;
	ret = ring_buffer__consume(spill->ring);
	spill->last_reading = now;
	return spill->taken == MAX_AT_ONCE ? 0 : min(ret, 0);
}
