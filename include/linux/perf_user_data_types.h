/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LINUX_PERF_USER_DATA_TYPES_H
#define _LINUX_PERF_USER_DATA_TYPES_H

#include <linux/types.h>

#define PERF_USER_DATA_SLOTS	8

/**
 * struct perf_user_data - What a task owes to the events that sampled it
 * @id: The user_data_id of its samples
 * @cookie: The unwind cookie of the kernel entry that this is about
 * @exec_id: Its self_exec_id at that entry
 * @ip: Its user instruction pointer when the records were written
 * @sp: Its user stack pointer then
 * @pid: Its pid then
 * @state: See kernel/events/user_data.c
 * @busy: A sample is being given a slot
 * @nr_slots: The number of slots in use
 * @armed: A sample of the slot's event has reached the ring
 * @event_id: The slot's event. A reference would pin the event, its probe and
 *	its BPF program for as long as the task sleeps.
 * @clone_sp: The user stack pointer that the thread began with, or 0
 * @copies_paid: The time by which it has earned the time that its stack dumps took
 * @signal_sp: Its user stack pointer when it last moved to its signal stack, or 0
 *
 * Only the task itself and the interrupts that hit it write this.
 */
struct perf_user_data {
	u64		id;
	u64		cookie;
	u64		exec_id;
	unsigned long	ip;
	unsigned long	sp;
	pid_t		pid;
	u8		state;
	bool		busy;
	u8		nr_slots;
	bool		armed[PERF_USER_DATA_SLOTS];
	u64		event_id[PERF_USER_DATA_SLOTS];
	unsigned long	clone_sp;
	u64		copies_paid;
	unsigned long	signal_sp;
};

#endif /* _LINUX_PERF_USER_DATA_TYPES_H */
