// SPDX-License-Identifier: GPL-2.0
#include "waits/summary.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/ctype.h>
#include <linux/kernel.h>

/* Commands of one program are shown as one if the longest has less than this part of their time. */
#define ALIKE			3

/* A chain that is ranked, with the two groups that may become its entry. */
struct item {
	const struct waits_chain *chain;
	struct waits_group *waiter, *culprit;
	const struct waits_group *entry;
};

/* If there are several programs, use the command line, unless the thread has renamed itself. */
const char *waits_summary__name(const struct waits_summary *summary,
				const struct waits_actor *actor, char buf[WAITS_LABEL_SIZE])
{
	if (summary->by_command && actor->command && strstr(actor->command, actor->comm))
		return waits_command__shorten(actor->command, buf);

	return actor->comm;
}

/* The threads of a pool are often numbered, as in "worker-12". */
static const char *find_label(struct waits_summary *summary, const struct waits_actor *actor)
{
	char buf[WAITS_LABEL_SIZE];
	const char *name = waits_summary__name(summary, actor, buf);
	size_t len = strlen(name), stem = len;

	/* Two command lines may be shortened to the same. */
	if (name == buf && waits_command__is_title(actor->command))
		return waits_pool__text(&summary->labels, buf) ?: actor->command;
	if (name == buf)
		return actor->command;

	while (stem && isdigit(name[stem - 1]))
		stem--;
	if (stem == len || stem < 2 || isalpha(name[stem - 1]))
		return name;

	scnprintf(buf, sizeof(buf), "%.*s*", (int)stem, name);
	return waits_pool__text(&summary->labels, buf) ?: name;
}

/* The time of a command, or of all commands of a program. */
struct program {
	struct program_key {
		const char *comm, *command;
	} key;
	u64 ns, most_ns;
};

static struct program *find_program(struct waits_summary *summary, const char *comm,
				    const char *command)
{
	struct program_key key = { comm, command };

	return waits_pool__findnew(&summary->labels, &key, sizeof(key), sizeof(struct program));
}

/* A hundred short runs of one program are one entry. */
static bool is_one_of_many(struct waits_summary *summary, const struct waits_actor *actor)
{
	const struct program *all = find_program(summary, actor->comm, NULL);

	return all && all->most_ns < all->ns / ALIKE &&
	       !(actor->command && waits_command__is_title(actor->command));
}

static const char *label_of(struct waits_summary *summary, const struct waits_actor *actor)
{
	struct label {
		const struct waits_actor *actor;
		const char *text;
	} *label = waits_pool__findnew(&summary->labels, &actor, sizeof(actor), sizeof(*label));

	if (label && !label->text && summary->by_command && is_one_of_many(summary, actor))
		label->text = actor->comm;
	else if (label && !label->text)
		label->text = find_label(summary, actor);
	return label ? label->text : actor->comm;
}

/* The last thread of @chain that was recorded. */
static const struct waits_chain *culprit_of(const struct waits_chain *chain)
{
	return chain->key.hop->doing == WAITS_DOING_OUTSIDE ? chain->key.before : chain;
}

/* A thread that delays nobody has its own time ranked at a part of its length. */
static u64 weight_of(const struct waits_chain *chain)
{
	if (chain->key.role == WAITS_ROLE_BACKGROUND)
		return chain->ns / 8 + 1;

	return chain->key.role == WAITS_ROLE_SIDE ? chain->ns / 2 + 1 : chain->ns;
}

static void group__add(struct waits_group *group, const struct waits_chain *chain,
		       const struct waits_chain *hop)
{
	const struct waits_chain *other = group->hop ?: hop;
	const char *object = hop->key.hop->object;

	group->several_threads |= hop->several || other->thread != hop->thread;
	group->several_objects |= object && group->object && object != group->object;
	group->object = group->object ?: object;
	group->several_commands |= other->key.hop->actor->command != hop->key.hop->actor->command;
	group->ns += chain->ns;
	group->weight += weight_of(chain);
	group->cause_ns[chain->key.cause] += chain->ns;
	group->standing_ns[chain->key.standing] += chain->ns;
	group->longest_ns = max(group->longest_ns, chain->longest_ns);
	if (!group->longest || chain->ns > group->longest->ns) {
		group->longest = chain;
		group->hop = hop;
		group->object = object ?: group->object;
	}
}

