// SPDX-License-Identifier: GPL-2.0
/*
 * Whatever the steps say, and however they link up, perf waits comes to an end. The parts of its
 * critical path add up to no more than the recording. Any text can be a name or a command line.
 * A queue of goroutines is blamed only on another place in the same process.
 */
#include "events.h"

#include <errno.h>

#include "debug.h"
#include "runtime/format.h"
#include "utf8.h"
#include "off-cpu/format/payload.h"
#include "waits/diff.h"
#include "waits/folded.h"
#include "waits/goroutines.h"
#include "waits/page.h"
#include "waits/path.h"
#include "waits/report.h"
#include "waits/screen.h"
#include "waits/shorten.h"
#include "waits/slow.h"
#include "waits/trace.h"

#define NR_THREADS	6
#define FIRST_TID	100

/* Most of what it makes is plausible, so that the model keeps it. */
struct maker {
	struct input *in;
	struct waits_model *model;
	u32 nr_steps[NR_THREADS];
};

static FILE *null;

static u64 take_time(struct input *in)
{
	u8 cells = take_byte(in);

	/* Some rules look only at spans of many milliseconds. */
	if (cells >= 0xe0 && cells < 0xff)
		return (cells - 0xdf) * off_cpu_cell_ns(10);
	return cells < 0xff ? cells * off_cpu_cell_ns(0) : take_word(in);
}

static u64 take_id(struct input *in)
{
	u8 byte = take_byte(in);

	return (u64)(byte % 8) << 32 | byte / 8;
}

static const char *take_name(struct maker *maker)
{
	static const char * const names[] = {
		"main", "perf-exec", "perf", "pthread_mutex_lock", "pthread_join", "epoll_wait",
		"cc -c a.c -o a.o", "\033[2J\"\\;\n\xff", "nanosleep", "pipe_read", "dequeue",
		"enqueue", "lock_row", "balance_dirty_pages", "_PyEval_EvalFrame", "take_gil",
	};

	return waits_pool__text(&maker->model->pool,
				names[take_byte(maker->in) % ARRAY_SIZE(names)]);
}

static const struct waits_stack *take_stack(struct maker *maker)
{
	struct waits_frame frames[3] = {};
	u32 nr = take_byte(maker->in) % ARRAY_SIZE(frames) + 1;

	for (u32 i = 0; i < nr; i++) {
		frames[i].name = take_name(maker);
		frames[i].code = take_byte(maker->in) % (WAITS_CODE_GENERATED + 1);
		frames[i].inlined = frames[i].name[0] == 'p';
		frames[i].flag = frames[i].name[0] == '_' ? "A flag." : NULL;
	}
	return waits_stack__findnew(&maker->model->pool, frames, nr);
}

static void add_step(struct maker *maker, u8 kind, u32 serial)
{
	struct input *in = maker->in;
	u8 oddities = take_byte(in), cause = take_byte(in);
	u32 tid = FIRST_TID + (oddities & 1 ? 1 : serial), pid = oddities & 2 ? FIRST_TID + 1 : tid;
	struct off_cpu_step step = {
		.task = (u64)pid << 32 | tid,
		.what = off_cpu_step__pack(kind, oddities >> 4, cause % 16, cause / 16, cause % 3),
	};

	/* A step may be missing before this one, or this one may be there twice. */
	maker->nr_steps[serial] += 1 + !!(oddities & 4) - !!(oddities & 8);
	step.id = (u64)serial << 32 | maker->nr_steps[serial];
	step.start = take_time(in);
	step.woken = take_time(in);
	step.end = take_time(in);
	step.link = kind == OFF_CPU_STEP_WAIT || kind == OFF_CPU_STEP_BIRTH ?
		    take_byte(in) % 8 : take_id(in);
	check(!waits_model__add_step(maker->model, &step));
}

/* A service needs several rounds, so add a series. The first is a long one. */
static void add_rounds(struct maker *maker, u32 serial)
{
	u8 shape = take_byte(maker->in);
	struct off_cpu_step step = { .id = (u64)serial << 32, .end = take_time(maker->in) };

	step.what = off_cpu_step__pack(shape & 1 ? OFF_CPU_STEP_CALL : OFF_CPU_STEP_ROUND, 0,
				       shape >> 4, OFF_CPU_SLEEP, shape % 3);
	step.link = take_id(maker->in);
	for (int i = 0; i < WAITS_MIN_ROUNDS + 1; i++) {
		step.start = step.end + 1;
		step.woken = step.start + shape;
		step.end += off_cpu_cell_ns(i ? shape >> 6 : 10);
		check(!waits_model__add_step(maker->model, &step));
	}
}

