/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Take an off-CPU sample of the current task. */
#ifndef __PERF_OFF_CPU_OUTPUT_BPF_H
#define __PERF_OFF_CPU_OUTPUT_BPF_H

#include "common.bpf.h"
#include "sleep_data.h"

#define ENOSPC	28

/* The most frames that BPF and the tracepoint put on top of __schedule(). */
#define MAX_TRACING_FRAMES	8

/* The verifier has to assume that both stacks can be full at once. */
struct sleep_buffer {
	__u64 words[OFF_CPU_PAYLOAD_WORDS(2 * (MAX_TRACING_FRAMES + 1 + OFF_CPU_MAX_FRAMES)) +
		    OFF_CPU_WAKE_WORDS];
};

/* Preemption is off in the scheduler, so nothing else uses these meanwhile. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct sleep_buffer);
	__uint(max_entries, 1);
} sleep_buffer SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct off_cpu_stats);
	__uint(max_entries, 1);
} sleep_stats SEC(".maps");

static inline void count_skipped(struct off_cpu_stats *stats, __u64 length)
{
	stats->skipped_sleeps++;
	stats->skipped_ns += length;
}

struct off_cpu_stack_config stacks;

/* The number of frames that a stack helper stored, which is at most @max. */
static __u64 nr_frames(long bytes, __u64 max)
{
	__u64 nr;

	if (bytes <= 0)
		return 0;

	/* The v6.1 verifier derives no bound from @max, so divide only after the test above. */
	barrier_var(bytes);
	nr = bytes / sizeof(__u64);
	return nr < max ? nr : max;
}

/* perf runs this once. Reading /proc/kallsyms up to these symbols would take far longer. */
SEC("syscall")
int find_sched_text(void *ctx)
{
	static const char start[] = "__sched_text_start", end[] = "__sched_text_end";

	return bpf_kallsyms_lookup_name(start, sizeof(start), 0, &stacks.sched_text_start) ?:
	       bpf_kallsyms_lookup_name(end, sizeof(end), 0, &stacks.sched_text_end);
}

/*
 * How many frames the tracepoint adds depends on the architecture, the compiler and what
 * else is attached to it. But the task's own stack always begins with __schedule().
 */
static __u64 nr_tracing_frames(const __u64 *frames)
{
	for (int i = 0; i < MAX_TRACING_FRAMES; i++) {
		if (frames[i] >= stacks.sched_text_start && frames[i] < stacks.sched_text_end)
			return i;
	}
	return 0;
}

/* Pass @value through a map, so that the verifier does not track each possible value. */
static __always_inline __u64 forget(__u64 *in_map, __u64 value)
{
	*in_map = value;
	barrier();
	return *in_map;
}

struct built_payload {
	__u64 *words;
	__u64 size;
	bool frames_cut;
};

/* Build @payload with the current task's frames and any @wake. Valid until the next call. */
static __always_inline bool build_payload(void *ctx, const struct off_cpu_payload *payload,
					  const struct off_cpu_wake *wake, bool walk_user,
					  struct built_payload *built)
{
	struct sleep_buffer *buffer = this_cpu(&sleep_buffer);
	__u64 max = stacks.max_frames, skip, kernel, room, user = 0, nr;
	__u64 *words, *ips;
	long ret;

	if (!buffer || max > OFF_CPU_MAX_FRAMES)
		return false;

	ips = off_cpu_payload__ips(buffer->words);
	ret = bpf_get_stack(ctx, ips + 1, (MAX_TRACING_FRAMES + max) * sizeof(__u64), 0);

	/* Start the payload later, over the tracing frames, so that no frame has to be moved. */
	skip = forget(buffer->words, nr_tracing_frames(ips + 1)) % MAX_TRACING_FRAMES;
	words = buffer->words + skip;
	ips = off_cpu_payload__ips(words);

	/* Readers take the first frame for the ip, so there has to be one. */
	kernel = nr_frames(ret - skip * sizeof(__u64), stacks.walk_kernel ? max : 1) ?: 1;
	ips[0] = PERF_CONTEXT_KERNEL;
	nr = 1 + kernel;

	/*
	 * The verifier cannot tell that room is small, so keep the compiler from dropping
	 * the test.
	 */
	room = max - kernel;
	barrier_var(room);
	if (walk_user && room <= OFF_CPU_MAX_FRAMES) {
		ret = bpf_get_stack(ctx, ips + nr + 1, room * sizeof(__u64), BPF_F_USER_STACK);
		user = nr_frames(ret, room);
		if (user) {
			ips[nr] = PERF_CONTEXT_USER;
			nr += 1 + user;
		}
	}

	built->words = words;
	built->size = off_cpu_payload__build(words, nr, payload);
	if (wake)
		built->size = off_cpu_payload__add_wake(words, built->size, wake);
	built->frames_cut = kernel + user >= max;
	return true;
}

/* Starts at 1. perf increments it each time that it is about to read the ring buffers. */
__u64 ring_reading = 1;

/* Write a sample with @payload and the current task's frames. Returns false if it cannot. */
static __always_inline bool output_sample(void *ctx, const struct off_cpu_payload *payload,
					  const struct off_cpu_wake *wake,
					  struct off_cpu_stats *stats)
{
	struct built_payload built;
	long err;

	/* Do not retry a full ring buffer: the kernel would count each try as a lost sample. */
	if (stats->full_at_reading == ring_reading ||
	    !build_payload(ctx, payload, wake, stacks.walk_user, &built))
		return false;

	err = bpf_perf_event_output(ctx, &offcpu_output, BPF_F_CURRENT_CPU, built.words,
				    built.size);
	if (err == -ENOSPC)
		stats->full_at_reading = ring_reading;
	else if (!err)
		stats->cut_stacks += built.frames_cut;

	return !err;
}

#endif /* __PERF_OFF_CPU_OUTPUT_BPF_H */
