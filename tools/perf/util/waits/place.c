// SPDX-License-Identifier: GPL-2.0
#include "waits/place.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

/* Running time is rolled up to the deepest function that has this part of what is left of it. */
#define ROLL_UP		2
/* A caller gets a place of its own if it has this part of a function's time, or of a helper's. */
#define SPLIT		4
#define SPLIT_INLINED	8
/* After this many places, the rest of a kind is split by function alone. */
#define MAX_ROUNDS	16
#define MAX_TELLING	64

struct spot {
	const struct waits_hop *hop;
	/* Only spots of one kind can share a place. */
	struct spot_kind {
		const char *label;
		/* A thread sleeps at a few lines, but runs and is preempted all over a function. */
		const char *function, *line, *call;
		u32 reason;
		u16 has_stack, is_new;
	} kind;
	u64 ns;
	const struct waits_place *place;
	/* The name that it is being sorted by. */
	const char *name;
};

void waits_places__init(struct waits_places *places)
{
	*places = (struct waits_places){};
	waits_pool__init(&places->spots);
}

void waits_places__exit(struct waits_places *places)
{
	waits_pool__exit(&places->spots);
	free(places->at);
}

void waits_places__add(struct waits_places *places, const struct waits_hop *hop, const char *label,
		       u64 ns)
{
	struct spot *spot = waits_pool__findnew(&places->spots, &hop, sizeof(hop), sizeof(*spot));
	const struct waits_stack *stack = hop->stack;

	if (!spot)
		return;

	spot->ns += ns;
	spot->kind.label = label;
	spot->kind.is_new = hop->doing == WAITS_DOING_START;
	spot->kind.has_stack = !!stack;
	if (stack &&
	    (hop->doing == WAITS_DOING_SLEEP || waits_reason__text(stack->reason)->running))
		spot->kind.reason = stack->reason;
	if (stack && hop->doing == WAITS_DOING_SLEEP) {
		spot->kind.function = stack->function;
		spot->kind.line = stack->line;
		spot->kind.call = stack->call;
	}
}

static int kind_cmp(const void *a, const void *b)
{
	const struct spot *x = *(struct spot **)a, *y = *(struct spot **)b;

	return memcmp(&x->kind, &y->kind, sizeof(x->kind));
}

static int name_cmp(const void *a, const void *b)
{
	const struct spot *x = *(struct spot **)a, *y = *(struct spot **)b;

	return waits_cmp((uintptr_t)x->name, (uintptr_t)y->name);
}

static const struct waits_calls *calls_of(const struct spot *spot)
{
	return spot->hop->stack->calls;
}

/* Some spots that lie side by side. */
struct set {
	struct spot **at;
	size_t nr;
	u64 ns;
};

/* Sort @set by the function that is @index frames from the inner end, or else the outer one. */
static void sort_by_frame(struct set set, u32 index, bool from_leaf)
{
	bool differ = false;

	for (size_t i = 0; i < set.nr; i++) {
		const struct waits_calls *calls = calls_of(set.at[i]);

		set.at[i]->name = index >= calls->nr ? NULL :
				  calls->at[from_leaf ? calls->nr - 1 - index : index].function;
		differ |= set.at[i]->name != set.at[0]->name;
	}
	if (differ)
		qsort(set.at, set.nr, sizeof(*set.at), name_cmp);
}

/* The spots from @first on that have its name. */
static struct set same_name(struct set set, size_t first)
{
	struct set same = { .at = set.at + first };

	for (; first + same.nr < set.nr && same.at[same.nr]->name == same.at[0]->name; same.nr++)
		same.ns += same.at[same.nr]->ns;
	return same;
}

/* The part of @set with the function that has most time at that frame. It may be empty. */
static struct set heaviest(struct set set, u32 index, bool from_leaf)
{
	struct set best = {}, same;

	sort_by_frame(set, index, from_leaf);
	for (size_t i = 0; i < set.nr; i += same.nr) {
		same = same_name(set, i);
		/* Addresses differ from run to run, so let the names break a tie. */
		if (same.at[0]->name &&
		    (!best.nr || same.ns > best.ns ||
		     (same.ns == best.ns && strcmp(same.at[0]->name, best.at[0]->name) < 0)))
			best = same;
	}
	return best;
}

/* A @depth of 0 stands for the innermost function of each stack. */
static void add_place(struct waits_places *places, struct set set, u32 depth, u32 nr)
{
	struct waits_place *place = &places->at[places->nr++];
	const struct spot *most = set.at[0];

	for (size_t i = 0; i < set.nr; i++) {
		set.at[i]->place = place;
		place->ns += set.at[i]->ns;
		if (set.at[i]->ns > most->ns)
			most = set.at[i];
	}

	place->label = most->kind.label;
	place->hop = most->hop;
	place->nr = nr;
	if (nr)
		place->depth = depth ?: calls_of(most)->nr;
}

