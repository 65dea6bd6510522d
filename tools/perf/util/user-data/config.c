// SPDX-License-Identifier: GPL-2.0
/* Ask the kernel for deferred user data, or for the nearest thing that it allows. */
#include "user-data/config.h"

#include <errno.h>
#include <unistd.h>

#include <linux/kernel.h>

#include "perf-sys.h"
#include "user-data/record.h"
#include "util/callchain.h"
#include "util/debug.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/record.h"
#include "util/util.h"

#define DEFAULT_DUMP_SIZE	(256 << 10)

/* For a stack whose base is not known. It is what plain --call-graph dwarf dumps. */
#define DEFAULT_UNKNOWN_DUMP_SIZE	8192

/* The largest dump that fits in a sample. It needs no extra permission. */
#define SHALLOW_DUMP_SIZE	65528U

/* How many full-size dumps a ring buffer should hold before perf has to drain it. */
#define DUMPS_IN_A_BURST	32

/* Returns 0 or the errno. */
static int try_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
	int fd = sys_perf_event_open(attr, pid, cpu, /*group_fd=*/-1, flags);

	if (fd < 0)
		return errno;

	close(fd);
	return 0;
}

/*
 * Probe with a dump size that only this feature allows, in case another kernel uses the
 * same attribute bits for something else. Returns 0 or the errno.
 */
static int probe_user_data(bool throttle_stack)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.size = sizeof(attr),
		.disabled = 1,
		.exclude_kernel = 1,
		.user_data = 1,
		.throttle_stack = throttle_stack,
		.sample_type = PERF_SAMPLE_STACK_USER | PERF_SAMPLE_USER_DATA_ID,
		.sample_stack_user = PERF_USER_DATA_MAX_STACK,
	};

	return try_open(&attr, /*pid=*/0, /*cpu=*/-1, PERF_FLAG_FD_CLOEXEC);
}

bool perf_can_defer_user_data(void)
{
	return !probe_user_data(/*throttle_stack=*/false);
}

static bool kernel_lacks_user_data(bool throttle_stack)
{
	int err = probe_user_data(throttle_stack);

	/* The real events will explain a lack of permission. */
	return err && err != EACCES && err != EPERM;
}

/* Resolve --user-data and "defer" for this kernel. Call this before anything uses them. */
void record_opts__config_user_data(struct record_opts *opts, struct callchain_param *callchain)
{
	bool dwarf = callchain->enabled && callchain->record_mode == CALLCHAIN_DWARF;

	if (dwarf && callchain->defer)
		opts->user_data = true;

	if (!opts->user_data)
		return;

	if (kernel_lacks_user_data(/*throttle_stack=*/false)) {
		opts->user_data = false;
		if (!dwarf) {
			pr_warning("This kernel cannot defer user data, so --user-data has no effect. Leave it out, or use a kernel with CONFIG_PERF_USER_DATA.\n");
			return;
		}

		callchain->defer = false;
		callchain->dump_size = min(callchain->dump_size, SHALLOW_DUMP_SIZE);
		pr_warning("This kernel cannot defer user data, so each sample carries %u bytes of stack. For deeper stacks, use a kernel with CONFIG_PERF_USER_DATA.\n",
			   callchain->dump_size);
		return;
	}

	/* From here on, callchain->defer only means PERF_RECORD_CALLCHAIN_DEFERRED. */
	callchain->defer = false;

	if (dwarf && !callchain->dump_size_set)
		callchain->dump_size = DEFAULT_DUMP_SIZE;

	/* The options that shape a dump came into the kernel together. */
	opts->shape_dumps = !kernel_lacks_user_data(/*throttle_stack=*/true);
	if (dwarf && !callchain->dump_size_set)
		opts->unknown_dump_size = DEFAULT_UNKNOWN_DUMP_SIZE;

	/* The records can only be joined in time order. */
	opts->sample_time = true;
	opts->sample_time_set = true;
}

void record_opts__size_user_data_rings(struct record_opts *opts, struct evlist *evlist,
				       const struct callchain_param *callchain)
{
	if (opts->user_data && callchain->record_mode == CALLCHAIN_DWARF)
		record_opts__size_rings(opts, evlist, (u64)DUMPS_IN_A_BURST * callchain->dump_size);
}

void evsel__config_user_data(struct evsel *evsel, const struct record_opts *opts)
{
	struct perf_event_attr *attr = &evsel->core.attr;
	u64 type = attr->sample_type & USER_DATA_TYPES;

	if (!opts->user_data)
		return;

	if (attr->exclude_callchain_user)
		type &= ~PERF_SAMPLE_CALLCHAIN;

	/* This event does not defer, but has the dump size of those that do, which is too large. */
	if (!type || evsel__is_dummy_event(evsel)) {
		attr->sample_stack_user = min(attr->sample_stack_user, SHALLOW_DUMP_SIZE);
		return;
	}

	attr->user_data = 1;
	evsel__set_sample_bit(evsel, USER_DATA_ID);
	evsel__set_sample_bit(evsel, TID);
	evsel__set_sample_bit(evsel, TIME);

	if ((type & PERF_SAMPLE_STACK_USER) && opts->shape_dumps) {
		attr->throttle_stack = 1;
		attr->signal_stack = 1;
		/* An event that has a size of its own gets that for all stacks. */
		if (attr->sample_stack_user == DEFAULT_DUMP_SIZE)
			attr->sample_stack_unknown = opts->unknown_dump_size;
	}

	/* The reader has to know the kernel's default, to apply it to the joined callchain. */
	if ((type & PERF_SAMPLE_CALLCHAIN) && !attr->sample_max_stack)
		attr->sample_max_stack = min(sysctl__max_stack(), USHRT_MAX);
}

void evlist__check_user_data(struct evlist *evlist, const struct record_opts *opts)
{
	struct evsel *evsel;

	if (!opts->user_data)
		return;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel->core.attr.user_data)
			return;
	}

	pr_warning("No event samples user callchains, registers or stacks, so there is nothing to defer. Add -g or --call-graph.\n");
}

/* After EACCES: if the size of the dump is to blame, make do with less and return true. */
bool evsel__user_data_fallback(struct evsel *evsel, pid_t pid, int cpu)
{
	struct perf_event_attr attr = evsel->core.attr;

	if (!attr.user_data || attr.sample_stack_user <= SHALLOW_DUMP_SIZE)
		return false;

	attr.sample_stack_user = SHALLOW_DUMP_SIZE;
	attr.disabled = 1;
	if (try_open(&attr, pid, cpu, evsel->open_flags) == EACCES)
		return false;

	evsel->core.attr.sample_stack_user = SHALLOW_DUMP_SIZE;
	pr_warning_once("Stack dumps are limited to %u bytes. For more, run with CAP_PERFMON or the right to ptrace the target.\n",
			SHALLOW_DUMP_SIZE);
	return true;
}
