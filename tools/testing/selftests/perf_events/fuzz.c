// SPDX-License-Identifier: GPL-2.0
/*
 * Random arguments for the sideband ioctl, and random attributes for deferred
 * user data and off-CPU events. PERF_TEST_INPUTS sets the number of inputs for
 * each, and PERF_TEST_SEED the random seed.
 */
#define _GNU_SOURCE

#include "storm.h"

#define NR_INPUTS	knob("PERF_TEST_INPUTS", 2000)

static struct log log;
static struct record record;

static void corrupt(void *object, size_t size)
{
	__u64 value = odd_value();

	if (one_in(2))
		((char *)object)[below(size)] ^= 1 << below(8);
	else
		memcpy(object + below(size / 8) * 8, &value, one_in(2) ? 4 : 8);
}

static struct perf_event_sideband random_request(pid_t child, __u32 records)
{
	const pid_t pids[] = { 0, 1, 2, child, child + 1, child + 100 };
	__u32 scope = below(3);
	struct perf_event_sideband arg =
		request(scope, scope == SYSTEM ? 0 : pids[below(ARRAY_SIZE(pids))],
			records & ~(one_in(2) ? 1U << below(4) : 0));

	arg.flags = below(4);
	return arg;
}

FIXTURE(fuzz) {
};

FIXTURE_SETUP(fuzz)
{
	seed_random(0);
}

FIXTURE_TEARDOWN(fuzz)
{
}

/* Most inputs resume from the last cursor, slightly corrupted. Returns the waits reported. */
static long fuzz_sideband(struct __test_metadata *_metadata, struct perf_event_attr attr,
			  pid_t child, __u32 records)
{
	long inputs = NR_INPUTS, accepted = 0, refused = 0, nr_waits = 0;
	struct perf_event_sideband arg;
	struct ring ring;
	int ret = 0;

	status_ring_open(_metadata, &ring, attr, 0, -1, PAGE);

	for (long i = 0; i < inputs; i++) {
		if (ret != 1 || one_in(20))
			arg = random_request(child, records);
		if (one_in(3))
			corrupt(arg.cursor, sizeof(arg.cursor));
		if (one_in(10))
			corrupt(&arg, offsetof(struct perf_event_sideband, buf));

		log_reset(&log);
		if (one_in(4)) {
			arg.buf = 0;
			arg.buf_size = 0;
			ret = emit(ring.fd, &arg);
			ring_drain(&ring, &log);
		} else {
			ret = emit_to_log(_metadata, ring.fd, &arg, 1 + below(1000), &log);
		}

		ASSERT_TRUE(ret == 0 || ret == 1 || ret == -EINVAL || ret == -ESRCH ||
			    ret == -EMSGSIZE || ret == -EACCES)
			TH_LOG("input %ld gave %d", i, ret);
		accepted += ret >= 0;
		refused += ret == -EINVAL;
		nr_waits += count_records(&log, PERF_RECORD_WAIT, 0);
	}

	TH_LOG("%ld inputs: %ld accepted, %ld invalid", inputs, accepted, refused);
	EXPECT_GT(accepted, inputs / 4);
	EXPECT_GT(refused, 0);
	return nr_waits;
}

TEST_F_TIMEOUT(fuzz, sideband_arguments, 3600)
{
	pid_t child = fork_with_threads(_metadata, 5);

	EXPECT_EQ(fuzz_sideband(_metadata, status_attr(), child, ALL_RECORDS), 0);
	kill_child(child);
}

/* A stopped process that goes on to have sleeping threads, and children that come and go. */
static pid_t fork_storm(struct __test_metadata *_metadata)
{
	pid_t pid;

	need_off_cpu(_metadata);
	pid = fork_stopped(_metadata);
	if (pid)
		return pid;

	for (int i = 0; i < 3; i++)
		start_thread(_metadata, sleep_for_ever, NULL);
	for (;;) {
		storm_of_tasks();
		usleep(below(5000));
	}
}