static struct waits_group *find_group(struct waits_summary *summary, struct waits_group_key key)
{
	return waits_pool__findnew(&summary->pool, &key, sizeof(key), sizeof(struct waits_group));
}

static struct waits_group *add(struct waits_summary *summary, struct waits_group_key key,
			       const struct waits_chain *chain, const struct waits_chain *hop)
{
	struct waits_group *group = find_group(summary, key);

	if (group)
		group__add(group, chain, hop);
	return group;
}

static struct waits_group_key key_of(struct waits_summary *summary, const struct waits_group *whole,
				     enum waits_by by, const struct waits_hop *hop)
{
	const struct waits_place *place = waits_places__of(&summary->places, hop);

	return (struct waits_group_key){
		.whole = whole, .by = by, .label = place->label, .place = place,
	};
}

static struct waits_group_key waiter_key(struct waits_summary *summary,
					 const struct waits_group *whole,
					 const struct waits_chain *chain)
{
	return key_of(summary, whole, WAITS_BY_WAITER, waits_chain__root(chain)->key.hop);
}

static struct waits_group_key culprit_key(struct waits_summary *summary,
					  const struct waits_group *whole,
					  const struct waits_chain *chain)
{
	const struct waits_chain *culprit = culprit_of(chain);
	struct waits_group_key key = key_of(summary, whole, WAITS_BY_CULPRIT, culprit->key.hop);

	key.cause = chain->key.cause;
	key.reason = chain->key.reason;
	if (key.cause == WAITS_CAUSE_CPU && key.place->nr &&
	    waits_reason__text(key.place->hop->stack->reason)->running)
		key.reason = key.place->hop->stack->reason;

	if (key.cause == WAITS_CAUSE_UNFINISHED && key.place->nr &&
	    key.place->hop->stack->need == WAITS_NEED_TIME)
		key.cause = WAITS_CAUSE_TIMER;

	/* Where a thread is when it has no CPU is not why. */
	if (key.cause == WAITS_CAUSE_RUNNABLE)
		key.place = NULL;
	/* A reason says more than what has ended the wait. */
	else if (key.reason && key.cause != WAITS_CAUSE_CPU)
		key.cause = WAITS_CAUSE_NONE;
	return key;
}

static struct waits_group_key threads_key(struct waits_summary *summary,
					  const struct waits_chain *chain)
{
	return (struct waits_group_key){
		.whole = &summary->everything,
		.by = WAITS_BY_THREADS,
		.label = label_of(summary, waits_chain__root(chain)->key.hop->actor),
	};
}

/* What the function of @place calls in @stack, or NULL. */
static const char *callee_of(const struct waits_place *place, const struct waits_stack *stack)
{
	bool rolled_up = place->depth == place->nr && place->depth < stack->calls->nr &&
			 stack->calls->at[place->depth - 1].function ==
			 waits_place__call(place, 0)->function;

	return rolled_up ? stack->calls->at[place->depth].function : stack->call;
}

static void add_rival(struct waits_summary *summary, const struct waits_group *whole,
		      const struct waits_chain *chain)
{
	const struct waits_hop *hop = chain->key.rival;
	struct waits_group_key key = {
		.whole = whole, .by = WAITS_BY_RIVAL, .label = label_of(summary, hop->actor),
	};

	whole = add(summary, key, chain, chain);
	if (whole && hop->stack)
		add(summary, key_of(summary, whole, WAITS_BY_RIVAL_PLACE, hop), chain, chain);
}

