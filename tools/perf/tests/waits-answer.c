// SPDX-License-Identifier: GPL-2.0
/* What perf waits makes of chains, and how it puts them on the screen. */
#include <linux/kernel.h>

#include "debug.h"
#include "strlist.h"
#include "waits-scene.h"

#define LOCK	"pthread_mutex_lock"
#define NAP	"__nanosleep"

static void hot_mutex(void)
{
	int first = scene_thread("main"), request = scene_thread("request");
	int middle = scene_thread("middle"), holder = scene_thread("holder");
	int poller = scene_thread("poller");

	for (int ms = 0; ms < END; ms += 40) {
		scene_runs(holder, ms, ms + 30, "hold compute");
		scene_waits(holder, ms + 30, ms + 38, TIMER, "hold flush " NAP, NULL);
		scene_runs(holder, ms + 38, ms + 40, "hold flush");
		scene_waits(middle, ms, ms + 39, holder, "serve " LOCK, "mutex lock");
		scene_runs(middle, ms + 39, ms + 40, "serve");
		scene_waits(request, ms, ms + 40, middle, "ask query __wait", "futex answer");
		scene_waits(poller, ms, ms + 40, TIMER, "poll " NAP, NULL);
	}
	scene_waits(first, 0, END, UNFINISHED, "main pthread_join", NULL);
	for (int i = 0; i < 16; i++)
		scene_waits(scene_thread("worker"), 0, END, UNFINISHED, "work pthread_cond_wait",
			    "condvar queue");
}

/* The code that follows each unlock is inside the lock again. */
SCENE_TEST(lock_taken_again_at_once)
{
	int waiter, holder;

	scene_begin();
	waiter = scene_thread("waiter");
	holder = scene_thread("holder");
	for (int ms = 0; ms < END; ms += 40) {
		scene_runs(holder, ms, ms + 30, "hold compute");
		scene_waits(holder, ms + 30, ms + 38, TIMER, "hold flush " NAP, NULL);
		scene_runs(holder, ms + 38, ms + 40, "hold flush");
		scene_runs(waiter, ms, ms + 2, "serve");
		scene_waits(waiter, ms + 2, ms + 40, holder, "serve " LOCK, "mutex lock");
	}
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_MS("waiter;serve;" LOCK ";--;holder;hold;compute;", 700);
	return TEST_OK;
}

SCENE_TEST(hot_mutex)
{
	scene_begin();
	hot_mutex();
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_MS("request;ask;query;__wait;--;middle;serve;" LOCK ";--;holder;hold;compute;", 750);
	EXPECT_MS("middle;serve;" LOCK ";--;holder;hold;flush;" NAP ";[timer]", 200);
	EXPECT_MS("holder;hold;compute;[cpu]", 750);
	EXPECT_MS("worker;", 0);
	EXPECT_MS("poller;", 0);
	EXPECT_FIRST("In 1.00 s, 3 threads ran or waited for 2.80 s. The largest part, 80%, is\n"
		     "compute < hold, running  [holder, tid 104]\nwhich holds up ");
	EXPECT_TEXT("750 ms  holds up serve in " LOCK " on mutex lock  [middle, tid 103]  (");
	EXPECT_TEXT("through serve [middle, tid 103]\n");
	EXPECT_TEXT("\nmiddle                             1     2.5%     0.0%    97.5%     0.0%");
	EXPECT_TEXT("Idle: 18.00 s in 18 threads, most of all in work.");

	scene_begin();
	hot_mutex();
	TEST_ASSERT_VAL("all", scene_answer(&(struct waits_filter){ .all = true }));
	EXPECT_MS("worker;", 16 * END);
	EXPECT_MS("", 21 * END);
	return TEST_OK;
}

SCENE_TEST(filters)
{
	struct waits_span time = { scene_at(20), scene_at(60) };

	scene_begin();
	hot_mutex();
	TEST_ASSERT_VAL("under", scene_answer(&(struct waits_filter){ .under = "flush" }));
	EXPECT_MS("holder;hold;flush;" NAP ";[timer]", 200);
	EXPECT_MS("holder;hold;flush;[cpu]", 50);
	EXPECT_MS("", 250);

	scene_begin();
	hot_mutex();
	TEST_ASSERT_VAL("time",
			scene_answer(&(struct waits_filter){ .times = &time, .nr_times = 1 }));
	EXPECT_FIRST("In 40 ms, ");
	EXPECT_MS("request;", 40);
	EXPECT_MS("middle;serve;" LOCK, 39);
	return TEST_OK;
}

