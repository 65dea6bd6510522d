/* SPDX-License-Identifier: GPL-2.0 */
/* Run PERF_EVENT_IOC_EMIT_SIDEBAND into a buffer or a ring, and parse every byte of the result. */
#ifndef SELFTESTS_PERF_EVENTS_SIDEBAND_H
#define SELFTESTS_PERF_EVENTS_SIDEBAND_H

#include <limits.h>
#include <pthread.h>

#include <linux/perf_off_cpu.h>
#include <linux/perf_sideband.h>

#include "task.h"

#define PAGE		(4 * KB)
#define THREAD		PERF_SIDEBAND_THREAD
#define PROCESS		PERF_SIDEBAND_PROCESS
#define SYSTEM		PERF_SIDEBAND_SYSTEM
#define FORKS		PERF_SIDEBAND_FORK
#define COMMS		PERF_SIDEBAND_COMM
#define MMAPS		PERF_SIDEBAND_MMAP
#define ALL_RECORDS	(FORKS | COMMS | MMAPS)

#define SAMPLE_ID	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | \
			 PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

struct sample_id {
	__u32 pid, tid;
	__u64 time, id, stream_id;
	__u32 cpu, reserved;
	__u64 identifier;
};

struct status {
	struct perf_event_header header;
	union {
		struct {
			__u32 pid, ppid, tid, ptid;
			__u64 time;
		} fork;
		struct {
			__u32 pid, tid;
			char name[];
		} comm;
		struct {
			__u32 pid, tid;
			__u64 nr;
			struct perf_ns_link_info links[];
		} ns;
		struct {
			__u32 pid, tid;
			__u64 start, len, pgoff;
			union {
				struct {
					__u32 maj, min;
					__u64 ino, generation;
				};
				struct {
					__u8 build_id_size, reserved[3], build_id[20];
				};
			};
			__u32 prot, flags;
			char name[];
		} map;
		struct perf_wait_call call;
		struct {
			__u64 id, type, flags;
			__u64 fields[];
		} user;
	};
};

/* The status-only records so far, and what other records were seen. */
struct log {
	int nr_records, nr_skipped, nr_calls, nr_live;
	size_t size;
	char data[16 * MB];
};

static inline struct status *next_status(struct log *log, struct status *status)
{
	char *next = status ? (char *)status + status->header.size : log->data;

	return next < log->data + log->size ? (struct status *)next : NULL;
}

/* Iterate over the records of @log, with "s" pointing to each. */
#define for_each_status(log)	for (struct status *s = NULL; (s = next_status(log, s));)

static inline struct sample_id *sample_id(struct status *status)
{
	return (struct sample_id *)((char *)status + status->header.size) - 1;
}

static inline void log_reset(struct log *log)
{
	memset(log, 0, offsetof(struct log, data));
}

/* A disabled event with every record but NAMESPACES, which takes privilege. */
static inline struct perf_event_attr status_attr(void)
{
	return (struct perf_event_attr) {
		.size		= sizeof(struct perf_event_attr),
		.type		= PERF_TYPE_SOFTWARE,
		.config		= PERF_COUNT_SW_DUMMY,
		.sample_type	= SAMPLE_ID,
		.read_format	= PERF_FORMAT_LOST,
		.disabled	= 1,
		.exclude_kernel	= 1,
		.sample_id_all	= 1,
		.comm		= 1,
		.mmap2		= 1,
		.mmap_data	= 1,
		.use_clockid	= 1,
		.clockid	= CLOCK_MONOTONIC,
	};
}

/* Returns what the ioctl does, or a negative errno. */
static inline int emit(int fd, struct perf_event_sideband *arg)
{
	int ret = ioctl(fd, PERF_EVENT_IOC_EMIT_SIDEBAND, arg);

	return ret < 0 ? -errno : ret;
}

static inline void need_ioctl(struct __test_metadata *_metadata, int fd)
{
	if (emit(fd, NULL) == -ENOTTY)
		SKIP(exit(KSFT_SKIP), "no PERF_EVENT_IOC_EMIT_SIDEBAND");
}

static inline int status_open(struct __test_metadata *_metadata, struct perf_event_attr attr)
{
	int fd = event_open(_metadata, &attr, 0, -1);

	need_ioctl(_metadata, fd);
	return fd;
}

static inline void status_ring_open(struct __test_metadata *_metadata, struct ring *ring,
				    struct perf_event_attr attr, pid_t pid, int cpu, size_t size)
{
	ring_open_on(_metadata, ring, attr, pid, cpu, size);
	need_ioctl(_metadata, ring->fd);
}

/* A string has to be followed by zeroes, and those by the sample_id. */
static inline bool ends_with_string(struct status *status, char *string)
{
	char *end = (char *)sample_id(status);
	size_t len = strnlen(string, end - string);

	return end - string == (len + 8) / 8 * 8 &&
	       !memcmp(string + len, "\0\0\0\0\0\0\0", end - string - len);
}

