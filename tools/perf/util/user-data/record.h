/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_USER_DATA_RECORD_H
#define __PERF_USER_DATA_RECORD_H

#include <linux/perf_event.h>
#include <linux/types.h>

struct evsel;
struct ip_callchain;
struct perf_sample;
union perf_event;

/* HEADER_USER_DATA. The name tells the feature from any other that gets its number. */
#define USER_DATA_FORMAT_NAME		"deferred-user-data"
#define USER_DATA_FORMAT_VERSION	2

/* The fields of a sample that can be deferred. */
#define USER_DATA_TYPES	(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* The user state in one record. It points into that record. */
struct user_data {
	u64 id;
	u64 flags;
	/* Each of the three is NULL if the record does not have it. */
	struct ip_callchain *callchain;
	const u64 *regs;
	const char *stack;

	u64 regs_abi;
	u64 regs_mask;
	u64 stack_offset;
	u64 stack_size;
};

int user_data__parse(struct user_data *data, const struct evsel *evsel, union perf_event *event);
int user_data__write(const struct user_data *data, const struct perf_sample *sample,
		     union perf_event *event, int (*write)(void *, union perf_event *), void *arg);

#endif /* __PERF_USER_DATA_RECORD_H */
