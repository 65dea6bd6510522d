/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * --off-cpu-wakers: record the command line of each followed process. Reading /proc would
 * be too late for a short-lived process, and would block for as long as the mmap lock is
 * held.
 */
#ifndef __PERF_OFF_CPU_COMMAND_BPF_H
#define __PERF_OFF_CPU_COMMAND_BPF_H

#include "filters.bpf.h"
#include "memory.bpf.h"
#include "news.bpf.h"
#include "runtime.bpf.h"
#include "wait.bpf.h"

#define ENOMEM	12

#define HALF_COMMAND	(OFF_CPU_COMMAND_BYTES / 2)

struct mm_struct___command {
	unsigned long arg_start, arg_end, env_start, env_end;
} __attribute__((preserve_access_index));

static __always_inline long read_args(struct task_struct *task, bool is_other, char *to, __u64 size,
				      __u64 addr)
{
	barrier_var(size);
	if (!size || size > HALF_COMMAND)
		return 0;

	return is_other ? read_memory_of(task, to, size, addr, /*written=*/false) :
			  bpf_probe_read_user(to, size, (void *)addr);
}

static __always_inline long read_command(struct task_struct *task, bool is_other,
					 struct off_cpu_command_news *line)
{
	struct mm_struct___command *mm = (void *)task->mm;
	__u64 start = mm->arg_start, end = mm->arg_end, head;
	char last = 0;
	long err = is_other ? read_args(task, is_other, &last, 1, end - 1) : 0;

	/* As in /proc, a process title that overwrote the last NUL continues in the environment. */
	line->is_title = last && mm->env_start == end && mm->env_end > end;
	if (line->is_title)
		end = mm->env_end - start > OFF_CPU_COMMAND_BYTES ? start + OFF_CPU_COMMAND_BYTES :
								    mm->env_end;

	line->size = end - start < OFF_CPU_COMMAND_BYTES ? end - start : OFF_CPU_COMMAND_BYTES;
	line->omitted = end - start - line->size;
	head = line->size < HALF_COMMAND ? line->size : HALF_COMMAND;

	return err ?: read_args(task, is_other, line->text, head, start) ?:
	       read_args(task, is_other, line->text + HALF_COMMAND, line->size - head,
			 start + head + line->omitted);
}

/*
 * @task is current unless @is_other. Returns 1 if the line was sent, 0 if not needed, or
 * an error.
 */
static __always_inline long tell_command(struct task_struct *task, bool is_other)
{
	struct off_cpu_topic topic = { OFF_CPU_NEWS_COMMAND, visible_pid(task) };
	struct mm_struct___command *mm = (void *)task->mm;
	struct off_cpu_told now = told_of(BPF_CORE_READ(task, group_leader));
	struct off_cpu_command_news *line;
	long err;

	if (!mm || mm->arg_end <= mm->arg_start || !is_followed(task) ||
	    !passes_task_filters(task) || !is_news(&topic, &now))
		return 0;

	line = bpf_ringbuf_reserve(&news, sizeof(*line), 0);
	if (!line)
		return -ENOMEM;

	line->topic = topic;
	line->time = is_other ? now.start_time : bpf_ktime_get_ns();
	err = read_command(task, is_other, line);
	if (err) {
		bpf_ringbuf_discard(line, BPF_RB_NO_WAKEUP);
		return err;
	}

	bpf_map_update_elem(&told, &topic, &now, BPF_ANY);
	if (bpf_ringbuf_query(&news, BPF_RB_AVAIL_DATA) < OFF_CPU_NEWS_SIZE / 16)
		bpf_ringbuf_submit(line, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(line, BPF_RB_FORCE_WAKEUP);
	return 1;
}

/*
 * The kernel skips a BPF program on a CPU where a task was preempted in the middle of
 * that program. So two programs are attached. The second has almost nothing to do, unless
 * the first was skipped or failed.
 */
SEC("?tp_btf/sched_process_exec")
int BPF_PROG(on_command, struct task_struct *task)
{
	/*
	 * With interrupts off, some kernels have memory for only one task's storage. If perf's
	 * command forks before it first waits, on_birth() needs two. So give it its own now.
	 */
	if (window.enabled && target_waits(task, bpf_get_smp_processor_id()))
		hurry_if_runtime(task);

	tell_command(task, /*is_other=*/false);
	return 0;
}

SEC("?tp_btf/sched_process_exec")
int BPF_PROG(on_command_again, struct task_struct *task)
{
	if (tell_command(task, /*is_other=*/false) < 0)
		__sync_fetch_and_add(&news_state.lost_commands, 1);
	return 0;
}

/* For processes that are already running. It pauses after each, so that perf can read the line. */
SEC("?iter.s/task")
int find_commands(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	char byte = 0;
	long ret;

	/* The main thread may have exited or may not be followed, so accept any thread. */
	ret = task ? tell_command(task, /*is_other=*/true) : 0;
	if (ret > 0) {
		bpf_seq_write(ctx->meta->seq, &byte, 1);
	} else if (ret && task && !(task->flags & PF_EXITING)) {
		news_state.busy++;
		if (news_state.last_try && task->pid == task->tgid)
			__sync_fetch_and_add(&news_state.lost_commands, 1);
	}
	return 0;
}

#endif /* __PERF_OFF_CPU_COMMAND_BPF_H */
