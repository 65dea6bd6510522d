// SPDX-License-Identifier: GPL-2.0
#include "waits/phrase.h"

#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>

#include "util/utf8.h"

#define MAX_NAME	60
#define MAX_THROUGH	2
#define MAX_CALLERS	6

const char *waits_time(char buf[WAITS_TIME_SIZE], u64 ns)
{
	if (ns >= 100 * NSEC_PER_SEC)
		scnprintf(buf, WAITS_TIME_SIZE, "%.0f s", (double)ns / NSEC_PER_SEC);
	else if (ns >= NSEC_PER_SEC)
		scnprintf(buf, WAITS_TIME_SIZE, "%.2f s", (double)ns / NSEC_PER_SEC);
	else
		scnprintf(buf, WAITS_TIME_SIZE, "%.*f ms", ns < 10 * NSEC_PER_MSEC ? 2 : 0,
			  (double)ns / NSEC_PER_MSEC);
	return buf;
}

/* Strip what the compiler and linker add to a name. Cut long names, such as those of templates. */
static void print_name(FILE *fp, const char *before, const char *name)
{
	static const char * const suffixes[] = { "@", ".constprop.", ".isra.", ".part." };
	size_t len;

	name += strstarts(name, "__GI_") ? strlen("__GI_") : 0;
	len = strlen(name);
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		const char *suffix = strstr(name, suffixes[i]);

		if (suffix && suffix > name)
			len = min(len, (size_t)(suffix - name));
	}

	fprintf(fp, "%s%.*s%s", before, utf8_fit(name, min_t(size_t, len, MAX_NAME)), name,
		len > MAX_NAME ? "..." : "");
}

static void print_function(FILE *fp, const struct waits_stack *stack)
{
	print_name(fp, "", stack ? stack->function : "(no stack)");
	if (stack && stack->line)
		fprintf(fp, " (%s)", stack->line);
}

static void print_object(FILE *fp, const struct waits_group *group)
{
	const struct waits_hop *hop = group->hop->key.hop;

	if (hop->object)
		fprintf(fp, " on %s", hop->object);
	if (hop->owner)
		fprintf(fp, ", held by tid %u", hop->owner);
	if (hop->object && group->several_objects)
		fputs(" and others", fp);
}

/* As in "  [worker, 4 threads]". */
void waits_phrase__who(FILE *fp, const struct waits_summary *summary,
		       const struct waits_group *group)
{
	const struct waits_actor *actor = group->hop->key.hop->actor;
	char buf[WAITS_LABEL_SIZE];
	const char *name = waits_summary__name(summary, actor, buf);

	if (!group->key.label || !group->hop->tid)
		return;

	if (group->several_threads && name != buf)
		name = group->key.label;

	if (group->nr_threads > 1)
		fprintf(fp, "  [%s, %u threads]", name, group->nr_threads);
	else if (group->several_threads && !group->nr_threads)
		fprintf(fp, "  [%s]", name);
	else
		fprintf(fp, "  [%s, tid %u]", name, group->hop->tid);
}

/* As in "take (pool.c:80) < serve, in pthread_mutex_lock on mutex queue_lock". */
void waits_phrase__waiter(FILE *fp, const struct waits_group *group)
{
	if (group->key.is_new)
		fputs("(just started)", fp);
	else
		print_function(fp, group->hop->key.hop->stack);
	if (group->key.caller)
		print_name(fp, " < ", group->key.caller);
	if (group->key.call)
		print_name(fp, group->key.caller ? ", in " : " in ", group->key.call);
	print_object(fp, group);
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

static void print_cause(FILE *fp, const struct waits_group *group)
{
	const struct waits_chain *end = group->longest;

	/* The thread was waiting for the object, and not for the timer. */
	if (group->key.cause == WAITS_CAUSE_TIMER && end->key.hop->object) {
		fputs("until it timed out", fp);
		return;
	}

	if (!group->key.outsider) {
		fputs(waits_phrase__cause(group->key.cause), fp);
		return;
	}

	fprintf(fp, "waiting for %s (pid %u, not recorded)", end->key.hop->actor->comm, end->pid);
	if (end->key.hop->stack)
		print_name(fp, " to get to ", end->key.hop->stack->function);
}

/* As in "flush (log.c:31) in fsync on file /log, waiting for a disk". */
void waits_phrase__culprit(FILE *fp, const struct waits_summary *summary,
			   const struct waits_group *group)
{
	const struct waits_group *call;
	size_t cursor = 0;

	if (group->key.label && group->hop->key.hop->doing != WAITS_DOING_UNKNOWN) {
		waits_phrase__waiter(fp, group);
		fputs(", ", fp);
	}
	print_cause(fp, group);

	call = waits_summary__part(summary, group, &cursor);
	if (call && call->key.call && call->ns > group->ns / 2)
		print_name(fp, " mostly in ", call->key.call);
}

/* As in "cc1 big.c ..., from gcc -c big.c". */
void waits_phrase__process(FILE *fp, const struct waits_group *group)
{
	const struct waits_actor *actor = group->hop->key.hop->actor;
	char buf[WAITS_LABEL_SIZE];

	if (!group->hop->tid)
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
		print_function(fp, hop->key.hop->stack);
		fprintf(fp, " [%s", waits_summary__name(summary, hop->key.hop->actor, buf));
		fprintf(fp, hop->several ? "]" : ", tid %u]", hop->tid);
	}
	if (nr > MAX_THROUGH)
		fprintf(fp, " and %d more", nr - MAX_THROUGH);
}

/* As in "pthread_mutex_lock < take (pool.c:80) < main". */
void waits_phrase__stack(FILE *fp, const struct waits_stack *stack)
{
	if (stack && stack->call) {
		print_name(fp, "", stack->call);
		fputs(" < ", fp);
	}
	print_function(fp, stack);

	for (int i = 1; stack && i < stack->depth; i++) {
		if (i > MAX_CALLERS) {
			fputs(" < ...", fp);
			break;
		}
		print_name(fp, " < ", stack->names[stack->depth - 1 - i]);
	}
}
