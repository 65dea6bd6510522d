// SPDX-License-Identifier: GPL-2.0
/* The off-CPU event against Documentation/userspace-api/perf_off_cpu.rst. */
#define _GNU_SOURCE

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <linux/audit.h>

#include "off_cpu.h"

#define SOFTWARE_PMU	"/sys/bus/event_source/devices/software/"
#define NEVER		(3600 * SEC)
#define MAX_ACTIVE	8
#define LARGEST_RECORD	(PATH_MAX + 128)

#ifdef __aarch64__
#define OUR_ARCH	AUDIT_ARCH_AARCH64
#define AT_ARG2		1
#else
#define OUR_ARCH	AUDIT_ARCH_X86_64
#define AT_ARG2		4
#endif

static struct record record;
static struct ring ring;
static struct dump dump;
static struct log log;

/* All tasks start out on CPU 0, so that one inherited event with a ring sees them all. */
FIXTURE(off_cpu) {
};

FIXTURE_SETUP(off_cpu)
{
	if (getuid())
		SKIP(return, "needs root");
	setup_off_cpu(_metadata);
	pin(_metadata, 0, 0);
}

FIXTURE_TEARDOWN(off_cpu)
{
}

static int open_member(struct __test_metadata *_metadata, struct perf_event_attr attr, pid_t tid,
		       int leader)
{
	int fd;

	attr.disabled = 0;
	fd = syscall(SYS_perf_event_open, &attr, tid, -1, leader, 0);
	ASSERT_GE(fd, 0);
	return fd;
}

static struct perf_event_attr clock_attr(__u64 clock, __u64 config1, __u64 period)
{
	struct perf_event_attr attr = counter_attr();

	attr.config = clock;
	attr.config1 = config1;
	attr.sample_period = period;
	attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD;
	return attr;
}

/* Expect @seen to be the whole of the sleep that hold() has caused. */
static void expect_whole_sleep(struct actor *actor, struct seen *seen)
{
	struct __test_metadata *_metadata = actor->test;

	EXPECT_BETWEEN(seen->start, actor->before, actor->asleep);
	EXPECT_BETWEEN(seen->end, actor->ringing, actor->after);
	EXPECT_EQ(seen->wait.flags, 0);
}

static void expect_bell_call(struct actor *actor, struct perf_wait_call *call)
{
	struct __test_metadata *_metadata = actor->test;

	EXPECT_EQ(call->wait.syscall, SYS_readv);
	EXPECT_EQ(call->wait.ip, actor->ip);
	EXPECT_EQ(call->wait.sp, (uintptr_t)bell.stack - actor->arg);
	EXPECT_EQ(call->args[0], bell.fds[0]);
	EXPECT_EQ(call->args[1], (uintptr_t)&bell.iov);
	EXPECT_EQ(call->args[2], 1);
	EXPECT_EQ(call->arch, OUR_ARCH);
}

static void expect_bell_regs(struct actor *actor, const __u64 *regs)
{
	struct __test_metadata *_metadata = actor->test;

	EXPECT_EQ(regs[AT_IP], actor->ip);
	EXPECT_EQ(regs[AT_SP], (uintptr_t)bell.stack - actor->arg);
	EXPECT_EQ(regs[AT_ARG2], (uintptr_t)&bell.iov);
}

TEST_F(off_cpu, errors)
{
	int cgroup = open("/sys/fs/cgroup", O_RDONLY);
	struct perf_event_attr attr = counter_attr();

	EXPECT_EQ(try_open(attr, 0, -1, 0), 0);
	EXPECT_EQ(try_open(attr, 0, 0, 0), 0);
	EXPECT_EQ(try_open(attr, -1, 0, 0), EINVAL);
	EXPECT_EQ(try_open(attr, cgroup, 0, PERF_FLAG_PID_CGROUP), EINVAL);
	EXPECT_EQ(try_open(attr, INT_MAX, -1, 0), ESRCH);

	/* The cgroup itself is not what was refused. */
	EXPECT_EQ(try_open(status_attr(), cgroup, 0, PERF_FLAG_PID_CGROUP), 0);

	for (int bit = 0; bit < 64; bit++) {
		attr.config1 = 1ULL << bit;
		attr.config2 = 0;
		EXPECT_EQ(try_open(attr, 0, -1, 0), bit < 2 ? 0 : EINVAL)
			TH_LOG("bit %d of config1", bit);

		attr.config1 = 0;
		attr.config2 = 1ULL << bit;
		EXPECT_EQ(try_open(attr, 0, -1, 0), EINVAL)
			TH_LOG("bit %d of config2", bit);
	}

	attr = wait_attr(1);
	attr.remove_on_exec = 1;
	EXPECT_EQ(try_open(attr, 0, -1, 0), 0);
	attr.sigtrap = 1;
	EXPECT_EQ(try_open(attr, 0, -1, 0), EINVAL);
}

TEST_F(off_cpu, sysfs_name)
{
	FILE *file = fopen(SOFTWARE_PMU "events/off-cpu", "r");
	long config;

	/* The PMU has no formats, so any other term would mean nothing to perf. */
	ASSERT_NE(file, NULL);
	ASSERT_EQ(fscanf(file, "config=%li", &config), 1);
	EXPECT_EQ(config, PERF_COUNT_SW_OFF_CPU);
	EXPECT_EQ(read_number(SOFTWARE_PMU "type"), PERF_TYPE_SOFTWARE);
	fclose(file);
}

static void work_and_rest(struct actor *actor)
{
	for (int i = 0; i < 5; i++) {
		spin_for(10 * MSEC);
		nap(10 * MSEC);
	}
}

/* The two events do not switch at the same instant. If a stall falls between them, try again. */
TEST_F(off_cpu, count_and_task_clock_are_the_lifetime)
{
	struct actor *actor = process_actor(_metadata);
	__u64 inner, outer, on, off;
	int tries = 0;

	do {
		struct perf_event_attr attr = clock_attr(PERF_COUNT_SW_TASK_CLOCK, 0, 0);
		int clock = observe(_metadata, attr, actor->tid, -1), fd;

		outer = now();
		fd = observe(_metadata, counter_attr(), actor->tid, -1);
		inner = now();
		run(actor, work_and_rest, 0);
		settle(actor);
		inner = now() - inner;
		off = count_of(_metadata, fd);
		outer = now() - outer;
		on = count_of(_metadata, clock);
		close(clock);
		close(fd);
		inner -= inner / 20;
		outer += outer / 20;
	} while ((on + off < inner || on + off > outer) && ++tries < 20);

	EXPECT_BETWEEN(on + off, inner, outer);
	EXPECT_GT(on, 0);
	EXPECT_GT(off, 0);
}

TEST_F(off_cpu, count_of_known_sleeps)
{
	struct actor *actor = process_actor(_metadata);
	__u64 start = now(), asleep = 0, count;
	int fd = observe(_metadata, counter_attr(), actor->tid, -1);

	for (int i = 1; i <= 4; i++) {
		hold(actor, i * 10 * MSEC);
		asleep += actor->ringing - actor->asleep;
	}
	count = count_of(_metadata, fd);
	EXPECT_BETWEEN(count, asleep, now() - start);
}

