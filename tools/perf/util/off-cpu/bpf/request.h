/* SPDX-License-Identifier: GPL-2.0 */
/* --request: where a function begins and ends, and the uprobes there. */
#ifndef __PERF_OFF_CPU_REQUEST_H
#define __PERF_OFF_CPU_REQUEST_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

struct bpf_link;
struct bpf_program;
struct record_opts;

/* It starts zeroed. */
struct off_cpu_request {
	char *path;
	struct off_cpu_request_probe {
		u64 offset;
		bool is_entry;
		struct bpf_link *link;
	} *probes;
	size_t nr, room;
};

/* These return 0, or a negative error after a message. */
int off_cpu_request__find(struct off_cpu_request *request, const struct record_opts *opts);
int off_cpu_request__attach(struct off_cpu_request *request, struct bpf_program *on_entry,
			    struct bpf_program *on_exit);
void off_cpu_request__exit(struct off_cpu_request *request);

#endif /* __PERF_OFF_CPU_REQUEST_H */
