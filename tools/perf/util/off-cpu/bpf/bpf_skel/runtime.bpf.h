/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* --runtimes: capture the frames that no stack dump has, for the processes that perf names. */
#ifndef __PERF_OFF_CPU_RUNTIME_BPF_H
#define __PERF_OFF_CPU_RUNTIME_BPF_H

#include "capture.bpf.h"
#include "file.bpf.h"
#include "news.bpf.h"
#include "python.bpf.h"
#include "spill.bpf.h"
#include "wait.bpf.h"

#define MAX_WATCHED	4096

#define SAMPLE_HAS_TIME	0x4

struct mm_struct___runtime {
	unsigned long start_code, end_code, start_stack;
	struct file___file *exe_file;
} __attribute__((preserve_access_index));

struct perf_sample_data___runtime {
	__u64 sample_flags, time;
} __attribute__((preserve_access_index));

struct bpf_perf_event_data_kern___runtime {
	struct perf_sample_data___runtime *data;
} __attribute__((preserve_access_index));

/* Nothing is removed. The programs that have ended are those that were used least recently. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__type(key, struct runtime_watch_key);
	__type(value, struct runtime_watch);
	__uint(max_entries, MAX_WATCHED);
} watched SEC(".maps");

/* perf sets this with the first entry. */
bool has_watched;

static __always_inline long follow_record_of(struct capture_walk *walk, bool is_other)
{
	struct capture_space *space = walk->space;
	__u64 *record = (__u64 *)space->frame_bytes;

	if (!space->frame ||
	    !read_user(walk, is_other, record, 2 * sizeof(*record), space->frame, /*written=*/true))
		return 1;

	add_frame(space, space->frame, record[1]);
	space->frame = record[0];
	return 0;
}

DEFINE_LOOPS(follow_record)

static __always_inline void walk_frames(struct capture_walk *walk, struct task_struct *task,
					bool is_other)
{
	struct capture_space *space = walk->space;

	if (space->watch.kind == RUNTIME_WATCH_PYTHON) {
		struct task_struct___news *leader = (void *)task->group_leader;
		struct task_waits *w = task_waits(task);

		space->thread_pointer = read_thread_pointer(task);
		space->process_id = mix(leader->start_time + leader->self_exec_id, task->tgid);
		walk_python(walk, is_other, w ? &w->python : NULL);
	} else {
		LOOP(RUNTIME_MAX_CAPTURED, follow_record, walk, is_other);
	}

	space->capture.is_cut = !!space->frame;
	space->capture.header.size = offsetof(struct runtime_capture, frames) +
				     space->capture.nr * sizeof(*space->capture.frames);
}

/* Returns NULL unless @task is watched. The space then has a capture of no size. */
static __always_inline struct capture_space *begin_capture(struct task_struct *task, __u32 context)
{
	struct mm_struct___runtime *mm = (void *)task->mm;
	struct capture_space *space = bpf_map_lookup_elem(&capture_space, &context);
	struct runtime_watch_key key = { mm->start_code, mm->end_code, mm->start_stack };
	struct runtime_watch *watch = bpf_map_lookup_elem(&watched, &key);
	__u64 *regs;

	if (!space)
		return NULL;

	space->capture.header.size = 0;
	regs = (__u64 *)space->code.lines;
	if (!watch || read_user_regs(task, regs) != PERF_SAMPLE_REGS_ABI_64)
		return NULL;

	space->watch = *watch;
	space->frame = regs[USER_REG_FP];
	space->capture.header.type = RUNTIME_MESSAGE_CAPTURE;
	space->capture.pid = visible_pid(task);
	space->capture.tid = visible_tid(task);
	space->capture.sp = regs[USER_REG_SP];
	space->capture.kind = watch->kind;
	space->capture.nr = 0;
	return space;
}

/* Send what is in @space, if anything. The sample's @time may be 0 if it has none yet. */
__noinline int send_capture(struct capture_space *space, __u64 time)
{
	if (!captures_frames || !space || !space->capture.header.size)
		return 0;

	space->capture.time = time ? time - 1 : 0;
	space->head.time = time ? 0 : bpf_ktime_get_ns();
	spill_message(&space->head, at_most(space->capture.header.size, sizeof(space->capture)));
	return 0;
}

/* Fill in the space of @context for the current task. */
__noinline int capture_own(__u32 context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct capture_walk walk = {};

	if (!captures_frames)
		return 0;

	walk.space = begin_capture(task, context);
	if (walk.space)
		walk_frames(&walk, task, /*is_other=*/false);
	return 0;
}

/* Returns NULL, or a space whose capture may have no size. */
static __always_inline struct capture_space *capture(__u32 context)
{
	if (!captures_frames || !has_watched)
		return NULL;

	capture_own(context);
	return bpf_map_lookup_elem(&capture_space, &context);
}

static __always_inline struct capture_space *capture_unfinished(struct task_struct *task)
{
	struct capture_walk walk = { .other = task };

	if (captures_frames && has_watched)
		walk.space = begin_capture(task, CAPTURE_UNFINISHED);
	if (walk.space)
		walk_frames(&walk, task, /*is_other=*/true);
	return walk.space;
}

/* For a program on a perf event. Since v6.3 the sample has its time before that runs. */
static __always_inline void capture_for_event(void *ctx, __u32 context)
{
	struct capture_space *space = capture(context);
	struct perf_sample_data___runtime *data;
	__u64 time = 0;

	if (!space || !space->capture.header.size)
		return;

	data = BPF_CORE_READ((struct bpf_perf_event_data_kern___runtime *)ctx, data);
	if (bpf_core_field_exists(data->sample_flags) &&
	    (BPF_CORE_READ(data, sample_flags) & SAMPLE_HAS_TIME))
		time = BPF_CORE_READ(data, time);
	send_capture(space, time);
}

SEC("?perf_event")
int capture_sample(void *ctx)
{
	capture_for_event(ctx, CAPTURE_OTHER_EVENT);
	return 1;
}

/* @task has called exec. A script may be over before perf next wakes up by itself. */
static __always_inline void hurry_if_runtime(struct task_struct *task)
{
	struct off_cpu_spill_head head = { .flags = OFF_CPU_SPILL_HURRY };
	struct mm_struct___runtime *mm = (void *)task->mm;
	char name[4] = {};

	if (!captures_frames)
		return;

	bpf_probe_read_kernel(name, sizeof(name),
			      BPF_CORE_READ(mm, exe_file, f_path.dentry, d_name.name));
	if ((name[0] == 'p' && name[1] == 'y' && name[2] == 't' && name[3] == 'h') ||
	    (name[0] == 'j' && name[1] == 'a' && name[2] == 'v' && name[3] == 'a'))
		bpf_ringbuf_output(&spill, &head, sizeof(head), BPF_RB_FORCE_WAKEUP);
}

#endif /* __PERF_OFF_CPU_RUNTIME_BPF_H */
