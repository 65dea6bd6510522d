// SPDX-License-Identifier: GPL-2.0
/* Write small recordings by hand, and check what perf waits prints for them. Times are in ms. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "debug.h"
#include "off-cpu/payload.h"
#include "strlist.h"
#include "tests.h"
#include "waits/folded.h"
#include "waits/path.h"
#include "waits/report.h"
#include "waits/screen.h"
#include "waits/shorten.h"

#define MAX_THREADS	32
#define END		1000

/* A thread's serial is its index. A cause is such a serial, or one of these. */
#define TIMER		(-OFF_CPU_CAUSE_TIMER)
#define DISK		(-OFF_CPU_CAUSE_DISK)
#define OUTSIDE		(-OFF_CPU_CAUSE_OUTSIDE)
#define RUNNABLE	(-OFF_CPU_CAUSE_RUNNABLE)
#define UNFINISHED	(-OFF_CPU_CAUSE_UNFINISHED)

static struct {
	struct waits_model model;
	struct {
		u32 pid, tid, nr_steps;
		bool exited;
	} threads[MAX_THREADS];
	int nr_threads;
	char *folded, *screen;
} scene;

static u64 at(int ms)
{
	return (u64)(5000 + ms) * NSEC_PER_MSEC;
}

static const char *text(const char *name)
{
	return name ? waits_pool__text(&scene.model.pool, name) : NULL;
}

static u64 step(int thread, u64 what, int start, int end, u64 link)
{
	struct off_cpu_step new = {
		.id = thread ? (u64)thread << 32 | ++scene.threads[thread].nr_steps : 0,
		.task = (u64)scene.threads[thread].pid << 32 | scene.threads[thread].tid,
		.what = what,
		.start = at(start),
		.woken = at(end),
		.end = at(end),
		.link = link,
	};

	waits_model__add_step(&scene.model, &new);
	return new.id;
}

static void sample(int thread, u64 time, struct waits_sample new)
{
	new.time = time;
	new.pid = scene.threads[thread].pid;
	new.tid = scene.threads[thread].tid;
	waits_model__add_sample(&scene.model, &new);
}

/* The frames have spaces between them. Those of the C library begin with "pthread_" or "__". */
static const struct waits_stack *stack(const char *names)
{
	struct waits_frame frames[8] = {};
	char copy[128], *rest = copy, *name;
	u32 nr = 0;

	strlcpy(copy, names, sizeof(copy));
	while ((name = strsep(&rest, " "))) {
		frames[nr].name = text(name);
		frames[nr++].code = waits_code__of(name, "program", NULL);
	}
	return waits_stack__findnew(&scene.model.pool, frames, nr);
}

static void begin(void)
{
	zfree(&scene.folded);
	zfree(&scene.screen);
	memset(&scene, 0, sizeof(scene));
	waits_model__init(&scene.model);
	step(0, OFF_CPU_STEP_WINDOW, 0, END, 0);
}

/* A thread that exists when the recording starts has a @parent of 0. */
static int task(u32 pid, u32 tid, const char *comm, int parent, int birth)
{
	int new = ++scene.nr_threads;

	scene.threads[new].pid = pid;
	scene.threads[new].tid = tid;
	if (parent)
		step(new, OFF_CPU_STEP_BIRTH, birth, birth, parent);
	if (comm)
		sample(new, at(birth), (struct waits_sample){
			.kind = WAITS_SAMPLE_COMM, .text = text(comm),
		});
	return new;
}

static int thread(const char *comm)
{
	return task(101, 101 + scene.nr_threads, comm, 0, 0);
}

static void command(int thread, int ms, const char *line)
{
	sample(thread, at(ms), (struct waits_sample){
		.kind = WAITS_SAMPLE_COMMAND, .text = text(line),
	});
}

static u64 exits(int thread, int turn_start, int ms, u64 link)
{
	scene.threads[thread].exited = true;
	return step(thread, OFF_CPU_STEP_EXIT, turn_start, ms, link);
}

