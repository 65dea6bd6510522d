// SPDX-License-Identifier: GPL-2.0
/* PERF_EVENT_IOC_EMIT_SIDEBAND: its argument, and what its records say. */
#define _GNU_SOURCE

#include "sideband.h"

static struct log log, other;
static char buffer[64 * KB];

static struct perf_event_sideband own_name(void)
{
	return (struct perf_event_sideband){
		.records = COMMS, .buf = (uintptr_t)buffer, .buf_size = sizeof(buffer),
	};
}

#define EXPECT_EMIT(change, result)				\
	do {							\
		struct perf_event_sideband arg = own_name();	\
								\
		change;						\
		EXPECT_EQ(emit(fd, &arg), result)		\
			TH_LOG("with %s", #change);		\
	} while (0)

TEST(bad_arguments)
{
	int fd = status_open(_metadata, status_attr());

	EXPECT_EMIT((void)arg, 0);
	EXPECT_EMIT(arg.scope = SYSTEM + 1, -EINVAL);
	EXPECT_EMIT(arg.pid = -1, -EINVAL);
	EXPECT_EMIT((arg.scope = SYSTEM, arg.pid = 1), -EINVAL);
	EXPECT_EMIT(arg.records = 0, -EINVAL);
	EXPECT_EMIT(arg.records = MMAPS << 1, -EINVAL);
	EXPECT_EMIT(arg.records = PERF_SIDEBAND_NAMESPACES, -EINVAL);
	EXPECT_EMIT(arg.flags = PERF_SIDEBAND_BUILD_ID_IO << 1, -EINVAL);
	EXPECT_EMIT(arg.buf = 0, -EINVAL);
	EXPECT_EMIT(arg.buf_size = 0, -EINVAL);
	EXPECT_EMIT((arg.buf = 0, arg.buf_size = 0), -EINVAL);
	EXPECT_EMIT(memset(arg.cursor, 0xff, sizeof(arg.cursor)), -EINVAL);
	EXPECT_EMIT(arg.buf = 8, -EFAULT);
	EXPECT_EMIT(arg.buf_size = 8, -EMSGSIZE);
	EXPECT_EMIT(arg.pid = INT_MAX, -ESRCH);
	EXPECT_EQ(emit(fd, NULL), -EFAULT);
}

TEST(records_must_be_enabled)
{
	struct perf_event_attr attr = status_attr();
	int fd;

	attr.comm = 0;
	attr.mmap2 = 0;
	attr.mmap_data = 0;
	fd = status_open(_metadata, attr);
	EXPECT_EMIT(arg.records = FORKS, -EINVAL);

	attr.task = 1;
	fd = status_open(_metadata, attr);
	EXPECT_EMIT(arg.records = FORKS, 0);
	EXPECT_EMIT(arg.records = COMMS, -EINVAL);
	EXPECT_EMIT(arg.records = MMAPS, -EINVAL);
}

static int emit_with_size(int fd, void *arg, size_t size)
{
	return ioctl(fd, _IOC(_IOC_READ | _IOC_WRITE, '$', 12, size), arg) < 0 ? -errno : 0;
}

TEST(argument_can_grow)
{
	struct { struct perf_event_sideband arg; __u64 more; } larger = { own_name(), 1 };
	int fd = status_open(_metadata, status_attr());

	EXPECT_EQ(sizeof(larger.arg), PERF_SIDEBAND_SIZE_VER0);
	EXPECT_EQ(emit_with_size(fd, &larger, sizeof(larger.arg) - 8), -EINVAL);
	EXPECT_EQ(emit_with_size(fd, &larger, sizeof(larger)), -E2BIG);
	larger.more = 0;
	EXPECT_EQ(emit_with_size(fd, &larger, sizeof(larger)), 0);
	EXPECT_EQ(larger.arg.nr_records, 1);

	/* Another call after the end of a scan also returns 0. */
	EXPECT_EQ(emit(fd, &larger.arg), 0);
	EXPECT_EQ(larger.arg.nr_records, 0);
}

#ifdef __x86_64__
TEST(call_from_32_bits)
{
	struct perf_event_sideband *arg = mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
					       MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	int fd = status_open(_metadata, status_attr()), ret = 54;	/* ioctl */
	struct status *status = (void *)(arg + 1);

	*arg = own_name();
	arg->buf = (uintptr_t)status;
	arg->buf_size = KB;
	asm volatile("int $0x80" : "+a" (ret)
		     : "b" (fd), "c" ((__u32)PERF_EVENT_IOC_EMIT_SIDEBAND), "d" (arg) : "memory");

	ASSERT_EQ(ret, 0);
	EXPECT_EQ(arg->written, status->header.size);
	EXPECT_EQ(status->comm.pid, getpid());
}
#endif

static void ignore(int signal)
{
}

/* Another event raises SIGIO as the ioctl is entered. */
TEST(signal_before_any_record)
{
	struct perf_event_attr attr = fault_attr(0);
	struct perf_event_sideband arg = own_name();
	int fd = status_open(_metadata, status_attr()), trap;

	attr.type = PERF_TYPE_TRACEPOINT;
	attr.config = read_number(TRACEFS "events/syscalls/sys_enter_ioctl/id");
	attr.exclude_kernel = 0;
	if (attr.config == -1)
		SKIP(return, "needs the system call tracepoints");

	trap = event_open(_metadata, &attr, 0, -1);
	signal(SIGIO, ignore);
	ASSERT_EQ(fcntl(trap, F_SETOWN, getpid()), 0);
	ASSERT_EQ(fcntl(trap, F_SETFL, O_ASYNC), 0);
	ASSERT_EQ(ioctl(trap, PERF_EVENT_IOC_ENABLE, 0), 0);
	EXPECT_EQ(emit(fd, &arg), -EINTR);

	close(trap);
	EXPECT_EQ(emit(fd, &arg), 0);
	EXPECT_EQ(arg.nr_records, 1);
}

static __u64 now(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * 1000000000ULL + ts.tv_nsec;
}

/* One letter a record, in capitals for the leader, and the mappings as one. */
static const char *outline(struct log *from, pid_t leader)
{
	char *end = memset(buffer, 0, 100);

	for_each_status(from) {
		char letter = s->header.type == PERF_RECORD_FORK ? 'F' :
			      s->header.type == PERF_RECORD_NAMESPACES ? 'N' :
			      s->header.type == PERF_RECORD_COMM ? 'C' : 'M';

		if (letter != 'M' || end == buffer || end[-1] != 'M')
			*end++ = sample_id(s)->tid == leader ? letter : letter - 'A' + 'a';
	}
	return buffer;
}

TEST(process_and_thread)
{
	const __u32 records = ALL_RECORDS | PERF_SIDEBAND_NAMESPACES;
	struct perf_event_attr attr = status_attr();
	__u64 id, start = now();
	__u32 last_tid = 0;
	pid_t pid;
	int fd;

	attr.namespaces = 1;
	fd = status_open(_metadata, attr);
	ASSERT_EQ(ioctl(fd, PERF_EVENT_IOC_ID, &id), 0);
	prctl(PR_SET_NAME, "eight_ch");
	pid = fork_with_threads(_metadata, 2);

	ASSERT_EQ(scan(_metadata, fd, request(PROCESS, pid, records), &log), 0);
	EXPECT_STREQ(outline(&log, pid), "FNCMfncfnc");

	for_each_status(&log) {
		struct sample_id *trailer = sample_id(s);

		ASSERT_EQ(trailer->pid, pid);
		ASSERT_TRUE(trailer->id == id && trailer->stream_id == id);
		ASSERT_EQ(trailer->identifier, id);
		ASSERT_TRUE(start <= trailer->time && trailer->time <= now());
		start = trailer->time;

		if (s->header.type == PERF_RECORD_COMM) {
			EXPECT_EQ(s->header.misc, PERF_RECORD_MISC_STATUS_ONLY);
			EXPECT_STREQ(s->comm.name, "eight_ch");
		} else if (s->header.type == PERF_RECORD_FORK) {
			EXPECT_EQ(s->header.misc,
				  PERF_RECORD_MISC_STATUS_ONLY | PERF_RECORD_MISC_FORK_EXEC);
			EXPECT_EQ(s->fork.ppid, s->fork.tid == pid ? getpid() : pid);
			EXPECT_EQ(s->fork.ptid, s->fork.ppid);
			EXPECT_EQ(s->fork.time, trailer->time);
			last_tid = s->fork.tid;
		}
	}

	ASSERT_EQ(scan(_metadata, fd, request(THREAD, last_tid, records), &log), 0);
	EXPECT_STREQ(outline(&log, pid), "FNCMfnc");
	EXPECT_EQ(count_records(&log, PERF_RECORD_COMM, last_tid), 1);
	ASSERT_EQ(scan(_metadata, fd, request(THREAD, pid, records), &log), 0);
	EXPECT_STREQ(outline(&log, pid), "FNCM");
	ASSERT_EQ(scan(_metadata, fd, request(PROCESS, pid, COMMS), &log), 0);
	EXPECT_STREQ(outline(&log, pid), "Ccc");
	EXPECT_EQ(scan(_metadata, fd, request(PROCESS, last_tid, records), &log), -ESRCH);
}

TEST(namespaces_and_kernel_threads)
{
	static const char * const names[] = { "net", "uts", "ipc", "pid", "user", "mnt", "cgroup" };
	struct status *s = (void *)log.data;
	struct perf_event_attr attr = status_attr();
	int fd;

	attr.namespaces = 1;
	fd = status_open(_metadata, attr);
	ASSERT_EQ(unshare(CLONE_NEWUTS), 0);
	ASSERT_EQ(scan(_metadata, fd, request(THREAD, 0, PERF_SIDEBAND_NAMESPACES), &log), 0);

	ASSERT_EQ(s->ns.nr, ARRAY_SIZE(names));
	for (int i = 0; i < s->ns.nr; i++) {
		struct stat st = {};

		sprintf(buffer, "/proc/self/ns/%s", names[i]);
		stat(buffer, &st);
		EXPECT_EQ(s->ns.links[i].dev, st.st_dev);
		EXPECT_EQ(s->ns.links[i].ino, st.st_ino);
	}

	ASSERT_EQ(scan(_metadata, fd, request(PROCESS, 2, ALL_RECORDS | PERF_SIDEBAND_NAMESPACES),
		       &log), 0);
	EXPECT_STREQ(outline(&log, 2), "FC");
}

TEST(no_time_and_no_sample_id)
{
	struct perf_event_sideband arg = request(PROCESS, 0, ALL_RECORDS);
	struct perf_event_attr attr = status_attr();
	int fd = status_open(_metadata, attr);

	arg.flags = PERF_SIDEBAND_NO_TIME;
	ASSERT_EQ(scan(_metadata, fd, arg, &log), 0);
	EXPECT_EQ(((struct status *)log.data)->fork.time, 0);
	for_each_status(&log) {
		ASSERT_EQ(sample_id(s)->time, 0)
			TH_LOG("in type %u", s->header.type);
	}

	attr.sample_id_all = 0;
	fd = status_open(_metadata, attr);
	arg = own_name();
	arg.records = FORKS;
	ASSERT_EQ(emit(fd, &arg), 0);
	EXPECT_EQ(arg.written, 32);
}

/* Whatever the formats, a mapping's record must match its live record. */
static void expect_like_live(struct __test_metadata *_metadata, struct perf_event_attr attr,
			     int prot)
{
	int fd = open("/proc/self/exe", O_RDONLY), found = 0;
	static struct record live;
	struct ring ring;
	char *addr;

	attr.disabled = 0;
	status_ring_open(_metadata, &ring, attr, 0, -1, RING_SIZE);
	ring_drain(&ring, &other);
	addr = mmap(NULL, PAGE, prot, MAP_SHARED, fd, PAGE);
	ring_expect(&ring, &live, attr.mmap2 ? PERF_RECORD_MMAP2 : PERF_RECORD_MMAP);
	ASSERT_FALSE(live.header.misc & PERF_RECORD_MISC_STATUS_ONLY);
	live.header.misc |= PERF_RECORD_MISC_STATUS_ONLY;

	ASSERT_EQ(scan(_metadata, ring.fd, request(PROCESS, 0, MMAPS), &log), 0);
	for_each_status(&log) {
		bool data = s->header.misc & PERF_RECORD_MISC_MMAP_DATA;

		ASSERT_TRUE(data ? attr.mmap_data : attr.mmap || attr.mmap2);
		if (s->map.start == (uintptr_t)addr)
			found += !memcmp(s, &live, s->header.size - sizeof(struct sample_id));
	}
	EXPECT_EQ(found, 1);
	ring_close(&ring);
	munmap(addr, PAGE);
}

TEST(mappings_have_the_formats_of_the_event)
{
	struct perf_event_attr attr = status_attr();

	expect_like_live(_metadata, attr, PROT_READ);
	attr.mmap_data = 0;
	attr.mmap = 1;
	expect_like_live(_metadata, attr, PROT_READ | PROT_EXEC);
	attr.build_id = 1;
	expect_like_live(_metadata, attr, PROT_READ | PROT_EXEC);
	attr.mmap2 = 0;
	expect_like_live(_metadata, attr, PROT_READ | PROT_EXEC);
	attr.mmap = 0;
	attr.mmap_data = 1;
	expect_like_live(_metadata, attr, PROT_READ);
}

TEST(one_record_at_a_time)
{
	int fd = status_open(_metadata, status_attr()), ret, calls = 0;
	pid_t pid = fork_with_threads(_metadata, 3);
	struct perf_event_sideband arg = request(PROCESS, pid, ALL_RECORDS);

	ASSERT_EQ(scan(_metadata, fd, arg, &other), 0);
	do {
		ret = emit_one_record(_metadata, fd, &arg, &log);
		calls++;
	} while (ret == 1);

	EXPECT_EQ(ret, 0);
	EXPECT_EQ(calls, other.nr_records);
	expect_same_records(_metadata, &log, &other);
}

TEST_HARNESS_MAIN
