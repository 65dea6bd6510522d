// SPDX-License-Identifier: GPL-2.0
/* PERF_EVENT_IOC_EMIT_SIDEBAND: who gets to see which tasks, and tasks that change meanwhile. */
#define _GNU_SOURCE

#include <linux/sched.h>

#include "sideband.h"

static struct log log, other;

/* The program that the tests execute is this one. It stops, and then does it again. */
static void __attribute__((constructor)) helper(int argc, char **argv)
{
	if (argc != 2 || strncmp(argv[1], "--exec", 6))
		return;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (!strcmp(argv[1], "--exec-when-continued"))
		raise(SIGSTOP);
	execv("/proc/self/exe", argv);
	_exit(1);
}

static void *exec_helper(void *path)
{
	execl(path, "helper", "--exec-when-continued", NULL);
	_exit(1);
}

/* Let a stopped child go on until it stops again. */
static void advance(struct __test_metadata *_metadata, pid_t pid)
{
	int status;

	start_child(pid);
	ASSERT_EQ(waitpid(pid, &status, WUNTRACED), pid);
	ASSERT_TRUE(WIFSTOPPED(status));
}

FIXTURE(tasks) {
	char path[32];
	int fd;
};

FIXTURE_SETUP(tasks)
{
	self->fd = status_open(_metadata, status_attr());
}

FIXTURE_TEARDOWN_PARENT(tasks)
{
	unlink(self->path);
}

/* Get as far as the first of the mappings. */
static void begin_scan(struct __test_metadata *_metadata, int fd, struct perf_event_sideband *arg,
		       pid_t pid)
{
	log_reset(&log);
	while (!count_records(&log, PERF_RECORD_MMAP2, pid)) {
		ASSERT_EQ(emit_one_record(_metadata, fd, arg, &log), 1)
			TH_LOG("after %d records", log.nr_records);
	}
	log_reset(&log);
}

static void exec_starts_over(struct __test_metadata *_metadata, int fd, bool from_thread)
{
	pid_t pid = fork_stopped(_metadata);
	struct perf_event_sideband arg = request(PROCESS, pid, ALL_RECORDS), copy;

	if (!pid && from_thread)
		pthread_join(start_thread(_metadata, exec_helper, "/proc/self/exe"), NULL);
	if (!pid)
		exec_helper("/proc/self/exe");

	begin_scan(_metadata, fd, &arg, pid);
	advance(_metadata, pid);
	ASSERT_EQ(scan(_metadata, fd, request(PROCESS, pid, ALL_RECORDS), &other), 0);
	ASSERT_EQ(scan(_metadata, fd, arg, &log), 0);
	expect_same_records(_metadata, &log, &other);

	/* A process is restarted only once. After a second exec it is skipped. */
	copy = arg;
	begin_scan(_metadata, fd, &copy, pid);
	advance(_metadata, pid);
	ASSERT_EQ(scan(_metadata, fd, copy, &log), 0);
	EXPECT_EQ(log.nr_records, 0);
	EXPECT_EQ(log.nr_skipped, 1);
}

TEST_F(tasks, exec_between_calls)
{
	exec_starts_over(_metadata, self->fd, false);
}

TEST_F(tasks, exec_from_another_thread)
{
	exec_starts_over(_metadata, self->fd, true);
}

/* The ring takes the task's ctx->mutex, and exec takes that inside exec_update_lock. */
TEST_F(tasks, exec_loop_does_not_hold_up_the_scan)
{
	pid_t pid = fork_stopped(_metadata);
	struct ring ring;

	if (!pid)
		_exit(execl("/proc/self/exe", "helper", "--exec", NULL));

	status_ring_open(_metadata, &ring, status_attr(), pid, -1, PAGE);
	start_child(pid);
	for (int i = 0; i < 300; i++) {
		ASSERT_EQ(scan_ring(&ring, request(PROCESS, pid, ALL_RECORDS), &log), 0);
		ASSERT_GE(count_records(&log, PERF_RECORD_FORK, pid), 1);
		ASSERT_LE(count_records(&log, PERF_RECORD_FORK, pid), 2);
	}
}