static void runs(int thread, int start, int end, const char *names)
{
	for (int ms = start; ms < end; ms++)
		sample(thread, at(ms) + NSEC_PER_MSEC / 2,
		       (struct waits_sample){ .stack = stack(names) });
}

/* With no @names, the wait has no sample. */
static void sleeps(int thread, int start, int end, int cause, const char *names,
		   struct waits_sleep sleep)
{
	u8 state = cause == RUNNABLE ? OFF_CPU_PREEMPTED : OFF_CPU_SLEEP;
	u64 id = step(thread, off_cpu_step__pack(OFF_CPU_STEP_WAIT, 0,
						 cause < 0 ? -cause : OFF_CPU_CAUSE_TASK, state, 1),
		      start, end, cause < 0 ? 0 : cause);

	if (!names)
		return;

	sleep.stack = stack(names);
	sleep.object = text(sleep.object);
	sleep.waker_comm = text(sleep.waker_comm);
	sample(thread, at(end), (struct waits_sample){
		.kind = WAITS_SAMPLE_SLEEP, .step = id, .site = 1,
		.sleep = waits_pool__value(&scene.model.pool, &sleep, sizeof(sleep)),
	});
}

static void waits(int thread, int start, int end, int cause, const char *names, const char *object)
{
	sleeps(thread, start, end, cause, names, (struct waits_sleep){ .object = object });
}

/* Print the report if there is a @filter, and the critical path if it is NULL. */
static bool answer(const struct waits_filter *filter)
{
	size_t sizes[2];
	FILE *folded = open_memstream(&scene.folded, &sizes[0]);
	FILE *screen = open_memstream(&scene.screen, &sizes[1]);
	const struct waits_thread *end;
	struct waits_chains chains, idle;
	int err;

	for (int i = 1; i <= scene.nr_threads; i++) {
		if (!scene.threads[i].exited)
			step(i, OFF_CPU_STEP_LAST_TURN, END, END, 0);
	}

	waits_chains__init(&chains, &scene.model);
	waits_chains__init(&idle, &scene.model);
	err = !folded || !screen || waits_model__finish(&scene.model);
	end = err ? NULL : waits_path__thread(&scene.model, 0);
	if (filter)
		err = err || waits_report(filter, &chains, &idle) ||
		      waits_screen__report(screen, filter, &chains, &idle);
	else
		err = !end || waits_path(end, &chains) || waits_screen__path(screen, end, &chains);
	err = err || waits_chains__fprintf_folded(&chains, folded);

	if (folded)
		fclose(folded);
	if (screen)
		fclose(screen);
	pr_debug("%s%s", scene.screen, scene.folded);
	waits_chains__exit(&chains);
	waits_chains__exit(&idle);
	waits_model__exit(&scene.model);
	return !err;
}

static bool report(void)
{
	return answer(&(struct waits_filter){});
}

/* The time of the folded lines that begin with @start. */
static u64 ms_of(const char *start)
{
	u64 ns = 0;

	for (const char *line = scene.folded, *end; (end = strchr(line, '\n')); line = end + 1) {
		if (strstarts(line, start))
			ns += strtoull(memrchr(line, ' ', end - line), NULL, 10);
	}
	return (ns + NSEC_PER_MSEC / 2) / NSEC_PER_MSEC;
}

/* The line number in the failure message identifies the check. */
#define EXPECT_MS(start, ms)	TEST_ASSERT_EQUAL("milliseconds", (int)ms_of(start), ms)
#define EXPECT_TEXT(text)	TEST_ASSERT_VAL("the screen", strstr(scene.screen, text))
#define EXPECT_FIRST(text)	TEST_ASSERT_VAL("the screen's start", strstarts(scene.screen, text))

