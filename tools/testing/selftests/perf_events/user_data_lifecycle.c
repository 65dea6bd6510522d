// SPDX-License-Identifier: GPL-2.0
/*
 * Whatever a task does, it must make progress, and each of its samples must get
 * the record of its own kernel entry.
 */
#define _GNU_SOURCE

#include <sys/ptrace.h>
#include <sys/time.h>

#include <linux/io_uring.h>

#include "user_data.h"

#define STACK_SIZE	512
#define HELPER_ARG	"--exit-with-euid"

static struct record record;
static struct dump dump;
static struct ring ring, other;
static char *sp;

/* The program that the tests execute is this one. */
static void __attribute__((constructor)) helper(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], HELPER_ARG))
		_exit(geteuid() != 0);
}

static long exec_on_our_stack(const char *path)
{
	const void *argv[] = { path, HELPER_ARG, NULL };

	return syscall_on(sp, NULL, SYS_execve, (long)path, (long)argv, (long)environ);
}

FIXTURE(task) {
	char setuid_path[32];
};

FIXTURE_SETUP(task)
{
	sp = make_stack(_metadata, getpagesize(), MAP_PRIVATE) - STACK_SIZE;
}

FIXTURE_TEARDOWN(task)
{
	unlink(self->setuid_path);
}

#define ON(syscall)	ON_SYSCALL(syscall, ALL_USER_DATA, STACK_SIZE)

static void expect_our_stack(struct __test_metadata *_metadata)
{
	EXPECT_EQ(dump.regs[AT_SP], (uintptr_t)sp);
	expect_stack(_metadata, &dump, sp, STACK_SIZE, 0);
}

TEST_F(task, failed_exec)
{
	ring_open(_metadata, &ring, ON(execve));
	ASSERT_EQ(exec_on_our_stack("/dev/null"), -EACCES);

	expect_one_sample_and_dump(&ring, &dump);
	expect_our_stack(_metadata);
}

TEST_F(task, setuid_exec_shows_only_the_old_stack)
{
	pid_t pid;

	strcpy(self->setuid_path, "/tmp/user_data_XXXXXX");
	copy_program(_metadata, self->setuid_path, 04755);

	pid = fork_stopped(_metadata);
	if (!pid)
		_exit(setuid(NOBODY) ?: exec_on_our_stack(self->setuid_path));

	ring_open_on(_metadata, &ring, ON(execve), pid, -1, RING_SIZE);
	finish_child(_metadata, pid);

	expect_one_sample_and_dump(&ring, &dump);
	expect_our_stack(_metadata);
}

/* The kernel allocates from the beginning of an execve() to its end. */
TEST_F(task, all_of_exec_has_the_old_callers)
{
	struct perf_event_attr attr = on_tracepoint(_metadata, ON(execve), "kmem/kmem_cache_alloc");
	pid_t pid = fork_stopped(_metadata);

	if (!pid)
		_exit(exec_on_our_stack("/proc/self/exe"));

	attr.comm = 1;
	attr.sample_type &= ~PERF_SAMPLE_CALLCHAIN;
	ring_open_on(_metadata, &ring, attr, pid, -1, 4 * MB);
	finish_child(_metadata, pid);

	do {
		ASSERT_TRUE(ring_read(&ring, &record));
		if (record.header.type == PERF_RECORD_USER_DATA)
			dump_add(&ring, &dump, &record);
	} while (record.header.type != PERF_RECORD_COMM);

	/* The new program has its name, and its segments are about to be mapped. */
	expect_our_stack(_metadata);
	EXPECT_EQ(expect_deferred_sample(&ring), dump.id);
}

TEST_F(task, record_comes_before_exit)
{
	struct perf_event_attr attr = ON(exit_group);
	pid_t pid = fork_stopped(_metadata);

	if (!pid)
		syscall_on(sp, NULL, SYS_exit_group, 0, 0, 0);

	attr.task = 1;
	ring_open_on(_metadata, &ring, attr, pid, -1, RING_SIZE);
	finish_child(_metadata, pid);

	expect_dump(&ring, &dump, expect_deferred_sample(&ring));
	expect_our_stack(_metadata);
	ring_expect(&ring, &record, PERF_RECORD_EXIT);
	ring_expect_empty(&ring);
}

