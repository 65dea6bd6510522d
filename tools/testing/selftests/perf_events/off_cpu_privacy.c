// SPDX-License-Identifier: GPL-2.0
/*
 * What the off-CPU event tells a user without privilege about other tasks, and
 * why the scheduler's tracepoints cannot take its place.
 */
#define _GNU_SOURCE

#include <grp.h>
#include <sys/mount.h>

#include <linux/capability.h>

#include "off_cpu.h"

#define OBSERVER	NOBODY
#define STRANGER	(NOBODY - 1)
#define SP_AND_IP	(REG_MASK & ~0x7fULL)

static struct record record;
static struct ring ring;
static struct log log;

/* The set-user-ID program rings the bell at its start and for each order. 'u' drops root. */
static void __attribute__((constructor)) ring_on_demand(int argc, char **argv)
{
	char order = 0;

	if (argc != 2 || strcmp(argv[1], "--ring"))
		return;
	if (geteuid())
		_exit(1);

	do {
		if (order == 'u' && (setuid(getuid()) || prctl(PR_SET_DUMPABLE, 1)))
			_exit(1);
	} while (write(1, "", 1) == 1 && read(0, &order, 1) == 1);
	_exit(0);
}

static int unfinished_waits(int fd)
{
	struct perf_event_sideband arg = request(SYSTEM, 0, WAITS);

	arg.buf = (uintptr_t)log.data;
	arg.buf_size = MB;
	return emit(fd, &arg) ?: arg.nr_records;
}

/* The exit code tells what the event on standard input reports, and what a new one does. */
static void __attribute__((constructor)) scan_at_once(int argc, char **argv)
{
	struct perf_event_attr attr = counter_attr();

	if (argc == 2 && !strcmp(argv[1], "--scan"))
		_exit(10 * unfinished_waits(0) +
		      unfinished_waits(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0)));
}

static void drop_privilege(struct __test_metadata *_metadata, uid_t id)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[2];

	ASSERT_EQ(setgroups(0, NULL), 0);
	become_user(_metadata, id);
	ASSERT_EQ(syscall(SYS_capget, &header, caps), 0);
	ASSERT_EQ(caps[0].permitted | caps[1].permitted, 0);
}

static void change_user(struct actor *actor)
{
	drop_privilege(actor->test, actor->arg);
}

static struct actor *actor_of(struct __test_metadata *_metadata, uid_t id)
{
	struct actor *actor = process_actor(_metadata);

	run(actor, change_user, id);
	settle(actor);
	return actor;
}

/* Each test starts as root, with all tasks on CPU 0. */
FIXTURE(privacy) {
	struct actor *stranger;
	pid_t stranger_pid;
	char program[32];
	long old_level;
};

FIXTURE_SETUP(privacy)
{
	if (getuid())
		SKIP(return, "needs root");
	setup_off_cpu(_metadata);
	pin(_metadata, 0, 0);
	self->stranger = actor_of(_metadata, STRANGER);
	self->stranger_pid = self->stranger->pid;
	self->old_level = read_number(PARANOID);
	ASSERT_TRUE(write_number(PARANOID, 2));
}

FIXTURE_TEARDOWN_PARENT(privacy)
{
	write_number(PARANOID, self->old_level);
	kill(self->stranger_pid, SIGKILL);
	unlink(self->program);
}

/* Drop privilege, and start a process whose waits go to "ring". */
static struct actor *watched_sleeper(struct __test_metadata *_metadata)
{
	struct actor *sleeper;

	drop_privilege(_metadata, OBSERVER);
	sleeper = process_actor(_metadata);
	watch(_metadata, &ring, wait_attr(1), sleeper->tid, -1);
	return sleeper;
}

static void expect_waker(struct __test_metadata *_metadata, struct seen *seen, pid_t pid, pid_t tid)
{
	EXPECT_EQ(seen->wait.cause, PERF_WAKE_TASK);
	EXPECT_EQ(seen->wait.waker_pid, pid);
	EXPECT_EQ(seen->wait.waker_tid, tid);
}

