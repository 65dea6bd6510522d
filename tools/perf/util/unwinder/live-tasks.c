// SPDX-License-Identifier: GPL-2.0
/*
 * A thread keeps its user stack for a while after its EXIT record, and can be sampled. All
 * threads of a process share their mappings with the main one. So the main thread stays in
 * the machine until all of them have been gone for some time.
 */
#include "unwinder/live-tasks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "util/dso.h"
#include "util/event.h"
#include "util/map.h"
#include "util/maps.h"
#include "util/namespaces.h"
#include "util/sample.h"
#include "util/thread.h"
#include "util/vdso.h"

/* Tasks that exit at once queue up for the same locks, and thousands take seconds. */
#define LINGER_NS	(5 * NSEC_PER_SEC)

/* At least this many new files are mapped between two searches for the unmapped ones. */
#define MIN_NEW_DSOS	64U

struct exited_process {
	struct list_head node;
	struct thread *leader;
	u64 time;
};

/* Call live_tasks__exit() even if this fails. */
int live_tasks__init(struct live_tasks *tasks, struct perf_env *env, struct machine *takes_hits)
{
	int err = machine__init(&tasks->machine, "", HOST_KERNEL_ID);

	tasks->machine.env = env;
	tasks->takes_hits = takes_hits;
	tasks->no_file = dso__new("//anon");
	INIT_LIST_HEAD(&tasks->exited);
	return err || !tasks->no_file ? -ENOMEM : 0;
}

static bool has_ended(struct thread *leader)
{
	return thread__exited(leader) && refcount_read(maps__refcnt(thread__maps(leader))) == 1;
}

static void forget_processes(struct live_tasks *tasks, u64 until)
{
	struct exited_process *process, *next;

	list_for_each_entry_safe(process, next, &tasks->exited, node) {
		struct thread *current;

		if (process->time > until)
			break;

		/* Its pid may have been used again. */
		current = threads__find(&tasks->machine.threads, thread__tid(process->leader));
		if (RC_CHK_EQUAL(current, process->leader) && has_ended(current))
			machine__remove_thread(&tasks->machine, current);

		thread__put(current);
		thread__put(process->leader);
		list_del(&process->node);
		free(process);
	}
}

static void forget_recent(struct live_tasks *tasks)
{
	for (size_t i = 0; i < ARRAY_SIZE(tasks->recent); i++) {
		if (tasks->recent[i])
			thread__zput(tasks->recent[i]);
	}
}

void live_tasks__exit(struct live_tasks *tasks)
{
	forget_recent(tasks);
	forget_processes(tasks, UINT64_MAX);
	machine__exit(&tasks->machine);
	dso__put(tasks->no_file);
}

/* A vdso goes by its short name. The long one is that of a file that lasts as long as @dso. */
static struct dso *copy_vdso(struct machine *to, struct dso *dso)
{
	struct dso *copy = dsos__find(&to->dsos, dso__short_name(dso), /*cmp_short=*/true);

	if (copy)
		return copy;

	copy = dso__new(dso__short_name(dso));
	if (!copy)
		return NULL;

	dso__set_long_name(copy, strdup(dso__long_name(dso)), /*name_allocated=*/true);
	dsos__add(&to->dsos, copy);
	return copy;
}

/* The copy has only what it takes to find the file, and not the file's tables. */
static int pass_on_hit(struct dso *dso, void *to)
{
	struct dso *copy = NULL;

	/* The header lists a vdso even if it was not hit. */
	if (dso__is_vdso(dso))
		copy = copy_vdso(to, dso);
	else if (dso__hit(dso))
		copy = machine__findnew_dso_id(to, dso__long_name(dso), dso__id(dso));
	if (!copy)
		return 0;

	if (dso__hit(dso))
		dso__set_hit(copy);
	if (dso__has_build_id(dso))
		dso__set_build_id(copy, dso__bid(dso));
	RC_CHK_ACCESS(copy)->mapped_by = RC_CHK_ACCESS(dso)->mapped_by;

	mutex_lock(dso__lock(copy));
	dso__set_nsinfo(copy, nsinfo__get(dso__nsinfo(dso)));
	mutex_unlock(dso__lock(copy));
	dso__put(copy);
	return 0;
}

static int pass_on_unused_hit(struct dso *dso, void *to)
{
	return refcount_read(&RC_CHK_ACCESS(dso)->refcnt) == 1 ? pass_on_hit(dso, to) : 0;
}