/* The first is no thread of the kernel's, and has no tid. */
SCENE_TEST(legs)
{
	struct waits_filter filter = { .all = true };
	struct waits_chains chains;
	struct waits_leg legs[3];
	u64 ns[2] = {};
	int err;

	scene_begin();
	scene_waits(scene_task(101, 0, "fiber", 0, 0), 0, END, DISK, "load", NULL);
	scene_waits(scene_thread("thread"), 0, END, DISK, "store", NULL);
	scene_step(1, OFF_CPU_STEP_LAST_TURN, END, END, 0);
	scene_step(2, OFF_CPU_STEP_LAST_TURN, END, END, 0);
	TEST_ASSERT_VAL("model", !waits_model__finish(&scene.model));

	for (int i = 0; i < 3; i++)
		legs[i] = (struct waits_leg){
			&scene.model.threads[i == 1], { scene_at(100 * i), scene_at(100 * i + 50) }
		};

	waits_chains__init(&chains, &scene.model);
	err = waits_report__legs(&filter, legs, ARRAY_SIZE(legs), &chains);
	for (size_t i = 0; i < chains.tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(&chains, i);

		if (chain->key.hop->stack)
			ns[!strcmp(chain->key.hop->stack->function, "store")] += chain->ns;
	}
	waits_chains__exit(&chains);
	waits_model__exit(&scene.model);

	TEST_ASSERT_VAL("query", !err);
	TEST_ASSERT_VAL("the fiber's legs", ns[0] == scene_at(100) - scene_at(0));
	TEST_ASSERT_VAL("the thread's leg", ns[1] == scene_at(50) - scene_at(0));
	return TEST_OK;
}

SCENE_TEST(advice)
{
	scene_begin();
	scene_sleeps(scene_thread("remote"), 0, END, OUTSIDE, "main __recv",
		     SLEEP(.need = WAITS_NEED_REPLY, .waker_comm = "db", .waker_pid = 7));
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("main in __recv, waiting for db (pid 7, not recorded)");
	EXPECT_TEXT("The chain leaves the recording at db. To follow it: perf waits -p 101,7\n");
	return TEST_OK;
}

SCENE_TEST(time_out)
{
	scene_begin();
	scene_waits(scene_thread("waiter"), 0, END, TIMER, "take pthread_mutex_timedlock",
		    "mutex a");
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_TEXT("take in pthread_mutex_timedlock on mutex a, until it timed out  [waiter");
	return TEST_OK;
}

/* A thread that wants Python's lock gives up every 5 ms, and asks again. */
SCENE_TEST(resumed)
{
	const char *take = "v:_PyEval_EvalFrameDefault handle v:take_gil pthread_cond_timedwait";
	int waiter, holder;

	scene_begin();
	waiter = scene_thread("waiter");
	holder = scene_thread("holder");
	scene_runs(holder, 0, END, "crunch");
	for (int ms = 0; ms < END; ms += 5)
		scene_waits(waiter, ms, ms + 5, ms % 100 == 95 ? holder : TIMER, take, NULL);

	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_MS("waiter;*;--;holder;crunch;[cpu]", END);
	EXPECT_HEADLINE(" on the GIL");

	/* The short waits that end the later ones have no steps. */
	scene_begin();
	waiter = scene_thread("waiter");
	holder = scene_thread("holder");
	scene_runs(holder, 0, END, "crunch");
	for (int ms = 0; ms < END; ms += 10)
		scene_waits(waiter, ms, ms + 5, ms < 50 ? holder : TIMER, take, NULL);

	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_MS("waiter;*;--;holder;crunch;[cpu]", END / 2);
	return TEST_OK;
}

