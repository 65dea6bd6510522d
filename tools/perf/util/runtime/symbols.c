// SPDX-License-Identifier: GPL-2.0
#include "runtime/symbols.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

#include <linux/kernel.h>

#include "util/dso.h"
#include "util/machine.h"
#include "util/map.h"
#include "util/srcline.h"
#include "util/symbol.h"

/* There is no file, so the dso is not in the machine's list, from which build ids are written. */
static struct map *new_map(enum runtime_kind kind)
{
	static const char * const names[RUNTIME_NR_KINDS] = { "[python]", "[java]", "[go]" };
	struct dso *dso = dso__new(names[kind]);
	struct map *map = dso ? map__new2(runtime_address(kind, 0), dso) : NULL;

	if (map) {
		RC_CHK_ACCESS(dso)->is_runtime = true;
		dso__set_loaded(dso);
		map__set_end(map, runtime_address(kind + 1, 0));
		map__set_pgoff(map, map__start(map));
	}
	dso__put(dso);
	return map;
}

/* A function's file is kept with the source lines of the dso, at the line that is not used. */
static u64 file_key(u64 address)
{
	return address | RUNTIME_LINE_MASK;
}

/* @event may be any PERF_RECORD_EVENT_UPDATE. Returns 0 or a negative error. */
int machine__add_runtime_function(struct machine *machine, const union perf_event *event)
{
	char name[sizeof("py:::") + 2 * RUNTIME_TEXT_SIZE];
	struct runtime_function function;
	int ret = runtime_function__parse(event, &function);
	enum runtime_kind kind;
	struct symbol *sym;
	struct dso *dso;

	if (ret <= 0)
		return ret;

	kind = runtime_address__kind(function.address);
	machine->runtime_maps[kind] = machine->runtime_maps[kind] ?: new_map(kind);
	if (!machine->runtime_maps[kind])
		return -ENOMEM;

	dso = map__dso(machine->runtime_maps[kind]);
	if (dso__find_symbol_nocache(dso, function.address))
		return 0;

	/* A Python function's name does not say its module. -X perf names it like this. */
	if (kind == RUNTIME_PYTHON)
		scnprintf(name, sizeof(name), "py::%s:%s", function.name, function.file);

	sym = symbol__new(function.address, RUNTIME_LINE_MASK, STB_GLOBAL, STT_FUNC,
			  kind == RUNTIME_PYTHON ? name : function.name);
	if (!sym)
		return -ENOMEM;

	dso__insert_symbol(dso, sym);
	if (*function.file)
		srcline__tree_insert(dso__srclines(dso), file_key(function.address),
				     strdup(function.file));
	return 0;
}

/* A new reference to the map of the runtime that @address belongs to, or NULL. */
struct map *machine__runtime_map(struct machine *machine, u64 address)
{
	return is_runtime_address(address) ?
	       map__get(machine->runtime_maps[runtime_address__kind(address)]) : NULL;
}

/* The source file at @address in a runtime's @dso, or NULL. */
const char *dso__runtime_source(struct dso *dso, u64 address, unsigned int *line)
{
	*line = address & RUNTIME_LINE_MASK;
	return srcline__tree_find(dso__srclines(dso), file_key(address));
}
