// SPDX-License-Identifier: GPL-2.0
/* Take PERF_RECORD_USER_DATA apart, and trust nothing in it. */
#include "user-data.h"

#include <errno.h>

#include <linux/bitops.h>
#include <linux/kernel.h>

#include "event.h"
#include "evsel.h"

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
	    (data->flags & ~(u64)(PERF_USER_DATA_MORE | PERF_USER_DATA_TRUNCATED)))
		return -EFAULT;

	if ((type & PERF_SAMPLE_CALLCHAIN) && !parse_callchain(data, &words))
		return -EFAULT;

	if ((type & PERF_SAMPLE_REGS_USER) && !parse_regs(data, &words, attr->sample_regs_user))
		return -EFAULT;

	if ((type & PERF_SAMPLE_STACK_USER) && !parse_stack(data, &words))
		return -EFAULT;

	return words.left ? -EFAULT : 0;
}
