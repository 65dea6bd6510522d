// SPDX-License-Identifier: GPL-2.0
/*
 * Threads run, sleep and wake each other at random. Everything that they do goes into a full
 * trace, which gives the exact answers. The model gets only what off-cpu/format/steps.h says.
 */
#include "waits-sim.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "off-cpu/format/payload.h"
#include "util/util.h"

#define START_NS	((u64)1000 * NSEC_PER_SEC)
/* The clock of the samples is ahead by this. */
#define CLOCK_OFFSET_NS	((u64)77 * NSEC_PER_SEC)
#define SAMPLE_NS	250000
#define NEVER		(~(u64)0)

/* A piece of a thread's life in the full trace. It begins where the one before it ends. */
struct piece {
	u64 end;
	/* WAITS_CAUSE_NONE if it waits for the waker, or is not yet born. */
	enum waits_cause cause;
	int waker, function;
};

struct sim_thread {
	struct piece *pieces;
	size_t nr, room;
	/* What it is doing, since when and until when. */
	struct piece now;
	u64 since, birth;
	/* What kind of thread it is. */
	u64 run_ns;
	int peers[2];

	/* The state that the recorder keeps for the thread. */
	struct off_cpu_step wait;
	u32 nr_steps;
	u64 turn_start, last_turn, next_sample;
};

struct sim {
	const struct sim_config *config;
	struct waits_model *model;
	struct sim_thread threads[SIM_THREADS];
	const struct waits_stack *stacks[SIM_FUNCTIONS + 1];
	u64 random, time;
	u32 level, nr_levels;
	int err;
};

static u64 draw(struct sim *sim, u64 limit)
{
	sim->random = sim->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (sim->random >> 24) % limit;
}

static u64 write_step(struct sim *sim, struct sim_thread *thread, struct off_cpu_step step)
{
	u64 index = thread ? thread - sim->threads : 0, id = step.id;

	if (thread) {
		id = (index + 1) << 32 | ++thread->nr_steps;
		step.task = (u64)SIM_TID << 32 | (SIM_TID + index);
	}
	step.id = id;
	step.what |= off_cpu_step__pack(0, sim->level, 0, 0, 0);

	if (!sim->config->tamper || sim->config->tamper(&step, draw(sim, 1ULL << 40)))
		sim->err |= waits_model__add_step(sim->model, &step);
	return id;
}

static void write_sample(struct sim *sim, struct sim_thread *thread, struct waits_sample sample)
{
	sample.time += CLOCK_OFFSET_NS;
	sample.pid = SIM_TID;
	sample.tid = SIM_TID + (thread - sim->threads);
	sim->err |= waits_model__add_sample(sim->model, &sample);
}

static bool covers_tick(const struct sim *sim, u64 start)
{
	u64 tick = off_cpu_tick(sim->level, sim->time);

	if (tick > sim->time)
		tick = off_cpu_tick(sim->level, sim->time - off_cpu_cell_ns(sim->level));
	return tick > start;
}

static u64 write_turn(struct sim *sim, struct sim_thread *thread, enum off_cpu_step_kind kind)
{
	return write_step(sim, thread, (struct off_cpu_step){
		.what = kind,
		.start = thread->turn_start,
		.end = sim->time,
		.link = thread->last_turn,
	});
}

/* End what @thread is doing, and have it do something else for @ns. */
static void go_on(struct sim *sim, struct sim_thread *thread, enum waits_cause cause, u64 ns)
{
	u64 length = sim->time - thread->since;

	if (thread->now.cause == WAITS_CAUSE_CPU) {
		for (; thread->next_sample <= length; thread->next_sample += SAMPLE_NS)
			write_sample(sim, thread, (struct waits_sample){
				.time = thread->since + thread->next_sample,
				.stack = sim->stacks[thread->now.function],
			});
		thread->next_sample -= length;
	}

	thread->now.end = sim->time;
	sim->err |= realloc_array_as_needed(thread->pieces, thread->room, thread->nr, NULL);
	if (!sim->err)
		thread->pieces[thread->nr++] = thread->now;

	thread->now = (struct piece){ .end = ns == NEVER ? NEVER : sim->time + ns, .cause = cause };
	thread->since = sim->time;
}

/* The second function takes longer, so that a bias towards long runs would show. */
static void run(struct sim *sim, struct sim_thread *thread)
{
	int function = 1 + !draw(sim, 4);

	go_on(sim, thread, WAITS_CAUSE_CPU, 1000 + draw(sim, thread->run_ns * (function * 5 - 4)));
	thread->now.function = function;
}

