/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* The system call in which a task waits, and scratch space to work out what it waits on. */
#ifndef __PERF_OFF_CPU_CALL_BPF_H
#define __PERF_OFF_CPU_CALL_BPF_H

#include "../../format/object.h"
#include "../../futex.h"
#include "common.bpf.h"

#define NAME_SIZE	(OFF_CPU_NAME_WORDS * sizeof(__u64))

/*
 * Set by perf. Before v6.8 the verifier checks a global function even if nothing calls
 * it, so each global function that takes a struct call tests this flag first.
 */
const bool records_names __weak;

/* The system calls, by what their first arguments are. */
enum call_kind {
	CALL_OTHER,
	CALL_FD,
	CALL_WRITE,
	CALL_POLL,
	CALL_SELECT,
	CALL_EPOLL,
	CALL_FLOCK,
	CALL_FCNTL,
	CALL_FUTEX,
	CALL_WAIT4,
	CALL_WAITID,
	CALL_SEMOP,
};

/* How much of a set of files is looked at. Powers of two. */
#define MAX_SET_FILES	64
#define FD_SET_WORDS	16

/* A struct pollfd. */
struct polled_fd {
	int fd;
	__u16 events, revents;
};

enum { READ_SET, WRITE_SET, EXCEPT_SET, NR_FD_SETS };

struct call {
	struct off_cpu_object object;
	/* Bits of enum off_cpu_hint. */
	__u64 hints;
	/* The object's struct sock, if it has one, and the time of its last send or 0. */
	void *sk;
	__u64 sent;

	struct task_struct *task;
	enum call_kind kind;
	__u64 args[4];

	/* What the arguments point to. What could not be read is 0. */
	bool busy, has_mutex, has_item;
	struct glibc_mutex mutex;
	struct musl_mutex musl;
	union {
		struct glibc_cond_with_refs old_cond;
		struct {
			__u64 before_cond;
			struct glibc_cond cond;
		};
	};
	/* If the futex is in a thread's descriptor: what its mark should be, and is. */
	__u64 expected_mark, mark;
	__u32 own_tid;
	__u16 sem_num;

	/* The files of a poll(), a select() or an epoll. */
	struct {
		/* The entries in polled[] or nodes[], and whether the set has more. */
		__u32 nr;
		bool cut;
		/* What the files so far add up to. The verifier does not know a bool's range. */
		__u32 listens, has_ready;
		__u32 nr_files, events, last_events;
		void *last;
		/* The word of fd_sets[] that is being listed. */
		__u32 word;
	} set;

	/* Loops keep their state here, so that all iterations look the same to the verifier. */
	void *file;
	union {
		struct {
			void *dentry, *mount, *root_dentry, *root_mount;
			__u64 start;
		} path;
		struct {
			void *head, *granted, *blocker, *at;
			bool found;
		} locks;
		struct {
			__u64 table;
			void *wanted;
			bool found;
		} fds;
		struct {
			void *head, *at, *found;
		} threads;
	};
	/* A path is built backwards from the middle. The second half is slack for the verifier. */
	char text[2 * NAME_SIZE];

	/* From here on, nothing is cleared for a new call. */
	union {
		struct polled_fd polled[MAX_SET_FILES];
		void *nodes[MAX_SET_FILES];
	};
	__u64 fd_sets[NR_FD_SETS][FD_SET_WORDS];
};

#endif /* __PERF_OFF_CPU_CALL_BPF_H */
