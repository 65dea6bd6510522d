// SPDX-License-Identifier: GPL-2.0
#include "waits-scene.h"

#include <stdio.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "debug.h"
#include "util/string2.h"
#include "waits/folded.h"
#include "waits/path.h"
#include "waits/screen.h"

struct scene scene;

u64 scene_at(int ms)
{
	return (u64)(5000 + ms) * NSEC_PER_MSEC;
}

const char *scene_text(const char *name)
{
	return name ? waits_pool__text(&scene.model.pool, name) : NULL;
}

u64 scene_step(int thread, u64 what, int start, int end, u64 link)
{
	struct off_cpu_step new = {
		.id = thread ? (u64)thread << 32 | ++scene.threads[thread].nr_steps : 0,
		.task = (u64)scene.threads[thread].pid << 32 | scene.threads[thread].tid,
		.what = what,
		.start = scene_at(start),
		.woken = scene_at(end),
		.end = scene_at(end),
		.link = link,
	};

	waits_model__add_step(&scene.model, &new);
	return new.id;
}

void scene_sample(int thread, u64 time, struct waits_sample new)
{
	new.time = time;
	new.pid = scene.threads[thread].pid;
	new.tid = scene.threads[thread].tid;
	new.serial = thread;
	waits_model__add_sample(&scene.model, &new);
}

/*
 * The frames have spaces between them. Those of the C library begin with "pthread_" or "__". A
 * frame after "k:" is the kernel's, one after "i:" is inlined, and one after "v:" is Python's.
 */
const struct waits_stack *scene_stack(const char *names)
{
	struct waits_frame frames[16] = {};
	char copy[256], *rest = copy, *name;
	u32 nr = 0;

	strlcpy(copy, names, sizeof(copy));
	for (; (name = strsep(&rest, " ")); nr++) {
		char mark = name[1] == ':' ? name[0] : '\0';
		const char *file = mark == 'v' ? "python3" : "program";

		name += mark ? 2 : 0;
		frames[nr].name = scene_text(name);
		if (mark != 'k')
			frames[nr].code = waits_code__of(name, file, NULL);
		frames[nr].flag = waits_runtime__flag(file);
		frames[nr].inlined = mark == 'i';
	}
	return waits_stack__findnew(&scene.model.pool, frames, nr);
}

void scene_begin(void)
{
	zfree(&scene.folded);
	zfree(&scene.screen);
	memset(&scene, 0, sizeof(scene));
	waits_model__init(&scene.model);
	scene_step(0, OFF_CPU_STEP_WINDOW, 0, END, 0);
}

/* A thread that exists when the recording starts has a @parent of 0. */
int scene_task(u32 pid, u32 tid, const char *comm, int parent, int birth)
{
	int new = ++scene.nr_threads;

	scene.threads[new].pid = pid;
	scene.threads[new].tid = tid;
	if (parent)
		scene_step(new, OFF_CPU_STEP_BIRTH, birth, birth, parent);
	if (comm)
		scene_sample(new, scene_at(birth), (struct waits_sample){
			.kind = WAITS_SAMPLE_COMM, .text = scene_text(comm),
		});
	return new;
}

int scene_thread(const char *comm)
{
	return scene_task(101, 101 + scene.nr_threads, comm, 0, 0);
}

void scene_command(int thread, int ms, const char *line)
{
	scene_sample(thread, scene_at(ms), (struct waits_sample){
		.kind = WAITS_SAMPLE_COMMAND, .text = scene_text(line),
	});
}

u64 scene_exits(int thread, int turn_start, int ms, u64 link)
{
	scene.threads[thread].exited = true;
	return scene_step(thread, OFF_CPU_STEP_EXIT, turn_start, ms, link);
}

void scene_runs(int thread, int start, int end, const char *names)
{
	for (int ms = start; ms < end; ms++)
		scene_sample(thread, scene_at(ms) + NSEC_PER_MSEC / 2,
			     (struct waits_sample){ .stack = scene_stack(names) });
}

