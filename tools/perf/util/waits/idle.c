// SPDX-License-Identifier: GPL-2.0
/*
 * Give each sleep its standing: idle, blocked or unsure. IDLE WAITS in perf-waits(1) has the rules.
 *
 * A thread waits for work at the top of its loop, and deeper in its stack while it does the work.
 * That top is called its home here. A place is a stack at which a thread sleeps.
 */
#include <errno.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "off-cpu/format/payload.h"
#include "waits/model.h"

/* Any thread is woken a few times as it starts and stops. One that serves others is woken more. */
#define MIN_CALLS	3
#define MAX_WAKERS	64
#define MAX_FOLLOWERS	4096
#define MIN_LONG_POLL_NS	(40 * NSEC_PER_MSEC)
#define MIN_LATE_REPLY_NS	NSEC_PER_SEC
/* See is_lock(). */
#define MIN_ROUNDS	3
#define MIN_HANDED	90

/* The sleeps with one stack: those of one thread, those on one object, or all of them. */
struct place {
	struct place_key {
		const struct waits_stack *stack;
		const struct waits_thread *thread;
		const char *object;
	} key;
	u64 nr, ns, first, last;
	/* How many threads sleep here, and how often one of them has woken another. */
	u64 nr_threads, nr_handed;
	/* The time within some work, that which is doubtful, and how much of that is spare. */
	u64 inside_ns, doubtful_ns, spare_ns, nr_doubtful;
	/* How many of the sleeps a timer has ended, and how many something else. */
	u64 nr_timed, nr_calls;
	/* Some are for a request or a connection. Some are for a request. */
	bool takes_requests, reads_requests;
	/* What the first of them is on, or NULL. */
	const char *object;
};

struct judge {
	struct waits_model *model;
	struct waits_pool places;
	/* As in struct waits_thread, for any thread. */
	bool any_called, any_serves;
};

/* Returns NULL if there is no stack, or no memory. */
static struct place *find_place(struct judge *judge, const struct waits_stack *stack,
				const struct waits_thread *thread, const char *object)
{
	struct place_key key = { stack ? stack->place : NULL, thread, object };

	return stack ? waits_pool__findnew(&judge->places, &key, sizeof(key),
					   sizeof(struct place)) : NULL;
}

static struct place *place_of(struct judge *judge, const struct waits_wait *wait,
			      const struct waits_thread *thread)
{
	return find_place(judge, waits_wait__stack(wait), thread, NULL);
}

static struct place *queue_of(struct judge *judge, const struct waits_wait *wait,
			      const struct waits_thread *thread)
{
	return wait->object ? find_place(judge, waits_wait__stack(wait), thread, wait->object) :
			      NULL;
}

static u64 asleep_ns(const struct waits_wait *wait)
{
	return wait->woken - wait->start;
}

static bool is_sleep(const struct waits_wait *wait)
{
	return !wait->lost && wait->cause != OFF_CPU_CAUSE_RUNNABLE;
}

static bool is_call(const struct waits_wait *wait)
{
	return wait->cause != OFF_CPU_CAUSE_TIMER && !wait->unfinished && !wait->killed;
}

static bool is_for_request(enum waits_need need)
{
	return need == WAITS_NEED_REQUEST || need == WAITS_NEED_CONNECTION;
}

/* A thread that only waits for work does not sleep in any of these ways. */
static bool blocks_by_kind(const struct waits_wait *wait)
{
	enum waits_need need = waits_wait__need(wait);

	if (wait->is_lock || need == WAITS_NEED_ROOM || wait->cause == OFF_CPU_CAUSE_DISK)
		return true;
	/* A subscriber or a queue's consumer waits for work on a connection of its own too. */
	if (need == WAITS_NEED_REPLY)
		return is_call(wait) && !wait->unasked && !wait->long_poll &&
		       !(waits_wait__stack(wait) && wait->sleep->stack->words == WAITS_WORDS_IDLE);
	/* io_uring counts any wait with a request in flight as one for I/O. */
	if (wait->state == OFF_CPU_IOWAIT)
		return !wait->sleep || !wait->sleep->stack ||
		       wait->sleep->stack->need != WAITS_NEED_EVENTS;

	return wait->state == OFF_CPU_UNINTERRUPTIBLE || wait->state == OFF_CPU_STOPPED;
}