SCENE_TEST(comms)
{
	struct waits_filter filter = { .all = true };
	bool answered;

	scene_begin();
	scene_waits(scene_thread("worker-1"), 0, 100, DISK, "work", NULL);
	scene_waits(scene_thread("worker-12"), 0, 200, DISK, "work", NULL);
	scene_waits(scene_thread("logger"), 0, 400, DISK, "log", NULL);
	filter.comms = strlist__new("worker-*", NULL);
	answered = scene_answer(&filter);
	strlist__delete(filter.comms);
	TEST_ASSERT_VAL("report", answered);
	EXPECT_MS("*;work;[disk]", 300);
	EXPECT_MS("logger", 0);
	return TEST_OK;
}

SCENE_TEST(samples)
{
	int waiter, holder;

	scene_begin();
	waiter = scene_thread("waiter");
	holder = scene_thread("holder");
	scene_runs(holder, 0, 100, "before");
	scene_runs(holder, 110, 200, "after");
	scene_waits(waiter, 100, 110, holder, "take " LOCK, NULL);
	scene_waits(waiter, 150, 160, holder, NULL, NULL);

	TEST_ASSERT_VAL("report", scene_answer(&(struct waits_filter){ .under = "take" }));
	EXPECT_MS("waiter;take;" LOCK ";--;holder;[cpu]", 10);
	EXPECT_MS("waiter;take;" LOCK ";--;holder;after;[cpu]", 10);
	EXPECT_TEXT("0.0% is unexplained, 50.0% is estimated, and 50.0% has no stack.\n");
	return TEST_OK;
}

/* Each run is 1 ms of one function between two of 2 ms, and is sampled every 4 ms. */
SCENE_TEST(short_runs)
{
	int thread;

	scene_begin();
	scene.model.sample_ns = 4 * (scene_at(1) - scene_at(0));
	thread = scene_thread("thread");
	for (int ms = 0; ms < END; ms += 25)
		scene_waits(thread, ms + 5, ms + 25, DISK, "load", NULL);
	for (int ms = 0; ms < END; ms += 4) {
		if (ms % 25 < 5)
			scene_runs(thread, ms, ms + 1, ms % 25 == 2 ? "middle" : "edge");
	}

	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_MS("thread;middle;", 40);
	EXPECT_MS("thread;edge;", 160);
	return TEST_OK;
}

/* Two callers share a site. Every long wait has a sample, and one in fifty of the short ones. */
SCENE_TEST(borrowing)
{
	int thread;

	scene_begin();
	thread = scene_thread("thread");
	for (int ms = 0; ms < END; ms += 40) {
		for (int i = 0; i < 20; i++)
			scene_waits(thread, ms + i, ms + i + 1, DISK,
				    ms % 200 || i ? NULL : "main many_short __read",
				    ms % 400 ? "file a" : "file b");
		scene_waits(thread, ms + 20, ms + 40, DISK, "main one_long __read", "file c");
	}

	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_MS("thread;main;many_short;", 500);
	EXPECT_MS("thread;main;one_long;", 500);
	return TEST_OK;
}

/* Readers take turns. Each that unlocks last has been thinking for most of the writer's wait. */
SCENE_TEST(last_holder)
{
	int writer, readers[2];

	scene_begin();
	writer = scene_thread("writer");
	for (int i = 0; i < 2; i++)
		readers[i] = scene_thread("reader");

	for (int ms = 0; ms < END; ms += 100) {
		int first = readers[ms / 100 % 2], last = readers[!(ms / 100 % 2)];

		scene_waits(first, ms, ms + 80, TIMER, "reader scan " NAP, NULL);
		scene_waits(first, ms + 80, ms + 100, TIMER, "reader think " NAP, NULL);
		scene_waits(last, ms, ms + 70, TIMER, "reader think " NAP, NULL);
		scene_waits(last, ms + 70, ms + 89, TIMER, "reader scan " NAP, NULL);
		scene_waits(writer, ms, ms + 90, last, "update pthread_rwlock_wrlock", "futex rw");
		scene_waits(last, ms + 91, ms + 100, TIMER, "reader think " NAP, NULL);
	}

	TEST_ASSERT_VAL("report", scene_answer(&(struct waits_filter){ .under = "update" }));
	EXPECT_MS("writer;*;--;reader;reader;think;", 0);
	EXPECT_MS("writer;*;--;reader;reader;scan;", 890);
	return TEST_OK;
}

