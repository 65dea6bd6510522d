// SPDX-License-Identifier: GPL-2.0
#include "runtime/runtimes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <api/fs/fs.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "runtime/captures.h"
#include "runtime/python/code.h"
#include "unwinder/image.h"
#include "unwinder/live-tasks.h"
#include "unwinder/object.h"
#include "unwinder/walk.h"
#include "util/debug.h"
#include "util/dso.h"
#include "util/event.h"
#include "util/map.h"
#include "util/maps.h"
#include "util/sample.h"
#include "util/strbuf.h"
#include "util/thread.h"
#include "util/time-utils.h"
#include "util/utf8.h"
#include "util/util.h"

/* The other threads of a process take a while to exit after the main one. */
#define LINGER_NS	(2 * NSEC_PER_SEC)

/* The numbers of fields in /proc/PID/stat. */
enum { STAT_STATE = 3, STAT_START_CODE = 26 };

static const struct runtime * const all_runtimes[] = {
	&runtime_python,
	&runtime_hotspot,
	&runtime_go,
	NULL
};

/* An executable mapping that has not been looked at yet. */
struct candidate {
	u64 pid, start;
};

struct runtimes {
	struct live_tasks *tasks;
	struct runtime_watcher watcher;
	struct strbuf *output;
	struct runtime_names names;
	struct hashmap captures;
	struct python_codes *python_codes;

	struct strbuf candidates, polled;
	struct hashmap by_pid;
	struct list_head processes;
	u64 now, next_poll, last_sweep;
	bool has_warned;

	/* For the dump that is being unwound. Either may be NULL. */
	struct runtime_process *process;
	const struct runtime_capture *capture;
};

struct runtimes *runtimes__new(struct live_tasks *tasks, struct runtime_watcher watcher,
			       struct strbuf *output)
{
	struct runtimes *runtimes = zalloc(sizeof(*runtimes));

	if (!runtimes)
		return NULL;

	runtimes->tasks = tasks;
	runtimes->watcher = watcher;
	runtimes->output = output;
	runtime_names__init(&runtimes->names);
	runtime_table__init(&runtimes->captures);
	runtime_table__init(&runtimes->by_pid);
	INIT_LIST_HEAD(&runtimes->processes);
	return runtimes;
}

static struct runtime_process *find_process(struct runtimes *runtimes, u32 pid)
{
	return list_empty(&runtimes->processes) ? NULL :
	       runtime_table__find(&runtimes->by_pid, pid);
}

static void remove_process(struct runtimes *runtimes, struct runtime_process *process)
{
	if (!process)
		return;

	if (process->priv)
		process->runtime->detach(process);
	runtime_memory__exit(&process->memory);
	dso__put(process->dso);
	list_del(&process->node);
	runtime_table__remove(&runtimes->by_pid, process->pid);
}

static struct runtime_process *add_process(struct runtimes *runtimes, u32 pid, struct dso *dso,
					   u64 code, u64 bias)
{
	struct runtime_process *process = runtime_table__add(&runtimes->by_pid, pid,
							     sizeof(*process));

	if (!process)
		return NULL;

	process->dso = dso__get(dso);
	process->code = code;
	process->bias = bias;
	process->names = &runtimes->names;
	process->now = runtimes->now;
	process->found = runtimes->now;
	runtime_memory__init(&process->memory, /*fd=*/-1);
	list_add(&process->node, &runtimes->processes);
	return process;
}

void runtimes__delete(struct runtimes *runtimes)
{
	struct runtime_process *process, *next;

	if (!runtimes)
		return;

	list_for_each_entry_safe(process, next, &runtimes->processes, node)
		remove_process(runtimes, process);
	runtime_table__clear(&runtimes->by_pid);
	runtime_table__clear(&runtimes->captures);
	python_codes__delete(runtimes->python_codes);
	runtime_names__exit(&runtimes->names);
	strbuf_release(&runtimes->candidates);
	strbuf_release(&runtimes->polled);
	free(runtimes);
}

static void warn_if_denied(struct runtimes *runtimes, const struct runtime_process *process)
{
	if (runtimes->has_warned)
		return;

	runtimes->has_warned = true;
	pr_warning("runtimes: may not read process %u, so it lacks frames of %s. That needs CAP_SYS_PTRACE.\n",
		   (u32)process->pid, process->runtime->name);
}

