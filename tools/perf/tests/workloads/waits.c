// SPDX-License-Identifier: GPL-2.0
/*
 * Programs whose threads wait for each other, built without frame pointers. At its end
 * each prints the nanoseconds that it spent in its functions, by its own clock.
 */
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <linux/compiler.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/types.h>
#include "../tests.h"

#define IDLE_WORKERS	16
#define SHORT_JOBS	12
#define NODES		6
#define TOKENS		3

static int rounds;
static unsigned int seed;
static sem_t sems[NODES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t meeting;

static void check(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static u64 now(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * NSEC_PER_SEC + ts.tv_nsec;
}

static void tell(const char *name, u64 ns)
{
	dprintf(STDOUT_FILENO, "%s %llu\n", name, (unsigned long long)ns);
}

/*
 * Define a function that adds to @spent how long it has really taken. A common helper
 * would not do, as perf waits names the program's innermost function.
 */
#define COMPUTES(name)						\
static noinline void name(unsigned int us, u64 *spent)		\
{								\
	u64 start = now();					\
								\
	while (now() - start < us * NSEC_PER_USEC) {		\
		for (int i = 0; i < 4000; i++)			\
			barrier();				\
	}							\
	*spent += now() - start;				\
}

#define SLEEPS(name)						\
static noinline void name(unsigned int us, u64 *spent)		\
{								\
	u64 start = now();					\
								\
	usleep(us);						\
	*spent += now() - start;				\
}

/* A task has its name from birth, as it inherits that of its parent. */
static pthread_t start_thread(const char *name, void *(*fn)(void *), void *arg)
{
	pthread_t thread;

	prctl(PR_SET_NAME, name);
	errno = pthread_create(&thread, NULL, fn, arg);
	check(!errno, "pthread_create");
	prctl(PR_SET_NAME, "main");
	return thread;
}

static void start_process(const char *name, void (*fn)(unsigned int, u64 *), unsigned int us)
{
	pid_t pid = fork();
	u64 spent = 0;

	check(pid >= 0, "fork");
	if (!pid) {
		prctl(PR_SET_NAME, name);
		fn(us, &spent);
		tell(name, spent);
		_exit(0);
	}
}

static void wait_for_children(void)
{
	int status;

	while (wait(&status) > 0) {
		if (status)
			exit(1);
	}
}

static void stay_on_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	check(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
}

enum { HOLD, ASK, ANSWER, NEVER };

COMPUTES(chain_compute)
SLEEPS(chain_sleep)

static noinline void *chain_holder(void *unused __maybe_unused)
{
	u64 computed = 0, slept = 0;

	for (int i = 0; i < rounds; i++) {
		sem_wait(&sems[HOLD]);
		pthread_mutex_lock(&lock);
		sem_post(&sems[ASK]);
		/* The other thread needs the CPU to get as far as the mutex. */
		usleep(100);
		chain_compute(30000, &computed);
		chain_sleep(10000, &slept);
		pthread_mutex_unlock(&lock);
	}
	tell("chain_compute", computed);
	tell("chain_sleep", slept);
	return NULL;
}

static noinline void *chain_middle(void *unused __maybe_unused)
{
	for (int i = 0; i < rounds; i++) {
		sem_wait(&sems[ASK]);
		pthread_mutex_lock(&lock);
		pthread_mutex_unlock(&lock);
		sem_post(&sems[ANSWER]);
	}
	return NULL;
}

static noinline void chain_request(void)
{
	sem_post(&sems[HOLD]);
	sem_wait(&sems[ANSWER]);
}

static noinline void *bystander_idle(void *unused __maybe_unused)
{
	sem_wait(&sems[NEVER]);
	return NULL;
}

/* It runs while the holder sleeps, so the timer's interrupt lands on it. */
static noinline void *bystander_spin(void *unused __maybe_unused)
{
	struct sched_param param = {};

	check(!sched_setscheduler(0, SCHED_IDLE, &param), "sched_setscheduler");
	for (;;)
		barrier();
	return NULL;
}

/* A request waits for a thread that waits for a mutex. */
static void chain(void)
{
	pthread_t holder;

	stay_on_this_cpu();
	for (int i = 0; i < IDLE_WORKERS; i++)
		start_thread("idle", bystander_idle, NULL);
	start_thread("spinner", bystander_spin, NULL);
	start_thread("middle", chain_middle, NULL);
	holder = start_thread("holder", chain_holder, NULL);

	for (int i = 0; i < rounds; i++)
		chain_request();
	pthread_join(holder, NULL);
}

static int listener;

COMPUTES(server_slow)
COMPUTES(client_prepare)
SLEEPS(client_think)

static noinline void server(unsigned int us, u64 *spent)
{
	int fd = accept(listener, NULL, NULL);
	char byte;

	while (read(fd, &byte, 1) == 1) {
		/* The client needs the CPU to get as far as its read(). */
		usleep(100);
		server_slow(us, spent);
		check(write(fd, &byte, 1) == 1, "write");
	}
}

static noinline void client_request(int fd, u64 *prepared)
{
	char byte = 0;

	client_prepare(10000, prepared);
	check(write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1, "request");
}

/* A client and a server, which is another process, talk TCP. */
static void loopback(void)
{
	struct sockaddr_in in = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	struct sockaddr *addr = (struct sockaddr *)&in;
	u64 prepared = 0, requested = 0, thought = 0;
	socklen_t size = sizeof(in);
	int fd;

	listener = socket(AF_INET, SOCK_STREAM, 0);
	check(!bind(listener, addr, size) && !listen(listener, 1) &&
	      !getsockname(listener, addr, &size), "listen");
	start_process("server", server, 20000);
	fd = socket(AF_INET, SOCK_STREAM, 0);
	check(!connect(fd, addr, size), "connect");

	for (int i = 0; i < rounds; i++) {
		u64 start = now();

		client_request(fd, &prepared);
		requested += now() - start;
		client_think(5000, &thought);
	}
	close(fd);
	wait_for_children();
	tell("client_prepare", prepared);
	tell("client_request", requested);
}

SLEEPS(job_long)
SLEEPS(job_short)
COMPUTES(job_last)

/*
 * The short jobs take the most time in total, but are not on the critical path. The jobs
 * start one at a time, or the long one could wait for a page that a short one has locked.
 */
static void jobs(void)
{
	for (int i = 0; i <= SHORT_JOBS; i++) {
		if (i == SHORT_JOBS / 2)
			start_process("long", job_long, 400000);
		else
			start_process("short", job_short, 100000);
		usleep(5000);
	}
	wait_for_children();
	start_process("last", job_last, 200000);
	wait_for_children();
}

COMPUTES(ping_work)
COMPUTES(pong_work)

static noinline void *pong(void *unused __maybe_unused)
{
	u64 spent = 0;

	for (int i = 0; i < rounds; i++) {
		sem_wait(&sems[1]);
		pong_work(50, &spent);
		sem_post(&sems[0]);
	}
	tell("pong_work", spent);
	return NULL;
}

static noinline void *ping(void *unused __maybe_unused)
{
	u64 start = now(), spent = 0;

	for (int i = 0; i < rounds; i++) {
		ping_work(100, &spent);
		sem_post(&sems[1]);
		sem_wait(&sems[0]);
	}
	tell("wall", now() - start);
	tell("ping_work", spent);
	return NULL;
}

static void pingpong(void)
{
	pthread_t other = start_thread("pong", pong, NULL);

	pthread_join(start_thread("ping", ping, NULL), NULL);
	pthread_join(other, NULL);
}

SLEEPS(barrier_late)
SLEEPS(barrier_early)

static noinline void *meet(void *early)
{
	u64 spent = 0;

	for (int i = 0; i < rounds; i++) {
		if (early)
			barrier_early(10000, &spent);
		else
			barrier_late(20000, &spent);
		pthread_barrier_wait(&meeting);
	}
	tell(early ? "barrier_early" : "barrier_late", spent);
	return NULL;
}

/* Two threads meet at a barrier. The main thread waits for the one that is always early. */
static void slack(void)
{
	pthread_t late;

	pthread_barrier_init(&meeting, NULL, 2);
	late = start_thread("late", meet, NULL);
	pthread_join(start_thread("early", meet, (void *)"early"), NULL);
	pthread_join(late, NULL);
}

COMPUTES(graph_compute)
SLEEPS(graph_sleep)

static struct node {
	pthread_t thread;
	unsigned int seed;
	/* It hands a token to one of these, after work of up to so many microseconds. */
	int next[2];
	int us;
	/* How much of that work is sleep, and how much is under the lock, in tenths. */
	int sleeps;
	int locks;
} nodes[NODES];

static noinline void *graph_node(void *arg)
{
	struct node *node = arg;
	u64 spent = 0;

	while (!sem_wait(&sems[node - nodes]) &&
	       __atomic_sub_fetch(&rounds, 1, __ATOMIC_RELAXED) >= 0) {
		bool locks = rand_r(&node->seed) % 10 < node->locks;
		int us = rand_r(&node->seed) % node->us;

		if (locks)
			pthread_mutex_lock(&lock);
		if (rand_r(&node->seed) % 10 < node->sleeps)
			graph_sleep(us, &spent);
		else
			graph_compute(us, &spent);
		if (locks)
			pthread_mutex_unlock(&lock);
		sem_post(&sems[node->next[rand_r(&node->seed) % 2]]);
	}

	for (int i = 0; i < NODES; i++)
		sem_post(&sems[i]);
	return NULL;
}

/* Tokens go round a random graph of threads. Only a trace can tell what its path was. */
static void graph(void)
{
	for (int i = 0; i < NODES; i++) {
		char name[] = { 'n', 'o', 'd', 'e', 'A' + i, 0 };
		struct node *node = &nodes[i];

		node->seed = rand_r(&seed);
		node->next[0] = (i + 1) % NODES;
		node->next[1] = rand_r(&seed) % NODES;
		node->us = 100 << rand_r(&seed) % 5;
		node->sleeps = rand_r(&seed) % 10;
		node->locks = rand_r(&seed) % 5;
		node->thread = start_thread(name, graph_node, node);
	}
	for (int i = 0; i < TOKENS; i++)
		sem_post(&sems[i]);
	for (int i = 0; i < NODES; i++)
		pthread_join(nodes[i].thread, NULL);
}

static void *run_sleep(void *unused __maybe_unused)
{
	execlp("sleep", "sleep", "0.5", NULL);
	check(false, "exec");
	return NULL;
}

/* The main thread dies, and the process goes on. */
static void thread_exec(void)
{
	pthread_join(start_thread("execer", run_sleep, NULL), NULL);
}

static const struct {
	const char *name;
	void (*run)(void);
} scenarios[] = {
	{ "chain",	chain },
	{ "loopback",	loopback },
	{ "jobs",	jobs },
	{ "pingpong",	pingpong },
	{ "slack",	slack },
	{ "graph",	graph },
	{ "exec",	thread_exec },
};

static int waits(int argc, const char **argv)
{
	rounds = argc > 1 ? atoi(argv[1]) : 20;
	seed = argc > 2 ? atoi(argv[2]) : 1;
	for (int i = 0; i < NODES; i++)
		sem_init(&sems[i], 0, 0);

	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		if (argc > 0 && !strcmp(argv[0], scenarios[i].name) && rounds > 0) {
			prctl(PR_SET_NAME, "main");
			scenarios[i].run();
			return 0;
		}
	}

	fputs("Arguments: chain|loopback|jobs|pingpong|slack|graph|exec [rounds [seed]]\n", stderr);
	return 1;
}

DEFINE_WORKLOAD(waits);
