// SPDX-License-Identifier: GPL-2.0
/*
 * Few single chains have enough samples to be compared. So they are summed in parts: first by
 * the function in which they end, then by command, and what is left by ever shorter lists of
 * callers. A part that differs by more than its noise shares out that difference among those of
 * its stacks that have moved the same way.
 */
#include "waits/compare.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

/* Between two runs, a part may differ by this percentage of itself, or of the whole. */
#define PART_NOISE	10
#define WHOLE_NOISE	2
#define TOTAL_NOISE	5
/* In standard deviations. */
#define SURE		3
#define LIKELY		2

/* All for one round. Each array has the first set and the second. */
struct sums {
	double ns[2];
	/* How much of that is running, and the variances from sampling waits and from chance. */
	double cpu_ns[2], sampling, events;
};

enum part_kind { PART_CAUSE, PART_CALLS, PART_FUNCTION, PART_COMMAND };

struct part {
	struct part_key {
		struct part *parent;
		const char *name;
		u32 kind;
		u16 cause, reason;
	} key;
	struct sums sums;
	bool differs;
	/* What its lines have moved in the same direction. */
	double moved;
};

/* The chains that are alike in both sets, as no pointer into a model is in the key. */
struct line {
	struct line_key {
		struct part *calls, *function, *command, *waiter;
	} key;
	struct sums sums;
	struct part *part;
};

struct comparer {
	struct waits_chains *sets[2];
	enum waits_noise noise;
	/* The last one has the part or the name that stands for an address in a model. */
	struct waits_pool parts, lines, known;
	/* By the index of a chain. */
	struct line **line_of[2];
	struct sums total;
	/* The running time that has no stack. */
	double stackless_ns[2];
};

static void sums__add(struct sums *sums, const struct sums *more)
{
	for (int set = 0; set < 2; set++) {
		sums->ns[set] += more->ns[set];
		sums->cpu_ns[set] += more->cpu_ns[set];
	}
	sums->sampling += more->sampling;
	sums->events += more->events;
}

static double change_of(const struct sums *sums)
{
	return sums->ns[1] - sums->ns[0];
}

static struct part *find_part(struct comparer *comparer, struct part_key key)
{
	return waits_pool__findnew(&comparer->parts, &key, sizeof(key), sizeof(struct part));
}

/* Returns NULL if there is no memory. */
static const void **known(struct comparer *comparer, const void *what, const void *context)
{
	const void *key[] = { what, context };
	const void **item = waits_pool__findnew(&comparer->known, key, sizeof(key),
						sizeof(key) + sizeof(void *));

	return item ? item + ARRAY_SIZE(key) : NULL;
}

/* A compiler's suffixes and a template's arguments differ from build to build. */
static const char *name_of(struct comparer *comparer, const char *function)
{
	const void **name = function ? known(comparer, function, NULL) : NULL;
	char buf[WAITS_NAME_SIZE];

	if (name && !*name)
		*name = waits_pool__text(&comparer->known, waits_name__shorten(function, buf));
	return name ? *name : NULL;
}

/* Temporary files and numbers differ from run to run. */
static const char *command_of(struct comparer *comparer, const struct waits_actor *actor)
{
	const void **name = actor->command ? known(comparer, actor->command, comparer) : NULL;
	char kept[1024] = "";
	size_t len = 0;

	if (!name || *name)
		return name ? *name : NULL;

	for (const char *at = actor->command, *end; *at; at = end + !!*end) {
		end = strchrnul(at, ' ');
		if (!memmem(at, end - at, "tmp/", 4) && at + strspn(at, "0123456789") < end)
			len += scnprintf(kept + len, sizeof(kept) - len, "%.*s ", (int)(end - at),
					 at);
	}
	*name = waits_pool__text(&comparer->known, kept);
	return *name;
}

static struct part *below(struct comparer *comparer, struct part *parent, enum part_kind kind,
			  const char *name)
{
	struct part_key key = { .parent = parent, .name = name, .kind = kind };

	return parent && name ? find_part(comparer, key) : parent;
}

static struct part *calls_of(struct comparer *comparer, struct part *root,
			     const struct waits_stack *stack)
{
	const void **last = stack && root ? known(comparer, stack->calls, root) : NULL;
	struct part *part = root;

	if (!last)
		return root;

	for (u64 i = 0; !*last && i < stack->calls->nr; i++)
		part = below(comparer, part, PART_CALLS,
			     name_of(comparer, stack->calls->at[i].function));
	*last = *last ?: part;
	return below(comparer, (struct part *)*last, PART_CALLS, name_of(comparer, stack->call));
}

