// SPDX-License-Identifier: GPL-2.0
/* The threads and processes that are being recorded. */
#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>
#include <perf/threadmap.h>

#include "off-cpu/format/site.h"
#include "off-cpu/native/native.h"
#include "util/util.h"

#define MAX_SITES	64

static size_t hash_number(long key, void *ctx __maybe_unused)
{
	return key;
}

static bool same_number(long a, long b, void *ctx __maybe_unused)
{
	return a == b;
}

void native_map__init(struct hashmap *map)
{
	hashmap__init(map, hash_number, same_number, /*ctx=*/NULL);
}

/* This frees the values too. */
void native_map__empty(struct hashmap *map)
{
	struct hashmap_entry *entry;
	size_t bucket;

	hashmap__for_each_entry(map, entry, bucket)
		free(entry->pvalue);
	hashmap__clear(map);
}

/* The thread may have exited. */
struct native_thread *native__find_thread(struct native *native, u32 tid)
{
	struct native_thread *thread;

	return hashmap__find(&native->threads, (long)tid, &thread) ? thread : NULL;
}

/* Returns NULL unless the process has a live thread. */
struct native_process *native__find_process(struct native *native, u32 pid)
{
	struct native_process *process;

	return hashmap__find(&native->processes, (long)pid, &process) ? process : NULL;
}

static struct native_process *findnew_process(struct native *native, u32 pid)
{
	struct native_process *process = native__find_process(native, pid);

	if (process)
		return process;

	process = zalloc(sizeof(*process));
	if (!process || hashmap__add(&native->processes, (long)pid, process)) {
		free(process);
		return NULL;
	}

	process->pid = pid;
	INIT_LIST_HEAD(&process->threads);
	INIT_LIST_HEAD(&process->command_node);
	native_map__init(&process->files);
	native_map__init(&process->futexes);
	native_map__init(&process->examples);
	return process;
}

static void forget_program(struct native *native, struct native_process *process)
{
	native_map__empty(&process->files);
	native_map__empty(&process->futexes);
	native__drop_examples(native, process);
}

static void leave_process(struct native *native, struct native_thread *thread, u64 time)
{
	struct native_process *process = thread->process, *parent;

	native__drop_sites(native, thread, /*bequeath=*/process->nr_live > 1);
	zfree(&thread->seen);
	list_del(&thread->sibling);
	thread->process = NULL;
	if (--process->nr_live)
		return;

	parent = native__find_process(native, process->parent_pid);
	if (parent && parent->serial == process->parent_serial)
		parent->nr_children--;

	native__end_command(native, process, time);
	forget_program(native, process);
	hashmap__delete(&native->processes, (long)process->pid, (long *)NULL, (long *)NULL);
	free(process);
}

static void free_thread(struct native *native, struct native_thread *thread)
{
	if (native__find_thread(native, thread->tid) == thread)
		hashmap__delete(&native->threads, (long)thread->tid, (long *)NULL, (long *)NULL);
	list_del(&thread->node);
	free(thread->turns);
	free(thread);
}

/* The thread stays known for a while, as its exit goes on to wake others. */
void native__exit(struct native *native, struct native_thread *thread, u64 time)
{
	if (thread->exit)
		return;

	native__write_remainders(native, thread, time);
	leave_process(native, thread, time);
	thread->exit = time;
	list_move_tail(&thread->node, &native->exited);
}

/* Write the last steps of the threads that have exited @before that time, and forget them. */
void native__reap(struct native *native, u64 before)
{
	struct native_thread *thread, *next;

	list_for_each_entry_safe(thread, next, &native->exited, node) {
		if (thread->exit >= before)
			break;

		native__end_path(native, thread, OFF_CPU_STEP_EXIT, thread->exit);
		free_thread(native, thread);
	}
}

static bool set_tid(struct native *native, struct native_thread *thread, u32 tid)
{
	thread->tid = tid;
	return !hashmap__set(&native->threads, (long)tid, thread, (long *)NULL, (long *)NULL);
}

/* Any thread that has had @tid is gone. Returns NULL if there is no memory. */
struct native_thread *native__new_thread(struct native *native, u32 pid, u32 tid)
{
	struct native_thread *thread = native__find_thread(native, tid);

