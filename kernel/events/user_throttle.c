// SPDX-License-Identifier: GPL-2.0
/*
 * Deferred user data: limiting the time that a task spends copying its stack.
 *
 * The copy is made outside the interrupt, so perf_sample_event_took() does not
 * see it. Instead each task earns kernel.perf_cpu_time_max_percent of wall-clock
 * time as a budget, and the CPU time of its long dumps is charged to that
 * budget.
 */

#include <linux/perf_event.h>
#include <linux/timekeeping.h>

#include "user_data.h"

/* Unused budget accumulates for this long. At the default of 25%, that is 100 ms of copying. */
#define MAX_SAVED_NS	(400 * NSEC_PER_MSEC)

/* Whether current has spent more than it has earned. */
bool perf_user_throttled(void)
{
	return current->perf_user_data.copies_paid > ktime_get_ns();
}

void perf_user_throttle_charge(u64 runtime)
{
	int percent = READ_ONCE(sysctl_perf_cpu_time_max_percent);
	u64 *paid = &current->perf_user_data.copies_paid;
	u64 now = ktime_get_ns();

	/* These values also turn off the throttling of samples. */
	if (percent == 0 || percent == 100)
		return;

	if (*paid + MAX_SAVED_NS < now)
		*paid = now - MAX_SAVED_NS;
	*paid += div_u64(runtime * 100, percent);
}