/* What holds for any wait, whether it is over or not. */
static inline bool plausible_wait(const struct perf_wait *wait)
{
	if (wait->state > PERF_WAIT_STOPPED || wait->cause > PERF_WAKE_IRQ ||
	    wait->flags & ~(PERF_WAIT_BEGAN_BEFORE | PERF_WAIT_KILLED) ||
	    (__s64)wait->length < 0 || wait->runnable > wait->length)
		return false;
	if (wait->state == PERF_WAIT_PREEMPTED &&
	    (wait->cause != PERF_WAKE_NONE || wait->runnable != wait->length))
		return false;

	return !wait->waker_pid == !wait->waker_tid &&
	       (!wait->waker_pid || wait->cause == PERF_WAKE_TASK);
}

static inline bool user_fields_add_up(struct status *s)
{
	__u64 *word = s->user.fields;

	if (s->user.type & ~(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER))
		return false;
	if (s->user.type & PERF_SAMPLE_REGS_USER)
		word += 2 + __builtin_popcountll(word[1]);
	if (s->user.type & PERF_SAMPLE_STACK_USER)
		word += 2 + (word[1] + 7) / 8;
	return (void *)word == sample_id(s);
}

static inline bool well_formed(struct status *s)
{
	struct sample_id *id = sample_id(s);

	if (s->header.size % 8 || s->header.size < 24 + sizeof(*id) || id->reserved)
		return false;

	/* These two name their task only in the sample_id. */
	if (s->header.type == PERF_RECORD_WAIT)
		return (void *)(&s->call + 1) == id && plausible_wait(&s->call.wait) &&
		       !s->call.reserved;
	if (s->header.type == PERF_RECORD_USER_DATA)
		return user_fields_add_up(s);

	if (id->pid != s->comm.pid)
		return false;

	switch (s->header.type) {
	case PERF_RECORD_FORK:
		return id->tid == s->fork.tid && (void *)(&s->fork + 1) == id;
	case PERF_RECORD_NAMESPACES:
		return id->tid == s->ns.tid && (void *)&s->ns.links[s->ns.nr] == id;
	case PERF_RECORD_COMM:
		return id->tid == s->comm.tid && ends_with_string(s, s->comm.name);
	case PERF_RECORD_MMAP:
		return id->tid == s->map.tid && ends_with_string(s, (char *)&s->map.maj);
	case PERF_RECORD_MMAP2:
		return id->tid == s->map.tid && ends_with_string(s, s->map.name);
	default:
		return false;
	}
}

/* Keep the record at the end of @log, if it is status-only. */
static inline void log_accept(struct __test_metadata *_metadata, struct log *log)
{
	struct status *status = (void *)log->data + log->size;

	if (!(status->header.misc & PERF_RECORD_MISC_STATUS_ONLY)) {
		ASSERT_GE(status->header.size, sizeof(status->header));
		log->nr_live++;
		return;
	}

	ASSERT_TRUE(well_formed(status))
		TH_LOG("record %d, of type %u", log->nr_records, status->header.type);
	log->size += status->header.size;
	log->nr_records++;
	ASSERT_LT(log->size, sizeof(log->data) - MB);
}

/* One call, into a buffer of @size bytes. */
static inline int emit_to_log(struct __test_metadata *_metadata, int fd,
			      struct perf_event_sideband *arg, size_t size, struct log *log)
{
	size_t start = log->size;
	int records = log->nr_records, ret;

	arg->buf = (uintptr_t)log->data + start;
	arg->buf_size = size;
	arg->written = 0;
	arg->nr_records = 0;
	arg->nr_skipped = 0;
	log->data[start + size] = 'x';
	ret = emit(fd, arg);

	ASSERT_EQ(log->data[start + size], 'x');
	ASSERT_LE(arg->written, size);
	ASSERT_TRUE(ret == 1 ? arg->written : !ret || !arg->written);
	while (log->size < start + arg->written && !log->nr_live)
		log_accept(_metadata, log);
	ASSERT_EQ(log->size, start + arg->written);
	ASSERT_EQ(log->nr_records - records, arg->nr_records);

	log->nr_skipped += arg->nr_skipped;
	log->nr_calls++;
	return ret;
}

/* One call that is given no more room than its first record takes. */
static inline int emit_one_record(struct __test_metadata *_metadata, int fd,
				  struct perf_event_sideband *arg, struct log *log)
{
	int ret = -EMSGSIZE;

	for (size_t size = 72; ret == -EMSGSIZE; size += 8)
		ret = emit_to_log(_metadata, fd, arg, size, log);
	return ret;
}

static inline struct perf_event_sideband request(__u32 scope, pid_t pid, __u32 records)
{
	return (struct perf_event_sideband){ .scope = scope, .pid = pid, .records = records };
}