static void begin_wait(struct sim *sim, struct sim_thread *thread, enum off_cpu_cause cause)
{
	thread->wait = (struct off_cpu_step){
		.what = off_cpu_step__pack(OFF_CPU_STEP_WAIT, 0, cause, OFF_CPU_SLEEP, 0),
		.start = sim->time,
		.woken = sim->time,
	};
}

static void end_wait(struct sim *sim, struct sim_thread *thread)
{
	thread->wait.end = sim->time;
	if (covers_tick(sim, thread->wait.start))
		write_step(sim, thread, thread->wait);
}

static void make_runnable(struct sim *sim, struct sim_thread *thread)
{
	thread->wait.woken = sim->time;
	go_on(sim, thread, WAITS_CAUSE_RUNNABLE, 1000 + draw(sim, 60000));
}

static void wake(struct sim *sim, struct sim_thread *waker, struct sim_thread *thread)
{
	u64 serial = waker - sim->threads + 1;

	if (covers_tick(sim, waker->turn_start))
		waker->last_turn = write_turn(sim, waker, OFF_CPU_STEP_TURN);
	waker->turn_start = sim->time;
	thread->turn_start = sim->time;
	thread->last_turn = waker->last_turn;

	if (thread->birth == NEVER) {
		thread->birth = sim->time;
		write_step(sim, thread, (struct off_cpu_step){
			.what = OFF_CPU_STEP_BIRTH, .start = sim->time, .link = serial,
		});
		begin_wait(sim, thread, OFF_CPU_CAUSE_RUNNABLE);
	} else {
		thread->wait.link = serial;
	}

	thread->now.waker = waker - sim->threads;
	make_runnable(sim, thread);
}

static int nr_awake(const struct sim *sim)
{
	int nr = 0;

	for (int i = 0; i < SIM_THREADS; i++)
		nr += sim->threads[i].now.end != NEVER;
	return nr;
}

static void after_run(struct sim *sim, struct sim_thread *thread)
{
	struct sim_thread *peer = &sim->threads[thread->peers[draw(sim, 2)]];
	u64 choice = draw(sim, 16);

	if (choice < 6 && peer->now.end == NEVER) {
		wake(sim, thread, peer);
		run(sim, thread);
	} else if (choice < 13 && nr_awake(sim) > 1) {
		begin_wait(sim, thread, OFF_CPU_CAUSE_TASK);
		go_on(sim, thread, WAITS_CAUSE_NONE, NEVER);
	} else if (choice == 13) {
		begin_wait(sim, thread, OFF_CPU_CAUSE_TIMER);
		go_on(sim, thread, WAITS_CAUSE_TIMER, 1000 + draw(sim, 8 * thread->run_ns));
	} else if (choice == 14) {
		begin_wait(sim, thread, OFF_CPU_CAUSE_DISK);
		go_on(sim, thread, WAITS_CAUSE_DISK, 1000 + draw(sim, 400000));
	} else {
		begin_wait(sim, thread, OFF_CPU_CAUSE_RUNNABLE);
		make_runnable(sim, thread);
	}
}

static void move_level(struct sim *sim)
{
	const struct sim_config *config = sim->config;

	sim->level = config->min_level + draw(sim, config->max_level - config->min_level + 1);
	write_step(sim, NULL, (struct off_cpu_step){
		.id = ++sim->nr_levels, .what = OFF_CPU_STEP_LEVEL, .start = sim->time,
	});
}

static void begin(struct sim *sim)
{
	struct waits_pool *pool = &sim->model->pool;
	char name[16];

	for (int i = 1; i <= SIM_FUNCTIONS; i++) {
		struct waits_frame frame = { .code = WAITS_CODE_PROGRAM };

		scnprintf(name, sizeof(name), "f%d", i);
		frame.name = waits_pool__text(pool, name);
		sim->stacks[i] = waits_stack__findnew(pool, &frame, 1);
	}

	for (int i = 0; i < SIM_THREADS; i++) {
		struct sim_thread *thread = &sim->threads[i];

		*thread = (struct sim_thread){
			.now.end = NEVER,
			.since = sim->time,
			.birth = i ? NEVER : 0,
			.run_ns = 20000 << draw(sim, 4),
			.peers = { (i + 1) % SIM_THREADS, draw(sim, SIM_THREADS) },
			.turn_start = sim->time,
			.next_sample = SAMPLE_NS,
		};
		scnprintf(name, sizeof(name), "t%d", i);
		write_sample(sim, thread, (struct waits_sample){
			.kind = WAITS_SAMPLE_COMM,
			.time = sim->time,
			.text = waits_pool__text(pool, name),
		});
	}

	sim->model->sample_ns = SAMPLE_NS;
	write_step(sim, NULL, (struct off_cpu_step){
		.what = OFF_CPU_STEP_CLOCK, .start = sim->time, .end = sim->time + CLOCK_OFFSET_NS,
	});
	move_level(sim);
	run(sim, sim->threads);
}

