/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_ATTR_RECORDS_H
#define __PERF_ATTR_RECORDS_H

#include <stdbool.h>
#include <linux/types.h>

struct perf_event_attr;
union perf_event;

/* @id is the first sample id of the event that @attr belongs to, or 0 if it has none. */
typedef void (*attr_editor_t)(struct perf_event_attr *attr, u64 id, void *arg);

bool perf_event__edit_attrs(union perf_event *out, const union perf_event *event,
			    attr_editor_t edit, void *arg);

#endif /* __PERF_ATTR_RECORDS_H */
