/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* See Documentation/userspace-api/perf_sideband.rst. */
#ifndef _UAPI_LINUX_PERF_SIDEBAND_H
#define _UAPI_LINUX_PERF_SIDEBAND_H

#include <linux/ioctl.h>
#include <linux/types.h>

/**
 * enum perf_sideband_scope - Which tasks to describe
 * @PERF_SIDEBAND_THREAD: One thread, with its thread group leader and maps.
 * @PERF_SIDEBAND_PROCESS: All threads of one process, and its maps.
 * @PERF_SIDEBAND_SYSTEM: Every process in the caller's pid namespace.
 */
enum perf_sideband_scope {
	PERF_SIDEBAND_THREAD		= 0,
	PERF_SIDEBAND_PROCESS		= 1,
	PERF_SIDEBAND_SYSTEM		= 2,
};

/**
 * enum perf_sideband_records - Which records to emit, of those that the event has enabled
 * @PERF_SIDEBAND_FORK: PERF_RECORD_FORK for each thread.
 * @PERF_SIDEBAND_NAMESPACES: PERF_RECORD_NAMESPACES for each thread.
 * @PERF_SIDEBAND_COMM: PERF_RECORD_COMM for each thread.
 * @PERF_SIDEBAND_MMAP: PERF_RECORD_MMAP or PERF_RECORD_MMAP2 for each mapping.
 * @PERF_SIDEBAND_WAIT: For an off-CPU event, PERF_RECORD_WAIT and
 *	PERF_RECORD_USER_DATA for each thread that is observed and does not run.
 */
enum perf_sideband_records {
	PERF_SIDEBAND_FORK		= 1U << 0,
	PERF_SIDEBAND_NAMESPACES	= 1U << 1,
	PERF_SIDEBAND_COMM		= 1U << 2,
	PERF_SIDEBAND_MMAP		= 1U << 3,
	PERF_SIDEBAND_WAIT		= 1U << 4,
};

/**
 * enum perf_sideband_flags - How to emit them
 * @PERF_SIDEBAND_NO_TIME: Write 0 for every time.
 * @PERF_SIDEBAND_BUILD_ID_IO: Read a file whose build ID is not in the page
 *	cache, if the caller may. That takes as long as its file system does.
 */
enum perf_sideband_flags {
	PERF_SIDEBAND_NO_TIME		= 1U << 0,
	PERF_SIDEBAND_BUILD_ID_IO	= 1U << 1,
};

/**
 * struct perf_event_sideband - The argument of PERF_EVENT_IOC_EMIT_SIDEBAND
 * @scope: In: an &enum perf_sideband_scope.
 * @pid: In: the thread or process, or 0 for the caller's. 0 for the system.
 * @records: In: one or more of &enum perf_sideband_records.
 * @flags: In: any of &enum perf_sideband_flags.
 * @buf: In: where to write the records, or 0 for the event's ring.
 * @buf_size: In: the size of @buf, and 0 without one.
 * @written: Out: the bytes that this call wrote.
 * @nr_records: Out: the records that this call wrote.
 * @nr_skipped: Out: the tasks that this call was denied, or gave up on.
 * @cursor: In and out: opaque. All zero to begin, and else as the last call left it.
 */
struct perf_event_sideband {
	__u32		scope;
	__s32		pid;
	__u32		records;
	__u32		flags;
	__aligned_u64	buf;
	__u32		buf_size;
	__u32		written;
	__u32		nr_records;
	__u32		nr_skipped;
	__aligned_u64	cursor[6];
};

#define PERF_SIDEBAND_SIZE_VER0		88

#define PERF_EVENT_IOC_EMIT_SIDEBAND	_IOWR('$', 12, struct perf_event_sideband)

#endif /* _UAPI_LINUX_PERF_SIDEBAND_H */
