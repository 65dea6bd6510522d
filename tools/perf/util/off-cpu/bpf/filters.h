/* SPDX-License-Identifier: GPL-2.0 */
/* Set up the filters in bpf_skel/filters.bpf.h. */
#ifndef __PERF_OFF_CPU_FILTERS_H
#define __PERF_OFF_CPU_FILTERS_H

#include "off-cpu/bpf/bpf_skel/target_data.h"

struct bpf_object;
struct evlist;
struct record_opts;

void off_cpu_filters__init(struct off_cpu_filters *filters, struct bpf_object *obj,
			   struct evlist *evlist, const struct record_opts *opts);
int off_cpu_filters__fill(const struct off_cpu_filters *filters, struct bpf_object *obj,
			  struct evlist *evlist);

#endif /* __PERF_OFF_CPU_FILTERS_H */
