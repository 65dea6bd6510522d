// SPDX-License-Identifier: GPL-2.0
#include "waits/summary.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/ctype.h>
#include <linux/kernel.h>

/* If there are several programs, use the command line, unless the thread has renamed itself. */
const char *waits_summary__name(const struct waits_summary *summary,
				const struct waits_actor *actor, char buf[WAITS_LABEL_SIZE])
{
	if (summary->by_command && actor->command && strstr(actor->command, actor->comm))
		return waits_command__shorten(actor->command, buf);

	return actor->comm;
}

/* The threads of a pool are often numbered, as in "worker-12". */
static const char *label_of(struct waits_summary *summary, const struct waits_actor *actor)
{
	char buf[WAITS_LABEL_SIZE];
	const char *name = waits_summary__name(summary, actor, buf);
	size_t len = strlen(name), stem = len;

	/* Two command lines may be shortened to the same. */
	if (name == buf)
		return actor->command;

	while (stem && isdigit(name[stem - 1]))
		stem--;
	if (stem == len || stem < 2 || isalpha(name[stem - 1]))
		return name;

	scnprintf(buf, sizeof(buf), "%.*s*", (int)stem, name);
	return waits_pool__text(&summary->chains->model->pool, buf);
}

/* A thread sleeps at a few lines, but runs and is preempted all over a function. */
static struct waits_group_key place_of(struct waits_summary *summary,
				       const struct waits_group *whole, const struct waits_hop *hop)
{
	struct waits_group_key key = { .whole = whole, .label = label_of(summary, hop->actor) };

	key.is_new = hop->doing == WAITS_DOING_START;
	if (!hop->stack)
		return key;

	key.function = hop->stack->function;
	key.caller = hop->stack->caller;
	if (hop->doing == WAITS_DOING_SLEEP) {
		key.line = hop->stack->line;
		key.call = hop->stack->call;
	}
	return key;
}

static struct waits_group_key waiter_of(struct waits_summary *summary,
					const struct waits_chain *root)
{
	return place_of(summary, &summary->waiters, root->key.hop);
}

static struct waits_group *add(struct waits_summary *summary, struct waits_group_key key,
			       const struct waits_chain *chain, const struct waits_chain *hop)
{
	struct waits_group *group = waits_pool__findnew(&summary->pool, &key, sizeof(key),
							sizeof(*group));

	if (!group)
		return NULL;

	group->several_threads |= hop->several || (group->hop && group->hop->tid != hop->tid);
	group->several_objects |= group->hop && group->hop->key.hop->object != hop->key.hop->object;
	group->ns += chain->ns;
	group->cause_ns[chain->key.cause] += chain->ns;
	if (!group->longest || chain->ns > group->longest->ns) {
		group->longest = chain;
		group->hop = hop;
	}
	return group;
}

/* The last thread of @chain that was recorded. */
static const struct waits_chain *culprit_of(const struct waits_chain *chain)
{
	return chain->key.hop->doing == WAITS_DOING_WAKE ? chain->key.before : chain;
}

/*
 * Add @chain to the part of @whole for the place where the chain ends. @said means that @whole
 * already names the waiter, so a chain that ends at the waiter is grouped by cause alone.
 */
static void add_culprit(struct waits_summary *summary, const struct waits_group *whole,
			const struct waits_chain *chain, bool said)
{
	const struct waits_chain *culprit = culprit_of(chain);
	const struct waits_stack *stack = culprit->key.hop->stack;
	struct waits_group_key key = { .whole = whole };

	if (!said || culprit->key.before)
		key = place_of(summary, whole, culprit->key.hop);
	key.cause = chain->key.cause;
	key.outsider = culprit != chain ? label_of(summary, chain->key.hop->actor) : NULL;
	whole = add(summary, key, chain, culprit);

	/* Split running time further by the runtime function that was called. */
	if (whole && chain->key.cause == WAITS_CAUSE_CPU && stack)
		add(summary, (struct waits_group_key){ .whole = whole, .call = stack->call }, chain,
		    culprit);
}

/* A chain counts once, for the flaw that is nearest to its end. */
static void add_flaw(struct waits_summary *summary, const struct waits_chain *chain)
{
	for (const struct waits_chain *link = chain; link; link = link->key.before) {
		const struct waits_hop *hop = link->key.hop;
		u32 flaw = hop->actor->unsampled ? WAITS_FLAW_UNSAMPLED :
			   hop->stack ? hop->stack->flaw : WAITS_FLAW_NONE;
		struct waits_flaw_total *total = &summary->flaws[flaw];

		if (!flaw)
			continue;

		total->ns += chain->ns;
		if (chain->ns > total->longest_ns) {
			total->longest_ns = chain->ns;
			total->hop = hop;
		}
		return;
	}
}

