// SPDX-License-Identifier: GPL-2.0
#include "waits/folded.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "waits/chain.h"

/* The names of a chain, one at a time. */
struct names {
	const struct waits_hop *hops[WAITS_MAX_HOPS];
	int nr;
	/* 0 for the comm, then the frames, then the separator. */
	u32 at;
};

static const char separator[] = "--";

static void names__init(struct names *names, const struct waits_chain *chain)
{
	names->at = 0;
	for (names->nr = 0; chain; chain = chain->key.before)
		names->hops[names->nr++] = chain->key.hop;
}

/* Returns NULL at the end. */
static const char *names__next(struct names *names)
{
	const struct waits_hop *hop = names->hops[names->nr - 1];
	u32 at = names->at++;

	if (!at)
		return hop->actor->comm;
	if (hop->stack && at <= hop->stack->nr)
		return hop->stack->names[at - 1];

	names->at = 0;
	return --names->nr ? separator : NULL;
}

/* Chains that differ only in what is not printed, such as a line, are equal. */
static int chain_cmp(const void *a, const void *b)
{
	const struct waits_chain *x = *(const struct waits_chain **)a;
	const struct waits_chain *y = *(const struct waits_chain **)b;
	struct names xs, ys;

	names__init(&xs, x);
	names__init(&ys, y);
	for (;;) {
		const char *p = names__next(&xs), *q = names__next(&ys);

		if (p != q)
			return p && q ? strcmp(p, q) ?: p == separator ? -1 : 1 : !q - !p;
		if (!p)
			return waits_cmp(x->key.cause, y->key.cause);
	}
}

/* Change a name that could be mistaken for the separators "--" and ";". */
static void print_name(const char *name, FILE *fp)
{
	if (name != separator && !strcmp(name, separator))
		name = "__";

	for (; *name; name++)
		putc_unlocked(*name == ';' ? ':' : *name, fp);
	putc_unlocked(';', fp);
}

static void print_chain(const struct waits_chain *chain, u64 ns, FILE *fp)
{
	struct names names;
	const char *name;

	names__init(&names, chain);
	while ((name = names__next(&names)))
		print_name(name, fp);
	fprintf(fp, "[%s] %llu\n", waits_cause__name(chain->key.cause), (unsigned long long)ns);
}

/* The lines are sorted by their names. Returns 0 or -ENOMEM. */
int waits_chains__fprintf_folded(const struct waits_chains *chains, FILE *fp)
{
	const struct waits_chain **sorted = calloc(chains->tree.nr + 1, sizeof(*sorted));
	size_t nr = 0;
	u64 ns = 0;

	if (!sorted)
		return -ENOMEM;

	for (size_t i = 0; i < chains->tree.nr; i++) {
		if (waits_chains__counts(chains, waits_chains__at(chains, i)))
			sorted[nr++] = waits_chains__at(chains, i);
	}
	qsort(sorted, nr, sizeof(*sorted), chain_cmp);

	for (size_t i = 0; i < nr; i++) {
		ns += sorted[i]->ns;
		if (i + 1 == nr || chain_cmp(&sorted[i], &sorted[i + 1])) {
			print_chain(sorted[i], ns, fp);
			ns = 0;
		}
	}
	free(sorted);
	return 0;
}
