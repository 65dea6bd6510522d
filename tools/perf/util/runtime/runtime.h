/* SPDX-License-Identifier: GPL-2.0 */
/* What the reader of a runtime provides, and what it gets. All runs in the unwinding thread. */
#ifndef __PERF_RUNTIME_RUNTIME_H
#define __PERF_RUNTIME_RUNTIME_H

#include <linux/list.h>

#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/names.h"
#include "unwinder/end.h"

struct dso;
struct strbuf;
struct unwinder_cursor;
struct unwinder_object;
struct unwinder_stack;

/* A process that runs a runtime, from its last exec on. */
struct runtime_process {
	u64 pid;
	struct list_head node;
	const struct runtime *runtime;
	/* The file that has the runtime, where its code is, and what is added to its addresses. */
	struct dso *dso;
	u64 code, bias;
	struct runtime_names *names;
	struct runtime_memory memory;
	/* By CLOCK_MONOTONIC: the start of this round, and when the process was found. */
	u64 now, found;
	/* When to call poll() next, and when its main thread has exited. Either may be 0. */
	u64 next_poll, exited;
	/* It has had a sample of its own, so it is one of those that are recorded. */
	bool is_recorded;
	/* Its file has no symbols, so the ip of a sample is to be replaced too. */
	bool is_stripped;
	void *priv;
};

/* The user frames of a sample, as they are to be recorded. */
struct runtime_chain {
	__u64 *ips;
	int nr, room;
	enum stack_end end;
};

static inline void runtime_chain__add(struct runtime_chain *chain, u64 ip)
{
	if (chain->nr < chain->room)
		chain->ips[chain->nr++] = ip;
	else
		chain->end = STACK_END__MAX_FRAMES;
}

/* Only attach() is required. */
struct runtime {
	/* For the warning about a version that cannot be read. */
	const char *name, *versions;
	/* Without a watcher there is nothing to add. perf reads its memory. */
	bool needs_watcher, reads_memory;

	/*
	 * Look at the file of @process. Fill in @watch to get captures. Returns 0, -ENOENT if the
	 * file is not of this runtime, -ENOTSUP for an unknown version, or -ENOMEM.
	 */
	int (*attach)(struct runtime_process *process, struct unwinder_object *object,
		      struct runtime_watch *watch);
	/* Free @priv. A runtime that has none also applies to the children of its process. */
	void (*detach)(struct runtime_process *process);
	/* See unwinder_stack::step_generated. */
	bool (*step)(struct runtime_process *process, struct unwinder_cursor *cursor);
	/* @chain has the frames of @stack. Put in the runtime's. @capture may be NULL. */
	void (*rewrite)(struct runtime_process *process, struct runtime_chain *chain,
			const struct unwinder_stack *stack, const struct runtime_capture *capture);
	/* Look at the process, add any records to @output, and set next_poll. 0 or -ENOMEM. */
	int (*poll)(struct runtime_process *process, struct strbuf *output);
};

extern const struct runtime runtime_python, runtime_hotspot, runtime_go;

#endif /* __PERF_RUNTIME_RUNTIME_H */