static void hot_mutex(void)
{
	int first = thread("main"), request = thread("request"), middle = thread("middle");
	int holder = thread("holder"), poller = thread("poller"), spinner = thread("spinner");
	int logger;

	for (int ms = 0; ms < 800; ms += 40) {
		runs(holder, ms, ms + 30, "hold compute");
		waits(holder, ms + 30, ms + 38, TIMER, "hold doze __nanosleep", NULL);
		runs(holder, ms + 38, ms + 40, "hold doze");
		waits(middle, ms, ms + 39, holder, "serve pthread_mutex_lock", "mutex lock");
		runs(middle, ms + 39, ms + 40, "serve");
		waits(request, ms, ms + 40, middle, "ask __wait", "futex answer");
		waits(poller, ms, ms + 39, TIMER, "poll __nanosleep", NULL);
		waits(spinner, ms, ms + 30, RUNNABLE, "spin", NULL);
	}
	waits(first, 0, 900, request, "main pthread_join", NULL);
	for (int i = 0; i < 16; i++)
		waits(thread("worker"), 0, 950, request, "work pthread_cond_wait", "condvar queue");

	logger = thread("logger");
	waits(logger, 0, 950, first, "log pthread_cond_wait", "condvar messages");
	exits(logger, 950, 951, 0);
}

static int test__hot_mutex(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	begin();
	hot_mutex();
	TEST_ASSERT_VAL("report", report());
	EXPECT_MS("request;ask;__wait;--;middle;serve;pthread_mutex_lock;--;holder;hold;compute;",
		  600);
	EXPECT_MS("middle;serve;pthread_mutex_lock;--;holder;hold;doze;__nanosleep;[timer]", 160);
	EXPECT_MS("", 800 + 780);
	EXPECT_FIRST("In 1.00 s, 2 threads waited for 1.58 s. The largest part, 76%, is\n"
		     "compute < hold, running  [holder, tid 104]\n");
	EXPECT_TEXT("By cause: cpu 80%, timer 20%.\n");
	EXPECT_TEXT("serve in pthread_mutex_lock on mutex lock  [middle, tid 103]\n");
	EXPECT_TEXT("through serve [middle, tid 103]\n");
	EXPECT_TEXT("Idle: 18.59 s in 21 threads, most of all in work.");

	begin();
	hot_mutex();
	TEST_ASSERT_VAL("all", answer(&(struct waits_filter){ .all = true }));
	EXPECT_MS("worker;", 16 * 950);
	EXPECT_TEXT("on condvar queue  [worker, 16 threads]\n");
	return TEST_OK;
}

static int test__filters(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	struct waits_span time = { at(20), at(60) };

	begin();
	hot_mutex();
	TEST_ASSERT_VAL("under", answer(&(struct waits_filter){ .under = "doze" }));
	EXPECT_MS("holder;hold;doze;__nanosleep;[timer]", 160);
	EXPECT_MS("holder;hold;compute;", 0);
	TEST_ASSERT_VAL("running under it", ms_of("holder;hold;doze;[cpu]") >= 40);

	begin();
	hot_mutex();
	TEST_ASSERT_VAL("time", answer(&(struct waits_filter){ .times = &time, .nr_times = 1 }));
	EXPECT_FIRST("In 40 ms, ");
	EXPECT_MS("request;", 40);
	EXPECT_MS("middle;", 39);
	return TEST_OK;
}

