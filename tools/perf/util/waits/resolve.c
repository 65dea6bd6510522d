// SPDX-License-Identifier: GPL-2.0
#include "waits/resolve.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/zalloc.h>

#include "runtime/symbols.h"
#include "unwinder/stats.h"
#include "util/addr_location.h"
#include "util/callchain.h"
#include "util/dso.h"
#include "util/machine.h"
#include "util/map.h"
#include "util/util.h"
#include "util/sample.h"
#include "util/srcline.h"
#include "util/symbol.h"
#include "util/thread.h"
#include "waits/pool.h"

#define KNOWN_BITS	12

/* Most frames come again and again, and to classify and pool a name takes long. */
struct waits_known_frame {
	struct dso *dso;
	const struct symbol *sym;
	const char *line;
	struct waits_frame frame;
};

int waits_resolver__init(struct waits_resolver *resolver, struct waits_pool *pool)
{
	resolver->pool = pool;
	resolver->frames = calloc(WAITS_MAX_FRAMES, sizeof(*resolver->frames));
	resolver->known = calloc(1 << KNOWN_BITS, sizeof(*resolver->known));
	if (resolver->frames && resolver->known)
		return 0;

	waits_resolver__exit(resolver);
	return -ENOMEM;
}

void waits_resolver__exit(struct waits_resolver *resolver)
{
	for (size_t i = 0; resolver->known && i < 1 << KNOWN_BITS; i++)
		dso__put(resolver->known[i].dso);
	zfree(&resolver->known);
	zfree(&resolver->frames);
}

static void set_flaw(struct waits_resolver *resolver, struct waits_frame *frame, int flaw,
		     const struct dso *dso)
{
	frame->flaw = flaw;
	frame->flawed_file = dso ? waits_pool__text(resolver->pool, dso__long_name(dso)) : NULL;
}

static void describe_frame(struct waits_resolver *resolver, struct waits_frame *frame,
			   struct dso *dso, const struct symbol *sym, const char *line)
{
	const char *name = sym && *sym->name ? sym->name : NULL, *file, *path;
	char nameless[NAME_MAX + 3];

	file = dso__short_name(dso);
	path = *file == '[' ? file : dso__long_name(dso);
	if (line && (strstarts(line, "??") || !strchr(line, ':')))
		line = NULL;

	frame->code = dso__kernel(dso) ? WAITS_CODE_KERNEL : waits_code__of(name, path, line);
	frame->flag = frame->code == WAITS_CODE_RUNTIME ? waits_runtime__flag(file) : NULL;
	frame->is_library = name && waits_code__is_library(frame->code, name, path, line);
	frame->inlined = sym && symbol__inlined(sym);
	frame->line = line ? perf_basename(line) : NULL;
	if (!name)
		scnprintf(nameless, sizeof(nameless), *file == '[' ? "%s" : "[%s]", file);

	frame->flaw = WAITS_FLAW_NONE;
	frame->flawed_file = NULL;
	if (!name && *dso__load_errno(dso) == DSO_LOAD_ERRNO__REPLACED)
		set_flaw(resolver, frame, WAITS_FLAW_REPLACED, dso);

	frame->name = waits_pool__text(resolver->pool, name ?: nameless);
}

/* The kernel's generated code comes and goes, so a symbol may be where another was. */
static bool is_known(const struct waits_known_frame *known, struct dso *dso,
		     const struct symbol *sym, const char *line)
{
	return known->sym == sym && known->line == line && known->frame.name &&
	       RC_CHK_EQUAL(known->dso, dso) && (!sym || !strcmp(sym->name, known->frame.name));
}

/* Returns false for an address that is in no mapping, as that may be no frame at all. */
static bool name_frame(struct waits_resolver *resolver, struct waits_frame *frame,
		       struct map *map, const struct symbol *sym, const char *line)
{
	struct dso *dso = map ? map__dso(map) : NULL;
	struct waits_known_frame *known;

	if (!dso)
		return false;

	known = &resolver->known[hash_64((uintptr_t)dso + (uintptr_t)sym + (uintptr_t)line,
					 KNOWN_BITS)];
	if (!is_known(known, dso, sym, line)) {
		dso__put(known->dso);
		*known = (struct waits_known_frame){
			.dso = dso__get(dso), .sym = sym, .line = line,
		};
		describe_frame(resolver, &known->frame, dso, sym, line);
	}
	*frame = known->frame;
	return frame->name;
}

