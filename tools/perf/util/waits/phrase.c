// SPDX-License-Identifier: GPL-2.0
#include "waits/phrase.h"

#include <linux/kernel.h>
#include <linux/time64.h>

#define MAX_THROUGH	2
#define MAX_CALLERS	8

const char *waits_time(char buf[WAITS_TIME_SIZE], u64 ns)
{
	if (ns >= 100 * NSEC_PER_SEC)
		scnprintf(buf, WAITS_TIME_SIZE, "%.0f s", (double)ns / NSEC_PER_SEC);
	else if (ns >= NSEC_PER_SEC - NSEC_PER_MSEC / 2)
		scnprintf(buf, WAITS_TIME_SIZE, "%.2f s", (double)ns / NSEC_PER_SEC);
	else if (ns && ns < 100 * NSEC_PER_USEC)
		scnprintf(buf, WAITS_TIME_SIZE, "%.*f us", ns < 10 * NSEC_PER_USEC ? 2 : 0,
			  (double)ns / NSEC_PER_USEC);
	else
		scnprintf(buf, WAITS_TIME_SIZE, "%.*f ms", ns < 10 * NSEC_PER_MSEC ? 2 : 0,
			  (double)ns / NSEC_PER_MSEC);
	return buf;
}

const char *waits_missing(char buf[WAITS_MISSING_SIZE], const struct waits_model *model)
{
	unsigned long long nr = waits_model__nr_missing(model);

	scnprintf(buf, WAITS_MISSING_SIZE, "%llu step%s lost or damaged", nr,
		  nr == 1 ? " is" : "s are");
	return buf;
}

void waits_phrase__name(FILE *fp, const char *before, const char *name)
{
	char buf[WAITS_NAME_SIZE];

	fprintf(fp, "%s%s", before, waits_name__shorten(name, buf));
}

void waits_phrase__stack_function(FILE *fp, const struct waits_stack *stack)
{
	char buf[WAITS_NAME_SIZE];

	if (stack && stack->line)
		fprintf(fp, "%s (%s)", waits_name__shorten_at_line(stack->function, buf),
			stack->line);
	else
		waits_phrase__name(fp, "", stack ? stack->function : "(no stack)");
}

/* As in "take (pool.c:80) < ... < serve". Returns whether there are callers. */
static bool print_calls(FILE *fp, const struct waits_summary *summary,
			const struct waits_place *place)
{
	const struct waits_stack *stack = place->hop->stack;
	u32 shown[WAITS_MAX_SHOWN];
	int nr = waits_places__callers(&summary->places, place, shown);

	if (place->hop->doing == WAITS_DOING_START)
		fputs("(just started)", fp);
	else if (stack && place->depth < stack->calls->nr)
		waits_phrase__name(fp, "", waits_place__call(place, 0)->function);
	else
		waits_phrase__stack_function(fp, stack);

	for (int i = 0; i < nr; i++)
		waits_phrase__name(fp, shown[i] > (i ? shown[i - 1] : 0) + 1 ? " < ... < " : " < ",
				   waits_place__call(place, shown[i])->function);
	return nr;
}

void waits_phrase__function(FILE *fp, const struct waits_summary *summary,
			    const struct waits_place *place)
{
	print_calls(fp, summary, place);
}

/* As in "take (pool.c:80) < serve, in pthread_mutex_lock on mutex queue_lock". */
static void print_place(FILE *fp, const struct waits_summary *summary,
			const struct waits_group *group)
{
	const struct waits_hop *hop = group->hop->key.hop;
	bool has_callers = print_calls(fp, summary, group->key.place);

	if (hop->doing == WAITS_DOING_SLEEP && hop->stack && hop->stack->call)
		waits_phrase__name(fp, has_callers ? ", in " : " in ", hop->stack->call);
	if (group->object && hop->doing == WAITS_DOING_SLEEP)
		fprintf(fp, " on %s", group->object);
	if (hop->owner)
		fprintf(fp, ", held by tid %u", hop->owner);
	if (group->several_objects && hop->doing == WAITS_DOING_SLEEP)
		fputs(" and others", fp);
}