/* Have @waker wake @sleeper. Returns whether it is named. */
static bool is_named(struct actor *sleeper, struct actor *waker)
{
	struct __test_metadata *_metadata = sleeper->test;
	struct seen *seen;
	bool named;

	put_to_sleep(sleeper, KB);
	run(waker, ring_bell, 0);
	settle(sleeper);

	collect(&ring);
	seen = bell_wait(sleeper);
	named = seen->wait.waker_tid;
	expect_waker(_metadata, seen, named ? waker->pid : 0, named ? waker->tid : 0);
	return named;
}

/* The actor's process becomes an observer of the task actor->arg. */
static void observe_task(struct actor *actor)
{
	observe(actor->test, counter_attr(), actor->arg, -1);
}

static void expect_it_to_work(struct __test_metadata *_metadata)
{
	struct actor *sleeper = process_actor(_metadata);
	struct seen *seen;

	watch(_metadata, &ring, with_deferred_stack(wait_attr(MSEC), 32 * KB), sleeper->tid, -1);
	hold(sleeper, 5 * MSEC);

	collect(&ring);
	seen = bell_wait(sleeper);
	EXPECT_BETWEEN(seen->sample.period, sleeper->ringing - sleeper->asleep,
		       sleeper->after - sleeper->before);
	EXPECT_EQ(seen->sample.ip, sleeper->ip);
	EXPECT_EQ(count_of(_metadata, ring.fd), waits.length);
	expect_stack(_metadata, &waits.dump, bell.stack - KB, KB, 0);
	kill_child(sleeper->pid);
}

static void use_the_event(struct actor *actor)
{
	expect_it_to_work(actor->test);
}

TEST_F(privacy, works_for_both_users)
{
	drop_privilege(_metadata, OBSERVER);
	expect_it_to_work(_metadata);
	run(self->stranger, use_the_event, 0);
}

TEST_F(privacy, refused_like_task_clock)
{
	struct perf_event_attr attr = wait_attr(1);

	drop_privilege(_metadata, OBSERVER);
	EXPECT_EQ(try_open(attr, 0, -1, 0), 0);
	EXPECT_EQ(try_open(attr, self->stranger->pid, -1, 0), EACCES);
	EXPECT_EQ(try_open(attr, self->stranger->pid, 0, 0), EACCES);
	EXPECT_EQ(try_open(counter_attr(), self->stranger->pid, -1, 0), EACCES);
	EXPECT_EQ(try_open(attr, getppid(), -1, 0), EACCES);

	attr.exclude_kernel = 0;
	EXPECT_EQ(try_open(attr, 0, -1, 0), EACCES);
}

TEST_F(privacy, named_if_inherited)
{
	struct actor *sleeper, *process, *thread;

	drop_privilege(_metadata, OBSERVER);
	watch(_metadata, &ring, inherited(wait_attr(1)), 0, 0);
	observe(_metadata, inherited(counter_attr()), 0, 1);
	sleeper = process_actor(_metadata);
	process = process_actor(_metadata);
	thread = thread_actor(_metadata);

	for (int cpu = 0; cpu < 2; cpu++) {
		pin(_metadata, process->tid, cpu);
		pin(_metadata, thread->tid, cpu);
		EXPECT_TRUE(is_named(sleeper, process));
		EXPECT_TRUE(is_named(sleeper, thread));
	}
}

TEST_F(privacy, named_if_opened_separately)
{
	struct actor *sleeper = watched_sleeper(_metadata);
	struct actor *first = process_actor(_metadata), *second = process_actor(_metadata);

	observe(_metadata, counter_attr(), first->tid, -1);
	EXPECT_TRUE(is_named(sleeper, first));

	/* The observer is the process, whichever of its threads opens the event. */
	run(thread_actor(_metadata), observe_task, second->tid);
	EXPECT_TRUE(is_named(sleeper, second));
}

