// SPDX-License-Identifier: GPL-2.0
/* Only records that are known to be harmless pass, so a new record type cannot leak data. */
#include "util/redact.h"

#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/string.h>
#include <linux/zalloc.h>

#include "off-cpu/format/object.h"
#include "off-cpu/format/payload.h"
#include "off-cpu/read/command.h"
#include "off-cpu/read/sample.h"
#include "runtime/format.h"
#include "user-data/splice.h"
#include "util/addr_location.h"
#include "util/debug.h"
#include "util/dso-open.h"
#include "util/dso.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/header.h"
#include "util/jitdump.h"
#include "util/machine.h"
#include "util/map.h"
#include "util/maps.h"
#include "util/sample.h"
#include "util/session.h"
#include "util/strlist.h"
#include "util/thread.h"
#include "util/util.h"
#include "waits/pool.h"

/* 2001:db8::/32, which is reserved for examples, as the first word of an address. */
#define EXAMPLE_PREFIX	0xb80d0120

struct redactor {
	struct perf_session *session;
	/* The record that is being written. The input cannot be changed in place. */
	union perf_event *copy;
	/* The IP addresses that have been replaced, as struct alias. */
	struct waits_pool aliases;
	/* One copy of each path, and a struct mapped_file for it. */
	struct waits_pool texts, files;
	/* A struct process for each pid, and the list of struct held_command. */
	struct waits_pool processes;
	struct list_head commands;
	u64 nr_raw_samples, nr_records, nr_stacks, nr_frames, nr_files, nr_commands;
};

struct alias {
	u64 address[2];
	u64 number;
};

struct mapped_file {
	const char *path;
	bool is_code;
	/* The number in the name that replaces @path, or 0 if it has not been replaced. */
	u64 number;
};

struct process {
	u64 pid;
	/* The names of its main thread and of its programs and libraries, which the output has. */
	struct strlist *names;
};

/* Command lines are not sorted with the records that have those names, so they wait for the end. */
struct held_command {
	struct list_head node;
	u64 record[];
};

/* A string in the format of the file header. */
struct header_string {
	u32 size;
	char text[NAME_ALIGN];
};

/*
 * Returns the replacement for a header feature, or NULL to keep the feature. The
 * host name and the command line are replaced rather than dropped: readers expect
 * both, and use the host name's bit to detect the byte order of the feature bitmap.
 */
const void *redact__feature(u64 feat, size_t *size)
{
	static const struct header_string hostname = { NAME_ALIGN, "redacted" };
	static const struct {
		u32 nr;
		struct header_string word;
	} cmdline = { 1, { NAME_ALIGN, "perf" } };

	*size = feat == HEADER_CMDLINE ? sizeof(cmdline) : sizeof(hostname);
	if (feat == HEADER_CMDLINE)
		return &cmdline;

	return feat == HEADER_HOSTNAME ? &hostname : NULL;
}

void perf_header__redact(struct perf_header *header)
{
	perf_header__clear_feat(header, HEADER_BPF_PROG_INFO);
	perf_header__clear_feat(header, HEADER_BPF_BTF);
}

static int redact_feature(union perf_event *event)
{
	u64 feat = event->feat.feat_id;
	const void *data;
	size_t size;

	/* The empty feature that ends the list can have any number. */
	if (event->header.size == sizeof(event->feat))
		return 1;

	data = redact__feature(feat, &size);
	if (data) {
		memcpy(event->feat.data, data, size);
		event->header.size = sizeof(event->feat) + size;
	}
	return feat < HEADER_LAST_FEATURE && feat != HEADER_BPF_PROG_INFO && feat != HEADER_BPF_BTF;
}

/* ::, ::1, 0.0.0.0 and 127.0.0.1 are the same on every machine. */
static bool is_local(const __u64 *address)
{
	return !address[0] && (!address[1] || address[1] == 1ULL << 56 ||
			       address[1] == 0xffff0000 || address[1] == 0x0100007fffff0000);
}

/* Different addresses stay different, or threads would seem to wait on the same socket. */
static int replace_address(struct redactor *redactor, __u64 *address)
{
	struct alias *alias;

	if (is_local(address))
		return 0;

	alias = waits_pool__findnew(&redactor->aliases, address, sizeof(alias->address),
				    sizeof(*alias));
	if (!alias)
		return -ENOMEM;

	alias->number = alias->number ?: redactor->aliases.nr;
	address[0] = EXAMPLE_PREFIX;
	address[1] = bswap_64(alias->number);
	return 0;
}

