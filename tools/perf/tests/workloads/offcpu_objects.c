// SPDX-License-Identifier: GPL-2.0
/*
 * A thread for each kind of object that can be waited on, named after it. This prints the
 * numbers that a test cannot know, and then "ready". A line of input ends all the waits.
 *
 * With "hints", the threads differ in how they wait, and the exit kills those that are left.
 * With "ask", the program times two requests and exits.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <arpa/inet.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <linux/compiler.h>
#include <linux/futex.h>
#include <linux/kernel.h>
#include "../tests.h"

#define say(...)	dprintf(STDOUT_FILENO, __VA_ARGS__)
#define must(call)	objects_must(call, #call)

#ifndef __NR_pidfd_open
#define __NR_pidfd_open	434
#endif

#define MAX_WAITERS	48
#define LONG_NAME	"a_name_that_is_too_long_for_the_sample_and_so_loses_its_beginning_0123456789"

/* The lock is far enough into .bss to be in anonymous memory. */
static struct {
	char before[0x10000];
	pthread_mutex_t lock;
} objects_pool;

/* This one is in .data, and so in a mapping of the file. */
static struct {
	pthread_mutex_t lock;
	int not_zero;
} objects_data = { PTHREAD_MUTEX_INITIALIZER, 1 };

static pthread_mutex_t objects_timed, objects_recursive, objects_robust, objects_pi, objects_orphan;
static pthread_cond_t objects_cond = PTHREAD_COND_INITIALIZER;
static sem_t objects_sem;

/* This is not a mutex, but has the value of a contended one and a tid in the owner's place. */
static int objects_fake[6] __aligned(8) = { 2, 7, 1, 1 };

static struct waiter {
	pthread_t thread;
	const char *name;
	void (*wait)(void *object);
	void *object;
	/* Nothing wakes this waiter, so a signal has to end its wait. */
	bool interrupt;
} waiters[MAX_WAITERS];
static int nr_waiters, sem_id;

static long objects_must(long result, const char *what)
{
	if (result < 0) {
		perror(what);
		exit(1);
	}
	return result;
}

static void *run_waiter(void *arg)
{
	struct waiter *waiter = arg;

	prctl(PR_SET_NAME, waiter->name);
	waiter->wait(waiter->object);
	return NULL;
}

static pthread_t start(const char *name, void (*wait)(void *), void *object, bool interrupt)
{
	struct waiter *waiter = &waiters[nr_waiters++];

	*waiter = (struct waiter){
		.name = name, .wait = wait, .object = object, .interrupt = interrupt,
	};
	errno = pthread_create(&waiter->thread, NULL, run_waiter, waiter);
	must(-errno);
	return waiter->thread;
}

static void start_on(const char *name, void (*wait)(void *), long number)
{
	start(name, wait, (void *)number, /*interrupt=*/true);
}

static void take_mutex(void *mutex)
{
	pthread_mutex_lock(mutex);
	pthread_mutex_unlock(mutex);
}

static void take_mutex_in_time(void *mutex)
{
	pthread_mutex_timedlock(mutex, &(struct timespec){ .tv_sec = time(NULL) + 3600 });
}

static void *keep_mutex(void *mutex)
{
	pthread_mutex_lock(mutex);
	return NULL;
}

static void wait_cond(void *cond)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&mutex);
	pthread_cond_wait(cond, &mutex);
}

static void wait_sem(void *sem)
{
	sem_wait(sem);
}

static void wait_futex(void *word)
{
	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, *(int *)word, NULL);
}

static void wait_thread(void *thread)
{
	pthread_join((pthread_t)thread, NULL);
}

static void wait_read(void *fd)
{
	char bytes[8];

	if (read((long)fd, bytes, sizeof(bytes)) < 0 && errno != EINTR)
		must(-1);
}

static void wait_poll(void *fd)
{
	poll(&(struct pollfd){ .fd = (long)fd, .events = POLLIN }, 1, -1);
}

static void wait_poll_two(void *fd)
{
	struct pollfd fds[] = { { (long)fd, POLLIN, 0 }, { eventfd(0, 0), POLLIN, 0 } };

	poll(fds, ARRAY_SIZE(fds), -1);
}

