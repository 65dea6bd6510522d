/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What perf record would otherwise learn by reading its file again: the dsos that the
 * samples have hit, how many samples there are, their times, and what was lost.
 */
#ifndef __PERF_UNWINDER_LIVE_SUMMARY_H
#define __PERF_UNWINDER_LIVE_SUMMARY_H

#include <linux/types.h>

struct ip_callchain;
struct live_tasks;
struct perf_sample;
struct perf_session;
union perf_event;

struct live_summary {
	/* It takes the results. Without it, the functions below do nothing. */
	struct perf_session *session;
	struct live_tasks *tasks;
	/* In the file that is being written. */
	u64 nr_samples;
	u64 first_time, last_time;
	/* The kernel's map that was hit last. */
	u64 kernel_start, kernel_size;
};

void live_summary__add_event(struct live_summary *summary, const union perf_event *event);
void live_summary__add_sample(struct live_summary *summary, const struct perf_sample *sample);
void live_summary__add_frames(struct live_summary *summary, u32 pid,
			      const struct ip_callchain *user_frames);
void live_summary__add_unwound(struct live_summary *summary, u32 pid,
			       const struct ip_callchain *user_frames);
u64 live_summary__finish(struct live_summary *summary);

#endif /* __PERF_UNWINDER_LIVE_SUMMARY_H */
