/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Off-CPU events, a strict reader for their waits, and tasks that wait on demand.
 *
 * An emulated CPU can stall at any time, so no wait has a known length. Tests
 * bound it by reading the clock both inside and around it.
 */
#ifndef SELFTESTS_PERF_EVENTS_OFF_CPU_H
#define SELFTESTS_PERF_EVENTS_OFF_CPU_H

#include <sys/resource.h>
#include <sys/uio.h>
#include <time.h>

#include "sideband.h"
#include "user_data.h"

#define MSEC		1000000ULL
#define SEC		(1000 * MSEC)
#define WAITS		PERF_SIDEBAND_WAIT
#define REGS_AND_STACK	(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
#define KNOWN_STACK	(128 * KB)

#define EXPECT_BETWEEN(value, low, high) do {	\
	__u64 __value = (value);		\
						\
	EXPECT_GE(__value, low);		\
	EXPECT_LE(__value, high);		\
} while (0)

static inline __u64 now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SEC + time.tv_nsec;
}

static inline void spin_for(__u64 length)
{
	__u64 end = now() + length;

	while (now() < end)
		;
}

static inline struct rusage thread_usage(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage;
}

/* After a stall the timer may have expired before the task could leave its CPU. */
static inline void nap(__u64 length)
{
	struct timespec time = { .tv_sec = length / SEC, .tv_nsec = length % SEC };
	long sleeps;

	do {
		sleeps = thread_usage().ru_nvcsw;
		syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0L, &time, NULL, 0L, 0L);
	} while (thread_usage().ru_nvcsw == sleeps);
}

/* Another task has to be spinning on this CPU. */
static inline void give_way(void)
{
	long preemptions = thread_usage().ru_nivcsw;

	while (thread_usage().ru_nivcsw == preemptions)
		sched_yield();
}

/* How often @tid has left its CPU. */
static inline long switches_of(pid_t tid)
{
	long switches = 0, number;
	char line[256];
	FILE *file;

	snprintf(line, sizeof(line), "/proc/%d/status", tid);
	file = fopen(line, "r");
	while (fgets(line, sizeof(line), file)) {
		if (strstr(line, "ctxt_switches") && sscanf(line, "%*s %ld", &number) == 1)
			switches += number;
	}
	fclose(file);
	return switches;
}

static inline void pin(struct __test_metadata *_metadata, pid_t tid, int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(tid, sizeof(set), &set))
		SKIP(exit(KSFT_SKIP), "needs CPU %d", cpu);
}

static inline bool is_kernel_address(__u64 word)
{
	/* Above this range are error numbers, masks and the markers of a callchain. */
	return word >> 52 == 0xfff && word < -16ULL * MB;
}

/* A disabled event that only counts. */
static inline struct perf_event_attr counter_attr(void)
{
	return (struct perf_event_attr) {
		.size		= sizeof(struct perf_event_attr),
		.type		= PERF_TYPE_SOFTWARE,
		.config		= PERF_COUNT_SW_OFF_CPU,
		.sample_type	= SAMPLE_ID,
		.disabled	= 1,
		.exclude_kernel	= 1,
		.sample_id_all	= 1,
		.use_clockid	= 1,
		.clockid	= CLOCK_MONOTONIC,
	};
}

/* A disabled event for collect(). With a @period of 0 it takes no samples. */
static inline struct perf_event_attr wait_attr(__u64 period)
{
	struct perf_event_attr attr = counter_attr();

	attr.config1 = PERF_OFF_CPU_RECORD_WAITS;
	attr.sample_period = period;
	attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW |
			    PERF_SAMPLE_WEIGHT;
	return attr;
}

static inline struct perf_event_attr inherited(struct perf_event_attr attr)
{
	attr.inherit = 1;
	return attr;
}

static inline struct perf_event_attr with_stack(struct perf_event_attr attr, __u32 size)
{
	attr.sample_type |= REGS_AND_STACK;
	attr.sample_regs_user = REG_MASK;
	attr.sample_stack_user = size;
	return attr;
}

static inline struct perf_event_attr with_deferred_stack(struct perf_event_attr attr, __u32 size)
{
	attr.sample_type |= PERF_SAMPLE_USER_DATA_ID;
	attr.user_data = 1;
	return with_stack(attr, size);
}

/* Returns the errno of perf_event_open(), or 0. */
static inline int try_open(struct perf_event_attr attr, pid_t pid, int cpu, unsigned long flags)
{
	int fd = syscall(SYS_perf_event_open, &attr, pid, cpu, -1, flags);

	return fd < 0 ? errno : close(fd);
}

static inline void need_off_cpu(struct __test_metadata *_metadata)
{
	if (try_open(counter_attr(), 0, -1, 0) == ENOENT)
		SKIP(exit(KSFT_SKIP), "no PERF_COUNT_SW_OFF_CPU");
}