static void wait_accept(void *fd)
{
	accept((long)fd, NULL, NULL);
}

static void wait_child(void *pid)
{
	waitpid((long)pid, NULL, 0);
}

static void wait_semop(void *num)
{
	semop(sem_id, &(struct sembuf){ .sem_num = (long)num, .sem_op = -1 }, 1);
}

static void take_flock(void *fd)
{
	flock((long)fd, LOCK_EX);
}

static void lock_byte(int fd, int cmd, int byte)
{
	fcntl(fd, cmd, &(struct flock){ .l_type = F_WRLCK, .l_start = byte, .l_len = 1 });
}

static void take_byte_0(void *fd)
{
	lock_byte((long)fd, F_SETLKW, 0);
}

static void take_byte_1(void *fd)
{
	lock_byte((long)fd, F_OFD_SETLKW, 1);
}

static int open_file(const char *name)
{
	return must(open(name, O_RDWR | O_CREAT, 0600));
}

/* Start a process that does @first, and then waits to be killed. */
static pid_t start_process(const char *name, void (*first)(void *), void *object, bool may_block)
{
	int done[2];
	pid_t pid;

	must(pipe(done));
	pid = must(fork());
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, name);
		first(object);
		close(done[1]);
		for (;;)
			pause();
	}

	close(done[1]);
	if (!may_block)
		wait_read((void *)(long)done[0]);
	return pid;
}

static void init_mutex(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	set(&attr, value);
	pthread_mutex_init(mutex, &attr);
}

static pthread_mutex_t *held[] = {
	&objects_pool.lock, &objects_data.lock, &objects_timed, &objects_recursive, &objects_robust,
	&objects_pi, NULL,
};

static sem_t locks_taken;

static void *hold_mutexes(void *unused __maybe_unused)
{
	prctl(PR_SET_NAME, "holder");
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		pthread_mutex_lock(held[i]);
	sem_post(&locks_taken);

	wait_read((void *)STDIN_FILENO);
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		pthread_mutex_unlock(held[i]);
	return NULL;
}

