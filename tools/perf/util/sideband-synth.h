/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_SIDEBAND_SYNTH_H
#define __PERF_SIDEBAND_SYNTH_H

#include <stdbool.h>
#include <sys/types.h>
#include <linux/types.h>

#include "synthetic-events.h"

struct option;

#define OPT_SYNTH_SOURCE()						\
	OPT_CALLBACK(0, "synth-source", NULL, "auto|kernel|proc",	\
		     "where to learn of the tasks that are already running", parse_synth_source)

int parse_synth_source(const struct option *opt, const char *str, int unset);

/* The kernel as the source of synthesized events. The caller fills in the first part. */
struct sideband_synth {
	const struct perf_tool *tool;
	perf_event__handler_t process;
	struct machine *machine;
	bool needs_mmap;
	bool mmap_data;

	int fd;
	void *buf;
	union perf_event *event;
	/* A bit for each tid whose COMM record has been delivered. */
	unsigned long *described;
	/* The tasks that the kernel would not describe. */
	u64 nr_skipped;
	pid_t new_leader;
};

int sideband_synth__open(struct sideband_synth *synth);
void sideband_synth__close(struct sideband_synth *synth);

int sideband_synth__system(struct sideband_synth *synth);
int sideband_synth__thread(struct sideband_synth *synth, pid_t tid);
bool sideband_synth__described(const struct sideband_synth *synth, pid_t tid);
bool sideband_synth__may_use_proc(const struct sideband_synth *synth);

#endif /* __PERF_SIDEBAND_SYNTH_H */
