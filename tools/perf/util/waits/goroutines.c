// SPDX-License-Identifier: GPL-2.0
#include "waits/goroutines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "runtime/format.h"
#include "waits/phrase.h"
#include "waits/report.h"

/* A place counts if it has goroutines for this percentage of the recording. */
#define MIN_BUSY	5
#define MAX_ROWS	4

/* The first of these that is among the runtime's frames tells. Any other wait is in the kernel. */
static const struct {
	const char *frame;
	enum waits_go_wait wait;
} known_frames[] = {
	{ "sync.(*Cond).", WAITS_GO_IDLE },
	{ "sync.(*WaitGroup).", WAITS_GO_IDLE },
	{ ").Accept", WAITS_GO_IDLE },
	{ "Mutex).", WAITS_GO_LOCK },
	{ "runtime.chansend", WAITS_GO_SEND },
	{ "time.Sleep", WAITS_GO_TIME },
	{ "runtime.netpollblock", WAITS_GO_NETWORK },
	/* The HTTP client and database/sql wait for another goroutine of theirs. */
	{ "roundTrip", WAITS_GO_NETWORK },
	{ "database/sql.", WAITS_GO_NETWORK },
	{ "runtime.gopark", WAITS_GO_RECEIVE },
};

static enum waits_go_wait wait_of(const struct waits_stack *stack)
{
	u32 own = stack->nr;

	while (own && stack->names[own - 1] != stack->function)
		own--;

	for (size_t i = 0; i < ARRAY_SIZE(known_frames); i++) {
		for (u32 at = own; at < stack->nr; at++) {
			if (strstr(stack->names[at], known_frames[i].frame))
				return known_frames[i].wait;
		}
	}
	return WAITS_GO_SYSCALL;
}

static u64 time_within(const struct waits_model *model, const struct waits_filter *filter,
		       struct waits_span span)
{
	u64 ns = 0;

	for (size_t i = waits_model__window_after(model, span.start);
	     i < model->nr_windows && model->windows[i].start < span.end; i++) {
		struct waits_span part = waits_span__overlap(span, model->windows[i]);

		if (!filter->nr_times)
			ns += waits_span__length(part);
		for (int j = 0; j < filter->nr_times; j++)
			ns += waits_span__length(waits_span__overlap(part, filter->times[j]));
	}
	return ns;
}

static void add_sighting(struct waits_goroutines *goroutines, const struct waits_filter *filter,
			 const struct waits_sighting *seen)
{
	const struct waits_model *model = goroutines->model;
	const struct waits_stack *stack = seen->stack;
	struct waits_go_key key = {
		stack->calls, stack->line, stack->call, seen->pid, seen->flags
	};
	const struct waits_thread *leader =
		waits_model__thread_at(model, seen->pid, seen->span.end) ?:
		waits_model__thread_at(model, seen->pid, seen->span.start);
	u64 ns = time_within(model, filter, seen->span);
	struct waits_go_place *place;

	if (!ns || !stack->nesting || !leader || !waits_filter__has_process(filter, leader) ||
	    (filter->under && !waits_stack__has(stack, filter->under)))
		return;

	place = waits_pool__findnew(&goroutines->places, &key, sizeof(key), sizeof(*place));
	if (!place)
		return;

	if (!place->stack) {
		place->leader = leader;
		place->stack = stack;
		place->wait = wait_of(stack);
	}
	place->ns += ns * seen->count;
	place->busy_ns += ns;
}

static int longest_first(const void *a, const void *b)
{
	const struct waits_go_place *x = *(void **)a, *y = *(void **)b;

	return waits_cmp(y->ns, x->ns) ?: strcmp(x->stack->function, y->stack->function);
}

static bool counts(const struct waits_goroutines *goroutines, const struct waits_go_place *place)
{
	return waits_percent(place->ns, goroutines->recorded) >= MIN_BUSY;
}

/* A goroutine that holds a lock, or that empties a channel, and waits for something else. */
static bool may_be_behind(const struct waits_go_place *place, const struct waits_go_place *queue)
{
	if (place == queue || place->key.pid != queue->key.pid || place->wait == WAITS_GO_IDLE ||
	    place->ns < queue->busy_ns / 2)
		return false;

	if (queue->wait == WAITS_GO_LOCK)
		return place->key.flags & GOROUTINE_HOLDS_LOCK;

	return (place->key.flags & GOROUTINE_HAS_RECEIVED) && place->wait != WAITS_GO_RECEIVE;
}

static void find_queue(struct waits_goroutines *goroutines)
{
	void **places = goroutines->places.items;

	for (size_t i = 0; i < goroutines->places.nr && !goroutines->queue; i++) {
		const struct waits_go_place *queue = places[i];

		if (!counts(goroutines, queue))
			break;

		for (size_t j = 0; queue->wait <= WAITS_GO_SEND && j < goroutines->places.nr; j++) {
			const struct waits_go_place *behind = goroutines->behind;
			const struct waits_go_place *place = places[j];

			if (!may_be_behind(place, queue))
				continue;

			goroutines->queue = queue;
			if (!behind)
				goroutines->behind = place;
			else if (!goroutines->rival &&
				 place->stack->function != behind->stack->function)
				goroutines->rival = place;
		}
	}
}

