/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Send perf facts about a process ("news"), once for each exec and for each output file. */
#ifndef __PERF_OFF_CPU_NEWS_BPF_H
#define __PERF_OFF_CPU_NEWS_BPF_H

#include "common.bpf.h"
#include "news_data.h"
#include "tasks.bpf.h"

#define MAX_TOLD	16384

struct task_struct___news {
	__u64 start_time;
	__u64 self_exec_id;
} __attribute__((preserve_access_index));

/* Neither map exists without --off-cpu-wakers. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, OFF_CPU_NEWS_SIZE);
} news SEC(".maps");

/* What perf has been told. If an entry is evicted, perf is just told again. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__type(key, struct off_cpu_topic);
	__type(value, struct off_cpu_told);
	__uint(max_entries, MAX_TOLD);
} told SEC(".maps");

struct off_cpu_news_state news_state;

static __always_inline struct off_cpu_told told_of(struct task_struct *task)
{
	struct task_struct___news *t = (void *)task;

	return (struct off_cpu_told){
		BPF_CORE_READ(t, start_time), BPF_CORE_READ(t, self_exec_id), news_state.file,
	};
}

static __always_inline bool is_news(const struct off_cpu_topic *topic,
				    const struct off_cpu_told *now)
{
	struct off_cpu_told *last = bpf_map_lookup_elem(&told, topic);

	return !last || last->start_time != now->start_time || last->exec_id != now->exec_id ||
	       last->file != now->file;
}

#endif /* __PERF_OFF_CPU_NEWS_BPF_H */