TEST_F_TIMEOUT(fuzz, sideband_arguments_for_waits, 3600)
{
	struct perf_event_attr attr = with_stack(counter_attr(), 16 * KB);
	pid_t child = fork_storm(_metadata);

	attr.comm = 1;
	observe(_metadata, inherited(counter_attr()), child, -1);
	start_child(child);
	EXPECT_GT(fuzz_sideband(_metadata, attr, child, COMMS | WAITS), 0);
	kill_child(child);
}

static struct perf_event_attr random_attr(struct perf_event_attr attr)
{
	static const __u64 fields[] = {
		PERF_SAMPLE_IP, PERF_SAMPLE_ADDR, PERF_SAMPLE_PERIOD, PERF_SAMPLE_CALLCHAIN,
		PERF_SAMPLE_RAW, PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER, PERF_SAMPLE_WEIGHT,
		PERF_SAMPLE_DATA_SRC, PERF_SAMPLE_PHYS_ADDR, PERF_SAMPLE_CODE_PAGE_SIZE,
	};

	attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_CPU;
	attr.sample_type |= one_in(10) ? 0 : PERF_SAMPLE_USER_DATA_ID;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		attr.sample_type |= one_in(2) ? fields[i] : 0;

	attr.sample_stack_user = one_in(4) ? odd_value() : 8 * below(1000);
	attr.sample_max_stack = below(20);
	attr.exclude_callchain_user = one_in(5);
	attr.exclude_callchain_kernel = one_in(2);
	attr.defer_callchain = one_in(20);
	attr.inherit = one_in(20);
	attr.exclude_kernel = 1;
	return attr;
}

/* Whether @attr is valid according to Documentation/userspace-api/perf_user_data.rst. */
static bool is_valid(const struct perf_event_attr *attr)
{
	if ((attr->sample_type & PERF_SAMPLE_STACK_USER) &&
	    (attr->sample_stack_user % 8 || attr->sample_stack_user > PERF_USER_DATA_MAX_STACK))
		return false;

	return (attr->sample_type & PERF_SAMPLE_USER_DATA_ID) &&
	       (attr->sample_type & ALL_USER_DATA) && !attr->defer_callchain && !attr->inherit;
}

static void expect_sample_and_its_records(struct ring *ring)
{
	struct __test_metadata *_metadata = ring->test;
	static struct dump dump;
	__u64 id;

	/* The check for stray writes reads the whole ring, so leave it to other tests. */
	ring->checked_head = ring->page->data_head;
	ring_expect(ring, &record, PERF_RECORD_SAMPLE);
	id = VALUE(&record, USER_DATA_ID);
	if (id)
		expect_dump(ring, &dump, id);
	ASSERT_EQ(ring->page->data_tail, ring->page->data_head);
}

TEST_F_TIMEOUT(fuzz, user_data_attributes, 3600)
{
	struct perf_event_attr base = deferring(_metadata, ALL_USER_DATA, 0);
	long inputs = NR_INPUTS, accepted = 0;

	if (getuid())
		SKIP(return, "needs root");

	for (long i = 0; i < inputs; i++) {
		struct perf_event_attr attr = random_attr(base);
		int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
		struct ring ring;

		ASSERT_EQ(fd < 0 ? errno : 0, is_valid(&attr) ? 0 : EINVAL)
			TH_LOG("input %ld", i);
		if (fd < 0)
			continue;

		/* Mapping a ring is most of the cost, so do it for one event in eight. */
		if (accepted++ % 8) {
			close(fd);
			continue;
		}

		ring_map(_metadata, &ring, attr, 8 * PAGE, fd);
		fault_once();
		expect_sample_and_its_records(&ring);
		ring_close(&ring);
	}

	TH_LOG("%ld inputs: %ld accepted", inputs, accepted);
	EXPECT_GT(accepted, inputs / 4);
}