	if (thread)
		native__exit(native, thread, thread->counted_until ?: native->start);

	thread = zalloc(sizeof(*thread));
	if (thread)
		thread->process = findnew_process(native, pid);
	if (!thread || !thread->process || !set_tid(native, thread, tid)) {
		native__check(native, -ENOMEM);
		free(thread);
		return NULL;
	}

	thread->pid = pid;
	thread->serial = ++native->last_serial;
	thread->nr_losses = native->nr_losses;
	if (!thread->process->nr_live++)
		thread->process->serial = thread->serial;
	list_add_tail(&thread->sibling, &thread->process->threads);
	list_add_tail(&thread->node, &native->live);
	return thread;
}

/* The live thread with these ids. One whose birth was not seen is added. May return NULL. */
struct native_thread *native__thread(struct native *native, u32 pid, u32 tid)
{
	struct native_thread *thread = native__find_thread(native, tid);

	if (thread && !thread->exit && thread->pid == pid)
		return thread;

	thread = native__new_thread(native, pid, tid);
	if (thread && thread->process->nr_live == 1)
		native__want_command(native, thread->process, /*time=*/0);
	return thread;
}

/* A thread of process @pid has called exec. It is the only one left, and now the leader. */
struct native_thread *native__exec(struct native *native, u32 pid, u64 time)
{
	struct native_process *process = native__find_process(native, pid);
	struct native_thread *thread = native__find_thread(native, pid);

	if (process && (!thread || thread->exit)) {
		thread = list_first_entry(&process->threads, struct native_thread, sibling);
		native__write_remainders(native, thread, time);
		hashmap__delete(&native->threads, (long)thread->tid, (long *)NULL, (long *)NULL);
		if (!set_tid(native, thread, pid))
			native__check(native, -ENOMEM);
	}

	thread = native__thread(native, pid, pid);
	if (!thread)
		return NULL;

	native__write_remainders(native, thread, time);
	native__drop_sites(native, thread, /*bequeath=*/false);
	forget_program(native, thread->process);
	return thread;
}

/* Returns NULL if there is no memory. The result is good until the next call for @thread. */
struct native_site *native__site(struct native *native, struct native_thread *thread, u32 key)
{
	size_t i = thread->last_site;

	if (i < thread->nr_sites && thread->sites[i].key == key)
		return &thread->sites[i];

	for (i = 0; i < thread->nr_sites && thread->sites[i].key != key; i++)
		;
	if (i == thread->nr_sites && i >= MAX_SITES && key != OFF_CPU_OTHER_SITES)
		return native__site(native, thread, OFF_CPU_OTHER_SITES);

	if (i == thread->sites_room) {
		struct native_site *sites = reallocarray(thread->sites, i + 4, sizeof(*sites));

		if (!sites) {
			native__check(native, -ENOMEM);
			return NULL;
		}
		thread->sites = sites;
		thread->sites_room += 4;
	}
	if (i == thread->nr_sites)
		thread->sites[thread->nr_sites++] = (struct native_site){ .key = key };

	thread->last_site = i;
	return &thread->sites[i];
}

/* Returns NULL if there is no live thread, or no memory. */
struct perf_thread_map *native__thread_map(struct native *native)
{
	struct native_thread *thread;
	struct perf_thread_map *map;
	int nr = 0;

	list_for_each_entry(thread, &native->live, node)
		nr++;

	map = nr ? perf_thread_map__new_array(nr, NULL) : NULL;
	if (!map)
		return NULL;

	list_for_each_entry_reverse(thread, &native->live, node)
		perf_thread_map__set_pid(map, --nr, thread->tid);
	return map;
}

void native__free_threads(struct native *native)
{
	struct native_thread *thread, *next;

	list_for_each_entry(thread, &native->live, node)
		leave_process(native, thread, /*time=*/0);

	list_splice_init(&native->live, &native->exited);
	list_for_each_entry_safe(thread, next, &native->exited, node)
		free_thread(native, thread);

	hashmap__clear(&native->threads);
	hashmap__clear(&native->processes);
}
