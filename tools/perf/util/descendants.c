// SPDX-License-Identifier: GPL-2.0
#include "descendants.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <api/fs/fs.h>
#include <perf/threadmap.h>

#include "../perf-sys.h"
#include "debug.h"
#include "evlist.h"
#include "intlist.h"
#include "thread_map.h"
#include "util.h"

struct process {
	pid_t pid;
	pid_t parent;
};

/* A process whose main thread has exited shows as a zombie, but its other threads still run. */
static bool has_other_threads(pid_t pid)
{
	struct perf_thread_map *threads = thread_map__new_by_pid(pid);
	bool others = threads && perf_thread_map__nr(threads) > 1;

	perf_thread_map__put(threads);
	return others;
}

/* Returns 0 if the process has exited. */
static pid_t parent_of(pid_t pid)
{
	char path[32], *stat, *pos, state;
	size_t size;
	int parent;

	snprintf(path, sizeof(path), "%d/stat", pid);
	if (procfs__read_str(path, &stat, &size) < 0 || !stat)
		return 0;

	/* The comm, which comes before these fields, may contain any character. */
	pos = strrchr(stat, ')');
	if (!pos || sscanf(pos, ") %c %d", &state, &parent) != 2 ||
	    (state == 'Z' && !has_other_threads(pid)))
		parent = 0;

	free(stat);
	return parent;
}

/*
 * List all processes except perf, which must not record itself. Reading
 * /proc/PID/task/TID/children would be quicker, but those files depend on the
 * kernel configuration, and can skip a child when another one exits.
 */
static int list_processes(struct process **list, size_t *nr)
{
	DIR *proc = opendir(procfs__mountpoint());
	struct dirent *entry;
	size_t room = 0;
	int err = 0;

	if (!proc)
		return -errno;

	while (!err && (entry = readdir(proc))) {
		struct process process = { .pid = atoi(entry->d_name) };

		if (process.pid > 0 && process.pid != getpid())
			process.parent = parent_of(process.pid);
		if (!process.parent)
			continue;

		err = realloc_array_as_needed(*list, room, *nr, NULL);
		if (!err)
			(*list)[(*nr)++] = process;
	}
	closedir(proc);
	return err;
}

static int add_threads(struct intlist *tids, struct perf_thread_map *threads)
{
	for (int i = 0; i < perf_thread_map__nr(threads); i++) {
		if (!intlist__findnew(tids, perf_thread_map__pid(threads, i)))
			return -ENOMEM;
	}
	return 0;
}

/* Call @fn for each process that descends from one in @threads, and is not among them. */
static int walk_descendants(struct perf_thread_map *threads,
			    int (*fn)(pid_t pid, void *arg), void *arg)
{
	struct intlist *family = intlist__new(NULL);
	struct process *list = NULL;
	bool grown = true;
	size_t nr = 0;
	int err;

	if (!family)
		return -ENOMEM;

	err = add_threads(family, threads) ?: list_processes(&list, &nr);

	/* Repeat, since a child is listed before its parent once pids have wrapped around. */
	while (grown && !err) {
		grown = false;
		for (size_t i = 0; i < nr && !err; i++) {
			if (!intlist__has_entry(family, list[i].parent) ||
			    intlist__has_entry(family, list[i].pid))
				continue;

			grown = true;
			err = intlist__add(family, list[i].pid) ?: fn(list[i].pid, arg);
		}
	}

	free(list);
	intlist__delete(family);
	return err;
}

static int count_process(pid_t pid __maybe_unused, void *nr)
{
	++*(int *)nr;
	return 0;
}

/* Warn if the threads of @evlist have running descendants that it does not record. */
void evlist__warn_descendants(struct evlist *evlist)
{
	int nr = 0;

	if (!walk_descendants(evlist__core(evlist)->threads, count_process, &nr) && nr)
		pr_warning("-p leaves out %d running %s of the target. Add --descendants to record %s too.\n",
			   nr, nr == 1 ? "descendant" : "descendants", nr == 1 ? "it" : "them");
}

/* A process that perf may not trace, such as one under sudo, would fail the whole recording. */
bool task_is_forbidden(pid_t pid)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.size = sizeof(attr),
		.disabled = 1,
		.exclude_kernel = 1,
	};
	int fd = sys_perf_event_open(&attr, pid, /*cpu=*/-1, /*group_fd=*/-1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		return errno == EACCES || errno == EPERM;

	close(fd);
	return false;
}

struct gathering {
	struct intlist *tids;
	int forbidden;
};

static int gather_process(pid_t pid, void *arg)
{
	struct gathering *gathering = arg;
	struct perf_thread_map *threads;
	int err;

	if (task_is_forbidden(pid)) {
		gathering->forbidden++;
		return 0;
	}

	/* It may have exited by now. */
	errno = 0;
	threads = thread_map__new_by_pid(pid);
	if (!threads)
		return errno == ENOMEM ? -ENOMEM : 0;

	err = add_threads(gathering->tids, threads);
	perf_thread_map__put(threads);
	return err;
}

static int set_threads(struct perf_evlist *core, struct intlist *tids)
{
	struct perf_thread_map *threads;
	struct int_node *node;
	int i = 0;

	threads = perf_thread_map__new_array(intlist__nr_entries(tids), /*array=*/NULL);
	if (!threads)
		return -ENOMEM;

	intlist__for_each_entry(node, tids)
		perf_thread_map__set_pid(threads, i++, node->i);

	perf_evlist__set_maps(core, core->user_requested_cpus, threads);
	perf_thread_map__put(threads);
	return 0;
}

/* Add the threads of all running descendants to @evlist. Call this before @evlist is opened. */
int evlist__add_descendants(struct evlist *evlist)
{
	struct gathering gathering = { .tids = intlist__new(NULL) };
	struct perf_evlist *core = evlist__core(evlist);
	int err = gathering.tids ? add_threads(gathering.tids, core->threads) : -ENOMEM;

	if (!err)
		err = walk_descendants(core->threads, gather_process, &gathering);
	if (!err)
		err = set_threads(core, gathering.tids);

	if (err)
		pr_err("Failed to list the descendants of the target: %s\n", strerror(-err));
	else if (gathering.forbidden)
		pr_warning("--descendants leaves out %d %s that you may not trace. Run perf as root.\n",
			   gathering.forbidden, gathering.forbidden == 1 ? "process" : "processes");

	intlist__delete(gathering.tids);
	return err;
}

static int count_allowed_process(pid_t pid, void *nr)
{
	*(int *)nr += !task_is_forbidden(pid);
	return 0;
}

/*
 * Warn about descendants that have started since evlist__add_descendants(). Call
 * this just before @evlist is opened, since processes that start later inherit its
 * events.
 */
void evlist__warn_late_descendants(struct evlist *evlist)
{
	int nr = 0;

	if (!walk_descendants(evlist__core(evlist)->threads, count_allowed_process, &nr) && nr)
		pr_warning("--descendants leaves out %d %s that began while perf was starting. Record again, or use -a.\n",
			   nr, nr == 1 ? "process" : "processes");
}