TEST_F(tasks, setuid_exec_between_calls)
{
	struct perf_event_sideband one, all = request(SYSTEM, 0, ALL_RECORDS);
	pid_t pid;

	strcpy(self->path, "/tmp/sideband_XXXXXX");
	copy_program(_metadata, self->path, 04755);
	become_nobody(_metadata);

	pid = fork_stopped(_metadata);
	if (!pid)
		exec_helper(self->path);

	one = request(PROCESS, pid, ALL_RECORDS);
	begin_scan(_metadata, self->fd, &one, pid);
	begin_scan(_metadata, self->fd, &all, pid);
	advance(_metadata, pid);

	EXPECT_EQ(scan(_metadata, self->fd, one, &log), -EACCES);
	EXPECT_EQ(scan(_metadata, self->fd, all, &log), 0);
	EXPECT_EQ(count_records(&log, PERF_RECORD_MMAP2, pid), 0);
	EXPECT_EQ(count_records(&log, PERF_RECORD_COMM, pid), 0);
	EXPECT_GE(log.nr_skipped, 1);
	kill_child(pid);
}

TEST_F(tasks, exit_and_reuse_of_the_pid)
{
	pid_t pid = fork_with_threads(_metadata, 0);
	struct perf_event_sideband one = request(PROCESS, pid, ALL_RECORDS);
	struct perf_event_sideband all = request(SYSTEM, 0, ALL_RECORDS);
	struct clone_args same_pid = {
		.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1,
	};
	long again;

	begin_scan(_metadata, self->fd, &one, pid);
	begin_scan(_metadata, self->fd, &all, pid);
	kill_child(pid);
	EXPECT_EQ(scan(_metadata, self->fd, one, &log), -ESRCH);
	EXPECT_EQ(scan(_metadata, self->fd, all, &log), 0);
	EXPECT_EQ(count_records(&log, PERF_RECORD_MMAP2, pid), 0);

	again = syscall(SYS_clone3, &same_pid, sizeof(same_pid));
	if (!again)
		sleep_for_ever(NULL);
	skip_if_unavailable(_metadata, again, "clone3");

	EXPECT_EQ(scan(_metadata, self->fd, one, &log), -ESRCH);
	EXPECT_EQ(scan(_metadata, self->fd, all, &log), 0);
	EXPECT_EQ(count_records(&log, PERF_RECORD_FORK, pid), 1);
	kill_child(pid);
}

static void *wait_for_byte(void *fd)
{
	char byte;

	return (void *)read(*(int *)fd, &byte, 1);
}

TEST_F(tasks, threads_exit_around_the_cursor)
{
	struct perf_event_sideband arg = request(PROCESS, 0, COMMS);
	pthread_t leaving[20];
	int fds[2], ret;

	ASSERT_EQ(pipe(fds), 0);
	for (int i = 0; i < ARRAY_SIZE(leaving); i++) {
		leaving[i] = start_thread(_metadata, wait_for_byte, &fds[0]);
		start_thread(_metadata, sleep_for_ever, NULL);
	}

	do {
		ret = emit_one_record(_metadata, self->fd, &arg, &log);
		if (log.nr_records != ARRAY_SIZE(leaving))
			continue;

		close(fds[1]);
		for (int i = 0; i < ARRAY_SIZE(leaving); i++)
			pthread_join(leaving[i], NULL);
		do {
			ASSERT_EQ(scan(_metadata, self->fd, request(PROCESS, 0, COMMS), &other), 0);
		} while (other.nr_records > 1 + ARRAY_SIZE(leaving));
	} while (ret == 1);

	ASSERT_EQ(ret, 0);
	ASSERT_EQ(other.nr_records, 1 + ARRAY_SIZE(leaving));
	for_each_status(&other) {
		EXPECT_EQ(count_records(&log, PERF_RECORD_COMM, s->comm.tid), 1)
			TH_LOG("thread %u", s->comm.tid);
	}
}

static void *stop_after_the_leader(void *leader)
{
	pthread_join(*(pthread_t *)leader, NULL);
	/* Wait until the leader has released its mm. */
	while (!access("/proc/self/exe", F_OK))
		usleep(1000);
	raise(SIGSTOP);
	return NULL;
}

TEST_F(tasks, leader_has_exited)
{
	static pthread_t leader;
	pid_t pid = fork_stopped(_metadata);

	if (!pid) {
		leader = pthread_self();
		start_thread(_metadata, stop_after_the_leader, &leader);
		syscall(SYS_exit, 0);
	}
	advance(_metadata, pid);

	ASSERT_EQ(scan(_metadata, self->fd, request(PROCESS, pid, ALL_RECORDS), &log), 0);
	EXPECT_EQ(count_records(&log, PERF_RECORD_COMM, 0), 2);
	ASSERT_NE(find_map(&log, advance), NULL);
	EXPECT_EQ(find_map(&log, advance)->map.tid, pid);
	kill_child(pid);
}

