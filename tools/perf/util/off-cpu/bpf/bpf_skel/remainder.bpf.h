/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Hand perf the time that a thread still carries. See carry.h. */
#ifndef __PERF_OFF_CPU_REMAINDER_BPF_H
#define __PERF_OFF_CPU_REMAINDER_BPF_H

#include "common.bpf.h"
#include "lengths.bpf.h"
#include "site.bpf.h"
#include "spill.bpf.h"
#include "wait.bpf.h"

struct task_struct___exec {
	__u64 self_exec_id;
} __attribute__((preserve_access_index));

/* This changes with each exec, after which the addresses in an example mean something else. */
static inline __u32 task_program(struct task_struct *task)
{
	return ((struct task_struct___exec *)task)->self_exec_id + 1;
}

static inline bool has_example(const struct off_cpu_account *account, __u32 program)
{
	return account->example_program == program;
}

struct remainder {
	struct off_cpu_spill_head head;
	__u64 words[OFF_CPU_PAYLOAD_WORDS(0)];
};

struct remainders {
	struct task_struct *task;
	struct off_cpu_carry *carry;
	/* As in a step. */
	__u64 ids;
	/* The thread is exiting or calling exec, so its accounts are closed. */
	bool last;
};

static long spill_remainder(__u32 index, struct remainders *all)
{
	struct off_cpu_payload payload = { .flags = OFF_CPU_WEIGHTED | OFF_CPU_REMAINDER };
	struct task_struct *task = all->task;
	struct off_cpu_account *account;
	struct remainder record = {};

	account = &all->carry->accounts[index % OFF_CPU_ACCOUNTS];
	if (!account->site)
		return 1;

	payload.period = off_cpu_account__take_all(account);
	payload.runnable = OFF_CPU_NO_RUNNABLE;
	describe_wait(&payload, task, site_state(account->site));
	payload.pid = all->ids >> 32;
	payload.tid = all->ids;

	record.head.time = bpf_ktime_get_ns();
	record.head.flags = OFF_CPU_SPILL_REMAINDER;
	record.head.tid = task->pid;
	record.head.site = account->site;
	record.head.cpu = task_cpu(task);
	record.head.payload_size = off_cpu_payload__build(record.words, 0, &payload);
	if (has_example(account, task_program(task)))
		record.head.flags |= OFF_CPU_SPILL_HAS_EXAMPLE;
	if (all->last) {
		record.head.flags |= OFF_CPU_SPILL_LAST;
		*account = (struct off_cpu_account){};
	}

	if (bpf_ringbuf_output(&spill, &record, sizeof(record), spill_wakeup(false)) &&
	    payload.period) {
		__sync_fetch_and_add(&spill_state.lost_remainders, 1);
		__sync_fetch_and_add(&spill_state.lost_ns, payload.period);
	}
	return 0;
}

/* Returns whether @task had any account. Only @task itself may call this with @last set. */
static inline bool spill_remainders(struct task_struct *task, bool last)
{
	struct task_waits *w = task_waits(task);
	struct remainders all = { .task = task, .last = last };

	if (!w || !w->carry.accounts[0].site)
		return false;

	note_ids(task, &w->path);
	all.ids = w->path.ids;
	if (records_wakers)
		write_lengths(w, all.ids);

	all.carry = &w->carry;
	bpf_loop(OFF_CPU_ACCOUNTS, spill_remainder, &all, 0);
	return true;
}

#endif /* __PERF_OFF_CPU_REMAINDER_BPF_H */