/* Whether the thread waits here for something other than time. */
static bool is_called(const struct place *place)
{
	return place->takes_requests ||
	       (place->key.stack->need != WAITS_NEED_TIME && (place->nr_calls || !place->nr_timed));
}

static void place__add(struct place *place, const struct waits_wait *wait)
{
	if (!place)
		return;

	place->first = place->nr++ ? min(place->first, wait->start) : wait->start;
	place->last = max(place->last, wait->woken);
	place->ns += asleep_ns(wait);
	place->nr_timed += wait->cause == OFF_CPU_CAUSE_TIMER;
	place->nr_calls += is_call(wait);
	place->object = place->object ?: wait->object;
	place->takes_requests |= is_for_request(waits_wait__need(wait));
	place->reads_requests |= waits_wait__need(wait) == WAITS_NEED_REQUEST;
}

static void count_queues(struct judge *judge, const struct waits_thread *thread)
{
	for (size_t i = 0; i < thread->nr_waits; i++) {
		const struct waits_wait *wait = &thread->waits[i];
		struct place *all = queue_of(judge, wait, NULL);
		struct place *own = queue_of(judge, wait, thread);

		if (all && own && is_sleep(wait)) {
			all->nr_threads += !own->nr++;
			place__add(all, wait);
		}
	}
}

static void count_handovers(struct judge *judge, const struct waits_wait *wait)
{
	struct place *queue = queue_of(judge, wait, NULL);
	struct place_key key;

	if (!queue || !wait->awaited)
		return;

	key = queue->key;
	key.thread = wait->awaited;
	queue->nr_handed += !!waits_pool__find(&judge->places, &key, sizeof(key));
}

/*
 * Many threads wait at a lock of the program's own, just as they do in a thread pool. But those
 * at a lock keep waking each other, whereas a pool is woken by a thread that has work for it.
 */
static bool is_lock(struct judge *judge, const struct waits_wait *wait)
{
	const struct place *queue;

	if (waits_wait__need(wait) != WAITS_NEED_OTHER)
		return waits_wait__need(wait) == WAITS_NEED_LOCK;

	queue = queue_of(judge, wait, NULL);
	return queue && queue->nr_threads > 1 && queue->nr >= MIN_ROUNDS * queue->nr_threads &&
	       queue->nr_handed * 100 >= MIN_HANDED * queue->nr &&
	       queue->key.stack->words != WAITS_WORDS_IDLE &&
	       (queue->key.stack->nesting || queue->key.stack->is_interpreted);
}

/* The lowest rank is the thread's home. Of two places as deep, a timer's is within the work. */
static unsigned int rank_of(const struct place *place)
{
	if (place->takes_requests)
		return !place->reads_requests;

	return 2 + 2 * place->key.stack->nesting + !is_called(place);
}

/* The places of @thread are those from @first on. Returns NULL if it has no home. */
static const struct place *find_home(struct judge *judge, const struct waits_thread *thread,
				     size_t first)
{
	const struct place *home = NULL, *named = NULL;
	u64 ns = 0;

	for (size_t i = first; i < judge->places.nr; i++)
		ns += ((struct place *)judge->places.items[i])->ns;

	for (size_t i = first; i < judge->places.nr; i++) {
		const struct place *place = judge->places.items[i];
		const struct waits_stack *stack = place->key.stack;

		/* One short sleep may be part of the setup. A stack that is cut has no depth. */
		if (place->key.thread != thread)
			continue;
		if (!place->takes_requests &&
		    (stack->is_cut || (place->nr < 2 && place->ns < ns / 10)))
			continue;

		if (!home || rank_of(place) < rank_of(home))
			home = place;
		if (is_called(place) &&
		    (stack->words == WAITS_WORDS_IDLE || stack->need == WAITS_NEED_EVENTS))
			named = place;
	}
	return home && !is_called(home) && named ? named : home;
}

