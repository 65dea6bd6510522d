// SPDX-License-Identifier: GPL-2.0
/* Only records that are known to be harmless pass, so a new record type cannot leak data. */
#include "util/redact.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "off-cpu/command.h"
#include "off-cpu/object.h"
#include "off-cpu/payload.h"
#include "off-cpu/sample.h"
#include "user-data/splice.h"
#include "util/addr_location.h"
#include "util/debug.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/header.h"
#include "util/machine.h"
#include "util/sample.h"
#include "util/session.h"
#include "util/thread.h"
#include "waits/pool.h"

/* 2001:db8::/32, which is reserved for examples, as the first word of an address. */
#define EXAMPLE_PREFIX	0xb80d0120

struct redactor {
	struct perf_session *session;
	/* The record that is being written. The input cannot be changed in place. */
	union perf_event *copy;
	/* The IP addresses that have been replaced, as struct alias. */
	struct waits_pool aliases;
	u64 nr_raw_samples, nr_records, nr_stacks, nr_frames;
};

struct alias {
	u64 address[2];
	u64 number;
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

static int redact_update(struct redactor *redactor, union perf_event *event)
{
	if (event->event_update.type == PERF_EVENT_UPDATE__OFF_CPU_COMMAND)
		return off_cpu_command__redact(event) ?: 1;
	if (event->event_update.type < PERF_EVENT_UPDATE__OFF_CPU_COMMAND)
		return 1;

	redactor->nr_records++;
	return 0;
}

/**
 * redactor__filter - Redact a record that is about to be written
 * @redactor: Its session must have the maps of the record's time
 * @event: The record, which may be replaced by a copy. A sample must have been joined, and
 *         loses the fields PERF_SAMPLE_REGS_USER and PERF_SAMPLE_STACK_USER.
 *
 * Return: 1 to write it, 0 to leave it out, or a negative error.
 */
int redactor__filter(struct redactor *redactor, union perf_event **event)
{
	switch ((*event)->header.type) {
	case PERF_RECORD_SAMPLE:
		*event = memcpy(redactor->copy, *event, (*event)->header.size);
		return redact_sample(redactor, *event);
	case PERF_RECORD_EVENT_UPDATE:
		*event = memcpy(redactor->copy, *event, (*event)->header.size);
		return redact_update(redactor, *event);
	case PERF_RECORD_HEADER_FEATURE:
		*event = memcpy(redactor->copy, *event, (*event)->header.size);
		return redact_feature(*event);
	case PERF_RECORD_BPF_METADATA:
		return 0;
	case PERF_RECORD_AUXTRACE_INFO:
		pr_err("--redact cannot look into an AUX area. Decode it with perf inject --itrace first.\n");
		return -EINVAL;
	case PERF_RECORD_MMAP ... PERF_RECORD_READ:
	case PERF_RECORD_MMAP2 ... PERF_RECORD_AUX_OUTPUT_HW_ID:
	case PERF_RECORD_HEADER_ATTR ... PERF_RECORD_ID_INDEX:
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
}

struct redactor *redactor__new(struct perf_session *session)
{
	struct redactor *redactor = zalloc(sizeof(*redactor));

	if (!redactor)
		return NULL;

	redactor->session = session;
	waits_pool__init(&redactor->aliases);
	redactor->copy = malloc(PERF_SAMPLE_MAX_SIZE);
	if (!redactor->copy)
		zfree(&redactor);
	return redactor;
}

void redactor__delete(struct redactor *redactor)
{
	if (!redactor)
		return;

	waits_pool__exit(&redactor->aliases);
	free(redactor->copy);
	free(redactor);
}
