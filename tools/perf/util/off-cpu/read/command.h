/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The command lines of the processes that --off-cpu-wakers follows. If the file has none
 * for a process, that process has not called exec and has its parent's command line.
 */
#ifndef __PERF_OFF_CPU_COMMAND_H
#define __PERF_OFF_CPU_COMMAND_H

#include <stdio.h>
#include <linux/types.h>

struct strlist;
union perf_event;

#define OFF_CPU_COMMAND_SIZE	4096

struct off_cpu_command {
	u32 pid;
	/* The time of the exec, or the start time if already running, on the clock of the steps. */
	u64 time;
	/* The arguments with spaces between them, and "[...]" where a part is missing. */
	char text[OFF_CPU_COMMAND_SIZE];
};

int off_cpu_command__parse(const union perf_event *event, struct off_cpu_command *command);
int off_cpu_command__redact(union perf_event *event, struct strlist *names);
size_t off_cpu_command__fprintf_event(const union perf_event *event, FILE *fp);

#endif /* __PERF_OFF_CPU_COMMAND_H */