/* A group is enabled at once, so its members see the same waits. */
TEST_F(off_cpu, count_is_the_records_whatever_is_excluded)
{
	struct perf_event_attr attr = counter_attr();
	int fds[MAX_ACTIVE - 1];

	ring_open(_metadata, &ring, wait_attr(0));
	for (int i = 0; i < ARRAY_SIZE(fds); i++) {
		attr.exclude_kernel = !!(i & 1);
		attr.exclude_user = !!(i & 2);
		attr.exclude_idle = !!(i & 4);
		attr.exclude_hv = !!(i & 4);
		fds[i] = open_member(_metadata, attr, 0, ring.fd);
	}

	enable(_metadata, ring.fd);
	for (int i = 0; i < 10; i++)
		nap(MSEC);
	disable(_metadata, ring.fd);

	collect(&ring);
	EXPECT_GE(waits.nr, 10);
	EXPECT_EQ(waits.nr_samples, 0);
	EXPECT_EQ(count_of(_metadata, ring.fd), waits.length);
	for (int i = 0; i < ARRAY_SIZE(fds); i++)
		EXPECT_EQ(count_of(_metadata, fds[i]), waits.length);
}

/* Which events are left out is up to the rotation, so only their number is known. */
TEST_F(off_cpu, eight_events_are_active_at_most)
{
	struct actor *actor = process_actor(_metadata);
	struct ring rings[MAX_ACTIVE + 2];
	int records = 0;

	for (int i = 0; i < ARRAY_SIZE(rings); i++) {
		ring_open_on(_metadata, &rings[i], wait_attr(1), actor->tid, -1, RING_SIZE);
		enable(_metadata, rings[i].fd);
	}
	hold(actor, MSEC);

	for (int i = 0; i < ARRAY_SIZE(rings); i++) {
		collect(&rings[i]);
		for_each_wait()
			records += is_wait(w, actor->tid, SYS_readv, PERF_WAIT_SLEEP);
	}
	EXPECT_EQ(records, MAX_ACTIVE);
}

static void take_turns(struct actor *actor)
{
	for (int i = 0; i < 20; i++) {
		for (int j = 0; j < 5; j++)
			sched_yield();
		nap(MSEC / 10);
	}
}

/* At a switch between two tasks with the same inherited events, the kernel swaps those. */
TEST_F(off_cpu, siblings_keep_their_own_waits)
{
	struct actor *threads[3], *sleeper;
	long switches[3];

	watch(_metadata, &ring, inherited(wait_attr(0)), 0, 0);
	sleeper = thread_actor(_metadata);
	for (int i = 0; i < 3; i++) {
		threads[i] = thread_actor(_metadata);
		switches[i] = switches_of(threads[i]->tid);
	}
	collect(&ring);

	put_to_sleep(sleeper, KB);
	for (int i = 0; i < 3; i++)
		tell(threads[i], take_turns, 0);
	for (int i = 0; i < 3; i++)
		settle(threads[i]);
	wake(sleeper);
	disable(_metadata, ring.fd);

	collect(&ring);
	expect_whole_sleep(sleeper, bell_wait(sleeper));
	for (int i = 0; i < 3; i++) {
		__u64 last_end = 0;
		long records = 0;

		for_each_wait() {
			if (w->tid != threads[i]->tid)
				continue;
			EXPECT_GE(w->start, last_end);
			EXPECT_EQ(w->wait.flags, 0);
			last_end = w->end;
			records++;
		}
		EXPECT_EQ(records, switches_of(threads[i]->tid) - switches[i]);
	}
}

/* Expect the count to grow by the time that passes, for each of @tasks that hang. */
static void expect_growth(struct __test_metadata *_metadata, int fd, int tasks)
{
	__u64 outer = now(), count = count_of(_metadata, fd), inner = now();

	nap(20 * MSEC);
	inner = now() - inner;
	count = count_of(_metadata, fd) - count;
	outer = now() - outer;
	EXPECT_BETWEEN(count, tasks * inner, tasks * outer);
}

static void start_siblings(struct actor *actor)
{
	struct actor *threads[3];

	for (int i = 0; i < 3; i++)
		threads[i] = thread_actor(actor->test);
	for (int i = 0; i < 3; i++)
		tell(threads[i], take_turns, 0);
	for (int i = 0; i < 3; i++)
		settle(threads[i]);
}

TEST_F(off_cpu, siblings_that_hang_are_each_counted)
{
	struct actor *actor = process_actor(_metadata);
	__u64 start = now(), count;
	int fd = observe(_metadata, inherited(counter_attr()), actor->tid, -1);

	run(actor, start_siblings, 0);
	settle(actor);
	expect_growth(_metadata, fd, 4);

	/* Their exits end the waits that the reads have already included. */
	count = count_of(_metadata, fd);
	kill_child(actor->pid);
	EXPECT_BETWEEN(count_of(_metadata, fd), count, 4 * (now() - start));
	expect_growth(_metadata, fd, 0);
}

TEST_F(off_cpu, hung_task_is_counted_once)
{
	struct actor *actor = process_actor(_metadata);
	struct perf_event_attr attr = counter_attr();
	__u64 inner = 0, outer = 0, values[3];
	int fd;

	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	put_to_sleep(actor, KB);
	fd = event_open(_metadata, &attr, actor->tid, -1);

	/* The task wakes up in the last round. */
	for (int round = 0; round < 3; round++) {
		expect_growth(_metadata, fd, 0);
		ASSERT_EQ(read(fd, values, sizeof(values)), sizeof(values));
		EXPECT_EQ(values[1], 0);
		EXPECT_EQ(values[2], 0);

		outer -= now();
		enable(_metadata, fd);
		inner -= now();
		expect_growth(_metadata, fd, 1);
		nap(10 * MSEC);
		inner += now();
		if (round == 2)
			wake(actor);
		disable(_metadata, fd);
		outer += now();

		EXPECT_BETWEEN(count_of(_metadata, fd), inner, outer);
	}
}

TEST_F(off_cpu, reset_of_a_hung_task)
{
	struct actor *actor = process_actor(_metadata);
	int fd = observe(_metadata, counter_attr(), actor->tid, -1);
	__u64 start, count;

	put_to_sleep(actor, KB);
	nap(100 * MSEC);
	start = now();
	ASSERT_EQ(ioctl(fd, PERF_EVENT_IOC_RESET, 0), 0);
	wake(actor);
	count = count_of(_metadata, fd);
	EXPECT_BETWEEN(count, 1, now() - start);
}

TEST_F(off_cpu, other_events_count_where_a_wait_ends)
{
	struct actor *actor = process_actor(_metadata);
	int left, arrived, sampling;
	__u64 before, sampled, count;

	left = observe(_metadata, counter_attr(), actor->tid, 0);
	arrived = observe(_metadata, counter_attr(), actor->tid, 1);
	sampling = observe(_metadata, wait_attr(NEVER), actor->tid, -1);
	put_to_sleep(actor, KB);
	before = count_of(_metadata, left);
	sampled = count_of(_metadata, sampling);
	expect_growth(_metadata, left, 0);
	expect_growth(_metadata, sampling, 0);
	EXPECT_EQ(count_of(_metadata, arrived), 0);

	pin(_metadata, actor->tid, 1);
	wake(actor);
	EXPECT_EQ(count_of(_metadata, left), before);
	count = count_of(_metadata, arrived);
	EXPECT_BETWEEN(count, actor->ringing - actor->asleep, now() - actor->before);
	EXPECT_EQ(count_of(_metadata, sampling), sampled + count);
}

