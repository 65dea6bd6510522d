// SPDX-License-Identifier: GPL-2.0
/*
 * The sideband ioctl, deferred user data and off-CPU events at once, against
 * tasks that do all they can to get in the way. PERF_TEST_SECONDS is how long
 * each variant runs.
 */
#define _GNU_SOURCE

#include <sys/time.h>
#include <time.h>

#include "storm.h"

#define NR_RINGS	6
#define NR_STABLE	200
#define TABLE_SIZE	(2 * MB)
#define CGROUPS		"/sys/fs/cgroup/"
#define OUR_CGROUP	CGROUPS "perf_events_stress"

/* What each ring has received for each kernel entry. */
static struct entry {
	__u64 id;
	__u32 tid;
	__u8 ring;
	bool has_sample, has_record;
} table[TABLE_SIZE];

static struct log log;
static long nr_entries, nr_waits, nr_unfinished;

static void storm_of_mappings(void)
{
	size_t size = (1 + below(16)) * PAGE;
	char *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memset(map, 1, size);
	mprotect(map + below(size / PAGE) * PAGE, PAGE, PROT_READ);
	munmap(map, size);
}

static void on_alarm(int signal)
{
	usleep(100);
}

static void storm_of_signals(void)
{
	struct itimerval soon = { .it_value.tv_usec = 1 + below(500) };

	signal(SIGALRM, on_alarm);
	setitimer(ITIMER_REAL, &soon, NULL);
	usleep(1000);
}

/* With swap on, the dump has to bring the pages back. */
static void storm_of_swapping(void)
{
	size_t size = (1 + below(24)) * PAGE;
	char *array = alloca(size + PAGE);

	array += -(uintptr_t)array % PAGE;
	memset(array, 1, size);
	madvise(array, size, MADV_PAGEOUT);
	usleep(1000);
}

