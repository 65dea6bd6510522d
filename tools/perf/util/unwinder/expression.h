/* SPDX-License-Identifier: GPL-2.0 */
/* Have libdw take the steps that a struct unwinder_rule cannot describe. */
#ifndef __PERF_UNWINDER_EXPRESSION_H
#define __PERF_UNWINDER_EXPRESSION_H

#include <stdbool.h>
#include <linux/types.h>

#include "unwinder/arch.h"

struct unwinder_evaluator;
struct unwinder_rule;

/* Reads a word of the architecture's size. Returns false if the word is not available. */
typedef bool (*unwinder_read_t)(void *arg, u64 addr, u64 *word);

bool unwinder_evaluator__supported(void);
void unwinder_evaluator__delete(struct unwinder_evaluator *evaluator);

bool unwinder_rule__evaluate(const struct unwinder_rule *rule, const struct unwinder_arch *arch,
			     struct unwinder_regs *regs, unwinder_read_t read, void *arg);

#endif /* __PERF_UNWINDER_EXPRESSION_H */