TEST_F(off_cpu, member_follows_its_leader)
{
	struct perf_event_attr attr = clock_attr(PERF_COUNT_SW_TASK_CLOCK, 0, 0);
	struct actor *actor = process_actor(_metadata);
	__u64 inner, outer, values[3];
	int leader, fd;

	attr.read_format = PERF_FORMAT_GROUP;
	put_to_sleep(actor, KB);
	leader = event_open(_metadata, &attr, actor->tid, -1);
	fd = open_member(_metadata, counter_attr(), actor->tid, leader);
	nap(50 * MSEC);
	EXPECT_EQ(count_of(_metadata, fd), 0);

	outer = now();
	enable(_metadata, leader);
	inner = now();
	nap(20 * MSEC);
	inner = now() - inner;
	ASSERT_EQ(read(leader, values, sizeof(values)), sizeof(values));
	EXPECT_EQ(values[1], 0);
	EXPECT_BETWEEN(values[2], inner, now() - outer);

	inner = now();
	nap(20 * MSEC);
	inner = now() - inner;
	disable(_metadata, leader);
	outer = now() - outer;
	expect_growth(_metadata, fd, 0);
	wake(actor);
	EXPECT_BETWEEN(count_of(_metadata, fd), values[2] + inner, outer);
}

TEST_F(off_cpu, only_blocked)
{
	struct actor *rival = process_actor(_metadata);
	struct perf_event_attr attr = wait_attr(1);
	int nr_blocked = 0, nr_runnable = 0;
	struct ring only;
	__u64 blocked = 0;

	ring_open(_metadata, &ring, attr);
	attr.config1 |= PERF_OFF_CPU_ONLY_BLOCKED;
	ring_map(_metadata, &only, attr, RING_SIZE, open_member(_metadata, attr, 0, ring.fd));

	start_spinning(rival, spin);
	enable(_metadata, ring.fd);
	for (int i = 0; i < 5; i++) {
		give_way();
		nap(MSEC);
	}
	disable(_metadata, ring.fd);
	stop_spinning(rival);

	collect(&ring);
	for_each_wait() {
		if (w->wait.state == PERF_WAIT_PREEMPTED) {
			nr_runnable++;
		} else {
			nr_blocked++;
			blocked += w->wait.length;
		}
	}
	EXPECT_GE(nr_runnable, 5);
	EXPECT_GE(nr_blocked, 5);

	collect(&only);
	EXPECT_EQ(waits.nr, nr_blocked);
	EXPECT_EQ(waits.length, blocked);
	EXPECT_EQ(waits.periods, blocked);
	EXPECT_EQ(count_of(_metadata, only.fd), blocked);
}

/* collect() compares each sample's weight, time and raw data with its record. */
TEST_F(off_cpu, sample_of_a_long_wait)
{
	struct actor *actor = process_actor(_metadata);
	struct seen *seen;

	watch(_metadata, &ring, wait_attr(MSEC), actor->tid, -1);
	hold(actor, 10 * MSEC);

	collect(&ring);
	seen = bell_wait(actor);
	expect_whole_sleep(actor, seen);
	EXPECT_EQ(seen->sample.period, seen->wait.length);
	EXPECT_EQ(seen->sample.misc & PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER);
	EXPECT_EQ(seen->sample.ip, actor->ip);
	expect_bell_call(actor, &seen->sample.call);
}

static void sleep_with_six_arguments(struct actor *actor)
{
	syscall(SYS_readv, bell.fds[0], &bell.iov, 1L, 0x44L << 32, 0x55L << 32, 0x66L << 32);
}

TEST_F(off_cpu, sample_has_six_arguments)
{
	struct actor *actor = process_actor(_metadata);

	watch(_metadata, &ring, wait_attr(1), actor->tid, -1);
	tell(actor, sleep_with_six_arguments, 0);
	wait_for_sleep(actor->tid, SYS_readv);
	wake(actor);

	collect(&ring);
	for (int i = 3; i < 6; i++)
		EXPECT_EQ(bell_wait(actor)->sample.call.args[i], 0x11ULL * (i + 1) << 32);
}

/* Leave the sample of one hold() in "record". The event writes nothing but samples. */
static void sample_one_sleep(struct actor *actor, struct perf_event_attr attr)
{
	struct __test_metadata *_metadata = actor->test;
	struct perf_wait wait;

	attr.config1 = 0;
	watch(_metadata, &ring, attr, actor->tid, -1);
	hold(actor, MSEC);
	do {
		ring_expect(&ring, &record, PERF_RECORD_SAMPLE);
		wait = call_of(_metadata, &record).wait;
	} while (wait.syscall != SYS_readv || wait.state != PERF_WAIT_SLEEP);
}

TEST_F(off_cpu, sample_with_weight_struct)
{
	struct perf_event_attr attr = wait_attr(1);
	union perf_sample_weight weight;
	__u64 length;

	attr.sample_type ^= PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT;
	sample_one_sleep(process_actor(_metadata), attr);

	length = call_of(_metadata, &record).wait.length;
	weight.full = VALUE(&record, WEIGHT_STRUCT);
	EXPECT_EQ(weight.var1_dw, length < UINT32_MAX ? length : UINT32_MAX);
	EXPECT_EQ(weight.var2_w, 0);
	EXPECT_EQ(weight.var3_w, 0);
}

TEST_F(off_cpu, sample_of_user_mode)
{
	struct perf_event_attr attr = with_stack(wait_attr(1), KB);
	struct actor *actor = process_actor(_metadata);
	__u64 *chain, *stack;

	attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	sample_one_sleep(actor, attr);

	EXPECT_EQ(record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER);
	chain = FIELD(&record, CALLCHAIN).word;
	ASSERT_GE(chain[0], 2);
	EXPECT_EQ(chain[1], PERF_CONTEXT_USER);
	EXPECT_EQ(chain[2], actor->ip);

	ASSERT_EQ(VALUE(&record, REGS_USER), PERF_SAMPLE_REGS_ABI_64);
	expect_bell_regs(actor, FIELD(&record, REGS_USER).word + 1);
	stack = FIELD(&record, STACK_USER).word;
	ASSERT_EQ(stack[0], KB);
	EXPECT_EQ(stack[1 + KB / 8], KB);
	EXPECT_EQ(memcmp(stack + 1, bell.stack - KB, KB), 0);
}

/* Whether one of @ips is in a kernel function that has @part in its name. */
static bool has_frame(const __u64 *ips, size_t nr, const char *part)
{
	FILE *file = fopen("/proc/kallsyms", "r");
	bool found = false;
	char line[1024];
	__u64 start = 0;

	while (file && !found && fgets(line, sizeof(line), file)) {
		for (size_t i = 0; start && i < nr; i++)
			found |= ips[i] > start && ips[i] <= strtoull(line, NULL, 16);
		start = strstr(line, part) ? strtoull(line, NULL, 16) : 0;
	}
	if (file)
		fclose(file);
	return found;
}

