/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * The payload of an off-CPU sample is its raw data, and overrides the fields of
 * the sample itself. Only this header knows the layout:
 *
 *	u32	pid, tid;
 *	u64	period;
 *	u64	nr;
 *	u64	ips[nr];	a callchain that begins with a context marker
 *	u64	cgroup;
 *	u64	state;		since version 1
 *	u64	runnable;	since version 1
 *	u64	length;		since version 2
 *	u64	flags;		since version 2
 *	struct off_cpu_wake;	since version 3, which only --off-cpu-wakers writes
 *				It has grown in version 4.
 *
 * A new version only appends words, so a reader tells the version from the
 * number of words after the callchain, and ignores those that it does not know.
 *
 * Like all raw data, a payload in a sample is aligned to four bytes only.
 */
#ifndef __PERF_OFF_CPU_PAYLOAD_H
#define __PERF_OFF_CPU_PAYLOAD_H

#ifdef __bpf__
#include "vmlinux.h"
#else
#include <byteswap.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <linux/types.h>
#endif

#include "wake.h"

/* The version that off_cpu_payload__build() writes. Appending a wake makes it version 4. */
#define OFF_CPU_PAYLOAD_VERSION	2

/* Why a task is off the CPU. These numbers are in perf.data. */
enum off_cpu_state {
	OFF_CPU_UNKNOWN,
	OFF_CPU_SLEEP,
	OFF_CPU_UNINTERRUPTIBLE,
	OFF_CPU_IOWAIT,
	OFF_CPU_STOPPED,
	OFF_CPU_PREEMPTED,
	OFF_CPU_THROTTLED,
	OFF_CPU_NR_STATES
};

/* In place of the runnable time, if the scheduler does not know it. */
#define OFF_CPU_NO_RUNNABLE	(~0ULL)

/* How a sample relates to its wait. These bits are in perf.data. */
enum off_cpu_flag {
	/* The period is not the length: it stands for other, skipped waits too. */
	OFF_CPU_WEIGHTED	= 1 << 0,
	/* The wait went on after the recording, the file or the enabled period had ended. */
	OFF_CPU_UNFINISHED	= 1 << 1,
	/* The wait began before the recording, the file or the enabled period did. */
	OFF_CPU_BEGAN_BEFORE	= 1 << 2,
	/*
	 * Not a wait of its own, but the skipped time that a thread still carried for this
	 * call site when it exited or the recording ended. Weighted, with length 0.
	 */
	OFF_CPU_REMAINDER	= 1 << 3,
	/* The sample bypassed the event's ring buffer, and its stack dump was cut as a result. */
	OFF_CPU_SHORTENED	= 1 << 4,
};

/* All of a payload but its callchain. */
struct off_cpu_payload {
	__u32 version;
	__u32 pid;
	__u32 tid;
	/* The time that the sample stands for. */
	__u64 period;
	__u64 cgroup;
	/* An enum off_cpu_state. */
	__u64 state;
	/* The part of the period that was spent waiting for a CPU. */
	__u64 runnable;
	/* How long this one wait lasted, within the recording. */
	__u64 length;
	/* Bits of enum off_cpu_flag. */
	__u64 flags;
};

/* Scale the @runnable time of a wait of @length to a sample of @weight. */
static inline __u64 off_cpu_runnable__scale(__u64 runnable, __u64 length, __u64 weight)
{
	if (runnable == OFF_CPU_NO_RUNNABLE || weight == length)
		return runnable;

	/* A skipped wait is below a second, so neither product overflows. */
	return weight / length * runnable + weight % length * runnable / length;
}

/* The words before the callchain's entries, and after them. Private to this header. */
enum { __OFF_CPU_IDS, __OFF_CPU_PERIOD, __OFF_CPU_NR, __OFF_CPU_HEAD };
enum {
	__OFF_CPU_CGROUP,
	__OFF_CPU_TAIL_V0,
	__OFF_CPU_STATE = __OFF_CPU_TAIL_V0,
	__OFF_CPU_RUNNABLE,
	__OFF_CPU_TAIL_V1,
	__OFF_CPU_LENGTH = __OFF_CPU_TAIL_V1,
	__OFF_CPU_FLAGS,
	__OFF_CPU_TAIL
};

/* The words that it takes to build a payload, with one to spare for the padding of raw data. */
#define OFF_CPU_PAYLOAD_WORDS(nr_ips)	(__OFF_CPU_HEAD + (nr_ips) + __OFF_CPU_TAIL + 1)
/* The extra words that off_cpu_payload__add_wake() needs. */
#define OFF_CPU_WAKE_WORDS		(sizeof(struct off_cpu_wake) / sizeof(__u64))

/* Where the callchain's entries go, so that a stack can be walked straight into @words. */
static inline __u64 *off_cpu_payload__ips(__u64 *words)
{
	return words + __OFF_CPU_HEAD;
}

/* Build @payload around the @nr_ips entries that are in @words already. Returns its size. */
static inline __u64 off_cpu_payload__build(__u64 *words, __u64 nr_ips,
					   const struct off_cpu_payload *payload)
{
	__u64 *tail = off_cpu_payload__ips(words) + nr_ips;
	__u32 ids[2] = { payload->pid, payload->tid };

	__builtin_memcpy(&words[__OFF_CPU_IDS], ids, sizeof(ids));
	words[__OFF_CPU_PERIOD] = payload->period;
	words[__OFF_CPU_NR] = nr_ips;
	tail[__OFF_CPU_CGROUP] = payload->cgroup;
	if (!payload->version)
		return (__OFF_CPU_HEAD + nr_ips + __OFF_CPU_TAIL_V0) * sizeof(__u64);

	tail[__OFF_CPU_STATE] = payload->state;
	tail[__OFF_CPU_RUNNABLE] = payload->runnable;
	if (payload->version == 1)
		return (__OFF_CPU_HEAD + nr_ips + __OFF_CPU_TAIL_V1) * sizeof(__u64);

	tail[__OFF_CPU_LENGTH] = payload->length;
	tail[__OFF_CPU_FLAGS] = payload->flags;
	return (__OFF_CPU_HEAD + nr_ips + __OFF_CPU_TAIL) * sizeof(__u64);
}

