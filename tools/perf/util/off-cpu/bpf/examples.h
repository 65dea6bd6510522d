/* SPDX-License-Identifier: GPL-2.0 */
/* Keep the latest example of each account until its remainders are written. See carry.h. */
#ifndef __PERF_OFF_CPU_EXAMPLES_H
#define __PERF_OFF_CPU_EXAMPLES_H

#include "off-cpu/bpf/bpf_skel/sleep_data.h"
#include "util/hashmap.h"

struct off_cpu_examples {
	struct hashmap map;
	size_t bytes;
};

void off_cpu_examples__init(struct off_cpu_examples *examples);
void off_cpu_examples__exit(struct off_cpu_examples *examples);

/* These look up the example by the account that @head names. */
void off_cpu_examples__add(struct off_cpu_examples *examples,
			   const struct off_cpu_spill_head *head, size_t size);
struct off_cpu_spill_head *off_cpu_examples__find(struct off_cpu_examples *examples,
						  const struct off_cpu_spill_head *head);
void off_cpu_examples__remove(struct off_cpu_examples *examples,
			      const struct off_cpu_spill_head *head);

#endif /* __PERF_OFF_CPU_EXAMPLES_H */