/* As in "  [worker, 4 threads]". */
void waits_phrase__who(FILE *fp, const struct waits_summary *summary,
		       const struct waits_group *group)
{
	const struct waits_actor *actor = group->hop->key.hop->actor;
	char buf[WAITS_LABEL_SIZE];
	const char *name = waits_summary__name(summary, actor, buf);

	if (!group->hop->thread)
		return;

	if (group->several_threads && group->key.label != actor->command)
		name = group->key.label;

	if (group->nr_threads > 1)
		fprintf(fp, "  [%s, %u threads]", name, group->nr_threads);
	else if ((group->several_threads && !group->nr_threads) || !group->hop->tid)
		fprintf(fp, "  [%s]", name);
	else
		fprintf(fp, "  [%s, tid %u]", name, group->hop->tid);
}

void waits_phrase__waiter(FILE *fp, const struct waits_summary *summary,
			  const struct waits_group *group)
{
	const struct waits_hop *hop = group->hop->key.hop;

	print_place(fp, summary, group);
	if (hop->stack && hop->stack->reason)
		fprintf(fp, ", %s", waits_reason__text(hop->stack->reason)->waiting);
	else if (hop->polls)
		fputs(", polling", fp);
}

const char *waits_phrase__cause(enum waits_cause cause)
{
	static const char * const phrases[WAITS_NR_CAUSES] = {
		[WAITS_CAUSE_CPU]		= "running",
		[WAITS_CAUSE_RUNNABLE]		= "waiting for a CPU",
		[WAITS_CAUSE_TIMER]		= "waiting for a timer",
		[WAITS_CAUSE_DISK]		= "waiting for a disk",
		[WAITS_CAUSE_NETWORK]		= "waiting for the network",
		[WAITS_CAUSE_IRQ]		= "waiting for an interrupt",
		[WAITS_CAUSE_OUTSIDE]		= "waiting for a task that was not recorded",
		[WAITS_CAUSE_UNFINISHED]	= "still waiting at the end",
		[WAITS_CAUSE_UNKNOWN]		= "unexplained",
	};

	return phrases[cause];
}

/* The part of @group that has at least a @fraction of its time, or NULL. */
static const struct waits_group *main_part(const struct waits_summary *summary,
					   const struct waits_group *group, enum waits_by by,
					   int fraction)
{
	const struct waits_group *part = waits_summary__most(summary, group, by);

	return part && part->ns >= group->ns / fraction ? part : NULL;
}

static void print_rival(FILE *fp, const struct waits_summary *summary,
			const struct waits_group *group)
{
	const struct waits_group *rival = main_part(summary, group, WAITS_BY_RIVAL, 3), *place;
	const struct waits_hop *hop = rival ? rival->longest->key.rival : NULL;
	char buf[WAITS_LABEL_SIZE];

	if (!hop)
		return;

	if (rival->key.label == group->key.label && hop->doing != WAITS_DOING_OUTSIDE)
		fputs(", taken by others of its kind", fp);
	else
		fprintf(fp, ", taken by %s", rival->key.label == hop->actor->command ?
			waits_summary__name(summary, hop->actor, buf) : rival->key.label);

	if (hop->doing == WAITS_DOING_OUTSIDE)
		fprintf(fp, " (pid %u, not recorded)", hop->owner);
	if (hop->in_other_cgroup)
		fputs(" of another cgroup", fp);

	place = main_part(summary, rival, WAITS_BY_RIVAL_PLACE, 2);
	if (place && place->key.place != waits_places__of(&summary->places, group->hop->key.hop)) {
		fputs(" in ", fp);
		print_calls(fp, summary, place->key.place);
	}
}

static void print_outsider(FILE *fp, const struct waits_group *group,
			   const struct waits_group *outsider)
{
	const struct waits_chain *end = outsider->longest;

	fprintf(fp, "waiting for %s (pid %u, not recorded)", end->key.hop->actor->comm, end->pid);
	if (outsider->ns < group->ns - group->ns / 4)
		fputs(" and others", fp);
	else if (end->key.hop->stack)
		waits_phrase__name(fp, ", which woke it in ", end->key.hop->stack->function);
}

static const char *timer_phrase(const struct waits_hop *hop)
{
	if (hop->polls && hop->object)
		return "polling, and timing out each time";
	if (hop->polls)
		return "waiting for a timer again and again, as if it polls";

	/* The thread was waiting for the object, and not for the timer. */
	return hop->object ? "until it timed out" : waits_phrase__cause(WAITS_CAUSE_TIMER);
}