/* The bytes after the terminating NUL may be left over from an earlier string. */
static void clear_after_text(__u64 *words, size_t nr_words)
{
	bool ended = false;

	for (size_t i = 0; i < nr_words * sizeof(*words); i++) {
		u64 mask = 0xffULL << (i % sizeof(*words) * 8);

		ended |= !(words[i / sizeof(*words)] & mask);
		if (ended)
			words[i / sizeof(*words)] &= ~mask;
	}
}

static int redact_object(struct redactor *redactor, struct off_cpu_object *object)
{
	/* Keep only names like "[eventpoll]", which come from the kernel. */
	if (object->kind != OFF_CPU_OBJECT_FILE || (u8)object->name[0] != '[' ||
	    object->values[OFF_CPU_NAME_CUT])
		object->name[0] = 0;
	clear_after_text(object->name, OFF_CPU_NAME_WORDS);

	if (object->kind > OFF_CPU_OBJECT_SEMAPHORE)
		memset(object, 0, sizeof(*object));
	if (object->kind != OFF_CPU_OBJECT_TCP && object->kind != OFF_CPU_OBJECT_UDP)
		return 0;

	return replace_address(redactor, &object->values[OFF_CPU_LOCAL_ADDR]) ?:
	       replace_address(redactor, &object->values[OFF_CPU_REMOTE_ADDR]);
}

static int redact_payload(struct redactor *redactor, struct perf_sample *sample)
{
	struct off_cpu_wake wake;
	int err;

	if (!off_cpu_sample__wake(sample, &wake))
		return 0;

	clear_after_text(wake.waker.comm, OFF_CPU_COMM_WORDS);
	clear_after_text(wake.rival.comm, OFF_CPU_COMM_WORDS);
	err = redact_object(redactor, &wake.object);
	off_cpu_payload__replace_wake(sample->raw_data, sample->raw_size, &wake);
	return err;
}

/*
 * A stack walk that goes wrong can take any word on the stack for a frame, so clear
 * the user frames that are in no mapping. @chain may be unaligned.
 */
static void clear_false_frames(struct redactor *redactor, struct thread *thread, void *chain)
{
	bool in_user = false;
	u64 nr, ip;

	if (!chain)
		return;

	memcpy(&nr, chain, sizeof(nr));
	for (void *at = chain + sizeof(nr); nr--; at += sizeof(ip)) {
		struct addr_location al;

		memcpy(&ip, at, sizeof(ip));
		if (ip >= PERF_CONTEXT_MAX)
			in_user = ip == PERF_CONTEXT_USER;
		if (ip >= PERF_CONTEXT_MAX || !in_user || !ip)
			continue;

		addr_location__init(&al);
		if (!thread || !thread__find_map(thread, PERF_RECORD_MISC_USER, ip, &al)) {
			memset(at, 0, sizeof(ip));
			redactor->nr_frames++;
		}
		addr_location__exit(&al);
	}
}

/* The user registers and the stack dump are adjacent in a sample. */
static void cut_registers_and_stack(union perf_event *event, const struct perf_sample *sample)
{
	struct splice_points at;
	size_t start, end;

	splice_points__init(&at, event, sample);
	start = at.regs.start ?: at.stack.start;
	end = at.stack.end ?: at.regs.end;
	memmove((void *)event + start, (void *)event + end, event->header.size - end);
	event->header.size -= end - start;
}

static int redact_sample(struct redactor *redactor, union perf_event *event)
{
	struct evsel *evsel = evlist__event2evsel(redactor->session->evlist, event);
	struct perf_sample sample;
	struct thread *thread;
	int err;

	if (!evsel)
		return -EFAULT;

	if ((evsel->core.attr.sample_type & (PERF_SAMPLE_RAW | PERF_SAMPLE_AUX)) &&
	    !evsel__is_offcpu_event(evsel) && !evsel__is_off_cpu_waker(evsel)) {
		redactor->nr_raw_samples++;
		return 0;
	}

	err = evsel__parse_sample(evsel, event, &sample) ?: redact_payload(redactor, &sample);
	if (!err) {
		thread = machine__find_thread(&redactor->session->machines.host, sample.pid,
					      sample.tid);
		clear_false_frames(redactor, thread, sample.callchain);
		clear_false_frames(redactor, thread, sample.hidden_callchain);
		thread__put(thread);

		if (sample.intr_regs && sample.intr_regs->regs)
			memset(sample.intr_regs->regs, 0,
			       hweight64(sample.intr_regs->mask) * sizeof(u64));

		/* If unwinding had found any frames, the dump would have been replaced by them. */
		redactor->nr_stacks += sample.user_stack.size &&
				       evsel->core.attr.exclude_callchain_user;
		cut_registers_and_stack(event, &sample);
	}
	perf_sample__exit(&sample);
	return err ?: 1;
}

