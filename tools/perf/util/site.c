// SPDX-License-Identifier: GPL-2.0
/* The site of a sample is the function that perf waits would name. waits/stack.c has the rule. */
#include "site.h"

#include <errno.h>

#include "addr_location.h"
#include "callchain.h"
#include "sample.h"
#include "waits/pool.h"
#include "waits/resolve.h"

/* The names must outlive the sessions, since perf diff compares sites across sessions. */
static struct waits_pool names;
static struct waits_resolver resolver;

/*
 * Set the site of @al, which stays NULL if @sample has no frame in any mapping. Its callchain
 * must be the one that was resolved last. Only one thread may call this.
 */
int addr_location__find_site(struct addr_location *al, const struct perf_sample *sample)
{
	if (!resolver.frames) {
		waits_pool__init(&names);
		if (waits_resolver__init(&resolver, &names))
			return -ENOMEM;
	}

	al->site = NULL;
	if (sample->callchain)
		al->site = waits_resolver__site(&resolver, get_tls_callchain_cursor());
	if (!al->site)
		al->site = waits_resolver__name(&resolver, al);

	return names.failed ? -ENOMEM : 0;
}