/* Whether @place is the thread's home for all that its depth shows, or is within its work. */
static enum waits_standing judge_by_depth(const struct place *place, const struct place *home,
					  enum waits_need need)
{
	const struct waits_stack *stack = place->key.stack, *top = home ? home->key.stack : NULL;
	bool may_be_request = need == WAITS_NEED_INPUT || need == WAITS_NEED_EVENTS;

	if (!home || place == home || place->takes_requests ||
	    (place->object && place->object == home->object))
		return WAITS_IDLE;

	/* The frames of a VM have no depth. And it parks its idle threads on futexes. */
	if (!stack->nesting)
		return home->reads_requests && waits_thread__flag(place->key.thread, stack) &&
		       stack->need != WAITS_NEED_OTHER && stack->need != WAITS_NEED_EVENTS ?
		       WAITS_BLOCKED : WAITS_IDLE;

	if (home->takes_requests) {
		/* Further out than a request, a thread may be waiting for its next connection. */
		if (is_called(place) && stack->nesting < top->nesting && home->reads_requests)
			return stack->words == WAITS_WORDS_IDLE ? WAITS_IDLE : WAITS_UNSURE;
		if (home->reads_requests)
			return WAITS_BLOCKED;
	} else if (!is_called(place) && is_called(home) && top->words == WAITS_WORDS_IDLE &&
		   stack->words != WAITS_WORDS_IDLE) {
		return WAITS_BLOCKED;
	} else if (rank_of(place) <= rank_of(home) || stack->need == WAITS_NEED_EXIT ||
		   stack->need == WAITS_NEED_SIGNAL) {
		return WAITS_IDLE;
	} else if (stack->nesting == top->nesting || stack->is_cut ||
		   (!is_called(place) && stack->words == WAITS_WORDS_IDLE)) {
		return WAITS_UNSURE;
	}

	return may_be_request && stack->words != WAITS_WORDS_WORK ? WAITS_UNSURE : WAITS_BLOCKED;
}

/* Such a thread has no home. A server starts its helpers earlier, and they die with it. */
static bool is_for_one_request(const struct waits_thread *thread)
{
	const struct waits_thread *parent = thread->parent;
	size_t nr;

	if (!thread->exit || !parent || !parent->serves)
		return false;

	for (size_t i = 0; i < thread->nr_waits; i++) {
		if (thread->waits[i].killed)
			return false;
	}

	nr = waits_thread__waits_before(parent, thread->birth);
	for (size_t i = nr; i-- && nr - i <= MAX_WAKERS;) {
		if (is_for_request(waits_wait__need(&parent->waits[i])))
			return true;
	}
	return !parent->has_home;
}

/* The thread may also be one of a pool that grows and shrinks. */
static enum waits_standing judge_in_task(const struct place *place)
{
	const struct waits_stack *stack = place->key.stack;

	if (stack->words == WAITS_WORDS_IDLE || stack->need == WAITS_NEED_SIGNAL)
		return WAITS_IDLE;
	if (stack->need == WAITS_NEED_TIME || (stack->nesting && place->nr == 1))
		return WAITS_BLOCKED;

	return WAITS_IDLE;
}

