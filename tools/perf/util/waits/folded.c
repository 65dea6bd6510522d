// SPDX-License-Identifier: GPL-2.0
#include "waits/folded.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char separator[] = "--";

void waits_names__init(struct waits_names *names, const struct waits_chain *chain)
{
	names->at = 0;
	for (names->nr = 0; chain; chain = chain->key.before)
		names->hops[names->nr++] = chain->key.hop;
}

/* Returns NULL at the end. */
const char *waits_names__next(struct waits_names *names)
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
static int names_cmp(const struct waits_chain *x, const struct waits_chain *y)
{
	struct waits_names xs, ys;

	waits_names__init(&xs, x);
	waits_names__init(&ys, y);
	for (;;) {
		const char *p = waits_names__next(&xs), *q = waits_names__next(&ys);

		if (p != q)
			return p && q ? strcmp(p, q) ?: p == separator ? -1 : 1 : !q - !p;
		if (!p)
			return waits_cmp(x->key.cause, y->key.cause);
	}
}

static int chain_cmp(const void *a, const void *b)
{
	const struct waits_chain *x = *(const struct waits_chain **)a;
	const struct waits_chain *y = *(const struct waits_chain **)b;

	return names_cmp(x, y) ?: waits_cmp(x->key.standing, y->key.standing);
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

static void print_chain(void *fp, const struct waits_chain *chain, u64 ns)
{
	struct waits_names names;
	const char *name;

	waits_names__init(&names, chain);
	while ((name = waits_names__next(&names)))
		print_name(name, fp);
	fprintf(fp, "[%s] %llu\n", waits_cause__name(chain->key.cause), (unsigned long long)ns);
}

/* Visit the lines in the order of their names, with one chain of each. Returns 0 or -ENOMEM. */
int waits_chains__fold(const struct waits_chains *chains, bool with_idle,
		       void (*visit)(void *arg, const struct waits_chain *chain, u64 ns), void *arg)
{
	const struct waits_chain **sorted = calloc(chains->tree.nr + 1, sizeof(*sorted));
	size_t nr = 0;
	u64 ns = 0;

	if (!sorted)
		return -ENOMEM;

	for (size_t i = 0; i < chains->tree.nr; i++) {
		const struct waits_chain *chain = waits_chains__at(chains, i);

		if (with_idle ? chain->ns : waits_chains__counts(chains, chain))
			sorted[nr++] = chain;
	}
	qsort(sorted, nr, sizeof(*sorted), chain_cmp);

	for (size_t i = 0; i < nr; i++) {
		ns += sorted[i]->ns;
		if (i + 1 == nr || names_cmp(sorted[i], sorted[i + 1]) ||
		    waits_chains__counts(chains, sorted[i]) !=
		    waits_chains__counts(chains, sorted[i + 1])) {
			visit(arg, sorted[i], ns);
			ns = 0;
		}
	}
	free(sorted);
	return 0;
}

int waits_chains__fprintf_folded(const struct waits_chains *chains, FILE *fp)
{
	return waits_chains__fold(chains, /*with_idle=*/false, print_chain, fp);
}