/* Ends once the test's main thread sleeps in the system call @nr. */
static void *exit_on_sleep(void *nr)
{
	wait_for_sleep(getpid(), (long)nr);
	return (void *)syscall(SYS_gettid);
}

/* The same for a child. Yama would keep it from seeing the system call of its parent. */
static pid_t fork_exiting(struct __test_metadata *_metadata, long nr)
{
	pid_t parent = getpid(), pid;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	pid = fork();
	ASSERT_GE(pid, 0);
	if (!pid) {
		wait_for_sleep(parent, nr);
		_exit(0);
	}
	return pid;
}

static struct seen *last_sleep(struct __test_metadata *_metadata, int nr)
{
	struct seen *last = NULL;

	collect(&ring);
	for_each_wait() {
		if (is_wait(w, getpid(), nr, PERF_WAIT_SLEEP))
			last = w;
	}
	ASSERT_NE(last, NULL);
	return last;
}

/* An exiting task loses its events before it causes these wakeups. */
static void expect_exits(struct __test_metadata *_metadata, bool named)
{
	struct perf_event_attr attr = wait_attr(0);
	int fds[2];
	void *tid;
	pid_t pid;

	drop_privilege(_metadata, OBSERVER);
	watch(_metadata, &ring, named ? inherited(attr) : attr, 0, 0);

	pid = fork_exiting(_metadata, SYS_wait4);
	expect_exit(_metadata, pid, 0);
	expect_waker(_metadata, last_sleep(_metadata, SYS_wait4), named * pid, named * pid);

	ASSERT_EQ(pipe(fds), 0);
	pid = fork_exiting(_metadata, SYS_readv);
	close(fds[1]);
	ASSERT_EQ(readv(fds[0], &bell.iov, 1), 0);
	expect_waker(_metadata, last_sleep(_metadata, SYS_readv), named * pid, named * pid);
	expect_exit(_metadata, pid, 0);

	pthread_join(start_thread(_metadata, exit_on_sleep, (void *)SYS_futex), &tid);
	expect_waker(_metadata, last_sleep(_metadata, SYS_futex), named * getpid(),
		     named * (long)tid);
}

TEST_F(privacy, named_while_exiting)
{
	expect_exits(_metadata, true);
}

TEST_F(privacy, unobserved_exit_is_not_named)
{
	expect_exits(_metadata, false);
}

TEST_F(privacy, other_user_is_not_named)
{
	struct actor *root = process_actor(_metadata), *sleeper = watched_sleeper(_metadata);

	EXPECT_FALSE(is_named(sleeper, self->stranger));
	EXPECT_FALSE(is_named(sleeper, root));

	run(self->stranger, observe_task, 0);
	EXPECT_FALSE(is_named(sleeper, self->stranger));
}

TEST_F(privacy, same_user_is_not_named)
{
	struct actor *sleeper = watched_sleeper(_metadata), *waker = process_actor(_metadata);
	struct perf_event_attr clock = counter_attr();

	EXPECT_FALSE(is_named(sleeper, waker));
	EXPECT_FALSE(is_named(sleeper, thread_actor(_metadata)));

	clock.config = PERF_COUNT_SW_TASK_CLOCK;
	observe(_metadata, clock, waker->tid, -1);
	EXPECT_FALSE(is_named(sleeper, waker));
}

/* The other process observes both tasks, so the kernel does know the waker. */
TEST_F(privacy, observed_by_another_process_is_not_named)
{
	struct actor *sleeper = watched_sleeper(_metadata), *waker = process_actor(_metadata);
	struct actor *other = process_actor(_metadata);

	run(other, observe_task, waker->tid);
	run(other, observe_task, sleeper->tid);
	EXPECT_FALSE(is_named(sleeper, waker));

	observe(_metadata, counter_attr(), waker->tid, -1);
	EXPECT_TRUE(is_named(sleeper, waker));
}

