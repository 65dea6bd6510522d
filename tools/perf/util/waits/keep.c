// SPDX-License-Identifier: GPL-2.0
/*
 * Most long waits are idle, and it takes stacks to tell. But to name those costs more than to
 * record them. So first read only a file's steps, and go by what is known of their call sites.
 */
#include "waits/keep.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/string.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "util/debug.h"
#include "util/util.h"
#include "waits/load.h"
#include "waits/phrase.h"
#include "waits/rounds.h"

/* If something slow is this near to an end of its file, the file beyond that is kept too. */
#define MARGIN_NS	NSEC_PER_SEC
/* Threads come and go, and change what they do. So all is forgotten after this many files. */
#define MAX_AGE		64
/* In the place of a site. Its waits stand for all that the thread does. */
#define WHOLE_THREAD	(~0U)

struct site {
	struct site_key {
		char label[WAITS_COMM_SIZE];
		u32 site;
	} key;
	/* Its waits may delay work. It is where a thread waits for requests. */
	bool delays, ends_rounds;
	/* The file that those are from. */
	u64 file;
};

/* What is slow in one file. */
struct finding {
	struct waits_span all;
	u64 longest_ns;
	bool is_round;
};

static const struct waits_filter everything;

static struct site *find_site(struct waits_keeper *keeper, const struct waits_thread *thread,
			      u32 site, bool add)
{
	struct site_key key = { .site = site };

	waits_thread__label(thread, key.label);
	return add ? waits_pool__findnew(&keeper->sites, &key, sizeof(key), sizeof(struct site)) :
		     waits_pool__find(&keeper->sites, &key, sizeof(key));
}

/* A wait that is cut by an end of the file may have its other half beyond that. */
static bool is_long(const struct waits_keeper *keeper, const struct waits_model *model,
		    struct waits_span span)
{
	bool is_cut = span.start <= model->windows[0].start ||
		      span.end >= model->windows[model->nr_windows - 1].end;

	return waits_span__length(span) >= keeper->slow_ns / (is_cut ? 2 : 1);
}

static bool is_long_round(struct waits_keeper *keeper, const struct waits_thread *thread,
			  const struct off_cpu_step *step)
{
	u64 ns = step->end - step->start;
	const struct site *site;

	if (ns < keeper->slow_ns || off_cpu_step__kind(step) == OFF_CPU_STEP_CALL)
		return ns >= keeper->slow_ns;

	site = find_site(keeper, thread, off_cpu_step__site(step), /*add=*/false);
	if (!site || !site->ends_rounds)
		return !site;

	/* The thread may have been idle at another site meanwhile. */
	for (size_t i = waits_thread__waits_before(thread, step->start);
	     i < thread->nr_waits && thread->waits[i].end <= step->end; i++) {
		site = find_site(keeper, thread, thread->waits[i].site, /*add=*/false);
		if (site && site->ends_rounds)
			ns -= thread->waits[i].woken - thread->waits[i].start;
	}
	return ns >= keeper->slow_ns;
}

/* A round has no step if it is not over, or if it ends with its thread. */
static bool is_long_without_step(struct waits_keeper *keeper, const struct waits_model *model,
				 const struct waits_thread *thread)
{
	struct waits_span last = { max(thread->birth, model->windows[0].start), thread->last };
	const struct site *site;
	size_t i = thread->nr_waits;

	if (thread->birth && thread->exit)
		return thread->exit - thread->birth >= keeper->slow_ns;

	for (; i; i--) {
		site = find_site(keeper, thread, thread->waits[i - 1].site, /*add=*/false);
		if (site && site->ends_rounds)
			break;
	}
	last.start = i ? thread->waits[i - 1].woken : last.start;
	return waits_span__length(last) >= keeper->slow_ns;
}

