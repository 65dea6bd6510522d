// SPDX-License-Identifier: GPL-2.0
/*
 * The ordinary fields of an off-CPU sample describe the BPF program that wrote it, so
 * perf uses the payload instead. Other tools do not know the payload. Publishing a sample
 * copies the payload's values into the ordinary fields. The payload itself is kept, so
 * publishing a sample again changes nothing.
 */
#include "off-cpu/read/publish.h"

#include <errno.h>
#include <string.h>

#include <linux/bitops.h>
#include <linux/kernel.h>

#include "off-cpu/format/payload.h"
#include "user-data/splice.h"
#include "util/event.h"
#include "util/evsel.h"
#include "util/off_cpu.h"

#define KNOWN_TYPES	(OFFCPU_SAMPLE_TYPES | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | \
			 PERF_SAMPLE_STACK_USER | PERF_SAMPLE_USER_DATA_ID)

/* The fields of one word each that a sample begins with, before its period. */
#define HEAD_TYPES	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | \
			 PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CPU)

#define MAX_WORDS	((USER_SPLICE_MAX_SIZE - sizeof(struct perf_event_header)) / sizeof(u64))

/* Where the parts of a sample begin, in words after its header. */
struct layout {
	u64 head_end;
	u64 raw;
	/* The stack dump's size field, or 0 if there is no dump. Its data and dyn_size follow. */
	u64 dump;
	u64 dump_end;
	u64 end;
};

bool evsel__can_publish_off_cpu(struct evsel *evsel)
{
	return evsel__is_offcpu_event(evsel) && !evsel->needs_swap &&
	       !(evsel->core.attr.sample_type & ~(u64)KNOWN_TYPES);
}

static void find_layout(struct layout *at, const union perf_event *event, u64 type, u64 regs_mask)
{
	const __u64 *words = event->sample.array;
	u64 pos = hweight64(type & HEAD_TYPES);
	u32 raw_size;

	*at = (struct layout){
		.head_end = pos,
		.end = (event->header.size - sizeof(event->header)) / sizeof(u64),
	};

	pos += !!(type & PERF_SAMPLE_PERIOD);
	if (type & PERF_SAMPLE_CALLCHAIN)
		pos += 1 + words[pos];

	at->raw = pos;
	memcpy(&raw_size, &words[pos], sizeof(raw_size));
	pos += (sizeof(raw_size) + raw_size) / sizeof(u64);

	if (type & PERF_SAMPLE_REGS_USER)
		pos += 1 + (words[pos] ? hweight64(regs_mask) : 0);

	if ((type & PERF_SAMPLE_STACK_USER) && words[pos]) {
		at->dump = pos;
		at->dump_end = pos + 1 + words[pos] / sizeof(u64);
	}
}

static u64 entry_at(const struct ip_callchain *chain, u64 i)
{
	u64 entry;

	memcpy(&entry, (void *)chain + (1 + i) * sizeof(u64), sizeof(entry));
	return entry;
}

/* The innermost frame among the @nr entries of @chain. @misc gets its mode. */
static u64 first_frame(const struct ip_callchain *chain, u64 nr, __u16 *misc)
{
	for (u64 i = 0; i < nr; i++) {
		u64 entry = entry_at(chain, i);

		if (entry < PERF_CONTEXT_MAX)
			return entry;

		*misc &= ~PERF_RECORD_MISC_CPUMODE_MASK;
		*misc |= entry == PERF_CONTEXT_USER ? PERF_RECORD_MISC_USER :
						      PERF_RECORD_MISC_KERNEL;
	}
	return 0;
}

static __u64 *put(__u64 *to, const void *from, u64 nr_words)
{
	memmove(to, from, nr_words * sizeof(u64));
	return to + nr_words;
}

/* Copy the words from the raw data on, and leave out @less of them at the end of the dump. */
static __u64 *put_tail(__u64 *to, const __u64 *words, const struct layout *at, u64 less)
{
	u64 size;

	if (!less)
		return put(to, words + at->raw, at->end - at->raw);

	size = words[at->dump] - less * sizeof(u64);
	to = put(to, words + at->raw, at->dump - at->raw);
	*to++ = size;
	to = put(to, words + at->dump + 1, size / sizeof(u64));
	*to++ = min_t(u64, words[at->dump_end], size);
	return put(to, words + at->dump_end + 1, at->end - at->dump_end - 1);
}

/**
 * off_cpu_sample__publish - Put what a payload says in the ordinary fields of its sample
 * @out: Takes the result, whose fields are those of @type and OFF_CPU_PUBLISHED_TYPES
 * @event: A sample that has passed the parser, and has no PERF_SAMPLE_USER_DATA_ID
 * @type: Its fields
 * @regs_mask: Its user registers
 *
 * If the sample would be too long, drop the unused end of its stack dump first, and then
 * the outer frames of the copied callchain. If @type has no stack dump, @out may be @event.
 *
 * Return: 1 if frames were left out, 0 if not, or a negative error.
 */
int off_cpu_sample__publish(union perf_event *out, const union perf_event *event, u64 type,
			    u64 regs_mask)
{
	const __u64 *words = event->sample.array;
	u64 fixed, nr, copied, ip, dump_words = 0, unused = 0, less = 0;
	const u32 *raw_size;
	struct off_cpu_payload payload;
	struct ip_callchain *chain;
	struct layout at;
	__u64 *to, *tail, *end;

	find_layout(&at, event, type, regs_mask);
	raw_size = (const u32 *)&words[at.raw];
	if (off_cpu_payload__parse(&payload, &chain, (void *)(raw_size + 1), *raw_size))
		return -EFAULT;

	if (at.dump) {
		/* A dump of size 0 would have another layout. */
		u64 used = DIV_ROUND_UP(words[at.dump_end], sizeof(u64)) ?: 1;

		dump_words = at.dump_end - at.dump - 1;
		unused = dump_words - min(used, dump_words);
	}

	/* The size without the frames. The period and the number of frames take two words. */
	fixed = at.head_end + 2 + at.end - at.raw;
	memcpy(&nr, chain, sizeof(nr));
	if (fixed + nr > MAX_WORDS)
		less = min(fixed + nr - MAX_WORDS, unused);
	if (fixed - less > MAX_WORDS) {
		less = fixed - MAX_WORDS;
		if (less >= dump_words)
			return -E2BIG;
	}
	copied = min_t(u64, nr, MAX_WORDS - (fixed - less));

	out->header = event->header;
	ip = first_frame(chain, nr, &out->header.misc);
	if (!ip && (type & PERF_SAMPLE_IP) &&
	    (event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
		ip = words[!!(type & PERF_SAMPLE_IDENTIFIER)];

	/* The tail comes first, as the callchain may take its place. */
	tail = out->sample.array + at.head_end + 2 + copied;
	chain = (void *)tail + ((void *)chain - (void *)raw_size);
	end = put_tail(tail, words, &at, less);
	if (type & PERF_SAMPLE_CGROUP)
		end[-1] = payload.cgroup;

	if (out != event)
		put(out->sample.array, words, at.head_end);
	to = out->sample.array + !!(type & PERF_SAMPLE_IDENTIFIER);
	if (type & PERF_SAMPLE_IP)
		*to++ = ip;
	if (type & PERF_SAMPLE_TID)
		put(to, (u32 []){ payload.pid, payload.tid }, 1);

	to = out->sample.array + at.head_end;
	*to++ = payload.period;
	*to++ = copied;
	put(to, (void *)chain + sizeof(u64), copied);

	out->header.size = (void *)end - (void *)out;
	return copied < nr;
}
