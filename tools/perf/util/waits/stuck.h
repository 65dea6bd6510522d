/* SPDX-License-Identifier: GPL-2.0 */
/* Say so if a program has come to a stop: in a deadlock, or in any other way. */
#ifndef __PERF_WAITS_STUCK_H
#define __PERF_WAITS_STUCK_H

#include <stdio.h>

struct waits_model;

/* Each prints whole paragraphs, and returns how many lines that took, or -ENOMEM. */
int waits_model__fprintf_deadlocks(const struct waits_model *model, FILE *fp);
int waits_model__fprintf_hang(const struct waits_model *model, FILE *fp);

#endif /* __PERF_WAITS_STUCK_H */
