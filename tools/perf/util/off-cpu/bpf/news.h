/* SPDX-License-Identifier: GPL-2.0 */
/* Write what BPF tells perf about processes. See bpf_skel/news.bpf.h. */
#ifndef __PERF_OFF_CPU_NEWS_H
#define __PERF_OFF_CPU_NEWS_H

#include "off-cpu/bpf/bpf_skel/news_data.h"

struct bpf_object;
struct off_cpu;
struct ring_buffer;

/* Without off_cpu_news__init(), the other functions do nothing. */
struct off_cpu_news {
	struct off_cpu *off_cpu;
	struct off_cpu_news_state *state;
	struct ring_buffer *ring;
	/* The command lines of the running processes have not been written to this file yet. */
	bool lacks_commands;
};

void off_cpu_news__prepare(struct bpf_object *obj, bool wanted, bool commands);
int off_cpu_news__init(struct off_cpu_news *news, struct off_cpu *off_cpu,
		       struct off_cpu_news_state *state);
void off_cpu_news__exit(struct off_cpu_news *news);

int off_cpu_news__start(struct off_cpu_news *news);
int off_cpu_news__read(struct off_cpu_news *news);
int off_cpu_news__end_file(struct off_cpu_news *news);

#endif /* __PERF_OFF_CPU_NEWS_H */