/* @model has no stacks. */
static bool may_be_slow(struct waits_keeper *keeper, const struct waits_model *model,
			const struct waits_thread *thread)
{
	const struct site *whole = find_site(keeper, thread, WHOLE_THREAD, /*add=*/false);

	if ((!whole || whole->delays) && is_long_without_step(keeper, model, thread))
		return true;

	for (const struct waits_wait *wait = thread->waits;
	     wait < thread->waits + thread->nr_waits; wait++) {
		struct waits_span span = { wait->start, wait->end };
		const struct site *site;

		if (wait->lost || !is_long(keeper, model, span))
			continue;

		site = find_site(keeper, thread, wait->site, /*add=*/false);
		if (!site || site->delays ||
		    (site->ends_rounds && wait->end - wait->woken >= keeper->slow_ns))
			return true;
	}

	for (size_t i = 0; i < thread->nr_rounds; i++) {
		if (is_long_round(keeper, thread, &thread->rounds[i]))
			return true;
	}
	return false;
}

static bool delays_work(const struct waits_wait *wait)
{
	return !wait->lost && wait->standing == WAITS_BLOCKED && wait->role <= WAITS_ROLE_SIDE;
}

static struct site *learn_site(struct waits_keeper *keeper, const struct waits_thread *thread,
			       u32 key)
{
	struct site *site = find_site(keeper, thread, key, /*add=*/true);

	if (site && site->file != keeper->nr_files)
		*site = (struct site){ .key = site->key, .file = keeper->nr_files };
	return site;
}

static void learn(struct waits_keeper *keeper, const struct waits_thread *thread)
{
	struct waits_samples sleeps = thread->samples[WAITS_SAMPLE_SLEEP];
	struct site *site = learn_site(keeper, thread, WHOLE_THREAD);

	if (site)
		site->delays |= waits_thread__is_front(thread);

	for (size_t i = 0; i < thread->nr_rounds; i++)
		learn_site(keeper, thread, off_cpu_step__site(&thread->rounds[i]));

	for (size_t i = 0; i < thread->nr_waits; i++) {
		const struct waits_wait *wait = &thread->waits[i];

		site = learn_site(keeper, thread, wait->site);
		if (site) {
			site->delays |= delays_work(wait);
			/* A server that has had no request yet is not known to be one. */
			site->ends_rounds |= waits_wait__is_idle(wait) && !thread->is_periodic;
		}
	}

	for (size_t i = 0; i < sleeps.nr; i++) {
		site = sleeps.at[i].sleep->need == WAITS_NEED_REQUEST ?
		       learn_site(keeper, thread, sleeps.at[i].site) : NULL;
		if (site)
			site->ends_rounds = true;
	}
}

static void note(struct finding *finding, struct waits_span span, bool is_round)
{
	finding->all.start = finding->longest_ns ? min(finding->all.start, span.start) : span.start;
	finding->all.end = max(finding->all.end, span.end);
	if (waits_span__length(span) > finding->longest_ns) {
		finding->longest_ns = waits_span__length(span);
		finding->is_round = is_round;
	}
}

static int find_slow(struct waits_keeper *keeper, const struct waits_model *model,
		     struct finding *finding)
{
	struct waits_rounds rounds;
	int err = waits_rounds__init(&rounds, model, &everything);

	for (size_t i = 0; !err && i < rounds.services.nr; i++) {
		const struct waits_service *service = rounds.services.items[i];

		for (size_t j = service->is_front ? service->rounds.nr : 0;
		     j-- && waits_lengths__at(&service->rounds, j) >= keeper->slow_ns;)
			note(finding, service->rounds.at[j].leg.span, /*is_round=*/true);
	}
	waits_rounds__exit(&rounds);

	for (const struct waits_thread *thread = model->threads;
	     thread < model->threads + model->nr_threads; thread++) {
		if (!waits_filter__has_thread(&everything, thread))
			continue;

		learn(keeper, thread);
		for (size_t i = 0; i < thread->nr_waits; i++) {
			struct waits_span span = { thread->waits[i].start, thread->waits[i].end };

			if (delays_work(&thread->waits[i]) && is_long(keeper, model, span))
				note(finding, span, /*is_round=*/false);
		}
	}
	return err;
}

