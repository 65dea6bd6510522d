/* SPDX-License-Identifier: GPL-2.0 */
/* Random numbers that can be reproduced by setting PERF_TEST_SEED. */
#ifndef SELFTESTS_PERF_EVENTS_RANDOM_H
#define SELFTESTS_PERF_EVENTS_RANDOM_H

#include <stdlib.h>

#include "task.h"

static inline void seed_random(int stream)
{
	srandom(knob("PERF_TEST_SEED", 1) * 1000 + stream);
}

static inline unsigned long below(unsigned long limit)
{
	return random() % limit;
}

static inline bool one_in(unsigned long n)
{
	return !below(n);
}

/* Mostly the values at which arithmetic goes wrong. */
static inline __u64 odd_value(void)
{
	if (one_in(4))
		return (__u64)random() << 33 ^ random();

	return (1ULL << below(64)) - below(3) + 1;
}

#endif /* SELFTESTS_PERF_EVENTS_RANDOM_H */