static void add_sample(struct maker *maker, enum waits_sample_kind kind, u32 tid)
{
	struct waits_sample sample = { .kind = kind, .pid = tid, .tid = tid };
	struct input *in = maker->in;

	sample.time = take_time(in);
	if (kind == WAITS_SAMPLE_RUNNING) {
		sample.stack = take_stack(maker);
	} else if (kind == WAITS_SAMPLE_SLEEP) {
		struct waits_sleep sleep = { .stack = take_stack(maker) };

		sleep.object = take_name(maker);
		sleep.owner = FIRST_TID + take_byte(in) % 8;
		sleep.need = take_byte(in) % WAITS_NR_NEEDS;
		sleep.hints = take_byte(in);
		sleep.is_tcp = sleep.hints & 1;
		sleep.waker_stack = sleep.hints & 2 ? sleep.stack : NULL;
		sleep.waker_comm = sleep.hints & 4 ? sleep.object : NULL;
		if (sleep.hints & 8) {
			struct waits_rival rival = { sleep.object, sleep.owner, sleep.owner, 1, 0 };

			sleep.rival = waits_pool__value(&maker->model->pool, &rival, sizeof(rival));
		}
		sample.asked_us = sleep.hints & 16 ? sleep.owner : 0;
		sample.sleep = waits_pool__value(&maker->model->pool, &sleep, sizeof(sleep));
		sample.step = take_id(in);
		sample.site = take_byte(in) % 3;
	} else if (kind != WAITS_SAMPLE_EXIT) {
		sample.text = take_name(maker);
	}
	check(!waits_model__add_sample(maker->model, &sample));
}

/* Within the limits that the loader sets. */
static void add_sighting(struct maker *maker, u32 pid)
{
	static const char * const calls[] = {
		"sync.(*Mutex).Lock", "runtime.chansend1", "time.Sleep", "runtime.gopark",
		"sync.(*Cond).Wait", "syscall.read",
	};
	struct waits_pool *pool = &maker->model->pool;
	struct input *in = maker->in;
	u8 kind = take_byte(in);
	struct waits_frame frames[] = {
		{ .name = take_name(maker), .code = WAITS_CODE_PROGRAM },
		{
			.name = waits_pool__text(pool, calls[kind / 8 % ARRAY_SIZE(calls)]),
			.code = WAITS_CODE_RUNTIME,
		},
	};
	struct waits_sighting sighting = { .pid = pid, .flags = kind % 8 };

	sighting.stack = waits_stack__findnew(pool, frames, ARRAY_SIZE(frames));
	sighting.span.end = take_time(in) % WAITS_END_OF_TIME;
	sighting.span.start = take_time(in) % (sighting.span.end + 1);
	sighting.count = take_word(in);
	check(!waits_model__add_sighting(maker->model, &sighting));
}

static bool take_model(struct input *in, struct waits_model *model)
{
	struct maker maker = { in, model };
	int err;

	while (in->left) {
		u8 byte = take_byte(in), kind = byte % 16;
		u32 serial = byte / 16 % NR_THREADS;

		if (byte >= 0xf0)
			add_rounds(&maker, byte % NR_THREADS);
		else if (byte >= 0xe0)
			add_sighting(&maker, FIRST_TID + byte % 2);
		else if (kind >= 16 - WAITS_NR_SAMPLE_KINDS)
			add_sample(&maker, 15 - kind, FIRST_TID + serial);
		else
			add_step(&maker, kind, serial);
	}

	err = waits_model__finish(model);
	check(!err || err == -ENODATA);
	return !err;
}

static void check_path(struct waits_chains *chains, u32 tid)
{
	const struct waits_thread *end = waits_path__thread(chains->model, tid);
	u64 ns = 0;

	if (!end)
		return;

	check(!waits_path(end, chains));
	for (size_t i = 0; i < chains->tree.nr; i++)
		ns += waits_chains__at(chains, i)->ns;
	check(ns <= waits_span__length(waits_path__span(chains->model, end)));
	check(!waits_screen__path(null, end, chains));
}

static void check_report(struct waits_chains *chains, bool all)
{
	struct waits_filter filter = { .all = all };

	check(!waits_report(&filter, chains));
	check(!waits_screen__report(null, &filter, chains));
}

static void check_slow(struct waits_chains *chains, u64 longer_than)
{
	struct waits_filter filter = { .longer_than = longer_than };
	struct waits_page page = { .answer = "<", .towers[0] = { "slow", chains } };
	struct waits_rounds rounds;

	check(!waits_rounds__init(&rounds, chains->model, &filter));
	if (!waits_rounds__check(&rounds, "a file")) {
		page.service = rounds.lead;
		check(!waits_slow(&rounds, chains));
		check(!waits_slow__print(null, &rounds, chains));
	}
	check(!waits_page__write(&page, null));
	waits_rounds__exit(&rounds);
}