/* Sets @whole to the time that the file covers. */
static int judge(struct waits_keeper *keeper, const char *path, struct finding *finding,
		 struct waits_span *whole)
{
	struct waits_input input = {
		.path = path, .steps_only = true, .omissions = PERF_OMISSIONS_NONE
	};
	struct waits_model model;
	bool suspect = false;
	int err;

	waits_model__init(&model);
	err = waits_model__load(&model, &input);
	for (size_t i = 0; !err && !suspect && i < model.nr_threads; i++)
		suspect = waits_filter__has_thread(&everything, &model.threads[i]) &&
			  may_be_slow(keeper, &model, &model.threads[i]);

	/* The target has no threads at present. */
	if (err == -ENODATA && model.nr_steps)
		err = 0;
	waits_model__exit(&model);
	if (!suspect)
		return err;

	pr_debug("Reading the stacks in %s\n", path);
	input.steps_only = false;
	waits_model__init(&model);
	err = waits_model__load(&model, &input) ?: find_slow(keeper, &model, finding);
	if (!err)
		*whole = (struct waits_span){
			model.windows[0].start, model.windows[model.nr_windows - 1].end
		};
	waits_model__exit(&model);
	return err;
}

/* Without memory, the file just stays. */
static void keep(struct waits_keeper *keeper, const char *path)
{
	if (keeper->nr_kept == keeper->most_files) {
		unlink(keeper->kept[0]);
		pr_info("[ perf waits: Removed %s, as --switch-max-files is %zu ]\n",
			keeper->kept[0], keeper->most_files);
		free(keeper->kept[0]);
		memmove(keeper->kept, keeper->kept + 1, --keeper->nr_kept * sizeof(*keeper->kept));
	}
	if (realloc_array_as_needed(keeper->kept, keeper->room, keeper->nr_kept, NULL))
		return;

	keeper->kept[keeper->nr_kept] = strdup(path);
	keeper->nr_kept += !!keeper->kept[keeper->nr_kept];
}

static void settle_spare(struct waits_keeper *keeper, bool is_wanted)
{
	if (keeper->spare && is_wanted)
		keep(keeper, keeper->spare);
	else if (keeper->spare)
		unlink(keeper->spare);
	zfree(&keeper->spare);
}

/* A file that cannot be read is kept. */
void waits_keeper__add(struct waits_keeper *keeper, const char *path)
{
	struct finding finding = {};
	char time[WAITS_TIME_SIZE];
	struct waits_span whole = {};
	int err;

	if (++keeper->nr_files % MAX_AGE == 0) {
		waits_pool__exit(&keeper->sites);
		waits_pool__init(&keeper->sites);
	}
	err = judge(keeper, path, &finding, &whole);

	settle_spare(keeper, finding.longest_ns && finding.all.start < whole.start + MARGIN_NS);
	if (finding.longest_ns || err || (keeper->wants_next && keeper->most_files > 1))
		keep(keeper, path);
	else
		keeper->spare = strdup(path);
	keeper->wants_next = finding.longest_ns && finding.all.end + MARGIN_NS > whole.end;

	if (finding.longest_ns)
		pr_info("[ perf waits: A %s took %s. To see why: perf waits %s -i %s ]\n",
			finding.is_round ? "round of work" : "wait",
			waits_time(time, finding.longest_ns), finding.is_round ? "slow" : "report",
			path);
}

void waits_keeper__init(struct waits_keeper *keeper, u64 slow_ns, size_t most_files)
{
	*keeper = (struct waits_keeper){ .slow_ns = slow_ns, .most_files = most_files };
	waits_pool__init(&keeper->sites);
}

void waits_keeper__exit(struct waits_keeper *keeper)
{
	settle_spare(keeper, /*is_wanted=*/false);
	if (keeper->nr_files)
		pr_info("[ perf waits: Kept %zu of %llu files ]\n", keeper->nr_kept,
			(unsigned long long)keeper->nr_files);

	while (keeper->nr_kept)
		free(keeper->kept[--keeper->nr_kept]);
	free(keeper->kept);
	waits_pool__exit(&keeper->sites);
}