/* PERF_RECORD_CALLCHAIN_DEFERRED must name syscall_on() as the caller of @tracepoint. */
static void expect_deferred_callchain(struct __test_metadata *_metadata, const char *tracepoint,
				      bool exec)
{
	struct perf_event_attr attr = fault_attr(PERF_SAMPLE_CALLCHAIN);
	pid_t pid = fork_stopped(_metadata);

	if (!pid)
		_exit(exec ? exec_on_our_stack("/proc/self/exe") :
			     syscall_on(sp, NULL, SYS_exit_group, 0, 0, 0));

	attr.disabled = 0;
	attr.exclude_kernel = 0;
	attr.defer_callchain = 1;
	attr.defer_output = 1;
	ring_open_on(_metadata, &ring, on_tracepoint(_metadata, attr, tracepoint), pid, -1,
		     RING_SIZE);
	finish_child(_metadata, pid);

	ring_expect(&ring, &record, PERF_RECORD_SAMPLE);
	ring_expect(&ring, &record, PERF_RECORD_CALLCHAIN_DEFERRED);
	ASSERT_EQ(record.body[1], 1);
	/* Inlining makes several copies of syscall_on(), all in this program. */
	getppid_on(sp);
	EXPECT_LT(labs((long)(record.body[2] - syscall_ip)), 64 * KB);
}

TEST_F(task, deferred_callchain_of_exec)
{
	expect_deferred_callchain(_metadata, "syscalls/sys_enter_execve", true);
}

TEST_F(task, deferred_callchain_of_exit)
{
	expect_deferred_callchain(_metadata, "syscalls/sys_enter_exit_group", false);
}

static void exit_at_once(int signal)
{
	_exit(0);
}

/* A task stops inside get_signal(), which goes on to the next signal when it is continued. */
TEST_F(task, stop_is_not_in_the_handler_that_follows)
{
	struct sigaction action = { .sa_handler = exit_at_once, .sa_flags = SA_ONSTACK };
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, STACK_SIZE);
	static char handler_stack[64 * KB];
	stack_t stack = { .ss_sp = handler_stack, .ss_size = sizeof(handler_stack) };
	pid_t pid = fork_stopped(_metadata);
	int stops = 0;

	if (!pid) {
		sigaltstack(&stack, NULL);
		sigaction(SIGUSR1, &action, NULL);
		_exit(1 + syscall_on(sp, NULL, SYS_kill, getpid(), SIGSTOP, 0));
	}

	attr.disabled = 0;
	attr.exclude_kernel = 0;
	attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	ring_open_on(_metadata, &ring, attr, pid, -1, RING_SIZE);
	start_child(pid);
	ASSERT_EQ(waitpid(pid, NULL, WUNTRACED), pid);
	kill(pid, SIGUSR1);
	finish_child(_metadata, pid);

	while (ring_read(&ring, &record)) {
		if (record.header.type != PERF_RECORD_USER_DATA)
			continue;
		dump_add(&ring, &dump, &record);
		stops += dump.regs[AT_SP] == (uintptr_t)sp;
	}
	EXPECT_EQ(stops, 1);
}

#ifdef __x86_64__
/* After a sleep, the FPU registers are loaded when all task work has been done. */
TEST_F(task, sample_after_the_last_task_work)
{
	struct perf_event_attr attr = on_tracepoint(_metadata, ON(getppid),
						    "x86_fpu/x86_fpu_regs_activated");
	/* In a guest, a short timer can expire before the task has left the CPU. */
	struct timespec nap = { .tv_nsec = 100000000 };
	int naps = 0;
	pid_t pid;

	/* Another task has to use the FPU meanwhile. */
	pin_to_this_cpu(_metadata);
	pid = fork_stopped(_metadata);
	while (!pid)
		;
	start_child(pid);

	ring_open(_metadata, &ring, attr);
	for (int i = 0; i < 10; i++)
		syscall_on(sp, NULL, SYS_nanosleep, (long)&nap, 0, 0);
	ioctl(ring.fd, PERF_EVENT_IOC_DISABLE, 0);
	kill(pid, SIGKILL);

	/*
	 * If the request were left to the next kernel entry, every other nap would
	 * share the record of the nap before it.
	 */
	while (ring_read(&ring, &record)) {
		if (record.header.type != PERF_RECORD_USER_DATA)
			continue;
		dump_add(&ring, &dump, &record);
		naps += dump.regs[AT_SP] == (uintptr_t)sp;
	}
	EXPECT_GE(naps, 8);
}
#endif

/* What audit() has seen of a thread. A thread has one id at a time. */
struct thread {
	__u32 tid;
	__u64 id;
	bool has_sample, has_record, exited;
	int deferred, undeferred;
};

static struct thread threads[64];

static struct thread *find_thread(struct __test_metadata *_metadata, __u32 tid)
{
	struct thread *thread = threads;

	while (thread->tid && thread->tid != tid)
		thread++;
	ASSERT_LT(thread - threads, ARRAY_SIZE(threads) - 1);
	thread->tid = tid;
	return thread;
}

