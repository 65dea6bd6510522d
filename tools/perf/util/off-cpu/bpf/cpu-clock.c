// SPDX-License-Identifier: GPL-2.0
/*
 * --off-cpu-shared-clock: sample the target with one cpu-clock for each CPU.
 *
 * A task's own clock starts with the task, so all threads are sampled at the same ages.
 * A CPU's clock has no relation to what runs there, and need not be stopped and started
 * at each context switch.
 */
#include "off-cpu/bpf/cpu-clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include <api/fs/fs.h>
#include <bpf/libbpf.h>
#include <internal/xyarray.h>
#include <linux/ctype.h>

#include "util/callchain.h"
#include "util/debug.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/record.h"
#include "util/target.h"

/* An empty list is a blank line, or "(null)". */
static bool lists_cpus(const char *entry)
{
	size_t size;
	char *list;
	bool any;

	if (sysfs__read_str(entry, &list, &size))
		return false;

	any = size && isdigit(list[0]);
	free(list);
	return any;
}

/* The target may move to such a CPU at any time, so those cannot just be left out. */
static bool has_isolated_cpus(void)
{
	return lists_cpus("devices/system/cpu/nohz_full") ||
	       lists_cpus("devices/system/cpu/isolated") ||
	       lists_cpus("fs/cgroup/cpuset.cpus.isolated");
}

/* The event that is to be shared, or NULL if each task has to keep its own. */
struct evsel *off_cpu_clock__find(struct evlist *evlist, const struct record_opts *opts)
{
	const struct target *target = &opts->target;
	struct evsel *evsel;

	if (!opts->off_cpu_shared_clock || target->per_thread || opts->inherit_stat ||
	    (!target__has_cpu(target) && has_isolated_cpus()))
		return NULL;

	/* The kernel writes a deferred callchain even if BPF has rejected its sample. */
	if (callchain_param.defer)
		return NULL;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel__match(evsel, SOFTWARE, SW_CPU_CLOCK) && evsel__is_group_leader(evsel) &&
		    evsel->core.nr_members <= 1 && list_empty(&evsel->bpf_filters))
			return evsel;
	}
	return NULL;
}

/* Returns 0 or -ENOMEM. */
int off_cpu_clock__share(struct evlist *evlist, struct evsel *clock,
			 const struct record_opts *opts)
{
	clock->core.attr.exclude_idle = 1;
	if (target__has_cpu(&opts->target))
		return 0;

	/* The names and mappings must still come from an event of the target alone. */
	if (!evlist__findnew_tracking_event(evlist, /*system_wide=*/false))
		return -ENOMEM;

	perf_evlist__go_system_wide(evlist__core(evlist), &clock->core);
	return 0;
}

/* Call this before @clock is enabled. Returns 0, or -1 after an error message. */
int off_cpu_clock__filter(struct evsel *clock, const struct bpf_program *prog)
{
	struct xyarray *fds = clock->core.fd;

	/* It takes over the tracking if the event for that cannot be opened. */
	if (clock->tracking) {
		pr_err("off-cpu: cannot track the mappings of the target alone. Add --no-off-cpu-shared-clock.\n");
		return -1;
	}

	for (int i = 0; i < (int)xyarray__max_x(fds); i++) {
		int *fd = xyarray__entry(fds, i, 0);

		if (ioctl(*fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(prog))) {
			pr_err("off-cpu: cannot limit %s to the target: %m. Add --no-off-cpu-shared-clock.\n",
			       evsel__name(clock));
			return -1;
		}
	}
	return 0;
}
