// SPDX-License-Identifier: GPL-2.0
/* Which sleeps perf waits takes to be idle. Each scene repeats a round of 100 ms. */
#include <linux/kernel.h>

#include "debug.h"
#include "waits-scene.h"

#define LOCK	"pthread_mutex_lock"
#define NAP	"__nanosleep"
#define READ	"__read k:sock_read_iter"
#define EPOLL	"__epoll_wait"
#define COND	"pthread_cond_wait"

#define HEALTHY	"In 1.00 s, no wait held up any work."
#define REQUEST	SLEEP(.need = WAITS_NEED_REQUEST)

/* A server reads a request with a deep stack, and spends 60 ms of each round in @names. */
static bool handler(int cause, const char *names, struct waits_sleep sleep)
{
	int thread;

	scene_begin();
	thread = scene_thread("handler");
	for (int ms = 0; ms < END; ms += 100) {
		scene_sleeps(thread, ms, ms + 40, OUTSIDE, "serve parse fill " READ, REQUEST);
		scene_sleeps(thread, ms + 40, ms + 100, cause, names, sleep);
	}
	return scene_report();
}

SCENE_TEST(handlers)
{
	TEST_ASSERT_VAL("its own sleep", handler(TIMER, "serve " NAP, SLEEP()));
	EXPECT_MS("", 600);
	EXPECT_NO_TEXT("Not sure");

	TEST_ASSERT_VAL("a socket pair", handler(OUTSIDE, "serve ask db " READ, SLEEP()));
	EXPECT_MS("", 600);
	EXPECT_NO_TEXT("Not sure");

	TEST_ASSERT_VAL("a reply",
			handler(NETWORK, "serve " READ, SLEEP(.need = WAITS_NEED_REPLY)));
	EXPECT_MS("", 600);
	EXPECT_NO_TEXT("Not sure");

	/* That may be a pool of connections to a database, or of handlers. */
	TEST_ASSERT_VAL("further out", handler(OUTSIDE, "serve __sem_wait", SLEEP()));
	EXPECT_MS("", 600);
	EXPECT_HEADLINE("\nNot sure: that wait may be idle.");

	TEST_ASSERT_VAL("a queue", handler(OUTSIDE, "serve dequeue " COND, SLEEP()));
	EXPECT_FIRST(HEALTHY);
	return TEST_OK;
}

/* A handler that always has work never shows where it would wait for some. */
SCENE_TEST(busy_handler)
{
	int busy, other;

	scene_begin();
	busy = scene_thread("handler");
	other = scene_thread("handler");
	for (int ms = 0; ms < END; ms += 100) {
		scene_waits(busy, ms, ms + 100, TIMER, "serve " NAP, NULL);
		scene_sleeps(other, ms, ms + 50, OUTSIDE, "serve " READ, REQUEST);
		scene_waits(other, ms + 50, ms + 100, TIMER, "serve " NAP, NULL);
	}
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_MS("", 1500);
	return TEST_OK;
}

SCENE_TEST(thread_for_each_request)
{
	int acceptor;

	scene_begin();
	acceptor = scene_thread("acceptor");
	for (int ms = 0; ms < END; ms += 100) {
		int thread = scene_task(101, 200 + ms, "handler", acceptor, ms + 1);

		scene_sleeps(acceptor, ms + 2, ms + 100, OUTSIDE, "main __accept",
			     SLEEP(.need = WAITS_NEED_CONNECTION));
		scene_waits(thread, ms + 1, ms + 61, TIMER, "handle " NAP, NULL);
		scene_exits(thread, ms + 1, ms + 61, 0);
	}
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_MS("handler;", 600);
	EXPECT_NO_TEXT("Not sure");

	scene_begin();
	acceptor = scene_thread("acceptor");
	scene_task(101, 200, "helper", acceptor, 1);
	scene_sleeps(acceptor, 2, END, OUTSIDE, "main __accept",
		     SLEEP(.need = WAITS_NEED_CONNECTION));
	scene_waits(2, 1, END, TIMER, "flush " NAP, NULL);
	scene_exits(2, 1, END, 0);
	TEST_ASSERT_VAL("a helper that lives as long as the server", scene_report());
	EXPECT_FIRST(HEALTHY);
	return TEST_OK;
}

/* A thread reads from a connection of its own. Each reply took @asked_ms, or none is asked for. */
static bool reader(const char *names, int asked_ms)
{
	int thread;

	scene_begin();
	thread = scene_thread("reader");
	for (int ms = 0; ms < END; ms += 25) {
		scene.asked_ms = asked_ms ?: ms + 25;
		scene_sleeps(thread, ms, ms + 25, NETWORK, names,
			     SLEEP(.need = WAITS_NEED_REPLY, .object = "tcp"));
	}
	return scene_report();
}

