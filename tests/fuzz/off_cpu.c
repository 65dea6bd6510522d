// SPDX-License-Identifier: GPL-2.0
/* Any off-CPU sample, of either byte order, or record of misses is refused or lies in its event. */
#include "events.h"

#include "debug.h"
#include "off-cpu/misses.h"
#include "off-cpu/payload.h"

static void check_misses(struct input *in)
{
	union perf_event *event = take_event(in, PERF_RECORD_EVENT_UPDATE, OFF_CPU_FRAMES), *again;
	struct off_cpu_misses misses, parsed;
	static FILE *null;

	null = null ?: fopen("/dev/null", "w");
	off_cpu_misses__fprintf_event(event, null);

	if (!off_cpu_misses__parse(&misses, event)) {
		debug_set_file(null);
		off_cpu_misses__print(&misses);

		/* What this perf knows of them can be written and read again. */
		again = off_cpu_misses__new_event(&misses, OFF_CPU_FRAMES);
		memset(&misses.unknown, 0, sizeof(misses.unknown));
		check(!off_cpu_misses__parse(&parsed, again));
		check(!memcmp(&parsed, &misses, sizeof(misses)));
		free(again);
	}
	free(event);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size };
	u8 kind = take_byte(&in);
	struct evlist *evlist = recording(kind & 1);
	union perf_event *event;
	struct perf_sample sample;

	if (kind & 4) {
		check_misses(&in);
		return 0;
	}

	event = take_event(&in, PERF_RECORD_SAMPLE, kind & 2 ? OFF_CPU_FRAMES : OFF_CPU_DWARF);
	if (kind & 1)
		off_cpu_sample__swap(evlist, event);

	if (!evlist__parse_sample(evlist, event, &sample)) {
		char flags[OFF_CPU_FLAGS_SIZE];

		read_sample(&sample);
		check(sample.wait_state < OFF_CPU_NR_STATES);
		check(sample.has_runnable || !sample.runnable);
		check(sample.has_wait_length || (!sample.wait_length && !sample.wait_flags));
		check(strlen(off_cpu_sample__flags(&sample, flags)) < sizeof(flags) - 1);
		perf_sample__exit(&sample);
	}

	free(event);
	return 0;
}
