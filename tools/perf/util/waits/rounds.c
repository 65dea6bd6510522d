// SPDX-License-Identifier: GPL-2.0
/*
 * Put in order the times at which a thread is known to have begun or ended an idle wait. Where
 * an end is followed by a beginning, and they enclose a tick, no other idle wait can be between
 * them. So that is a round.
 */
#include "waits/rounds.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/ctype.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>

#include "off-cpu/format/payload.h"
#include "util/util.h"

/* A slow round is among the slowest 1%, takes twice the median, and this much more than that. */
#define SLOW_PERCENTILE	99
#define MIN_EXTRA_NS	(250 * NSEC_PER_USEC)
/* Unless 1% and this many are slow, the slowest has to take thrice the median, and that more. */
#define MIN_SLOW	10
#define MIN_STALL_NS	(10 * NSEC_PER_MSEC)
/* A service with a smaller part of the rounds of another is not doing the same requests. */
#define MIN_PART	10
/* Brief rounds are taken to be empty if one round in this many runs for that long. */
#define MAX_EMPTY	20
#define MIN_REAL_NS	(4 * OFF_CPU_BRIEF_NS)

/* The sleeps of one thread at one site. */
struct site {
	u32 site;
	/* How many of them are idle and not, and the same for those that may lack a step. */
	double idle, other, short_idle, short_other;
	/* Where the thread is idle there, or NULL. */
	const struct waits_stack *stack;
};

/* No round is known to go on across lost steps. */
enum edge_kind { EDGE_SLEEP, EDGE_WAKEUP, EDGE_TIMER, EDGE_LOST };

struct edge {
	/* For a wakeup, the second is when the thread got a CPU. */
	u64 time, ran;
	enum edge_kind kind;
	u32 site;
};

struct finder {
	struct waits_rounds *rounds;
	const struct waits_thread *thread;
	struct waits_service *service;
	/* As from find_only_request(). */
	u64 only_request;
	struct waits_pool sites;
	struct edge *edges;
	size_t nr_edges, room;
};

static struct site *find_site(struct finder *finder, u32 site)
{
	return waits_pool__findnew(&finder->sites, &site, sizeof(site), sizeof(struct site));
}

static bool is_sleep(const struct waits_wait *wait)
{
	return wait->state == OFF_CPU_SLEEP && !wait->lost;
}

static bool is_event_loop(const struct site *site)
{
	return site->stack && site->stack->need == WAITS_NEED_EVENTS;
}

/* An event loop waits for replies at the same place as for requests. */
static bool ends_round(struct finder *finder, const struct waits_wait *wait)
{
	const struct site *site = is_sleep(wait) ? find_site(finder, wait->site) : NULL;

	return site && (waits_wait__is_idle(wait) || is_event_loop(site));
}

static void judge_sites(struct finder *finder)
{
	const struct waits_thread *thread = finder->thread;
	struct waits_samples sleeps = thread->samples[WAITS_SAMPLE_SLEEP];

	for (const struct waits_wait *wait = thread->waits;
	     wait < thread->waits + thread->nr_waits; wait++) {
		struct site *site = is_sleep(wait) ? find_site(finder, wait->site) : NULL;
		double weight;

		if (!site)
			continue;

		weight = waits_ticks__weight(&finder->rounds->model->ticks,
					     (struct waits_span){ wait->start, wait->end });
		if (waits_wait__is_idle(wait)) {
			site->idle += weight ?: 1;
			site->short_idle += weight == 1 ? 0 : weight;
			site->stack = site->stack ?: waits_wait__stack(wait);
		} else {
			site->other += weight ?: 1;
			site->short_other += weight == 1 ? 0 : weight;
		}
	}

	/* A busy server's waits for requests may all be too short to have steps. */
	for (size_t i = 0; i < sleeps.nr; i++) {
		const struct waits_sleep *sleep = sleeps.at[i].sleep;
		struct site *site;

		if (sleep->need != WAITS_NEED_REQUEST && sleep->need != WAITS_NEED_CONNECTION)
			continue;

		site = find_site(finder, sleeps.at[i].site);
		if (site && !site->idle && !site->other)
			*site = (struct site){ site->site, .idle = 1, .stack = sleep->stack };
	}
}

