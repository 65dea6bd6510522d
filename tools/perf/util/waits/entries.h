/* SPDX-License-Identifier: GPL-2.0 */
/* What follows the first paragraph of any answer: its entries, its causes and its flaws. */
#ifndef __PERF_WAITS_ENTRIES_H
#define __PERF_WAITS_ENTRIES_H

#include <stdio.h>

#include "waits/summary.h"

/* With the headline and the lines at the end, this many make about one screen. */
#define WAITS_ENTRY_LINES	12

void waits_entries__print(FILE *fp, const struct waits_summary *summary, int lines,
			  bool by_process);
void waits_entries__print_causes(FILE *fp, const struct waits_summary *summary);
void waits_entries__print_doubts(FILE *fp, const struct waits_summary *summary);

#endif /* __PERF_WAITS_ENTRIES_H */
