// SPDX-License-Identifier: GPL-2.0
/* Parse and validate PERF_RECORD_USER_DATA, or synthesize it. */
#include "user-data/record.h"

#include <errno.h>
#include <string.h>

#include <linux/bitops.h>
#include <linux/kernel.h>

#include "util/event.h"
#include "util/evsel.h"
#include "util/sample.h"
#include "util/synthetic-events.h"

/* As in the kernel's records. */
#define CHUNK_SIZE	(32ULL << 10)

struct words {
	u64 *next;
	u64 left;
};

static u64 *take(struct words *words, u64 nr)
{
	u64 *first = words->next;

	if (nr > words->left)
		return NULL;

	words->next += nr;
	words->left -= nr;
	return first;
}

static bool parse_callchain(struct user_data *data, struct words *words)
{
	data->callchain = (struct ip_callchain *)take(words, 1);

	return data->callchain && take(words, data->callchain->nr);
}

static bool parse_regs(struct user_data *data, struct words *words, u64 event_mask)
{
	u64 *head = take(words, 2);

	if (!head)
		return false;

	data->regs_abi = head[0];
	data->regs_mask = head[1];
	data->regs = take(words, hweight64(data->regs_mask));

	return data->regs && data->regs_mask == event_mask &&
	       (data->regs_abi == PERF_SAMPLE_REGS_ABI_32 ||
		data->regs_abi == PERF_SAMPLE_REGS_ABI_64);
}

static bool parse_stack(struct user_data *data, struct words *words)
{
	u64 *head = take(words, 2);

	if (!head)
		return false;

	data->stack_offset = head[0];
	data->stack_size = head[1];
	if (data->stack_offset % sizeof(u64) || data->stack_offset > PERF_USER_DATA_MAX_STACK ||
	    data->stack_size > PERF_USER_DATA_MAX_STACK - data->stack_offset)
		return false;

	data->stack = (char *)take(words, DIV_ROUND_UP(data->stack_size, sizeof(u64)));

	return data->stack;
}

static u64 possible_flags(const struct perf_event_attr *attr)
{
	return PERF_USER_DATA_MORE | PERF_USER_DATA_TRUNCATED |
	       (attr->sample_stack_unknown ? PERF_USER_DATA_UNKNOWN_BASE : 0) |
	       (attr->throttle_stack ? PERF_USER_DATA_THROTTLED : 0);
}

/* Returns 0, or -EFAULT unless @event is exactly what @evsel's kernel would write. */
int user_data__parse(struct user_data *data, const struct evsel *evsel, union perf_event *event)
{
	const struct perf_event_attr *attr = &evsel->core.attr;
	struct perf_record_user_data *record = &event->user_data;
	size_t fixed = sizeof(*record) + (attr->sample_id_all ? evsel__id_hdr_size(evsel) : 0);
	struct words words = { .next = (u64 *)record->data };
	u64 type;

	if (event->header.size < fixed)
		return -EFAULT;

	words.left = (event->header.size - fixed) / sizeof(u64);
	type = record->type;
	*data = (struct user_data){ .id = record->id, .flags = record->flags };

	if (!data->id || !type || (type & ~(attr->sample_type & USER_DATA_TYPES)) ||
	    (data->flags & ~possible_flags(attr)))
		return -EFAULT;

	if ((type & PERF_SAMPLE_CALLCHAIN) && !parse_callchain(data, &words))
		return -EFAULT;

	if ((type & PERF_SAMPLE_REGS_USER) && !parse_regs(data, &words, attr->sample_regs_user))
		return -EFAULT;

	if ((type & PERF_SAMPLE_STACK_USER) && !parse_stack(data, &words))
		return -EFAULT;

	return words.left ? -EFAULT : 0;
}

static u64 *put(u64 *next, const void *bytes, size_t size)
{
	next[size / sizeof(u64)] = 0;
	memcpy(next, bytes, size);
	return next + DIV_ROUND_UP(size, sizeof(u64));
}

static void make_chunk(union perf_event *event, const struct user_data *data, u64 type,
		       u64 offset, const struct perf_sample *sample)
{
	const struct perf_event_attr *attr = &sample->evsel->core.attr;
	struct perf_record_user_data *record = &event->user_data;
	u64 *next = (u64 *)record->data;

	record->header.type = PERF_RECORD_USER_DATA;
	record->header.misc = PERF_RECORD_MISC_USER;
	record->id = data->id;
	record->type = type;
	record->flags = data->flags;

	if (type & PERF_SAMPLE_CALLCHAIN)
		next = put(next, data->callchain, (1 + data->callchain->nr) * sizeof(u64));

	if (type & PERF_SAMPLE_REGS_USER) {
		*next++ = data->regs_abi;
		*next++ = data->regs_mask;
		next = put(next, data->regs, hweight64(data->regs_mask) * sizeof(u64));
	}

	if (type & PERF_SAMPLE_STACK_USER) {
		u64 size = min_t(u64, data->stack_size - offset, CHUNK_SIZE);

		*next++ = offset;
		*next++ = size;
		next = put(next, data->stack + offset, size);
		if (offset + size < data->stack_size)
			record->flags = PERF_USER_DATA_MORE;
	}

	record->header.size = (void *)next - (void *)record;
	if (attr->sample_id_all)
		record->header.size += perf_event__synthesize_id_sample((__u64 *)next,
									attr->sample_type, sample);
}

/**
 * user_data__write - Write the records that the kernel would
 * @data: All of the user state. The event gets the parts that it samples.
 * @sample: The event, and the values for the sample_id trailer
 * @event: Room for a record of any size
 * @write: Takes @arg and each record
 * @arg: For @write
 *
 * Return: 0, or what @write has failed with.
 */
int user_data__write(const struct user_data *data, const struct perf_sample *sample,
		     union perf_event *event, int (*write)(void *, union perf_event *), void *arg)
{
	const struct perf_event_attr *attr = &sample->evsel->core.attr;
	u64 type = attr->sample_type & USER_DATA_TYPES;

	if (attr->exclude_callchain_user)
		type &= ~PERF_SAMPLE_CALLCHAIN;

	for (u64 offset = 0;; offset += CHUNK_SIZE, type = PERF_SAMPLE_STACK_USER) {
		int err;

		make_chunk(event, data, type, offset, sample);
		err = write(arg, event);
		if (err || !(event->user_data.flags & PERF_USER_DATA_MORE))
			return err;
	}
}