/* A pool's threads are told apart by the last number in their name. Returns @label. */
const char *waits_thread__label(const struct waits_thread *thread, char label[WAITS_COMM_SIZE])
{
	const char *name = waits_thread__comm(thread, thread->last) ?: "?";
	size_t start, end = strlen(name);

	while (end && !isdigit(name[end - 1]))
		end--;
	for (start = end; start && isdigit(name[start - 1]);)
		start--;

	if (start && !isalpha(name[start - 1]))
		scnprintf(label, WAITS_COMM_SIZE, "%.*s*%s", (int)start, name, name + end);
	else
		strlcpy(label, name, WAITS_COMM_SIZE);
	return label;
}

/*
 * If the thread is started for one request, returns when it got that, and otherwise 0. It may
 * have had to wait for it, but has then not come back for another.
 */
static u64 find_only_request(struct finder *finder)
{
	const struct waits_thread *thread = finder->thread;
	u64 start = thread->birth;

	if (!thread->serves || !thread->birth || !thread->exit)
		return 0;

	for (size_t i = 0; thread->has_home && i < thread->nr_rounds; i++) {
		const struct site *site = find_site(finder, off_cpu_step__site(&thread->rounds[i]));

		if (!site || site->idle)
			return 0;
	}
	for (size_t i = 0; thread->has_home && i < thread->nr_waits; i++) {
		if (!ends_round(finder, &thread->waits[i]))
			continue;
		if (start != thread->birth)
			return 0;
		start = thread->waits[i].woken;
	}
	return start;
}

/* The thread waits for work at @idle, which may be NULL. Returns NULL if there is no memory. */
static struct waits_service *join_service(struct finder *finder, const struct waits_stack *idle)
{
	const struct waits_thread *thread = finder->thread;
	struct waits_service_key key = { .idle = idle ? idle->calls : NULL };
	struct waits_service *service = NULL;
	char label[WAITS_COMM_SIZE];

	key.label = waits_pool__text(&finder->rounds->labels, waits_thread__label(thread, label));
	if (key.label)
		service = waits_pool__findnew(&finder->rounds->services, &key, sizeof(key),
					      sizeof(*service));
	if (service && !service->nr_threads++) {
		service->thread = thread;
		service->idle = idle;
	}
	return service;
}

/* Leaves finder->service NULL if the thread is never idle. */
static void find_service(struct finder *finder)
{
	const struct waits_thread *thread = finder->thread;
	struct waits_service *service = NULL;
	const struct site *most = NULL;

	for (size_t i = 0; !finder->only_request && i < finder->sites.nr; i++) {
		const struct site *site = finder->sites.items[i];

		if (site->stack && (!most || site->idle > most->idle))
			most = site;
	}

	if (most || finder->only_request)
		service = join_service(finder, most ? most->stack : NULL);
	finder->service = service;
	if (!service)
		return;

	service->serves |= thread->serves;
	service->is_front |= waits_thread__is_front(thread);
	service->is_event_loop |= most && is_event_loop(most);
	service->may_merge |= most && most->short_idle && !finder->rounds->model->nr_rounds;
	service->is_uncounted |= !most;
}

static int add_edge(struct finder *finder, struct edge edge)
{
	if (realloc_array_as_needed(finder->edges, finder->room, finder->nr_edges, NULL))
		return -ENOMEM;

	finder->edges[finder->nr_edges++] = edge;
	return 0;
}

static int add_mark(struct finder *finder, u64 time, enum edge_kind kind, u32 site)
{
	return add_edge(finder, (struct edge){ time, time, kind, site });
}