SCENE_TEST(subscriber)
{
	TEST_ASSERT_VAL("a client", reader("main db " READ, 25));
	EXPECT_NO_TEXT("Not sure");
	TEST_ASSERT_VAL("a stream", reader("main db " READ, 0));
	EXPECT_HEADLINE("\nNot sure: ");
	TEST_ASSERT_VAL("another thread asks", reader("main db " READ, 1));
	EXPECT_HEADLINE("\nNot sure: ");
	TEST_ASSERT_VAL("a queue", reader("main next_job " READ, 25));
	EXPECT_HEADLINE("\nNot sure: ");

	scene_begin();
	scene_sleeps(scene_thread("server"), 0, END, OUTSIDE, "serve " READ, REQUEST);
	scene_thread("config");
	for (int ms = 0; ms < END; ms += 100)
		scene_sleeps(2, ms, ms + 100, NETWORK, "reload " READ,
			     SLEEP(.need = WAITS_NEED_REPLY));
	TEST_ASSERT_VAL("a long poll", scene_report());
	EXPECT_FIRST(HEALTHY);

	scene_begin();
	for (int i = 0; i < 2; i++)
		scene_thread("server");
	for (int ms = 0; ms < END; ms += 100) {
		scene_sleeps(2, ms, ms + 100, OUTSIDE, "serve " READ, REQUEST);
		scene_sleeps(1, ms, ms + 70, NETWORK, "refresh fetch " READ,
			     SLEEP(.need = WAITS_NEED_REPLY));
		scene_waits(1, ms + 70, ms + 100, TIMER, "refresh " NAP, NULL);
	}
	TEST_ASSERT_VAL("a periodic refresh", scene_report());
	EXPECT_TEXT("Not sure");
	return TEST_OK;
}

/* An event loop with an interval of 20 ms gets a reply at the end of each round. */
static bool event_loop(int asked_ms)
{
	int thread;

	scene_begin();
	thread = scene_thread("loop");
	for (int ms = 0; ms < END; ms += 100) {
		for (int at = ms; at < ms + 80; at += 20)
			scene_waits(thread, at, at + 20, TIMER, "run " EPOLL, NULL);
		scene.asked_ms = asked_ms;
		scene_sleeps(thread, ms + 80, ms + 100, NETWORK, "run " EPOLL,
			     SLEEP(.need = WAITS_NEED_REPLY));
	}
	return scene_report();
}

SCENE_TEST(event_loop)
{
	TEST_ASSERT_VAL("a slow upstream", event_loop(100));
	EXPECT_MS("*[network]", END);
	TEST_ASSERT_VAL("a check that the timer starts", event_loop(20));
	EXPECT_MS("*[network]", 200);
	EXPECT_MS("", 200);

	/* One worker of a proxy has only a long poll, and the other has the slow requests. */
	scene_begin();
	for (int i = 0; i < 2; i++)
		scene_thread("worker");
	scene.asked_ms = 3000;
	scene_sleeps(2, 0, END, NETWORK, "run " EPOLL,
		     SLEEP(.need = WAITS_NEED_REPLY, .object = "tcp notifier"));
	for (int ms = 0; ms < END; ms += 100) {
		scene_sleeps(1, ms, ms + 50, NETWORK, "run " EPOLL, REQUEST);
		scene.asked_ms = 50;
		scene_sleeps(1, ms + 50, ms + 100, NETWORK, "run " EPOLL,
			     SLEEP(.need = WAITS_NEED_REPLY, .object = "tcp inventory"));
	}
	TEST_ASSERT_VAL("a long poll", scene_report());
	EXPECT_HEADLINE("tcp inventory");
	TEST_ASSERT_VAL("the long poll leads", !scene_headline_has("tcp notifier"));
	return TEST_OK;
}

/* Four threads wait on one object for a fifth, which sleeps in @doing. */
static bool crowd(const char *names, const char *doing, struct waits_sleep sleep)
{
	int other;

	scene_begin();
	other = scene_thread("other");
	for (int ms = 0; ms < END; ms += 100)
		scene_sleeps(other, ms, ms + 99, sleep.need ? OUTSIDE : TIMER, doing, sleep);

	for (int i = 0; i < 4; i++) {
		int thread = scene_thread("crowd");

		for (int ms = 0; ms < END; ms += 100)
			scene_waits(thread, ms, ms + 100, other, names, "futex 0x10");
	}
	return scene_report();
}