static struct waits_group *add_culprit(struct waits_summary *summary,
				       const struct waits_group *whole,
				       const struct waits_chain *chain)
{
	const struct waits_chain *culprit = culprit_of(chain);
	const struct waits_hop *hop = culprit->key.hop;
	struct waits_group_key key = culprit_key(summary, whole, chain);
	struct waits_group *group = add(summary, key, chain, culprit);

	if (!group)
		return NULL;

	if (chain->key.cause == WAITS_CAUSE_RUNNABLE)
		add(summary, key_of(summary, group, WAITS_BY_PLACE, hop), chain, culprit);
	if (chain->key.rival)
		add_rival(summary, group, chain);

	key = (struct waits_group_key){ .whole = group, .by = WAITS_BY_CALLEE };
	if (culprit != chain)
		key.other = label_of(summary, chain->key.hop->actor);
	else if (chain->key.cause == WAITS_CAUSE_CPU && hop->stack)
		key.other = callee_of(group->key.place, hop->stack);
	if (key.other)
		add(summary, key, chain, chain);
	return group;
}

static void add_process(struct waits_summary *summary, const struct waits_chain *chain)
{
	const struct waits_actor *actor = culprit_of(chain)->key.hop->actor;
	struct waits_group_key key = {
		.whole = &summary->total,
		.by = WAITS_BY_PROCESS,
		.label = actor->command && !is_one_of_many(summary, actor) ? actor->command :
									     actor->comm,
	};
	struct waits_group *process = add(summary, key, chain, culprit_of(chain));

	summary->shown_in[chain->index][2] = process;
	if (process)
		summary->shown_in[chain->index][3] = add_culprit(summary, process, chain);
	if (process && culprit_of(chain)->key.before)
		add(summary, waiter_key(summary, process, chain), chain, waits_chain__root(chain));
}