/* With one wait there is nothing to learn from, but the waker's stack says where it unlocks. */
SCENE_TEST(unlocker)
{
	int writer, slow, late;

	scene_begin();
	writer = scene_thread("writer");
	slow = scene_thread("slow");
	late = scene_thread("late");
	scene_waits(slow, 0, 900, DISK, "export scan __read", NULL);
	scene_waits(late, 0, 880, DISK, "page upload __write", NULL);
	scene_waits(late, 880, 919, DISK, "page scan __read", NULL);
	scene_sleeps(writer, 0, 920, late, "update pthread_rwlock_wrlock",
		     SLEEP(.waker_stack = scene_stack("page scan pthread_rwlock_unlock")));

	TEST_ASSERT_VAL("report", scene_answer(&(struct waits_filter){ .under = "update" }));
	EXPECT_MS("writer;*;--;slow;export;scan;", 880);
	EXPECT_MS("writer;*;--;late;page;scan;", 39);
	return TEST_OK;
}

/* Returns whether the headline gives the reason, with a remedy. */
static bool has_reason(int cause, const char *frames, const char *reason, const char *remedy)
{
	int thread;

	scene_begin();
	thread = scene_thread("thread");
	scene.state = OFF_CPU_UNINTERRUPTIBLE;
	if (cause)
		scene_waits(thread, 0, END, cause, frames, NULL);
	else
		scene_runs(thread, 0, END, frames);

	return scene_report() && scene_headline_has(reason) && scene_headline_has(remedy);
}