static int add_wakeup(struct finder *finder, u64 time, u64 ran, enum off_cpu_cause cause, u32 site)
{
	enum edge_kind kind = cause == OFF_CPU_CAUSE_TIMER ? EDGE_TIMER : EDGE_WAKEUP;

	return add_edge(finder, (struct edge){ time, ran, kind, site });
}

/* Whether the sleep at @site that has that @instant is idle. It may have no step. */
static bool is_idle_at(struct finder *finder, const struct site *site, u64 instant)
{
	const struct waits_wait *wait;
	struct waits_span running;

	if (is_event_loop(site) || !site->other)
		return true;

	wait = waits_thread__wait_at(finder->thread, instant, &running);
	return wait ? waits_wait__is_idle(wait) : site->short_idle >= site->short_other;
}

static bool is_selected(const struct waits_filter *filter, struct waits_span span)
{
	for (int i = 0; i < filter->nr_times; i++) {
		if (waits_span__length(waits_span__overlap(span, filter->times[i])))
			return true;
	}
	return !filter->nr_times;
}

static int add_edges_of_step(struct finder *finder, const struct off_cpu_step *step)
{
	const struct site *site = find_site(finder, off_cpu_step__site(step));
	int err = 0;

	if (!site || !site->idle)
		return 0;

	finder->service->is_uncounted |= site->other && !is_event_loop(site);
	if (is_selected(finder->rounds->filter, (struct waits_span){ step->start, step->end })) {
		finder->service->count += (u32)step->link;
		finder->service->brief_count += step->link >> 32;
	}

	if (is_idle_at(finder, site, step->start))
		err = add_wakeup(finder, step->start, step->woken, off_cpu_step__cause(step),
				 site->site);
	if (!err && is_idle_at(finder, site, step->end + 1))
		err = add_mark(finder, step->end, EDGE_SLEEP, site->site);
	return err;
}

static int edge_cmp(const void *a, const void *b)
{
	const struct edge *x = a, *y = b;

	return waits_cmp(x->time, y->time) ?: waits_cmp(x->kind, y->kind);
}

static int find_edges(struct finder *finder)
{
	const struct waits_thread *thread = finder->thread;
	int err = 0;

	finder->nr_edges = 0;
	if (finder->only_request)
		return add_mark(finder, finder->only_request, EDGE_WAKEUP, /*site=*/0) ?:
		       add_mark(finder, thread->exit, EDGE_SLEEP, /*site=*/0);

	for (size_t i = 0; !err && i < thread->nr_rounds; i++)
		err = add_edges_of_step(finder, &thread->rounds[i]);

	for (const struct waits_wait *wait = thread->waits;
	     !err && wait < thread->waits + thread->nr_waits; wait++) {
		if (wait->lost && wait->end > wait->start)
			err = add_mark(finder, wait->start, EDGE_LOST, /*site=*/0) ?:
			      add_mark(finder, wait->end, EDGE_LOST, /*site=*/0);
		if (!ends_round(finder, wait))
			continue;

		err = add_mark(finder, wait->start, EDGE_SLEEP, wait->site);
		if (!err && !wait->unfinished && !wait->killed)
			err = add_wakeup(finder, wait->woken, wait->end, wait->cause, wait->site);
	}

	if (finder->nr_edges)
		qsort(finder->edges, finder->nr_edges, sizeof(*finder->edges), edge_cmp);
	return err;
}

static int add_round(struct finder *finder, struct waits_span span)
{
	double weight = waits_ticks__weight(&finder->rounds->model->ticks, span);

	if (!is_selected(finder->rounds->filter, span))
		return 0;

	finder->service->busy_ns += weight * waits_span__length(span);
	return waits_lengths__add(&finder->service->rounds,
				  (struct waits_leg){ finder->thread, span }, weight);
}

/* A time-out is no request. But an event loop that does much after one keeps requests waiting. */
static bool counts(const struct finder *finder, const struct edge *wakeup, u64 end)
{
	if (wakeup->kind == EDGE_TIMER)
		return finder->service->is_event_loop && end >= wakeup->time + MIN_STALL_NS;

	return wakeup->kind == EDGE_WAKEUP && end > wakeup->time;
}