TEST_F(privacy, named_only_while_enabled)
{
	struct actor *sleeper = watched_sleeper(_metadata), *waker = process_actor(_metadata);
	struct perf_event_attr attr = counter_attr();
	int fd = event_open(_metadata, &attr, waker->tid, -1);

	EXPECT_FALSE(is_named(sleeper, waker));
	enable(_metadata, fd);
	EXPECT_TRUE(is_named(sleeper, waker));
	disable(_metadata, fd);
	EXPECT_FALSE(is_named(sleeper, waker));
	enable(_metadata, fd);
	EXPECT_TRUE(is_named(sleeper, waker));
	close(fd);
	EXPECT_FALSE(is_named(sleeper, waker));
}

TEST_F(privacy, named_only_on_the_cpu_of_the_event)
{
	struct actor *sleeper = watched_sleeper(_metadata), *waker = process_actor(_metadata);

	observe(_metadata, counter_attr(), waker->tid, 1);
	EXPECT_FALSE(is_named(sleeper, waker));
	pin(_metadata, waker->tid, 1);
	EXPECT_TRUE(is_named(sleeper, waker));
	pin(_metadata, waker->tid, 0);
	EXPECT_FALSE(is_named(sleeper, waker));
}

TEST_F(privacy, earlier_waker_does_not_linger)
{
	struct actor *sleeper = watched_sleeper(_metadata), *waker = process_actor(_metadata);

	observe(_metadata, counter_attr(), waker->tid, -1);
	for (int i = 0; i < 3; i++) {
		EXPECT_TRUE(is_named(sleeper, waker));
		EXPECT_FALSE(is_named(sleeper, self->stranger));
	}
}

TEST_F(privacy, preemptor_is_not_named)
{
	struct actor *victim = watched_sleeper(_metadata), *rival = process_actor(_metadata);
	static const __u64 no_args[6];
	int preempted = 0;

	observe(_metadata, counter_attr(), 0, -1);
	observe(_metadata, counter_attr(), rival->tid, -1);
	start_spinning(victim, spin);
	start_spinning(rival, spin);
	start_spinning(self->stranger, spin);
	collect(&ring);

	/* The victim cannot run while the caller does. These are all the fields with an id. */
	while (preempted < 10) {
		nap(20 * MSEC);
		collect(&ring);
		for_each_wait() {
			EXPECT_TRUE(w->pid == victim->pid && w->tid == victim->tid);
			if (w->wait.state != PERF_WAIT_PREEMPTED)
				continue;
			EXPECT_EQ(w->wait.waker_pid | w->wait.waker_tid, 0);
			EXPECT_EQ(memcmp(w->sample.call.args, no_args, sizeof(no_args)), 0);
			preempted++;
		}
	}

	ASSERT_EQ(scan(_metadata, ring.fd, request(THREAD, victim->tid, WAITS), &log), 0);
	EXPECT_EQ(status_wait(_metadata, &log, victim->tid)->call.wait.waker_tid, 0);
	stop_spinning(self->stranger);
}

TEST_F(privacy, interrupted_task_is_not_named)
{
	struct actor *sleeper = watched_sleeper(_metadata), *spinner = process_actor(_metadata);
	int sleeps = 0;

	observe(_metadata, counter_attr(), spinner->tid, -1);
	ASSERT_TRUE(is_named(sleeper, spinner));

	/* Leave the spinner as the only task that the timer can interrupt. */
	pin(_metadata, 0, 1);
	start_spinning(spinner, spin);
	run(sleeper, take_naps, 20);
	stop_spinning(spinner);
	settle(sleeper);

	collect(&ring);
	for_each_wait() {
		if (!is_wait(w, sleeper->tid, SYS_clock_nanosleep, PERF_WAIT_SLEEP))
			continue;
		EXPECT_EQ(w->wait.cause, PERF_WAKE_TIMER);
		EXPECT_EQ(w->wait.waker_pid | w->wait.waker_tid, 0);
		sleeps++;
	}
	EXPECT_GT(sleeps, 0);
}

