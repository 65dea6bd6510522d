// SPDX-License-Identifier: GPL-2.0
/*
 * Have the kernel describe the running tasks, with PERF_EVENT_IOC_EMIT_SIDEBAND,
 * and make the result look like what is synthesized from /proc.
 */
#include "sideband-synth.h"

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

static bool wants_namespaces(const struct sideband_synth *synth)
{
	return synth->tool && synth->tool->namespace_events;
}

/* This event only selects the record formats. They have no sample_id, and so suit any evlist. */
static int open_event(struct sideband_synth *synth)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.size = sizeof(attr),
		.disabled = 1,
		.exclude_kernel = 1,
		.comm = 1,
		.mmap2 = 1,
		.mmap_data = synth->mmap_data,
		.build_id = !symbol_conf.no_buildid_mmap2,
		.namespaces = wants_namespaces(synth),
	};
	char too_small;
	struct perf_event_sideband probe = {
		.records = PERF_SIDEBAND_COMM,
		.buf = (uintptr_t)&too_small,
		.buf_size = sizeof(too_small),
	};
	int err;

	synth->fd = sys_perf_event_open(&attr, /*pid=*/0, /*cpu=*/-1, /*group_fd=*/-1,
					PERF_FLAG_FD_CLOEXEC);
	if (synth->fd < 0)
		return errno;

	/* Require the expected error, in case this ioctl number is ever given another meaning. */
	do {
		err = ioctl(synth->fd, PERF_EVENT_IOC_EMIT_SIDEBAND, &probe) < 0 ? errno : ENOTTY;
	} while (err == EINTR);

	if (err == EMSGSIZE)
		return 0;

	close(synth->fd);
	return err;
}

/**
 * sideband_synth__open - Get ready to ask the kernel
 *
 * Return: 1 if ready, 0 if /proc is to be used, or a negative error.
 */
int sideband_synth__open(struct sideband_synth *synth)
{
	int err;

	if (source == SOURCE_PROC || !machine__is_host(synth->machine))
		return 0;

	err = open_event(synth);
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

	synth->buf = malloc(BUF_SIZE);
	synth->event = malloc(PERF_SAMPLE_MAX_SIZE);
	synth->described = bitmap_zalloc(MAX_TIDS);
	if (synth->buf && synth->event && synth->described)
		return 1;

	sideband_synth__close(synth);
	return -ENOMEM;
}

void sideband_synth__close(struct sideband_synth *synth)
{
	bitmap_free(synth->described);
	free(synth->event);
	free(synth->buf);
	close(synth->fd);
}

/* Whether /proc may be read for the skipped tasks. It has at least their names. */
bool sideband_synth__may_use_proc(const struct sideband_synth *synth)
{
	if (source == SOURCE_KERNEL)
		pr_warning("The kernel would not describe %llu tasks. --synth-source=auto takes what it can from /proc.\n",
			   (unsigned long long)synth->nr_skipped);

	return source != SOURCE_KERNEL;
}

bool sideband_synth__described(const struct sideband_synth *synth, pid_t tid)
{
	return (u32)tid < MAX_TIDS && test_bit(tid, synth->described);
}

/* Returns false for a mapping that is of no use. */
static bool adapt_mapping(struct sideband_synth *synth, struct perf_record_mmap2 *map)
{
	size_t name_room = sizeof(map->filename) - synth->machine->id_hdr_size;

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
		perf_record_mmap2__read_build_id(map, synth->machine, /*is_kernel=*/false);

	return true;
}

static int deliver(struct sideband_synth *synth, const union perf_event *record)
{
	union perf_event *event = memcpy(synth->event, record, record->header.size);
	u16 id_size = synth->machine->id_hdr_size;

	if (event->header.type == PERF_RECORD_MMAP2 && !adapt_mapping(synth, &event->mmap2))
		return 0;

	if (event->header.type == PERF_RECORD_COMM && event->comm.tid < MAX_TIDS) {
		__set_bit(event->comm.tid, synth->described);
		if (event->comm.tid == event->comm.pid)
			synth->new_leader = event->comm.pid;
	}

	/* The file format has no STATUS_ONLY bit. A time of 0 sorts these events first. */
	event->header.misc &= ~PERF_RECORD_MISC_STATUS_ONLY;
	memset((void *)event + event->header.size, 0, id_size);
	event->header.size += id_size;

	return perf_tool__process_synth_event(synth->tool, event, synth->machine,
					      synth->process);
}

/*
 * Describing a thread also describes its leader, so drop the duplicates. COMM and
 * NAMESPACES records both begin with the pid and the tid.
 */
static bool is_repetition(struct sideband_synth *synth, const struct perf_event_sideband *arg,
			  const union perf_event *record)
{
	return arg->scope == PERF_SIDEBAND_THREAD &&
	       sideband_synth__described(synth, record->comm.tid);
}

/* Returns 0, -ECANCELED if the tool has failed, or the ioctl's error. */
static int emit(struct sideband_synth *synth, u32 scope, pid_t pid, u32 records)
{
	struct perf_event_sideband arg = {
		.scope = scope,
		.pid = pid,
		.records = records,
		.flags = PERF_SIDEBAND_NO_TIME | PERF_SIDEBAND_BUILD_ID_IO,
		.buf = (uintptr_t)synth->buf,
		.buf_size = BUF_SIZE,
	};
	int more;

	do {
		more = ioctl(synth->fd, PERF_EVENT_IOC_EMIT_SIDEBAND, &arg);
		if (more < 0 && errno != EINTR)
			return -errno;

		synth->nr_skipped += arg.nr_skipped;
		for (u32 pos = 0; pos < arg.written; ) {
			union perf_event *record = synth->buf + pos;

			if (!is_repetition(synth, &arg, record) && deliver(synth, record))
				return -ECANCELED;
			pos += record->header.size;
		}
	} while (more);

	return 0;
}

static u32 name_records(const struct sideband_synth *synth)
{
	return PERF_SIDEBAND_COMM | (wants_namespaces(synth) ? PERF_SIDEBAND_NAMESPACES : 0);
}

static int report(int err)
{
	if (err && err != -ECANCELED)
		pr_err("The kernel failed to describe the running tasks (%s). Try --synth-source=proc.\n",
		       strerror(-err));
	return err;
}

/* Describe all tasks. Those that the kernel skips are counted in synth->nr_skipped. */
int sideband_synth__system(struct sideband_synth *synth)
{
	u32 records = PERF_SIDEBAND_FORK | name_records(synth);

	if (synth->needs_mmap)
		records |= PERF_SIDEBAND_MMAP;

	return report(emit(synth, PERF_SIDEBAND_SYSTEM, /*pid=*/0, records));
}

/* Describe a thread, and its leader and maps unless that has been done. */
int sideband_synth__thread(struct sideband_synth *synth, pid_t tid)
{
	int err;

	if (sideband_synth__described(synth, tid))
		return 0;

	synth->new_leader = 0;
	err = emit(synth, PERF_SIDEBAND_THREAD, tid, name_records(synth));

	/* The leader may have been described just before the thread exited. */
	if (synth->new_leader && synth->needs_mmap && (!err || err == -ESRCH))
		err = emit(synth, PERF_SIDEBAND_PROCESS, synth->new_leader, PERF_SIDEBAND_MMAP);

	if (err == -EACCES)
		synth->nr_skipped++;

	return err == -EACCES || err == -ESRCH ? 0 : report(err);
}