static void open_memory(struct runtimes *runtimes, struct runtime_process *process)
{
	char path[PATH_MAX];

	scnprintf(path, sizeof(path), "%s/%u/mem", procfs__mountpoint(), (u32)process->pid);
	process->memory.fd = open(path, O_RDONLY | O_CLOEXEC);
	if (process->memory.fd < 0 && (errno == EACCES || errno == EPERM))
		warn_if_denied(runtimes, process);
}

static void start_watching(struct runtimes *runtimes, const struct runtime_process *process,
			   const struct runtime_watch *watch)
{
	struct runtime_watch_key key = {};
	char path[PATH_MAX], *text, *at;
	size_t size;

	scnprintf(path, sizeof(path), "%s/%u/stat", procfs__mountpoint(), (u32)process->pid);
	if (!runtimes->watcher.watch || filename__read_str(path, &text, &size))
		return;

	/* The name comes second, and may contain anything. */
	at = strrchr(text, ')');
	for (int field = STAT_STATE; at && field <= STAT_START_CODE; field++)
		at = strchr(at + 1, ' ');
	if (at) {
		key.start_code = strtoull(at, &at, 10);
		key.end_code = strtoull(at, &at, 10);
		key.start_stack = strtoull(at, &at, 10);
	}
	free(text);

	/* The kernel gives 1 in place of an address that it keeps secret. */
	if (key.start_code == 1)
		warn_if_denied(runtimes, process);
	else if (key.start_stack)
		runtimes->watcher.watch(runtimes->watcher.arg, &key, watch);
}

static void warn_of_file(const struct runtime *runtime, struct dso *dso, int err)
{
	char path[PATH_MAX];

	strlcpy(path, dso__long_name(dso), sizeof(path));
	utf8_make_printable(path);
	if (err == -ENOTSUP)
		pr_warning("runtimes: %s has only native frames, as perf reads no %s but %s.\n",
			   path, runtime->name, runtime->versions);
	else if (err == -ENODEV)
		pr_warning("runtimes: %s has only native frames. For those of %s, record as root with --off-cpu.\n",
			   path, runtime->name);
}

static int attach(struct runtimes *runtimes, struct runtime_process *process,
		  struct unwinder_object *object)
{
	struct runtime_watch watch = {};
	int err = -ENOENT;

	for (size_t i = 0; err == -ENOENT && all_runtimes[i]; i++) {
		process->runtime = all_runtimes[i];
		err = process->runtime->attach(process, object, &watch);
	}
	if (!err && process->runtime->needs_watcher && !runtimes->watcher.watch)
		err = -ENODEV;
	if (err) {
		warn_of_file(process->runtime, process->dso, err);
		return err;
	}

	if (process->runtime->reads_memory)
		open_memory(runtimes, process);
	if (watch.kind)
		start_watching(runtimes, process, &watch);
	return 0;
}

/* No exec or exit is seen of a waker that is not recorded. It is just described again. */
static void remove_if_replaced(struct runtimes *runtimes, u32 pid, struct thread *thread)
{
	struct runtime_process *process = find_process(runtimes, pid);
	struct map *map = process ? maps__peek(thread__maps(thread), process->code) : NULL;

	if (!map || !RC_CHK_EQUAL(map__dso(map), process->dso))
		remove_process(runtimes, process);
}

static int look_at(struct runtimes *runtimes, const struct candidate *candidate)
{
	struct thread *thread = live_tasks__process(runtimes->tasks, candidate->pid);
	struct map *map = thread ? maps__peek(thread__maps(thread), candidate->start) : NULL;
	struct dso *dso = map ? map__dso(map) : NULL;
	struct runtime_process *process;
	struct unwinder_object *object;
	int err;

	if (!dso)
		return 0;

	remove_if_replaced(runtimes, candidate->pid, thread);
	if (RC_CHK_ACCESS(dso)->has_no_runtime || find_process(runtimes, candidate->pid))
		return 0;

	object = dso__unwinder_object(dso);
	if (!object)
		return 0;

	process = add_process(runtimes, candidate->pid, dso, candidate->start,
			      unwinder_image__bias(unwinder_object__image(object), map__start(map),
						   map__pgoff(map)));
	err = process ? attach(runtimes, process, object) : -ENOMEM;
	if (err) {
		RC_CHK_ACCESS(dso)->has_no_runtime = true;
		remove_process(runtimes, process);
	}
	return err == -ENOMEM ? err : 0;
}