static void expect_user_words(struct __test_metadata *_metadata, const void *start, size_t size)
{
	const struct perf_event_header *header = start;

	for (size_t i = 0; i < size; i += 8) {
		__u64 word;

		memcpy(&word, start + i, 8);
		ASSERT_FALSE(is_kernel_address(word))
			TH_LOG("%#llx at offset %zu of type %u", word, i, header->type);
	}
}

/* Returns the number of samples. */
static int expect_no_kernel_address(struct ring *from)
{
	struct __test_metadata *_metadata = from->test;
	int samples = 0;

	while (ring_next(from, &record)) {
		if (record.header.type == PERF_RECORD_SAMPLE) {
			char *raw = (char *)FIELD(&record, RAW).word;

			/* Align the words of the raw data with the others. */
			memmove(raw, raw + 4, *(__u32 *)raw);
			samples++;
		}
		expect_user_words(_metadata, &record, record.header.size);
	}
	return samples;
}

/* New tasks, exits, page faults, sleeps and preemptions in the kernel. */
static void wait_in_many_ways(struct actor *actor)
{
	static char buffer[MB];
	int zero = open("/dev/zero", O_RDONLY);

	for (int i = 0; i < 3; i++) {
		pid_t pid = fork();

		if (!pid)
			_exit(read(zero, buffer, sizeof(buffer)) != sizeof(buffer));
		nap(MSEC);
		expect_exit(actor->test, pid, 0);
	}
	close(zero);
}

/* The stack and most registers are left out: a canary in them could pass for an address. */
TEST_F(privacy, no_kernel_address)
{
	struct perf_event_attr attr = inherited(wait_attr(1));
	struct ring deferred, clock;
	struct actor *actor;

	attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			    PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_USER_DATA_ID;
	attr.sample_regs_user = SP_AND_IP;
	attr.sample_regs_intr = SP_AND_IP;
	attr.sample_max_stack = 1;
	attr.exclude_callchain_kernel = 1;

	drop_privilege(_metadata, OBSERVER);
	actor = process_actor(_metadata);
	watch(_metadata, &ring, attr, actor->tid, 0);
	attr.user_data = 1;
	watch(_metadata, &deferred, attr, actor->tid, 0);
	attr.user_data = 0;
	attr.config = PERF_COUNT_SW_TASK_CLOCK;
	attr.config1 = PERF_CLOCK_KERNEL_AS_USER;
	attr.sample_period = MSEC;
	watch(_metadata, &clock, attr, actor->tid, 0);

	for (int samples = 0; samples < 50;) {
		run(actor, wait_in_many_ways, 0);
		settle(actor);
		EXPECT_GT(expect_no_kernel_address(&ring), 0);
		EXPECT_GT(expect_no_kernel_address(&deferred), 0);
		samples += expect_no_kernel_address(&clock);
	}

	ASSERT_EQ(scan(_metadata, ring.fd, request(SYSTEM, 0, WAITS), &log), 0);
	EXPECT_EQ(count_records(&log, PERF_RECORD_USER_DATA, actor->tid), 1);
	for_each_status(&log)
		expect_user_words(_metadata, s, s->header.size);
}

static void exec_program(struct actor *actor)
{
	dup2(actor->orders[0], 0);
	dup2(bell.fds[1], 1);
	_exit(execl((char *)actor->arg, "off_cpu_privacy", "--ring", NULL));
}

