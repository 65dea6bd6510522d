// SPDX-License-Identifier: GPL-2.0
/* Tell the off-CPU BPF programs which tasks to follow. */
#include <errno.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "bpf_off_cpu.h"
#include "bpf_skel/off_cpu.skel.h"
#include "debug.h"
#include "evlist.h"
#include "record.h"
#include "strbuf.h"
#include "target.h"
#include "thread_map.h"

void off_cpu_tasks__prepare(struct off_cpu_bpf *skel, struct evlist *evlist,
			    struct target *target)
{
	if (target__has_task(target) || target__none(target)) {
		skel->rodata->has_task = 1;
		bpf_map__set_max_entries(skel->maps.task_filter,
					 perf_thread_map__nr(evlist__core(evlist)->threads));
	} else {
		bpf_program__set_autoload(skel->progs.on_newtask, false);
		bpf_program__set_autoload(skel->progs.list_marked, false);
	}
}

static int request_threads(struct off_cpu_bpf *skel, struct perf_thread_map *threads)
{
	int fd = bpf_map__fd(skel->maps.task_filter);
	u8 val = 1;

	for (int i = 0; i < perf_thread_map__nr(threads); i++) {
		u32 tid = perf_thread_map__pid(threads, i);

		if (bpf_map_update_elem(fd, &tid, &val, BPF_ANY))
			return -errno;
	}
	return 0;
}

/* Run a task iterator that prints nothing. Returns 0 or a negative error. */
int off_cpu_tasks__iterate(struct bpf_link *link)
{
	int fd = bpf_iter_create(bpf_link__fd(link));
	int err;
	char c;

	if (fd < 0)
		return fd;

	/* A read returns when it is done or tired. */
	do {
		err = read(fd, &c, 1) < 0 ? -errno : 0;
	} while (err == -EAGAIN || err == -EINTR);

	close(fd);
	return err;
}

/* Mark the tasks that have the other events, and have them pass it on alike. */
int off_cpu_tasks__mark(struct off_cpu_bpf *skel, struct evlist *evlist,
			const struct record_opts *opts)
{
	int err = 0;

	skel->bss->target_is_workload = target__none(&opts->target);
	skel->bss->target_is_process = opts->target.pid;
	skel->bss->inherit = !opts->no_inherit;

	if (skel->rodata->has_task)
		err = request_threads(skel, evlist__core(evlist)->threads);
	if (!err)
		err = off_cpu_tasks__iterate(skel->links.mark_targets);
	if (err) {
		errno = -err;
		pr_err("Failed to mark the tasks for off-cpu profiling: %m\n");
	}
	return err;
}

/* Returns the marked threads, or NULL if there are none or after a warning. */
struct perf_thread_map *off_cpu_tasks__list(struct off_cpu_bpf *skel)
{
	int fd = bpf_iter_create(bpf_link__fd(skel->links.list_marked));
	struct perf_thread_map *threads = NULL;
	struct strbuf tids = STRBUF_INIT;
	ssize_t ret = fd;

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

void off_cpu_tasks__report(struct off_cpu_bpf *skel)
{
	unsigned long long lost = skel->bss->lost_tasks;

	if (lost)
		pr_warning("off-cpu: the kernel had no memory to follow %llu tasks.\n", lost);
}
