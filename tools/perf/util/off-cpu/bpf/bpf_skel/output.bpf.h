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
	/* The payload begins after that many words, and has that many entries and bytes. */
	__u64 skip, nr, size;
	bool frames_cut;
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

static __always_inline __u64 *payload_words(struct sleep_buffer *buffer)
{
	return buffer->words + buffer->skip % MAX_TRACING_FRAMES;
}

/* The verifier cannot tell that what a buffer holds is small, so tell it. */
static __always_inline __u64 at_most(__u64 value, __u64 limit)
{
	barrier_var(value);
	return value < limit ? value : limit;
}

#define MAX_ENTRIES		(2 + OFF_CPU_MAX_FRAMES)
#define MAX_PAYLOAD_SIZE	((OFF_CPU_PAYLOAD_WORDS(MAX_ENTRIES) + OFF_CPU_WAKE_WORDS) * 8)

/*
 * The kernel's frames are in @buffer, and take that many @bytes. This and finish_payload() are
 * not static, so that the verifier goes through their callers only once.
 */
__noinline int take_kernel_frames(struct sleep_buffer *buffer, long bytes)
{
	if (!buffer)
		return 0;

	/* Start the payload later, over the tracing frames, so that no frame has to be moved. */
	buffer->skip = nr_tracing_frames(off_cpu_payload__ips(buffer->words) + 1);
	off_cpu_payload__ips(payload_words(buffer))[0] = PERF_CONTEXT_KERNEL;

	/* Readers take the first frame for the ip, so there has to be one. */
	buffer->nr = 1 + (nr_frames(bytes - buffer->skip * sizeof(__u64),
				    stacks.walk_kernel ? stacks.max_frames : 1) ?: 1);
	return 0;
}

/* The user's frames follow, and take that many @bytes. */
__noinline int finish_payload(struct sleep_buffer *buffer, long bytes,
			      const struct off_cpu_payload *payload,
			      const struct off_cpu_wake *wake)
{
	__u64 *words, user = nr_frames(bytes, OFF_CPU_MAX_FRAMES);

	if (!buffer || !payload)
		return 0;

	words = payload_words(buffer);
	buffer->frames_cut = buffer->nr - 1 + user >= stacks.max_frames;
	if (user) {
		off_cpu_payload__ips(words)[at_most(buffer->nr, MAX_ENTRIES)] = PERF_CONTEXT_USER;
		buffer->nr += 1 + user;
	}

	buffer->size = off_cpu_payload__build(words, at_most(buffer->nr, MAX_ENTRIES), payload);
	if (wake)
		buffer->size = off_cpu_payload__add_wake(words, buffer->size, wake);
	return 0;
}

/* Build @payload in @buffer, with the current task's frames and any @wake. */
static __always_inline void build_payload(void *ctx, struct sleep_buffer *buffer,
					  const struct off_cpu_payload *payload,
					  const struct off_cpu_wake *wake, bool walk_user)
{
	__u64 max = at_most(stacks.max_frames, OFF_CPU_MAX_FRAMES), nr, room;
	long bytes = 0;

	take_kernel_frames(buffer, bpf_get_stack(ctx, off_cpu_payload__ips(buffer->words) + 1,
						 (MAX_TRACING_FRAMES + max) * sizeof(__u64), 0));
	if (walk_user) {
		nr = at_most(buffer->nr, 1 + OFF_CPU_MAX_FRAMES);
		room = at_most(max + 1 - nr, OFF_CPU_MAX_FRAMES);
		bytes = bpf_get_stack(ctx, off_cpu_payload__ips(payload_words(buffer)) + nr + 1,
				      room * sizeof(__u64), BPF_F_USER_STACK);
	}
	finish_payload(buffer, bytes, payload, wake);
}

/* Starts at 1. perf increments it each time that it is about to read the ring buffers. */
__u64 ring_reading = 1;

/* Write a sample with @payload and the current task's frames. Returns false if it cannot. */
static __always_inline bool output_sample(void *ctx, const struct off_cpu_payload *payload,
					  const struct off_cpu_wake *wake,
					  struct off_cpu_stats *stats)
{
	struct sleep_buffer *buffer = this_cpu(&sleep_buffer);
	long err;

	/* Do not retry a full ring buffer: the kernel would count each try as a lost sample. */
	if (!buffer || stats->full_at_reading == ring_reading)
		return false;

	build_payload(ctx, buffer, payload, wake, stacks.walk_user);
	err = bpf_perf_event_output(ctx, &offcpu_output, BPF_F_CURRENT_CPU, payload_words(buffer),
				    at_most(buffer->size, MAX_PAYLOAD_SIZE));
	if (err == -ENOSPC)
		stats->full_at_reading = ring_reading;
	else if (!err)
		stats->cut_stacks += buffer->frames_cut;

	return !err;
}

#endif /* __PERF_OFF_CPU_OUTPUT_BPF_H */