/* A chain counts once, for the flaw that is nearest to its end. An outsider is known by name. */
static void add_flaw(struct waits_summary *summary, const struct waits_chain *chain)
{
	for (const struct waits_chain *link = culprit_of(chain); link; link = link->key.before) {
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

static void add_ranked(struct waits_summary *summary, struct item *item)
{
	const struct waits_chain *chain = item->chain;
	const struct waits_hop *last = culprit_of(chain)->key.hop;

	summary->estimated_ns += chain->estimated_ns;
	if (chain->key.cause != WAITS_CAUSE_UNKNOWN && !last->stack &&
	    last->doing != WAITS_DOING_START)
		summary->stackless_ns += chain->ns;
	add_flaw(summary, chain);
	add_process(summary, chain);

	if (chain->key.standing != WAITS_RUNNING)
		summary->waiting_weight += weight_of(chain);
	if (chain->key.standing != WAITS_RUNNING && chain->key.role <= WAITS_ROLE_SIDE)
		summary->longest_wait_ns = max(summary->longest_wait_ns, chain->longest_ns);
	if (chain->key.standing == WAITS_BLOCKED && chain->key.role <= WAITS_ROLE_SIDE)
		summary->blocked_ns += chain->ns;

	/* These are only candidates, and are part of nothing. */
	item->culprit = find_group(summary, culprit_key(summary, NULL, chain));
	if (culprit_of(chain)->key.before)
		item->waiter = find_group(summary, waiter_key(summary, NULL, chain));
}

static void add_entry(struct waits_summary *summary, struct item *item, bool by_waiter)
{
	const struct waits_chain *chain = item->chain, *root = waits_chain__root(chain);
	const struct waits_group **shown = summary->shown_in[chain->index];
	struct waits_group *entry;

	if (by_waiter)
		entry = add(summary, waiter_key(summary, &summary->total, chain), chain, root);
	else
		entry = add_culprit(summary, &summary->total, chain);

	if (entry && by_waiter)
		shown[1] = add_culprit(summary, entry, chain);
	else if (entry && item->waiter)
		shown[1] = add(summary, waiter_key(summary, entry, chain), chain, root);
	shown[0] = entry;
	item->entry = entry;
}

/*
 * An entry is the culprit that explains most of the time that is left. But if many culprits hold
 * up one waiter, as at a lock that is taken everywhere, that waiter may explain much more.
 */
static const struct waits_group *best_candidate(struct item *items, size_t nr)
{
	const struct waits_group *waiter = NULL, *culprit = NULL;

	for (struct item *item = items; item < items + nr; item++) {
		item->culprit->weight = 0;
		if (item->waiter)
			item->waiter->weight = 0;
	}

	for (struct item *item = items; item < items + nr; item++) {
		if (item->entry)
			continue;

		item->culprit->weight += weight_of(item->chain);
		if (!culprit || item->culprit->weight > culprit->weight)
			culprit = item->culprit;
		if (!item->waiter)
			continue;

		item->waiter->weight += weight_of(item->chain);
		if (!waiter || item->waiter->weight > waiter->weight)
			waiter = item->waiter;
	}
	return waiter && waiter->weight > culprit->weight + culprit->weight / 4 ? waiter : culprit;
}

static void choose_entries(struct waits_summary *summary, struct item *items, size_t nr)
{
	const struct waits_group *best;

	while (!summary->pool.failed && (best = best_candidate(items, nr)) &&
	       summary->nr_entries < WAITS_MAX_ENTRIES) {
		for (struct item *item = items; item < items + nr; item++) {
			if (item->entry || (item->waiter != best && item->culprit != best))
				continue;

			add_entry(summary, item, item->waiter == best);
			summary->entries[summary->nr_entries] = item->entry;
		}
		summary->nr_entries++;
	}

	for (size_t i = 0; i < summary->pool.nr; i++) {
		const struct waits_group *group = summary->pool.items[i];

		summary->nr_left += !group->key.whole && group->key.by == WAITS_BY_CULPRIT &&
				    group->weight;
	}
}

static struct waits_group *whole_of(struct waits_summary *summary, const struct waits_chain *chain,
				    enum waits_role last_ranked)
{
	if (!waits_chains__counts(summary->chains, chain))
		return &summary->idle;

	return chain->key.role <= last_ranked ? &summary->total : &summary->aside;
}

static const char *command_of(const struct waits_chain *hop)
{
	return hop->key.hop->actor->command;
}

/* Ignore commands with little time, such as the shell that only started the program. */
static void weigh_commands(struct waits_summary *summary)
{
	const struct waits_chains *chains = summary->chains;
	struct program *longest = NULL;
	u64 ns = 0, other_ns = 0;

	for (size_t i = 0; i < chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(chains, i);
		const struct waits_actor *actor = culprit_of(chain)->key.hop->actor;
		struct program *one, *all;

		if (!waits_chains__counts(chains, chain) || !actor->command)
			continue;

		one = find_program(summary, actor->comm, actor->command);
		all = find_program(summary, actor->comm, NULL);
		if (!one || !all)
			return;

		one->ns += chain->ns;
		all->ns += chain->ns;
		all->most_ns = max(all->most_ns, one->ns);
		if (!longest || one->ns > longest->ns)
			longest = one;
	}

	for (size_t i = 0; longest && i < chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(chains, i);

		if (!waits_chains__counts(chains, chain))
			continue;

		ns += chain->ns;
		if (command_of(waits_chain__root(chain)) != longest->key.command ||
		    command_of(culprit_of(chain)) != longest->key.command)
			other_ns += chain->ns;
	}
	summary->by_command = other_ns > ns / 10;
}

static void add_place(struct waits_summary *summary, const struct waits_hop *hop, u64 ns)
{
	waits_places__add(&summary->places, hop, label_of(summary, hop->actor), ns);
}

static int find_places(struct waits_summary *summary)
{
	for (size_t i = 0; i < summary->chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(summary->chains, i);

		if (!chain->ns)
			continue;

		for (const struct waits_chain *hop = culprit_of(chain); hop; hop = hop->key.before)
			add_place(summary, hop->key.hop, chain->ns);
		if (chain->key.rival)
			add_place(summary, chain->key.rival, chain->ns);
	}
	return waits_places__finish(&summary->places);
}

static void count_thread(struct waits_pool *seen, struct waits_group *group,
			 const struct waits_thread *thread)
{
	const void *pair[] = { group, thread };
	size_t before = seen->nr;

	if (group && waits_pool__value(seen, &pair, sizeof(pair)))
		group->nr_threads += seen->nr - before;
}

static struct waits_group *known_group(struct waits_summary *summary, struct waits_group_key key)
{
	return waits_pool__find(&summary->pool, &key, sizeof(key));
}

static int count_threads(struct waits_summary *summary, enum waits_role last_ranked)
{
	const struct waits_pool *members = &summary->chains->members;
	struct waits_pool seen;
	bool failed;

	waits_pool__init(&seen);
	for (size_t i = 0; i < members->nr; i++) {
		const struct waits_member *member = members->items[i];
		const struct waits_chain *chain = member->chain;
		struct waits_group *whole = whole_of(summary, chain, last_ranked), *culprit;

		if (!chain->ns)
			continue;

		count_thread(&seen, whole, member->thread);
		count_thread(&seen, known_group(summary, threads_key(summary, chain)),
			     member->thread);
		count_thread(&seen, known_group(summary, waiter_key(summary, whole, chain)),
			     member->thread);

		culprit = known_group(summary, culprit_key(summary, whole, chain));
		if (!culprit)
			continue;

		count_thread(&seen, known_group(summary, waiter_key(summary, culprit, chain)),
			     member->thread);
	}

	failed = seen.failed;
	waits_pool__exit(&seen);
	return failed ? -ENOMEM : 0;
}

static int group_cmp(const void *a, const void *b)
{
	const struct waits_group *x = *(struct waits_group **)a, *y = *(struct waits_group **)b;

	return waits_cmp(y->ns, x->ns) ?: waits_cmp(x->hop ? x->hop->tid : 0,
						    y->hop ? y->hop->tid : 0);
}

static int add_chains(struct waits_summary *summary, enum waits_role last_ranked)
{
	const struct waits_chains *chains = summary->chains;
	struct item *items = calloc(chains->tree.nr + 1, sizeof(*items));
	size_t nr = 0;

	if (!items)
		return -ENOMEM;

	for (size_t i = 0; i < chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(chains, i);
		const struct waits_chain *root = waits_chain__root(chain);
		struct waits_group *whole = whole_of(summary, chain, last_ranked);

		if (!chain->ns)
			continue;

		group__add(whole, chain, root);
		group__add(&summary->everything, chain, root);
		add(summary, threads_key(summary, chain), chain, root);
		if (whole == &summary->total) {
			items[nr].chain = chain;
			add_ranked(summary, &items[nr++]);
		} else {
			add(summary, waiter_key(summary, whole, chain), chain, root);
		}
	}

	choose_entries(summary, items, nr);
	free(items);
	return 0;
}

/*
 * Rank the chains whose role is @last_ranked or less, and set the others aside. Returns 0 or
 * -ENOMEM. Call waits_summary__exit() in either case.
 */
int waits_summary__init(struct waits_summary *summary, const struct waits_chains *chains,
			enum waits_role last_ranked)
{
	*summary = (struct waits_summary){ .chains = chains };
	waits_places__init(&summary->places);
	waits_pool__init(&summary->pool);
	waits_pool__init(&summary->labels);

	weigh_commands(summary);
	summary->shown_in = calloc(chains->tree.nr + 1, sizeof(*summary->shown_in));
	if (!summary->shown_in || find_places(summary) || add_chains(summary, last_ranked))
		return -ENOMEM;

	summary->sorted = calloc(summary->pool.nr + 1, sizeof(*summary->sorted));
	if (!summary->sorted || summary->pool.failed || summary->labels.failed ||
	    chains->hops.failed)
		return -ENOMEM;

	for (size_t i = 0; i < summary->pool.nr; i++)
		summary->sorted[i] = summary->pool.items[i];
	qsort(summary->sorted, summary->pool.nr, sizeof(*summary->sorted), group_cmp);
	return count_threads(summary, last_ranked);
}

void waits_summary__exit(struct waits_summary *summary)
{
	free(summary->sorted);
	free(summary->shown_in);
	waits_places__exit(&summary->places);
	waits_pool__exit(&summary->pool);
	waits_pool__exit(&summary->labels);
}

/* The next longest part of @whole of that kind, or NULL. @cursor is 0 at first. */
const struct waits_group *waits_summary__part(const struct waits_summary *summary,
					      const struct waits_group *whole, enum waits_by by,
					      size_t *cursor)
{
	while (*cursor < summary->pool.nr) {
		const struct waits_group *group = summary->sorted[(*cursor)++];

		if (group->key.whole == whole && group->key.by == by)
			return group;
	}
	return NULL;
}