/* Set the standing of the sleeps that are within the thread's work. Leave the others idle. */
static void find_work(struct judge *judge, struct waits_thread *thread)
{
	struct waits_samples sleeps = thread->samples[WAITS_SAMPLE_SLEEP];
	size_t first = judge->places.nr;
	const struct place *home;
	bool is_task;

	for (size_t i = 0; i < thread->nr_waits; i++) {
		const struct waits_wait *wait = &thread->waits[i];

		if (is_sleep(wait) && !blocks_by_kind(wait) &&
		    waits_wait__need(wait) != WAITS_NEED_REPLY)
			place__add(place_of(judge, wait, thread), wait);
	}

	/* A busy server's waits for requests may all be too short to have steps. */
	for (size_t i = 0; i < sleeps.nr; i++) {
		const struct waits_sleep *sleep = sleeps.at[i].sleep;
		struct place *place = NULL;

		if (is_for_request(sleep->need))
			place = find_place(judge, sleep->stack, thread, NULL);
		if (place) {
			place->takes_requests = true;
			place->reads_requests |= sleep->need == WAITS_NEED_REQUEST;
		}
	}

	home = find_home(judge, thread, first);
	thread->has_home = !!home;
	thread->serves = home && home->takes_requests;
	thread->is_periodic = home && !thread->is_called && !is_called(home);

	is_task = !thread->serves && is_for_one_request(thread);
	thread->serves |= is_task;
	thread->is_called |= is_task;
	thread->has_home &= !is_task;

	for (size_t i = 0; i < thread->nr_waits; i++) {
		struct waits_wait *wait = &thread->waits[i];
		struct place *own = place_of(judge, wait, thread);
		struct place *all = place_of(judge, wait, NULL);

		if (own && all)
			all->nr_threads += !own->nr_threads++;

		if (!is_sleep(wait) || blocks_by_kind(wait)) {
			wait->standing = WAITS_BLOCKED;
		} else if (!own || !all) {
			wait->standing = WAITS_UNSURE;
		} else {
			wait->standing = is_task ? judge_in_task(own) :
					 judge_by_depth(own, home, waits_wait__need(wait));
			place__add(all, wait);
			all->inside_ns += wait->standing == WAITS_BLOCKED ? asleep_ns(wait) : 0;
		}
	}
}

static enum waits_words words_of(const struct waits_wait *wait)
{
	enum waits_words of_object = wait->object ? wait->sleep->words : WAITS_WORDS_NONE;

	return of_object >= WAITS_WORDS_WORK ? of_object : waits_wait__stack(wait)->words;
}

/* Whether the function that sleeps is the thread's own loop. */
static bool is_outermost(const struct waits_wait *wait)
{
	const struct waits_stack *stack = waits_wait__stack(wait);

	return stack->words == WAITS_WORDS_LOOP || stack->nesting <= !stack->is_cut;
}

/* @wait is at its thread's home, as far as the thread itself has shown. */
static enum waits_standing judge_at_home(struct judge *judge, const struct waits_wait *wait,
					 const struct waits_thread *thread)
{
	const struct waits_stack *stack = waits_wait__stack(wait);
	const struct place *place = place_of(judge, wait, NULL);
	enum waits_need need = waits_wait__need(wait);
	enum waits_words words = words_of(wait);

	if (!place || need == WAITS_NEED_EXIT || need == WAITS_NEED_SIGNAL)
		return WAITS_IDLE;
	if (place->takes_requests)
		return need == WAITS_NEED_REPLY && is_call(wait) ? WAITS_UNSURE : WAITS_IDLE;
	/* A thread that is always busy never shows its home, but another one may have. */
	if (place->inside_ns > place->ns / 10)
		return WAITS_BLOCKED;
	if (need == WAITS_NEED_REPLY || need == WAITS_NEED_BARRIER)
		return WAITS_UNSURE;
	if (need == WAITS_NEED_EVENTS || words == WAITS_WORDS_IDLE)
		return WAITS_IDLE;
	if (words == WAITS_WORDS_WORK && place->nr_calls >= MIN_CALLS &&
	    (stack->nesting > 1 || stack->words != words))
		return WAITS_BLOCKED;
	if (need == WAITS_NEED_INPUT)
		return WAITS_IDLE;
	if (waits_thread__flag(thread, stack))
		return WAITS_UNSURE;
	if (is_outermost(wait))
		return WAITS_IDLE;

	/* A main thread has nothing to do once it has started the others. */
	if (need == WAITS_NEED_TIME)
		return thread->has_threads && !thread->is_called && place->nr < MIN_CALLS ?
		       WAITS_IDLE : WAITS_UNSURE;

	/* Nobody ever ends it, so its time-out is a period. */
	return wait->last->cause == OFF_CPU_CAUSE_TIMER || (!is_call(wait) && place->nr_timed) ?
	       WAITS_IDLE : WAITS_UNSURE;
}

