/* SPDX-License-Identifier: GPL-2.0 */
/* A hashmap of allocated items, each of which begins with its u64 key. */
#ifndef __PERF_RUNTIME_TABLE_H
#define __PERF_RUNTIME_TABLE_H

#include <linux/types.h>

#include "util/hashmap.h"

void runtime_table__init(struct hashmap *table);
void runtime_table__clear(struct hashmap *table);
void *runtime_table__find(const struct hashmap *table, u64 key);
void *runtime_table__add(struct hashmap *table, u64 key, size_t size);
void runtime_table__remove(struct hashmap *table, u64 key);

#endif /* __PERF_RUNTIME_TABLE_H */