static int pair_edges(struct finder *finder)
{
	const struct waits_thread *thread = finder->thread;
	const struct edge *edge = finder->edges;
	struct waits_lengths *rounds = &finder->service->rounds;
	int err = 0;

	for (size_t i = 1; !err && i < finder->nr_edges; i++, edge++) {
		size_t nr = rounds->nr;

		if (edge[1].kind == EDGE_SLEEP && counts(finder, edge, edge[1].time))
			err = add_round(finder, (struct waits_span){ edge->time, edge[1].time });
		if (rounds->nr == nr)
			continue;

		rounds->at[nr].changes_site = edge->site != edge[1].site;
		rounds->at[nr].ran_ns = min_t(u64, edge[1].time - edge->ran, UINT32_MAX);
	}

	/* A stall that outlasts the recording is at least that long. */
	if (!err && finder->nr_edges && !thread->exit && counts(finder, edge, thread->last) &&
	    thread->last - edge->time >= MIN_STALL_NS)
		err = add_round(finder, (struct waits_span){ edge->time, thread->last });
	return err;
}

static u64 recorded_ns(const struct waits_model *model, const struct waits_thread *thread)
{
	struct waits_span life = { thread->birth, thread->last };
	u64 ns = 0;

	for (size_t i = waits_model__window_after(model, life.start);
	     i < model->nr_windows && model->windows[i].start < life.end; i++)
		ns += waits_span__length(waits_span__overlap(life, model->windows[i]));
	return ns;
}

static int add_thread(struct finder *finder)
{
	int err = 0;

	waits_pool__init(&finder->sites);
	judge_sites(finder);
	finder->only_request = find_only_request(finder);
	find_service(finder);
	if (finder->service) {
		finder->service->recorded_ns += recorded_ns(finder->rounds->model, finder->thread);
		err = find_edges(finder) ?: pair_edges(finder);
	}
	if (finder->sites.failed)
		err = -ENOMEM;
	waits_pool__exit(&finder->sites);
	return err;
}

static int add_calls(struct finder *finder)
{
	const struct waits_thread *thread = finder->thread;
	int err = 0;

	finder->service = NULL;
	for (size_t i = 0; !err && i < thread->nr_rounds; i++) {
		const struct off_cpu_step *step = &thread->rounds[i];
		struct waits_span span = { step->start, step->end };

		if (off_cpu_step__kind(step) != OFF_CPU_STEP_CALL ||
		    !is_selected(finder->rounds->filter, span))
			continue;

		finder->service = finder->service ?: join_service(finder, /*idle=*/NULL);
		if (!finder->service)
			return -ENOMEM;

		finder->service->serves = true;
		finder->service->is_front = true;
		finder->service->count += (u32)step->link;
		err = add_round(finder, span);
	}
	return err;
}

static bool is_brief(const struct waits_length *round)
{
	return round->ran_ns < OFF_CPU_BRIEF_NS;
}

/* The weights of very short rounds are noisy, but the recorder knows what they add up to. */
static void apply_count(struct waits_lengths *rounds, u64 count, bool of_brief)
{
	double exact = 0, estimated = 0;

	for (size_t i = 0; i < rounds->nr; i++) {
		struct waits_length *round = &rounds->at[i];

		if (is_brief(round) == of_brief)
			*(round->weight == 1 ? &exact : &estimated) += round->weight;
	}
	if (!estimated || count <= exact)
		return;

	for (size_t i = 0; i < rounds->nr; i++) {
		struct waits_length *round = &rounds->at[i];

		if (is_brief(round) == of_brief && round->weight != 1)
			round->weight *= (count - exact) / estimated;
	}
	rounds->count += count - exact - estimated;
}