TEST_F(off_cpu, sample_of_the_scheduler)
{
	struct actor *actor = process_actor(_metadata);
	struct perf_event_attr attr = wait_attr(1);
	struct perf_wait_call call;
	__u64 *chain, user = 1;

	attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	attr.exclude_kernel = 0;
	sample_one_sleep(actor, attr);

	EXPECT_EQ(record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_KERNEL);
	EXPECT_TRUE(is_kernel_address(VALUE(&record, IP)));
	call = call_of(_metadata, &record);
	expect_bell_call(actor, &call);

	chain = FIELD(&record, CALLCHAIN).word;
	while (user < chain[0] && chain[user] != PERF_CONTEXT_USER)
		user++;
	ASSERT_LT(user, chain[0]);
	EXPECT_EQ(chain[1], PERF_CONTEXT_KERNEL);
	EXPECT_TRUE(has_frame(chain + 1, user - 1, "pipe_read"));
	EXPECT_EQ(chain[user + 1], actor->ip);
}

TEST_F(off_cpu, sample_with_deferred_user_data)
{
	struct actor *actor = process_actor(_metadata);
	struct seen *seen;

	watch(_metadata, &ring, with_deferred_stack(wait_attr(1), MB), actor->tid, -1);
	put_to_sleep(actor, 100 * KB);
	wake(actor);

	collect(&ring);
	seen = bell_wait(actor);
	EXPECT_TRUE(seen->sample.misc & PERF_RECORD_MISC_USER_DATA);
	EXPECT_GT(seen->sample.user_data_id, PERF_USER_DATA_MAX_TOOL_ID);
	EXPECT_EQ(waits.dump.id, seen->sample.user_data_id);
	expect_bell_regs(actor, waits.dump.regs);
	expect_stack(_metadata, &waits.dump, bell.stack - 100 * KB, 100 * KB, 0);
}

/*
 * Work out from the collected records which samples are due, with @sum carried
 * over from earlier waits. Returns how many of them are for short waits.
 */
static int expect_periods(struct __test_metadata *_metadata, __u64 period, __u64 *sum)
{
	int completed = 0;

	for_each_wait() {
		__u64 due = w->wait.length;

		if (due < period) {
			*sum += due;
			due = *sum - *sum % period;
			*sum -= due;
			completed += !!due;
		}
		ASSERT_EQ(w->sample.period, due)
			TH_LOG("a wait of %llu, which leaves %llu", w->wait.length, *sum);
	}
	return completed;
}

TEST_F(off_cpu, short_waits_add_up)
{
	struct actor *actor = process_actor(_metadata);
	__u64 sum = 0, periods = 0;

	watch(_metadata, &ring, wait_attr(10 * MSEC), actor->tid, -1);
	for (int completed = 0; completed < 10;) {
		run(actor, take_naps, 10);
		hold(actor, 10 * MSEC);
		collect(&ring);
		completed += expect_periods(_metadata, 10 * MSEC, &sum);
		periods += waits.periods;
	}
	EXPECT_EQ(count_of(_metadata, ring.fd), periods + sum);
}

static void fork_nappers(struct actor *actor)
{
	for (int i = 0; i < 5; i++) {
		pid_t pid = fork();

		if (!pid) {
			nap(5 * MSEC);
			_exit(0);
		}
		expect_exit(actor->test, pid, 0);
	}
}

/* No child waits for a whole period. On one CPU the records are in the order of the sum. */
TEST_F(off_cpu, inherited_events_share_the_sum)
{
	struct actor *actor = process_actor(_metadata);
	__u64 sum = 0, periods = 0;

	watch(_metadata, &ring, inherited(wait_attr(50 * MSEC)), actor->tid, 0);
	for (int completed = 0; completed < 5;) {
		run(actor, fork_nappers, 0);
		settle(actor);
		collect(&ring);
		completed += expect_periods(_metadata, 50 * MSEC, &sum);
		periods += waits.periods;
	}
	EXPECT_EQ(count_of(_metadata, ring.fd), periods + sum);
}

TEST_F(off_cpu, new_period_reaches_inherited_events)
{
	struct actor *actor;

	watch(_metadata, &ring, inherited(wait_attr(NEVER)), 0, 0);
	actor = process_actor(_metadata);

	for (int round = 0; round < 3; round++) {
		struct seen *seen;

		if (round)
			set_period(_metadata, ring.fd, round == 1 ? MSEC : NEVER);
		hold(actor, 5 * MSEC);
		collect(&ring);
		seen = bell_wait(actor);
		EXPECT_EQ(seen->sample.period, round == 1 ? seen->wait.length : 0);
	}
}

TEST_F(off_cpu, lowered_period_keeps_the_sum)
{
	struct actor *actor = process_actor(_metadata);
	__u64 sum = 0;

	watch(_metadata, &ring, wait_attr(NEVER), actor->tid, -1);
	hold(actor, 50 * MSEC);
	collect(&ring);
	EXPECT_EQ(expect_periods(_metadata, NEVER, &sum), 0);
	ASSERT_GE(sum, 50 * MSEC);

	set_period(_metadata, ring.fd, 10 * MSEC);
	do {
		run(actor, take_naps, 3);
		settle(actor);
		collect(&ring);
	} while (!expect_periods(_metadata, 10 * MSEC, &sum));
}

static struct perf_event_attr freq_attr(__u64 freq)
{
	struct perf_event_attr attr = wait_attr(freq);

	attr.freq = 1;
	return attr;
}

TEST_F(off_cpu, freq_samples_all_of_a_burst)
{
	struct actor *actor = process_actor(_metadata);

	watch(_metadata, &ring, freq_attr(1000), actor->tid, -1);
	run(actor, take_turns, 0);
	settle(actor);

	collect(&ring);
	ASSERT_GE(waits.nr, 20);
	for (int i = 0; i < waits.nr && i < 1000 / 8 - 1; i++)
		EXPECT_NE(waits.seen[i].sample.period, 0);
}

static void keep_napping(struct actor *actor)
{
	__atomic_store_n(&actor->spinning, true, __ATOMIC_RELEASE);
	while (__atomic_load_n(&actor->spinning, __ATOMIC_ACQUIRE))
		nap(MSEC / 5);
}

/*
 * A stall earns samples that cannot be taken, so the lower bound counts only the
 * intervals in which the tasks have run.
 */
static void expect_rate(struct __test_metadata *_metadata, __u64 interval, int intervals)
{
	int samples = 0, busy = 0;
	__u64 start, last = 0;

	/* Let the period settle. */
	nap(200 * MSEC);
	start = now();
	collect(&ring);

	while (busy < intervals) {
		nap(50 * MSEC);
		collect(&ring);
		samples += waits.nr_samples;
		for_each_wait() {
			busy += w->end / interval != last;
			last = w->end / interval;
		}
	}
	TH_LOG("%d samples in %d intervals", samples, busy);
	EXPECT_BETWEEN(samples, busy / 3, 2 * (now() - start + SEC / 8) / interval);
}