static int note_name(struct redactor *redactor, u64 pid, const char *name)
{
	struct process *process = waits_pool__findnew(&redactor->processes, &pid, sizeof(pid),
						      sizeof(*process));

	if (process && !process->names)
		process->names = strlist__new(NULL, NULL);

	if (!process || !process->names || strlist__add(process->names, name) == -ENOMEM)
		return -ENOMEM;
	return 1;
}

/* Replace the string @name in @event, and move the sample id that follows it. */
static int replace_name(union perf_event *event, char *name, const char *new)
{
	size_t old_size = PERF_ALIGN(strlen(name) + 1, sizeof(u64));
	size_t new_size = PERF_ALIGN(strlen(new) + 1, sizeof(u64));
	size_t rest = (char *)event + event->header.size - name;

	if (rest < old_size || event->header.size - old_size + new_size > UINT16_MAX)
		return -EFAULT;

	memmove(name + new_size, name + old_size, rest - old_size);
	memset(name, 0, new_size);
	memcpy(name, new, strlen(new));
	event->header.size += new_size - old_size;
	return 1;
}

static struct mapped_file *findnew_file(struct redactor *redactor, const char *path)
{
	path = waits_pool__value(&redactor->texts, path, strlen(path) + 1);

	return path ? waits_pool__findnew(&redactor->files, &path, sizeof(path),
					  sizeof(struct mapped_file)) : NULL;
}

/* PROT_EXEC alone proves nothing. With READ_IMPLIES_EXEC, every readable mapping has it. */
static bool dso__is_code(struct dso *dso, bool executable)
{
	union {
		struct {
			u8 e_ident[EI_NIDENT];
			u16 e_type;
		} elf;
		u32 jitdump;
		char pe[2];
	} start = {};
	ssize_t size;
	int fd;

	if (dso__has_build_id(dso))
		return true;

	fd = dso__open_as_mapped(dso);
	if (fd < 0)
		return false;

	size = pread(fd, &start, sizeof(start), 0);
	close(fd);
	if (size < (ssize_t)sizeof(start.jitdump))
		return false;

	/* Core dumps and object files are ELF too. */
	if (!memcmp(start.elf.e_ident, ELFMAG, SELFMAG))
		return start.elf.e_type == ET_EXEC || start.elf.e_type == ET_DYN;

	return executable &&
	       (start.jitdump == JITHEADER_MAGIC || !memcmp(start.pe, "MZ", sizeof(start.pe)));
}

/* The session has just processed @event. MMAP and MMAP2 begin with the same fields. */
static bool maps_code(struct redactor *redactor, const union perf_event *event)
{
	const struct perf_record_mmap *mmap = &event->mmap;
	bool executable = !(event->header.misc & PERF_RECORD_MISC_MMAP_DATA), is_code;
	struct thread *thread;
	struct map *map;

	if ((event->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) && event->mmap2.build_id_size)
		return true;

	thread = machine__find_thread(&redactor->session->machines.host, mmap->pid, mmap->tid);
	map = thread && thread__maps(thread) ? maps__find(thread__maps(thread), mmap->start) : NULL;
	is_code = map && map__start(map) == mmap->start && map__dso(map) &&
		  dso__is_code(map__dso(map), executable);
	map__put(map);
	thread__put(thread);
	return is_code;
}

/* A program chooses the part after the colon in "[anon:NAME]", but not "[heap]" or "[vdso]". */
static bool is_named_by_kernel(const char *name)
{
	return (*name == '[' && !strchr(name, ':')) || strstarts(name, "[stack:") ||
	       strstarts(name, "anon_inode:") || !strcmp(name, "//anon") ||
	       !strcmp(name, "//toolong") || !strcmp(name, "//enomem");
}

