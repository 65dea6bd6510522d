/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* What bpf_off_cpu.c and off_cpu.bpf.c share. */
#ifndef UTIL_BPF_SKEL_OFF_CPU_DATA_H
#define UTIL_BPF_SKEL_OFF_CPU_DATA_H

struct sum_miss {
	__u64 count;
	__u64 ns;
};

/* See enum off_cpu_miss. */
struct sum_misses {
	struct sum_miss lost;
	struct sum_miss untimed;
	struct sum_miss full;
	struct sum_miss stackless;
	struct sum_miss cut_frames;
	struct sum_miss unfinished;
	struct sum_miss began_before;
};

#endif /* UTIL_BPF_SKEL_OFF_CPU_DATA_H */