static inline void enable(struct __test_metadata *_metadata, int fd)
{
	ASSERT_EQ(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0), 0);
}

static inline void disable(struct __test_metadata *_metadata, int fd)
{
	ASSERT_EQ(ioctl(fd, PERF_EVENT_IOC_DISABLE, 0), 0);
}

static inline void set_period(struct __test_metadata *_metadata, int fd, __u64 period)
{
	ASSERT_EQ(ioctl(fd, PERF_EVENT_IOC_PERIOD, &period), 0);
}

static inline __u64 count_of(struct __test_metadata *_metadata, int fd)
{
	__u64 values[4];

	ASSERT_GT(read(fd, values, sizeof(values)), 0);
	return values[0];
}

static inline int observe(struct __test_metadata *_metadata, struct perf_event_attr attr,
			  pid_t tid, int cpu)
{
	int fd = event_open(_metadata, &attr, tid, cpu);

	enable(_metadata, fd);
	return fd;
}

/* The event is enabled only once it has its ring, so that no wait lacks its record. */
static inline void watch(struct __test_metadata *_metadata, struct ring *ring,
			 struct perf_event_attr attr, pid_t tid, int cpu)
{
	ring_open_on(_metadata, ring, attr, tid, cpu, getuid() ? RING_SIZE : 2 * MB);
	enable(_metadata, ring->fd);
}

/* Like ring_read(), but the event may be writing meanwhile. */
static inline bool ring_next(struct ring *ring, struct record *record)
{
	__u64 head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	struct __test_metadata *_metadata = ring->test;
	__u64 tail = ring->page->data_tail;

	if (tail == head)
		return false;

	ring_copy(ring, record, tail, sizeof(record->header));
	ASSERT_GE(record->header.size, sizeof(record->header));
	ASSERT_LE(tail + record->header.size, head);
	ring_copy(ring, record, tail, record->header.size);
	__atomic_store_n(&ring->page->data_tail, tail + record->header.size, __ATOMIC_RELEASE);

	if (record->header.type == PERF_RECORD_SAMPLE)
		parse_sample(ring, record);
	return true;
}

static inline bool next_sample(struct ring *ring, struct record *record)
{
	while (ring_next(ring, record)) {
		if (record->header.type == PERF_RECORD_SAMPLE)
			return true;
	}
	return false;
}

/* Empty @ring, and count its samples of @tid. */
static inline int samples_of(struct ring *ring, pid_t tid)
{
	static struct record record;
	int samples = 0;

	while (next_sample(ring, &record))
		samples += sample_tid(&record) == tid;
	return samples;
}

/* The raw data follows a 32-bit size, so it is not aligned. */
static inline struct perf_wait_call call_of(struct __test_metadata *_metadata,
					    struct record *sample)
{
	__u32 *raw = (__u32 *)FIELD(sample, RAW).word;
	struct perf_wait_call call;

	ASSERT_GE(raw[0], sizeof(call));
	memcpy(&call, raw + 1, sizeof(call));
	ASSERT_TRUE(plausible_wait(&call.wait));
	ASSERT_EQ(call.reserved, 0);
	return call;
}

/* A PERF_RECORD_WAIT, with its sample if that has a period. */
struct seen {
	struct perf_wait wait;
	__u32 pid, tid, cpu;
	__u64 start, end;
	struct {
		__u64 period, weight, ip, time, user_data_id;
		__u32 tid, misc;
		struct perf_wait_call call;
	} sample;
};

/* What the last collect() has found. */
static struct {
	int nr, nr_samples;
	__u64 length, periods;
	struct seen seen[32 * KB];
	/* The deferred user data of a sleep in await_bell(). */
	struct dump dump;
} waits;

/* Iterate over the collected waits, with "w" pointing to each. */
#define for_each_wait()	for (struct seen *w = waits.seen; w < waits.seen + waits.nr; w++)

static inline void take_sample(struct ring *ring, struct record *record, struct seen *next)
{
	struct __test_metadata *_metadata = ring->test;

	ASSERT_EQ(next->sample.period, 0)
		TH_LOG("two samples without a record between them");
	next->sample.period = VALUE(record, PERIOD);
	next->sample.weight = VALUE(record, WEIGHT);
	next->sample.ip = VALUE(record, IP);
	next->sample.time = VALUE(record, TIME);
	next->sample.tid = sample_tid(record);
	next->sample.misc = record->header.misc;
	next->sample.call = call_of(_metadata, record);
	if (ring->attr.user_data)
		next->sample.user_data_id = VALUE(record, USER_DATA_ID);
	ASSERT_NE(next->sample.period, 0);
}

