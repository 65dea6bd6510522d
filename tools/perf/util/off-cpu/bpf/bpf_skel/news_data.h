/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* What the BPF programs tell perf about processes. See news.bpf.h. */
#ifndef __PERF_OFF_CPU_NEWS_DATA_H
#define __PERF_OFF_CPU_NEWS_DATA_H

#ifdef __bpf__
#include "vmlinux.h"
#else
#include <stdbool.h>
#include <linux/types.h>
#endif

#include "../../format/steps.h"

#define OFF_CPU_NEWS_SIZE	(2 << 20)

enum off_cpu_news_kind {
	OFF_CPU_NEWS_COMMAND,
	/* A waker outside the target, and the mappings of its process. */
	OFF_CPU_NEWS_THREAD,
	OFF_CPU_NEWS_PROCESS,
};

/* The key and the value of the map of what perf has been told. */
struct off_cpu_topic {
	/* An enum off_cpu_news_kind, and a pid or tid as perf sees it. */
	__u32 kind;
	__u32 id;
};

struct off_cpu_told {
	/* These detect a reused id, an exec, and a new output file. */
	__u64 start_time;
	__u64 exec_id;
	__u64 file;
};

struct off_cpu_command_news {
	struct off_cpu_topic topic;
	__u64 time;
	__u64 size;
	__u64 omitted;
	/* The process has overwritten its arguments with a longer title, up to the first NUL. */
	bool is_title;
	char text[OFF_CPU_COMMAND_BYTES];
};

struct off_cpu_outsider_news {
	struct off_cpu_topic topic;
	struct off_cpu_told process;
	__u32 pid;
	__u32 needs_maps;
};

struct off_cpu_news_state {
	/* perf increments this for each output file, so that everything is sent again. */
	__u64 file;
	/* Threads whose command line could not be read yet. On the last try it counts as lost. */
	__u32 busy;
	bool last_try;
	__u64 lost_commands;
};

#endif /* __PERF_OFF_CPU_NEWS_DATA_H */
