/* SPDX-License-Identifier: GPL-2.0 */
/* Chains for flame graph tools: comm;outer;...;inner;--;comm;outer;...;inner;[cause] NS */
#ifndef __PERF_WAITS_FOLDED_H
#define __PERF_WAITS_FOLDED_H

#include <stdio.h>

struct waits_chains;

int waits_chains__fprintf_folded(const struct waits_chains *chains, FILE *fp);

#endif /* __PERF_WAITS_FOLDED_H */