/* Each waits while the other sleeps. But only the server's sleep is part of its work. */
static int test__slow_server(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	int client, server, perf;

	begin();
	client = thread("client");
	server = thread("server");
	for (int ms = 0; ms < END; ms += 100) {
		waits(client, ms, ms + 41, server, "main __read", "pipe 1");
		waits(server, ms, ms + 40, TIMER, "main slow __nanosleep", NULL);
		waits(client, ms + 42, ms + 99, OUTSIDE, "main __poll", NULL);
		waits(server, ms + 42, ms + 100, client, "main __read", "pipe 2");
	}
	waits(thread("reader"), 0, 300, DISK, "main __read", "file /data");
	perf = task(9, 9, "perf", 0, 0);
	command(perf, -100, "/usr/bin/perf waits -a");
	waits(perf, 0, 300, DISK, "main __write", "file perf.data");
	sleeps(thread("acceptor"), 0, 500, OUTSIDE, "main __accept",
	       (struct waits_sleep){ .waker_comm = "curl", .waker_pid = 6 });
	sleeps(thread("listener"), 0, 40, client, "main __accept",
	       (struct waits_sleep){ .need = WAITS_NEED_REQUEST });
	sleeps(thread("remote"), 0, 500, OUTSIDE, "main __recv",
	       (struct waits_sleep){
			.need = WAITS_NEED_REPLY, .waker_comm = "db", .waker_pid = 7,
	       });

	TEST_ASSERT_VAL("report", report());
	EXPECT_MS("client;main;__read;--;server;main;slow;__nanosleep;[timer]", 400);
	EXPECT_MS("server;main;__read;--;client;main;__poll;", 0);
	EXPECT_MS("reader;main;__read;[disk]", 300);
	EXPECT_MS("perf;", 0);
	EXPECT_MS("acceptor;", 0);
	EXPECT_MS("listener;", 0);
	EXPECT_MS("remote;main;__recv;--;db;[outside]", 500);
	return TEST_OK;
}

static int test__advice(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	begin();
	sleeps(thread("remote"), 0, 500, OUTSIDE, "main __recv",
	       (struct waits_sleep){
			.need = WAITS_NEED_REPLY, .waker_comm = "db", .waker_pid = 7,
	       });
	TEST_ASSERT_VAL("report", report());
	EXPECT_TEXT("The chain leaves the recording at db. To follow it: perf waits -p 101,7\n");
	return TEST_OK;
}

/* A lock of the program's own looks like any other wait, and its holder may be idle. */
static int test__idle_holder(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	int holder, waiter, master, child;

	begin();
	holder = task(1, 1, "holder", 0, 0);
	waiter = task(2, 2, "waiter", 0, 0);
	master = task(3, 3, "master", 0, 0);
	child = task(4, 4, "child", 0, 0);
	waits(master, 20, 501, child, "main __select", NULL);
	sample(child, at(500), (struct waits_sample){ .kind = WAITS_SAMPLE_EXIT });
	sleeps(holder, 0, 800, OUTSIDE, "main read_query __epoll_wait",
	       (struct waits_sleep){ .waker_comm = "psql", .waker_pid = 7 });
	waits(waiter, 0, 10, OUTSIDE, "main read_query __epoll_wait", NULL);
	waits(waiter, 20, 810, holder, "main update lock_row __epoll_wait", NULL);
	waits(waiter, 820, 830, OUTSIDE, "main read_query __epoll_wait", NULL);
	command(waiter, -100, "server: update");
	exits(waiter, 830, 840, 0);

	TEST_ASSERT_VAL("report", report());
	EXPECT_MS("waiter;main;update;lock_row;__epoll_wait;--;holder;main;read_query;", 780);
	EXPECT_MS("", 790);
	EXPECT_TEXT("The chain leaves the recording at psql. To follow it: perf waits -a\n");
	return TEST_OK;
}

/* Four threads wait on one object, for 30 ms each time. Returns the time that hurts. */
static int crowd(bool wake_each_other)
{
	int first, producer;

	begin();
	producer = thread("producer");
	first = producer + 1;
	for (int i = 0; i < 4; i++)
		thread("worker");

	waits(producer, 500, 600, TIMER, "finish __sem_wait", "futex 0x10");
	for (int i = 0; i < 40; i++)
		waits(first + i % 4, 10 * i, 10 * i + 30,
		      wake_each_other ? first + (i + 3) % 4 : producer, "work __sem_wait",
		      "futex 0x10");

	return report() ? (int)ms_of("") : -1;
}