/* This opens files, so it is left to the unwinding thread. */
static int look_at_candidates(struct runtimes *runtimes)
{
	struct strbuf *list = &runtimes->candidates;
	int err = 0;

	for (size_t at = 0; !err && at < list->len; at += sizeof(struct candidate))
		err = look_at(runtimes, (void *)list->buf + at);
	list->len = 0;
	return err;
}

/* A program of any name may contain a runtime. Of the libraries, only two do. */
static bool may_have_runtime(const struct perf_record_mmap2 *mmap)
{
	const char *name = perf_basename(mmap->filename);

	return (mmap->prot & PROT_EXEC) && *mmap->filename == '/' && mmap->filename[1] != '/' &&
	       (!strstr(name, ".so") || strstarts(name, "libpython") || strstarts(name, "libjvm."));
}

static int inherit(struct runtimes *runtimes, const struct perf_record_fork *fork)
{
	struct runtime_process *parent = find_process(runtimes, fork->ppid), *child;

	remove_process(runtimes, find_process(runtimes, fork->pid));
	if (!parent || parent->priv)
		return 0;

	child = add_process(runtimes, fork->pid, parent->dso, parent->code, parent->bias);
	if (child)
		child->runtime = parent->runtime;
	return child ? 0 : -ENOMEM;
}

int runtimes__track(struct runtimes *runtimes, const union perf_event *event)
{
	struct candidate candidate;
	struct runtime_process *process;

	if (!runtimes)
		return 0;

	switch (event->header.type) {
	case PERF_RECORD_MMAP2:
		if (!may_have_runtime(&event->mmap2))
			return 0;

		candidate = (struct candidate){ event->mmap2.pid, event->mmap2.start };
		return strbuf_add(&runtimes->candidates, &candidate, sizeof(candidate)) ?:
		       runtimes->now ? look_at_candidates(runtimes) : 0;
	case PERF_RECORD_COMM:
		if (event->header.misc & PERF_RECORD_MISC_COMM_EXEC)
			remove_process(runtimes, find_process(runtimes, event->comm.pid));
		return 0;
	case PERF_RECORD_FORK:
		/* That flag marks the description of a process that was already running. */
		if (event->fork.pid != event->fork.tid || event->fork.pid == event->fork.ppid ||
		    (event->header.misc & PERF_RECORD_MISC_FORK_EXEC))
			return 0;
		return inherit(runtimes, &event->fork);
	case PERF_RECORD_EXIT:
		runtime_table__remove(&runtimes->captures, event->fork.tid);
		process = find_process(runtimes, event->fork.tid);
		if (process)
			process->exited = runtimes->now;
		return 0;
	default:
		return 0;
	}
}

int runtimes__begin_round(struct runtimes *runtimes)
{
	struct runtime_process *process, *next;
	bool sweeps;

	if (!runtimes)
		return 0;

	runtimes->now = rdclock();
	sweeps = runtimes->now - runtimes->last_sweep > LINGER_NS;
	if (sweeps)
		runtimes->last_sweep = runtimes->now;

	list_for_each_entry_safe(process, next, &runtimes->processes, node) {
		process->now = runtimes->now;
		process->memory.round++;
		/* The record of its exit may be lost, or may never come. */
		if (sweeps && !process->exited && kill(process->pid, 0) && errno == ESRCH)
			process->exited = runtimes->now;
		if (process->exited && runtimes->now - process->exited > LINGER_NS)
			remove_process(runtimes, process);
	}
	return look_at_candidates(runtimes);
}

