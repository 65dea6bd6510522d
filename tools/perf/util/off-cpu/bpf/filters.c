// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/bpf/filters.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <perf/cpumap.h>

#include "util/cgroup.h"
#include "util/debug.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/record.h"

/* Call this before @obj is loaded. */
void off_cpu_filters__init(struct off_cpu_filters *filters, struct bpf_object *obj,
			   struct evlist *evlist, const struct record_opts *opts)
{
	struct perf_cpu_map *cpus = evlist__core(evlist)->user_requested_cpus;

	/* don't need to set cpu filter for system-wide mode */
	filters->has_cpu = opts->target.cpu_list;
	filters->has_uid = opts->off_cpu_has_uid;
	filters->uid = opts->off_cpu_uid;
	filters->has_cgroup = evlist__first(evlist)->cgrp;
	filters->needs_cgroup = opts->record_cgroup;

	if (filters->has_cpu)
		bpf_map__set_max_entries(bpf_object__find_map_by_name(obj, "cpu_filter"),
					 perf_cpu_map__nr(cpus));

	if (filters->has_cgroup)
		bpf_map__set_max_entries(bpf_object__find_map_by_name(obj, "cgroup_filter"),
					 evlist__nr_entries(evlist) - 1); /* excluding a dummy */

	if (filters->has_cgroup || filters->needs_cgroup)
		filters->uses_cgroup_v1 = !cgroup_is_v2("perf_event");
}

static void fill_cpus(int fd, struct perf_cpu_map *cpus)
{
	struct perf_cpu cpu;
	unsigned int i;
	u8 val = 1;

	perf_cpu_map__for_each_cpu(cpu, i, cpus) {
		u32 key = cpu.cpu;

		bpf_map_update_elem(fd, &key, &val, BPF_ANY);
	}
}

static int fill_cgroups(int fd, struct evlist *evlist)
{
	struct evsel *evsel;
	u8 val = 1;

	evlist__for_each_entry(evlist, evsel) {
		struct cgroup *cgrp = evsel->cgrp;

		if (!cgrp)
			continue;

		if (!cgrp->id && read_cgroup_id(cgrp) < 0) {
			pr_err("Failed to read cgroup id of %s\n", cgrp->name);
			return -1;
		}

		bpf_map_update_elem(fd, &cgrp->id, &val, BPF_ANY);
	}
	return 0;
}

/* Call this once @obj is loaded. Returns 0, or -1 after an error message. */
int off_cpu_filters__fill(const struct off_cpu_filters *filters, struct bpf_object *obj,
			  struct evlist *evlist)
{
	if (filters->has_cpu)
		fill_cpus(bpf_object__find_map_fd_by_name(obj, "cpu_filter"),
			  evlist__core(evlist)->user_requested_cpus);

	if (filters->has_cgroup)
		return fill_cgroups(bpf_object__find_map_fd_by_name(obj, "cgroup_filter"), evlist);

	return 0;
}
