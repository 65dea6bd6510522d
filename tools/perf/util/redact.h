/* SPDX-License-Identifier: GPL-2.0 */
/* perf inject --redact: remove the contents of the programs' memory from the records. */
#ifndef __PERF_REDACT_H
#define __PERF_REDACT_H

#include <stddef.h>
#include <linux/types.h>

struct perf_header;
struct perf_session;
struct redactor;
union perf_event;

struct redactor *redactor__new(struct perf_session *session);
void redactor__delete(struct redactor *redactor);

int redactor__filter(struct redactor *redactor, union perf_event **event);
union perf_event *redactor__next_held(struct redactor *redactor);
void redactor__warn(const struct redactor *redactor);

const void *redact__feature(u64 feat, size_t *size);
int redact__tracing_data(void *data, size_t size);
void perf_header__redact(struct perf_header *header);

#endif /* __PERF_REDACT_H */