/* Once the program has dropped root again, only the loss of its events hides it. */
TEST_F(privacy, setuid_exec_ends_it_all)
{
	struct actor *sleeper, *program;
	struct ring own;
	__u64 count;

	strcpy(self->program, "/tmp/off_cpu_XXXXXX");
	copy_program(_metadata, self->program, 04755);
	sleeper = watched_sleeper(_metadata);
	observe(_metadata, inherited(counter_attr()), 0, -1);
	program = process_actor(_metadata);
	watch(_metadata, &own, wait_attr(1), program->tid, -1);
	ASSERT_TRUE(is_named(sleeper, program));
	settle(program);
	ASSERT_EQ(scan(_metadata, ring.fd, request(SYSTEM, 0, WAITS), &log), 0);
	EXPECT_EQ(count_records(&log, PERF_RECORD_WAIT, program->tid), 1);

	tell(program, exec_program, (long)self->program);
	ASSERT_EQ(read(bell.fds[0], &bell.byte, 1), 1);
	collect(&own);
	count = count_of(_metadata, own.fd);

	for (const char *order = "ru"; *order; order++) {
		put_to_sleep(sleeper, KB);
		ASSERT_EQ(write(program->orders[1], order, 1), 1);
		settle(sleeper);
		collect(&ring);
		expect_waker(_metadata, bell_wait(sleeper), 0, 0);

		if (*order == 'u')
			wait_for_sleep(program->tid, SYS_read);
		EXPECT_EQ(scan(_metadata, ring.fd, request(THREAD, program->tid, WAITS), &log),
			  *order == 'u' ? 0 : -EACCES);
		EXPECT_EQ(log.nr_records, 0);
		ASSERT_EQ(scan(_metadata, ring.fd, request(SYSTEM, 0, WAITS), &log), 0);
		EXPECT_EQ(count_records(&log, PERF_RECORD_WAIT, program->tid), 0);
	}

	ring_expect_empty(&own);
	EXPECT_EQ(count_of(_metadata, own.fd), count);
	kill_child(program->pid);
}

TEST_F(privacy, ioctl_reports_only_the_observed)
{
	struct actor *observed, *unobserved, *of_another, *disabled, *closed;
	int fd;

	/* This process observes the stranger, but may no longer be told about it. */
	observe(_metadata, counter_attr(), self->stranger->tid, -1);
	observed = watched_sleeper(_metadata);
	unobserved = process_actor(_metadata);
	of_another = process_actor(_metadata);
	disabled = process_actor(_metadata);
	closed = process_actor(_metadata);

	run(unobserved, observe_task, of_another->tid);
	settle(unobserved);
	disable(_metadata, observe(_metadata, counter_attr(), disabled->tid, -1));
	close(observe(_metadata, counter_attr(), closed->tid, -1));

	fd = status_open(_metadata, with_stack(counter_attr(), KB));
	ASSERT_EQ(scan(_metadata, fd, request(SYSTEM, 0, WAITS), &log), 0);
	EXPECT_EQ(count_records(&log, PERF_RECORD_WAIT, observed->tid), 1);
	EXPECT_GT(count_records(&log, PERF_RECORD_USER_DATA, observed->tid), 0);
	for_each_status(&log)
		EXPECT_EQ(sample_id(s)->tid, observed->tid);

	EXPECT_EQ(scan(_metadata, fd, request(THREAD, of_another->tid, WAITS), &log), 0);
	EXPECT_EQ(log.nr_records, 0);
	EXPECT_EQ(scan(_metadata, fd, request(THREAD, self->stranger->tid, WAITS), &log), -EACCES);
	EXPECT_EQ(log.nr_records, 0);
}

static void scan_with_our_event(struct actor *actor)
{
	struct __test_metadata *_metadata = actor->test;

	ASSERT_EQ(scan(_metadata, ring.fd, request(SYSTEM, 0, WAITS), &log), 0);
	EXPECT_EQ(log.nr_records, actor->arg);
}