/* A recording does not differ from itself. */
static void check_diff(struct waits_chains *chains, bool wants_path)
{
	struct waits_filter filter = {};
	struct waits_chains again;
	struct waits_diff diff = {
		.filter = &filter, .wants_path = wants_path,
		.sides = { { "before", chains }, { "after", &again } },
	};

	waits_chains__init(&again, chains->model);
	if (!waits_diff__compare(&diff)) {
		check(!diff.result.totals_differ);
		check(!waits_diff__print(&diff, null));
	}
	waits_diff__exit(&diff);
	waits_chains__exit(&again);
}

static void check_goroutines(const struct waits_model *model)
{
	const struct waits_go_place *queue, *behind, *last = NULL;
	struct waits_goroutines goroutines;
	struct waits_filter filter = {};

	check(!waits_goroutines__init(&goroutines, model, &filter, off_cpu_cell_ns(0)));
	for (size_t i = 0; i < goroutines.places.nr; i++) {
		const struct waits_go_place *place = goroutines.places.items[i];

		check(place->leader && (!last || place->ns <= last->ns));
		last = place;
	}

	queue = goroutines.queue;
	behind = goroutines.behind;
	check(!queue == !behind);
	if (queue) {
		check(behind != queue && behind->key.pid == queue->key.pid);
		check(behind->key.flags & (queue->wait == WAITS_GO_LOCK ? GOROUTINE_HOLDS_LOCK :
									  GOROUTINE_HAS_RECEIVED));
		waits_goroutines__print_queue(&goroutines, null);
	}
	if (last) {
		check(waits_goroutines__are_seen(&goroutines, last->key.pid));
		waits_goroutines__print_doubt(&goroutines, null, last->key.pid, /*least_ns=*/0);
	}
	waits_goroutines__exit(&goroutines);
}

static void check_legs(const struct waits_model *model, const struct waits_thread *end)
{
	struct waits_path path;
	u64 done;

	check(!waits_path__init(&path, model, end));
	done = path.span.start;
	for (size_t i = 0; i < path.nr; i++) {
		struct waits_span span = path.legs[i].span;

		check(done <= span.start && span.start < span.end && span.end <= path.span.end);
		done = span.end;
	}
	waits_path__exit(&path);
}

static void check_timeline(const struct waits_model *model, u32 tid)
{
	const struct waits_thread *end = waits_path__thread(model, tid);
	size_t nr_in_pool = model->pool.nr;
	struct waits_json json;

	if (end)
		check_legs(model, end);

	check(!waits_json__init(&json, model, /*times=*/NULL, /*nr_times=*/0));
	check(!waits_trace(model, end, &json, null));
	check(model->pool.nr == nr_in_pool);
	waits_json__exit(&json);
}

/* Random bytes would seldom spell the marks that the parser looks for. */
static void check_name(struct input *in)
{
	static const char * const marks[] = {
		"py::", "JS:", "::", "operator", "decltype (", " as ", "(anonymous namespace)::",
		"__", "_MOD_", ".cold", " const", "::h0123456789abcdef", "/c++/", "node:", "->",
		"\xe2\x82\xac",
	};
	char text[8192] = "", *name, buf[WAITS_NAME_SIZE];
	size_t len = 0;

	while (in->left) {
		u8 byte = take_byte(in);

		if (byte < 0x80)
			len += scnprintf(text + len, sizeof(text) - len, "%c", byte ?: ' ');
		else
			len += scnprintf(text + len, sizeof(text) - len, "%s",
					 marks[byte % ARRAY_SIZE(marks)]);
	}

	/* It is on the heap, so that a read beyond its end is seen. */
	name = strdup(utf8_make_printable(text));
	waits_code__of(name, "[JIT] tid 1", NULL);
	waits_code__of(name, name, name);
	waits_name__shorten(name, buf);
	for (const char *at = buf; *at; at += utf8_char_length(at))
		check(utf8_char_length(at));
	check(!*name || waits_name__is(name, name));
	waits_name__is(name, buf);

	waits_command__shorten(name, buf);
	check(strlen(buf) < WAITS_LABEL_SIZE);
	free(name);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size };
	u8 kind = take_byte(&in);
	u32 tid = kind & 4 ? FIRST_TID + 1 : 0;
	struct waits_chains chains;
	struct waits_model model;

	null = null ?: fopen("/dev/null", "w");
	debug_set_file(null);
	if (kind >= 0xc0) {
		check_name(&in);
		return 0;
	}

	waits_model__init(&model);
	waits_chains__init(&chains, &model);
	if (take_model(&in, &model)) {
		if (kind % 32 >= 24)
			check_diff(&chains, /*wants_path=*/kind & 4);
		else if (kind % 32 >= 16)
			check_slow(&chains, /*longer_than=*/kind & 4);
		else if (kind % 4 == 3)
			check_timeline(&model, tid);
		else if (kind % 4 == 2)
			check_report(&chains, /*all=*/kind & 4);
		else
			check_path(&chains, tid);
		check(!waits_chains__fprintf_folded(&chains, null));
		check_goroutines(&model);
	}
	waits_chains__exit(&chains);
	waits_model__exit(&model);
	return 0;
}
