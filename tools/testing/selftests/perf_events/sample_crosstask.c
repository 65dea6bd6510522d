// SPDX-License-Identifier: GPL-2.0
/*
 * sched_waking is also delivered to the events of the woken task, while the
 * waker is running. Such a sample has no user state.
 */
#define _GNU_SOURCE

#include <stdio.h>
#include <sys/wait.h>

#include "ring.h"

#define WAKEUPS	10

static struct record record;

static int sched_waking_id(struct __test_metadata *_metadata)
{
	FILE *file = fopen("/sys/kernel/tracing/events/sched/sched_waking/id", "r");
	int id;

	if (!file)
		SKIP(exit(KSFT_SKIP), "cannot read sched_waking's id from tracefs");
	ASSERT_EQ(fscanf(file, "%d", &id), 1);
	fclose(file);
	return id;
}

TEST(woken_task_gets_no_user_state)
{
	struct perf_event_attr attr = {
		.size			= sizeof(attr),
		.type			= PERF_TYPE_TRACEPOINT,
		.config			= sched_waking_id(_metadata),
		.sample_period		= 1,
		.sample_type		= PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER |
					  PERF_SAMPLE_STACK_USER,
		.sample_regs_user	= SIX_REGS,
		.sample_stack_user	= 64,
	};
	int cpu = pin_to_this_cpu(_metadata), pipe_fd[2];
	struct ring ring;
	__u64 count;
	pid_t child;
	char byte;

	ASSERT_EQ(pipe(pipe_fd), 0);
	child = fork();
	ASSERT_GE(child, 0);
	if (!child) {
		close(pipe_fd[1]);
		while (read(pipe_fd[0], &byte, 1) == 1)
			;
		_exit(0);
	}

	ring_open_on(_metadata, &ring, attr, child, cpu, RING_SIZE);
	for (int i = 0; i < WAKEUPS; i++) {
		usleep(10000);
		ASSERT_EQ(write(pipe_fd[1], "", 1), 1);
	}
	close(pipe_fd[1]);
	ASSERT_EQ(waitpid(child, NULL, 0), child);

	while (ring_read(&ring, &record)) {
		if (*(__u32 *)FIELD(&record, TID).word == child)
			continue;
		ASSERT_EQ(VALUE(&record, REGS_USER), PERF_SAMPLE_REGS_ABI_NONE);
		ASSERT_EQ(VALUE(&record, STACK_USER), 0);
	}

	/* Whether or not they were sampled, the wake-ups must have reached the event. */
	ASSERT_EQ(read(ring.fd, &count, sizeof(count)), sizeof(count));
	EXPECT_GE(count, WAKEUPS / 2);
}

TEST_HARNESS_MAIN