/* Root's event is passed on to the sleeper's user, and to another. */
TEST_F(privacy, ioctl_checks_the_caller)
{
	watch(_metadata, &ring, wait_attr(0), self->stranger->tid, -1);
	run(actor_of(_metadata, STRANGER), scan_with_our_event, 1);
	run(actor_of(_metadata, OBSERVER), scan_with_our_event, 0);
}

static void observe_and_exec(struct actor *actor)
{
	dup2(observe(actor->test, counter_attr(), actor->arg, -1), 0);
	_exit(execl("/proc/self/exe", "off_cpu_privacy", "--scan", NULL));
}

TEST_F(privacy, exec_makes_another_observer)
{
	struct actor *sleeper = watched_sleeper(_metadata), *observer = process_actor(_metadata);

	tell(observer, observe_and_exec, sleeper->tid);
	expect_exit(_metadata, observer->pid, 10);
}

/* It runs as process 1. wait_for_sleep() needs a /proc with the new ids. */
static void observe_inside(struct actor *init)
{
	struct actor *outsider = (struct actor *)init->arg, *sleeper, *waker;
	struct __test_metadata *_metadata = init->test;

	ASSERT_EQ(unshare(CLONE_NEWNS), 0);
	ASSERT_EQ(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	ASSERT_EQ(mount("proc", "/proc", "proc", 0, NULL), 0);

	sleeper = watched_sleeper(_metadata);
	waker = thread_actor(_metadata);
	ASSERT_TRUE(sleeper->tid == 2 && waker->pid == 1 && waker->tid == 3);
	observe(_metadata, counter_attr(), waker->tid, -1);
	EXPECT_TRUE(is_named(sleeper, waker));
	EXPECT_FALSE(is_named(sleeper, outsider));

	ASSERT_EQ(scan(_metadata, ring.fd, request(PROCESS, 2, WAITS), &log), 0);
	EXPECT_EQ(count_records(&log, PERF_RECORD_WAIT, 2), 1);
}

TEST_F(privacy, observer_in_a_pid_namespace)
{
	struct actor *outsider = actor_of(_metadata, OBSERVER);

	run(outsider, observe_task, 0);
	ASSERT_EQ(unshare(CLONE_NEWPID), 0);
	run(process_actor(_metadata), observe_inside, (long)outsider);
}

/* The actors have the ids that fork() has returned out here. */
TEST_F(privacy, tasks_in_a_pid_namespace)
{
	struct actor *sleeper, *waker;

	ASSERT_EQ(unshare(CLONE_NEWPID), 0);
	sleeper = watched_sleeper(_metadata);
	waker = process_actor(_metadata);
	observe(_metadata, counter_attr(), waker->tid, -1);
	EXPECT_TRUE(is_named(sleeper, waker));
}

static const char * const wakeups[] = { "sched/sched_waking", "sched/sched_wakeup" };

static struct perf_event_attr tracepoint_attr(struct __test_metadata *_metadata, const char *name)
{
	struct perf_event_attr attr = on_tracepoint(_metadata, counter_attr(), name);

	attr.sample_period = 1;
	attr.exclude_kernel = 0;
	return attr;
}

/* Have @waker wake @sleeper, with the event of "ring" enabled only for that. */
static void trace_wakeup(struct actor *sleeper, struct actor *waker)
{
	put_to_sleep(sleeper, KB);
	enable(sleeper->test, ring.fd);
	run(waker, ring_bell, 0);
	settle(sleeper);
	disable(sleeper->test, ring.fd);
}

/*
 * The sleeper's events are not active when it is woken, so they take no sample,
 * even for root. One that is bound to the CPU of the wakeup does count it.
 */
TEST_F(privacy, tracepoint_on_the_sleeper_takes_no_sample)
{
	struct actor *sleeper = process_actor(_metadata);

	/* Any wakeup by the sleeper, or by an interrupt on it, is sampled as its own. */
	for (int i = 0; i < ARRAY_SIZE(wakeups); i++) {
		struct perf_event_attr attr = tracepoint_attr(_metadata, wakeups[i]);

		for (int cpu = -1; cpu <= 1; cpu++) {
			__u64 samples = 0;

			ring_open_on(_metadata, &ring, attr, sleeper->tid, cpu, RING_SIZE);
			trace_wakeup(sleeper, self->stranger);
			for (; ring_next(&ring, &record); samples++)
				EXPECT_EQ(sample_tid(&record), sleeper->tid);
			EXPECT_EQ(count_of(_metadata, ring.fd) > samples, cpu == 0)
				TH_LOG("%s on CPU %d", wakeups[i], cpu);
		}
	}
}

/* An event on the waker does take a sample, but with the user state of the waker. */
TEST_F(privacy, tracepoint_on_the_waker_shows_no_sleeper)
{
	struct actor *sleeper = process_actor(_metadata), *waker = self->stranger;
	char filter[32];

	snprintf(filter, sizeof(filter), "pid == %d", sleeper->tid);
	for (int i = 0; i < ARRAY_SIZE(wakeups); i++) {
		struct perf_event_attr attr = tracepoint_attr(_metadata, wakeups[i]);
		__u64 *regs;

		ring_open_on(_metadata, &ring, with_stack(attr, KB), waker->tid, -1, RING_SIZE);
		ASSERT_EQ(ioctl(ring.fd, PERF_EVENT_IOC_SET_FILTER, filter), 0);
		trace_wakeup(sleeper, waker);

		ring_expect(&ring, &record, PERF_RECORD_SAMPLE);
		EXPECT_EQ(sample_tid(&record), waker->tid);
		ASSERT_EQ(VALUE(&record, REGS_USER), PERF_SAMPLE_REGS_ABI_64);
		regs = FIELD(&record, REGS_USER).word + 1;
		EXPECT_NE(regs[AT_IP], sleeper->ip);
		EXPECT_NE(regs[AT_SP], (uintptr_t)bell.stack - KB);
	}
}

/* A task gets a sample as it leaves its CPU, and none that would end the wait. */
TEST_F(privacy, tracepoint_of_a_switch_has_no_end)
{
	struct actor *sleeper = process_actor(_metadata);
	long switches = switches_of(sleeper->tid);

	watch(_metadata, &ring, tracepoint_attr(_metadata, "sched/sched_switch"), sleeper->tid, 0);
	hold(sleeper, MSEC);
	switches = switches_of(sleeper->tid) - switches;
	EXPECT_GE(switches, 2);
	EXPECT_EQ(samples_of(&ring, sleeper->tid), switches);
	EXPECT_EQ(count_of(_metadata, ring.fd), switches);
}

TEST_F(privacy, tracepoints_need_privilege)
{
	struct perf_event_attr attrs[] = {
		tracepoint_attr(_metadata, "sched/sched_switch"),
		tracepoint_attr(_metadata, wakeups[0]),
		tracepoint_attr(_metadata, wakeups[1]),
	};
	struct actor *sleeper;

	drop_privilege(_metadata, OBSERVER);
	sleeper = process_actor(_metadata);
	for (int i = 0; i < ARRAY_SIZE(attrs); i++) {
		struct perf_event_attr attr = attrs[i];

		EXPECT_EQ(try_open(attr, sleeper->tid, 0, 0), EACCES);

		/* What is allowed gets nothing, as these tracepoints are in the kernel. */
		attr.exclude_kernel = 1;
		watch(_metadata, &ring, attr, sleeper->tid, 0);
		hold(sleeper, MSEC);
		ring_expect_empty(&ring);
		EXPECT_EQ(count_of(_metadata, ring.fd), 0);

		attr.sample_type |= PERF_SAMPLE_RAW;
		EXPECT_EQ(try_open(attr, sleeper->tid, 0, 0), EPERM);
		EXPECT_EQ(try_open(attr, 0, -1, 0), EPERM);
	}
}

TEST_HARNESS_MAIN