static struct line *find_line(struct comparer *comparer, const struct waits_chain *chain)
{
	const struct waits_chain *last = chain, *first = waits_chain__root(chain);
	struct part_key of_cause = { .cause = chain->key.cause, .reason = chain->key.reason };
	struct part *root = find_part(comparer, of_cause);
	const struct waits_stack *stack;
	struct line_key key = {};

	if (last->key.hop->doing == WAITS_DOING_OUTSIDE)
		last = last->key.before;

	/* Where a thread is when it has no CPU is not why. */
	stack = chain->key.cause == WAITS_CAUSE_RUNNABLE ? NULL : last->key.hop->stack;
	key.calls = calls_of(comparer, root, stack);
	if (stack)
		key.function = below(comparer, root, PART_FUNCTION,
				     name_of(comparer, stack->function));
	if (last->key.hop->actor->command)
		key.command = below(comparer, root, PART_COMMAND,
				    command_of(comparer, last->key.hop->actor));
	if (first != last)
		key.waiter = calls_of(comparer, find_part(comparer, (struct part_key){}),
				      first->key.hop->stack);

	return key.calls ? waits_pool__findnew(&comparer->lines, &key, sizeof(key),
					       sizeof(struct line)) : NULL;
}

static int add_set(struct comparer *comparer, int set)
{
	const struct waits_chains *chains = comparer->sets[set];
	const struct waits_model *model = chains->model;
	u64 cell = waits_ticks__cell_ns(&model->ticks, model->windows[model->nr_windows - 1].end);
	double per = chains->per;

	comparer->line_of[set] = calloc(chains->tree.nr + 1, sizeof(struct line *));
	if (!comparer->line_of[set])
		return -ENOMEM;

	for (size_t i = 0; i < chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(chains, i);
		struct line *line = chain->ns ? find_line(comparer, chain) : NULL;
		struct sums sums = { .events = chain->squares / per / per };

		if (!line)
			continue;

		sums.ns[set] = chain->ns / per;
		if (chain->key.cause != WAITS_CAUSE_CPU)
			sums.sampling = (double)chain->estimated_ns * cell / per / per;
		else if (chain->key.hop->stack)
			sums.cpu_ns[set] = sums.ns[set];
		else
			comparer->stackless_ns[set] += sums.ns[set];

		comparer->line_of[set][i] = line;
		sums__add(&line->sums, &sums);
		sums__add(&comparer->total, &sums);
	}
	return comparer->parts.failed || comparer->lines.failed || comparer->known.failed ?
	       -ENOMEM : 0;
}

/* The running time of a set is known. Samples only divide it, and some time has none. */
static double sampling_variance(const struct comparer *comparer, const struct sums *sums)
{
	double variance = sums->sampling;

	for (int set = 0; set < 2; set++) {
		const struct waits_chains *chains = comparer->sets[set];
		double all = comparer->total.cpu_ns[set], share = all ? sums->cpu_ns[set] / all : 0;
		double period = waits_model__sample_ns(chains->model, WAITS_END_OF_TIME);

		/* Short rounds have no use for many of the samples, so each stands for more. */
		period = max(period / chains->per, all / (chains->nr_used ?: 1));
		variance += sums->cpu_ns[set] * (1 - share) * period;
		variance += pow(share * comparer->stackless_ns[set] / SURE, 2);
	}
	return variance;
}

static bool is_beyond(double change, int deviations, double variance)
{
	return change * change > deviations * deviations * variance;
}

static bool differs(const struct comparer *comparer, const struct part *part)
{
	const struct sums *sums = &part->sums, *total = &comparer->total;
	double change = fabs(change_of(sums)), less = min(sums->ns[0], sums->ns[1]);
	double variance = part->key.parent ? sampling_variance(comparer, sums) : sums->sampling;

	if (comparer->noise == WAITS_NOISE_NONE && !part->key.parent)
		return change;
	if (100 * change <= PART_NOISE * less)
		return false;
	if (comparer->noise != WAITS_NOISE_NONE &&
	    100 * change <= WHOLE_NOISE * max(total->ns[0], total->ns[1]))
		return false;

	/* What one set has and the other lacks is told, even if it is rare. */
	if (comparer->noise == WAITS_NOISE_EVENTS && 100 * less > PART_NOISE * change)
		variance += sums->events;
	return is_beyond(change, SURE, variance);
}

static struct part *part_of(const struct line *line, enum part_kind kind)
{
	if (line->part)
		return NULL;

	return kind == PART_CALLS ? line->key.calls :
	       kind == PART_FUNCTION ? line->key.function : line->key.command;
}