/* Returns 0 or -ENOMEM. Call waits_goroutines__exit() in both cases. */
int waits_goroutines__init(struct waits_goroutines *goroutines, const struct waits_model *model,
			   const struct waits_filter *filter, u64 recorded)
{
	struct waits_pool *places = &goroutines->places;

	*goroutines = (struct waits_goroutines){ .model = model, .recorded = recorded };
	waits_pool__init(places);
	for (size_t i = 0; i < model->nr_sightings; i++)
		add_sighting(goroutines, filter, &model->sightings[i]);

	if (places->nr)
		qsort(places->items, places->nr, sizeof(*places->items), longest_first);
	find_queue(goroutines);
	return places->failed ? -ENOMEM : 0;
}

void waits_goroutines__exit(struct waits_goroutines *goroutines)
{
	waits_pool__exit(&goroutines->places);
}

/* The runtime always has some goroutines of its own that wait. */
bool waits_goroutines__are_seen(const struct waits_goroutines *goroutines, u32 pid)
{
	for (size_t i = 0; i < goroutines->model->nr_sightings; i++) {
		if (goroutines->model->sightings[i].pid == pid)
			return true;
	}
	return false;
}

static void print_place(FILE *fp, const struct waits_go_place *place)
{
	const struct waits_stack *stack = place->stack;

	waits_phrase__stack_function(fp, stack);
	waits_phrase__callers(fp, stack->calls, stack->calls->nr, stack->calls->nr > 1);
	if (stack->call)
		waits_phrase__name(fp, stack->calls->nr > 1 ? ", in " : " in ", stack->call);
}

static void print_process(FILE *fp, const struct waits_thread *leader)
{
	fprintf(fp, "  [%s, pid %u]\n", waits_thread__comm(leader, leader->last) ?: "?",
		leader->pid);
}

/* A paragraph on the queue, which there must be. */
void waits_goroutines__print_queue(const struct waits_goroutines *goroutines, FILE *fp)
{
	const struct waits_go_place *queue = goroutines->queue;
	const char *what = queue->wait == WAITS_GO_LOCK ? "holds a lock" : "empties a channel";
	char recorded[WAITS_TIME_SIZE], time[WAITS_TIME_SIZE];

	fprintf(fp, "In %s, goroutines waited for %s %s, in\n",
		waits_time(recorded, goroutines->recorded), waits_time(time, queue->ns),
		queue->wait == WAITS_GO_LOCK ? "at a lock" : "to send to a channel");
	print_place(fp, queue);
	print_process(fp, queue->leader);

	fprintf(fp, "while one that %s waited for %s in\n", what,
		waits_time(time, goroutines->behind->ns));
	print_place(fp, goroutines->behind);
	fputs("\nperf sees where goroutines wait, and not who wakes them.\n", fp);

	if (goroutines->rival) {
		fprintf(fp, "Not sure: another that %s waited in ", what);
		print_place(fp, goroutines->rival);
		fputs(".\n", fp);
	}
	fputc('\n', fp);
}

/* A goroutine that is written to wait for work does that in the function that it starts with. */
static bool may_matter(const struct waits_go_place *place)
{
	if (place->wait <= WAITS_GO_SEND || waits_stack__has(place->stack, "ServeHTTP"))
		return true;
	if (place->wait == WAITS_GO_IDLE || place->stack->words == WAITS_WORDS_IDLE ||
	    place->stack->words == WAITS_WORDS_LOOP)
		return false;

	return place->wait != WAITS_GO_RECEIVE || place->stack->nesting > 1;
}

/* Name the longest wait in @pid that may matter and has @least_ns. Returns whether there is one. */
bool waits_goroutines__print_doubt(const struct waits_goroutines *goroutines, FILE *fp, u32 pid,
				   u64 least_ns)
{
	for (size_t i = 0; i < goroutines->places.nr; i++) {
		const struct waits_go_place *place = goroutines->places.items[i];
		char time[WAITS_TIME_SIZE];

		if (place->key.pid != pid || place->ns < least_ns || !counts(goroutines, place) ||
		    !may_matter(place))
			continue;

		fprintf(fp, "Not sure: goroutines waited for %s in ", waits_time(time, place->ns));
		print_place(fp, place);
		fputs(", and perf cannot see for whom.\n", fp);
		return true;
	}
	return false;
}

/* Those that may matter come first. */
void waits_goroutines__print_table(const struct waits_goroutines *goroutines, FILE *fp)
{
	size_t nr = goroutines->places.nr;
	int rows = 0;

	for (size_t i = 0; i < 2 * nr && rows < MAX_ROWS; i++) {
		const struct waits_go_place *place = goroutines->places.items[i % nr];
		bool is_first_pass = i < nr;
		char time[WAITS_TIME_SIZE];

		if (!counts(goroutines, place) || may_matter(place) != is_first_pass)
			continue;

		if (!rows++)
			fputs("Goroutines   waited  in\n", fp);
		fprintf(fp, "%10.1f %8s  ", (double)place->ns / goroutines->recorded,
			waits_time(time, place->ns));
		print_place(fp, place);
		print_process(fp, place->leader);
	}
	if (rows)
		fputc('\n', fp);
}
