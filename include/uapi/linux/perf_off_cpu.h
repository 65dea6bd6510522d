/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* See Documentation/userspace-api/perf_off_cpu.rst. */
#ifndef _UAPI_LINUX_PERF_OFF_CPU_H
#define _UAPI_LINUX_PERF_OFF_CPU_H

#include <linux/types.h>

/**
 * enum perf_off_cpu_config - The bits of config1 for PERF_COUNT_SW_OFF_CPU
 * @PERF_OFF_CPU_ONLY_BLOCKED: Leave out the waits in which the task was runnable
 *	throughout.
 * @PERF_OFF_CPU_RECORD_WAITS: Write PERF_RECORD_WAIT for each wait.
 */
enum perf_off_cpu_config {
	PERF_OFF_CPU_ONLY_BLOCKED	= 1U << 0,
	PERF_OFF_CPU_RECORD_WAITS	= 1U << 1,
};

/**
 * enum perf_wait_state - Why a task has left its CPU
 * @PERF_WAIT_PREEMPTED: It was preempted, has yielded, or is new.
 * @PERF_WAIT_THROTTLED: Its cgroup has used up its CPU bandwidth.
 * @PERF_WAIT_SLEEP: It sleeps, and does not count towards the load.
 * @PERF_WAIT_UNINTERRUPTIBLE: It sleeps uninterruptibly, but not for I/O.
 * @PERF_WAIT_IO: It waits for I/O.
 * @PERF_WAIT_STOPPED: It is stopped, traced or frozen.
 */
enum perf_wait_state {
	PERF_WAIT_PREEMPTED		= 0,
	PERF_WAIT_THROTTLED		= 1,
	PERF_WAIT_SLEEP			= 2,
	PERF_WAIT_UNINTERRUPTIBLE	= 3,
	PERF_WAIT_IO			= 4,
	PERF_WAIT_STOPPED		= 5,
};

/**
 * enum perf_wait_cause - What has woken a task
 * @PERF_WAKE_NONE: Nothing: it was not blocked, or still is.
 * @PERF_WAKE_TASK: A user task, directly or by a packet that it sent to this host.
 * @PERF_WAKE_KTHREAD: A kernel thread.
 * @PERF_WAKE_TIMER: A timer.
 * @PERF_WAKE_NETWORK: Any other packet, or the end of a transmission.
 * @PERF_WAKE_IRQ: Any other interrupt or softirq.
 */
enum perf_wait_cause {
	PERF_WAKE_NONE			= 0,
	PERF_WAKE_TASK			= 1,
	PERF_WAKE_KTHREAD		= 2,
	PERF_WAKE_TIMER			= 3,
	PERF_WAKE_NETWORK		= 4,
	PERF_WAKE_IRQ			= 5,
};

/**
 * enum perf_wait_flags - More about a wait
 * @PERF_WAIT_BEGAN_BEFORE: The task was off the CPU when the event was enabled.
 *	The wait is timed from then.
 * @PERF_WAIT_KILLED: The task was woken with a fatal signal pending.
 */
enum perf_wait_flags {
	PERF_WAIT_BEGAN_BEFORE		= 1U << 0,
	PERF_WAIT_KILLED		= 1U << 1,
};

/**
 * struct perf_wait - The time between two runs of a task
 * @length: In nanoseconds. The wait ends at the time of its record or sample.
 * @runnable: The last part of @length, in which the task waited only for a CPU.
 * @ip: The user instruction pointer, or 0 if the task has no user state.
 * @sp: The user stack pointer, or 0.
 * @waker_pid: For PERF_WAKE_TASK, the waker's process. 0 if that is not observed.
 * @waker_tid: Its thread, or 0.
 * @syscall: The number of the system call that the task is in, or -1.
 * @state: An &enum perf_wait_state.
 * @cause: An &enum perf_wait_cause.
 * @flags: Any of &enum perf_wait_flags.
 */
struct perf_wait {
	__u64	length;
	__u64	runnable;
	__u64	ip;
	__u64	sp;
	__u32	waker_pid;
	__u32	waker_tid;
	__s32	syscall;
	__u8	state;
	__u8	cause;
	__u16	flags;
};

/**
 * struct perf_wait_call - A wait, with the rest of its system call
 * @wait: The wait.
 * @args: The arguments, or all 0 outside a system call.
 * @arch: The AUDIT_ARCH_* value that gives the call's number its meaning, or 0.
 * @reserved: 0.
 */
struct perf_wait_call {
	struct perf_wait	wait;
	__u64			args[6];
	__u32			arch;
	__u32			reserved;
};

#endif /* _UAPI_LINUX_PERF_OFF_CPU_H */
