/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* What a struct off_cpu_object holds. Tids and pids are as perf sees them. */
#ifndef __PERF_OFF_CPU_OBJECT_H
#define __PERF_OFF_CPU_OBJECT_H

#include "wake.h"

/* These numbers are in perf.data. A reader treats an unknown kind as OFF_CPU_OBJECT_NONE. */
enum off_cpu_object_kind {
	OFF_CPU_OBJECT_NONE,
	/* The address of a futex, or of the mutex or condition variable around it. */
	OFF_CPU_OBJECT_FUTEX,
	OFF_CPU_OBJECT_MUTEX,
	OFF_CPU_OBJECT_PI_FUTEX,
	OFF_CPU_OBJECT_CONDVAR,
	/* The address of the futex, and the tid of the thread that is joined, or 0. */
	OFF_CPU_OBJECT_JOIN,
	/* The inode number, and whether the start of the name was cut off. The name is the path. */
	OFF_CPU_OBJECT_FILE,
	/* As for a file. Only a FIFO has a name. */
	OFF_CPU_OBJECT_PIPE,
	/* As for a file, plus the pid of the process that holds the lock, or 0. */
	OFF_CPU_OBJECT_FILE_LOCK,
	/*
	 * The local and the remote IPv6 address, in two words each and packed like text. Then
	 * the local port << 16 | the remote one. An IPv4 address is mapped, as ::ffff:a.b.c.d.
	 */
	OFF_CPU_OBJECT_TCP,
	OFF_CPU_OBJECT_UDP,
	/*
	 * The inode number, whether the end of the name was cut off, and the peer's inode
	 * number or 0. The name is the address of either end, and begins with '@' if it is
	 * abstract.
	 */
	OFF_CPU_OBJECT_UNIX,
	/* The pid of the child, or 0 if the wait could be for any of several. */
	OFF_CPU_OBJECT_CHILD,
	/* The id of a System V set, and the number of the semaphore or OFF_CPU_SEVERAL. */
	OFF_CPU_OBJECT_SEMAPHORE,
};

#define OFF_CPU_SEVERAL	(~0ULL)

/* Indexes into values[] for each kind. */
enum { OFF_CPU_FUTEX_ADDR, OFF_CPU_JOINED_TID };
enum { OFF_CPU_INODE, OFF_CPU_NAME_CUT, OFF_CPU_HOLDER_PID };
enum { OFF_CPU_PEER_INODE = 2 };
enum { OFF_CPU_LOCAL_ADDR, OFF_CPU_REMOTE_ADDR = 2, OFF_CPU_PORTS = 4 };
enum { OFF_CPU_CHILD_PID };
enum { OFF_CPU_SEM_ID, OFF_CPU_SEM_NUM };

#endif /* __PERF_OFF_CPU_OBJECT_H */
