// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <subcmd/parse-options.h>

#include "util/debug.h"
#include "util/evsel.h"
#include "util/off_cpu.h"
#include "util/record.h"

/* What the kernel adds to a sample that the sleeper takes itself. */
#define DWARF_TYPES	(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

int off_cpu__parse_rate(const struct option *opt, const char *str, int unset)
{
	struct record_opts *opts = opt->value;
	unsigned long rate = OFF_CPU_DEFAULT_RATE;
	char *end = NULL;

	if (!unset)
		rate = strtoul(str, &end, 10);
	if ((end && *end) || rate < 1 || rate > OFF_CPU_MAX_RATE) {
		pr_err("--off-cpu-rate takes a number of samples a second, from 1 to %d.\n",
		       OFF_CPU_MAX_RATE);
		return -EINVAL;
	}

	opts->off_cpu_rate = rate;
	opts->off_cpu_rate_set = !unset;
	return 0;
}

int off_cpu__parse_wakers(const struct option *opt, const char *str, int unset)
{
	struct record_opts *opts = opt->value;

	if (str && strcmp(str, "all") && strcmp(str, "needed")) {
		pr_err("--off-cpu-wakers takes no value but \"all\" or \"needed\".\n");
		return -EINVAL;
	}

	opts->off_cpu_wakers = !unset;
	opts->off_cpu_needed_wakers = str && !strcmp(str, "needed");
	return 0;
}

static int refuse(const char *option)
{
	pr_err("%s works only with --off-cpu, and without --off-cpu-thresh.\n", option);
	return -EINVAL;
}

/* Refuse the options that would have no effect. @off_cpu is whether --off-cpu was given. */
int off_cpu__check_options(const struct record_opts *opts, bool off_cpu)
{
	if (opts->off_cpu_wakers && opts->overwrite) {
		pr_err("--off-cpu-wakers writes to the file continuously, so it does not work with --overwrite. Use --switch-output with --switch-max-files instead.\n");
		return -EINVAL;
	}

	if (opts->off_cpu_request && !opts->off_cpu_wakers) {
		pr_err("--request works only with --off-cpu-wakers, as in perf waits record.\n");
		return -EINVAL;
	}

	if (off_cpu && !opts->off_cpu_sum)
		return 0;

	if (opts->off_cpu_wakers)
		return refuse("--off-cpu-wakers");

	if (opts->off_cpu_rounds)
		return refuse("--off-cpu-rounds");

	if (opts->off_cpu_preempt)
		return refuse("--off-cpu-preempt");

	if (opts->off_cpu_shared_clock)
		return refuse("--off-cpu-shared-clock");

	if (opts->off_cpu_taper)
		return refuse("--off-cpu-taper");

	return opts->off_cpu_rate_set ? refuse("--off-cpu-rate") : 0;
}

void evsel__config_off_cpu(struct evsel *evsel, const struct record_opts *opts)
{
	struct perf_event_attr *attr = &evsel->core.attr;

	if (opts->off_cpu_native) {
		evsel__set_sample_bit(evsel, TID);
		evsel__set_sample_bit(evsel, TIME);
		evsel__set_sample_bit(evsel, PERIOD);
		attr->sample_id_all = 1;
	} else {
		attr->inherit = 0;
	}

	/* Its samples have no branches, and older readers would look for them. */
	attr->branch_sample_type = 0;

	if (opts->off_cpu_sum) {
		attr->sample_type &= OFFCPU_SAMPLE_TYPES;
		return;
	}

	attr->sample_type &= OFFCPU_SAMPLE_TYPES | DWARF_TYPES;

	/*
	 * The frames are in the raw data, where readers look for them. But readers show
	 * call graphs only if the event has PERF_SAMPLE_CALLCHAIN, so add an empty
	 * callchain.
	 */
	evsel__set_sample_bit(evsel, CALLCHAIN);
	attr->exclude_callchain_kernel = 1;
	attr->defer_callchain = 0;

	/* Deferred user frames are the exception. Joining moves them into the sample's raw data. */
	attr->exclude_callchain_user = !opts->user_data || opts->kernel_callchains ||
				       (attr->sample_type & PERF_SAMPLE_STACK_USER);
}

/* A waker takes an ordinary sample of itself, which always has a callchain. */
void evsel__config_off_cpu_waker(struct evsel *evsel, const struct record_opts *opts)
{
	struct perf_event_attr *attr = &evsel->core.attr;

	attr->inherit = 0;
	attr->branch_sample_type = 0;
	attr->sample_type &= OFFCPU_SAMPLE_TYPES | DWARF_TYPES;

	evsel__set_sample_bit(evsel, CALLCHAIN);
	attr->exclude_callchain_kernel = opts->user_callchains;
	attr->exclude_callchain_user = opts->kernel_callchains ||
				       (attr->sample_type & PERF_SAMPLE_STACK_USER);
}
