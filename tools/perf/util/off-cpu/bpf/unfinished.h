/* SPDX-License-Identifier: GPL-2.0 */
/* For a wait that is not over, write the sample that its task would take on waking. */
#ifndef __PERF_OFF_CPU_UNFINISHED_H
#define __PERF_OFF_CPU_UNFINISHED_H

#include <stddef.h>

#include "off-cpu/bpf/bpf_skel/sleep_data.h"

struct bpf_map;
struct off_cpu;
struct unfinished_scratch;

struct off_cpu_unfinished {
	/* Set by the recorder. */
	struct off_cpu *off_cpu;
	const struct off_cpu_stack_config *config;
	/* The wait that the BPF iterator has stopped at, and the time for its sample. */
	const struct off_cpu_unfinished_wait *wait;
	u64 time;

	/* The stack dump of that wait. */
	char *stack;
	size_t stack_room;
	struct unfinished_scratch *scratch;

	/* Samples that had no room for all of their frames, or of their stack dump. */
	__u64 cut_chains;
	__u64 cut_dumps;
	u64 last_tool_id;
};

int off_cpu_unfinished__init(struct off_cpu_unfinished *unfinished, struct bpf_map *stack_map);
void off_cpu_unfinished__exit(struct off_cpu_unfinished *unfinished);
int off_cpu_unfinished__write(struct off_cpu_unfinished *unfinished);

#endif /* __PERF_OFF_CPU_UNFINISHED_H */