/* Bring live_tasks::takes_hits up to date. */
void live_tasks__pass_on_hits(struct live_tasks *tasks)
{
	dsos__for_each_dso(&tasks->machine.dsos, pass_on_hit, tasks->takes_hits);
}

/* Each dso keeps its file mapped and its unwind rules cached, and a recording may last for days. */
static void forget_unmapped_files(struct live_tasks *tasks)
{
	unsigned int kept;

	if (tasks->machine.dsos.cnt < tasks->max_dsos)
		return;

	if (tasks->takes_hits)
		dsos__for_each_dso(&tasks->machine.dsos, pass_on_unused_hit, tasks->takes_hits);

	kept = dsos__drop_unused(&tasks->machine.dsos);
	tasks->max_dsos = kept + max(kept / 4, MIN_NEW_DSOS);
}

static void end_thread(struct live_tasks *tasks, pid_t pid, pid_t tid, u64 time)
{
	struct thread *thread = machine__find_thread(&tasks->machine, pid, tid), *leader;
	struct exited_process *process = NULL;

	if (thread && pid == tid)
		thread__set_exited(thread, /*exited=*/true);
	else if (thread)
		machine__remove_thread(&tasks->machine, thread);
	thread__put(thread);

	leader = machine__find_thread(&tasks->machine, pid, pid);
	if (leader && has_ended(leader))
		process = malloc(sizeof(*process));
	if (process) {
		*process = (struct exited_process){ .leader = thread__get(leader), .time = time };
		list_add_tail(&process->node, &tasks->exited);
	}
	thread__put(leader);

	if (time > LINGER_NS)
		forget_processes(tasks, time - LINGER_NS);
	forget_unmapped_files(tasks);
}

/* A thread that calls exec takes the place of its main thread, which has had an EXIT record. */
static void revive_process(struct live_tasks *tasks, pid_t pid)
{
	struct thread *leader = machine__find_thread(&tasks->machine, pid, pid);

	if (leader)
		thread__set_exited(leader, /*exited=*/false);
	thread__put(leader);
}

/*
 * A data mapping matters only because it replaces any code that was at its address. It
 * must not refer to its file: when perf records itself, it sees the unwinder's own
 * mappings, and their files would then never be freed.
 */
static void map_data(struct live_tasks *tasks, const struct perf_record_mmap *event)
{
	struct thread *thread = machine__findnew_thread(&tasks->machine, event->pid, event->tid);
	struct map *map = NULL;

	/* Most replace nothing, and any change to the maps empties the unwinder's cache. */
	if (thread && maps__overlap(thread__maps(thread), event->start, event->start + event->len))
		map = map__new2(event->start, tasks->no_file);

	if (map) {
		map__set_end(map, event->start + event->len);
		maps__fixup_overlap_and_insert(thread__maps(thread), map);
	}
	map__put(map);
	thread__put(thread);
}

/* @event may be of any type. @time is 0 if it has none. */
void live_tasks__track(struct live_tasks *tasks, union perf_event *event, u64 time)
{
	u8 cpumode = event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	u32 type = event->header.type;
	bool is_user_map = (type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2) &&
			   cpumode == PERF_RECORD_MISC_USER;
	struct perf_sample sample;

	if (!is_user_map && type != PERF_RECORD_FORK && type != PERF_RECORD_COMM &&
	    type != PERF_RECORD_EXIT)
		return;

	/* A pid may get another thread, or none. */
	if (type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT)
		forget_recent(tasks);

	if (type == PERF_RECORD_COMM && (event->header.misc & PERF_RECORD_MISC_COMM_EXEC))
		revive_process(tasks, event->comm.pid);

	if (type == PERF_RECORD_EXIT) {
		end_thread(tasks, event->fork.pid, event->fork.tid, event->fork.time);
	} else if (is_user_map && (event->header.misc & PERF_RECORD_MISC_MMAP_DATA)) {
		map_data(tasks, &event->mmap);
	} else {
		perf_sample__init(&sample, /*all=*/true);
		sample.cpumode = cpumode;
		sample.time = time;
		machine__process_event(&tasks->machine, event, &sample);
		perf_sample__exit(&sample);
	}
}

/* The main thread of @pid, or NULL without memory. It is valid until the next call here. */
struct thread *live_tasks__process(struct live_tasks *tasks, pid_t pid)
{
	struct thread **recent = &tasks->recent[(u32)pid % ARRAY_SIZE(tasks->recent)];

	if (!*recent || thread__tid(*recent) != pid) {
		thread__put(*recent);
		*recent = machine__findnew_thread(&tasks->machine, pid, pid);
	}
	return *recent;
}