static void move_on(struct __test_metadata *_metadata, struct thread *thread, __u64 id)
{
	ASSERT_FALSE(thread->exited);
	if (thread->id == id)
		return;

	ASSERT_EQ(thread->has_sample, thread->has_record)
		TH_LOG("id %#llx of thread %u", thread->id, thread->tid);
	thread->id = id;
	thread->has_sample = false;
	thread->has_record = false;
}

/* Each id has one dump, no dump lacks a sample, and neither comes after the exit. */
static void audit(struct ring *from)
{
	struct __test_metadata *_metadata = from->test;
	struct thread *thread;

	memset(threads, 0, sizeof(threads));
	ASSERT_EQ(lost_records(from), 0);

	while (ring_read(from, &record)) {
		if (record.header.type == PERF_RECORD_SAMPLE) {
			thread = find_thread(_metadata, sample_tid(&record));
			if (!VALUE(&record, USER_DATA_ID)) {
				thread->undeferred++;
				continue;
			}
			move_on(_metadata, thread, VALUE(&record, USER_DATA_ID));
			thread->has_sample = true;
			thread->deferred++;
		} else if (record.header.type == PERF_RECORD_USER_DATA) {
			dump_add(from, &dump, &record);
			thread = find_thread(_metadata, dump.tid);
			move_on(_metadata, thread, dump.id);
			ASSERT_TRUE(thread->has_sample && !thread->has_record);
			thread->has_record = !(dump.flags & PERF_USER_DATA_MORE);
		} else if (record.header.type == PERF_RECORD_EXIT) {
			thread = find_thread(_metadata, ((__u32 *)record.body)[2]);
			move_on(_metadata, thread, 0);
			thread->exited = true;
		}
	}

	for (thread = threads; thread->tid; thread++) {
		ASSERT_TRUE(thread->exited)
			TH_LOG("thread %u", thread->tid);
	}
}

#define ROUNDS	20

FIXTURE(flush) {
};

FIXTURE_VARIANT(flush) {
	const char *tracepoint;
};

/* The flush itself causes each of these. */
#ifdef __x86_64__
FIXTURE_VARIANT_ADD(flush, page_fault) { "exceptions/page_fault_kernel" };
#endif
FIXTURE_VARIANT_ADD(flush, kmalloc) { "kmem/kmalloc" };
FIXTURE_VARIANT_ADD(flush, ipi) { "ipi/ipi_send_cpu" };
FIXTURE_VARIANT_ADD(flush, mmap_lock) { "mmap_lock/mmap_lock_released" };

FIXTURE_SETUP(flush)
{
}

FIXTURE_TEARDOWN(flush)
{
}

static void pin(pid_t pid, unsigned long cpus)
{
	syscall(SYS_sched_setaffinity, pid, sizeof(cpus), &cpus);
}

/* An idle CPU may poll for its work, and then gets no IPI. */
static pid_t keep_first_cpu_busy(struct __test_metadata *_metadata)
{
	pid_t pid = fork_stopped(_metadata);

	while (!pid)
		sched_yield();

	pin(pid, 1);
	start_child(pid);
	return pid;
}

TEST_F(flush, does_not_feed_itself)
{
	const size_t size = 4 * getpagesize();
	char *stack = make_stack(_metadata, size, MAP_SHARED) - size;
	struct perf_event_attr attr = ON_SYSCALL(getppid, PERF_SAMPLE_STACK_USER, size);
	int zero = open("/dev/zero", O_RDONLY);
	pid_t busy = keep_first_cpu_busy(_metadata);
	pid_t pid = fork_stopped(_metadata);

	for (int i = 0; !pid && i < ROUNDS; i++) {
		unsigned long cpu = i % 2 ? 1 : 2;

		/* Fault in the kernel, allocate and migrate, on a stack that is not mapped in. */
		madvise(stack, size, MADV_DONTNEED);
		syscall_on(stack, NULL, SYS_read, zero, (long)stack, 1);
		madvise(stack, size, MADV_DONTNEED);
		syscall_on(stack, NULL, SYS_sched_setaffinity, 0, sizeof(cpu), (long)&cpu);
		close(syscall_on(stack, NULL, SYS_eventfd2, 0, 0, 0));
	}
	if (!pid)
		_exit(0);

	attr = on_tracepoint(_metadata, attr, variant->tracepoint);
	attr.task = 1;
	ring_open_on(_metadata, &ring, attr, pid, -1, 8 * MB);
	/* This one's records have to cross CPUs. */
	ring_open_on(_metadata, &other, ON(sched_setaffinity), pid, 0, RING_SIZE);
	/* The first round has to migrate too. */
	pin(pid, 1);
	finish_child(_metadata, pid);
	kill_child(busy);

	audit(&ring);
	EXPECT_GE(threads[0].deferred + threads[0].undeferred, ROUNDS / 2);
}