SCENE_TEST(crowds)
{
	TEST_ASSERT_VAL("a pool", crowd("work " COND, "dispatch " READ, REQUEST));
	EXPECT_MS("crowd;", 0);
	EXPECT_FIRST(HEALTHY);

	TEST_ASSERT_VAL("a pool, deeper", crowd("work a b " COND, "dispatch " READ, REQUEST));
	EXPECT_MS("crowd;", 0);

	TEST_ASSERT_VAL("a full queue", crowd("work enqueue " COND, "drain save " NAP, SLEEP()));
	EXPECT_MS("crowd;", 4 * END);
	EXPECT_HEADLINE("\nsave < drain, in " NAP);
	EXPECT_NO_TEXT("Not sure");

	TEST_ASSERT_VAL("a full pipe", crowd("work k:pipe_write", "drain save " NAP, SLEEP()));
	EXPECT_MS("crowd;", 4 * END);
	EXPECT_NO_TEXT("Not sure");

	TEST_ASSERT_VAL("a player", crowd("work k:pipe_write", "play " NAP, SLEEP()));
	EXPECT_MS("crowd;", 4 * END);
	EXPECT_HEADLINE("\nNot sure: ");

	TEST_ASSERT_VAL("either", crowd("work a b " COND, "drain save " NAP, SLEEP()));
	EXPECT_MS("crowd;", 4 * END);
	EXPECT_HEADLINE("\nNot sure: ");
	return TEST_OK;
}

SCENE_TEST(idle_holder)
{
	struct waits_sleep connection = SLEEP(.need = WAITS_NEED_CONNECTION);
	struct waits_sleep channel = SLEEP(.need = WAITS_NEED_INPUT, .is_futex = true);

	TEST_ASSERT_VAL("followers", crowd("work " LOCK, "work __accept", connection));
	EXPECT_FIRST(HEALTHY);

	TEST_ASSERT_VAL("a shared channel", crowd("work " LOCK, "work __futex", channel));
	EXPECT_FIRST(HEALTHY);

	TEST_ASSERT_VAL("a slow client", crowd("work " LOCK, "work " READ, REQUEST));
	EXPECT_MS("crowd;", 4 * END);

	/* PostgreSQL waits for everything in epoll_wait(). */
	TEST_ASSERT_VAL("an open transaction", crowd("main update lock_row " EPOLL,
						     "main read_query " EPOLL, REQUEST));
	EXPECT_MS("crowd;*;--;other;main;read_query;", 4 * 990);
	EXPECT_HEADLINE("read_query < main, in " EPOLL ", idle, ");
	return TEST_OK;
}

/* Four threads wait on one object, for 30 ms each time. Returns the time that is not idle. */
static int take_turns(bool wake_each_other)
{
	int first, producer;

	scene_begin();
	producer = scene_thread("producer");
	first = producer + 1;
	for (int i = 0; i < 4; i++)
		scene_thread("worker");

	for (int i = 0; i < 40; i++)
		scene_waits(first + i % 4, 10 * i, 10 * i + 30,
			    wake_each_other ? first + (i + 3) % 4 : producer, "work __sem_wait",
			    "futex 0x10");

	return scene_report() ? scene_ms("worker;work;") : -1;
}

SCENE_TEST(own_lock)
{
	TEST_ASSERT_EQUAL("at a lock", take_turns(true), 40 * 30);
	TEST_ASSERT_EQUAL("in a pool", take_turns(false), 0);
	return TEST_OK;
}

/* One thread is only ever woken by a timer, in @names. */
static bool periodic(const char *names, u8 state)
{
	int thread;

	scene_begin();
	thread = scene_thread("thread");
	for (int ms = 0; ms < END; ms += 100) {
		scene.state = state;
		scene_waits(thread, ms, ms + 100, TIMER, names, NULL);
	}
	return scene_report();
}

SCENE_TEST(timers)
{
	static const char * const idle[] = {
		"flush " NAP, "flush sleep_ms " NAP, "start run_heartbeat " NAP,
		"start flush_loop " NAP, "start a b pthread_cond_timedwait",
	};

	for (size_t i = 0; i < ARRAY_SIZE(idle); i++) {
		TEST_ASSERT_VAL("report", periodic(idle[i], 0));
		TEST_ASSERT_VAL(idle[i], strstarts(scene.screen, HEALTHY));
	}

	TEST_ASSERT_VAL("io_uring", periodic("shard run k:io_cqring_wait", OFF_CPU_IOWAIT));
	EXPECT_FIRST(HEALTHY);

	/* The thread that kills it is idle, but that is no evidence. */
	scene_begin();
	scene_waits(scene_thread("main"), 0, 990, TIMER, "main " NAP, NULL);
	scene_thread("thread");
	scene_waits(2, 0, 500, TIMER, "start handle " NAP, NULL);
	scene_sleeps(2, 500, 991, 1, "start handle " NAP, SLEEP(.hints = OFF_CPU_HINT_KILLED));
	TEST_ASSERT_VAL("killed at the end", scene_report());
	EXPECT_MS("thread;start;handle;" NAP ";[timer]", 500);

	TEST_ASSERT_VAL("no evidence", periodic("start handle " NAP, 0));
	EXPECT_MS("", END);
	EXPECT_HEADLINE("\nNot sure: that wait may be idle.");
	return TEST_OK;
}