static void end(struct sim *sim)
{
	for (int i = 0; i < SIM_THREADS; i++) {
		struct sim_thread *thread = &sim->threads[i];
		enum waits_cause cause = thread->now.cause;

		if (cause != WAITS_CAUSE_CPU && cause != WAITS_CAUSE_RUNNABLE) {
			u64 start = thread->wait.start;

			begin_wait(sim, thread, OFF_CPU_CAUSE_UNFINISHED);
			thread->wait.start = start;
			thread->now.cause = WAITS_CAUSE_UNFINISHED;
		}

		if (thread->birth != NEVER && cause != WAITS_CAUSE_CPU)
			end_wait(sim, thread);
		if (thread->birth != NEVER)
			write_turn(sim, thread, i ? OFF_CPU_STEP_LAST_TURN : OFF_CPU_STEP_EXIT);
		go_on(sim, thread, WAITS_CAUSE_NONE, NEVER);
	}
	write_step(sim, NULL, (struct off_cpu_step){
		.what = OFF_CPU_STEP_WINDOW, .start = START_NS, .end = sim->time,
	});
}

/* Run until the time is up and the first thread is on a CPU, so that it can exit. */
static void simulate(struct sim *sim)
{
	while (!sim->err) {
		struct sim_thread *thread = sim->threads;

		for (int i = 1; i < SIM_THREADS; i++) {
			if (sim->threads[i].now.end < thread->now.end)
				thread = &sim->threads[i];
		}

		/* No two things happen at once. */
		sim->time = max(sim->time + 1, thread->now.end);
		if (!draw(sim, 400))
			move_level(sim);

		if (thread->now.cause == WAITS_CAUSE_RUNNABLE) {
			end_wait(sim, thread);
			run(sim, thread);
		} else if (thread->now.cause != WAITS_CAUSE_CPU) {
			make_runnable(sim, thread);
		} else if (thread != sim->threads ||
			   sim->time < START_NS + sim->config->duration_ns) {
			after_run(sim, thread);
		} else {
			break;
		}
	}
}

/* The piece of @thread that covers @time, and its @start. */
static const struct piece *piece_at(const struct sim_thread *thread, u64 time, u64 *start)
{
	size_t low = 0, high = thread->nr - 1;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (thread->pieces[middle].end < time)
			low = middle + 1;
		else
			high = middle;
	}
	*start = low ? thread->pieces[low - 1].end : START_NS;
	return &thread->pieces[low];
}

/*
 * Blame the time from @to back to @from. With @stays, remain with a waker, as the critical path
 * does. Otherwise return to the waiter at the start of its wait, as the report does.
 */
static void blame(const struct sim *sim, struct sim_blame *sum, int index, u64 from, u64 to,
		  bool stays)
{
	while (to > from) {
		u64 start;
		const struct piece *piece = piece_at(&sim->threads[index], to, &start);

		start = max(start, from);
		if (piece->cause != WAITS_CAUSE_NONE) {
			sum->ns[index][piece->cause][piece->function] += to - start;
			sum->total += to - start;
		} else if (stays) {
			index = piece->waker;
			continue;
		} else {
			blame(sim, sum, piece->waker, start, to, false);
		}
		to = start;
	}
}

static void find_truth(const struct sim *sim, struct sim_truth *truth)
{
	memset(truth, 0, sizeof(*truth));
	blame(sim, &truth->path, 0, START_NS, sim->time, true);

	for (int i = 0; i < SIM_THREADS; i++) {
		const struct sim_thread *thread = &sim->threads[i];

		for (size_t j = 1; j < thread->nr; j++) {
			if (thread->pieces[j].cause != WAITS_CAUSE_CPU)
				blame(sim, &truth->report[i], i, thread->pieces[j - 1].end,
				      thread->pieces[j].end, false);
		}
	}
}

/* Fill in and finish @model. Returns what waits_model__finish() does. */
int sim_record(const struct sim_config *config, struct waits_model *model, struct sim_truth *truth)
{
	struct sim sim = {
		.config = config, .model = model, .random = config->seed, .time = START_NS,
	};

	begin(&sim);
	simulate(&sim);
	end(&sim);
	if (!sim.err)
		find_truth(&sim, truth);

	for (int i = 0; i < SIM_THREADS; i++)
		free(sim.threads[i].pieces);
	return sim.err ? -ENOMEM : waits_model__finish(model);
}
