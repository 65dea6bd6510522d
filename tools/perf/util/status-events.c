// SPDX-License-Identifier: GPL-2.0
/*
 * Have the kernel describe the running tasks, with PERF_EVENT_IOC_EMIT_SIDEBAND,
 * and make the result look like what is synthesized from /proc.
 */
#include "status-events.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/bitmap.h>
#include <linux/kernel.h>
#include <linux/perf_sideband.h>
#include <linux/string.h>

#include "../perf-sys.h"
#include "debug.h"
#include "event.h"
#include "machine.h"
#include "symbol_conf.h"
#include "tool.h"

#define BUF_SIZE	(256 << 10)

/* PID_MAX_LIMIT. Only the pages of the bitmap that are used take memory. */
#define MAX_TIDS	(4 << 20)

static enum { SOURCE_AUTO, SOURCE_KERNEL, SOURCE_PROC } source;

int parse_synth_source(const struct option *opt __maybe_unused, const char *str, int unset)
{
	if (unset || !strcmp(str, "auto")) {
		source = SOURCE_AUTO;
	} else if (!strcmp(str, "kernel")) {
		source = SOURCE_KERNEL;
	} else if (!strcmp(str, "proc")) {
		source = SOURCE_PROC;
	} else {
		pr_err("Unknown --synth-source '%s'. Use auto, kernel or proc.\n", str);
		return -1;
	}
	return 0;
}

static bool wants_namespaces(const struct status_events *status)
{
	return status->tool && status->tool->namespace_events;
}

/* The event only sets the formats. Without a sample_id, they suit any evlist. */
static int open_event(struct status_events *status)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.size = sizeof(attr),
		.disabled = 1,
		.exclude_kernel = 1,
		.comm = 1,
		.mmap2 = 1,
		.mmap_data = status->mmap_data,
		.build_id = !symbol_conf.no_buildid_mmap2,
		.namespaces = wants_namespaces(status),
	};
	char too_small;
	struct perf_event_sideband probe = {
		.records = PERF_SIDEBAND_COMM,
		.buf = (uintptr_t)&too_small,
		.buf_size = sizeof(too_small),
	};
	int err;

	status->fd = sys_perf_event_open(&attr, /*pid=*/0, /*cpu=*/-1, /*group_fd=*/-1,
					 PERF_FLAG_FD_CLOEXEC);
	if (status->fd < 0)
		return errno;

	/* Go by how it answers, in case its number comes to mean something else. */
	do {
		err = ioctl(status->fd, PERF_EVENT_IOC_EMIT_SIDEBAND, &probe) < 0 ? errno : ENOTTY;
	} while (err == EINTR);

	if (err == EMSGSIZE)
		return 0;

	close(status->fd);
	return err;
}

/**
 * status_events__open - Get ready to ask the kernel
 *
 * Return: 1 if ready, 0 if /proc is to be used, or a negative error.
 */
int status_events__open(struct status_events *status)
{
	int err;

	if (source == SOURCE_PROC || !machine__is_host(status->machine))
		return 0;

	err = open_event(status);
	if (err && source == SOURCE_KERNEL) {
		pr_err("This kernel does not describe running tasks (%s). Use --synth-source=proc.\n",
		       strerror(err));
		return -EOPNOTSUPP;
	}

	if (err) {
		pr_debug("This kernel does not describe running tasks (%s), so reading /proc.\n",
			 strerror(err));
		return 0;
	}

	status->buf = malloc(BUF_SIZE);
	status->event = malloc(PERF_SAMPLE_MAX_SIZE);
	status->described = bitmap_zalloc(MAX_TIDS);
	if (status->buf && status->event && status->described)
		return 1;

	status_events__close(status);
	return -ENOMEM;
}

void status_events__close(struct status_events *status)
{
	bitmap_free(status->described);
	free(status->event);
	free(status->buf);
	close(status->fd);
}

/* For the tasks that were skipped, of which it has at least the names. */
bool status_events__may_use_proc(const struct status_events *status)
{
	if (source == SOURCE_KERNEL)
		pr_warning("The kernel would not describe %llu tasks. --synth-source=auto takes what it can from /proc.\n",
			   (unsigned long long)status->nr_skipped);

	return source != SOURCE_KERNEL;
}

bool status_events__described(const struct status_events *status, pid_t tid)
{
	return (u32)tid < MAX_TIDS && test_bit(tid, status->described);
}