SCENE_TEST(reasons)
{
	static const struct {
		int cause;
		const char *frames, *reason, *remedy;
	} cases[] = {
		{ TIMER, "f k:balance_dirty_pages", "dirty pages", "vm.dirty_bytes" },
		{ TIMER, "f k:try_to_free_pages k:reclaim_throttle", "reclaimed", "is short of" },
		{ 0, "f k:try_to_free_pages k:shrink_node", "reclaiming memory", "is short of" },
		{ TIMER, "f k:__mem_cgroup_handle_over_high", "memory limit", "memory.high" },
		{ 0, "f k:try_to_compact_pages k:compact_zone", "compacting", "defrag" },
		{ DISK, "f k:do_swap_page k:folio_wait_bit", "from swap", "mlock()" },
		{ DISK, "f k:filemap_fault k:folio_wait_bit", "mapped file", "MAP_POPULATE" },
		{ OUTSIDE, "f k:jbd2_log_wait_commit", "journal commit", "Sync less" },
		{ DISK, "f k:rq_qos_wait", "I/O throttling", "io.max" },
		{ OUTSIDE, "f k:vm_mmap_pgoff k:rwsem_down_write_slowpath", "mmap_lock", "unmap" },
		{ OUTSIDE, "f k:synchronize_rcu_normal k:__wait_rcu_gp", "RCU", "less often" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		TEST_ASSERT_VAL(cases[i].frames, has_reason(cases[i].cause, cases[i].frames,
							    cases[i].reason, cases[i].remedy));

	TEST_ASSERT_VAL("an inode's lock",
			!has_reason(OUTSIDE, "f k:vfs_write k:down_write", "mmap_lock", ""));
	TEST_ASSERT_VAL("a function of the program",
			!has_reason(DISK, "balance_dirty_pages", "held back", ""));
	return TEST_OK;
}

SCENE_TEST(no_cpu)
{
	struct waits_rival rival = { "video", 101, 103, /*prio=*/80, 0 };
	int control, status;

	scene_begin();
	control = scene_thread("control");
	status = scene_thread("status");
	scene_runs(scene_thread("video"), 0, 900, "encode");
	scene_sleeps(control, 0, 910, status, "send " LOCK, SLEEP(.prio = 70));
	scene_sleeps(status, 0, 900, RUNNABLE, "read_status", SLEEP(.rival = &rival, .prio = 90));
	TEST_ASSERT_VAL("report", scene_answer(&(struct waits_filter){ .under = "send" }));
	EXPECT_HEADLINE("priority inversion, taken by video in encode  [status, tid 102]\n");

	scene_begin();
	rival = (struct waits_rival){ "backup", 7, 7, /*prio=*/121, /*in_other_cgroup=*/1 };
	scene_sleeps(scene_thread("job"), 0, END, RUNNABLE, "hash", SLEEP(.rival = &rival));
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("for a CPU, taken by backup (pid 7, not recorded) of another cgroup");

	scene_begin();
	scene_sleeps(scene_thread("job"), 0, END, RUNNABLE, "hash",
		     SLEEP(.hints = OFF_CPU_HINT_THROTTLED));
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("hash, throttled by its cgroup's cpu.max");
	return TEST_OK;
}

static bool replies_after(int length)
{
	int client;

	scene_begin();
	client = scene_thread("client");
	for (int ms = 0; ms + length <= END; ms += length)
		scene_sleeps(client, ms, ms + length, NETWORK, "call __recv",
			     SLEEP(.need = WAITS_NEED_REPLY, .is_tcp = true));
	return scene_report();
}

SCENE_TEST(delayed_acks)
{
	TEST_ASSERT_VAL("report", replies_after(41));
	EXPECT_HEADLINE("perhaps for Nagle");
	EXPECT_HEADLINE("TCP_NODELAY");
	TEST_ASSERT_VAL("report", replies_after(25));
	EXPECT_HEADLINE("waiting for the network");
	return TEST_OK;
}

SCENE_TEST(places)
{
	char names[64];
	int thread;

	/* No leaf stands out, but one function has most of them. */
	scene_begin();
	thread = scene_thread("thread");
	scene_runs(thread, 900, END, "main report");
	for (int i = 0; i < 90; i++) {
		scnprintf(names, sizeof(names), "main solve step%d leaf%d", i % 9, i);
		scene_runs(thread, 10 * i, 10 * i + 10, names);
	}
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("90%, is\nsolve < main, running  [");

	/* Each phase has the same helpers inlined. */
	scene_begin();
	thread = scene_thread("thread");
	scene_runs(thread, 0, 600, "main parse i:spin i:loop");
	scene_runs(thread, 600, END, "main render i:spin i:loop");
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("60%, is\nloop < spin < parse, running");
	EXPECT_TEXT("400 ms  loop < spin < render, running");

	/* Every wait goes through the same three functions. */
	scene_begin();
	thread = scene_thread("thread");
	scene_waits(thread, 0, 700, DISK, "main update wait_for_row set latch events", NULL);
	scene_waits(thread, 700, END, DISK, "main commit wait_for_log set latch events", NULL);
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("\nevents < latch < ... < wait_for_row, waiting for a disk");
	return TEST_OK;
}

/* No holder has more than a tenth of the time, but the lock has most of it. */
SCENE_TEST(many_holders)
{
	int waiters[4], holder;
	char names[32];

	scene_begin();
	holder = scene_thread("holder");
	for (int i = 0; i < 4; i++)
		waiters[i] = scene_thread("waiter");

	for (int ms = 0; ms < END; ms += 100) {
		scnprintf(names, sizeof(names), "job%d __fsync", ms);
		scene_waits(holder, ms, ms + 98, DISK, names, NULL);
		for (int i = 0; i < 4; i++)
			scene_waits(waiters[i], ms, ms + 99, holder, "get " LOCK, "mutex big");
	}

	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("79%, is\nget in " LOCK " on mutex big  [waiter, 4 threads]\n");
	return TEST_OK;
}

SCENE_TEST(unseen)
{
	scene_begin();
	scene_runs(scene_thread("python3"), 0, END, "v:Py_RunMain v:_PyEval_EvalFrameDefault");
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("\nNot sure: ");
	EXPECT_HEADLINE("-X perf");

	scene_begin();
	scene_waits(scene_thread("app"), 0, END, TIMER, "runtime.mcall runtime.futex", NULL);
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("\nNot sure: perf does not see the waits of goroutines.");

	scene_begin();
	scene_runs(scene_thread("app"), 0, END, "main update pthread_spin_lock");
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("\nNot sure: it spins");
	return TEST_OK;
}

SCENE_TEST(reused_pids)
{
	int make, old, new, nameless;

	scene_begin();
	make = scene_task(1, 1, "make", 0, 0);
	old = scene_task(2, 2, "old", make, 10);
	new = scene_task(2, 2, "new", make, 110);
	nameless = scene_task(2, 2, NULL, make, 210);
	scene_runs(make, 0, 10, "start");
	scene_runs(old, 10, 100, "first");
	scene_runs(new, 110, 200, "second");
	scene_exits(old, 10, 100, 0);
	scene_exits(new, 110, 200, 0);
	scene_exits(nameless, 210, 300, 0);
	scene_waits(make, 0, 100, old, "take __wait", NULL);
	scene_waits(make, 110, 200, new, "take __wait", NULL);
	scene_waits(make, 210, 300, nameless, "take __wait", NULL);
	scene_waits(make, 310, 400, MAX_THREADS, "take __wait", NULL);

	TEST_ASSERT_VAL("report", scene_answer(&(struct waits_filter){ .under = "take" }));
	EXPECT_MS("make;take;__wait;--;old;first;[cpu]", 90);
	EXPECT_MS("make;take;__wait;--;new;second;[cpu]", 90);
	EXPECT_MS("make;take;__wait;--;:2;[cpu]", 90);
	/* A waker that has no steps, and a child that was started by a sleeping parent. */
	EXPECT_MS("make;take;__wait;[unknown]", 90 + 10);
	EXPECT_TEXT("could not be followed");
	return TEST_OK;
}

SCENE_TEST(nonsense)
{
	int waiter, waker;

	scene_begin();
	waiter = scene_thread("waiter");
	waker = scene_thread("waker");
	scene_waits(waiter, 0, 100, waker, "take " LOCK, NULL);
	scene_waits(waker, 0, 200, TIMER, "doze", NULL);
	scene_step(0, OFF_CPU_STEP_WINDOW, 2 * END, END, 0);

	TEST_ASSERT_VAL("report", scene_answer(&(struct waits_filter){ .under = "take" }));
	/* The waker was asleep at the wake-up. */
	EXPECT_MS("waiter;take;" LOCK ";[unknown]", 100);
	EXPECT_HEADLINE("Not sure: 100% of the time is unexplained.");
	EXPECT_TEXT(" 1 step is lost or damaged.");
	return TEST_OK;
}

static void hangs(int thread, const char *names, const char *object, u32 owner)
{
	scene_sleeps(thread, 0, END, UNFINISHED, names, SLEEP(.object = object, .owner = owner));
}

/* Two threads hold each other's mutex until @cause ends their waits. */
static bool embrace(int cause, u32 hints)
{
	scene_begin();
	hangs(scene_thread("main"), "main pthread_join", "exit of thread 102", 102);
	scene_sleeps(scene_thread("ab"), 0, END, cause, "start lock_ab " LOCK,
		     SLEEP(.object = "mutex b", .owner = 103, .hints = hints));
	scene_sleeps(scene_thread("ba"), 0, END, cause, "start lock_ba " LOCK,
		     SLEEP(.object = "mutex a", .owner = 102, .hints = hints));
	return scene_report();
}

SCENE_TEST(deadlock)
{
	TEST_ASSERT_VAL("report", embrace(UNFINISHED, 0));
	EXPECT_FIRST("Deadlock: 2 threads wait for each other.\n"
		     "  ab, tid 102, waits for mutex b, held by tid 103\n"
		     "      " LOCK " < lock_ab < start\n"
		     "  ba, tid 103, waits for mutex a, held by tid 102\n"
		     "      " LOCK " < lock_ba < start\n\nIn ");

	TEST_ASSERT_VAL("Ctrl-C", embrace(OUTSIDE, OFF_CPU_HINT_KILLED));
	EXPECT_FIRST("Deadlock: 2 threads");
	EXPECT_MS("*[outside]", 0);

	TEST_ASSERT_VAL("abort() in main", embrace(1, OFF_CPU_HINT_KILLED));
	EXPECT_FIRST("Deadlock: 2 threads");

	TEST_ASSERT_VAL("timed locks", embrace(UNFINISHED, OFF_CPU_HINT_TIMED));
	EXPECT_NO_TEXT("Deadlock");

	scene_begin();
	hangs(scene_thread("waiter"), "take " LOCK, "mutex a", 102);
	scene_runs(scene_thread("holder"), 0, END, "spin");
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("\nspin, running  [holder, tid 102]\n"
			"which holds up take in " LOCK " on mutex a, held by tid 102");
	return TEST_OK;
}

SCENE_TEST(hang)
{
	int owner;

	scene_begin();
	hangs(scene_thread("parent"), "main collect __read k:pipe_read", "pipe 1", 0);
	hangs(scene_thread("child"), "main warn __write k:pipe_write", "pipe 2", 0);
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_FIRST("The program made no progress for 1.00 s. Its threads are stuck here:\n"
		     "  child, tid 102, waits to write to pipe 2\n      __write < warn < main\n"
		     "  parent, tid 101, waits for pipe 1\n      __read < collect < main\n\n");

	scene_begin();
	hangs(scene_thread("waiter"), "take " LOCK, "mutex a", 102);
	owner = scene_thread("owner");
	for (int ms = 0; ms < END; ms += 100)
		scene_waits(owner, ms, ms + 100, TIMER, "main retry " NAP, NULL);
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_HEADLINE("  owner, tid 102, sleeps, woken only by timers\n      " NAP " < retry");

	/* A wakeup that is lost looks just like having no work. */
	scene_begin();
	hangs(scene_thread("worker"), "work pthread_cond_wait", "condvar c", 0);
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_FIRST("The program made no progress for 1.00 s. It is hung here, or has no work:");

	scene_begin();
	hangs(scene_thread("worker"), "work pthread_cond_wait", "condvar c", 0);
	hangs(scene_thread("main"), "main __accept k:inet_csk_accept", NULL, 0);
	TEST_ASSERT_VAL("report", scene_report());
	EXPECT_FIRST("In 1.00 s, no wait held up any work.");
	return TEST_OK;
}

SCENE_TEST(odd_names)
{
	scene_begin();
	scene_waits(scene_thread("a;b\n\033[2J\xc2\x9b"), 0, END, DISK, "-- x;y", "file \r");
	TEST_ASSERT_VAL("report", scene_report());
	TEST_ASSERT_VAL("folded", !strcmp(scene.folded, "a:b??[2J?;__;x:y;[disk] 1000000000\n"));
	EXPECT_TEXT("x;y < -- on file ?, waiting for a disk  [a;b??[2J?, tid 101]\n");

	scene_begin();
	scene_runs(scene_thread("postgres: alice shop [local] UPDATE waiting"), 0, END, "main");
	TEST_ASSERT_VAL("a long title", scene_report());
	EXPECT_TEXT("\npostgres:...] UPDATE waiting       1 ");
	return TEST_OK;
}

static struct test_case tests__waits_answer[] = {
	TEST_CASE("A hot mutex among idle threads", hot_mutex),
	TEST_CASE("A lock that is taken again at once", lock_taken_again_at_once),
	TEST_CASE("Under a function and within a time", filters),
	TEST_CASE("A query of any threads and spans", legs),
	TEST_CASE("The next command", advice),
	TEST_CASE("A wait that times out", time_out),
	TEST_CASE("A wait that times out and is resumed", resumed),
	TEST_CASE("Threads by a pattern", comms),
	TEST_CASE("Only samples from within a wait", samples),
	TEST_CASE("The middle of a short run gets no more than its ends", short_runs),
	TEST_CASE("A wait borrows the stack of one as long", borrowing),
	TEST_CASE("The last holder did not hold the lock throughout", last_holder),
	TEST_CASE("The function that unlocks", unlocker),
	TEST_CASE("Reasons from the frames of the kernel", reasons),
	TEST_CASE("Who had the CPU", no_cpu),
	TEST_CASE("Delayed acknowledgments", delayed_acks),
	TEST_CASE("Places are told apart and rolled up", places),
	TEST_CASE("A lock with many holders", many_holders),
	TEST_CASE("What perf cannot see makes it unsure", unseen),
	TEST_CASE("Reused pids", reused_pids),
	TEST_CASE("Steps that cannot be true", nonsense),
	TEST_CASE("Deadlocks", deadlock),
	TEST_CASE("Programs that make no progress", hang),
	TEST_CASE("Names stay text", odd_names),
	{ .name = NULL, }
};

struct test_suite suite__waits_answer = {
	.desc = "Answers of perf waits",
	.test_cases = tests__waits_answer,
};