SCENE_TEST(running)
{
	int server, noise;

	scene_begin();
	for (int i = 0; i < 4; i++) {
		int thread = scene_thread("crunch");

		for (int ms = 0; ms < END; ms += 100) {
			scene_waits(thread, ms, ms + 75, RUNNABLE, "crunch", NULL);
			scene_runs(thread, ms + 75, ms + 100, "crunch");
		}
	}
	TEST_ASSERT_VAL("threads that starve", scene_report());
	EXPECT_HEADLINE("75%, is\ncrunch, waiting for a CPU");

	scene_begin();
	server = scene_thread("server");
	scene_sleeps(server, 0, 400, OUTSIDE, "serve " READ, REQUEST);
	scene_runs(server, 400, 550, "serve rehash");
	scene_waits(server, 550, 560, RUNNABLE, "serve", NULL);
	scene_sleeps(server, 560, END, OUTSIDE, "serve " READ, REQUEST);
	TEST_ASSERT_VAL("a stall", scene_report());
	EXPECT_FIRST("In 1.00 s, 1 thread ran or waited for 160 ms. The largest part, 94%, is\n"
		     "rehash < serve, running");

	scene_begin();
	server = scene_thread("server");
	noise = scene_thread("noise");
	scene_runs(noise, 0, END, "index");
	for (int ms = 0; ms < END; ms += 100) {
		scene_sleeps(server, ms, ms + 60, OUTSIDE, "serve " READ, REQUEST);
		scene_waits(server, ms + 60, ms + 100, DISK, "serve __fsync", NULL);
	}
	TEST_ASSERT_VAL("a busy thread that delays nobody", scene_report());
	EXPECT_HEADLINE("that delays work, 29%, is\nserve in __fsync, waiting for a disk");
	EXPECT_TEXT("71.4%   1.00 s  index, running");
	return TEST_OK;
}

SCENE_TEST(recorder)
{
	int perf;

	scene_begin();
	perf = scene_task(9, 9, "perf", 0, 0);
	scene_command(perf, -100, "/usr/bin/perf waits -a");
	scene_waits(perf, 0, 300, DISK, "main __write", "file perf.data");
	scene_waits(scene_thread("reader"), 0, END, DISK, "main __read", "file /data");
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_MS("perf;", 0);
	EXPECT_MS("reader;main;__read;[disk]", END);
	return TEST_OK;
}

/* A worker takes a connection from a queue, and then waits a moment for its request. */
SCENE_TEST(handed_connections)
{
	int acceptor, worker;

	scene_begin();
	acceptor = scene_thread("acceptor");
	worker = scene_thread("worker");
	for (int ms = 0; ms < END; ms += 100) {
		scene_sleeps(acceptor, ms, ms + 97, OUTSIDE, "main __accept",
			     SLEEP(.need = WAITS_NEED_CONNECTION));
		scene_waits(worker, ms, ms + 98, acceptor, "serve " COND, NULL);
		scene.site = 2;
		scene_sleeps(worker, ms + 98, ms + 99, OUTSIDE, "serve " READ, REQUEST);
	}
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_FIRST(HEALTHY);
	return TEST_OK;
}

static struct test_case tests__waits_idle[] = {
	TEST_CASE("Sleeps within a request", handlers),
	TEST_CASE("A handler that is never idle", busy_handler),
	TEST_CASE("A thread for each request", thread_for_each_request),
	TEST_CASE("Connections that are handed on", handed_connections),
	TEST_CASE("Not all that a client reads is a reply", subscriber),
	TEST_CASE("An event loop with an interval", event_loop),
	TEST_CASE("Pools and backpressure", crowds),
	TEST_CASE("A lock whose holder is idle", idle_holder),
	TEST_CASE("A lock of the program's own", own_lock),
	TEST_CASE("Periodic threads", timers),
	TEST_CASE("Running is ranked with waiting", running),
	TEST_CASE("perf is no part of the answer", recorder),
	{ .name = NULL, }
};

struct test_suite suite__waits_idle = {
	.desc = "Idle waits",
	.test_cases = tests__waits_idle,
};