static void storm_of_moves(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(below(2), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	write_text(one_in(2) ? OUR_CGROUP "/cgroup.procs" : CGROUPS "cgroup.procs", "0");
	usleep(1000);
}

/* Tasks get more observers, and lose them while they fork, exec and exit. */
static void storm_of_observers(void)
{
	struct perf_event_attr attr = inherited(one_in(2) ? counter_attr() : wait_attr(MSEC));
	int fd;

	attr.disabled = one_in(4);
	attr.enable_on_exec = attr.disabled;
	fd = syscall(SYS_perf_event_open, &attr, one_in(2) ? 0 : getpgrp(), (int)below(3) - 1, -1,
		     PERF_FLAG_FD_CLOEXEC);
	storm_of_tasks();
	close(fd);
}

static void (* const storms[])(void) = {
	storm_of_tasks, storm_of_mappings, storm_of_signals, storm_of_swapping, storm_of_moves,
	storm_of_observers,
};

/* It is a worker itself, so that the ioctl finds stable mappings among changing ones. */
static void start_workers(void)
{
	int worker = 0;

	while (worker < 3 && !fork())
		worker++;

	seed_random(worker);
	for (;;)
		storms[below(ARRAY_SIZE(storms))]();
}

static struct entry *entry_of(int ring, __u32 tid, __u64 id)
{
	size_t slot = (id * 0x9e3779b97f4a7c15ULL >> 40) + tid + ring;

	for (;; slot++) {
		struct entry *entry = &table[slot % TABLE_SIZE];

		if (!entry->id) {
			*entry = (struct entry){ .id = id, .tid = tid, .ring = ring };
			nr_entries++;
		}
		if (entry->id == id && entry->tid == tid && entry->ring == ring)
			return entry;
	}
}

/* The chunks of different tasks interleave, so each is checked by itself. */
static void take_user_data(struct ring *ring, int index, struct record *record)
{
	struct __test_metadata *_metadata = ring->test;
	__u64 *word = record->body + 3, type = record->body[1];

	if (type & PERF_SAMPLE_CALLCHAIN) {
		ASSERT_LE(word[0], PERF_USER_DATA_MAX_FRAMES);
		word += 1 + word[0];
	}
	if (type & PERF_SAMPLE_REGS_USER)
		word += 2 + NR_REGS;

	ASSERT_TRUE(type == (word[0] ? PERF_SAMPLE_STACK_USER : ALL_USER_DATA));
	ASSERT_LE(word[1], 32 * KB);
	word += 2 + (word[1] + 7) / 8;
	ASSERT_EQ((char *)(word + 2) - (char *)record, record->header.size);

	entry_of(index, ((__u32 *)word)[1], record->body[0])->has_record = true;
}

static void drain(struct ring *ring, int index)
{
	__u64 head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	struct __test_metadata *_metadata = ring->test;
	static struct record record;

	while (ring->page->data_tail < head && ring_next(ring, &record)) {
		if (record.header.type == PERF_RECORD_USER_DATA) {
			take_user_data(ring, index, &record);
		} else if (record.header.type == PERF_RECORD_SAMPLE) {
			__u64 id = VALUE(&record, USER_DATA_ID);

			if (id)
				entry_of(index, sample_tid(&record), id)->has_sample = true;
		} else if (record.header.type == PERF_RECORD_WAIT) {
			ASSERT_TRUE(plausible_wait((struct perf_wait *)record.body));
			nr_waits++;
		} else {
			ASSERT_EQ(record.header.type, PERF_RECORD_LOST);
		}
	}
	ASSERT_EQ(ring->page->data_tail, head);
}

FIXTURE(stress) {
	pid_t workers;
	bool took_cpu;
};

FIXTURE_VARIANT(stress) {
	size_t ring_size;
	bool hotplug;
};

FIXTURE_VARIANT_ADD(stress, large_rings) { .ring_size = 16 * MB };
FIXTURE_VARIANT_ADD(stress, tiny_rings) { .ring_size = 2 * PAGE };
FIXTURE_VARIANT_ADD(stress, hotplug) { .ring_size = 16 * MB, .hotplug = true };

FIXTURE_SETUP(stress)
{
	if (getuid() || read_number(CPU1_ONLINE) != 1)
		SKIP(return, "needs root, and CPU 1");
	need_off_cpu(_metadata);
	mkdir(OUR_CGROUP, 0755);
}

FIXTURE_TEARDOWN_PARENT(stress)
{
	if (self->workers)
		kill(-self->workers, SIGKILL);
	if (self->took_cpu)
		write_text(CPU1_ONLINE, "1");
	rmdir(OUR_CGROUP);
}

static void expect_stable_mappings(struct __test_metadata *_metadata, pid_t pid, char *stable)
{
	bool seen[NR_STABLE] = {};

	for_each_status(&log) {
		if (s->header.type != PERF_RECORD_MMAP2 || s->map.pid != pid)
			continue;
		for (int i = 0; i < NR_STABLE; i++)
			seen[i] |= (uintptr_t)stable + i * PAGE - s->map.start < s->map.len;
	}
	ASSERT_EQ(memchr(seen, false, sizeof(seen)), NULL);
}

/* The event is gone before most of the tasks that it has sampled have left the kernel. */
static void sample_briefly(struct __test_metadata *_metadata, struct perf_event_attr attr)
{
	struct ring ring;

	attr.inherit = 0;
	ring_open_on(_metadata, &ring, attr, -1, 0, 4 * PAGE);
	usleep(below(3000));
	ring_close(&ring);
}

/* One of the workers' tasks that the last scan has found. It may be gone by now. */
static pid_t some_task(pid_t workers)
{
	pid_t tid = workers;
	int found = 0;

	for_each_status(&log) {
		if (s->header.type == PERF_RECORD_FORK && getpgid(s->fork.pid) == workers &&
		    one_in(++found))
			tid = s->fork.tid;
	}
	return tid;
}

/* Replace one of @fds with a new off-CPU event, and use them all. */
static void meddle(struct __test_metadata *_metadata, int *fds, int nr, pid_t workers)
{
	struct perf_event_attr attr = one_in(2) ? counter_attr() : wait_attr(MSEC);
	int *fd = &fds[below(nr)];

	attr.inherit = one_in(2);
	attr.disabled = one_in(2);
	close(*fd);
	*fd = syscall(SYS_perf_event_open, &attr, some_task(workers), (int)below(2) - 1, -1, 0);
	ASSERT_TRUE(*fd >= 0 || errno == ESRCH)
		TH_LOG("%s", strerror(errno));

	for (int i = 0; i < 4 * nr; i++) {
		if (fds[i % nr] >= 0)
			use_at_random(_metadata, fds[i % nr]);
	}
}

TEST_F_TIMEOUT(stress, invariants_hold, 3600)
{
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 128 * KB);
	time_t end = time(NULL) + knob("PERF_TEST_SECONDS", 3);
	char *stable = make_mappings(_metadata, NR_STABLE);
	long rounds = 0, missing[NR_RINGS] = {}, lost = 0;
	int fds[] = { -1, -1, -1, -1 }, counter;
	struct ring rings[NR_RINGS], status;
	__u64 count = 0;
	pid_t leader;

	seed_random(100);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	leader = fork_stopped(_metadata);
	if (!leader)
		start_workers();
	self->workers = leader;
	ASSERT_EQ(setpgid(leader, leader), 0);

	attr.disabled = 0;
	attr.inherit = 1;
	for (int i = 0; i < NR_RINGS; i++) {
		struct perf_event_attr each = attr;

		if (i < 2) {
			each.sample_period = 7;
		} else if (i < 4) {
			each.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
		} else {
			each.config = PERF_COUNT_SW_OFF_CPU;
			each.config1 = PERF_OFF_CPU_RECORD_WAITS;
			each.sample_period = MSEC;
		}
		ring_open_on(_metadata, &rings[i], each, self->workers, i % 2, variant->ring_size);
	}
	attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	counter = observe(_metadata, inherited(with_stack(counter_attr(), 32 * KB)), leader, -1);
	status_ring_open(_metadata, &status, status_attr(), -1, 0, 2 * PAGE);
	start_child(self->workers);

	while ((time(NULL) <= end || rounds < 4) && nr_entries < TABLE_SIZE / 2) {
		struct perf_event_sideband all = request(SYSTEM, 0, ALL_RECORDS);
		__u64 last_count = count;

		ASSERT_EQ(rounds++ % 2 ? scan(_metadata, status.fd, all, &log) :
					 scan_ring(&status, all, &log), 0);
		expect_stable_mappings(_metadata, self->workers, stable);
		sample_briefly(_metadata, attr);

		meddle(_metadata, fds, ARRAY_SIZE(fds), leader);
		ASSERT_EQ(scan(_metadata, counter, request(SYSTEM, 0, WAITS), &log), 0);
		nr_unfinished += count_records(&log, PERF_RECORD_WAIT, 0);
		count = count_of(_metadata, counter);
		ASSERT_GE(count, last_count);

		if (variant->hotplug) {
			self->took_cpu = true;
			ASSERT_TRUE(write_text(CPU1_ONLINE, rounds % 2 ? "0" : "1"));
		}
		for (int i = 0; i < NR_RINGS; i++)
			drain(&rings[i], i);
	}

	kill(-self->workers, SIGKILL);
	while (wait(NULL) > 0)
		;
	self->workers = 0;
	for (int i = 0; i < NR_RINGS; i++)
		drain(&rings[i], i);

	for (struct entry *entry = table; entry < table + TABLE_SIZE; entry++) {
		ASSERT_TRUE(entry->has_sample || !entry->has_record);
		missing[entry->ring] += entry->has_sample && !entry->has_record;
	}
	for (int i = 0; i < NR_RINGS; i++) {
		EXPECT_LE(missing[i], lost_records(&rings[i]));
		lost += lost_records(&rings[i]);
	}

	TH_LOG("%ld scans, %ld kernel entries, %ld lost records", rounds, nr_entries, lost);
	TH_LOG("%ld waits, %ld unfinished", nr_waits, nr_unfinished);
	EXPECT_GT(nr_entries, 0);
	EXPECT_GT(nr_waits, 0);
	EXPECT_GT(nr_unfinished, 0);
	EXPECT_GT(count, 0);
}

TEST_HARNESS_MAIN