/* The idle sleep that @wait comes down to half way through, or NULL. */
static const struct waits_wait *idle_behind(const struct waits_wait *wait, int most_hops)
{
	u64 time = wait->woken - asleep_ns(wait) / 2;

	for (int i = 0; i < most_hops && wait->awaited; i++) {
		struct waits_span running;

		wait = waits_thread__wait_at(wait->awaited, time, &running);
		if (!wait || time > wait->woken)
			break;
		if (wait->standing == WAITS_IDLE)
			return wait;
	}
	return NULL;
}

/* Whether @own is on the way to @other, but for one function that only takes the lock. */
static bool is_on_the_way(const struct waits_stack *own, const struct waits_stack *other)
{
	u32 nr = 0;

	while (nr < own->calls->nr && nr < other->calls->nr &&
	       own->calls->at[nr].function == other->calls->at[nr].function)
		nr++;

	return nr == own->calls->nr ||
	       (nr && nr + 1 == own->calls->nr && own->words != WAITS_WORDS_WORK &&
		own->nesting <= other->nesting);
}

/* In a pool of leader and followers, one waits for work with the lock, and the rest at it. */
static bool follows_leader(struct judge *judge, const struct waits_wait *wait)
{
	const struct waits_wait *leader = idle_behind(wait, MAX_FOLLOWERS);
	const struct waits_stack *own = waits_wait__stack(wait), *other;
	const struct place *queue;

	other = leader ? waits_wait__stack(leader) : NULL;
	if (!own || !other || !is_on_the_way(own, other))
		return false;

	/* The followers have no use for a connection or a pipe that is the leader's alone. */
	queue = queue_of(judge, leader, NULL);
	return waits_wait__need(leader) == WAITS_NEED_CONNECTION ||
	       (leader->sleep->is_futex && leader->cause != OFF_CPU_CAUSE_TIMER) ||
	       (waits_wait__need(leader) == WAITS_NEED_INPUT && queue && queue->nr_threads > 1) ||
	       (other->need == WAITS_NEED_EVENTS && own->calls->nr <= other->calls->nr &&
		(!leader->object || (leader->sleep->hints & OFF_CPU_HINT_READY)));
}

/* A thread within its work can be held up by another's timer, but not by its lack of work. */
static bool is_spare(const struct waits_wait *wait)
{
	const struct waits_wait *idle = idle_behind(wait, MAX_WAKERS);

	return idle && (wait->at_home || idle->cause != OFF_CPU_CAUSE_TIMER);
}

/* A worker that reads its requests itself may get their connections from another thread. */
static bool may_be_for_connection(const struct waits_wait *wait)
{
	enum waits_need need = waits_wait__need(wait);

	return wait->standing == WAITS_BLOCKED && is_sleep(wait) && !blocks_by_kind(wait) &&
	       (need == WAITS_NEED_OTHER || need == WAITS_NEED_INPUT);
}

static bool follows_acceptor(const struct waits_wait *wait)
{
	const struct waits_wait *idle = idle_behind(wait, /*most_hops=*/1);

	return idle && waits_wait__need(idle) == WAITS_NEED_CONNECTION;
}

static bool is_doubtful(const struct waits_wait *wait)
{
	return wait->standing == WAITS_UNSURE || (wait->is_lock && is_sleep(wait)) ||
	       may_be_for_connection(wait);
}

/* A player or a sampler takes its data at a set pace, and those that feed it are only ahead. */
static bool is_paced(const struct waits_wait *wait)
{
	const struct waits_wait *idle;

	if (wait->standing != WAITS_BLOCKED || wait->is_lock ||
	    !(wait->at_home || waits_wait__need(wait) == WAITS_NEED_ROOM))
		return false;

	idle = idle_behind(wait, MAX_WAKERS);
	return idle && waits_wait__need(idle) == WAITS_NEED_TIME;
}