/*
 * Two kinds of round are no request, if they are far shorter than the others. One takes a
 * connection and then waits for its request, or closes it. In the other the thread finds nothing
 * to do, as after a broadcast, or when its peer on a Unix socket has read the reply.
 */
static void drop_chores(struct waits_service *service)
{
	struct waits_lengths *rounds = &service->rounds;
	double nr_long = 0;
	u64 least_chore;
	bool has_empty;
	size_t nr = 0;

	if (!rounds->nr || !service->idle)
		return;

	for (size_t i = 0; i < rounds->nr; i++)
		nr_long += rounds->at[i].ran_ns < MIN_REAL_NS ? 0 : rounds->at[i].weight;
	has_empty = !service->is_event_loop && nr_long >= rounds->count / MAX_EMPTY;
	least_chore = waits_lengths__percentile(rounds, 75) / MIN_PART;

	for (size_t i = 0; i < rounds->nr; i++) {
		const struct waits_length *round = &rounds->at[i];
		u64 ns = waits_lengths__at(rounds, i);

		if ((round->changes_site && ns < least_chore) ||
		    (has_empty && is_brief(round) && ns < MIN_STALL_NS))
			service->nr_chores += round->weight;
		else
			rounds->at[nr++] = *round;
	}
	rounds->nr = nr;
	rounds->count -= service->nr_chores;
}

static void find_tail(struct waits_service *service, u64 longer_than)
{
	const struct waits_lengths *rounds = &service->rounds;
	u64 median, least;
	size_t i = 0;

	service->first_slow = rounds->nr;
	if (rounds->count < WAITS_MIN_ROUNDS)
		return;

	median = waits_lengths__percentile(rounds, 50);
	least = longer_than ?: median + max_t(u64, median, MIN_EXTRA_NS);
	if (!longer_than) {
		i = waits_lengths__index(rounds, SLOW_PERCENTILE);
		if ((waits_lengths__at(rounds, i) < least || rounds->nr < MIN_SLOW ||
		     waits_lengths__at(rounds, rounds->nr - MIN_SLOW) < least) &&
		    waits_lengths__percentile(rounds, 100) <
		    median + max_t(u64, 2 * median, MIN_STALL_NS))
			return;
		i = min(i + 1, rounds->nr - 1);
	}

	while (i < rounds->nr && waits_lengths__at(rounds, i) < least)
		i++;
	service->first_slow = i;
}

static double rank_of(const struct waits_service *service, double most_rounds)
{
	if (!service->is_front || service->rounds.count < WAITS_MIN_ROUNDS ||
	    service->rounds.count < most_rounds / MIN_PART)
		return 0;

	return service->busy_ns * (service->serves ? 4 : 1);
}

/* A thread that starts another for each request does none itself. */
static void drop_dispatchers(struct waits_rounds *rounds, const struct waits_service *service)
{
	if (service->idle || rounds->model->has_calls || service->nr_threads < WAITS_MIN_ROUNDS)
		return;

	for (size_t i = 0; i < rounds->services.nr; i++) {
		struct waits_service *other = rounds->services.items[i];

		other->is_front &= other->thread != service->thread->parent;
	}
}

/* The time of the slow rounds. */
static double tail_of(const struct waits_service *service)
{
	const struct waits_lengths *rounds = &service->rounds;
	double ns = 0;

	for (size_t i = service->first_slow; i < rounds->nr; i++)
		ns += rounds->at[i].weight * waits_lengths__at(rounds, i);
	return ns;
}

/* A thread that only hands requests on may be the busiest, but others have the tail. */
static void choose_lead(struct waits_rounds *rounds)
{
	struct waits_service **services = (struct waits_service **)rounds->services.items;
	double most_rounds = 0, best = 0, longest = 0;

	for (size_t i = 0; i < rounds->services.nr; i++) {
		if (services[i]->is_front)
			most_rounds = max(most_rounds, services[i]->rounds.count);
	}

	for (size_t i = 0; i < rounds->services.nr; i++) {
		double rank = rank_of(services[i], most_rounds);

		if (rank > best) {
			best = rank;
			rounds->main = services[i];
		}
		if (rank && tail_of(services[i]) > longest) {
			longest = tail_of(services[i]);
			rounds->lead = services[i];
		}
	}
	if (rounds->main && longest <= 2 * tail_of(rounds->main))
		rounds->lead = rounds->main;
}