/* Repeat the call until the scan is complete, into a fresh @log. */
static inline int scan(struct __test_metadata *_metadata, int fd, struct perf_event_sideband arg,
		       struct log *log)
{
	int ret;

	log_reset(log);
	do {
		ret = emit_to_log(_metadata, fd, &arg, 100 * KB, log);
	} while (ret == 1);
	return ret;
}

static inline void ring_copy(struct ring *ring, void *to, __u64 pos, size_t size)
{
	size_t offset = pos % ring->size, part = ring->size - offset;

	memcpy(to, ring->data + offset, size < part ? size : part);
	if (size > part)
		memcpy(to + part, ring->data, size - part);
}

static inline void ring_drain(struct ring *ring, struct log *log)
{
	__u64 head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	__u64 tail = ring->page->data_tail;

	while (tail < head) {
		struct perf_event_header *header = (void *)log->data + log->size;

		ring_copy(ring, header, tail, sizeof(*header));
		ring_copy(ring, header, tail, header->size);
		tail += header->size;
		log_accept(ring->test, log);
	}
	__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
}

static inline int scan_ring(struct ring *ring, struct perf_event_sideband arg, struct log *log)
{
	struct __test_metadata *_metadata = ring->test;
	int ret, records = 0;

	log_reset(log);
	do {
		ret = emit(ring->fd, &arg);
		records += arg.nr_records;
		log->nr_calls++;
		ring_drain(ring, log);
	} while (ret == 1 || ret == -ENOSPC);

	/* A writer that we interrupted publishes our records with its own. */
	for (int tries = 0; !ret && log->nr_records < records && tries < 1000; tries++) {
		usleep(1000);
		ring_drain(ring, log);
	}
	ASSERT_EQ(log->nr_records, records);
	return ret;
}

/* Expect the same records in both logs, ignoring their event ids and times. */
static inline void expect_same_records(struct __test_metadata *_metadata, struct log *log,
				       struct log *expected)
{
	ASSERT_EQ(log->size, expected->size);
	for_each_status(log) {
		size_t size = s->header.type == PERF_RECORD_FORK ? 24 :
			      s->header.size - sizeof(struct sample_id);

		ASSERT_EQ(memcmp(s, expected->data + ((char *)s - log->data), size), 0);
	}
}

static inline int count_records(struct log *log, __u32 type, pid_t tid)
{
	int count = 0;

	for_each_status(log)
		count += s->header.type == type && (!tid || sample_id(s)->tid == tid);
	return count;
}

/* The last record for the mapping that holds @addr. */
static inline struct status *find_map(struct log *log, const void *addr)
{
	struct status *found = NULL;

	for_each_status(log) {
		if (s->header.type == PERF_RECORD_MMAP2 &&
		    (uintptr_t)addr - s->map.start < s->map.len)
			found = s;
	}
	return found;
}

/* Map @nr pages with alternating protections, so that each is a separate mapping. */
static inline char *make_mappings(struct __test_metadata *_metadata, int nr)
{
	char *start = mmap(NULL, (nr + 2) * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ASSERT_NE(start, MAP_FAILED);
	for (int i = 1; i <= nr; i += 2) {
		ASSERT_EQ(mprotect(start + i * PAGE, PAGE, PROT_READ), 0)
			TH_LOG("see vm.max_map_count");
	}
	return start + PAGE;
}

static inline void *sleep_for_ever(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

/* Without a guard page each, their stacks merge. */
static inline pthread_t start_thread(struct __test_metadata *_metadata, void *(*run)(void *),
				     void *arg)
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 64 * KB);
	pthread_attr_setguardsize(&attr, 0);
	ASSERT_EQ(pthread_create(&thread, &attr, run, arg), 0);
	return thread;
}

/* A stopped copy of the caller, with the given number of extra threads. */
static inline pid_t fork_with_threads(struct __test_metadata *_metadata, int threads)
{
	pid_t pid = fork_stopped(_metadata);

	if (!pid) {
		while (threads--)
			start_thread(_metadata, sleep_for_ever, NULL);
		raise(SIGSTOP);
		_exit(0);
	}

	start_child(pid);
	ASSERT_EQ(waitpid(pid, NULL, WUNTRACED), pid);
	return pid;
}

static inline void become_user(struct __test_metadata *_metadata, uid_t id)
{
	if (setresgid(id, id, id) || setresuid(id, id, id))
		SKIP(exit(KSFT_SKIP), "needs root");
	ASSERT_EQ(prctl(PR_SET_DUMPABLE, 1), 0);
}

static inline void become_nobody(struct __test_metadata *_metadata)
{
	become_user(_metadata, NOBODY);
}

#endif /* SELFTESTS_PERF_EVENTS_SIDEBAND_H */
