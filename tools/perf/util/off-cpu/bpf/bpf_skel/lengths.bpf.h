/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* --off-cpu-wakers: count the waits that get no sample, by length. See OFF_CPU_STEP_SKIPPED. */
#ifndef __PERF_OFF_CPU_LENGTHS_BPF_H
#define __PERF_OFF_CPU_LENGTHS_BPF_H

#include "common.bpf.h"
#include "step.bpf.h"
#include "wait.bpf.h"

/* BPF has no instruction for a logarithm. */
static const __u8 log2_of[256] = {
	[2 ... 3] = 1, [4 ... 7] = 2, [8 ... 15] = 3, [16 ... 31] = 4,
	[32 ... 63] = 5, [64 ... 127] = 6, [128 ... 255] = 7,
};

static __always_inline __u64 bucket_of(__u64 length)
{
	__u64 units = length >> (OFF_CPU_FIRST_BUCKET_SHIFT - 1);

	if (units < 1 << 8)
		return log2_of[units];
	if (units < 1 << 16)
		return 8 + log2_of[(__u8)(units >> 8)];

	return units < 1 << OFF_CPU_NR_BUCKETS ? 16 + log2_of[(__u8)(units >> 16)] :
						 OFF_CPU_NR_BUCKETS - 1;
}

/* A wait of @length has been skipped, and added to the account with that @index. */
static __always_inline void count_length(struct task_waits *w, __u32 index, __u64 length)
{
	struct lengths *lengths = &w->lengths[index % OFF_CPU_ACCOUNTS];
	__u64 bucket = bucket_of(length);

	if (length > lengths->longest)
		lengths->longest = length;
	if (bucket < OFF_CPU_NR_BUCKETS)
		__sync_fetch_and_add(&lengths->counts[bucket], 1);
}

/* Write and empty the bucket with that @index, of the account with the index @of. */
__noinline int write_bucket(struct task_waits *w, __u32 of, __u32 index, __u64 task)
{
	struct off_cpu_step step = { .task = task };
	struct lengths *lengths;
	__u64 bucket = index;
	__u32 site;

	barrier_var(bucket);
	if (!records_wakers || !w || bucket >= OFF_CPU_NR_BUCKETS)
		return 0;

	lengths = &w->lengths[of % OFF_CPU_ACCOUNTS];
	step.link = __sync_lock_test_and_set(&lengths->counts[bucket], 0);
	if (!step.link)
		return 0;

	site = w->carry.accounts[of % OFF_CPU_ACCOUNTS].site;
	if (site != OFF_CPU_OTHER_SITES)
		site &= ~OFF_CPU_STALL_BIT;
	step.id = (__u64)serial_of(&w->path) << 32;
	step.what = step_what(OFF_CPU_STEP_SKIPPED, 0, site_state(site), site);
	off_cpu_step__set_bucket(&step, bucket);
	if (bucket_of(lengths->longest) == bucket)
		step.end = __sync_lock_test_and_set(&lengths->longest, 0);
	submit_step(&step);
	return 0;
}

/* These are not static, so that the verifier goes through each loop only once. */
__noinline int write_histogram(struct task_waits *w, __u32 of, __u64 task)
{
#pragma nounroll
	for (int bucket = 0; bucket < OFF_CPU_NR_BUCKETS; bucket++)
		write_bucket(w, of, bucket, task);
	return 0;
}

/* Write and empty the histograms of a thread. @task is as in a step. */
__noinline int write_lengths(struct task_waits *w, __u64 task)
{
#pragma nounroll
	for (int of = 0; w && of < OFF_CPU_ACCOUNTS && w->carry.accounts[of].site; of++)
		write_histogram(w, of, task);
	return 0;
}

#endif /* __PERF_OFF_CPU_LENGTHS_BPF_H */
