/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_OFF_CPU_CPU_CLOCK_H
#define __PERF_OFF_CPU_CPU_CLOCK_H

struct bpf_program;
struct evlist;
struct evsel;
struct record_opts;

struct evsel *off_cpu_clock__find(struct evlist *evlist, const struct record_opts *opts);
int off_cpu_clock__share(struct evlist *evlist, struct evsel *clock,
			 const struct record_opts *opts);
int off_cpu_clock__filter(struct evsel *clock, const struct bpf_program *prog);

#endif /* __PERF_OFF_CPU_CPU_CLOCK_H */