/* Returns the thread that joins the holder of the mutexes, and so outlives it. */
static pthread_t start_futexes(void)
{
	pthread_mutex_t *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_t holder;

	init_mutex(&objects_recursive, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
	init_mutex(&objects_robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
	init_mutex(&objects_pi, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
	init_mutex(shared, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
	held[ARRAY_SIZE(held) - 1] = shared;
	say("shared %p\n", shared);

	sem_init(&locks_taken, 0, 0);
	sem_init(&objects_sem, 0, 0);
	pthread_create(&holder, NULL, keep_mutex, &objects_orphan);
	pthread_join(holder, NULL);
	pthread_create(&holder, NULL, hold_mutexes, NULL);
	sem_wait(&locks_taken);

	/* The first has only a copy of the mutex, which nobody holds any more. */
	start_process("forked", take_mutex, &objects_data.lock, /*may_block=*/true);
	start_process("shared", take_mutex, shared, /*may_block=*/true);

	start("bss", take_mutex, &objects_pool.lock, false);
	start("data", take_mutex, &objects_data.lock, false);
	start("timed", take_mutex_in_time, &objects_timed, false);
	start("recursive", take_mutex, &objects_recursive, false);
	start("robust", take_mutex, &objects_robust, false);
	start("pi", take_mutex, &objects_pi, false);
	start("orphan", take_mutex, &objects_orphan, false);
	start("cond", wait_cond, &objects_cond, false);
	start("sem", wait_sem, &objects_sem, true);
	start("fake", wait_futex, objects_fake, true);
	start("library", wait_futex, dlsym(RTLD_NEXT, "getdate_err"), true);
	return start("join", wait_thread, (void *)holder, false);
}

/* Join as glibc 2.43 does, with any glibc: the word that the kernel clears is not a tid. */
static __thread int join_state = 2;
static sem_t state_is_set, state_was_cleared;
static int *joined_state;

static void *exit_by_state(void *name)
{
	prctl(PR_SET_NAME, name);
	syscall(__NR_set_tid_address, &join_state);
	joined_state = &join_state;
	sem_post(&state_is_set);
	take_mutex(&objects_pool.lock);
	return NULL;
}

static void join_by_state(void *name)
{
	pthread_t thread;

	pthread_create(&thread, NULL, exit_by_state, name);
	sem_wait(&state_is_set);
	syscall(SYS_futex, joined_state, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, join_state, NULL,
		NULL, FUTEX_BITSET_MATCH_ANY);
}

/* The C library cannot join this thread. */
static void *run_state_joiner(void *name)
{
	prctl(PR_SET_NAME, "join_state");
	syscall(__NR_set_tid_address, &join_state);
	join_by_state(name);
	sem_post(&state_was_cleared);
	return NULL;
}

static void start_joins_by_state(void)
{
	pthread_t thread;

	sem_init(&state_is_set, 0, 0);
	sem_init(&state_was_cleared, 0, 0);
	start_process("join_forked", join_by_state, (void *)"joined_forked", /*may_block=*/true);
	pthread_create(&thread, NULL, run_state_joiner, (void *)"joined_state");
}

/* The futex's page is truncated away, so reading it would fault. Zeros are a valid mutex. */
static void start_uncached(void)
{
	int fd = open_file("uncached"), *word;

	must(ftruncate(fd, getpagesize()));
	word = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	*word = 2;
	say("uncached %p\n", word);
	start("uncached", wait_futex, word, /*interrupt=*/true);

	/* This counts the waiters, and leaves them where they are. */
	while (!must(syscall(SYS_futex, word, FUTEX_REQUEUE_PRIVATE, 0, 1, word)))
		usleep(1000);
	must(ftruncate(fd, 0));
	must(ftruncate(fd, getpagesize()));
}

static unsigned long inode_of(int fd)
{
	struct stat st;

	must(fstat(fd, &st));
	return st.st_ino;
}

union address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct sockaddr_un un;
};

/* Both families have the port in the same place. */
static int port_of(int fd, union address *addr)
{
	socklen_t len = sizeof(*addr);

	must(getsockname(fd, &addr->any, &len));
	return ntohs(addr->in.sin_port);
}

/* Returns the server's socket, or -1 if the machine lacks that address. */
static int start_client(const char *name, int type, union address addr)
{
	int server = socket(addr.any.sa_family, type, 0), client, port;

	if (server < 0 || bind(server, &addr.any, sizeof(addr.in6)))
		return -1;

	listen(server, 1);
	port = port_of(server, &addr);
	client = must(socket(addr.any.sa_family, type, 0));
	must(connect(client, &addr.any, sizeof(addr.in6)));
	if (type == SOCK_STREAM)
		must(accept(server, NULL, NULL));

	say("%s %d %d\n", name, port_of(client, &addr), port);
	start_on(name, wait_read, client);
	return server;
}

static void start_sockets(void)
{
	union address v4 = {
		.in = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK + 1) } },
	};
	union address v6 = { .in6 = { .sin6_family = AF_INET6, .sin6_addr = in6addr_loopback } };
	struct sockaddr_un path = { AF_UNIX, "socket" };
	int server = must(socket(AF_UNIX, SOCK_STREAM, 0));
	int client = must(socket(AF_UNIX, SOCK_STREAM, 0));

	must(bind(server, (void *)&path, sizeof(path)));
	must(listen(server, 1));
	must(connect(client, (void *)&path, sizeof(path)));
	say("unix %lu %lu\n", inode_of(client), inode_of(must(accept(server, NULL, NULL))));
	start_on("unix", wait_read, client);

	start_on("accept", wait_accept, must(start_client("tcp4", SOCK_STREAM, v4)));
	start_on("poll", wait_poll, must(start_client("udp4", SOCK_DGRAM, v4)));
	start_client("tcp6", SOCK_STREAM, v6);
	start_client("udp6", SOCK_DGRAM, v6);
}

