// SPDX-License-Identifier: GPL-2.0
/* Any off-CPU sample, of either byte order, is refused or lies within its event. */
#include "events.h"

#include "off-cpu/payload.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size };
	u8 kind = take_byte(&in);
	struct evlist *evlist = recording(kind & 1);
	union perf_event *event;
	struct perf_sample sample;

	event = take_event(&in, PERF_RECORD_SAMPLE, kind & 2 ? OFF_CPU_FRAMES : OFF_CPU_DWARF);
	if (kind & 1)
		off_cpu_sample__swap(evlist, event);

	if (!evlist__parse_sample(evlist, event, &sample)) {
		read_sample(&sample);
		check(sample.wait_state < OFF_CPU_NR_STATES);
		check(sample.has_runnable || !sample.runnable);
		perf_sample__exit(&sample);
	}

	free(event);
	return 0;
}