static int test__own_lock(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	TEST_ASSERT_EQUAL("at a lock", crowd(true), 40 * 30);
	TEST_ASSERT_EQUAL("in a pool", crowd(false), 0);
	return TEST_OK;
}

static int test__time_out(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	begin();
	waits(thread("waiter"), 0, 100, TIMER, "take pthread_mutex_timedlock", "mutex a");
	TEST_ASSERT_VAL("report", report());
	EXPECT_TEXT("take in pthread_mutex_timedlock on mutex a, until it timed out  [waiter");
	return TEST_OK;
}

static bool is_under(const char *frame, const char *function)
{
	bool found;

	begin();
	found = waits_stack__has(stack(frame), function);
	waits_model__exit(&scene.model);
	return found;
}

static int test__typed_names(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const char * const same[] = {
		"serve", "serve.cold", "serve.isra.0", "serve.12", "serve@@V1", "serve(int)",
		"serve<int>(int)", "db::Server::serve(int)", "db::Pool<db::Job>::serve()",
		"main.serve", "main.(*Server).serve", "py::serve:/app/a.py",
		"py::Server.serve:/app/a.py",
	};
	static const char * const other[] = {
		"serve_all", "observe", "serve.Start", "serve::start()", "call(db::serve)",
		"call<db::serve>()", "py::run:/app/a.serve", "run@@V.serve",
	};
	struct waits_filter filter = { .all = true };
	bool answered;

	for (size_t i = 0; i < ARRAY_SIZE(same); i++)
		TEST_ASSERT_VAL(same[i], is_under(same[i], "serve"));
	for (size_t i = 0; i < ARRAY_SIZE(other); i++)
		TEST_ASSERT_VAL(other[i], !is_under(other[i], "serve"));
	TEST_ASSERT_VAL("with its class", is_under("db::Server::serve(int)", "Server::serve"));

	begin();
	waits(thread("worker-1"), 0, 100, DISK, "work", NULL);
	waits(thread("worker-12"), 0, 200, DISK, "work", NULL);
	waits(thread("logger"), 0, 400, DISK, "log", NULL);
	filter.comms = strlist__new("worker-*", NULL);
	answered = answer(&filter);
	strlist__delete(filter.comms);
	TEST_ASSERT_VAL("report", answered);
	EXPECT_MS("", 300);
	return TEST_OK;
}

static int test__samples(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	int waiter, holder;

	begin();
	waiter = thread("waiter");
	holder = thread("holder");
	runs(holder, 0, 100, "before");
	runs(holder, 110, 200, "after");
	waits(waiter, 100, 110, holder, "take pthread_mutex_lock", NULL);
	waits(waiter, 150, 160, holder, NULL, NULL);

	TEST_ASSERT_VAL("report", report());
	EXPECT_MS("waiter;take;pthread_mutex_lock;--;holder;[cpu]", 10);
	EXPECT_MS("waiter;take;pthread_mutex_lock;--;holder;after;[cpu]", 10);
	EXPECT_TEXT("0.0% is unexplained, 50.0% is estimated, and 50.0% has no stack.\n");
	return TEST_OK;
}