/* With --no-call-graph there is only the function. */
static const struct waits_stack *stack_of_ip(struct waits_resolver *resolver, struct thread *thread,
					     const struct perf_sample *sample)
{
	struct addr_location al;
	bool named;

	addr_location__init(&al);
	thread__find_symbol(thread, sample->cpumode, sample->ip, &al);
	named = name_frame(resolver, resolver->frames, al.map, al.sym, NULL);
	addr_location__exit(&al);
	return waits_stack__findnew(resolver->pool, resolver->frames, named);
}

/* @call_need counts only if the stack has none of the kernel's frames, which show it better. */
const struct waits_stack *waits_resolver__stack(struct waits_resolver *resolver,
						struct thread *thread, struct perf_sample *sample,
						enum waits_need call_need)
{
	struct waits_frame *end = resolver->frames + WAITS_MAX_FRAMES, *first = end;
	struct callchain_cursor *cursor = get_tls_callchain_cursor();
	struct callchain_cursor_node *node;
	const struct dso *outermost = NULL;
	enum stack_end cut;

	if (!sample->callchain)
		return stack_of_ip(resolver, thread, sample);

	if (thread__resolve_callchain(thread, cursor, sample, NULL, NULL, WAITS_MAX_FRAMES))
		return NULL;

	/* The cursor has the innermost frame first, but the stack needs it last. */
	callchain_cursor_commit(cursor);
	while (first > resolver->frames && (node = callchain_cursor_current(cursor))) {
		if (name_frame(resolver, first - 1, node->ms.map, node->ms.sym, node->srcline)) {
			outermost = map__dso(node->ms.map);
			first--;
		}
		callchain_cursor_advance(cursor);
	}

	if (first < end && end[-1].code != WAITS_CODE_KERNEL)
		end[-1].call_need = call_need;

	cut = unwinder_stats__end_of(sample);
	if (cut && first < end && !first->flaw)
		set_flaw(resolver, first, cut, cut <= STACK_END__BAD_FRAME ? outermost : NULL);

	return waits_stack__findnew(resolver->pool, first, end - first);
}

/* The program's own function in a callchain that has been resolved, in either order. */
const char *waits_resolver__site(struct waits_resolver *resolver,
				 const struct callchain_cursor *cursor)
{
	u32 nr = 0, kept = min_t(u64, cursor->nr, WAITS_MAX_FRAMES);
	bool inwards = callchain_param.order == ORDER_CALLER;
	struct callchain_cursor_node *node = cursor->first;

	for (u64 i = kept; inwards && i < cursor->nr; i++)
		node = node->next;

	for (u32 i = 0; i < kept; i++, node = node->next)
		nr += name_frame(resolver, &resolver->frames[inwards ? nr : kept - 1 - nr],
				 node->ms.map, node->ms.sym, node->srcline);

	return waits_frames__function(resolver->frames + (inwards ? 0 : kept - nr), nr);
}

/* The same without a callchain. */
const char *waits_resolver__name(struct waits_resolver *resolver, const struct addr_location *al)
{
	bool named = name_frame(resolver, resolver->frames, al->map, al->sym, NULL);

	return waits_frames__function(resolver->frames, named);
}

/* A stack of just the kernel's function at @addr. */
const struct waits_stack *waits_resolver__function(struct waits_resolver *resolver,
						   struct machine *machine, u64 addr)
{
	struct map *map = NULL;
	struct symbol *sym = machine__find_kernel_symbol(machine, addr, &map);
	bool named = sym && name_frame(resolver, resolver->frames, map, sym, NULL);

	map__put(map);
	return waits_stack__findnew(resolver->pool, resolver->frames, named);
}

/* The stack of a goroutine, whose @nr frames are all a runtime's, the innermost first. */
const struct waits_stack *waits_resolver__goroutine(struct waits_resolver *resolver,
						    struct machine *machine, const __u64 *ips,
						    u32 nr)
{
	struct waits_frame *end = resolver->frames + WAITS_MAX_FRAMES, *first = end;

	for (u32 i = 0; i < nr && first > resolver->frames; i++) {
		struct map *map = machine__runtime_map(machine, ips[i]);
		struct symbol *sym = map ? map__find_symbol(map, ips[i]) : NULL;
		char *line = sym ? get_srcline(map__dso(map), ips[i], sym, /*show_sym=*/false,
					       /*show_addr=*/false, ips[i]) : NULL;

		first -= line && name_frame(resolver, first - 1, map, sym,
					    waits_pool__text(resolver->pool, line));
		zfree_srcline(&line);
		map__put(map);
	}
	return waits_stack__findnew(resolver->pool, first, end - first);
}
