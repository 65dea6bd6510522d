/* SPDX-License-Identifier: GPL-2.0 */
/* Tell the waits that delay work from those of a thread that has no work. See perf-waits(1). */
#ifndef __PERF_WAITS_IDLE_H
#define __PERF_WAITS_IDLE_H

#include "waits/model.h"

enum waits_idleness {
	WAITS_HURTS,
	WAITS_IDLE,
	/* Ask waits_wait__waker_is_idle() at each instant. */
	WAITS_IDLE_IF_WAKER_IS,
};

int waits_model__find_idle(struct waits_model *model);

/* These classify the part of a wait before the wakeup, and the runnable part after it. */
enum waits_idleness waits_wait__asleep(const struct waits_wait *wait);
enum waits_idleness waits_wait__runnable(const struct waits_wait *wait,
					 const struct waits_thread *thread);

bool waits_thread__is_recorder(const struct waits_thread *thread, u64 time);
bool waits_wait__waker_is_idle(const struct waits_wait *wait, u64 tick);

#endif /* __PERF_WAITS_IDLE_H */
