// SPDX-License-Identifier: GPL-2.0
/*
 * Read command lines from /proc, soon after each exec. The process may have called exec again by
 * then, so a line is written only once the rings have been read up to the time of reading.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <api/fs/fs.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "off-cpu/native/native.h"
#include "off-cpu/recorder.h"
#include "util/record.h"
#include "util/time-utils.h"

/* One exec is often followed by more, so look more often for this long. */
#define HURRY_NS	(100 * NSEC_PER_MSEC)

/* An exec has no arguments yet when its record is written. It may stay in the kernel this long. */
#define MAX_EXEC_NS	(10 * NSEC_PER_SEC)

static void write_command(struct native *native, struct native_process *process)
{
	size_t size = process->command_size, half = OFF_CPU_COMMAND_BYTES / 2;
	size_t omitted = size - min_t(size_t, size, OFF_CPU_COMMAND_BYTES);
	char *text = process->command;

	if (omitted)
		memmove(text + half, text + half + omitted, half);

	native__check(native, off_cpu__write_command(native->off_cpu, process->pid,
						     process->exec + 1, text, size - omitted,
						     omitted, omitted ? half : size));
}

/* At @time the process has exited or called exec, or else is known to have done neither. */
void native__end_command(struct native *native, struct native_process *process, u64 time)
{
	if (list_empty(&process->command_node))
		return;

	if (process->command && process->command_read < time)
		write_command(native, process);
	else
		native->misses.of[OFF_CPU_MISS_SHORT_COMMAND].count += !!time;

	zfree(&process->command);
	list_del_init(&process->command_node);
}

/* The process has called exec at @time. If that is 0, the file just lacks its command line. */
void native__want_command(struct native *native, struct native_process *process, u64 time)
{
	if (!native->off_cpu->opts->off_cpu_wakers)
		return;

	if (time) {
		native__end_command(native, process, time);
		process->exec = time;
		native->off_cpu->hurry_until = rdclock() + HURRY_NS;
	}
	if (list_empty(&process->command_node))
		list_add_tail(&process->command_node, &native->commands);
}

/* To read it would block for as long as the process keeps its mappings locked. */
static bool is_locked(struct native *native, struct native_process *process, u32 tid)
{
	struct native_status *status;

	if (process->exec > native->span_start)
		return false;

	status = native__status(native, tid);
	return status && status->user.regs && !status->user.stack_size;
}

static void read_command(struct native *native, struct native_process *process)
{
	/* The leader may have exited. */
	u32 tid = list_first_entry(&process->threads, struct native_thread, sibling)->tid;
	char path[PATH_MAX];

	if (is_locked(native, process, tid)) {
		native->misses.of[OFF_CPU_MISS_COMMAND].count++;
		native__end_command(native, process, /*time=*/0);
		return;
	}

	scnprintf(path, sizeof(path), "%s/%u/cmdline", procfs__mountpoint(), tid);
	if (filename__read_str(path, &process->command, &process->command_size))
		process->command = NULL;
	else if (!process->command_size)
		zfree(&process->command);

	if (process->command)
		process->command_read = native__now(native);
	else if (native->read_until > max(process->exec, native->span_start) + MAX_EXEC_NS)
		native__end_command(native, process, native->read_until);
}

/* Call this after reading the rings. */
void native__read_commands(struct native *native)
{
	struct native_process *process, *next;

	list_for_each_entry_safe(process, next, &native->commands, command_node) {
		if (!process->command)
			read_command(native, process);
		else if (process->command_read < native->read_until)
			native__end_command(native, process, native->read_until);
	}
}