static int test__reused_pids(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	int make, old, new, nameless;

	begin();
	make = task(1, 1, "make", 0, 0);
	old = task(2, 2, "old", make, 10);
	new = task(2, 2, "new", make, 110);
	nameless = task(2, 2, NULL, make, 210);
	runs(make, 0, 10, "start");
	runs(old, 10, 100, "first");
	runs(new, 110, 200, "second");
	exits(old, 10, 100, 0);
	exits(new, 110, 200, 0);
	exits(nameless, 210, 300, 0);
	waits(make, 0, 100, old, "take pthread_mutex_lock", NULL);
	waits(make, 110, 200, new, "take pthread_mutex_lock", NULL);
	waits(make, 210, 300, nameless, "take pthread_mutex_lock", NULL);
	waits(make, 310, 400, MAX_THREADS, "take pthread_mutex_lock", NULL);

	TEST_ASSERT_VAL("report", report());
	EXPECT_MS("make;take;pthread_mutex_lock;--;old;first;[cpu]", 90);
	EXPECT_MS("make;take;pthread_mutex_lock;--;new;second;[cpu]", 90);
	EXPECT_MS("make;take;pthread_mutex_lock;--;:2;[cpu]", 90);
	/* A waker that has no steps, and a child that was started by a sleeping parent. */
	EXPECT_MS("make;take;pthread_mutex_lock;[unknown]", 90 + 10);
	EXPECT_TEXT("could not be followed");
	return TEST_OK;
}

static int test__nonsense(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	int waiter, waker;

	begin();
	waiter = thread("waiter");
	waker = thread("waker");
	waits(waiter, 0, 100, waker, "take pthread_mutex_lock", NULL);
	waits(waker, 0, 200, TIMER, "doze", NULL);
	step(0, OFF_CPU_STEP_WINDOW, 2 * END, END, 0);

	TEST_ASSERT_VAL("report", report());
	/* The waker was asleep at the wake-up. */
	EXPECT_MS("waiter;take;pthread_mutex_lock;[unknown]", 100);
	EXPECT_TEXT("100.0% is unexplained");
	EXPECT_TEXT(" 1 step is lost or damaged.");
	return TEST_OK;
}

static int test__build(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	int make, gcc, cc1, other;
	u64 turn;

	begin();
	make = task(1, 1, "perf-exec", 0, 0);
	sample(make, at(2),
	       (struct waits_sample){ .kind = WAITS_SAMPLE_COMM, .text = text("make") });
	other = task(2, 2, "sleep", make, 5);
	gcc = task(3, 3, "gcc", make, 10);
	cc1 = task(4, 4, "cc1", gcc, 100);
	command(make, 2, "make -j4");
	command(other, 5, "sleep 0.5");
	command(gcc, 10, "gcc -c big.c");
	command(cc1, 180, "/lib/cc1 -quiet -imultiarch x86_64-linux-gnu a/big.c -dumpbase big.c");
	waits(cc1, 100, 150, RUNNABLE, NULL, NULL);
	waits(other, 5, 505, TIMER, "main __nanosleep", NULL);
	exits(other, 5, 506, 0);
	runs(cc1, 180, 700, "main optimize");
	turn = step(make, OFF_CPU_STEP_TURN, 0, 10, 0);
	turn = step(gcc, OFF_CPU_STEP_TURN, 10, 100, turn);
	turn = exits(cc1, 100, 700, turn);
	turn = exits(gcc, 700, 750, turn);
	exits(make, 750, 802, turn);

	TEST_ASSERT_VAL("path", answer(NULL));
	EXPECT_MS("cc1;main;optimize;[cpu]", 520);
	EXPECT_MS("gcc;", 140);
	EXPECT_MS("sleep;", 0);
	EXPECT_MS("", 800);
	EXPECT_FIRST("make -j4 took 800 ms. The largest part, 65%, is\n"
		     "cc1 big.c ..., from gcc -c big.c\n");
	/* Until its exec, the child has its parent's command line. */
	EXPECT_TEXT("220 ms  gcc -c big.c, from make -j4\n");
	EXPECT_TEXT("50 ms  (just started), waiting for a CPU\n");
	return TEST_OK;
}

/* Begin a scene in which make runs one compiler from @start to @end. Returns the compiler. */
static int one_compiler(int start, int end)
{
	int make, cc1;
	u64 turn;

	begin();
	make = task(1, 1, "make", 0, 0);
	cc1 = task(2, 2, "cc1", make, start);
	command(make, -1, "make");
	command(cc1, start, "cc1 big.c");
	turn = step(make, OFF_CPU_STEP_TURN, 0, start, 0);
	exits(make, end, END, exits(cc1, start, end, turn));
	return cc1;
}

