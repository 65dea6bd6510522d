// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/bpf/tasks.h"

#include <errno.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "off-cpu/bpf/iter.h"
#include "off-cpu/format/misses.h"
#include "util/debug.h"
#include "util/evlist.h"
#include "util/record.h"
#include "util/strbuf.h"
#include "util/target.h"
#include "util/thread_map.h"

static struct bpf_program *program(struct off_cpu_tasks *tasks, const char *name)
{
	return bpf_object__find_program_by_name(tasks->obj, name);
}

/* Call this before @obj is loaded. */
void off_cpu_tasks__init(struct off_cpu_tasks *tasks, struct bpf_object *obj,
			 struct off_cpu_marking *marking, struct evlist *evlist,
			 const struct record_opts *opts)
{
	tasks->obj = obj;
	tasks->marking = marking;
	tasks->only_marked = target__has_task(&opts->target) || target__none(&opts->target);

	if (tasks->only_marked) {
		bpf_map__set_max_entries(bpf_object__find_map_by_name(obj, "task_filter"),
					 perf_thread_map__nr(evlist__core(evlist)->threads));
	} else {
		bpf_program__set_autoload(program(tasks, "on_newtask"), false);
		bpf_program__set_autoload(program(tasks, "list_marked"), false);
	}
}

static int request_threads(struct off_cpu_tasks *tasks, struct perf_thread_map *threads)
{
	int fd = bpf_object__find_map_fd_by_name(tasks->obj, "task_filter");
	u8 val = 1;

	for (int i = 0; i < perf_thread_map__nr(threads); i++) {
		u32 tid = perf_thread_map__pid(threads, i);

		if (bpf_map_update_elem(fd, &tid, &val, BPF_ANY))
			return -errno;
	}
	return 0;
}

/* Mark the tasks that the other events are opened on. The mark is inherited if those are. */
int off_cpu_tasks__mark(struct off_cpu_tasks *tasks, struct evlist *evlist,
			const struct record_opts *opts)
{
	int err = 0;

	tasks->marking->target_is_workload = target__none(&opts->target);
	tasks->marking->target_is_process = opts->target.pid;
	tasks->marking->inherit = !opts->no_inherit;

	if (tasks->only_marked)
		err = request_threads(tasks, evlist__core(evlist)->threads);
	if (!err)
		err = off_cpu_iter__run(program(tasks, "mark_targets"), NULL, NULL);
	if (err) {
		errno = -err;
		pr_err("Failed to mark the tasks for off-cpu profiling: %m\n");
	}
	return err;
}

/* Returns the marked threads, or NULL if there are none or after a warning. */
struct perf_thread_map *off_cpu_tasks__list(struct off_cpu_tasks *tasks)
{
	struct perf_thread_map *threads = NULL;
	struct strbuf tids = STRBUF_INIT;
	ssize_t ret;
	int fd;

	if (!tasks->only_marked)
		return NULL;

	fd = off_cpu_iter__open(program(tasks, "list_marked"));
	ret = fd;
	if (fd >= 0) {
		ret = strbuf_read(&tids, fd, /*hint=*/0);
		close(fd);
	}

	if (ret > 0)
		threads = perf_thread_map__new_array(tids.len / sizeof(pid_t), (pid_t *)tids.buf);
	if (ret && !threads)
		pr_warning("off-cpu: cannot list the followed tasks, so some will have no names: %m\n");

	strbuf_release(&tids);
	return threads;
}

void off_cpu_tasks__read_misses(const struct off_cpu_tasks *tasks, struct off_cpu_misses *misses)
{
	misses->of[OFF_CPU_MISS_TASK].count += tasks->marking->lost_tasks;
}