static struct perf_event_attr random_off_cpu_attr(void)
{
	struct perf_event_attr attr = one_in(2) ? counter_attr() : wait_attr(1 + below(5 * MSEC));

	if (attr.sample_period && one_in(3)) {
		attr.freq = 1;
		attr.sample_freq = 1 + below(200);
	}
	if (one_in(3))
		attr = with_stack(attr, 8 * below(500));
	attr.sample_type |= one_in(3) ? PERF_SAMPLE_CALLCHAIN : 0;
	attr.config1 = one_in(10) ? odd_value() : below(4);
	attr.config2 = one_in(20) ? odd_value() : 0;
	attr.disabled = one_in(2);
	attr.inherit = one_in(2);
	attr.inherit_stat = one_in(4);
	attr.pinned = one_in(10);
	attr.exclude_kernel = one_in(2);
	attr.exclude_user = one_in(10);
	attr.enable_on_exec = one_in(5);
	attr.remove_on_exec = !attr.enable_on_exec && one_in(5);
	return attr;
}

/* Returns the number of waits. Any other record has only to be of the right size. */
static long check_and_close(struct ring *ring)
{
	struct __test_metadata *_metadata = ring->test;
	long nr_waits = 0;

	disable(_metadata, ring->fd);
	while (ring->page && ring_next(ring, &record)) {
		if (record.header.type == PERF_RECORD_WAIT) {
			ASSERT_TRUE(ring->attr.config1 & PERF_OFF_CPU_RECORD_WAITS);
			ASSERT_TRUE(plausible_wait((struct perf_wait *)record.body));
			nr_waits++;
		} else if (record.header.type == PERF_RECORD_SAMPLE) {
			call_of(_metadata, &record);
		}
	}

	if (ring->page)
		munmap(ring->page, getpagesize() + ring->size);
	close(ring->fd);
	return nr_waits;
}

/* A few events are open at a time, on a task whose children inherit some of them. */
TEST_F_TIMEOUT(fuzz, off_cpu_events, 3600)
{
	long inputs = NR_INPUTS, accepted = 0, nr_waits = 0;
	struct ring rings[6] = {};
	pid_t child;

	if (getuid())
		SKIP(return, "needs root");
	child = fork_storm(_metadata);
	start_child(child);

	for (long i = 0; i < (nr_waits ? inputs : 10 * inputs); i++) {
		struct ring *ring = &rings[below(ARRAY_SIZE(rings))];
		struct perf_event_attr attr = random_off_cpu_attr();
		int cpu = one_in(2) ? -1 : sched_getcpu(), fd;
		pid_t pid = one_in(20) && cpu >= 0 ? -1 : child;
		bool valid = pid > 0 && attr.config1 < 4 && !attr.config2;

		if (ring->test && !one_in(4)) {
			use_at_random(_metadata, ring->fd);
			if (one_in(10))
				ASSERT_EQ(scan(_metadata, ring->fd, request(SYSTEM, 0, WAITS),
					       &log), 0);
			continue;
		}

		fd = syscall(SYS_perf_event_open, &attr, pid, cpu, -1, 0);
		ASSERT_EQ(fd < 0 ? errno : 0, valid ? 0 : EINVAL)
			TH_LOG("input %ld", i);
		if (fd < 0)
			continue;

		if (ring->test)
			nr_waits += check_and_close(ring);
		*ring = (struct ring){ .test = _metadata, .fd = fd };
		if (cpu >= 0 || !attr.inherit)
			ring_map(_metadata, ring, attr, 2 * getpagesize(), fd);
		accepted++;
		usleep(below(5000));
	}

	TH_LOG("%ld inputs: %ld events, %ld waits", inputs, accepted, nr_waits);
	EXPECT_GT(accepted, inputs / 10);
	EXPECT_GT(nr_waits, 0);
	kill_child(child);
}

TEST_HARNESS_MAIN