TEST_F(off_cpu, freq_keeps_the_rate)
{
	struct actor *threads[4], *sleeper;
	struct seen *seen;

	watch(_metadata, &ring, inherited(freq_attr(200)), 0, 0);
	sleeper = thread_actor(_metadata);
	put_to_sleep(sleeper, KB);
	for (int i = 0; i < ARRAY_SIZE(threads); i++) {
		threads[i] = thread_actor(_metadata);
		start_spinning(threads[i], keep_napping);
	}

	expect_rate(_metadata, SEC / 200, 150);
	set_period(_metadata, ring.fd, SEC / 40);
	expect_rate(_metadata, SEC / 40, 40);

	/* The others use up the samples, but this wait is too long to go without. */
	wake(sleeper);
	collect(&ring);
	seen = bell_wait(sleeper);
	ASSERT_GE(seen->wait.length, 1100 * MSEC);
	EXPECT_EQ(seen->sample.period, seen->wait.length);
}

static void sleep_and_give_way(struct actor *actor)
{
	for (int i = 0; i < 10; i++) {
		nap(MSEC);
		give_way();
	}
}

TEST_F(off_cpu, one_record_for_each_switch)
{
	struct actor *actor = process_actor(_metadata), *rival = process_actor(_metadata);
	long switches = switches_of(actor->tid);
	__u64 last_end = now();

	watch(_metadata, &ring, wait_attr(0), actor->tid, -1);
	start_spinning(rival, spin);
	run(actor, sleep_and_give_way, 0);
	stop_spinning(rival);
	settle(actor);

	collect(&ring);
	EXPECT_GT(waits.nr, 20);
	EXPECT_EQ(waits.nr, switches_of(actor->tid) - switches);
	for_each_wait() {
		EXPECT_TRUE(w->pid == actor->pid && w->tid == actor->tid && w->cpu == 0);
		EXPECT_GE(w->start, last_end);
		last_end = w->end;
	}
}

TEST_F(off_cpu, preempted_in_user_mode)
{
	struct actor *actor = process_actor(_metadata);
	static const __u64 no_args[6];
	int preempted = 0;

	start_spinning(actor, spin);
	watch(_metadata, &ring, wait_attr(1), actor->tid, -1);
	while (!count_of(_metadata, ring.fd))
		give_way();
	disable(_metadata, ring.fd);
	stop_spinning(actor);

	collect(&ring);
	for_each_wait() {
		preempted += w->wait.state == PERF_WAIT_PREEMPTED;
		EXPECT_EQ(w->wait.syscall, -1);
		EXPECT_TRUE(w->wait.ip && w->wait.sp);
		EXPECT_EQ(w->sample.ip, w->wait.ip);
		EXPECT_EQ(memcmp(w->sample.call.args, no_args, sizeof(no_args)), 0);
	}
	EXPECT_GT(preempted, 0);
}

static void stop_self(struct actor *actor)
{
	syscall(SYS_kill, getpid(), SIGSTOP);
}

TEST_F(off_cpu, stopped)
{
	struct actor *actor = process_actor(_metadata);
	int stops = 0;

	watch(_metadata, &ring, wait_attr(0), actor->tid, -1);
	tell(actor, stop_self, 0);
	ASSERT_EQ(waitpid(actor->pid, NULL, WUNTRACED), actor->pid);
	wait_for_sleep(actor->tid, SYS_kill);
	actor->asleep = now();
	actor->ringing = now();
	start_child(actor->pid);
	settle(actor);

	/* Whether the task is still in its system call depends on the architecture. */
	collect(&ring);
	for_each_wait() {
		if (w->wait.state != PERF_WAIT_STOPPED)
			continue;
		expect_whole_sleep(actor, w);
		EXPECT_EQ(w->wait.cause, PERF_WAKE_TASK);
		stops++;
	}
	EXPECT_EQ(stops, 1);
}

/* With memory of its own, the child of a vfork may do as it likes. */
static void wait_in_vfork(struct actor *actor)
{
	pid_t pid = syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0L, 0L, 0L, 0L);

	if (!pid) {
		wait_for_sleep(actor->tid, SYS_clone);
		actor->asleep = now();
		actor->ringing = now();
		_exit(0);
	}
	expect_exit(actor->test, pid, 0);
}

TEST_F(off_cpu, uninterruptible)
{
	struct actor *actor = process_actor(_metadata);
	struct seen *last = NULL;

	watch(_metadata, &ring, wait_attr(0), actor->tid, -1);
	run(actor, wait_in_vfork, 0);
	settle(actor);

	/* Making the child may have had to wait too. */
	collect(&ring);
	for_each_wait() {
		if (is_wait(w, actor->tid, SYS_clone, PERF_WAIT_UNINTERRUPTIBLE))
			last = w;
	}
	ASSERT_NE(last, NULL);
	expect_whole_sleep(actor, last);
	EXPECT_EQ(last->wait.cause, PERF_WAKE_TASK);
}

TEST_F(off_cpu, woken_by_a_timer)
{
	struct actor *actor = process_actor(_metadata);
	int sleeps = 0;

	watch(_metadata, &ring, wait_attr(0), actor->tid, -1);
	run(actor, take_naps, 10);
	settle(actor);

	collect(&ring);
	for_each_wait() {
		if (!is_wait(w, actor->tid, SYS_clock_nanosleep, PERF_WAIT_SLEEP))
			continue;
		EXPECT_EQ(w->wait.cause, PERF_WAKE_TIMER);
		EXPECT_BETWEEN(w->end - w->wait.runnable, actor->before + MSEC, actor->after);
		sleeps++;
	}
	EXPECT_GT(sleeps, 0);
}

TEST_F(off_cpu, woken_by_a_task)
{
	struct actor *actor = process_actor(_metadata);

	observe(_metadata, counter_attr(), 0, -1);
	watch(_metadata, &ring, wait_attr(0), actor->tid, -1);
	for (int cpu = 0; cpu < 2; cpu++) {
		struct seen *seen;

		pin(_metadata, actor->tid, cpu);
		hold(actor, MSEC);
		collect(&ring);
		seen = bell_wait(actor);
		expect_whole_sleep(actor, seen);
		EXPECT_EQ(seen->cpu, cpu);
		EXPECT_EQ(seen->wait.cause, PERF_WAKE_TASK);
		EXPECT_EQ(seen->wait.waker_tid, getpid());
		EXPECT_EQ(seen->wait.ip, actor->ip);
	}
}

static void make_bell_of_tcp(struct __test_metadata *_metadata)
{
	struct sockaddr_in addr = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
	socklen_t size = sizeof(addr);

	ASSERT_EQ(bind(listener, (struct sockaddr *)&addr, size), 0);
	ASSERT_EQ(listen(listener, 1), 0);
	ASSERT_EQ(getsockname(listener, (struct sockaddr *)&addr, &size), 0);
	bell.fds[1] = socket(AF_INET, SOCK_STREAM, 0);
	ASSERT_EQ(setsockopt(bell.fds[1], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), 0);
	ASSERT_EQ(connect(bell.fds[1], (struct sockaddr *)&addr, size), 0);
	bell.fds[0] = accept(listener, NULL, NULL);
	ASSERT_GE(bell.fds[0], 0);
}