/* Append @wake to the payload of @size bytes that was built in @words. Returns the new size. */
static inline __u64 off_cpu_payload__add_wake(__u64 *words, __u64 size,
					      const struct off_cpu_wake *wake)
{
	*(struct off_cpu_wake *)((char *)words + size) = *wake;
	return size + sizeof(*wake);
}

#ifndef __bpf__

struct ip_callchain;

static inline __u64 __off_cpu_payload__word(const void *raw, __u64 index)
{
	__u64 word;

	memcpy(&word, raw + index * sizeof(word), sizeof(word));
	return word;
}

/* Parse the @size bytes at @raw, into which @callchain will point. Returns 0 or -EFAULT. */
static inline int off_cpu_payload__parse(struct off_cpu_payload *payload,
					 struct ip_callchain **callchain, void *raw, __u32 size)
{
	__u64 words = size / sizeof(__u64), nr_ips;
	const __u32 *ids = raw;
	const void *tail;

	if (words <= __OFF_CPU_HEAD)
		return -EFAULT;

	nr_ips = __off_cpu_payload__word(raw, __OFF_CPU_NR);
	if (nr_ips >= words - __OFF_CPU_HEAD)
		return -EFAULT;

	*callchain = raw + __OFF_CPU_NR * sizeof(__u64);
	tail = raw + (__OFF_CPU_HEAD + nr_ips) * sizeof(__u64);
	*payload = (struct off_cpu_payload){
		.pid = ids[0],
		.tid = ids[1],
		.period = __off_cpu_payload__word(raw, __OFF_CPU_PERIOD),
		.cgroup = __off_cpu_payload__word(tail, __OFF_CPU_CGROUP),
		.runnable = OFF_CPU_NO_RUNNABLE,
	};
	if (words - __OFF_CPU_HEAD - nr_ips < __OFF_CPU_TAIL_V1)
		return 0;

	payload->version = 1;
	payload->state = __off_cpu_payload__word(tail, __OFF_CPU_STATE);
	payload->runnable = __off_cpu_payload__word(tail, __OFF_CPU_RUNNABLE);
	if (payload->state >= OFF_CPU_NR_STATES)
		payload->state = OFF_CPU_UNKNOWN;
	if (words - __OFF_CPU_HEAD - nr_ips < __OFF_CPU_TAIL)
		return 0;

	payload->version = 2;
	payload->length = __off_cpu_payload__word(tail, __OFF_CPU_LENGTH);
	payload->flags = __off_cpu_payload__word(tail, __OFF_CPU_FLAGS);
	return 0;
}

/* The offset of the wake in a payload that has been parsed successfully. */
static inline __u64 __off_cpu_payload__wake_at(const void *raw)
{
	return (__OFF_CPU_HEAD + __off_cpu_payload__word(raw, __OFF_CPU_NR) + __OFF_CPU_TAIL) *
	       sizeof(__u64);
}

/* How much of a struct off_cpu_wake such a payload has. */
static inline __u64 __off_cpu_payload__wake_size(const void *raw, __u32 size)
{
	__u64 at = __off_cpu_payload__wake_at(raw), v3 = offsetof(struct off_cpu_wake, hints);

	if (size >= at + sizeof(struct off_cpu_wake))
		return sizeof(struct off_cpu_wake);
	return size >= at + v3 ? v3 : 0;
}

/* Read @wake from a payload that has been parsed successfully. Returns false if it has none. */
static inline bool off_cpu_payload__parse_wake(struct off_cpu_wake *wake, const void *raw,
					       __u32 size)
{
	__u64 known = __off_cpu_payload__wake_size(raw, size);

	if (!known)
		return false;

	memset(wake, 0, sizeof(*wake));
	memcpy(wake, raw + __off_cpu_payload__wake_at(raw), known);
	if (wake->cause >= OFF_CPU_NR_CAUSES)
		wake->cause = OFF_CPU_CAUSE_UNKNOWN;
	return true;
}

/* Write back a @wake that was parsed. What a later version has appended to it is cleared. */
static inline void off_cpu_payload__replace_wake(void *raw, __u32 size,
						 const struct off_cpu_wake *wake)
{
	__u64 at = __off_cpu_payload__wake_at(raw);

	memset(raw + at, 0, size - at);
	memcpy(raw + at, wake, __off_cpu_payload__wake_size(raw, size));
}

/* Change the byte order of a payload of that many @words. */
static inline void off_cpu_payload__swap(void *raw, __u64 words)
{
	__u32 *ids = raw;

	if (!words)
		return;

	ids[0] = bswap_32(ids[0]);
	ids[1] = bswap_32(ids[1]);
	for (__u64 i = __OFF_CPU_PERIOD; i < words; i++) {
		__u64 word = bswap_64(__off_cpu_payload__word(raw, i));

		memcpy(raw + i * sizeof(word), &word, sizeof(word));
	}
}

#endif /* __bpf__ */

#endif /* __PERF_OFF_CPU_PAYLOAD_H */
