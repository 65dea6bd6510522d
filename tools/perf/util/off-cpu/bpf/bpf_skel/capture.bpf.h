/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* --runtimes: the space in which a capture is built, and its way to perf. See runtime/message.h. */
#ifndef __PERF_OFF_CPU_CAPTURE_BPF_H
#define __PERF_OFF_CPU_CAPTURE_BPF_H

#include "../../../runtime/message.h"
#include "common.bpf.h"
#include "memory.bpf.h"
#include "sleep_data.h"

/* Set by perf. As with records_names, each global function tests this first. */
const bool captures_frames __weak;

/* These can interrupt each other, so each has its own space. */
enum capture_context {
	CAPTURE_WAIT,
	CAPTURE_WAKER,
	CAPTURE_CLOCK,
	CAPTURE_OTHER_EVENT,
	CAPTURE_UNFINISHED,
	NR_CAPTURE_CONTEXTS
};

/* Any of the offsets in a struct python_layout, and a word, fit. */
#define STRUCT_ROOM	(256 + sizeof(__u64))

/* Loops keep their state here, so that all iterations look the same to the verifier. */
struct capture_space {
	struct off_cpu_spill_head head;
	struct runtime_capture capture;

	struct runtime_watch watch;
	__u64 thread_pointer, process_id;
	/* The next frame, and for Python the thread and its interpreter. */
	__u64 frame, thread, interpreter;
	/* The name of the last frame's file. */
	__u64 file, file_hash;
	__u8 frame_bytes[STRUCT_ROOM], code_bytes[STRUCT_ROOM];

	struct off_cpu_spill_head code_head;
	struct python_code_message code;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct capture_space);
	__uint(max_entries, NR_CAPTURE_CONTEXTS);
} capture_space SEC(".maps");

/* What a loop gets. @other is the task, if that is not the current one. */
struct capture_walk {
	struct capture_space *space;
	struct task_struct *other;
};

/* @written is as for read_memory_of(). */
static __always_inline bool read_user(struct capture_walk *walk, bool is_other, void *to,
				      __u32 size, __u64 addr, bool written)
{
	return is_other ? !read_memory_of(walk->other, to, size, addr, written) :
			  !bpf_probe_read_user(to, size, (void *)addr);
}

static __always_inline void add_frame(struct capture_space *space, __u64 id, __u64 at)
{
	__u64 nr = space->capture.nr;

	barrier_var(nr);
	if (nr < RUNTIME_MAX_CAPTURED) {
		space->capture.frames[nr] = (struct runtime_captured_frame){ id, at };
		space->capture.nr++;
	}
}

/* Define the two bpf_loop() callbacks for STEP_of(), which takes a walk and is_other. */
#define DEFINE_LOOPS(step)							\
	static long step##_own(__u32 index, struct capture_walk *walk)		\
	{									\
		return step##_of(walk, /*is_other=*/false);			\
	}									\
	static long step##_other(__u32 index, struct capture_walk *walk)	\
	{									\
		return step##_of(walk, /*is_other=*/true);			\
	}

#define LOOP(nr, step, walk, is_other)	\
	bpf_loop(nr, (is_other) ? step##_other : step##_own, walk, 0)

#endif /* __PERF_OFF_CPU_CAPTURE_BPF_H */