/* After a stall the packet may be left to ksoftirqd, which does not know who has sent it. */
TEST_F(off_cpu, woken_over_loopback)
{
	struct actor *actor;
	int named = 0;

	make_bell_of_tcp(_metadata);
	actor = process_actor(_metadata);
	observe(_metadata, counter_attr(), 0, -1);
	watch(_metadata, &ring, wait_attr(0), actor->tid, -1);

	for (int i = 0; i < 10; i++) {
		struct perf_wait *wait;

		hold(actor, MSEC);
		collect(&ring);
		wait = &bell_wait(actor)->wait;
		if (wait->cause == PERF_WAKE_NETWORK)
			continue;
		EXPECT_EQ(wait->cause, PERF_WAKE_TASK);
		EXPECT_EQ(wait->waker_tid, getpid());
		named++;
	}
	EXPECT_GE(named, 5);
}

TEST_F(off_cpu, runnable_part)
{
	struct actor *actor = process_actor(_metadata);
	struct sched_param param = { .sched_priority = 1 };
	struct seen *seen;
	int tries = 0;

	watch(_metadata, &ring, wait_attr(0), actor->tid, -1);
	ASSERT_EQ(sched_setscheduler(0, SCHED_FIFO, &param), 0);

	/* After a long stall, the scheduler lets a starved task run. */
	do {
		put_to_sleep(actor, KB);
		nap(20 * MSEC);
		actor->ringing = now();
		ring_bell(actor);
		actor->rung = now();
		spin_for(20 * MSEC);
		settle(actor);

		collect(&ring);
		seen = bell_wait(actor);
		expect_whole_sleep(actor, seen);
		EXPECT_BETWEEN(seen->end - seen->wait.runnable, actor->ringing, actor->rung);
	} while (seen->wait.runnable < 20 * MSEC && ++tries < 10);
	EXPECT_GE(seen->wait.runnable, 20 * MSEC);
}

/* In the second round the event sees the start of the wait, and is disabled after that. */
TEST_F(off_cpu, began_before)
{
	struct actor *actor = process_actor(_metadata);

	for (int round = 0; round < 2; round++) {
		__u64 before, after;
		struct seen *seen;

		put_to_sleep(actor, KB);
		if (round)
			disable(_metadata, ring.fd);
		else
			ring_open_on(_metadata, &ring, wait_attr(1), actor->tid, -1, RING_SIZE);
		nap(10 * MSEC);
		before = now();
		enable(_metadata, ring.fd);
		after = now();
		nap(10 * MSEC);
		wake(actor);

		collect(&ring);
		seen = bell_wait(actor);
		EXPECT_EQ(seen->wait.flags, PERF_WAIT_BEGAN_BEFORE);
		EXPECT_EQ(seen->wait.cause, PERF_WAKE_TASK);
		EXPECT_BETWEEN(seen->start, before, after);
		EXPECT_BETWEEN(seen->end - seen->wait.runnable, actor->ringing, actor->rung);
		EXPECT_EQ(seen->sample.period, seen->wait.length);
	}
}

TEST_F(off_cpu, killed)
{
	static const int signals[] = { SIGKILL, SIGTERM };

	for (int i = 0; i < ARRAY_SIZE(signals); i++) {
		struct actor *actor = process_actor(_metadata);
		struct seen *seen;

		watch(_metadata, &ring, wait_attr(0), actor->tid, -1);
		put_to_sleep(actor, KB);
		actor->ringing = now();
		ASSERT_EQ(kill(actor->pid, signals[i]), 0);
		ASSERT_EQ(waitpid(actor->pid, NULL, 0), actor->pid);

		collect(&ring);
		seen = bell_wait(actor);
		EXPECT_EQ(seen->wait.flags, PERF_WAIT_KILLED);
		EXPECT_EQ(seen->wait.cause, PERF_WAKE_TASK);
		EXPECT_BETWEEN(seen->start, actor->before, actor->asleep);
		EXPECT_BETWEEN(seen->end, actor->ringing, now());
		ring_close(&ring);
	}
}

/* At the same real-time priority, the child cannot run before its parent sleeps. */
TEST_F(off_cpu, first_wait_of_a_new_task)
{
	struct sched_param param = { .sched_priority = 1 };
	struct seen *first = NULL;
	__u64 before, after;
	pid_t pid;

	ASSERT_EQ(sched_setscheduler(0, SCHED_FIFO, &param), 0);
	watch(_metadata, &ring, inherited(wait_attr(0)), 0, 0);
	before = now();
	pid = fork();
	if (!pid)
		_exit(0);
	after = now();
	expect_exit(_metadata, pid, 0);

	collect(&ring);
	for_each_wait() {
		if (w->tid == pid && !first)
			first = w;
	}
	ASSERT_NE(first, NULL);
	EXPECT_EQ(first->wait.state, PERF_WAIT_PREEMPTED);
	EXPECT_EQ(first->wait.flags, 0);
	EXPECT_BETWEEN(first->start, before, after);
	EXPECT_BETWEEN(first->end, first->start + 1, now());
}

FIXTURE(clock) {
};

FIXTURE_VARIANT(clock) {
	__u64 config;
};

FIXTURE_VARIANT_ADD(clock, cpu) { PERF_COUNT_SW_CPU_CLOCK };
FIXTURE_VARIANT_ADD(clock, task) { PERF_COUNT_SW_TASK_CLOCK };

FIXTURE_SETUP(clock)
{
	setup_off_cpu(_metadata);
	pin(_metadata, 0, 0);
}

FIXTURE_TEARDOWN(clock)
{
}

static int samples_in_syscall(struct ring *from)
{
	struct __test_metadata *_metadata = from->test;
	int samples = 0;

	while (next_sample(from, &record)) {
		__u64 *regs = FIELD(&record, REGS_USER).word + 1;

		ASSERT_EQ(record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK,
			  PERF_RECORD_MISC_USER);
		ASSERT_EQ(VALUE(&record, IP), regs[AT_IP]);
		samples += regs[AT_IP] == syscall_ip && regs[AT_SP] == (uintptr_t)bell.stack - KB;
	}
	return samples;
}

/* Without the bit, a sample can be at that address only just after a call has returned. */
TEST_F(clock, kernel_as_user)
{
	struct perf_event_attr attr = with_stack(clock_attr(variant->config, 0, MSEC), 8);
	int zero = open("/dev/zero", O_RDONLY), with = 0, without = 0;
	__u64 deadline = now() + 10 * SEC;
	static char buffer[8 * MB];
	struct ring plain;

	watch(_metadata, &plain, attr, 0, -1);
	attr.config1 = PERF_CLOCK_KERNEL_AS_USER;
	watch(_metadata, &ring, attr, 0, -1);

	while (with < 2 * without + 50 && now() < deadline) {
		syscall_on(bell.stack - KB, NULL, SYS_read, zero, (long)buffer, sizeof(buffer));
		with += samples_in_syscall(&ring);
		without += samples_in_syscall(&plain);
	}
	EXPECT_GE(with, 2 * without + 50);
}