/* The event is root's, as if its descriptor had been passed on. */
TEST_F(tasks, caller_is_checked_for_each_task)
{
	pid_t roots = fork_with_threads(_metadata, 1), own, hidden;

	become_nobody(_metadata);
	own = fork_with_threads(_metadata, 1);
	prctl(PR_SET_DUMPABLE, 0);
	hidden = fork_with_threads(_metadata, 1);

	EXPECT_EQ(scan(_metadata, self->fd, request(PROCESS, own, ALL_RECORDS), &log), 0);
	EXPECT_EQ(scan(_metadata, self->fd, request(PROCESS, roots, COMMS), &log), -EACCES);
	EXPECT_EQ(scan(_metadata, self->fd, request(THREAD, roots, COMMS), &log), -EACCES);
	EXPECT_EQ(scan(_metadata, self->fd, request(PROCESS, hidden, COMMS), &log), -EACCES);

	ASSERT_EQ(scan(_metadata, self->fd, request(SYSTEM, 0, ALL_RECORDS), &log), 0);
	EXPECT_GE(log.nr_skipped, 3);
	EXPECT_EQ(count_records(&log, PERF_RECORD_COMM, own), 1);
	for_each_status(&log) {
		ASSERT_TRUE(s->comm.pid != roots && s->comm.pid != hidden && s->comm.pid > 2)
			TH_LOG("type %u", s->header.type);
	}
}

static pid_t root_tid;

static void *stay_root(void *unused)
{
	__atomic_store_n(&root_tid, gettid(), __ATOMIC_RELAXED);
	return sleep_for_ever(NULL);
}

TEST_F(tasks, thread_with_other_credentials)
{
	pid_t pid, target = getpid();

	start_thread(_metadata, stay_root, NULL);
	while (!__atomic_load_n(&root_tid, __ATOMIC_RELAXED))
		sched_yield();

	/* Unlike libc's wrappers, these change only the calling thread. */
	if (syscall(SYS_setresgid, NOBODY, NOBODY, NOBODY) ||
	    syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY))
		SKIP(return, "needs root");
	prctl(PR_SET_DUMPABLE, 1);

	pid = fork();
	if (!pid) {
		ASSERT_EQ(scan(_metadata, self->fd, request(THREAD, root_tid, COMMS), &log),
			  -EACCES);
		ASSERT_EQ(log.nr_records, 0);
		ASSERT_EQ(scan(_metadata, self->fd, request(PROCESS, target, COMMS), &log), 0);
		_exit(10 * log.nr_records + log.nr_skipped);
	}
	expect_exit(_metadata, pid, 11);
}

/* Whatever is in the cursor, the call ends, and shows no more than a normal scan. */
TEST_F(tasks, made_up_cursors)
{
	pid_t roots = fork_with_threads(_metadata, 1);
	struct perf_event_sideband stolen = request(SYSTEM, 0, ALL_RECORDS);
	int accepted = 0;

	begin_scan(_metadata, self->fd, &stolen, roots);
	become_nobody(_metadata);
	srand(1);

	for (int i = 0; i < 1000; i++) {
		struct perf_event_sideband arg = stolen;
		__u32 *words = (__u32 *)arg.cursor;
		int ret;

		arg.scope = rand() % 3;
		arg.pid = arg.scope == SYSTEM || rand() % 2 ? 0 : roots;
		for (int changes = rand() % 4; changes; changes--)
			words[rand() % 12] = rand() % 4 ? rand() % 10 : (__u32)rand() * 3;

		ret = scan(_metadata, self->fd, arg, &log);
		ASSERT_TRUE(!ret || ret == -EINVAL || ret == -ESRCH || ret == -EACCES);
		accepted += !ret;
		for_each_status(&log) {
			ASSERT_NE(s->comm.pid, roots)
				TH_LOG("in round %d", i);
		}
	}
	EXPECT_GT(accepted, 100);
}

TEST_F(tasks, pid_namespace)
{
	pid_t outside = getpid(), pid;
	struct status *first = (void *)log.data;

	if (unshare(CLONE_NEWPID))
		SKIP(return, "needs root and pid namespaces");

	pid = fork();
	if (!pid) {
		int fd = status_open(_metadata, status_attr());

		ASSERT_EQ(scan(_metadata, self->fd, request(SYSTEM, 0, FORKS), &log), -EXDEV);
		ASSERT_EQ(scan(_metadata, fd, request(PROCESS, outside, FORKS), &log), -ESRCH);
		ASSERT_EQ(fork_with_threads(_metadata, 0), 2);
		ASSERT_EQ(scan(_metadata, fd, request(SYSTEM, 0, FORKS), &log), 0);
		ASSERT_TRUE(first->fork.pid == 1 && first->fork.ppid == 0);
		_exit(10 * log.nr_records + log.nr_skipped);
	}
	expect_exit(_metadata, pid, 20);
}

TEST_HARNESS_MAIN