static int test__one_child(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	runs(one_compiler(20, 970), 20, 970, "main optimize");

	TEST_ASSERT_VAL("path", answer(NULL));
	EXPECT_FIRST("make took 1.00 s. The largest part, 95%, is\noptimize");
	EXPECT_TEXT("\n95% of the path is in cc1 big.c, from make\n");
	return TEST_OK;
}

#define DIR "/home/someone/a/long/way/down/"

static int test__commands(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const char * const lines[][2] = {
		{ "/usr/bin/gcc -c src/big.c", "gcc -c src/big.c" },
		{ "ar rcs " DIR "lib.a " DIR "big.o", "ar rcs lib.a big.o" },
		{ "/lib/cc1 -I " DIR " -D NAME -D V=1.0 -MD " DIR ".big.o.d -MT big.o big.c",
		  "cc1 big.c ..." },
		{ "/lib/cc1 -quiet -I" DIR " big.c -dumpbase big.c -O2 -o /tmp/ccLoJmeP.s",
		  "cc1 big.c ..." },
		{ "gcc -Wp,-MD," DIR ".big.o.d -O2 -c -o " DIR "big.o big.c",
		  "gcc -o big.o big.c ..." },
		{ "cc first_object.o second_object.o third_object.o fourth.o -o " DIR "server",
		  "cc first_object.o second_object.o -o server ..." },
		{ "/bin/sh -c rm -f " DIR "a.o && gcc -I" DIR " -I" DIR " a.c",
		  "sh -c rm a.o && gcc a.c ..." },
		{ "sh -c grep --exclude-dir=" DIR " todo -r | wc -l >/tmp/count",
		  "sh -c grep todo | wc >/tmp/count ..." },
		{ "sh -c cd " DIR "a; ls " DIR "b >/tmp/list", "sh -c cd a; ls b >/tmp/list" },
		{ "sh -c set -e; gcc -I" DIR " -I" DIR " a.c -c && ls",
		  "sh -c set ; gcc a.c && ls ..." },
		{ "/opt/R&D" DIR "server " DIR "a.conf", "server " DIR "a.conf" },
		{ "make -f " DIR "Makefile.build O=" DIR " obj=lib",
		  "make Makefile.build obj=lib ..." },
		{ "python3 -u " DIR "train.py --data=" DIR "set --epochs 10",
		  "python3 train.py ..." },
		{ "the_name_of_this_program_is_so_long_that_nothing_else_has_room -o a",
		  "the_name_of_this_program_is_so_long_that_nothing_el ..." },
		{ "", "" },
	};
	char buf[WAITS_LABEL_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		pr_debug("%s\n", waits_command__shorten(lines[i][0], buf));
		TEST_ASSERT_VAL(lines[i][1], !strcmp(buf, lines[i][1]));
	}
	return TEST_OK;
}

/* No function of a compiler stands out, so the causes say more. */
static int test__spread(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	int cc1 = one_compiler(200, 900);
	char name[16];

	for (int i = 0; i < 10; i++) {
		scnprintf(name, sizeof(name), "pass%d", i);
		runs(cc1, 200 + 70 * i, 240 + 70 * i, name);
		waits(cc1, 240 + 70 * i, 270 + 70 * i, RUNNABLE, name, NULL);
	}

	TEST_ASSERT_VAL("path", answer(NULL));
	EXPECT_TEXT("700 ms  cc1 big.c, from make\n"
		    "     40.0%   400 ms  running\n"
		    "     30.0%   300 ms  waiting for a CPU\n");
	return TEST_OK;
}