/* An event that is not inherited keeps the kernel from swapping the others between tasks. */
static void watch_both_ways(struct __test_metadata *_metadata, struct ring *plain, __u64 clock,
			    __u64 period)
{
	struct perf_event_attr attr = inherited(clock_attr(clock, 0, period));

	attr.exclude_kernel = 0;
	status_open(_metadata, status_attr());
	watch(_metadata, plain, attr, 0, 0);
	attr.config1 = PERF_CLOCK_SHARED_PERIOD;
	watch(_metadata, &ring, attr, 0, 0);
}

static void *live_briefly(void *tid)
{
	*(pid_t *)tid = syscall(SYS_gettid);
	spin_for(10 * MSEC);
	return NULL;
}

TEST_F(clock, shared_period_begins_at_random)
{
	__u64 period = 40 * MSEC, deadline = now() + 20 * SEC;
	int sampled = 0, missed = 0;
	struct ring plain;

	watch_both_ways(_metadata, &plain, variant->config, period);
	while ((sampled < 3 || missed < 3) && now() < deadline) {
		__u64 start = now();
		pid_t tid;

		pthread_join(start_thread(_metadata, live_briefly, &tid), NULL);
		if (now() - start >= period)
			continue;

		EXPECT_EQ(samples_of(&plain, tid), 0);
		if (samples_of(&ring, tid))
			sampled++;
		else
			missed++;
	}
	EXPECT_GE(sampled, 3);
	EXPECT_GE(missed, 3);
}

/* Let @actor spin until @from has @nr more samples of it, and keep their periods. */
static void take_periods(struct ring *from, struct actor *actor, __u64 *periods, int nr)
{
	start_spinning(actor, spin);
	for (int i = 0; i < nr;) {
		if (!next_sample(from, &record))
			usleep(1000);
		else if (sample_tid(&record) == actor->tid)
			periods[i++] = VALUE(&record, PERIOD);
	}
	stop_spinning(actor);
	settle(actor);
}

TEST_F(clock, shared_period_follows_the_parent)
{
	struct actor *actor;
	struct ring plain;
	__u64 periods[4];

	watch_both_ways(_metadata, &plain, variant->config, 2 * MSEC);
	actor = thread_actor(_metadata);
	take_periods(&ring, actor, periods, 4);
	EXPECT_EQ(periods[3], 2 * MSEC);

	set_period(_metadata, ring.fd, 5 * MSEC);
	set_period(_metadata, plain.fd, 5 * MSEC);
	samples_of(&ring, 0);
	samples_of(&plain, 0);

	/* The period that has begun is completed first. */
	take_periods(&ring, actor, periods, 4);
	for (int i = 0; i < 4; i++)
		EXPECT_EQ(periods[i], i ? 5 * MSEC : 2 * MSEC);

	take_periods(&plain, actor, periods, 4);
	EXPECT_EQ(periods[3], 2 * MSEC);
}

/* "ring" watches the sleeper. The event of the ioctl is disabled, and on another task. */
FIXTURE(unfinished) {
	struct actor *sleeper;
	struct ring scanner;
	struct perf_event_sideband arg;
};

FIXTURE_SETUP(unfinished)
{
	if (getuid())
		SKIP(return, "needs root");
	setup_off_cpu(_metadata);
	pin(_metadata, 0, 0);
	self->sleeper = process_actor(_metadata);
	self->arg = request(THREAD, self->sleeper->tid, WAITS);
	watch(_metadata, &ring, wait_attr(0), self->sleeper->tid, -1);
	ring_open(_metadata, &self->scanner, with_deferred_stack(counter_attr(), MB));
}

FIXTURE_TEARDOWN(unfinished)
{
}

/* The log has to be one wait of @actor, and then its user data. Put that into "dump". */
static void dump_from_log(struct ring *scanner, struct actor *actor)
{
	struct __test_metadata *_metadata = scanner->test;
	struct status *wait = status_wait(_metadata, &log, actor->tid);

	ASSERT_EQ(wait, next_status(&log, NULL));
	memset(&dump, 0, offsetof(struct dump, stack));
	for_each_status(&log) {
		ASSERT_TRUE(sample_id(s)->pid == actor->pid && sample_id(s)->tid == actor->tid);
		if (s == wait)
			continue;
		ASSERT_EQ(s->header.type, PERF_RECORD_USER_DATA);
		ASSERT_TRUE(!dump.nr_records || (dump.flags & PERF_USER_DATA_MORE));
		dump_add_body(scanner, &dump, &s->user.id);
	}
}

TEST_F(unfinished, only_on_an_off_cpu_event)
{
	int dummy = status_open(_metadata, status_attr());

	EXPECT_EQ(scan(_metadata, dummy, self->arg, &log), -EINVAL);
	EXPECT_EQ(scan(_metadata, self->scanner.fd, self->arg, &log), 0);
	self->arg.records |= WAITS << 1;
	EXPECT_EQ(scan(_metadata, self->scanner.fd, self->arg, &log), -EINVAL);
}

TEST_F(unfinished, reported_now_and_in_full_later)
{
	struct actor *sleeper = self->sleeper;
	struct perf_wait_call call;
	__u64 start = 0;
	long switches;

	put_to_sleep(sleeper, KB);
	switches = switches_of(sleeper->tid);

	for (int round = 0; round < 2; round++) {
		struct status *status;
		__u64 before;

		nap(10 * MSEC);
		before = now();
		ASSERT_EQ(scan(_metadata, ring.fd, self->arg, &log), 0);
		ASSERT_EQ(log.nr_records, 1);
		status = status_wait(_metadata, &log, sleeper->tid);
		call = status->call;
		EXPECT_BETWEEN(sample_id(status)->time, before, now());
		start = sample_id(status)->time - call.wait.length;
		EXPECT_BETWEEN(start, sleeper->before, sleeper->asleep);
		EXPECT_EQ(call.wait.state, PERF_WAIT_SLEEP);
		EXPECT_EQ(call.wait.cause, PERF_WAKE_NONE);
		EXPECT_EQ(call.wait.runnable, 0);
		EXPECT_EQ(call.wait.flags, 0);
	}
	wait_for_sleep(sleeper->tid, SYS_readv);
	EXPECT_EQ(switches_of(sleeper->tid), switches);

	wake(sleeper);
	expect_bell_call(sleeper, &call);
	collect(&ring);
	expect_whole_sleep(sleeper, bell_wait(sleeper));
	EXPECT_EQ(bell_wait(sleeper)->start, start);
}

TEST_F(unfinished, registers_and_stack)
{
	put_to_sleep(self->sleeper, 100 * KB);
	ASSERT_EQ(scan(_metadata, self->scanner.fd, self->arg, &log), 0);
	wake(self->sleeper);

	dump_from_log(&self->scanner, self->sleeper);
	EXPECT_EQ(dump.id, 0);
	EXPECT_EQ(dump.type, REGS_AND_STACK);
	EXPECT_EQ(dump.abi, PERF_SAMPLE_REGS_ABI_64);
	expect_bell_regs(self->sleeper, dump.regs);
	expect_stack(_metadata, &dump, bell.stack - 100 * KB, 100 * KB, 0);
	for_each_status(&log)
		ASSERT_LE(s->header.size, LARGEST_RECORD);
}