/* Give the lines that have no part yet to those of that @kind that differ. */
static void find_differences(struct comparer *comparer, enum part_kind kind)
{
	struct line **lines = (struct line **)comparer->lines.items;

	for (size_t i = 0; i < comparer->lines.nr; i++) {
		if (part_of(lines[i], kind))
			sums__add(&part_of(lines[i], kind)->sums, &lines[i]->sums);
	}

	/* A part comes after its parent. */
	for (size_t i = comparer->parts.nr; i--;) {
		struct part *part = comparer->parts.items[i];

		if (part->key.kind != kind && (kind != PART_CALLS || part->key.parent))
			continue;

		/* A command that only one set has may just be spelled differently in the other. */
		part->differs = differs(comparer, part) &&
				(kind != PART_COMMAND || (part->sums.ns[0] && part->sums.ns[1]));
		if (!part->differs && part->key.kind == PART_CALLS)
			sums__add(&part->key.parent->sums, &part->sums);
	}

	for (size_t i = 0; i < comparer->lines.nr; i++) {
		struct part *part = part_of(lines[i], kind);

		while (part && !part->differs)
			part = kind == PART_CALLS ? part->key.parent : NULL;
		lines[i]->part = lines[i]->part ?: part;
	}
}

/* How far @line has moved in the direction of its part. */
static double moved_along(const struct line *line)
{
	double change = change_of(&line->sums);

	return line->part && change * change_of(&line->part->sums) > 0 ? fabs(change) : 0;
}

static void keep_excess(struct comparer *comparer, int set)
{
	const struct waits_chains *chains = comparer->sets[set];

	for (size_t i = 0; i < chains->tree.nr; i++) {
		struct waits_chain *chain = waits_chains__at(chains, i);
		const struct line *line = comparer->line_of[set][i];
		double share = 0;

		if (line && moved_along(line) && line->sums.ns[set] > line->sums.ns[!set])
			share = fabs(change_of(&line->part->sums)) * moved_along(line) /
				line->part->moved / line->sums.ns[set];

		chain->ns *= min(share, 1.0);
		chain->estimated_ns *= min(share, 1.0);
	}
}

static void conclude(struct comparer *comparer, struct waits_comparison *result)
{
	const struct sums *total = &comparer->total, *largest = NULL;
	enum part_kind kind = PART_FUNCTION;
	bool by_chance = comparer->noise == WAITS_NOISE_EVENTS;

	for (size_t i = 0; i < comparer->lines.nr; i++) {
		const struct line *line = comparer->lines.items[i];

		if (!line->part)
			continue;

		line->part->moved += moved_along(line);
		if (!largest || fabs(change_of(&line->part->sums)) > fabs(change_of(largest))) {
			largest = &line->part->sums;
			kind = line->part->key.kind;
		}
	}

	*result = (struct waits_comparison){
		.ns = { total->ns[0], total->ns[1] },
		.totals_differ = 100 * fabs(change_of(total)) >
				 TOTAL_NOISE * min(total->ns[0], total->ns[1]) &&
				 is_beyond(change_of(total), SURE, by_chance ? total->events : 0),
		.may_be_chance = by_chance && largest &&
				 !is_beyond(change_of(largest), LIKELY, largest->events),
		.is_vague = kind <= PART_CALLS && largest->cpu_ns[0] > total->cpu_ns[0] / 2 &&
			    largest->cpu_ns[1] > total->cpu_ns[1] / 2,
	};
}

/*
 * Leave each set with only the time that it has more of than the other, for each of its rounds.
 * Returns 0 or -ENOMEM.
 */
int waits_compare(struct waits_comparison *result, struct waits_chains *first,
		  struct waits_chains *second, enum waits_noise noise)
{
	struct comparer comparer = { .sets = { first, second }, .noise = noise };
	int err;

	waits_pool__init(&comparer.parts);
	waits_pool__init(&comparer.lines);
	waits_pool__init(&comparer.known);

	err = add_set(&comparer, 0) ?: add_set(&comparer, 1);
	if (!err) {
		find_differences(&comparer, PART_FUNCTION);
		find_differences(&comparer, PART_COMMAND);
		find_differences(&comparer, PART_CALLS);
		conclude(&comparer, result);
		keep_excess(&comparer, 0);
		keep_excess(&comparer, 1);
	}

	free(comparer.line_of[0]);
	free(comparer.line_of[1]);
	waits_pool__exit(&comparer.parts);
	waits_pool__exit(&comparer.lines);
	waits_pool__exit(&comparer.known);
	return err;
}