/* The main thread starts a helper, and its own last steps are lost. */
static int test__lost_exit(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	int job, helper;
	u64 first, second;

	begin();
	job = task(1, 1, "job", 0, 0);
	helper = task(1, 2, "helper", job, 100);
	first = step(job, OFF_CPU_STEP_TURN, 0, 100, 0);
	step(job, OFF_CPU_STEP_TURN, 100, 500, first);
	second = step(helper, OFF_CPU_STEP_TURN, 100, 800, first);
	exits(helper, 800, 801, second);
	scene.threads[job].exited = true;
	sample(job, at(900), (struct waits_sample){ .kind = WAITS_SAMPLE_EXIT });

	/* Either thread may have been on the path after the first turn. */
	TEST_ASSERT_VAL("path", answer(NULL));
	EXPECT_MS("job;[cpu]", 100);
	EXPECT_MS(":-1;[unknown]", 800);
	return TEST_OK;
}

static void hangs(int thread, const char *names, const char *object, u32 owner)
{
	sleeps(thread, 0, END, UNFINISHED, names,
	       (struct waits_sleep){ .object = object, .owner = owner });
}

static int test__deadlock(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	begin();
	hangs(thread("main"), "main pthread_join", "exit of thread 102", 102);
	hangs(thread("ab"), "start lock_ab pthread_mutex_lock", "mutex b", 103);
	hangs(thread("ba"), "start lock_ba pthread_mutex_lock", "mutex a", 102);
	TEST_ASSERT_VAL("report", report());
	EXPECT_FIRST("Deadlock: 2 threads wait for each other.\n"
		     "  ab, tid 102, waits for mutex b, held by tid 103\n"
		     "      pthread_mutex_lock < lock_ab < start\n"
		     "  ba, tid 103, waits for mutex a, held by tid 102\n"
		     "      pthread_mutex_lock < lock_ba < start\n\nIn ");

	begin();
	hangs(thread("waiter"), "take pthread_mutex_lock", "mutex a", 102);
	runs(thread("holder"), 0, END, "spin");
	TEST_ASSERT_VAL("report", report());
	TEST_ASSERT_VAL("no cycle", !strstr(scene.screen, "Deadlock"));
	EXPECT_TEXT("on mutex a, held by tid 102");
	return TEST_OK;
}

static int test__odd_names(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	begin();
	waits(thread("a;b\n\033[2J\xc2\x9b"), 0, 100, DISK, "-- x;y", "file \r");
	TEST_ASSERT_VAL("report", report());
	TEST_ASSERT_VAL("folded", !strcmp(scene.folded, "a:b??[2J?;__;x:y;[disk] 100000000\n"));
	EXPECT_TEXT("x;y < -- on file ?, waiting for a disk  [a;b??[2J?, tid 101]\n");
	return TEST_OK;
}

static struct test_case tests__waits_answer[] = {
	TEST_CASE("A hot mutex among idle threads", hot_mutex),
	TEST_CASE("Under a function and within a time", filters),
	TEST_CASE("Clients, servers and disks", slow_server),
	TEST_CASE("The next command", advice),
	TEST_CASE("A lock whose holder is idle", idle_holder),
	TEST_CASE("A lock of the program's own", own_lock),
	TEST_CASE("A wait that times out", time_out),
	TEST_CASE("Names as people type them", typed_names),
	TEST_CASE("Only samples from within a wait", samples),
	TEST_CASE("Reused pids", reused_pids),
	TEST_CASE("Steps that cannot be true", nonsense),
	TEST_CASE("The path of a build", build),
	TEST_CASE("A path that is nearly all in one child", one_child),
	TEST_CASE("Command lines keep their targets", commands),
	TEST_CASE("A process with no hot function", spread),
	TEST_CASE("A job whose exit is lost", lost_exit),
	TEST_CASE("Deadlocks", deadlock),
	TEST_CASE("Names stay text", odd_names),
	{ .name = NULL, }
};

struct test_suite suite__waits_answer = {
	.desc = "Answers of perf waits",
	.test_cases = tests__waits_answer,
};