static inline void take_wait(struct ring *ring, struct record *record, struct seen *next)
{
	struct sample_id *id = sample_id((struct status *)record);
	struct __test_metadata *_metadata = ring->test;

	ASSERT_EQ(record->header.size, sizeof(record->header) + sizeof(next->wait) + sizeof(*id));
	ASSERT_FALSE(record->header.misc & PERF_RECORD_MISC_STATUS_ONLY);
	ASSERT_TRUE(id->id == ring->id && id->identifier == ring->id && !id->reserved);
	memcpy(&next->wait, record->body, sizeof(next->wait));
	ASSERT_TRUE(plausible_wait(&next->wait))
		TH_LOG("state %u, cause %u, waker %u, runnable for %llu of %llu", next->wait.state,
		       next->wait.cause, next->wait.waker_tid, next->wait.runnable,
		       next->wait.length);
	next->pid = id->pid;
	next->tid = id->tid;
	next->cpu = id->cpu;
	next->start = id->time - next->wait.length;
	next->end = id->time;

	if (next->sample.period) {
		ASSERT_EQ(next->sample.tid, next->tid);
		ASSERT_EQ(next->sample.time, next->end);
		ASSERT_EQ(next->sample.weight, next->wait.length);
		ASSERT_EQ(memcmp(&next->sample.call.wait, &next->wait, sizeof(next->wait)), 0);
		waits.nr_samples++;
	}
	waits.length += next->wait.length;
	waits.periods += next->sample.period;
	ASSERT_LT(waits.nr, ARRAY_SIZE(waits.seen));
	waits.seen[waits.nr++] = *next;
	memset(next, 0, sizeof(*next));
}

/* Replace the collected waits with those that are now in @ring. */
static inline void collect(struct ring *ring)
{
	struct __test_metadata *_metadata = ring->test;
	static struct record record;
	struct seen next = {};
	__u64 bell_id = 0;

	memset(&waits, 0, offsetof(typeof(waits), seen));
	while (ring_next(ring, &record)) {
		if (record.header.type == PERF_RECORD_SAMPLE) {
			take_sample(ring, &record, &next);
			if (next.sample.call.wait.syscall == SYS_readv)
				bell_id = next.sample.user_data_id;
		} else if (record.header.type == PERF_RECORD_USER_DATA) {
			if (record.body[0] == bell_id)
				dump_add_body(ring, &waits.dump, record.body);
		} else {
			ASSERT_EQ(record.header.type, PERF_RECORD_WAIT);
			take_wait(ring, &record, &next);
		}
	}
	ASSERT_EQ(next.sample.period, 0)
		TH_LOG("a sample without a record");
}

static inline bool is_wait(struct seen *seen, pid_t tid, int syscall, int state)
{
	return seen->tid == tid && seen->wait.syscall == syscall && seen->wait.state == state;
}

/* A task may also be preempted or take a page fault at any time, so select its wait. */
static inline struct seen *the_wait(struct __test_metadata *_metadata, pid_t tid, int syscall,
				    int state)
{
	struct seen *found = NULL;
	int matches = 0;

	for_each_wait() {
		if (is_wait(w, tid, syscall, state)) {
			found = w;
			matches++;
		}
	}
	ASSERT_EQ(matches, 1) {
		for_each_wait()
			TH_LOG("tid %u, call %d, state %u", w->tid, w->wait.syscall, w->wait.state);
	}
	return found;
}

/* A process or thread that sleeps in read() until it is given a job. */
struct actor {
	struct __test_metadata *test;
	pid_t pid, tid;
	int orders[2];
	void (*job)(struct actor *actor);
	long arg;
	bool busy, spinning;
	/* Before and after its last job. */
	__u64 before, after;
	/* When it was known to be asleep, and before and after the bell was rung for it. */
	__u64 asleep, ringing, rung;
	/* Where await_bell() has returned to. */
	__u64 ip;
};

static inline void *act(void *arg)
{
	struct actor *actor = arg;
	char byte;

	while (read(actor->orders[0], &byte, 1) == 1) {
		actor->before = now();
		actor->job(actor);
		actor->after = now();
		__atomic_store_n(&actor->busy, false, __ATOMIC_RELEASE);
	}
	return NULL;
}

static inline void tell(struct actor *actor, void (*job)(struct actor *), long arg)
{
	struct __test_metadata *_metadata = actor->test;

	actor->job = job;
	actor->arg = arg;
	actor->busy = true;
	ASSERT_EQ(write(actor->orders[1], "", 1), 1);
}

static inline void wait_for_job(struct actor *actor)
{
	while (__atomic_load_n(&actor->busy, __ATOMIC_ACQUIRE))
		usleep(1000);
}

