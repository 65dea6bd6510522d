// SPDX-License-Identifier: GPL-2.0
/* A sample describes its own event, whatever other events there are. */
#define _GNU_SOURCE

#include <sys/wait.h>
#include <time.h>

#include "ring.h"

static struct record record;

static __u64 now(clockid_t clock)
{
	struct timespec ts;

	clock_gettime(clock, &ts);
	return ts.tv_sec * 1000000000ULL + ts.tv_nsec;
}

FIXTURE(two_events) {
	struct ring ring[2];
};

/* The order of opening decides which event sees a fault first. */
FIXTURE_VARIANT(two_events) {
	int first;
};

FIXTURE_VARIANT_ADD(two_events, in_order) { .first = 0 };
FIXTURE_VARIANT_ADD(two_events, reversed) { .first = 1 };

FIXTURE_SETUP(two_events)
{
}

FIXTURE_TEARDOWN(two_events)
{
}

static __u64 sample_both(struct __test_metadata *_metadata, struct ring *ring, int first,
			 struct perf_event_attr *attr)
{
	ring_open(_metadata, &ring[first], attr[first]);
	ring_open(_metadata, &ring[!first], attr[!first]);
	return fault_once();
}

TEST_F(two_events, have_their_own_ids)
{
	struct perf_event_attr same = fault_attr(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ADDR |
						 PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID);
	struct perf_event_attr attr[2] = { same, same };
	__u64 addr = sample_both(_metadata, self->ring, variant->first, attr);

	for (int i = 0; i < 2; i++) {
		ring_expect_one_sample(&self->ring[i], &record);
		EXPECT_EQ(VALUE(&record, ADDR), addr);
		EXPECT_EQ(VALUE(&record, IDENTIFIER), self->ring[i].id);
		EXPECT_EQ(VALUE(&record, ID), self->ring[i].id);
		EXPECT_EQ(VALUE(&record, STREAM_ID), self->ring[i].id);
	}
}

TEST_F(two_events, have_their_own_clocks)
{
	const clockid_t clock[2] = { CLOCK_MONOTONIC, CLOCK_REALTIME };
	struct perf_event_attr attr[2];
	__u64 start[2];

	for (int i = 0; i < 2; i++) {
		attr[i] = fault_attr(PERF_SAMPLE_TIME);
		attr[i].use_clockid = 1;
		attr[i].clockid = clock[i];
		start[i] = now(clock[i]);
	}
	sample_both(_metadata, self->ring, variant->first, attr);

	for (int i = 0; i < 2; i++) {
		ring_expect_one_sample(&self->ring[i], &record);
		EXPECT_GE(VALUE(&record, TIME), start[i]);
		EXPECT_LE(VALUE(&record, TIME), now(clock[i]));
	}
}

TEST_F(two_events, have_their_own_registers_and_stack)
{
	struct perf_event_attr same = fault_attr(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
	struct perf_event_attr attr[2] = { same, same };

	attr[0].sample_regs_user = ONE_REG;
	attr[0].sample_stack_user = 64;
	attr[1].sample_regs_user = SIX_REGS;
	attr[1].sample_stack_user = 256;
	sample_both(_metadata, self->ring, variant->first, attr);

	for (int i = 0; i < 2; i++) {
		ring_expect_one_sample(&self->ring[i], &record);
		EXPECT_EQ(FIELD(&record, REGS_USER).nr, i ? 7 : 2);
		EXPECT_EQ(VALUE(&record, STACK_USER), attr[i].sample_stack_user);
	}
}

TEST_F(two_events, have_their_own_callchains)
{
	struct perf_event_attr same = fault_attr(PERF_SAMPLE_CALLCHAIN);
	struct perf_event_attr attr[2] = { same, same };

	attr[0].exclude_callchain_user = 1;
	attr[1].sample_max_stack = 1;
	sample_both(_metadata, self->ring, variant->first, attr);

	ring_expect_one_sample(&self->ring[0], &record);
	EXPECT_EQ(VALUE(&record, CALLCHAIN), 0);
	ring_expect_one_sample(&self->ring[1], &record);
	EXPECT_EQ(VALUE(&record, CALLCHAIN), 2);
}

/* Fault @nr times, then stop until the parent has read the ring. */
static void fault_and_stop(int nr)
{
	while (nr--)
		fault_once();
	raise(SIGSTOP);
}

TEST(sample_after_loss_keeps_its_stream_id)
{
	struct perf_event_attr attr = fault_attr(PERF_SAMPLE_TIME | PERF_SAMPLE_STREAM_ID);
	struct perf_event_attr own = fault_attr(0);
	int cpu = pin_to_this_cpu(_metadata), status;
	__u64 child_id, lost_time;
	struct ring ring;
	pid_t child;

	attr.inherit = 1;
	attr.sample_id_all = 1;
	ring_open_on(_metadata, &ring, attr, 0, cpu, getpagesize());
	/* Contexts that are alike may be swapped between parent and child. */
	event_open(_metadata, &own, 0, -1);

	child = fork();
	ASSERT_GE(child, 0);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		fault_and_stop(0);
		fault_and_stop(getpagesize() / 8);
		fault_and_stop(1);
		_exit(0);
	}
	ASSERT_EQ(waitpid(child, &status, WUNTRACED), child);
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_ENABLE, 0), 0);
	ASSERT_EQ(kill(child, SIGCONT), 0);
	ASSERT_EQ(waitpid(child, &status, WUNTRACED), child);
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_DISABLE, 0), 0);

	/* The child overfilled the ring, so the last sample that fit is the child's. */
	for (child_id = 0; ring_read(&ring, &record);)
		child_id = VALUE(&record, STREAM_ID);
	ASSERT_NE(child_id, ring.id);

	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_ENABLE, 0), 0);
	ASSERT_EQ(kill(child, SIGCONT), 0);
	ASSERT_EQ(waitpid(child, &status, WUNTRACED), child);
	ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_DISABLE, 0), 0);

	/* id, lost, and the sample_id: time, stream_id */
	ring_expect(&ring, &record, PERF_RECORD_LOST);
	ASSERT_EQ(record.header.size, sizeof(record.header) + 4 * sizeof(__u64));
	EXPECT_EQ(record.body[0], ring.id);
	EXPECT_GT(record.body[1], 0);
	EXPECT_EQ(record.body[3], ring.id);
	lost_time = record.body[2];

	ring_expect(&ring, &record, PERF_RECORD_SAMPLE);
	EXPECT_EQ(VALUE(&record, STREAM_ID), child_id);
	EXPECT_EQ(VALUE(&record, TIME), lost_time);
}

TEST_HARNESS_MAIN
