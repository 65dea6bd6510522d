/* SPDX-License-Identifier: GPL-2.0 */
/* Write the samples that BPF could not give to the off-CPU event. See bpf_skel/spill.bpf.h. */
#ifndef __PERF_OFF_CPU_SPILL_H
#define __PERF_OFF_CPU_SPILL_H

#include "off-cpu/bpf/bpf_skel/sleep_data.h"
#include "off-cpu/bpf/examples.h"
#include "off-cpu/format/misses.h"

struct bpf_map;
struct off_cpu;
struct off_cpu_clocks;
struct ring_buffer;
struct spill_scratch;

struct off_cpu_spill {
	/* Set by the recorder. */
	struct off_cpu *off_cpu;
	struct off_cpu_clocks *clocks;

	struct ring_buffer *ring;
	struct spill_scratch *scratch;
	struct off_cpu_examples examples;
	/* The events' clock minus BPF's, and the BPF time at which to measure that again. */
	u64 clock_offset;
	u64 offset_good_until;
	/* By BPF's clock. */
	u64 last_reading;
	unsigned int taken;

	/* With --overwrite: samples spilled since the last snapshot, and those over the limit. */
	u64 unasked;
	struct off_cpu_miss_total dropped;

	struct off_cpu_miss_total shortened;
	struct off_cpu_miss_total stackless;
	u64 cut_chains;
};

int off_cpu_spill__init(struct off_cpu_spill *spill, struct bpf_map *map);
void off_cpu_spill__exit(struct off_cpu_spill *spill);
int off_cpu_spill__read(struct off_cpu_spill *spill);

#endif /* __PERF_OFF_CPU_SPILL_H */