/*
 * Readers find symbols by the paths of programs and libraries, so those stay. Any other name is
 * replaced by one that readers treat in the same way, so generated code keeps its symbols.
 */
static int redact_mmap(struct redactor *redactor, union perf_event *event, char *name, u32 flags)
{
	u8 cpumode = event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct mapped_file *file;
	char new[64];

	if (cpumode == PERF_RECORD_MISC_KERNEL || cpumode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    is_named_by_kernel(name))
		return 1;

	if (*name == '[' || is_anon_memory(name) || is_no_dso_memory(name) || (flags & MAP_HUGETLB))
		return replace_name(event, name, "//anon");

	file = findnew_file(redactor, name);
	if (!file)
		return -ENOMEM;

	file->is_code = file->is_code || maps_code(redactor, event);
	if (file->is_code)
		return note_name(redactor, event->mmap.pid, perf_basename(name));

	file->number = file->number ?: ++redactor->nr_files;
	scnprintf(new, sizeof(new), "%sredacted-%llu", strstarts(name, "/memfd:") ? "/memfd:" : "/",
		  (unsigned long long)file->number);
	return replace_name(event, name, new);
}

/* In a pipe, this may be the only sign that a file which is not here is a program. */
static int note_build_id(struct redactor *redactor, const union perf_event *event)
{
	struct mapped_file *file = findnew_file(redactor, event->build_id.filename);

	if (!file)
		return -ENOMEM;

	file->is_code = true;
	return 1;
}

/* The path of a cgroup may name a user, a customer or the peer of a connection. */
static int redact_cgroup(union perf_event *event)
{
	char new[64];

	if (!strcmp(event->cgroup.path, "/"))
		return 1;

	scnprintf(new, sizeof(new), "/redacted-%llu", (unsigned long long)event->cgroup.id);
	return replace_name(event, event->cgroup.path, new);
}

static int hold_command(struct redactor *redactor, const union perf_event *event)
{
	struct off_cpu_command command;
	struct held_command *held;

	if (off_cpu_command__parse(event, &command) != 1)
		return -EFAULT;

	held = malloc(sizeof(*held) + event->header.size);
	if (!held)
		return -ENOMEM;

	memcpy(held->record, event, event->header.size);
	list_add_tail(&held->node, &redactor->commands);
	return 0;
}

/**
 * redactor__next_held - Get a record that redactor__filter() has held back
 * @redactor: It must have seen all the input
 *
 * Return: A redacted record to write, which is valid until the next call, or NULL at the end.
 */
union perf_event *redactor__next_held(struct redactor *redactor)
{
	struct held_command *held, *next;

	list_for_each_entry_safe(held, next, &redactor->commands, node) {
		union perf_event *event = (void *)held->record;
		u64 pid = event->event_update.command.pid;
		struct process *process = waits_pool__find(&redactor->processes, &pid, sizeof(pid));

		event = memcpy(redactor->copy, event, event->header.size);
		list_del(&held->node);
		free(held);

		if (process && off_cpu_command__redact(event, process->names) > 0)
			return event;
		redactor->nr_commands++;
	}
	return NULL;
}

static int redact_update(struct redactor *redactor, union perf_event *event)
{
	if (event->event_update.type == PERF_EVENT_UPDATE__OFF_CPU_COMMAND)
		return hold_command(redactor, event);
	if (event->event_update.type < PERF_EVENT_UPDATE__OFF_CPU_COMMAND ||
	    goroutines__nr_frames(event) > 0 || runtime_function__redact(event) > 0)
		return 1;

	redactor->nr_records++;
	return 0;
}

/**
 * redactor__filter - Redact a record that is about to be written
 * @redactor: Its session must have the maps of the record's time
 * @event: The record, which is replaced by a copy. A sample must have been joined, and
 *         loses the fields PERF_SAMPLE_REGS_USER and PERF_SAMPLE_STACK_USER.
 *
 * Return: 1 to write it, 0 if it is left out or held back, or a negative error.
 */