/* With no @names, the wait has no sample. All waits are at one site unless another is set. */
void scene_sleeps(int thread, int start, int end, int cause, const char *names,
		  struct waits_sleep sleep)
{
	u8 state = scene.state ?: cause == RUNNABLE ? OFF_CPU_PREEMPTED : OFF_CPU_SLEEP;
	struct waits_sample new = {
		.kind = WAITS_SAMPLE_SLEEP,
		.site = scene.site ?: 1,
		.length_us = (end - start) * USEC_PER_MSEC,
		.asked_us = scene.asked_ms * USEC_PER_MSEC,
	};
	u64 what = off_cpu_step__pack(OFF_CPU_STEP_WAIT, 0, cause < 0 ? -cause : OFF_CPU_CAUSE_TASK,
				      state, new.site);

	new.step = scene_step(thread, what, start, end, cause < 0 ? 0 : cause);
	scene.state = 0;
	scene.site = 0;
	scene.asked_ms = 0;
	if (!names)
		return;

	sleep.stack = scene_stack(names);
	sleep.object = scene_text(sleep.object);
	sleep.waker_comm = scene_text(sleep.waker_comm);
	new.sleep = waits_pool__value(&scene.model.pool, &sleep, sizeof(sleep));
	scene_sample(thread, scene_at(end), new);
}

void scene_waits(int thread, int start, int end, int cause, const char *names, const char *object)
{
	scene_sleeps(thread, start, end, cause, names, (struct waits_sleep){ .object = object });
}

/* Print the report if there is a @filter, and the critical path if it is NULL. */
bool scene_answer(const struct waits_filter *filter)
{
	size_t sizes[2], pooled;
	FILE *folded = open_memstream(&scene.folded, &sizes[0]);
	FILE *screen = open_memstream(&scene.screen, &sizes[1]);
	const struct waits_thread *end;
	struct waits_chains chains;
	int err;

	for (int i = 1; i <= scene.nr_threads; i++) {
		if (!scene.threads[i].exited)
			scene_step(i, OFF_CPU_STEP_LAST_TURN, END, END, 0);
	}

	waits_chains__init(&chains, &scene.model);
	err = !folded || !screen || waits_model__finish(&scene.model);
	pooled = scene.model.pool.nr;
	end = err ? NULL : waits_path__thread(&scene.model, 0);
	if (filter)
		err = err || waits_report(filter, &chains) ||
		      waits_screen__report(screen, filter, &chains);
	else
		err = !end || waits_path(end, &chains) || waits_screen__path(screen, end, &chains);

	/* A query adds nothing to the model. */
	err = err || waits_chains__fprintf_folded(&chains, folded) || scene.model.pool.nr != pooled;

	if (folded)
		fclose(folded);
	if (screen)
		fclose(screen);
	pr_debug("%s%s", scene.folded, scene.screen);
	waits_chains__exit(&chains);
	waits_model__exit(&scene.model);
	return !err;
}

bool scene_report(void)
{
	return scene_answer(&(struct waits_filter){});
}

/* The time of the folded lines that begin with @start, in which "*" stands for any text. */
int scene_ms(const char *start)
{
	char pattern[256], line[512];
	u64 ns = 0;

	scnprintf(pattern, sizeof(pattern), "%s*", start);
	strreplace(pattern, '[', '?');
	for (const char *at = scene.folded, *end; (end = strchr(at, '\n')); at = end + 1) {
		scnprintf(line, sizeof(line), "%.*s", (int)(end - at), at);
		if (strglobmatch(line, pattern))
			ns += strtoull(strrchr(line, ' '), NULL, 10);
	}
	return (ns + NSEC_PER_MSEC / 2) / NSEC_PER_MSEC;
}

bool scene_headline_has(const char *text)
{
	const char *found = strstr(scene.screen, text);

	return found && found < strstr(scene.screen, "\n\n");
}