static void print_cause(FILE *fp, const struct waits_summary *summary,
			const struct waits_group *group)
{
	const struct waits_reason_text *reason = waits_reason__text(group->key.reason);
	const struct waits_group *callee = waits_summary__most(summary, group, WAITS_BY_CALLEE);

	if (group->key.cause == WAITS_CAUSE_CPU) {
		fputs(reason->running ?: waits_phrase__cause(WAITS_CAUSE_CPU), fp);
		if (callee && callee->ns > group->ns / 2)
			waits_phrase__name(fp, " mostly in ", callee->key.other);
		else if (callee && callee->ns > group->ns / 4)
			waits_phrase__name(fp, " most of all in ", callee->key.other);
	} else if (group->key.reason) {
		fputs(reason->waiting, fp);
	} else if (group->key.cause == WAITS_CAUSE_TIMER) {
		fputs(timer_phrase(group->hop->key.hop), fp);
	} else if (callee) {
		print_outsider(fp, group, callee);
	} else {
		fputs(waits_phrase__cause(group->key.cause), fp);
	}
	print_rival(fp, summary, group);
}

/* As in "flush (log.c:31) in fsync on file /log, waiting for a disk". */
void waits_phrase__culprit(FILE *fp, const struct waits_summary *summary,
			   const struct waits_group *group)
{
	const struct waits_group *at = group->key.place ? group :
				       main_part(summary, group, WAITS_BY_PLACE, 2);

	if (at && at->hop->key.hop->doing != WAITS_DOING_UNKNOWN) {
		print_place(fp, summary, at);
		fputs(at == group && at->hop->key.hop->is_idle && at->hop->key.before ? ", idle, " :
										       ", ", fp);
	}
	print_cause(fp, summary, group);
}

/* As in "cc1 big.c ..., from gcc -c big.c". */
void waits_phrase__process(FILE *fp, const struct waits_group *group)
{
	const struct waits_actor *actor = group->hop->key.hop->actor;
	char buf[WAITS_LABEL_SIZE];

	if (actor->command && group->several_commands)
		fprintf(fp, "many runs of %s, such as ", actor->comm);

	if (!group->hop->thread)
		fputs("(no thread is known)", fp);
	else if (actor->command)
		fputs(waits_command__shorten(actor->command, buf), fp);
	else
		fputs(actor->comm, fp);

	if (actor->starter)
		fprintf(fp, ", from %s", waits_command__shorten(actor->starter, buf));
}

/* Print the threads between the root of a chain and @hop, starting with those nearest the root. */
void waits_phrase__through(FILE *fp, const struct waits_summary *summary,
			   const struct waits_chain *hop)
{
	const struct waits_chain *between[WAITS_MAX_HOPS];
	char buf[WAITS_LABEL_SIZE];
	int nr = 0;

	for (hop = hop->key.before; hop && hop->key.before; hop = hop->key.before)
		between[nr++] = hop;

	for (int i = 0; i < nr && i < MAX_THROUGH; i++) {
		hop = between[nr - 1 - i];
		fputs(i ? ", " : "through ", fp);
		waits_phrase__stack_function(fp, hop->key.hop->stack);
		fprintf(fp, " [%s", waits_summary__name(summary, hop->key.hop->actor, buf));
		fprintf(fp, hop->several ? "]" : ", tid %u]", hop->tid);
	}
	if (nr > MAX_THROUGH)
		fprintf(fp, " and %d more", nr - MAX_THROUGH);
}

/* As in " < serve < main": up to @nr callers of the function at @depth. */
void waits_phrase__callers(FILE *fp, const struct waits_calls *calls, u32 depth, u32 nr)
{
	for (u32 i = 1; i <= nr && i <= MAX_CALLERS; i++)
		waits_phrase__name(fp, " < ", calls->at[depth - 1 - i].function);
	if (nr > MAX_CALLERS)
		fputs(" < ...", fp);
}

/* As in "pthread_mutex_lock < take (pool.c:80) < main". */
void waits_phrase__stack(FILE *fp, const struct waits_stack *stack)
{
	if (stack && stack->call) {
		waits_phrase__name(fp, "", stack->call);
		fputs(" < ", fp);
	}
	waits_phrase__stack_function(fp, stack);
	if (stack)
		waits_phrase__callers(fp, stack->calls, stack->calls->nr, stack->calls->nr - 1);
}
