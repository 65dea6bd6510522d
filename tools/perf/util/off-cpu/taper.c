// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/taper.h"

#include <sys/ioctl.h>

#include <internal/xyarray.h>
#include <linux/kernel.h>
#include <linux/time64.h>

#include "util/debug.h"
#include "util/evsel.h"
#include "util/time-utils.h"

#define SAMPLES_PER_HALVING	500

/* From 1 kHz, this leaves a sample for each 8 ms, so that a stall of 10 ms still gets one. */
#define MAX_HALVINGS		3

/*
 * @clock, which is open on whole CPUs or shares its period, has taken @nr_samples so far.
 * Returns its new period if that has just been changed, or else 0.
 */
u64 off_cpu_taper__update(struct off_cpu_taper *taper, struct evsel *clock, u64 nr_samples)
{
	const struct perf_event_attr *attr = &clock->core.attr;
	struct xyarray *fds = clock->core.fd;
	u64 now = rdclock(), period;

	/* Without a frequency, the samples have no field for their period. */
	if (!attr->freq || !attr->sample_freq || !(attr->sample_type & PERF_SAMPLE_PERIOD) ||
	    taper->halvings == MAX_HALVINGS)
		return 0;

	/* Count the CPUs that run at once as one, or a short parallel phase would use up all. */
	period = NSEC_PER_SEC / attr->sample_freq << taper->halvings;
	taper->busy_ns += min((nr_samples - taper->nr_samples) * period, now - taper->time);
	taper->nr_samples = nr_samples;
	taper->time = now;
	if (taper->busy_ns < SAMPLES_PER_HALVING * period)
		return 0;

	period *= 2;
	for (size_t i = 0; i < fds->entries; i++) {
		int fd = ((int *)fds->contents)[i];

		if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_PERIOD, &period))
			pr_warning_once("off-cpu: cannot slow down %s, so its samples have too much weight: %m\n",
					evsel__name(clock));
	}
	taper->halvings++;
	taper->busy_ns = 0;
	return period;
}