TEST_F(unfinished, through_a_small_ring)
{
	struct ring small;

	ring_open_on(_metadata, &small, self->scanner.attr, 0, -1, 4 * getpagesize());
	put_to_sleep(self->sleeper, 100 * KB);
	ASSERT_EQ(scan_ring(&small, self->arg, &log), 0);

	dump_from_log(&small, self->sleeper);
	expect_stack(_metadata, &dump, bell.stack - 100 * KB, 100 * KB, 0);
}

TEST_F(unfinished, limits_of_the_dump)
{
	struct perf_event_attr attr = self->scanner.attr;
	char *sp = bell.stack - 40 * KB;
	struct ring limited;

	put_to_sleep(self->sleeper, 40 * KB);

	/* This event does not defer its own user data. */
	ring_open(_metadata, &limited, with_stack(counter_attr(), 10000));
	ASSERT_EQ(scan(_metadata, limited.fd, self->arg, &log), 0);
	dump_from_log(&limited, self->sleeper);
	expect_stack(_metadata, &dump, sp, 10000, PERF_USER_DATA_TRUNCATED);

	attr.sample_stack_unknown = 2 * KB;
	ring_open(_metadata, &limited, attr);
	ASSERT_EQ(scan(_metadata, limited.fd, self->arg, &log), 0);
	dump_from_log(&limited, self->sleeper);
	expect_stack(_metadata, &dump, sp, 2 * KB,
		     PERF_USER_DATA_TRUNCATED | PERF_USER_DATA_UNKNOWN_BASE);
}

TEST_F(unfinished, resumes_with_a_small_buffer)
{
	int fd = self->scanner.fd, ret;

	put_to_sleep(self->sleeper, 40 * KB);
	EXPECT_EQ(emit_to_log(_metadata, fd, &self->arg, 64, &log), -EMSGSIZE);
	ASSERT_EQ(emit_one_record(_metadata, fd, &self->arg, &log), 1);
	EXPECT_EQ(log.nr_records, 1);
	do {
		ret = emit_to_log(_metadata, fd, &self->arg, LARGEST_RECORD, &log);
	} while (ret == 1);
	ASSERT_EQ(ret, 0);

	dump_from_log(&self->scanner, self->sleeper);
	EXPECT_GE(dump.nr_records, 10);
	expect_stack(_metadata, &dump, bell.stack - 40 * KB, 40 * KB, 0);
}

/* Stop a scan after the first chunk of the stack. Returns the bytes so far. */
static size_t begin_dump(struct ring *scanner, struct perf_event_sideband *arg, struct actor *actor)
{
	struct __test_metadata *_metadata = scanner->test;

	put_to_sleep(actor, 40 * KB);
	while (log.nr_records < 2) {
		int ret = emit_to_log(_metadata, scanner->fd, arg, LARGEST_RECORD, &log);

		ASSERT_EQ(ret, 1);
	}
	dump_from_log(scanner, actor);
	ASSERT_EQ(dump.flags, PERF_USER_DATA_MORE);
	return dump.size;
}

/* It sleeps again at the same place, so only its switches tell that it has run. */
TEST_F(unfinished, thread_runs_in_between)
{
	size_t size = begin_dump(&self->scanner, &self->arg, self->sleeper);

	wake(self->sleeper);
	put_to_sleep(self->sleeper, 40 * KB);
	ASSERT_EQ(emit_to_log(_metadata, self->scanner.fd, &self->arg, MB, &log), 0);

	dump_from_log(&self->scanner, self->sleeper);
	expect_stack(_metadata, &dump, bell.stack - 40 * KB, size, PERF_USER_DATA_TRUNCATED);
}

TEST_F(unfinished, thread_exits_in_between)
{
	size_t size;

	self->arg = request(SYSTEM, 0, WAITS);
	size = begin_dump(&self->scanner, &self->arg, self->sleeper);
	kill_child(self->sleeper->pid);
	ASSERT_EQ(emit_to_log(_metadata, self->scanner.fd, &self->arg, MB, &log), 0);

	dump_from_log(&self->scanner, self->sleeper);
	EXPECT_EQ(dump.size, size);
	EXPECT_NE(dump.flags, 0);
}

TEST_F(unfinished, has_the_id_of_deferred_samples)
{
	struct perf_event_attr attr = ON_SYSCALL(readv, REGS_AND_STACK, KB);
	struct ring entries;

	ring_open_on(_metadata, &entries, attr, self->sleeper->tid, -1, RING_SIZE);
	put_to_sleep(self->sleeper, KB);
	ASSERT_EQ(scan(_metadata, self->scanner.fd, self->arg, &log), 0);

	dump_from_log(&self->scanner, self->sleeper);
	EXPECT_EQ(dump.id, expect_deferred_sample(&entries));
}

TEST_F(unfinished, each_thread_after_its_comm)
{
	struct perf_event_attr attr = inherited(counter_attr());
	struct status *previous = NULL;
	struct actor *threads[3];
	int fd;

	attr.comm = 1;
	fd = observe(_metadata, attr, 0, -1);
	for (int i = 0; i < 3; i++)
		threads[i] = thread_actor(_metadata);
	ASSERT_EQ(scan(_metadata, fd, request(PROCESS, 0, COMMS | WAITS), &log), 0);

	/* The caller is observed too, but it runs. */
	EXPECT_EQ(count_records(&log, PERF_RECORD_COMM, 0), 4);
	EXPECT_EQ(count_records(&log, PERF_RECORD_WAIT, 0), 3);
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(status_wait(_metadata, &log, threads[i]->tid)->call.wait.syscall,
			  SYS_read);
	for_each_status(&log) {
		if (s->header.type == PERF_RECORD_WAIT) {
			ASSERT_TRUE(previous && previous->header.type == PERF_RECORD_COMM);
			EXPECT_EQ(previous->comm.tid, sample_id(s)->tid);
		}
		previous = s;
	}
}

/* The spinner shares the caller's CPU, so it is preempted whenever the caller runs. */
TEST_F(unfinished, follows_the_event_of_the_thread)
{
	struct perf_event_attr attr = counter_attr();
	struct actor *actor = self->sleeper;
	int fd = self->scanner.fd;

	start_spinning(actor, spin);
	ASSERT_EQ(scan(_metadata, fd, self->arg, &log), 0);
	EXPECT_EQ(status_wait(_metadata, &log, actor->tid)->call.wait.state, PERF_WAIT_PREEMPTED);

	disable(_metadata, ring.fd);
	ASSERT_EQ(scan(_metadata, fd, self->arg, &log), 0);
	EXPECT_EQ(log.nr_records, 0);

	attr.config1 = PERF_OFF_CPU_ONLY_BLOCKED;
	observe(_metadata, attr, actor->tid, -1);
	ASSERT_EQ(scan(_metadata, fd, self->arg, &log), 0);
	EXPECT_EQ(log.nr_records, 0);

	stop_spinning(actor);
	settle(actor);
	ASSERT_EQ(scan(_metadata, fd, self->arg, &log), 0);
	EXPECT_EQ(status_wait(_metadata, &log, actor->tid)->call.wait.state, PERF_WAIT_SLEEP);
}

TEST_HARNESS_MAIN