/* A thread with time to spare holds nobody up, so a doubtful wait for it is idle. */
static void judge_by_wakers(struct judge *judge)
{
	struct waits_model *model = judge->model;

	for (size_t i = 0; i < model->nr_waits; i++) {
		const struct waits_wait *wait = &model->waits[i];
		struct place *place = place_of(judge, wait, NULL);

		if (!place || !is_doubtful(wait) || wait->killed ||
		    !(wait->awaited || is_call(wait)) || waits_wait__need(wait) == WAITS_NEED_TIME)
			continue;

		/* The queue at a lock may be long, so go through it less and less often. */
		if (wait->is_lock && ++place->nr_doubtful > MAX_WAKERS &&
		    place->nr_doubtful % (place->nr_doubtful / MAX_WAKERS))
			continue;

		place->doubtful_ns += asleep_ns(wait);
		if (wait->is_lock ? follows_leader(judge, wait) :
		    wait->standing == WAITS_UNSURE ? is_spare(wait) : follows_acceptor(wait))
			place->spare_ns += asleep_ns(wait);
	}

	for (size_t i = 0; i < model->nr_waits; i++) {
		struct waits_wait *wait = &model->waits[i];
		struct place *place = place_of(judge, wait, NULL);

		if (!place || !is_doubtful(wait))
			continue;

		if (place->spare_ns > place->doubtful_ns / 2)
			wait->standing = WAITS_IDLE;
		else if (waits_wait__need(wait) == WAITS_NEED_BARRIER && is_call(wait))
			wait->standing = WAITS_BLOCKED;
	}
}

static void count_calls(struct waits_thread *thread)
{
	struct waits_samples running = thread->samples[WAITS_SAMPLE_RUNNING];
	size_t nr = 0, nr_serving = 0;

	for (size_t i = 0; i < thread->nr_waits; i++) {
		const struct waits_wait *wait = &thread->waits[i];

		nr += wait->state == OFF_CPU_SLEEP && is_call(wait) && !wait->is_lock &&
		      waits_wait__need(wait) != WAITS_NEED_REPLY &&
		      waits_wait__need(wait) != WAITS_NEED_EXIT;
		if (wait->waker && wait->state == OFF_CPU_SLEEP && !wait->killed)
			wait->waker->nr_wakes++;
	}

	/* A server that never sleeps is still seen to take requests. */
	for (size_t i = 0; i < running.nr; i++)
		nr_serving += running.at[i].stack->need == WAITS_NEED_EVENTS ||
			      running.at[i].stack->need == WAITS_NEED_INPUT;

	thread->is_called = nr >= MIN_CALLS || nr_serving >= MIN_CALLS;
}

/* A sleep that cannot be judged is the more likely idle, the less its thread deals with others. */
static enum waits_role role_of(struct judge *judge, const struct waits_wait *wait,
			       const struct waits_thread *thread)
{
	const struct place *place = place_of(judge, wait, NULL);

	if (wait->standing != WAITS_UNSURE)
		return thread->role;
	if (wait->long_poll)
		return WAITS_ROLE_ASIDE;
	if ((wait->killed || (wait->unfinished && !wait->awaited)) &&
	    !(place && place->nr_calls + place->nr_timed))
		return place && (waits_wait__need(wait) == WAITS_NEED_REPLY ||
				 words_of(wait) == WAITS_WORDS_WORK) ? WAITS_ROLE_ASIDE :
								       WAITS_ROLE_DORMANT;

	if (thread->is_called)
		return thread->role;

	/* Several threads do not do one periodic job. */
	return place && place->nr_threads > 1 && place->nr > MIN_ROUNDS * place->nr_threads ?
	       WAITS_ROLE_FRONT : WAITS_ROLE_ASIDE;
}

/*
 * A thread that waits for nothing but replies may be making long polls. One that a timer starts
 * may be refreshing something for a server that does not wait for it.
 */
