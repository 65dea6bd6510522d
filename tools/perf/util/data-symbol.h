/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_DATA_SYMBOL_H
#define __PERF_DATA_SYMBOL_H

#include <linux/types.h>

struct symbol;
struct thread;

struct symbol *thread__find_variable(struct thread *thread, u64 addr, u64 *offset);

#endif /* __PERF_DATA_SYMBOL_H */
