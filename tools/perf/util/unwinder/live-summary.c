// SPDX-License-Identifier: GPL-2.0
#include "unwinder/live-summary.h"

#include <string.h>

#include "unwinder/live-tasks.h"
#include "unwinder/stats.h"
#include "util/dso.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/map.h"
#include "util/maps.h"
#include "util/sample.h"
#include "util/session.h"
#include "util/thread.h"
#include "util/tool.h"

/* @event goes to the file. It may be of any type. */
void live_summary__add_event(struct live_summary *summary, const union perf_event *event)
{
	const struct perf_event_header *header = &event->header;
	struct events_stats *stats;

	if (!summary->session || header->type >= PERF_RECORD_HEADER_MAX)
		return;

	stats = evlist__stats(summary->session->evlist);
	events_stats__inc(stats, header->type);
	if (header->type == PERF_RECORD_LOST)
		stats->total_lost += event->lost.lost;
	else if (header->type == PERF_RECORD_LOST_SAMPLES &&
		 !(header->misc & PERF_RECORD_MISC_LOST_SAMPLES_BPF))
		stats->total_lost_samples += event->lost_samples.lost;
	else if (header->type == PERF_RECORD_MMAP2 &&
		 (header->misc & PERF_RECORD_MISC_PROC_MAP_PARSE_TIMEOUT))
		stats->nr_proc_map_timeout++;
}

static struct map *find_user_map(struct live_summary *summary, u32 pid, u64 ip)
{
	struct thread *process = live_tasks__process(summary->tasks, pid);

	return process ? maps__peek(thread__maps(process), ip) : NULL;
}

static void hit_kernel(struct live_summary *summary, u64 ip)
{
	struct map *map = maps__peek(machine__kernel_maps(&summary->session->machines.host), ip);

	if (map) {
		dso__set_hit(map__dso(map));
		summary->kernel_start = map__start(map);
		summary->kernel_size = map__size(map);
	}
}

static void hit_user(struct live_summary *summary, u32 pid, u64 ip)
{
	struct map *map = find_user_map(summary, pid, ip);

	if (map)
		dso__set_hit(map__dso(map));
}

static __always_inline void hit(struct live_summary *summary, u32 pid, u8 cpumode, u64 ip)
{
	if (cpumode == PERF_RECORD_MISC_KERNEL) {
		if (unlikely(ip - summary->kernel_start >= summary->kernel_size))
			hit_kernel(summary, ip);
	} else if (cpumode == PERF_RECORD_MISC_USER) {
		hit_user(summary, pid, ip);
	}
}

/* The entries of @chain are in user space until a marker says otherwise. It may be unaligned. */
static void hit_chain(struct live_summary *summary, u32 pid, const struct ip_callchain *chain)
{
	u8 cpumode = PERF_RECORD_MISC_USER;
	const void *next = chain, *end;
	u64 nr, ip;

	memcpy(&nr, next, sizeof(nr));
	next += sizeof(nr);
	for (end = next + nr * sizeof(ip); next < end; next += sizeof(ip)) {
		memcpy(&ip, next, sizeof(ip));
		if (likely(ip < PERF_CONTEXT_MAX))
			hit(summary, pid, cpumode, ip);
		else if (ip == PERF_CONTEXT_KERNEL)
			cpumode = PERF_RECORD_MISC_KERNEL;
		else if (ip == PERF_CONTEXT_USER)
			cpumode = PERF_RECORD_MISC_USER;
		else /* A guest's frames follow, or the cookie of deferred ones. */
			cpumode = PERF_RECORD_MISC_CPUMODE_UNKNOWN;
	}
}

/* The samples come in time order, with the frames that the kernel gave them. */
void live_summary__add_sample(struct live_summary *summary, const struct perf_sample *sample)
{
	if (!summary->session)
		return;

	summary->nr_samples++;
	summary->first_time = summary->first_time ?: sample->time;
	summary->last_time = sample->time ?: summary->last_time;

	hit(summary, sample->pid, sample->cpumode, sample->ip);
	if (sample->callchain)
		hit_chain(summary, sample->pid, sample->callchain);
}

/* A sample has got the @user_frames that the kernel had deferred. */
void live_summary__add_frames(struct live_summary *summary, u32 pid,
			      const struct ip_callchain *user_frames)
{
	if (summary->session)
		hit_chain(summary, pid, user_frames);
}

/* A sample has got the @user_frames of a walk, which has marked their dsos. */
void live_summary__add_unwound(struct live_summary *summary, u32 pid,
			       const struct ip_callchain *user_frames)
{
	enum stack_end end;
	u64 last_ip;

	if (!summary->session)
		return;

	end = ip_callchain__marked_end(user_frames, &last_ip);
	unwinder_stats__count_unwound(end, end ? find_user_map(summary, pid, last_ip) : NULL);
}

/* A file ends. Warn of what it lacks as a reader would, and return the number of its samples. */
u64 live_summary__finish(struct live_summary *summary)
{
	struct perf_session *session = summary->session;
	u64 nr_samples = summary->nr_samples;

	live_tasks__pass_on_hits(summary->tasks);
	evlist__set_first_sample_time(session->evlist, summary->first_time);
	evlist__set_last_sample_time(session->evlist, summary->last_time);

	unwinder_stats__report(perf_session__env(session),
			       perf_omissions__least(session->tool->omissions, nr_samples));
	if (!session->tool->no_warn)
		perf_session__warn_about_errors(session);

	summary->nr_samples = 0;
	return nr_samples;
}
