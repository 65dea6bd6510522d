// SPDX-License-Identifier: GPL-2.0
/*
 * The raw data of an off-CPU sample, which overrides the sample's own fields:
 *
 *	u32	pid, tid;
 *	u64	period;
 *	u64	nr;
 *	u64	ips[nr];	a callchain, beginning with a context marker
 *	u64	cgroup;
 *	u64	state;		enum off_cpu_state
 *	u64	runnable;	the part of the period that was spent waiting for a CPU
 *
 * The last two are not in the samples of --off-cpu-thresh, or of an older perf.
 * Like all raw data, it is aligned to four bytes only.
 */
#include "off_cpu_sample.h"

#include <byteswap.h>
#include <errno.h>
#include <string.h>

#include "bpf_skel/off_cpu_data.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "memswap.h"
#include "sample.h"

/* Where things are, in words of eight bytes. */
enum { IDS, PERIOD, NR, IPS };
enum { CGROUP, STATE, RUNNABLE, TRAILER_WORDS };

static u64 word(const struct perf_sample *sample, u64 index)
{
	u64 value;

	memcpy(&value, sample->raw_data + index * sizeof(value), sizeof(value));
	return value;
}

static void parse_trailer(struct perf_sample *sample, u64 start, u64 words)
{
	u64 state, runnable;

	sample->cgroup = word(sample, start + CGROUP);
	if (words < TRAILER_WORDS)
		return;

	state = word(sample, start + STATE);
	runnable = word(sample, start + RUNNABLE);

	sample->wait_state = state < OFF_CPU_NR_STATES ? state : OFF_CPU_UNKNOWN;
	sample->has_runnable = runnable != OFF_CPU_NO_RUNNABLE;
	sample->runnable = sample->has_runnable ? runnable : 0;
}

/* Fill in @sample from its raw data. Returns 0, or -EFAULT if that is too short. */
int off_cpu_sample__parse(struct perf_sample *sample)
{
	u64 words = sample->raw_size / sizeof(u64), nr;
	const u32 *ids = sample->raw_data;

	if (!ids || words <= IPS)
		return -EFAULT;

	nr = word(sample, NR);
	if (nr >= words - IPS)
		return -EFAULT;

	sample->pid = ids[0];
	sample->tid = ids[1];
	sample->period = word(sample, PERIOD);
	sample->callchain = sample->raw_data + NR * sizeof(u64);
	sample->ip = nr > 1 ? word(sample, IPS + 1) : 0;
	parse_trailer(sample, IPS + nr, words - IPS - nr);

	/* The header has the mode of the BPF program, not that of the ip. */
	if (nr && word(sample, IPS) == PERF_CONTEXT_USER)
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
	u32 *raw;

	if (event->header.type != PERF_RECORD_SAMPLE)
		return;

	evsel = evlist__event2evsel(evlist, event);
	if (!evsel || !evsel__is_offcpu_event(evsel))
		return;

	index = raw_index(evsel, event, words);
	if (index >= words)
		return;

	raw = (u32 *)&event->sample.array[index];
	mem_bswap_64(raw, sizeof(u64));
	mem_bswap_32(raw, sizeof(u64));

	raw_words = min_t(u64, raw[0] / sizeof(u64), words - index - 1);
	mem_bswap_64(&raw[2], raw_words * sizeof(u64));
	if (raw_words)
		raw[2] = bswap_32(raw[2]);

	for (u32 *half = &raw[3]; half < &raw[1 + 2 * raw_words]; half += 2) {
		u32 first = half[0];

		half[0] = bswap_32(half[1]);
		half[1] = bswap_32(first);
	}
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