/* Whether any sample of @thread has that @function. */
static bool calls(const struct waits_thread *thread, const char *function)
{
	struct waits_samples running = thread->samples[WAITS_SAMPLE_RUNNING];
	struct waits_samples sleeps = thread->samples[WAITS_SAMPLE_SLEEP];

	for (size_t i = 0; i < running.nr + sleeps.nr; i++) {
		if (waits_stack__has(i < running.nr ? running.at[i].stack :
				     sleeps.at[i - running.nr].sleep->stack, function))
			return true;
	}
	return false;
}

/*
 * Find the rounds of the threads in @filter. Its function selects the threads that call it, and
 * its length says which rounds are slow. Returns 0 or -ENOMEM. Call waits_rounds__exit() in
 * either case.
 */
int waits_rounds__init(struct waits_rounds *rounds, const struct waits_model *model,
		       const struct waits_filter *filter)
{
	bool is_chosen = filter->under || filter->comms || filter->tids;
	struct finder finder = { .rounds = rounds };
	int err = 0;

	*rounds = (struct waits_rounds){ .model = model, .filter = filter };
	waits_pool__init(&rounds->services);
	waits_pool__init(&rounds->labels);

	for (size_t i = 0; !err && i < model->nr_threads; i++) {
		finder.thread = &model->threads[i];
		if (waits_filter__has_thread(filter, finder.thread) &&
		    (!filter->under || calls(finder.thread, filter->under)))
			err = model->has_calls ? add_calls(&finder) : add_thread(&finder);
	}
	free(finder.edges);

	for (size_t i = 0; i < rounds->services.nr; i++) {
		struct waits_service *service = rounds->services.items[i];

		service->is_front |= is_chosen;
		drop_dispatchers(rounds, service);
		if (!service->is_uncounted) {
			apply_count(&service->rounds, service->count, /*of_brief=*/false);
			apply_count(&service->rounds, service->brief_count, /*of_brief=*/true);
		}
		waits_lengths__sort(&service->rounds);
		drop_chores(service);
		find_tail(service, filter->longer_than);
	}
	choose_lead(rounds);
	return rounds->services.failed || rounds->labels.failed ? -ENOMEM : err;
}

void waits_rounds__exit(struct waits_rounds *rounds)
{
	for (size_t i = 0; i < rounds->services.nr; i++)
		waits_lengths__exit(&((struct waits_service *)rounds->services.items[i])->rounds);
	waits_pool__exit(&rounds->services);
	waits_pool__exit(&rounds->labels);
}

/* Add the time of the rounds from index @first up to @end to @chains. Returns 0 or -ENOMEM. */
int waits_service__blame(const struct waits_service *service, size_t first, size_t end,
			 struct waits_chains *chains)
{
	const struct waits_model *model = chains->model;
	struct waits_span recorded = {
		model->windows[0].start, model->windows[model->nr_windows - 1].end
	};
	/* Between calls there is other code, and a slow round is not like its neighbours. */
	struct waits_filter filter = {
		.all = true, .shares_samples = !model->has_calls && first < service->first_slow
	};
	struct waits_leg *legs = calloc(end - first + 1, sizeof(*legs));
	int err;

	if (!legs)
		return -ENOMEM;

	/* A round may have begun in the file before this one. */
	for (size_t i = first; i < end; i++) {
		legs[i - first] = service->rounds.at[i].leg;
		legs[i - first].span = waits_span__overlap(legs[i - first].span, recorded);
	}

	err = waits_report__legs(&filter, legs, end - first, chains);
	free(legs);
	return err;
}