/* All of @set is in one function. Keep to its callers for as long as one of them stands out. */
static void add_leaf(struct waits_places *places, struct set set)
{
	u64 whole = set.ns;
	u32 nr = 1;

	for (;; nr++) {
		const struct waits_calls *calls = calls_of(set.at[0]);
		struct set next = heaviest(set, nr, /*from_leaf=*/true);

		if (!next.nr ||
		    next.ns < whole / (calls->at[calls->nr - nr].inlined ? SPLIT_INLINED : SPLIT))
			break;
		set = next;
	}
	add_place(places, set, 0, nr);
}

static void add_largest(struct waits_places *places, struct set all)
{
	struct set set = heaviest(all, 0, /*from_leaf=*/true), next;
	u32 depth = 0;

	if (set.ns > all.ns / ROLL_UP) {
		add_leaf(places, set);
		return;
	}

	for (set = all; (next = heaviest(set, depth, /*from_leaf=*/false)).nr; depth++) {
		if (depth && next.ns <= all.ns / ROLL_UP)
			break;
		set = next;
	}
	add_place(places, set, depth, depth);
}

static void split_kind(struct waits_places *places, struct set set)
{
	struct set same;

	if (!set.at[0]->kind.has_stack) {
		add_place(places, set, 0, 0);
		return;
	}

	for (int round = 0; set.nr && round < MAX_ROUNDS; round++) {
		size_t left = 0;

		add_largest(places, set);
		set.ns -= places->at[places->nr - 1].ns;
		for (size_t i = 0; i < set.nr; i++) {
			if (!set.at[i]->place)
				set.at[left++] = set.at[i];
		}
		set.nr = left;
	}

	sort_by_frame(set, 0, /*from_leaf=*/true);
	for (size_t i = 0; i < set.nr; i += same.nr) {
		same = same_name(set, i);
		add_place(places, same, 0, 1);
	}
}

/* Call this once, after adding all hops. Returns 0 or -ENOMEM. */
int waits_places__finish(struct waits_places *places)
{
	size_t nr = places->spots.nr;
	struct spot **spots = calloc(nr + 1, sizeof(*spots));
	struct set set;

	places->at = calloc(nr + 1, sizeof(*places->at));
	if (!spots || !places->at || places->spots.failed) {
		free(spots);
		return -ENOMEM;
	}

	for (size_t i = 0; i < nr; i++)
		spots[i] = places->spots.items[i];
	qsort(spots, nr, sizeof(*spots), kind_cmp);

	for (size_t i = 0; i < nr; i += set.nr) {
		set = (struct set){ .at = spots + i };
		for (; i + set.nr < nr && !kind_cmp(set.at, set.at + set.nr); set.nr++)
			set.ns += set.at[set.nr]->ns;
		split_kind(places, set);
	}
	free(spots);
	return 0;
}

/* @hop must have been added. */
const struct waits_place *waits_places__of(const struct waits_places *places,
					   const struct waits_hop *hop)
{
	return ((struct spot *)waits_pool__find(&places->spots, &hop, sizeof(hop)))->place;
}

/* How many frames from their functions outwards two places have in common. */
static u32 nr_common(const struct waits_place *a, const struct waits_place *b)
{
	u32 nr = 0;

	while (nr < a->nr && nr < b->nr &&
	       waits_place__call(a, nr)->function == waits_place__call(b, nr)->function)
		nr++;
	return nr;
}

/*
 * Choose the callers to show: those that tell @place from others in the same function, the one
 * into which its function is inlined, and its own. Returns how many, with their indexes in order.
 */
int waits_places__callers(const struct waits_places *places, const struct waits_place *place,
			  u32 shown[WAITS_MAX_SHOWN])
{
	u32 end = min_t(u32, place->nr, MAX_TELLING), host = 0;
	u64 worth[MAX_TELLING] = {};
	bool chosen[MAX_TELLING] = {};
	int nr = 0;

	for (size_t i = 0; i < places->nr; i++) {
		u32 at = nr_common(place, &places->at[i]);

		if (at && at < end && places->at[i].ns > place->ns / 100)
			worth[at] += places->at[i].ns + 2;
	}

	while (host + 1 < end && waits_place__call(place, host)->inlined)
		host++;
	worth[host] += 2;
	worth[1]++;

	for (int i = 0; i < WAITS_MAX_SHOWN; i++) {
		u32 best = 0;

		for (u32 at = 1; at < end; at++) {
			if (!chosen[at] && worth[at] && (!best || worth[at] > worth[best]))
				best = at;
		}
		chosen[best] = true;
	}

	for (u32 at = 1; at < end; at++) {
		if (chosen[at])
			shown[nr++] = at;
	}
	return nr;
}