/* Returns false for a mapping that is of no use. */
static bool adapt_mapping(struct status_events *status, struct perf_record_mmap2 *map)
{
	size_t name_room = sizeof(map->filename) - status->machine->id_hdr_size;

	if (!(map->prot & (PROT_READ | PROT_EXEC)))
		return false;

	/* Readers count on the name and the sample_id fitting in the structure. */
	if (map->header.size > offsetof(struct perf_record_mmap2, filename) + name_room) {
		strncpy(map->filename, "//toolong", 2 * sizeof(u64));
		map->header.size = offsetof(struct perf_record_mmap2, filename) + 2 * sizeof(u64);
	}

	if (map->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
		return true;

	if (!map->ino)
		map->pgoff = 0;
	else if (!symbol_conf.no_buildid_mmap2)
		perf_record_mmap2__read_build_id(map, status->machine, /*is_kernel=*/false);

	return true;
}

static int deliver(struct status_events *status, const union perf_event *record)
{
	union perf_event *event = memcpy(status->event, record, record->header.size);
	u16 id_size = status->machine->id_hdr_size;

	if (event->header.type == PERF_RECORD_MMAP2 && !adapt_mapping(status, &event->mmap2))
		return 0;

	if (event->header.type == PERF_RECORD_COMM && event->comm.tid < MAX_TIDS) {
		__set_bit(event->comm.tid, status->described);
		if (event->comm.tid == event->comm.pid)
			status->new_leader = event->comm.pid;
	}

	/* The file format has no such bit, and a time of 0 gets these read first. */
	event->header.misc &= ~PERF_RECORD_MISC_STATUS_ONLY;
	memset((void *)event + event->header.size, 0, id_size);
	event->header.size += id_size;

	return perf_tool__process_synth_event(status->tool, event, status->machine,
					      status->process);
}

/* Each thread brings its leader along. COMM and NAMESPACES begin with the same two ids. */
static bool is_repetition(struct status_events *status, const struct perf_event_sideband *arg,
			  const union perf_event *record)
{
	return arg->scope == PERF_SIDEBAND_THREAD &&
	       status_events__described(status, record->comm.tid);
}

/* Returns 0, -ECANCELED if the tool has failed, or the ioctl's error. */
static int emit(struct status_events *status, u32 scope, pid_t pid, u32 records)
{
	struct perf_event_sideband arg = {
		.scope = scope,
		.pid = pid,
		.records = records,
		.flags = PERF_SIDEBAND_NO_TIME | PERF_SIDEBAND_BUILD_ID_IO,
		.buf = (uintptr_t)status->buf,
		.buf_size = BUF_SIZE,
	};
	int more;

	do {
		more = ioctl(status->fd, PERF_EVENT_IOC_EMIT_SIDEBAND, &arg);
		if (more < 0 && errno != EINTR)
			return -errno;

		status->nr_skipped += arg.nr_skipped;
		for (u32 pos = 0; pos < arg.written; ) {
			union perf_event *record = status->buf + pos;

			if (!is_repetition(status, &arg, record) && deliver(status, record))
				return -ECANCELED;
			pos += record->header.size;
		}
	} while (more);

	return 0;
}

static u32 name_records(const struct status_events *status)
{
	return PERF_SIDEBAND_COMM | (wants_namespaces(status) ? PERF_SIDEBAND_NAMESPACES : 0);
}

static int report(int err)
{
	if (err && err != -ECANCELED)
		pr_err("The kernel failed to describe the running tasks (%s). Try --synth-source=proc.\n",
		       strerror(-err));
	return err;
}

/* Describe all tasks, but for status->nr_skipped. */
int status_events__system(struct status_events *status)
{
	u32 records = PERF_SIDEBAND_FORK | name_records(status);

	if (status->needs_mmap)
		records |= PERF_SIDEBAND_MMAP;

	return report(emit(status, PERF_SIDEBAND_SYSTEM, /*pid=*/0, records));
}

/* Describe a thread, and its leader and maps unless that has been done. */
int status_events__thread(struct status_events *status, pid_t tid)
{
	int err;

	if (status_events__described(status, tid))
		return 0;

	status->new_leader = 0;
	err = emit(status, PERF_SIDEBAND_THREAD, tid, name_records(status));

	/* The leader may have come out just before the thread exited. */
	if (status->new_leader && status->needs_mmap && (!err || err == -ESRCH))
		err = emit(status, PERF_SIDEBAND_PROCESS, status->new_leader, PERF_SIDEBAND_MMAP);

	if (err == -EACCES)
		status->nr_skipped++;

	return err == -EACCES || err == -ESRCH ? 0 : report(err);
}