static void start_files(void)
{
	int fds[2];

	must(pipe(fds));
	say("pipe %lu\n", inode_of(fds[0]));
	start_on("pipe", wait_read, fds[0]);
	start_on("poll_two", wait_poll_two, fds[0]);
	start_on("eventfd", wait_read, must(eventfd(0, 0)));

	fds[0] = must(syscall(__NR_pidfd_open, getpid(), 0));
	/* Before Linux 6.9, a pidfd has a name and shares the inode of all anonymous files. */
	if (inode_of(fds[0]) == inode_of(must(eventfd(0, 0))))
		say("pidfd [pidfd]\n");
	else
		say("pidfd %lu\n", inode_of(fds[0]));
	start_on("pidfd", wait_poll, fds[0]);

	must(mkfifo("fifo", 0600));
	must(mkfifo(LONG_NAME, 0600));
	start_on("fifo", wait_read, open_file("fifo"));
	start_on("long", wait_read, open_file(LONG_NAME));

	sem_id = must(semget(IPC_PRIVATE, 3, 0600));
	say("semop %d\n", sem_id);
	start_on("semop", wait_semop, 2);
}

static void start_file_locks(void)
{
	long inherited = open_file("stale");
	pid_t pid = start_process("gone", take_flock, (void *)inherited, /*may_block=*/false);

	/* The lock stays with the open file. */
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	start_on("stale", take_flock, open_file("stale"));

	flock(open_file("own"), LOCK_EX);
	start_on("own", take_flock, open_file("own"));

	pid = start_process("locker", take_flock, (void *)(long)open_file("lock"), false);
	start_on("child", wait_child, pid);
	start_on("flock", take_flock, open_file("lock"));
	start_on("flock_too", take_flock, open_file("lock"));

	start_process("locker_0", take_byte_0, (void *)(long)open_file("bytes"), false);
	start_process("locker_1", take_byte_1, (void *)(long)open_file("bytes"), false);
	start_on("byte_0", take_byte_0, open_file("bytes"));
	start_on("byte_1", take_byte_1, open_file("bytes"));
}

struct connection {
	int listener, client, server;
};

/* The family of a @name is AF_UNIX. Without one, this uses TCP. */
static struct connection connect_ends(const char *name, int backlog, bool bind_client)
{
	union address addr = {
		.in = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } },
	};
	socklen_t len = name ? sizeof(addr.un) : sizeof(addr.in);
	struct connection ends;

	if (name) {
		addr.un = (struct sockaddr_un){ .sun_family = AF_UNIX };
		snprintf(addr.un.sun_path, sizeof(addr.un.sun_path), "%s", name);
	}

	ends.listener = must(socket(addr.any.sa_family, SOCK_STREAM, 0));
	ends.client = must(socket(addr.any.sa_family, SOCK_STREAM, 0));
	must(bind(ends.listener, &addr.any, len));
	must(listen(ends.listener, backlog));
	/* The kernel picks a port, or a name if it is given only the family. */
	if (bind_client)
		must(bind(ends.client, &addr.any, name ? sizeof(sa_family_t) : len));

	must(getsockname(ends.listener, &addr.any, &len));
	must(connect(ends.client, &addr.any, len));
	ends.server = must(accept(ends.listener, NULL, NULL));
	return ends;
}

static void send_byte(long fd)
{
	must(write(fd, "", 1));
}

static void start_ends(const char *client, const char *server, struct connection ends)
{
	send_byte(ends.client);
	wait_read((void *)(long)ends.server);
	start_on(client, wait_read, ends.client);
	start_on(server, wait_read, ends.server);
}