static void judge_poller(struct judge *judge, struct waits_wait *wait,
			 const struct waits_thread *thread)
{
	const struct place *place = place_of(judge, wait, NULL);

	if (waits_wait__need(wait) != WAITS_NEED_REPLY || wait->standing == WAITS_IDLE ||
	    (thread->has_home && !(thread->is_periodic && judge->any_serves)) || thread->serves ||
	    !place)
		return;

	if (judge->any_serves && place->nr_threads == 1) {
		wait->standing = is_outermost(wait) && !thread->has_home ? WAITS_IDLE :
									   WAITS_UNSURE;
		wait->role = WAITS_ROLE_ASIDE;
	} else if (!judge->any_serves && !wait->awaited && asleep_ns(wait) > MIN_LONG_POLL_NS) {
		wait->standing = WAITS_UNSURE;
	}
}

static enum waits_role role_of_thread(const struct judge *judge, const struct waits_thread *thread)
{
	bool is_of_vm = thread->leader && thread->leader->flag && !thread->runs_program;

	if ((thread->serves && thread->is_called) || !judge->any_called)
		return WAITS_ROLE_FRONT;
	if (is_of_vm || (!thread->is_called && thread->nr_wakes < MIN_CALLS))
		return WAITS_ROLE_BACKGROUND;

	return judge->any_serves && thread->nr_wakes < MIN_CALLS ? WAITS_ROLE_SIDE :
								   WAITS_ROLE_FRONT;
}

static void find_roles(struct judge *judge)
{
	struct waits_model *model = judge->model;

	for (size_t i = 0; i < model->nr_threads; i++) {
		judge->any_called |= model->threads[i].is_called;
		judge->any_serves |= model->threads[i].serves;
	}

	for (size_t i = 0; i < model->nr_threads; i++) {
		struct waits_thread *thread = &model->threads[i];

		thread->role = role_of_thread(judge, thread);
		for (size_t j = 0; j < thread->nr_waits; j++) {
			struct waits_wait *wait = &thread->waits[j];

			wait->role = role_of(judge, wait, thread);
			judge_poller(judge, wait, thread);
			if (!judge->any_serves && is_paced(wait))
				wait->standing = WAITS_UNSURE;
		}
	}
}

/* An event loop gets a late reply to a request from before the recording. */
static bool may_be_long_poll(const struct waits_model *model, const struct waits_wait *wait)
{
	return waits_wait__need(wait) == WAITS_NEED_REPLY && waits_wait__stack(wait) &&
	       wait->sleep->stack->need == WAITS_NEED_EVENTS && wait->asked &&
	       wait->asked < model->windows[0].start &&
	       wait->woken - wait->asked >= MIN_LATE_REPLY_NS;
}

/* Returns 0 or -ENOMEM. */
int waits_model__find_idle(struct waits_model *model)
{
	struct judge judge = { .model = model };
	bool failed;

	waits_pool__init(&judge.places);
	for (size_t i = 0; i < model->nr_threads; i++)
		count_queues(&judge, &model->threads[i]);
	for (size_t i = 0; i < model->nr_waits; i++)
		count_handovers(&judge, &model->waits[i]);
	for (size_t i = 0; i < model->nr_waits; i++) {
		model->waits[i].is_lock = is_lock(&judge, &model->waits[i]);
		model->waits[i].long_poll = may_be_long_poll(model, &model->waits[i]);
	}

	for (size_t i = 0; i < model->nr_threads; i++) {
		count_calls(&model->threads[i]);
		find_work(&judge, &model->threads[i]);
	}

	for (size_t i = 0; i < model->nr_threads; i++) {
		struct waits_thread *thread = &model->threads[i];

		for (size_t j = thread->nr_waits; j--;) {
			struct waits_wait *wait = &thread->waits[j];

			wait->at_home = wait->standing == WAITS_IDLE;
			if (wait->at_home)
				wait->standing = judge_at_home(&judge, wait, thread);

			/* A time-out does not make a wait for a reply idle. */
			if (wait->last->standing == WAITS_BLOCKED &&
			    (wait->awaited || wait->last->asked))
				wait->standing = WAITS_BLOCKED;
		}
	}

	judge_by_wakers(&judge);
	find_roles(&judge);

	failed = judge.places.failed;
	waits_pool__exit(&judge.places);
	return failed ? -ENOMEM : 0;
}