static void add_chain(struct waits_summary *summary, const struct waits_chain *chain)
{
	const struct waits_chain *root = waits_chain__root(chain);
	const struct waits_hop *last = culprit_of(chain)->key.hop;
	const struct waits_actor *actor = root->key.hop->actor;
	struct waits_group_key process = {
		.whole = &summary->processes,
		.label = actor->command ?: actor->comm,
	};

	summary->waiters.ns += chain->ns;
	summary->culprits.ns += chain->ns;
	summary->processes.ns += chain->ns;
	summary->cause_ns[chain->key.cause] += chain->ns;
	summary->estimated_ns += chain->estimated_ns;
	if (chain->key.cause != WAITS_CAUSE_UNKNOWN && !last->stack &&
	    last->doing != WAITS_DOING_START)
		summary->stackless_ns += chain->ns;
	add_flaw(summary, chain);

	add_culprit(summary, add(summary, waiter_of(summary, root), chain, root), chain, true);
	add_culprit(summary, &summary->culprits, chain, false);
	add_culprit(summary, add(summary, process, chain, root), chain, false);
}

static const char *command_of(const struct waits_chain *hop)
{
	return hop->key.hop->actor->command;
}

/* Ignore commands with little time, such as the shell that only started the program. */
static bool has_several_commands(const struct waits_chains *chains)
{
	const struct waits_chain *longest = NULL;
	u64 ns = 0, other_ns = 0;

	for (size_t i = 0; i < chains->tree.nr; i++) {
		if (!longest || waits_chains__at(chains, i)->ns > longest->ns)
			longest = waits_chains__at(chains, i);
	}

	for (size_t i = 0; i < chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(chains, i);
		const char *command = command_of(waits_chain__root(longest));

		ns += chain->ns;
		if (command_of(waits_chain__root(chain)) != command ||
		    command_of(culprit_of(chain)) != command)
			other_ns += chain->ns;
	}
	return other_ns > ns / 10;
}

static int count_threads(struct waits_summary *summary)
{
	const struct waits_pool *members = &summary->chains->members;
	struct waits_pool seen;
	bool failed;

	waits_pool__init(&seen);
	for (size_t i = 0; i < members->nr; i++) {
		const struct waits_member *member = members->items[i];
		struct waits_group_key key = waiter_of(summary, member->root);
		struct waits_group *groups[] = {
			&summary->waiters, waits_pool__find(&summary->pool, &key, sizeof(key))
		};

		for (size_t j = 0; j < ARRAY_SIZE(groups) && groups[1]; j++) {
			const void *pair[] = { groups[j], member->thread };
			size_t before = seen.nr;

			waits_pool__value(&seen, &pair, sizeof(pair));
			groups[j]->nr_threads += seen.nr - before;
		}
	}

	failed = seen.failed;
	waits_pool__exit(&seen);
	return failed ? -ENOMEM : 0;
}

static int group_cmp(const void *a, const void *b)
{
	const struct waits_group *x = *(struct waits_group **)a, *y = *(struct waits_group **)b;

	return waits_cmp(y->ns, x->ns) ?: waits_cmp(x->hop->tid, y->hop->tid);
}

/* Returns 0 or -ENOMEM. Call waits_summary__exit() in either case. */
int waits_summary__init(struct waits_summary *summary, const struct waits_chains *chains)
{
	*summary = (struct waits_summary){
		.chains = chains,
		.by_command = has_several_commands(chains),
	};
	waits_pool__init(&summary->pool);

	for (size_t i = 0; i < chains->tree.nr; i++) {
		if (waits_chains__at(chains, i)->ns)
			add_chain(summary, waits_chains__at(chains, i));
	}

	summary->sorted = calloc(summary->pool.nr + 1, sizeof(*summary->sorted));
	if (!summary->sorted || summary->pool.failed || chains->model->pool.failed)
		return -ENOMEM;

	for (size_t i = 0; i < summary->pool.nr; i++)
		summary->sorted[i] = summary->pool.items[i];
	qsort(summary->sorted, summary->pool.nr, sizeof(*summary->sorted), group_cmp);
	return count_threads(summary);
}

void waits_summary__exit(struct waits_summary *summary)
{
	free(summary->sorted);
	waits_pool__exit(&summary->pool);
}

/* The next longest part of @whole, or NULL. @cursor is 0 at first. */
const struct waits_group *waits_summary__part(const struct waits_summary *summary,
					      const struct waits_group *whole, size_t *cursor)
{
	while (*cursor < summary->pool.nr) {
		const struct waits_group *group = summary->sorted[(*cursor)++];

		if (group->key.whole == whole)
			return group;
	}
	return NULL;
}