static void start_all_ends(void)
{
	struct connection ends = connect_ends(NULL, 1, /*bind_client=*/false);
	union address addr;
	int fds[2];

	start_ends("tcp_client", "tcp_server", ends);
	start_on("tcp_listener", wait_accept, ends.listener);
	start_ends("bound_client", "backlog_0", connect_ends(NULL, 0, /*bind_client=*/true));

	fds[0] = must(socket(AF_INET, SOCK_DGRAM, 0));
	port_of(ends.listener, &addr);
	must(connect(fds[0], &addr.any, sizeof(addr.in)));
	start_on("udp_client", wait_read, fds[0]);
	start_on("udp_server", wait_read, must(socket(AF_INET, SOCK_DGRAM, 0)));

	ends = connect_ends(NULL, 0, /*bind_client=*/false);
	must(shutdown(ends.server, SHUT_WR));
	start_on("half_closed", wait_read, ends.server);

	ends = connect_ends("open", 1, /*bind_client=*/true);
	start_ends("unix_client", "unix_server", ends);
	start_on("unix_listener", wait_accept, ends.listener);

	ends = connect_ends("closed", 1, /*bind_client=*/false);
	close(ends.listener);
	start_ends("last_client", "last_server", ends);

	must(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
	start_on("pair", wait_read, fds[0]);
}

/* Two files to wait for, of which the second may become ready. */
static struct set {
	int fds[2];
	bool output;
} sets[MAX_WAITERS];

static void poll_set(void *arg)
{
	struct set *set = arg;
	short events = set->output ? POLLOUT : POLLIN;
	struct pollfd fds[] = { { set->fds[0], events, 0 }, { set->fds[1], events, 0 } };

	poll(fds, ARRAY_SIZE(fds), -1);
}

static void select_set(void *arg)
{
	struct set *set = arg;
	fd_set fds;

	FD_ZERO(&fds);
	FD_SET(set->fds[0], &fds);
	FD_SET(set->fds[1], &fds);
	select(FD_SETSIZE, set->output ? NULL : &fds, set->output ? &fds : NULL, NULL, NULL);
}

static void epoll_set(void *arg)
{
	struct set *set = arg;
	struct epoll_event event = { .events = set->output ? EPOLLOUT : EPOLLIN };
	int epoll = must(epoll_create1(0));

	epoll_ctl(epoll, EPOLL_CTL_ADD, set->fds[0], &event);
	epoll_ctl(epoll, EPOLL_CTL_ADD, set->fds[1], &event);
	epoll_wait(epoll, &event, 1, -1);
}

static pthread_t start_set(const char *name, void (*wait)(void *), int fd0, int fd1, bool output)
{
	sets[nr_waiters] = (struct set){ { fd0, fd1 }, output };
	return start(name, wait, &sets[nr_waiters], /*interrupt=*/false);
}

static void fill_pipe(int fds[2])
{
	int size;

	must(pipe(fds));
	size = must(fcntl(fds[1], F_SETPIPE_SZ, 1));
	while (size--)
		send_byte(fds[1]);
}

static void wait_write(void *fd)
{
	send_byte((long)fd);
}

static pthread_barrier_t all_locked;

static void lock_in_order(void *arg)
{
	pthread_mutex_t **locks = arg;

	pthread_mutex_lock(locks[0]);
	pthread_barrier_wait(&all_locked);
	pthread_mutex_lock(locks[1]);
	pause();
}

static void start_deadlock(void)
{
	static pthread_mutex_t *cycle[] = {
		&objects_data.lock, &objects_robust, &objects_pi, &objects_data.lock,
	};
	pthread_t thread;

	init_mutex(&objects_robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
	init_mutex(&objects_pi, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
	pthread_barrier_init(&all_locked, NULL, 4);
	thread = start("robust", lock_in_order, &cycle[0], /*interrupt=*/false);
	start("pi", lock_in_order, &cycle[1], /*interrupt=*/false);
	start("mutex", lock_in_order, &cycle[2], /*interrupt=*/false);
	pthread_barrier_wait(&all_locked);

	start("timed", take_mutex_in_time, &objects_data.lock, /*interrupt=*/false);
	start("join", wait_thread, (void *)thread, /*interrupt=*/false);
}

static void wait_pause(void *unused __maybe_unused)
{
	pause();
}

static int wait_with_hints(void)
{
	struct connection tcp = connect_ends(NULL, 1, /*bind_client=*/false);
	struct connection local = connect_ends("polled", 1, /*bind_client=*/false);
	int idle[2], input[2], full[2], drained[2];
	pthread_t woken[5];

	must(pipe(idle));
	must(pipe(input));
	fill_pipe(full);
	fill_pipe(drained);
	say("idle %lu\ninput %lu\n", inode_of(idle[0]), inode_of(input[0]));
	say("full %lu\ndrained %lu\n", inode_of(full[0]), inode_of(drained[0]));

	woken[0] = start_set("epoll", epoll_set, tcp.listener, tcp.server, false);
	woken[1] = start_set("poll", poll_set, local.listener, local.client, false);
	/* This descriptor is not in the first word of the set. */
	woken[2] = start_set("select", select_set, idle[0], must(dup2(input[0], 200)), false);
	woken[3] = start_set("epoll_out", epoll_set, full[1], drained[1], true);
	woken[4] = start_set("poll_eof", poll_set, idle[0], tcp.client, false);
	start_set("select_one", select_set, idle[0], idle[0], false);
	start_set("select_out", select_set, full[1], full[1], true);
	start_set("poll_out", poll_set, -1, full[1], true);
	start_on("write", wait_write, full[1]);
	start_on("pause", wait_pause, 0);
	start_all_ends();
	start_deadlock();
	say("ready\n");

	wait_read((void *)STDIN_FILENO);
	send_byte(tcp.client);
	send_byte(local.server);
	send_byte(input[1]);
	must(shutdown(tcp.server, SHUT_WR));
	must(read(drained[0], objects_pool.before, sizeof(objects_pool.before)));
	for (size_t i = 0; i < ARRAY_SIZE(woken); i++)
		pthread_join(woken[i], NULL);
	return 0;
}

#define ASK_STEP_US	100000

static bool asker_reads, answerer_polls;

static void answer(void *fd)
{
	if (!answerer_polls)
		wait_read(fd);
	while (!__atomic_load_n(&asker_reads, __ATOMIC_RELAXED))
		usleep(1000);

	usleep(ASK_STEP_US);
	send_byte((long)fd);
}

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* The reply takes two steps, and this waits for it only during the second. */
static void ask(const char *name, int own, long other, bool wakes)
{
	pthread_t thread;
	long long begin;

	asker_reads = false;
	answerer_polls = !wakes;
	thread = start("answerer", answer, (void *)other, /*interrupt=*/false);
	usleep(ASK_STEP_US);

	begin = now_ns();
	send_byte(own);
	usleep(ASK_STEP_US);
	__atomic_store_n(&asker_reads, true, __ATOMIC_RELAXED);
	wait_read((void *)(long)own);
	say("%s %lld\n", name, now_ns() - begin);
	pthread_join(thread, NULL);
}

static int ask_twice(void)
{
	struct connection tcp = connect_ends(NULL, 1, /*bind_client=*/false);
	int pair[2];

	must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	prctl(PR_SET_NAME, "asker");
	ask("tcp", tcp.client, tcp.server, /*wakes=*/false);
	ask("unix", pair[0], pair[1], /*wakes=*/true);
	return 0;
}

static void ignore(int sig __maybe_unused)
{
}

static int offcpu_objects(int argc, const char **argv)
{
	pthread_t last;

	if (argc == 2 && !chdir(argv[0])) {
		if (!strcmp(argv[1], "hints"))
			return wait_with_hints();
		if (!strcmp(argv[1], "ask"))
			return ask_twice();
	}

	if (argc != 1 || chdir(argv[0])) {
		fprintf(stderr, "Arguments: an empty directory, and optionally hints or ask\n");
		return 1;
	}

	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL);
	last = start_futexes();
	start_joins_by_state();
	start_uncached();
	start_file_locks();
	start_sockets();
	start_files();
	say("ready\n");

	pthread_join(last, NULL);
	sem_wait(&state_was_cleared);
	pthread_mutex_unlock(&objects_orphan);
	pthread_cond_signal(&objects_cond);
	for (struct waiter *waiter = waiters; waiter->name; waiter++) {
		if (waiter->interrupt)
			pthread_kill(waiter->thread, SIGUSR1);
		if (waiter->thread != last)
			pthread_join(waiter->thread, NULL);
	}

	semctl(sem_id, 0, IPC_RMID);
	return 0;
}

DEFINE_WORKLOAD(offcpu_objects);