static int poll_processes(struct runtimes *runtimes, bool all)
{
	struct strbuf *records = &runtimes->polled;
	struct runtime_process *process;
	u64 next = 0;
	int err = 0;

	list_for_each_entry(process, &runtimes->processes, node) {
		if (!process->runtime->poll || !process->is_recorded || process->exited)
			continue;

		if (!err && (all || process->next_poll <= runtimes->now))
			err = process->runtime->poll(process, records);
		next = next ? min(next, process->next_poll) : process->next_poll;
	}
	WRITE_ONCE(runtimes->next_poll, next);

	/* A name has to come before its use. */
	if (!err && records->len)
		err = runtime_names__write(&runtimes->names, runtimes->output) ?:
		      strbuf_add(runtimes->output, records->buf, records->len);
	records->len = 0;
	return err;
}

int runtimes__end_round(struct runtimes *runtimes)
{
	return runtimes ? poll_processes(runtimes, /*all=*/false) : 0;
}

int runtimes__end_file(struct runtimes *runtimes)
{
	int err = runtimes ? poll_processes(runtimes, /*all=*/true) : 0;

	if (runtimes)
		runtimes->names.nr_written = 0;
	return err;
}

int runtimes__timeout(const struct runtimes *runtimes)
{
	u64 next = runtimes ? READ_ONCE(runtimes->next_poll) : 0, now;

	if (!next)
		return -1;

	now = rdclock();
	return next > now ? (int)DIV_ROUND_UP(next - now, NSEC_PER_MSEC) : 0;
}

int runtimes__read_message(struct runtimes *runtimes, union perf_event *event)
{
	struct runtime_capture *capture = (void *)event;

	if (event->header.type == RUNTIME_MESSAGE_CODE)
		return python_codes__add(&runtimes->python_codes, &runtimes->names, (void *)event);

	if (capture->kind == RUNTIME_WATCH_PYTHON)
		python_codes__resolve(runtimes->python_codes, capture);
	return 0;
}

int runtimes__add_capture(struct runtimes *runtimes, const union perf_event *event)
{
	return runtime_captures__add(&runtimes->captures, (const void *)event);
}

static bool step_generated(void *process, struct unwinder_cursor *cursor)
{
	return ((struct runtime_process *)process)->runtime->step(process, cursor);
}

static struct runtime_process *select_process(struct runtimes *runtimes,
					      struct unwinder_stack *stack, u32 pid)
{
	struct runtime_process *process = runtimes ? find_process(runtimes, pid) : NULL;

	stack->step_generated = process && process->runtime->step ? step_generated : NULL;
	stack->arg = process;
	if (runtimes)
		runtimes->process = process;
	return process;
}

void runtimes__see_sample(struct runtimes *runtimes, struct unwinder_stack *stack,
			  const struct perf_sample *sample, bool is_waker)
{
	struct runtime_process *process = select_process(runtimes, stack, sample->pid);

	if (!process)
		return;

	/* Other threads can go on for long after the main one. */
	if (process->exited)
		process->exited = runtimes->now;
	process->is_recorded |= !is_waker;
	runtimes->capture = runtime_captures__claim(&runtimes->captures, sample->tid,
						    sample->user_data_id, sample->time);
}

void runtimes__see_user_data(struct runtimes *runtimes, struct unwinder_stack *stack, u32 pid,
			     u32 tid, u64 id)
{
	if (select_process(runtimes, stack, pid))
		runtimes->capture = runtime_captures__claimed(&runtimes->captures, tid, id);
}

int runtimes__rewrite(struct runtimes *runtimes, struct runtime_chain *chain,
		      const struct unwinder_stack *stack)
{
	struct runtime_process *process = runtimes ? runtimes->process : NULL;
	const struct runtime_capture *capture;

	if (!process)
		return 0;

	capture = runtimes->capture;
	if (capture && capture->sp != stack->first_sp)
		capture = NULL;
	if (process->runtime->rewrite && chain->nr)
		process->runtime->rewrite(process, chain, stack, capture);

	return runtime_names__write(&runtimes->names, runtimes->output);
}

/* Whether the ip of a sample means nothing to a reader, unlike the first of its frames. */
bool runtimes__replaces_ip(struct runtimes *runtimes, u32 pid)
{
	struct runtime_process *process = find_process(runtimes, pid);

	return process && process->is_stripped;
}