static inline void run(struct actor *actor, void (*job)(struct actor *), long arg)
{
	tell(actor, job, arg);
	wait_for_job(actor);
}

/* After this the actor writes no record until its next job. It must be the caller's own. */
static inline void settle(struct actor *actor)
{
	wait_for_job(actor);
	wait_for_sleep(actor->tid, SYS_read);
}

static inline struct actor *new_actor(struct __test_metadata *_metadata)
{
	struct actor *actor = mmap(NULL, sizeof(*actor), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	ASSERT_NE(actor, MAP_FAILED);
	ASSERT_EQ(pipe(actor->orders), 0);
	actor->test = _metadata;
	return actor;
}

/* If the test may not kill it, it ends when its pipe is closed. */
static inline struct actor *process_actor(struct __test_metadata *_metadata)
{
	struct actor *actor = new_actor(_metadata);
	pid_t pid = fork();

	ASSERT_GE(pid, 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(actor->orders[1]);
		act(actor);
		_exit(0);
	}

	actor->pid = pid;
	actor->tid = pid;
	settle(actor);
	return actor;
}

static inline void note_ids(struct actor *actor)
{
	actor->pid = getpid();
	actor->tid = syscall(SYS_gettid);
}

static inline struct actor *thread_actor(struct __test_metadata *_metadata)
{
	struct actor *actor = new_actor(_metadata);
	pthread_t thread;

	ASSERT_EQ(pthread_create(&thread, NULL, act, actor), 0);
	run(actor, note_ids, 0);
	settle(actor);
	return actor;
}

static inline void take_naps(struct actor *actor)
{
	for (long i = 0; i < actor->arg; i++)
		nap(MSEC);
}

/* This makes no system call. */
static inline void spin(struct actor *actor)
{
	__atomic_store_n(&actor->spinning, true, __ATOMIC_RELEASE);
	while (__atomic_load_n(&actor->spinning, __ATOMIC_ACQUIRE))
		;
}

/* @job sets actor->spinning, and goes on until that is cleared. */
static inline void start_spinning(struct actor *actor, void (*job)(struct actor *))
{
	tell(actor, job, 0);
	while (!__atomic_load_n(&actor->spinning, __ATOMIC_ACQUIRE))
		usleep(1000);
}

static inline void stop_spinning(struct actor *actor)
{
	__atomic_store_n(&actor->spinning, false, __ATOMIC_RELEASE);
	wait_for_job(actor);
}

/* A pipe to sleep on. Nothing else uses readv(), which sets those sleeps apart. */
static struct {
	int fds[2];
	char byte;
	struct iovec iov;
	/* The end of KNOWN_STACK bytes of pattern. */
	char *stack;
} bell;

/* Call this before any actor is started. */
static inline void setup_off_cpu(struct __test_metadata *_metadata)
{
	need_off_cpu(_metadata);
	ASSERT_EQ(pipe(bell.fds), 0);
	bell.iov = (struct iovec){ .iov_base = &bell.byte, .iov_len = 1 };
	bell.stack = make_stack(_metadata, KNOWN_STACK, MAP_PRIVATE);
}

/* Sleep with actor->arg bytes of the known stack in use. */
static inline void await_bell(struct actor *actor)
{
	syscall_on(bell.stack - actor->arg, NULL, SYS_readv, bell.fds[0], (long)&bell.iov, 1);
	actor->ip = syscall_ip;
}

static inline void ring_bell(struct actor *actor)
{
	struct __test_metadata *_metadata = actor->test;

	ASSERT_EQ(write(bell.fds[1], "", 1), 1);
}

static inline void put_to_sleep(struct actor *actor, size_t stack_size)
{
	tell(actor, await_bell, stack_size);
	wait_for_sleep(actor->tid, SYS_readv);
	actor->asleep = now();
}

static inline void wake(struct actor *actor)
{
	actor->ringing = now();
	ring_bell(actor);
	actor->rung = now();
	settle(actor);
}

/* Make @actor sleep once, for at least @length. */
static inline void hold(struct actor *actor, __u64 length)
{
	put_to_sleep(actor, KB);
	nap(length);
	wake(actor);
}

static inline struct seen *bell_wait(struct actor *actor)
{
	return the_wait(actor->test, actor->tid, SYS_readv, PERF_WAIT_SLEEP);
}

/* The only unfinished wait of @tid in @log. */
static inline struct status *status_wait(struct __test_metadata *_metadata, struct log *log,
					 pid_t tid)
{
	ASSERT_EQ(count_records(log, PERF_RECORD_WAIT, tid), 1);
	for_each_status(log) {
		if (s->header.type == PERF_RECORD_WAIT && sample_id(s)->tid == tid)
			return s;
	}
	return NULL;
}

#endif /* SELFTESTS_PERF_EVENTS_OFF_CPU_H */
