// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/read/sample.h"

#include <linux/kernel.h>

#include "off-cpu/format/payload.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/memswap.h"
#include "util/sample.h"
#include "util/utf8.h"

/* Fill in @sample from its raw data. Returns 0, or -EFAULT if that is too short. */
int off_cpu_sample__parse(struct perf_sample *sample)
{
	struct off_cpu_payload payload;
	struct ip_callchain *callchain;

	if (off_cpu_payload__parse(&payload, &callchain, sample->raw_data, sample->raw_size))
		return -EFAULT;

	sample->pid = payload.pid;
	sample->tid = payload.tid;
	sample->period = payload.period;
	sample->cgroup = payload.cgroup;
	sample->wait_state = payload.state;
	sample->has_runnable = payload.runnable != OFF_CPU_NO_RUNNABLE;
	sample->runnable = sample->has_runnable ? payload.runnable : 0;
	sample->has_wait_length = payload.version >= 2;
	sample->wait_length = payload.length;
	sample->wait_flags = payload.flags;
	sample->user_stack.shortened = payload.flags & OFF_CPU_SHORTENED;
	sample->hidden_callchain = sample->callchain;
	sample->callchain = callchain;

	/* A sample of user mode may have its frames only in its stack dump. */
	if (callchain->nr > 1)
		sample->ip = callchain->ips[1];
	else if (sample->cpumode != PERF_RECORD_MISC_USER)
		sample->ip = 0;

	/* The header has the mode of the BPF program, not that of the ip. */
	if (callchain->nr && callchain->ips[0] == PERF_CONTEXT_USER)
		sample->cpumode = PERF_RECORD_MISC_USER;

	return 0;
}

/* The index of the word in @event where its raw data begins, with the size. */
static u64 raw_index(const struct evsel *evsel, const union perf_event *event, u64 words)
{
	u64 index = evsel->sample_size / sizeof(u64);

	if (index < words && (evsel->core.attr.sample_type & PERF_SAMPLE_CALLCHAIN))
		index += 1 + min_t(u64, event->sample.array[index], words);

	return index;
}

/*
 * A sample of the other byte order is swapped as an array of u64s, which
 * scrambles its raw data. If @event is an off-CPU sample in that state, make
 * the raw data and its size native.
 */
void off_cpu_sample__swap(struct evlist *evlist, union perf_event *event)
{
	u64 words = (event->header.size - sizeof(event->header)) / sizeof(u64), index, raw_words;
	struct evsel *evsel;
	u32 *size;

	if (event->header.type != PERF_RECORD_SAMPLE)
		return;

	evsel = evlist__event2evsel(evlist, event);
	if (!evsel || !evsel__is_offcpu_event(evsel))
		return;

	index = raw_index(evsel, event, words);
	if (index >= words)
		return;

	/* Go back to the bytes of the file, and swap those by their real sizes. */
	size = (u32 *)&event->sample.array[index];
	mem_bswap_64(size, sizeof(u64));
	*size = bswap_32(*size);

	raw_words = min_t(u64, *size / sizeof(u64), words - index - 1);
	mem_bswap_64(&event->sample.array[index + 1], raw_words * sizeof(u64));
	off_cpu_payload__swap(size + 1, raw_words);
}

const char *off_cpu_state__name(unsigned int state)
{
	static const char * const names[OFF_CPU_NR_STATES] = {
		[OFF_CPU_UNKNOWN]		= "unknown",
		[OFF_CPU_SLEEP]			= "sleep",
		[OFF_CPU_UNINTERRUPTIBLE]	= "uninterruptible",
		[OFF_CPU_IOWAIT]		= "iowait",
		[OFF_CPU_STOPPED]		= "stopped",
		[OFF_CPU_PREEMPTED]		= "preempted",
		[OFF_CPU_THROTTLED]		= "throttled",
	};

	return names[state < OFF_CPU_NR_STATES ? state : OFF_CPU_UNKNOWN];
}

const char *off_cpu_flag__name(unsigned int bit)
{
	static const char * const names[] = {
		"weighted", "unfinished", "began_before", "remainder", "shortened",
	};

	return bit < ARRAY_SIZE(names) ? names[bit] : NULL;
}

/* The flags of @sample as one word, which may be in @buf. */
const char *off_cpu_sample__flags(const struct perf_sample *sample, char buf[OFF_CPU_FLAGS_SIZE])
{
	int len = 0;

	if (!sample->has_wait_length)
		return "unknown";

	for (unsigned int bit = 0; off_cpu_flag__name(bit); bit++) {
		if (sample->wait_flags & (1ULL << bit))
			len += scnprintf(buf + len, OFF_CPU_FLAGS_SIZE - len, "%s%s",
					 len ? "," : "", off_cpu_flag__name(bit));
	}
	return len ? buf : "none";
}

bool evsel__is_off_cpu_waker(struct evsel *evsel)
{
	return evsel__is_bpf_output(evsel) && evsel__name_is(evsel, OFF_CPU_WAKER_EVENT) &&
	       (evsel->core.attr.sample_type & PERF_SAMPLE_RAW);
}

/* Returns false unless @sample is an off-CPU sample that says what ended its wait. */
bool off_cpu_sample__wake(struct perf_sample *sample, struct off_cpu_wake *wake)
{
	return evsel__is_offcpu_event(sample->evsel) &&
	       off_cpu_payload__parse_wake(wake, sample->raw_data, sample->raw_size);
}

/* Returns false unless @sample has the stacks of a waker. Its raw data is their 32-bit id. */
bool off_cpu_sample__stack_id(struct perf_sample *sample, u64 *stack_id)
{
	if (!evsel__is_off_cpu_waker(sample->evsel) || sample->raw_size < sizeof(u32))
		return false;

	*stack_id = *(u32 *)sample->raw_data;
	return true;
}

const char *off_cpu_cause__name(unsigned int cause)
{
	static const char * const names[OFF_CPU_NR_CAUSES] = {
		[OFF_CPU_CAUSE_UNKNOWN]		= "unknown",
		[OFF_CPU_CAUSE_TASK]		= "task",
		[OFF_CPU_CAUSE_OUTSIDE]		= "outside",
		[OFF_CPU_CAUSE_TIMER]		= "timer",
		[OFF_CPU_CAUSE_DISK]		= "disk",
		[OFF_CPU_CAUSE_NETWORK]		= "network",
		[OFF_CPU_CAUSE_IRQ]		= "irq",
		[OFF_CPU_CAUSE_RUNNABLE]	= "runnable",
		[OFF_CPU_CAUSE_UNFINISHED]	= "unfinished",
	};

	return names[cause < OFF_CPU_NR_CAUSES ? cause : OFF_CPU_CAUSE_UNKNOWN];
}

/* Unpack text into @buf, which is one byte longer than @words. Unprintable bytes become '?'. */
char *off_cpu_text(char *buf, const __u64 *words, size_t nr_words)
{
	size_t len;

	for (len = 0; len < nr_words * sizeof(*words); len++) {
		u8 byte = words[len / sizeof(*words)] >> (len % sizeof(*words) * 8);

		if (!byte)
			break;
		buf[len] = byte;
	}
	buf[len] = '\0';
	return utf8_make_printable(buf);
}
