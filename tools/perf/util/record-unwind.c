// SPDX-License-Identifier: GPL-2.0
#include "record-unwind.h"

#include <errno.h>
#include <string.h>

#include <subcmd/parse-options.h>

#include "callchain.h"
#include "debug.h"
#include "evlist.h"
#include "evsel.h"
#include "evsel_config.h"
#include "held-files.h"
#include "mmap.h"
#include "off-cpu/read/publish.h"
#include "off-cpu/read/sample.h"
#include "record.h"
#include "unwinder/live.h"
#include "util.h"

/* The value of @opt is a struct record_unwind. */
int record_unwind__parse_option(const struct option *opt, const char *str, int unset)
{
	struct record_unwind *unwind = opt->value;

	if (str && strcmp(str, "auto")) {
		pr_err("--unwind takes no value but \"auto\".\n");
		return -EINVAL;
	}

	unwind->enabled = !unset;
	unwind->automatic = !unset && str;
	return 0;
}

/* Returns what keeps --unwind from working, or NULL. */
static const char *find_conflict(struct evlist *evlist, const struct record_opts *opts)
{
	struct evsel_config_term *term;
	struct evsel *evsel;

	if (opts->threads_spec)
		return "--threads";
	if (opts->nr_cblocks > 0)
		return "--aio";
	if (opts->tail_synthesize)
		return "--overwrite or --tail-synthesize";
	if (opts->sample_user_regs)
		return "--user-regs";
	if (opts->full_auxtrace || opts->auxtrace_sample_mode)
		return "AUX area tracing";

	evlist__for_each_entry(evlist, evsel) {
		term = evsel__get_config_term(evsel, OVERWRITE);
		if (term && term->val.overwrite)
			return "overwritten events";
	}
	return NULL;
}

/* Decide "auto", or refuse what cannot work. Call this once the events are parsed. */
int record_unwind__check(struct record_unwind *unwind, struct evlist *evlist,
			 const struct record_opts *opts)
{
	bool dwarf = callchain_param.enabled && callchain_param.record_mode == CALLCHAIN_DWARF;
	const char *conflict = find_conflict(evlist, opts);
	bool supported = live_unwinder__supported();

	if (unwind->automatic)
		unwind->enabled = dwarf && !conflict && supported;
	if (unwind->runtimes && !unwind->enabled && !unwind->automatic) {
		pr_err("--runtimes adds frames while it unwinds. Add --call-graph dwarf --unwind.\n");
		return -EINVAL;
	}

	unwind->runtimes &= unwind->enabled;
	if (!unwind->enabled)
		return 0;

	if (!dwarf)
		pr_err("--unwind has no stacks to unwind. Add --call-graph dwarf.\n");
	else if (conflict)
		pr_err("--unwind does not work with %s. Leave out one of them.\n", conflict);
	else if (!supported)
		pr_err("--unwind needs x86 or arm64, and libdw 0.188. Record without it, and use perf inject --convert-callchain.\n");
	else
		return 0;

	return -EINVAL;
}

/* Whether the unwinder sees each sample and each frame that a reader of the file would. */
static bool sees_all_hits(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel__has_branch_callstack(evsel) ||
		    (evsel->core.attr.sample_type & PERF_SAMPLE_READ))
			return false;
	}
	return !perf_guest;
}

/* With @wants_hits, the unwinder finds the dsos of @session that are hit, if it can. */
struct live_unwinder *record_unwind__start(const struct record_unwind *unwind,
					   struct perf_session *session, struct evlist *evlist,
					   bool wants_hits)
{
	struct live_unwinder_options options = {
		.session = session,
		.summarize = wants_hits && sees_all_hits(evlist),
		.max_queued = unwind->queue_size,
		.can_publish = evsel__can_publish_off_cpu,
		.publish = off_cpu_sample__publish,
		.runtimes = unwind->runtimes,
		.watcher = unwind->watcher,
		.is_waker = evsel__is_off_cpu_waker,
	};

	return live_unwinder__new(evlist, &options);
}

/*
 * A stack dump is of no use without the files that its process had mapped. Returns 1 if
 * those are now held, 0 if the mapped @evlist has no dumps, or -1.
 */
int evlist__hold_files(struct evlist *evlist)
{
	struct mmap *maps = evlist__mmap(evlist);
	struct evsel *evsel;
	bool dwarf = false;

	evlist__for_each_entry(evlist, evsel)
		dwarf |= evsel->core.attr.sample_type & PERF_SAMPLE_STACK_USER;
	if (!dwarf)
		return 0;

	if (held_files__start()) {
		pr_err("Failed to start the thread that holds the mapped files\n");
		return -1;
	}

	for (int i = 0; maps && i < evlist__core(evlist)->nr_mmaps; i++)
		maps[i].see_mmap2 = held_files__add;
	return 1;
}