static int signals;

static void count_signal(int signal)
{
	__atomic_add_fetch(&signals, 1, __ATOMIC_RELAXED);
	getppid();
}

/* Signals interrupt and restart a sleep, and arrive in user mode. */
static void signal_storm(void)
{
	struct sigaction action = { .sa_handler = count_signal, .sa_flags = SA_RESTART };
	struct itimerval often = { .it_interval.tv_usec = 3000, .it_value.tv_usec = 3000 };

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	while (__atomic_load_n(&signals, __ATOMIC_RELAXED) < 50)
		usleep(5000);
	while (__atomic_load_n(&signals, __ATOMIC_RELAXED) < 100)
		;
}

static void strace(void)
{
	pid_t pid = fork();
	int status;

	if (!pid) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		raise(SIGSTOP);
		for (int i = 0; i < ROUNDS; i++)
			usleep(100);
		_exit(0);
	}
	while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status))
		ptrace(PTRACE_SYSCALL, pid, NULL, NULL);
}

static void stop_and_continue(void)
{
	pid_t pid = fork();

	while (!pid)
		usleep(1000);

	for (int i = 0; i < ROUNDS; i++) {
		usleep(1500);
		kill(pid, SIGSTOP);
		waitpid(pid, NULL, WUNTRACED);
		kill(pid, SIGCONT);
	}
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

static void vfork_and_exec(void)
{
	for (int i = 0; i < 5; i++) {
		if (!vfork()) {
			execl("/proc/self/exe", "helper", HELPER_ARG, NULL);
			_exit(1);
		}
		wait(NULL);
	}
}

/* The polling thread belongs to the process, but never runs in user mode. */
static void sqpoll(void)
{
	/* It does not inherit the affinity, and the events are on this CPU only. */
	struct io_uring_params params = {
		.flags = IORING_SETUP_SQPOLL | IORING_SETUP_SQ_AFF,
		.sq_thread_cpu = sched_getcpu(),
		.sq_thread_idle = 1,
	};
	int fd = syscall(SYS_io_uring_setup, 4, &params);

	for (int i = 0; i < ROUNDS; i++) {
		if (syscall(SYS_io_uring_enter, fd, 0, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0) < 0)
			_exit(1);
		usleep(5000);
	}
}

FIXTURE(workload) {
};

FIXTURE_VARIANT(workload) {
	void (*run)(void);
};

FIXTURE_VARIANT_ADD(workload, signal_storm) { signal_storm };
FIXTURE_VARIANT_ADD(workload, strace) { strace };
FIXTURE_VARIANT_ADD(workload, stop_and_continue) { stop_and_continue };
FIXTURE_VARIANT_ADD(workload, vfork_and_exec) { vfork_and_exec };
FIXTURE_VARIANT_ADD(workload, sqpoll) { sqpoll };

FIXTURE_SETUP(workload)
{
}

FIXTURE_TEARDOWN(workload)
{
}

TEST_F(workload, each_id_has_its_record)
{
	struct perf_event_attr attr = deferring(_metadata, ALL_USER_DATA, 64);
	int cpu = pin_to_this_cpu(_metadata);
	pid_t pid = fork_stopped(_metadata);
	struct ring calls, switches, ticks;

	if (!pid) {
		variant->run();
		_exit(0);
	}

	attr.disabled = 0;
	attr.inherit = 1;
	attr.task = 1;
	attr.sample_max_stack = 4;
	ring_open_on(_metadata, &calls, on_tracepoint(_metadata, attr, "raw_syscalls/sys_exit"),
		     pid, cpu, 2 * MB);
	attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	ring_open_on(_metadata, &switches, attr, pid, cpu, 2 * MB);
	attr.config = PERF_COUNT_SW_TASK_CLOCK;
	attr.sample_period = 1000000;
	ring_open_on(_metadata, &ticks, attr, pid, cpu, 8 * MB);
	finish_child(_metadata, pid);

	audit(&ticks);
	audit(&calls);
	EXPECT_GE(find_thread(_metadata, pid)->deferred, 5);
	audit(&switches);
	EXPECT_GE(find_thread(_metadata, pid)->deferred, 5);

	if (variant->run == sqpoll) {
		struct thread *poller = &threads[threads[0].tid == pid];

		EXPECT_GT(poller->undeferred, 0);
		EXPECT_EQ(poller->deferred, 0);
	}
}

TEST_HARNESS_MAIN