int redactor__filter(struct redactor *redactor, union perf_event **event)
{
	union perf_event *copy = memcpy(redactor->copy, *event, (*event)->header.size);

	*event = copy;
	switch (copy->header.type) {
	case PERF_RECORD_SAMPLE:
		return redact_sample(redactor, copy);
	case PERF_RECORD_MMAP:
		return redact_mmap(redactor, copy, copy->mmap.filename, /*flags=*/0);
	case PERF_RECORD_MMAP2:
		return redact_mmap(redactor, copy, copy->mmap2.filename, copy->mmap2.flags);
	case PERF_RECORD_COMM:
		if (copy->comm.pid != copy->comm.tid)
			return 1;
		return note_name(redactor, copy->comm.pid, copy->comm.comm);
	case PERF_RECORD_HEADER_BUILD_ID:
		return note_build_id(redactor, copy);
	case PERF_RECORD_CGROUP:
		return redact_cgroup(copy);
	case PERF_RECORD_EVENT_UPDATE:
		return redact_update(redactor, copy);
	case PERF_RECORD_HEADER_FEATURE:
		return redact_feature(copy);
	case PERF_RECORD_BPF_METADATA:
		return 0;
	case PERF_RECORD_AUXTRACE_INFO:
		pr_err("--redact cannot look into an AUX area. Decode it with perf inject --itrace first.\n");
		return -EINVAL;
	case PERF_RECORD_LOST:
	case PERF_RECORD_EXIT ... PERF_RECORD_READ:
	case PERF_RECORD_AUX ... PERF_RECORD_BPF_EVENT:
	case PERF_RECORD_TEXT_POKE ... PERF_RECORD_AUX_OUTPUT_HW_ID:
	case PERF_RECORD_HEADER_ATTR ... PERF_RECORD_HEADER_TRACING_DATA:
	case PERF_RECORD_FINISHED_ROUND ... PERF_RECORD_ID_INDEX:
	case PERF_RECORD_THREAD_MAP ... PERF_RECORD_STAT_ROUND:
	case PERF_RECORD_TIME_CONV:
	case PERF_RECORD_FINISHED_INIT:
	case PERF_RECORD_SCHEDSTAT_CPU:
	case PERF_RECORD_SCHEDSTAT_DOMAIN:
		return 1;
	default:
		redactor->nr_records++;
		return 0;
	}
}

static void warn(const char *verb, u64 nr, const char *noun, const char *rest)
{
	if (nr)
		pr_warning("redact: %s %llu %s%s %s.\n", verb, (unsigned long long)nr, noun,
			   nr == 1 ? "" : "s", rest);
}

void redactor__warn(const struct redactor *redactor)
{
	warn("left out", redactor->nr_raw_samples, "sample",
	     "with raw data, such as tracepoint fields, which may be private");
	warn("left out", redactor->nr_records, "record", "of other types, which may be private");
	warn("found no frames in", redactor->nr_stacks, "stack",
	     "before dropping the bytes. If the binaries are not here, run perf inject where they are");
	warn("cleared", redactor->nr_frames, "frame", "outside all mappings, which may be data");
	warn("replaced the name of", redactor->nr_files, "mapped file",
	     "not known to be a program or library");
	warn("left out", redactor->nr_commands, "command line",
	     "without the name of the program. The name of the thread is used instead");
}

struct redactor *redactor__new(struct perf_session *session)
{
	struct redactor *redactor = zalloc(sizeof(*redactor));

	if (!redactor)
		return NULL;

	redactor->session = session;
	waits_pool__init(&redactor->aliases);
	waits_pool__init(&redactor->texts);
	waits_pool__init(&redactor->files);
	waits_pool__init(&redactor->processes);
	INIT_LIST_HEAD(&redactor->commands);
	redactor->copy = malloc(PERF_SAMPLE_MAX_SIZE);
	if (!redactor->copy)
		zfree(&redactor);
	return redactor;
}

void redactor__delete(struct redactor *redactor)
{
	struct held_command *held, *next;

	if (!redactor)
		return;

	list_for_each_entry_safe(held, next, &redactor->commands, node)
		free(held);
	for (size_t i = 0; i < redactor->processes.nr; i++) {
		struct process *process = redactor->processes.items[i];

		strlist__delete(process->names);
	}
	waits_pool__exit(&redactor->processes);
	waits_pool__exit(&redactor->aliases);
	waits_pool__exit(&redactor->texts);
	waits_pool__exit(&redactor->files);
	free(redactor->copy);
	free(redactor);
}
