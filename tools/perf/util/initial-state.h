/* SPDX-License-Identifier: GPL-2.0 */
/*
 * perf changes its environment, limits and signals for its own use. A workload has to
 * get them as perf got them, or it may behave differently when it is profiled.
 */
#ifndef __PERF_INITIAL_STATE_H
#define __PERF_INITIAL_STATE_H

void initial_state__save(void);
void initial_state__restore(void);
void initial_state__restore_path(void);

#endif /* __PERF_INITIAL_STATE_H */
